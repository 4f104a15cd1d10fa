package group

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
	"github.com/klamm-mq/klamm/shared/wire"
)

// unchecked is below every version of the topics.
const unchecked = -1

// raiseEpoch outdates the group's target. Its record goes before those of the change, so that a log that ends
// between them errs towards another assignment.
func (s *State) raiseEpoch(g *group, why Rebalance) {
	c := g.consumers
	if !c.moving {
		c.moving = true
		s.beginRebalance(g, why)
	}
	c.epoch++
	c.changedAt, c.topicsVersion = s.now, s.env.TopicsVersion()
	c.topicsHash = s.hashTopics(c)
	s.storeEpoch(g)
	s.endMoveIfDone(g)
}

func (s *State) storeEpoch(g *group) {
	s.write(consumerKey(epochRecord, g.id), epochValue(g.consumers.epoch, g.consumers.topicsHash))
	g.logged = true
}

func (s *State) endMoveIfDone(g *group) {
	switch c := g.consumers; {
	case len(c.members) == 0:
		c.moving = false
		s.endRebalance(g, "empty")
	case c.state() == string(stable):
		c.moving = false
		s.endRebalance(g, "stable")
	}
}

// hashTopics is a sum, so that the order does not matter.
func (s *State) hashTopics(c *consumerGroup) (sum int64) {
	for name := range c.subscribed {
		if topic, exists := s.env.Topic(name); exists {
			hash := fnv.New64a()
			hash.Write(binary.BigEndian.AppendUint32(nil, uint32(topic.Partitions)))
			hash.Write(topic.ID[:])
			sum += int64(hash.Sum64())
		}
	}
	return sum
}

// updateTarget runs with each heartbeat, so an idle group costs nothing when topics change.
func (s *State) updateTarget(g *group) {
	c := g.consumers
	if version := s.env.TopicsVersion(); c.topicsVersion != version {
		if c.topicsVersion = version; c.topicsHash != s.hashTopics(c) {
			s.raiseEpoch(g, Rebalance{Cause: "a topic was created, deleted or given more partitions"})
		}
	}
	if c.epoch == c.targetEpoch || s.isRecent(c.assignedAt, s.config.Consumer.AssignmentInterval) {
		return
	}
	run := assign.Uniform
	if s.assignor(c) == "range" {
		run = assign.Range
	}
	members := c.sortedMembers()
	for i, share := range run(s.assignorInput(c, members)) {
		m := members[i]
		if share = s.storable(g, m, share); !slices.Equal(share, m.target) {
			m.target = share
			s.write(consumerKey(targetRecord, g.id, m.id), targetValue(share))
		}
	}
	c.targetEpoch, c.assignedAt, c.arrived = c.epoch, s.now, 0
	s.write(consumerKey(targetEpochRecord, g.id), epochValue(c.targetEpoch, s.now.UnixMilli()))
}

// isRecent is false for a time in the future, which another coordinator's clock may have left.
func (s *State) isRecent(at time.Time, within time.Duration) bool {
	return !at.After(s.now) && s.now.Before(at.Add(within))
}

// assignor is the one that most members ask for. The order of the setting breaks a tie.
func (s *State) assignor(c *consumerGroup) string {
	return slices.MaxFunc(s.config.Consumer.Assignors, func(a, b string) int { return c.votes[a] - c.votes[b] })
}

func (s *State) assignorInput(c *consumerGroup, members []*consumerMember) (input assign.Group) {
	topics := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(c.subscribed)) {
		if topic, exists := s.env.Topic(name); exists {
			topics[name], input.Topics = len(input.Topics), append(input.Topics, topic)
		}
	}
	indexesOf := func(indexes []int, names []string) []int {
		for _, name := range names {
			if i, exists := topics[name]; exists {
				indexes = append(indexes, i)
			}
		}
		return indexes
	}
	type key struct{ named, regex string }
	subscriptions := map[key]int{}
	for _, m := range members {
		indexes := indexesOf(nil, m.topics)
		var named []byte
		for _, i := range indexes {
			named = binary.AppendUvarint(named, uint64(i))
		}
		k := key{string(named), m.regex}
		if _, seen := subscriptions[k]; !seen {
			indexes = indexesOf(indexes, c.matches(m.regex))
			slices.Sort(indexes)
			subscriptions[k] = len(input.Subscriptions)
			input.Subscriptions = append(input.Subscriptions, slices.Compact(indexes))
		}
		input.Members = append(input.Members, assign.Member{Subscription: subscriptions[k], Previous: m.target})
	}
	return input
}

// storable cuts a share down to what one record can hold. The rest waits for more members.
func (s *State) storable(g *group, m *consumerMember, share []assign.Partition) []assign.Partition {
	room := s.roomForValue(g.id, m.id) - holdingFixedBytes
	for i, p := range share {
		if i == 0 || share[i-1].Topic != p.Topic {
			room -= holdingTopicBytes
		}
		if room -= holdingPartitionBytes; room < 0 {
			_ = s.limited(g.id, wire.Refusal(kerr.MessageTooLarge, "only %d of a member's %d partitions are "+
				"assigned: raise max.message.bytes of __consumer_offsets, or add members", i, len(share)))
			return share[:i]
		}
	}
	return share
}
