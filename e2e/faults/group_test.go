package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/history"
	"github.com/klamm-mq/klamm/shared/rpc"
)

const (
	group          = "readers"
	commitInterval = 200 * time.Millisecond
)

// member is one consumer of the group. franz-go runs the membership. The commits are single attempts,
// so that each has one outcome.
type member struct {
	*load
	client *kgo.Client

	mu        sync.Mutex
	runs      map[int32]func(history.Record) // since the partition was assigned
	positions map[int32]int64
}

func (l *load) addMember() {
	m := &member{load: l, runs: map[int32]func(history.Record){}, positions: map[int32]int64{}}
	m.client = l.client("member", kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.RangeBalancer()), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsRevoked(m.forget), kgo.OnPartitionsLost(m.forget),
		kgo.SessionTimeout(6*time.Second), kgo.HeartbeatInterval(500*time.Millisecond),
		kgo.RebalanceTimeout(15*time.Second))
	l.reading.Go(func() {
		for sleep(l.reading.ctx, commitInterval) {
			m.step()
		}
	})
}

// forget drops every partition, as each rebalance does under the range balancer.
func (m *member) forget(context.Context, *kgo.Client, map[string][]int32) {
	m.rebalancing.RLock()
	defer m.rebalancing.RUnlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.runs)
	clear(m.positions)
}

func (m *member) step() {
	ctx, cancel := context.WithTimeout(m.reading.ctx, commitInterval)
	defer cancel()
	fetches := m.client.PollFetches(ctx)
	defer m.client.AllowRebalance()
	m.mu.Lock()
	defer m.mu.Unlock()
	fetches.EachRecord(func(record *kgo.Record) {
		if m.runs[record.Partition] == nil {
			m.runs[record.Partition] = m.recorder.Run(group, record.Partition)
		}
		m.runs[record.Partition](decode(record))
		m.positions[record.Partition] = record.Offset + 1
	})
	if len(m.positions) > 0 {
		_ = m.lookUpAndCommit() // the history has the outcome, and the next step tries again
	}
}

// lookUpAndCommit looks first, or the commit would cover up the loss of the one before it. A coordinator
// that has been replaced without knowing it may give old offsets, so a lookup counts only if the same
// broker then gets the commit acknowledged.
func (m *member) lookUpAndCommit() error {
	ctx, cancel := context.WithTimeout(m.ctx, askTimeout)
	defer cancel()
	conn, err := m.dialCoordinator(ctx, group)
	if err != nil {
		return err
	}
	defer conn.Close()
	lookups, err := m.lookUp(ctx, conn, group)
	if err != nil {
		return err
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = group
	if req.MemberID, req.Generation = m.client.GroupMetadata(); req.Generation < 0 {
		return errors.New("not a member now")
	}
	if err := m.commit(ctx, conn, req, m.positions); err != nil {
		return err
	}
	m.recorder.With(func(h *history.History) { h.Lookups = append(h.Lookups, lookups...) })
	return nil
}

func (r *rig) coordinator(groupID string) (*cluster.Node, error) {
	return r.findCoordinator(0, groupID)
}

func (r *rig) findCoordinator(kind int8, key string) (*cluster.Node, error) {
	brokers := running(r.Brokers())
	if len(brokers) == 0 {
		return nil, errors.New("no broker is running")
	}
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorType, req.CoordinatorKeys = kind, []string{key}
	resp, err := ask[*kmsg.FindCoordinatorResponse](r.ctx, brokers[rand.IntN(len(brokers))].Addr(), req)
	if err == nil {
		err = kerr.ErrorForCode(resp.Coordinators[0].ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	return r.Nodes[resp.Coordinators[0].NodeID], nil
}

func (r *rig) dialCoordinator(ctx context.Context, groupID string) (*rpc.Client, error) {
	n, err := r.coordinator(groupID)
	if err != nil {
		return nil, err
	}
	return dial(ctx, n.Addr())
}

// commit adds the offsets to req, makes one attempt and records it.
func (r *rig) commit(
	ctx context.Context, conn *rpc.Client, req *kmsg.OffsetCommitRequest, offsets map[int32]int64,
) error {
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: topic, TopicID: r.topicID}}
	for partition, offset := range offsets {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: partition, Offset: offset, LeaderEpoch: -1})
	}
	began := r.recorder.Now()
	resp, err := do[*kmsg.OffsetCommitResponse](ctx, conn, req)
	ended, outcomes := r.recorder.Now(), map[int32]history.Outcome{}
	if err == nil {
		for _, p := range resp.Topics[0].Partitions {
			outcomes[p.Partition] = commitOutcome(p.ErrorCode)
			err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	r.recorder.With(func(h *history.History) {
		for partition, offset := range offsets {
			committed := history.GroupOffset{
				Group: req.Group, Partition: partition, Offset: offset, Began: began, Ended: ended,
			}
			h.Commits = append(h.Commits, history.Commit{GroupOffset: committed, Outcome: outcomes[partition]})
		}
	})
	return err
}

func commitOutcome(code int16) history.Outcome {
	switch code {
	case 0:
		return history.Acknowledged
	case kerr.IllegalGeneration.Code, kerr.UnknownMemberID.Code, kerr.RebalanceInProgress.Code:
		return history.Refused
	}
	return history.Unknown
}

// lookUp returns a group's offset in every partition.
func (r *rig) lookUp(ctx context.Context, conn *rpc.Client, groupID string) ([]history.GroupOffset, error) {
	asked := kmsg.OffsetFetchRequestGroupTopic{Topic: topic, TopicID: r.topicID}
	for partition := range r.partitions {
		asked.Partitions = append(asked.Partitions, partition)
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Groups = []kmsg.OffsetFetchRequestGroup{
		{Group: groupID, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{asked}},
	}
	began := r.recorder.Now()
	resp, err := do[*kmsg.OffsetFetchResponse](ctx, conn, req)
	if err == nil {
		err = kerr.ErrorForCode(resp.Groups[0].ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	var lookups []history.GroupOffset
	for _, p := range resp.Groups[0].Topics[0].Partitions {
		err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		lookups = append(lookups, history.GroupOffset{
			Group: groupID, Partition: p.Partition, Offset: p.Offset, Began: began, Ended: r.recorder.Now(),
		})
	}
	return lookups, err
}

// reachOffsets records a group's offsets until they have reached the given ones. No broker may be
// paused or cut off.
func (r *rig) reachOffsets(groupID string, atLeast []int64) error {
	return await(r.ctx, "the offsets of "+groupID+" are known and current", func() error {
		ctx, cancel := context.WithTimeout(r.ctx, askTimeout)
		defer cancel()
		conn, err := r.dialCoordinator(ctx, groupID)
		if err != nil {
			return err
		}
		defer conn.Close()
		lookups, err := r.lookUp(ctx, conn, groupID)
		if err != nil {
			return err
		}
		r.recorder.With(func(h *history.History) { h.Lookups = append(h.Lookups, lookups...) })
		for _, found := range lookups {
			if want := atLeast[found.Partition]; found.Offset < want {
				return fmt.Errorf("partition %d is at %d of %d", found.Partition, found.Offset, want)
			}
		}
		return nil
	})
}

// awaitCommit waits until the group has committed in every partition.
func (r *rig) awaitCommit() {
	r.t.Helper()
	r.must(r.reachOffsets(group, make([]int64, r.partitions)))
}
