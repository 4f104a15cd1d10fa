package group

import (
	"iter"
	"maps"
	"slices"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
)

// progress is how far a member is on the way to its share, with the values of Kafka's records.
type progress int8

const (
	settled    progress = 0 // has its share of its epoch
	unrevoked  progress = 1 // must give up partitions before it gets the next epoch
	unreleased progress = 2 // has its epoch, and waits for partitions that others still own
)

// partitionEpochs maps partitions to the member epoch in which their owner got them.
type partitionEpochs map[assign.Partition]int32

// holding is what a member owns. It is replaced, never changed in place.
type holding struct {
	epoch, previousEpoch int32
	progress             progress
	assigned, revoking   partitionEpochs
}

func (e partitionEpochs) has(p assign.Partition) bool {
	_, ok := e[p]
	return ok
}

// hasAll and mayHaveAny assume the worst of a member that did not say what it owns.
func (e partitionEpochs) hasAll(owned []assign.Partition) bool {
	return owned != nil && !slices.ContainsFunc(owned, func(p assign.Partition) bool { return !e.has(p) })
}

func (e partitionEpochs) mayHaveAny(owned []assign.Partition) bool {
	return len(e) > 0 && (owned == nil || slices.ContainsFunc(owned, e.has))
}

func (e partitionEpochs) sorted() []assign.Partition {
	return slices.SortedFunc(maps.Keys(e), assign.Compare)
}

// reconcile moves a member one step towards its share, given what it says that it owns. A member first gives up
// what it must, and only when it says so does it get the target's epoch, and others those partitions. It reports
// whether the member's assignment changed.
func (s *State) reconcile(g *group, m *consumerMember, owned []assign.Partition, resubscribed bool) bool {
	c := g.consumers
	if m.progress == unrevoked && m.revoking.mayHaveAny(owned) || c.hasArrived(m) && !resubscribed {
		return false
	}
	share := s.share(c, m)
	next := holding{epoch: m.epoch, previousEpoch: m.epoch, assigned: partitionEpochs{}, revoking: partitionEpochs{}}
	for p, epoch := range m.assigned {
		if _, stays := slices.BinarySearchFunc(share, p, assign.Compare); stays {
			next.assigned[p] = epoch
		} else {
			next.revoking[p] = epoch
		}
	}
	if next.revoking.mayHaveAny(owned) {
		next.progress = unrevoked
	} else {
		next.epoch, next.revoking = c.targetEpoch, nil
		for _, p := range share {
			if _, taken := c.owned[p]; !taken || m.revoking.has(p) {
				next.assigned[p] = next.epoch
			} else if !next.assigned.has(p) {
				next.progress = unreleased
			}
		}
	}
	reassigned := !maps.Equal(next.assigned, m.assigned)
	if !reassigned && next.epoch == m.epoch && next.progress == m.progress && len(m.revoking) == 0 {
		return false
	}
	s.storeHolding(g, m, next)
	s.awaitRevocation(g, m)
	return reassigned
}

// awaitRevocation leaves out classic members, which are held to their joins and syncs instead.
func (s *State) awaitRevocation(g *group, m *consumerMember) {
	if s.cancel(&m.deadline); m.progress == unrevoked && !m.isClassic() {
		s.await(g, m, "give up its partitions")
	}
}

// share is the member's target, less the topics that it has stopped subscribing to since that was computed.
func (s *State) share(c *consumerGroup, m *consumerMember) (share []assign.Partition) {
	for id, indexes := range byTopic(m.target) {
		name, exists := s.env.TopicName(id)
		_, named := slices.BinarySearch(m.topics, name)
		_, matched := slices.BinarySearch(c.matches(m.regex), name)
		if exists && (named || matched) {
			share = appendPartitions(share, id, indexes)
		}
	}
	return share
}

func (c *consumerGroup) hasArrived(m *consumerMember) bool {
	return m.progress == settled && m.epoch == c.targetEpoch
}

// hold is the one place where partitions change hands.
func (c *consumerGroup) hold(m *consumerMember, next holding) {
	if c.hasArrived(m) {
		c.arrived--
	}
	for _, partitions := range []partitionEpochs{m.assigned, m.revoking} {
		for p := range partitions {
			delete(c.owned, p)
		}
	}
	m.holding = next
	for _, partitions := range []partitionEpochs{m.assigned, m.revoking} {
		for p := range partitions {
			c.owned[p] = struct{}{}
		}
	}
	if c.hasArrived(m) {
		c.arrived++
	}
}

func (s *State) storeHolding(g *group, m *consumerMember, next holding) {
	g.consumers.hold(m, next)
	s.write(consumerKey(holdingRecord, g.id, m.id), holdingValue(&next))
	s.endMoveIfDone(g)
}

// byTopic groups sorted partitions.
func byTopic(partitions []assign.Partition) iter.Seq2[[16]byte, []int32] {
	return func(yield func([16]byte, []int32) bool) {
		var indexes []int32
		for i, p := range partitions {
			indexes = append(indexes, p.Index)
			if i+1 == len(partitions) || partitions[i+1].Topic != p.Topic {
				if !yield(p.Topic, indexes) {
					return
				}
				indexes = nil
			}
		}
	}
}

func appendPartitions(partitions []assign.Partition, topic [16]byte, indexes []int32) []assign.Partition {
	for _, index := range indexes {
		partitions = append(partitions, assign.Partition{Topic: topic, Index: index})
	}
	return partitions
}
