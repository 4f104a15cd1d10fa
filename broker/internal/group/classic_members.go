package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
)

// A consumer group serves members of the classic protocol too. To them it is a group without a leader whose
// generation is their own epoch: a heartbeat tells them to rejoin, the join says what they own, and the sync brings
// their assignment. None of them waits for another.

// maxSubscriptionVersion is the latest of the embedded consumer protocol. A later one only adds fields.
const maxSubscriptionVersion = 3

func readSubscription(metadata []byte) (kmsg.ConsumerMemberMetadata, error) {
	var subscription kmsg.ConsumerMemberMetadata
	err := subscription.ReadFrom(metadata)
	return subscription, err
}

func classicProfile(m *member, protocols []kmsg.JoinGroupRequestProtocol, says *kmsg.ConsumerMemberMetadata) profile {
	return profile{
		instanceID: m.instanceID, rackID: says.Rack, client: m.client, topics: distinct(says.Topics),
		rebalanceTimeoutMs: int32(m.rebalanceTimeout.Milliseconds()),
		protocols:          protocols, sessionTimeoutMs: int32(m.sessionTimeout.Milliseconds()),
	}
}

// partitionsOf has none for a topic that does not exist.
func (s *State) partitionsOf(name string, indexes []int32) []assign.Partition {
	if topic, exists := s.env.Topic(name); exists {
		return appendPartitions(nil, topic.ID, indexes)
	}
	return nil
}

func (s *State) ownedBy(subscription *kmsg.ConsumerMemberMetadata) []assign.Partition {
	owned := []assign.Partition{}
	for _, t := range subscription.OwnedPartitions {
		owned = append(owned, s.partitionsOf(t.Topic, t.Partitions)...)
	}
	return owned
}

// classicAssignment is in the version of the member's subscription.
func (s *State) classicAssignment(m *consumerMember) []byte {
	subscription, _ := readSubscription(m.protocols[0].Metadata) // it was read when the member joined
	assignment := kmsg.ConsumerMemberAssignment{Version: min(max(subscription.Version, 0), maxSubscriptionVersion)}
	for id, indexes := range byTopic(m.assigned.sorted()) {
		if name, exists := s.env.TopicName(id); exists {
			assignment.Topics = append(assignment.Topics,
				kmsg.ConsumerMemberAssignmentTopic{Topic: name, Partitions: indexes})
		}
	}
	return assignment.AppendTo(nil)
}

func (c *consumerGroup) allSupport(p kmsg.JoinGroupRequestProtocol) bool {
	return c.supporters[p.Name] == c.classicCount
}

// joinConsumers takes over the reply unless it returns an error.
func (s *State) joinConsumers(g *group, call joinCall) error {
	c, id, unknown := g.consumers, call.MemberID, call.MemberID == ""
	if !s.config.Consumer.Upgrade && !s.config.Consumer.Downgrade {
		return kerr.InconsistentGroupProtocol
	}
	m := c.lookUp(id, call.InstanceID)
	if err := s.checkSeat(g.id, len(c.members), m != nil); err != nil {
		return err
	}
	if call.ProtocolType != consumerProtocolType || !slices.ContainsFunc(call.protocols, c.allSupport) {
		return kerr.InconsistentGroupProtocol
	}
	switch {
	case unknown && call.InstanceID == nil && call.Version >= firstVersionWithRequiredID:
		answer(s, call.reply, Joined{MemberID: s.newMemberID(call)}, kerr.MemberIDRequired)
		return nil
	case unknown:
		id = s.newMemberID(call)
	case len(id) > maxNameBytes:
		return kerr.UnknownMemberID
	case call.InstanceID != nil:
		if _, err := c.find(id, call.InstanceID); err != nil {
			return err
		}
	}
	subscription, err := readSubscription(call.protocols[0].Metadata)
	if err != nil {
		return kerr.InconsistentGroupProtocol
	}
	p := classicProfile(call.member(id), call.protocols, &subscription)
	if err := s.checkProfile(g.id, id, m, &p); err != nil {
		return err
	}
	m, resubscribed := s.enrol(g, id, p, unknown && call.InstanceID != nil)
	s.updateTarget(g)
	s.reconcile(g, m, s.ownedBy(&subscription), resubscribed)
	s.touchConsumer(g, m)
	s.await(g, m, "sync")
	answer(s, call.reply, Joined{
		MemberID: id, Generation: m.epoch, ProtocolType: consumerProtocolType, Protocol: m.protocols[0].Name,
	}, nil)
	s.downgradeIfAllClassic(g) // it may have taken the place of the last member that was not
	return nil
}

// identifyClassic returns the sender of a request that is valid only in its present epoch.
func (c *consumerGroup) identifyClassic(who Identity) (*consumerMember, error) {
	m, err := c.find(who.MemberID, who.InstanceID)
	switch {
	case err != nil:
		return nil, err
	case !m.isClassic():
		return nil, kerr.UnknownMemberID
	case who.Generation != m.epoch:
		return nil, kerr.IllegalGeneration
	}
	return m, nil
}

func (s *State) syncConsumer(g *group, req *kmsg.SyncGroupRequest) (Synced, error) {
	m, err := g.consumers.identifyClassic(Identity{req.Group, req.MemberID, req.InstanceID, req.Generation})
	if err != nil {
		return Synced{}, err
	}
	// Not always its first: it may have joined before the group moved.
	chosen := slices.IndexFunc(m.protocols, func(p kmsg.JoinGroupRequestProtocol) bool {
		return !differs(req.Protocol, p.Name)
	})
	switch {
	case chosen < 0 || differs(req.ProtocolType, consumerProtocolType):
		return Synced{}, kerr.InconsistentGroupProtocol
	case m.epoch < g.consumers.targetEpoch && m.progress != unrevoked:
		return Synced{}, s.demandJoin(g, m)
	}
	s.cancel(&m.deadline)
	s.touchConsumer(g, m)
	return Synced{consumerProtocolType, m.protocols[chosen].Name, s.classicAssignment(m)}, nil
}

func (s *State) heartbeatConsumer(g *group, who Identity) error {
	c := g.consumers
	m, err := c.identifyClassic(who)
	if err != nil {
		return err
	}
	s.touchConsumer(g, m)
	s.updateTarget(g)
	othersOwn := func(p assign.Partition) bool {
		_, taken := c.owned[p]
		return taken && !m.assigned.has(p)
	}
	if m.epoch < c.targetEpoch || m.progress == unrevoked ||
		m.progress == unreleased && !slices.ContainsFunc(m.target, othersOwn) {
		return s.demandJoin(g, m)
	}
	return nil
}

// demandJoin starts the wait for a member's join, unless it is being waited for already.
func (s *State) demandJoin(g *group, m *consumerMember) error {
	if !m.deadline.running() {
		s.await(g, m, "rejoin")
	}
	return kerr.RebalanceInProgress
}

// leaveByName is LeaveGroup, with which operators remove static members of either protocol too.
func (s *State) leaveByName(g *group, leavers []kmsg.LeaveGroupRequestMember) []error {
	outcomes := make([]error, len(leavers))
	why := Rebalance{Cause: "a member left"}
	var members []*consumerMember
	seen := map[*consumerMember]bool{}
	for i, leaver := range leavers {
		m := g.consumers.lookUp(leaver.MemberID, leaver.InstanceID)
		if m == nil || leaver.MemberID != "" {
			m, outcomes[i] = g.consumers.find(leaver.MemberID, leaver.InstanceID)
		}
		if m != nil && !seen[m] {
			members, seen[m], why.Reason = append(members, m), true, shortReason(leaver.Reason)
		}
	}
	if len(members) > 0 {
		s.expel(g, why, members...)
	}
	return outcomes
}
