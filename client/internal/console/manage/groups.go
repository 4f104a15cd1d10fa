package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

const errInUse = Mistake("the group has members; stop its consumers first")

// Target is where a reset moves offsets.
type Target string

// The targets.
const (
	ToEarliest Target = "earliest"
	ToLatest   Target = "latest"
	ToTime     Target = "time"
	ToOffset   Target = "offset"
	ByShift    Target = "shift"
)

// Reset says how to move a group's offsets.
type Reset struct {
	Topics    []string
	Partition int32 // or ClusterDefault for all
	To        Target
	Amount    int64 // the time in Unix milliseconds, the offset, or the shift
}

// OffsetChange is what a reset does to one partition.
type OffsetChange struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"` // ask.Unknown if nothing is committed
	To        int64  `json:"to"`
	End       int64  `json:"end"`
}

// Lag is the lag that the change leaves.
func (c OffsetChange) Lag() int64 { return c.End - c.To }

// PlanReset changes nothing. Every target is kept between its partition's start and end.
func (m *Manager) PlanReset(ctx context.Context, group string, r Reset) ([]OffsetChange, error) {
	if len(r.Topics) == 0 {
		return nil, Mistake("the group has no offsets, so choose a topic")
	}
	metadata, err := m.conn.Metadata(ctx, r.Topics...)
	if err != nil {
		return nil, err
	}
	topics := metadata.Topics
	for i, t := range topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return nil, fmt.Errorf("topic %s: %w", *t.Topic, err)
		} else if int(r.Partition) >= len(t.Partitions) {
			return nil, Mistakef("topic %s has no partition %d", *t.Topic, r.Partition)
		} else if r.Partition != ClusterDefault {
			topics[i].Partitions = t.Partitions[r.Partition : r.Partition+1]
		}
	}
	if r.To == ToOffset && (len(topics) != 1 || len(topics[0].Partitions) != 1) {
		return nil, Mistake("an offset belongs to one partition, so choose a topic and a partition")
	}
	committed, fetchErr := m.conn.Admin.FetchOffsets(ctx, group)
	starts, startErr := m.conn.Offsets(ctx, topics, ask.Earliest, false)
	ends, endErr := m.conn.Offsets(ctx, topics, ask.Latest, false)
	var firsts ask.Offsets
	if r.To == ToTime {
		firsts, err = m.conn.Offsets(ctx, topics, r.Amount, false)
	}
	if err := cmp.Or(fetchErr, startErr, endErr, err); err != nil {
		return nil, err
	}
	var changes []OffsetChange
	for id, end := range ends {
		change, start := OffsetChange{id.Topic, id.Index, ask.Unknown, end, end}, starts[id]
		if offset, ok := committed.Lookup(id.Topic, id.Index); ok && offset.Err == nil {
			change.From = offset.At
		}
		switch {
		case r.To == ToEarliest:
			change.To = start
		case r.To == ToTime && firsts[id] >= 0:
			change.To = firsts[id]
		case r.To == ToOffset:
			change.To = min(max(r.Amount, start), end)
		case r.To == ByShift && change.From < 0:
			continue
		case r.To == ByShift:
			change.To = change.From + min(max(r.Amount, start-change.From), end-change.From)
		}
		changes = append(changes, change)
	}
	if len(changes) == 0 {
		return nil, Mistake("the group has no offset to shift there")
	}
	slices.SortFunc(changes, func(a, b OffsetChange) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return changes, nil
}

// CommitOffsets sets the offsets of a group that has no members.
func (m *Manager) CommitOffsets(ctx context.Context, group string, offsets kadm.Offsets) error {
	committed, err := m.conn.Admin.CommitOffsets(ctx, group, offsets)
	err = cmp.Or(err, committed.Error())
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress) {
		return errInUse
	}
	return m.shown(ctx, err, nil)
}

// DeleteGroup deletes a group that has no members, with its offsets.
func (m *Manager) DeleteGroup(ctx context.Context, group string) error {
	_, err := m.conn.Admin.DeleteGroup(ctx, group)
	if errors.Is(err, kerr.NonEmptyGroup) {
		return errInUse
	}
	return m.shown(ctx, err, func(s *watch.Snapshot) bool { return s.Group(group) == nil })
}
