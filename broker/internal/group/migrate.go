package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
	"github.com/klamm-mq/klamm/shared/wire"
)

// ensureConsumers returns the group as a consumer group, which it creates or converts if need be for a member
// that is about to join with this instance id.
func (s *State) ensureConsumers(groupID string, instanceID *string) (*group, error) {
	g := s.ensureGroup(groupID)
	if g.consumers != nil {
		return g, nil
	}
	movers, err := s.planUpgrade(g, instanceID)
	if err != nil {
		return nil, err
	}
	epoch, hadRecord := int32(firstEpoch), g.stored != nil
	if len(movers) > 0 {
		epoch = max(epoch, g.generation)
	}
	s.disband(g)
	g.consumers = newConsumerGroup(epoch)
	for _, mover := range movers {
		m := s.addConsumer(g, mover.id)
		s.setProfile(g, m, mover.profile)
		m.target = mover.assigned.sorted()
		s.write(consumerKey(profileRecord, g.id, m.id), profileValue(&m.profile))
		s.write(consumerKey(targetRecord, g.id, m.id), targetValue(m.target))
		s.storeHolding(g, m, mover.holding)
		s.touchConsumer(g, m)
	}
	if len(movers) > 0 {
		s.write(consumerKey(targetEpochRecord, g.id), epochValue(epoch, 0))
		s.raiseEpoch(g, Rebalance{Cause: "the group moved to the consumer protocol"})
	} else {
		s.storeEpoch(g)
	}
	if hadRecord {
		s.write(groupKey(g.id), nil)
	}
	return g, nil
}

// disband empties the classic side of a group. Members that were waiting come back by themselves.
func (s *State) disband(g *group) {
	s.endRebalance(g, "restarted")
	for _, m := range slices.Backward(slices.Clone(g.members)) {
		s.dismiss(g, m, kerr.RebalanceInProgress)
		s.remove(g, m)
	}
	for _, id := range slices.Sorted(maps.Keys(g.pending)) {
		s.dropPending(g, id)
	}
	s.cancel(&g.deadline)
	g.phase, g.generation, g.protocolType, g.protocol, g.delayed, g.stored = empty, 0, "", "", false, nil
}

// mover is a member of a classic group as it will be in the consumer group.
type mover struct {
	id string
	profile
	holding
	subscription kmsg.ConsumerMemberMetadata
}

// planUpgrade changes nothing. It leaves out members that are waiting for their first generation.
func (s *State) planUpgrade(g *group, instanceID *string) ([]*mover, error) {
	impossible := func(why string) error {
		return wire.Refusal(kerr.GroupIDNotFound, "the classic group cannot move to the consumer protocol: %s", why)
	}
	switch config := &s.config.Consumer; {
	case g.phase == empty:
		return nil, nil
	case !config.Upgrade:
		return nil, impossible("group.consumer.migration.policy does not allow it")
	case g.protocolType != consumerProtocolType:
		return nil, impossible("its members are not consumers")
	case g.stored != nil && slices.ContainsFunc(g.stored.Members, hasAssignorData):
		// The stored generation tells, because members have no assignment while their leader makes the next.
		return nil, impossible("its assignor hands out data of its own")
	case len(g.members) > config.MaxSize:
		return nil, impossible("it is larger than group.consumer.max.size")
	}
	if err := s.checkSeat(g.id, len(g.members), instanceID != nil && g.byInstance[*instanceID] != nil); err != nil {
		return nil, err
	}
	var movers []*mover
	taken := map[assign.Partition]bool{}
	for _, m := range g.members {
		if m.fresh {
			continue
		}
		// Every version of an assignment has the same fields.
		var assignment kmsg.ConsumerMemberAssignment
		subscription, err := readSubscription(m.protocols[0].Metadata)
		if len(m.assignment) > 0 {
			err = cmp.Or(err, assignment.ReadFrom(m.assignment))
		}
		if err != nil {
			return nil, impossible("a subscription or an assignment is malformed")
		}
		next := &mover{id: m.id, profile: classicProfile(m, m.protocols, &subscription), subscription: subscription}
		next.holding = holding{
			epoch: g.generation, previousEpoch: g.generation, assigned: partitionEpochs{}, revoking: partitionEpochs{},
		}
		for _, t := range assignment.Topics {
			claim(next.assigned, s.partitionsOf(t.Topic, t.Partitions), g.generation, taken)
		}
		movers = append(movers, next)
	}
	s.claimOwned(g, movers, taken)
	for _, m := range movers {
		if max(len(profileValue(&m.profile)), len(holdingValue(&m.holding))) > s.roomForValue(g.id, m.id) {
			return nil, impossible("a member's record would exceed max.message.bytes of __consumer_offsets")
		}
	}
	return movers, nil
}

func hasAssignorData(m kmsg.GroupMetadataValueMember) bool {
	var assignment kmsg.ConsumerMemberAssignment
	return assignment.ReadFrom(m.Assignment) == nil && len(assignment.UserData) > 0
}

// claimOwned protects what cooperative members still read although no assignment lists it: everything while the
// leader is assigning, and otherwise what they have been told to give up. The latest claim counts.
func (s *State) claimOwned(g *group, movers []*mover, taken map[assign.Partition]bool) {
	slices.SortStableFunc(movers, func(a, b *mover) int {
		return cmp.Compare(b.subscription.Generation, a.subscription.Generation)
	})
	for _, m := range movers {
		into := m.revoking
		if g.phase == completing {
			into = m.assigned
		}
		if claim(into, s.ownedBy(&m.subscription), g.generation, taken); len(m.revoking) > 0 {
			m.progress = unrevoked
		}
	}
}

func claim(into partitionEpochs, partitions []assign.Partition, epoch int32, taken map[assign.Partition]bool) {
	for _, p := range partitions {
		if !taken[p] {
			into[p], taken[p] = epoch, true
		}
	}
}

// downgradeIfAllClassic takes a group back to the classic protocol once only such members are left, if the
// settings allow it. A rebalance follows, in which one of them becomes the leader.
func (s *State) downgradeIfAllClassic(g *group) {
	c := g.consumers
	if size := len(c.members); size == 0 || size != c.classicCount ||
		!s.config.Consumer.Downgrade || size > s.config.MaxSize {
		return
	}
	members := c.sortedMembers()
	common := slices.IndexFunc(members[0].protocols, c.allSupport)
	if common < 0 {
		return // only a log that Klamm did not write can lead here
	}
	// Without a leader the record says that the rebalance is still to come.
	value := kmsg.GroupMetadataValue{
		ProtocolType: consumerProtocolType, Generation: c.targetEpoch, Protocol: new(members[0].protocols[common].Name),
	}
	successors := make([]*member, len(members))
	for i, m := range members {
		successors[i] = &member{
			id: m.id, instanceID: m.instanceID, client: m.client, protocols: m.protocols,
			assignment: s.classicAssignment(m),
		}
		successors[i].setTimeouts(m.sessionTimeoutMs, m.rebalanceTimeoutMs)
		value.Members = append(value.Members, successors[i].record(*value.Protocol))
	}
	if !s.store(g, value) {
		return
	}
	s.endRebalance(g, "restarted")
	for _, m := range members {
		s.dropConsumer(g, m)
		s.eraseMember(g.id, m.id)
	}
	s.eraseConsumers(g)
	g.phase, g.protocolType, g.protocol, g.generation = stable, value.ProtocolType, *value.Protocol, value.Generation
	for i, m := range successors {
		m.protocols = nil // so that they are counted
		s.add(g, m)
		s.setProtocols(g, m, members[i].protocols)
		s.touch(g, m)
	}
	s.rebalance(g, Rebalance{Cause: causeDowngrade})
}

const causeDowngrade = "the group moved to the classic protocol"

// eraseConsumers turns a consumer group without members into a classic one, which keeps its offsets.
func (s *State) eraseConsumers(g *group) {
	if g.stored == nil && g.hasOffsets() {
		s.store(g, g.record()) // or retention would count from each commit, as if there had never been members
	}
	s.eraseEpochs(g.id)
	g.consumers, g.logged = nil, g.stored != nil || g.hasOffsets()
}
