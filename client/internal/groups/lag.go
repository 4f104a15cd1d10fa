package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Lag says how far a group is behind in one partition.
type Lag struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed *int64 `json:"committed"`
	End       int64  `json:"end"`
	Lag       int64  `json:"lag"` // from Committed, or from the partition's start if that is later
	Member    string `json:"member"`
}

type place struct {
	topic     string
	partition int32
}

// Lags reports on each partition of the topics that a group consumes or has committed in, in order. If only
// some partitions cannot be asked, it returns the others together with an error.
func (g Group) Lags(ctx context.Context, admin *kadm.Client) ([]Lag, error) {
	committed, err := admin.FetchOffsets(ctx, g.Group)
	if err != nil {
		return nil, err
	}
	owners, topics := map[place]string{}, map[string]bool{}
	committed.Each(func(o kadm.OffsetResponse) { owners[place{o.Topic, o.Partition}], topics[o.Topic] = "", true })
	for _, m := range g.Members {
		for _, topic := range m.Subscribed {
			topics[topic] = true
		}
		m.Assigned.Each(func(topic string, p int32) { owners[place{topic, p}], topics[topic] = m.Member, true })
	}
	lags := []Lag{}
	if len(topics) == 0 {
		return lags, nil // Asked for no topic, the client lists them all.
	}
	names := slices.Collect(maps.Keys(topics))
	// Without a start, the lag counts from the commit alone.
	starts, _ := admin.ListStartOffsets(ctx, names...)
	ends, listErr := admin.ListEndOffsets(ctx, names...)
	if _, partial := errors.AsType[*kadm.ShardErrors](listErr); listErr != nil && !partial {
		return nil, listErr
	}
	ends.Each(func(end kadm.ListedOffset) {
		// A topic that is subscribed to but does not exist is listed with the partition -1.
		if at := (place{end.Topic, end.Partition}); end.Partition >= 0 && owners[at] == "" {
			owners[at] = ""
		}
	})
	var failures []error
	for _, at := range slices.SortedFunc(maps.Keys(owners), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	}) {
		commit, hasCommit := committed.Lookup(at.topic, at.partition)
		end, listed := ends.Lookup(at.topic, at.partition)
		if !listed {
			end.Err = cmp.Or(listErr, error(kerr.UnknownTopicOrPartition))
		}
		if err := cmp.Or(commit.Err, end.Err); err != nil {
			failures = append(failures, fmt.Errorf("%q partition %d: %w", at.topic, at.partition, err))
			continue
		}
		lag := Lag{Topic: at.topic, Partition: at.partition, End: end.Offset, Member: owners[at]}
		if hasCommit && commit.At >= 0 {
			lag.Committed = &commit.At
		}
		start, _ := starts.Lookup(at.topic, at.partition)
		lag.Lag = max(end.Offset-max(commit.At, start.Offset, 0), 0)
		lags = append(lags, lag)
	}
	return lags, cmp.Or(errors.Join(failures...), listErr)
}
