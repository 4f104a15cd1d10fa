package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
)

// ConsumerDescription is a group of the consumer protocol as operators see it.
type ConsumerDescription = kmsg.ConsumerGroupDescribeResponseGroup

// DescribeConsumers describes one consumer group. A member's assignment includes what it has yet to give up.
func (s *State) DescribeConsumers(groupID string, reply Reply[ConsumerDescription]) {
	c, err := s.consumersOf(groupID)
	if err != nil {
		refuse(s, reply, err)
		return
	}
	d := ConsumerDescription{
		State: c.state(), Epoch: c.epoch, AssignmentEpoch: c.targetEpoch, AssignorName: s.assignor(c),
	}
	for _, m := range c.sortedMembers() {
		owned := slices.AppendSeq(m.assigned.sorted(), maps.Keys(m.revoking))
		slices.SortFunc(owned, assign.Compare)
		described := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.id, InstanceID: m.instanceID, RackID: m.rackID, MemberEpoch: m.epoch,
			ClientID: m.client.ID, ClientHost: m.client.Host,
			SubscribedTopics: m.topics, SubscribedTopicRegex: new(m.regex),
			Assignment: s.named(owned), TargetAssignment: s.named(m.target),
		}
		if !m.isClassic() {
			described.MemberType = 1
		}
		d.Members = append(d.Members, described)
	}
	answer(s, reply, d, nil)
}

func (s *State) named(sorted []assign.Partition) (a kmsg.Assignment) {
	for id, indexes := range byTopic(sorted) {
		if name, exists := s.env.TopicName(id); exists {
			a.TopicPartitions = append(a.TopicPartitions,
				kmsg.AssignmentTopicPartition{TopicID: id, Topic: name, Partitions: indexes})
		}
	}
	return a
}
