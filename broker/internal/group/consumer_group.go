package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
)

// ConsumerConfig holds the broker's settings for the consumer protocol of KIP-848.
type ConsumerConfig struct {
	SessionTimeout    time.Duration
	HeartbeatInterval time.Duration
	// AssignmentInterval is the least time between two runs of a group's assignor.
	AssignmentInterval time.Duration
	RegexRefresh       time.Duration
	MaxSize            int
	// Assignors are those that members may ask for, "uniform" or "range". The first is the default.
	Assignors []string
	// Upgrade and Downgrade let a group with members move from the classic protocol, and back to it.
	Upgrade, Downgrade bool
}

// firstEpoch is that of a new group, whose empty assignment counts as computed. Members keep 0 for joining.
const firstEpoch = 1

// consumerGroup is the membership of a group under the consumer protocol. A change raises its epoch; the assignor
// then computes a target for that epoch; and each member moves to its share at its own pace.
type consumerGroup struct {
	epoch       int32
	targetEpoch int32
	changedAt   time.Time // when epoch last rose
	assignedAt  time.Time
	// moving is set from a change until every member has its share.
	moving bool

	members    map[string]*consumerMember
	byInstance map[string]*consumerMember
	// owned is every partition that a member has or has yet to give up. Only others can be handed out.
	owned   map[assign.Partition]struct{}
	arrived int // members that have their share of the present target

	subscribed    tally // topic names, by members and by resolved expressions
	regexes       map[string]*regex
	topicsHash    int64 // of the subscribed topics' ids and sizes
	topicsVersion int64 // Env's, when the hash was last checked

	votes        tally // for assignors
	classicCount int
	supporters   tally // of classic protocols
}

// tally counts names, and holds none at zero.
type tally map[string]int

func (t tally) add(by int, names ...string) {
	for _, name := range names {
		if t[name] += by; t[name] == 0 {
			delete(t, name)
		}
	}
}

type consumerMember struct {
	id string
	profile
	holding
	target []assign.Partition // sorted

	session timer
	// deadline ends the wait for a revocation, or for a classic member's next join or sync.
	deadline timer
}

// profile is what a member says of itself. It is replaced, never changed in place.
type profile struct {
	instanceID, rackID *string
	client             Client
	topics             []string // sorted, each once
	regex              string
	rebalanceTimeoutMs int32
	assignor           string
	// protocols and sessionTimeoutMs are set for a member that speaks the classic protocol.
	protocols        []kmsg.JoinGroupRequestProtocol
	sessionTimeoutMs int32
}

func (p *profile) isClassic() bool { return len(p.protocols) > 0 }

func (p *profile) equal(other *profile) bool {
	same := func(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }
	return same(p.instanceID, other.instanceID) && same(p.rackID, other.rackID) && p.client == other.client &&
		slices.Equal(p.topics, other.topics) && p.regex == other.regex && p.assignor == other.assignor &&
		p.rebalanceTimeoutMs == other.rebalanceTimeoutMs && p.sessionTimeoutMs == other.sessionTimeoutMs &&
		sameProtocols(p.protocols, other.protocols)
}

// sizeBytes estimates the memory that a profile takes, and is no less than its record's value.
func (p *profile) sizeBytes() int {
	const fixedBytes = 100
	total := fixedBytes + len(p.client.ID) + len(p.client.Host) + len(p.regex) + len(p.assignor)
	for _, text := range []*string{p.instanceID, p.rackID} {
		if text != nil {
			total += len(*text)
		}
	}
	return total + namesBytes(p.topics) + sizeBytes(p.protocols)
}

func namesBytes(names []string) (total int) {
	const entryBytes = 16
	for _, name := range names {
		total += entryBytes + len(name)
	}
	return total
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func newConsumerGroup(epoch int32) *consumerGroup {
	return &consumerGroup{
		epoch: epoch, targetEpoch: epoch, topicsVersion: unchecked,
		members: map[string]*consumerMember{}, byInstance: map[string]*consumerMember{},
		owned: map[assign.Partition]struct{}{}, regexes: map[string]*regex{},
		subscribed: tally{}, votes: tally{}, supporters: tally{},
	}
}

// state is the group's, under the name that clients see.
func (c *consumerGroup) state() string {
	switch {
	case len(c.members) == 0:
		return string(empty)
	case c.epoch > c.targetEpoch:
		return "Assigning"
	case c.arrived < len(c.members):
		return "Reconciling"
	}
	return string(stable)
}

// sortedMembers puts static members first, by instance id, so that ranges stay with them through restarts.
func (c *consumerGroup) sortedMembers() []*consumerMember {
	return slices.SortedFunc(maps.Values(c.members), func(a, b *consumerMember) int {
		switch {
		case a.instanceID != nil && b.instanceID != nil:
			return cmp.Or(cmp.Compare(*a.instanceID, *b.instanceID), cmp.Compare(a.id, b.id))
		case a.instanceID != nil:
			return -1
		case b.instanceID != nil:
			return 1
		}
		return cmp.Compare(a.id, b.id)
	})
}

// lookUp finds a member as the classic group's find does.
func (c *consumerGroup) lookUp(memberID string, instanceID *string) *consumerMember {
	if instanceID != nil {
		return c.byInstance[*instanceID]
	}
	return c.members[memberID]
}

// addConsumer makes a member that has nothing yet. Like the next two it leaves the records to its caller.
func (s *State) addConsumer(g *group, id string) *consumerMember {
	m := &consumerMember{id: id}
	g.consumers.members[id] = m
	s.countProfile(g, m, 1)
	s.memberCount++
	return m
}

func (s *State) dropConsumer(g *group, m *consumerMember) {
	s.cancel(&m.session)
	s.cancel(&m.deadline)
	g.consumers.hold(m, holding{})
	s.countProfile(g, m, -1)
	s.useRegex(g, m.regex, -1)
	delete(g.consumers.members, m.id)
	s.memberCount--
}

func (s *State) setProfile(g *group, m *consumerMember, p profile) {
	s.useRegex(g, p.regex, 1) // first, so that an unchanged expression keeps its topics
	s.useRegex(g, m.regex, -1)
	s.countProfile(g, m, -1)
	m.profile = p
	s.countProfile(g, m, 1)
}

// countProfile adds a member to the group's indexes and totals, or with -1 takes it out.
func (s *State) countProfile(g *group, m *consumerMember, by int) {
	c := g.consumers
	s.offeredBytes += by * m.sizeBytes()
	c.subscribed.add(by, m.topics...)
	if m.assignor != "" {
		c.votes.add(by, m.assignor)
	}
	if m.isClassic() {
		c.classicCount += by
	}
	for _, p := range m.protocols {
		c.supporters.add(by, p.Name)
	}
	if m.instanceID != nil && by > 0 {
		c.byInstance[*m.instanceID] = m
	} else if m.instanceID != nil {
		delete(c.byInstance, *m.instanceID)
	}
}
