package group

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
	"github.com/klamm-mq/klamm/shared/wire"
)

// The member epochs that are requests.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	awayEpoch  = -2 // a static member leaves, and will be back for its partitions
)

// A group that is changing asks for heartbeats this often, or less so that it gets at most one a millisecond.
const hurriedInterval = 250 * time.Millisecond

// Beat is a ConsumerGroupHeartbeat.
type Beat = kmsg.ConsumerGroupHeartbeatRequest

// Standing is the answer to a Beat.
type Standing struct {
	MemberID   string
	Epoch      int32
	Interval   time.Duration
	Assignment *kmsg.ConsumerGroupHeartbeatResponseAssignment // nil if the member knows it
	// Lookup, unless it is nil, asks the caller to match an expression with this member's rights.
	Lookup *Lookup
}

// Check finds the faults of a heartbeat that do not depend on its group. It must pass before ConsumerHeartbeat.
func (c *ConsumerConfig) Check(req *Beat) error {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	long := func(text *string) bool { return text != nil && len(*text) > maxNameBytes }
	invalid := func(why string) error { return wire.Refusal(kerr.InvalidRequest, "%s", why) }
	joining := req.MemberEpoch == joinEpoch
	switch {
	case (req.Version >= 1 || req.MemberEpoch > 0 || req.MemberEpoch == leaveEpoch) && blank(&req.MemberID):
		return invalid("the member id is empty")
	case blank(&req.Group) || blank(req.InstanceID) || blank(req.RackID):
		return invalid("the group id, instance id or rack is empty")
	case slices.ContainsFunc([]*string{&req.Group, &req.MemberID, req.InstanceID, req.SubscribedTopicRegex}, long):
		return wire.Refusal(kerr.InvalidRequest, "an id or expression is longer than %d bytes", maxNameBytes)
	case joining && req.RebalanceTimeoutMillis == -1:
		return invalid("a member that joins must give its rebalance time-out")
	case joining && (req.Topics == nil || len(req.Topics) > 0):
		return invalid("a member that joins must give an empty list of partitions")
	case joining && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return invalid("a member that joins must subscribe by name or by expression")
	case req.MemberEpoch == awayEpoch && req.InstanceID == nil:
		return invalid("only a member with an instance id can leave for a while")
	case req.MemberEpoch < awayEpoch:
		return invalid("the member epoch is below -2")
	case req.ServerAssignor != nil && !slices.Contains(c.Assignors, *req.ServerAssignor):
		return wire.Refusal(kerr.UnsupportedAssignor, "there is no assignor %.100q; group.consumer.assignors has %s",
			*req.ServerAssignor, strings.Join(c.Assignors, ", "))
	}
	return nil
}

// ConsumerHeartbeat lets a member join, stay or leave, and moves it towards its share. The caller has checked that
// the request's expression compiles.
func (s *State) ConsumerHeartbeat(req *Beat, client Client, reply Reply[Standing]) {
	m, err := s.sender(req)
	switch {
	case err != nil:
		refuse(s, reply, err)
	case req.MemberEpoch < joinEpoch:
		answer(s, reply, s.leaveConsumers(s.groups[req.Group], m, req), nil)
	default:
		standing, err := s.beat(req, client, m)
		answer(s, reply, standing, err)
	}
}

// sender returns the member that a heartbeat is from or takes the place of. A newcomer has none.
func (s *State) sender(req *Beat) (*consumerMember, error) {
	c, err := s.consumersOf(req.Group)
	if err != nil && req.MemberEpoch == joinEpoch {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	m := c.lookUp(req.MemberID, req.InstanceID)
	if req.MemberEpoch >= joinEpoch {
		if err := s.checkSeat(req.Group, len(c.members), cmp.Or(m, c.members[req.MemberID]) != nil); err != nil {
			return nil, err
		}
	}
	if req.MemberEpoch == joinEpoch {
		// Under its own id the member is merely trying again, after a lost reply or a fenced epoch.
		if m != nil && m.id != req.MemberID && m.epoch != awayEpoch && !m.isClassic() {
			return nil, wire.Refusal(kerr.UnreleasedInstanceID, "member %s still has this instance id", m.id)
		}
		return m, nil
	}
	if m, err = c.find(req.MemberID, req.InstanceID); err != nil || req.MemberEpoch < joinEpoch {
		return m, err
	}
	// The previous epoch is that of a member that missed one reply.
	if req.MemberEpoch != m.epoch && (req.MemberEpoch != m.previousEpoch || !m.assigned.hasAll(reported(req))) {
		return nil, wire.Refusal(kerr.FencedMemberEpoch,
			"the member is at epoch %d, not %d; it must give up its partitions and rejoin", m.epoch, req.MemberEpoch)
	}
	return m, nil
}

func (s *State) consumersOf(groupID string) (*consumerGroup, error) {
	switch g := s.groups[groupID]; {
	case g == nil:
		return nil, notFound(groupID)
	case g.consumers == nil:
		return nil, notOfType(groupID, "consumer")
	default:
		return g.consumers, nil
	}
}

// find returns the member with this id, unless another has taken over its instance id.
func (c *consumerGroup) find(memberID string, instanceID *string) (*consumerMember, error) {
	switch m := c.lookUp(memberID, instanceID); {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case m.id != memberID:
		return nil, kerr.FencedInstanceID
	default:
		return m, nil
	}
}

func (s *State) beat(req *Beat, client Client, m *consumerMember) (Standing, error) {
	id := req.MemberID
	if id == "" {
		id = s.env.NewID()
	}
	p := updatedProfile(m, req, client)
	changed := m == nil || !p.equal(&m.profile)
	if changed {
		if err := s.checkProfile(req.Group, id, m, &p); err != nil {
			return Standing{}, err
		}
	}
	g, err := s.ensureConsumers(req.Group, req.InstanceID)
	if err != nil {
		return Standing{}, err
	}
	resubscribed := false
	if joining := req.MemberEpoch == joinEpoch; joining || changed {
		m, resubscribed = s.enrol(g, id, p, joining && req.InstanceID != nil)
	}
	s.updateTarget(g)
	reassigned := s.reconcile(g, m, reported(req), resubscribed)
	s.touchConsumer(g, m)

	standing := Standing{MemberID: m.id, Epoch: m.epoch, Interval: s.interval(g.consumers, m), Lookup: s.lookup(g, m)}
	// A client sends all its fields again after an error or a lost reply.
	full := req.RebalanceTimeoutMillis != -1 && req.Topics != nil &&
		(req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil)
	if full || reassigned {
		standing.Assignment = new(kmsg.ConsumerGroupHeartbeatResponseAssignment)
		for topic, indexes := range byTopic(m.assigned.sorted()) {
			standing.Assignment.Topics = append(standing.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topic, Partitions: indexes})
		}
	}
	return standing, nil
}

// updatedProfile takes what a heartbeat leaves out from the member, if there is one.
func updatedProfile(m *consumerMember, req *Beat, client Client) (p profile) {
	if m != nil {
		p = m.profile
	}
	p.instanceID, p.rackID = cmp.Or(req.InstanceID, p.instanceID), cmp.Or(req.RackID, p.rackID)
	p.client, p.protocols, p.sessionTimeoutMs = client, nil, 0
	if req.RebalanceTimeoutMillis != -1 {
		p.rebalanceTimeoutMs = req.RebalanceTimeoutMillis
	}
	if req.SubscribedTopicNames != nil {
		p.topics = distinct(req.SubscribedTopicNames)
	}
	if req.SubscribedTopicRegex != nil {
		p.regex = *req.SubscribedTopicRegex
	}
	if req.ServerAssignor != nil {
		p.assignor = *req.ServerAssignor
	}
	return p
}

// reported is what a member says that it owns, or nil if it does not say.
func reported(req *Beat) []assign.Partition {
	if req.Topics == nil {
		return nil
	}
	owned := []assign.Partition{}
	for _, t := range req.Topics {
		owned = appendPartitions(owned, t.TopicID, t.Partitions)
	}
	return owned
}

// interval is when a member should next be heard from. Members learn of changes only by asking, so it is short for
// one that waits for partitions, and for all while the group has just changed, since changes come in bursts.
func (s *State) interval(c *consumerGroup, m *consumerMember) time.Duration {
	usual := s.config.Consumer.HeartbeatInterval
	waits := m.progress == unreleased || m.regex != "" && !c.regexes[m.regex].resolved
	if waits || c.epoch > c.targetEpoch || s.now.Before(c.changedAt.Add(usual)) {
		return min(usual, max(hurriedInterval, time.Duration(len(c.members))*time.Millisecond))
	}
	return usual
}

func (s *State) leaveConsumers(g *group, m *consumerMember, req *Beat) Standing {
	if req.MemberEpoch == leaveEpoch {
		s.expel(g, Rebalance{Cause: "a member left"}, m)
	} else {
		// Its successor starts counting epochs anew, and may commit for these partitions at once.
		away := holding{epoch: awayEpoch, previousEpoch: m.previousEpoch, assigned: partitionEpochs{}}
		for p := range m.assigned {
			away.assigned[p] = joinEpoch
		}
		s.cancel(&m.deadline)
		s.storeHolding(g, m, away)
	}
	return Standing{MemberID: req.MemberID, Epoch: req.MemberEpoch}
}
