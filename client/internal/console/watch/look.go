package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
	"github.com/klamm-mq/klamm/client/internal/doctor"
)

// look builds a snapshot. Its steps run side by side and write to different fields.
type look struct {
	*Snapshot
	conns
	mu sync.Mutex // guards Gaps, and what the brokers' answers add to
}

func takeSnapshot(ctx context.Context, c conns) (*Snapshot, error) {
	l := look{Snapshot: &Snapshot{begun: time.Now(), Gaps: map[Part]string{}}, conns: c}
	metadata, err := c.conn.Metadata(ctx)
	if err != nil {
		return nil, err
	}
	l.Taken, l.ClusterID = time.Now(), *cmp.Or(metadata.ClusterID, new(""))
	l.addTopics(ctx, metadata.Topics)
	l.addBrokers(ctx, metadata.Brokers)

	var steps sync.WaitGroup
	steps.Go(func() {
		l.readQuorum(ctx)
		l.readMoves(ctx)
	})
	steps.Go(func() {
		// Ends are read after commits, so that no commit lies beyond its partition's end.
		l.readGroups(ctx)
		l.readOffsets(ctx, metadata.Topics)
	})
	steps.Go(func() { l.eachBroker(func(b *Broker) { l.readLogDirs(ctx, b) }) })
	steps.Wait()
	l.sum()
	return l.Snapshot, nil
}

func (l *look) gap(part Part, err error) {
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.Gaps[part] = ask.Explain(err)
	}
}

// eachBroker calls ask for all running brokers at once.
func (l *look) eachBroker(ask func(*Broker)) {
	var asking sync.WaitGroup
	for _, b := range l.Brokers {
		if !b.Down {
			asking.Go(func() { ask(b) })
		}
	}
	asking.Wait()
}

func (l *look) addTopics(ctx context.Context, topics []ask.Topic) {
	// Without its minimum, a topic that lacks replicas still counts as under-replicated.
	minimums, _ := doctor.MinimumsInSync(ctx, l.conn, topics)
	for _, described := range topics {
		if len(described.Partitions) == 0 {
			continue
		}
		t := &Topic{
			Name: *described.Topic, Internal: described.IsInternal, id: described.TopicID,
			ReplicationFactor: len(described.Partitions[0].Replicas), WrittenPerSecond: ask.Unknown,
			Partitions: make([]Partition, len(described.Partitions)),
		}
		for i, p := range described.Partitions {
			state := InSync
			switch {
			case p.Leader < 0:
				state = Offline
			case len(p.ISR) < min(minimums[t.Name], len(p.Replicas)):
				state = UnderMinISR
			case len(p.ISR) < len(p.Replicas):
				state = UnderReplicated
			}
			t.Partitions[i] = Partition{p.Partition, p.Leader, state, p.Replicas, p.ISR, 0, 0, ask.Unknown}
			t.ReplicationFactor = min(t.ReplicationFactor, len(p.Replicas)) // a moving partition lists more
		}
		l.Topics = append(l.Topics, t)
	}
}

func (l *look) addBrokers(ctx context.Context, running []kmsg.MetadataResponseBroker) {
	brokers := map[int32]*Broker{}
	broker := func(id int32) *Broker {
		if brokers[id] == nil {
			brokers[id] = &Broker{ID: id, Down: true, SizeBytes: ask.Unknown, LogDirs: []LogDir{}}
		}
		return brokers[id]
	}
	locate := func(id int32, host string, port int32, rack *string) *Broker {
		b := broker(id)
		b.Address, b.Rack = net.JoinHostPort(host, strconv.Itoa(int(port))), *cmp.Or(rack, new(""))
		return b
	}
	// Only this names a broker that is down and holds nothing. A cluster that refuses it loses no more than that.
	req := kmsg.NewPtrDescribeClusterRequest()
	req.IncludeFencedBrokers = true
	if registered, err := req.RequestWith(ctx, l.conn); err == nil {
		for _, b := range registered.Brokers {
			locate(b.NodeID, b.Host, b.Port, b.Rack)
		}
	}
	for _, b := range running {
		locate(b.NodeID, b.Host, b.Port, b.Rack).Down = false
	}
	for _, t := range l.Topics {
		for _, p := range t.Partitions {
			for _, id := range p.Replicas {
				b := broker(id)
				b.Replicas++
				if id == p.Leader {
					b.Leaders++
				} else if !slices.Contains(p.ISR, id) {
					b.OutOfSync++
				}
			}
		}
	}
	l.Brokers = slices.SortedFunc(maps.Values(brokers), func(a, b *Broker) int { return cmp.Compare(a.ID, b.ID) })
}

func (l *look) readQuorum(ctx context.Context) {
	quorum, err := doctor.DescribeQuorum(ctx, l.quorumConn)
	if err == nil {
		l.Quorum = &quorum
	}
	l.noQuorum = kerr.IsRetriable(err) || errors.Is(err, context.DeadlineExceeded)
	l.gap(PartQuorum, err)
}

// readMoves also excuses the replicas that are out of sync only because they are new.
func (l *look) readMoves(ctx context.Context) {
	if l.noQuorum {
		return
	}
	resp, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, l.quorumConn)
	if err != nil {
		return
	}
	for _, t := range resp.Topics {
		for _, moving := range t.Partitions {
			l.Moves = append(l.Moves, Move{t.Topic, moving.Partition, moving.AddingReplicas, moving.RemovingReplicas})
			p := l.partition(t.Topic, moving.Partition)
			if p != nil && p.Leader >= 0 && !slices.ContainsFunc(p.Replicas, func(id int32) bool {
				return !slices.Contains(p.ISR, id) && !slices.Contains(moving.AddingReplicas, id)
			}) {
				p.State = Moving
			}
		}
	}
	slices.SortFunc(l.Moves, func(a, b Move) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
}

func (l *look) readOffsets(ctx context.Context, topics []ask.Topic) {
	starts, startErr := l.conn.Offsets(ctx, topics, ask.Earliest, false)
	ends, endErr := l.conn.Offsets(ctx, topics, ask.Latest, false)
	l.gap(PartOffsets, cmp.Or(startErr, endErr))
	for _, t := range l.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			p.Start, p.End = starts.Of(t.Name, p.Index), ends.Of(t.Name, p.Index)
		}
	}
}

func (l *look) readLogDirs(ctx context.Context, b *Broker) {
	resp, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, l.conn.Broker(b.ID))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		l.gap(PartSizes, fmt.Errorf("broker %d: %w", b.ID, err))
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b.SizeBytes = 0
	for _, described := range resp.Dirs {
		dir := LogDir{Path: described.Dir, TotalBytes: described.TotalBytes, FreeBytes: described.UsableBytes}
		if err := kerr.ErrorForCode(described.ErrorCode); err != nil {
			dir.Failure = ask.Explain(err)
		}
		for _, t := range described.Topics {
			for _, replica := range t.Partitions {
				dir.Replicas++
				dir.SizeBytes += replica.Size
				if p := l.partition(t.Topic, replica.Partition); p != nil {
					p.SizeBytes = max(p.SizeBytes, replica.Size)
				}
			}
		}
		b.SizeBytes += dir.SizeBytes
		b.LogDirs = append(b.LogDirs, dir)
	}
	slices.SortFunc(b.LogDirs, func(a, b LogDir) int { return cmp.Compare(a.Path, b.Path) })
}
