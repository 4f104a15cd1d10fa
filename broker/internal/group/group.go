package group

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// phase is a group's state, under the name that clients see.
type phase string

const (
	empty      phase = "Empty"
	preparing  phase = "PreparingRebalance"  // waiting for members to join
	completing phase = "CompletingRebalance" // waiting for the leader's assignment
	stable     phase = "Stable"
)

type group struct {
	id string
	// consumers is set under the consumer protocol. The classic fields below are then those of a new, empty group.
	consumers *consumerGroup

	phase        phase
	generation   int32
	protocolType string
	protocol     string
	leader       *member // nil exactly when there are no members

	members    []*member // oldest first
	byID       map[string]*member
	byInstance map[string]*member
	supporters map[string]int    // how many members offer each protocol
	joining    int               // how many members have a parked join
	pending    map[string]*timer // ids handed out with MEMBER_ID_REQUIRED and not used yet

	// deadline ends the join phase while preparing, and afterwards the wait for every member's sync.
	deadline timer
	// delayed marks the first rebalance of an empty group, which only its deadline ends.
	delayed bool
	// grew says that a member arrived since the delay was last extended.
	grew bool
	// rebalancing is the rebalance under way, if Env wants to hear of its end.
	rebalancing *Rebalanced

	// lingers keeps a group that a join made until the next expiry check, as Kafka does, even if nobody came.
	lingers bool
	// logged says that the log holds a record of the group or of one of its offsets.
	logged bool
	// stored is the group's latest record, from which the next coordinator would start.
	stored  *kmsg.GroupMetadataValue
	offsets map[string]map[int32]commit
	staged  map[TopicPartition][]staged // at most one of each producer
}

type member struct {
	id               string
	instanceID       *string // nil for a dynamic member
	client           Client
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []kmsg.JoinGroupRequestProtocol // by preference, each name once
	assignment       []byte

	session  timer
	join     Reply[Joined] // parked only while the group is preparing
	sync     Reply[Synced] // parked only while the group is completing
	fresh    bool          // has not been part of a generation yet
	owesSync bool          // has not asked for its assignment in this generation
}

// Client is where a member connects from.
type Client struct{ ID, Host string }

// Identity is who a request says it is from.
type Identity struct {
	Group      string
	MemberID   string
	InstanceID *string
	Generation int32
}

// ensureGroup returns the group, which it creates empty if need be.
func (s *State) ensureGroup(id string) *group {
	g := s.groups[id]
	if g == nil {
		g = &group{
			id: id, phase: empty,
			byID: map[string]*member{}, byInstance: map[string]*member{}, supporters: map[string]int{},
			pending: map[string]*timer{}, offsets: map[string]map[int32]commit{},
		}
		s.groups[id] = g
	}
	return g
}

func (g *group) isEmpty() bool { return g.phase == empty && g.size() == 0 }

func (g *group) size() int {
	if g.consumers != nil {
		return len(g.consumers.members)
	}
	return len(g.members)
}

// epoch is the generation of a classic group.
func (g *group) epoch() int32 {
	if g.consumers != nil {
		return g.consumers.epoch
	}
	return g.generation
}

// forgetIfUnused drops a group that was made for a request that came to nothing.
func (s *State) forgetIfUnused(g *group) {
	if !g.logged && !g.lingers && g.isEmpty() && len(g.pending) == 0 {
		delete(s.groups, g.id)
	}
}

// find returns the member with this id, unless another has taken over its instance id.
func (g *group) find(memberID string, instanceID *string) (*member, error) {
	m := g.byID[memberID]
	if instanceID != nil {
		m = g.byInstance[*instanceID]
	}
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case m.id != memberID:
		return nil, kerr.FencedInstanceID
	}
	return m, nil
}

// identify returns the sender of a request that is valid only in the group's present generation.
func (s *State) identify(who Identity) (*group, *member, error) {
	g := s.groups[who.Group]
	if g == nil {
		return nil, nil, kerr.UnknownMemberID
	}
	m, err := g.find(who.MemberID, who.InstanceID)
	if err != nil {
		return nil, nil, err
	}
	if who.Generation != g.generation {
		return nil, nil, kerr.IllegalGeneration
	}
	return g, m, nil
}

func (s *State) add(g *group, m *member) {
	g.members = append(g.members, m)
	g.byID[m.id] = m
	if m.instanceID != nil {
		g.byInstance[*m.instanceID] = m
	}
	if g.leader == nil {
		g.leader = m
	}
	s.memberCount++
}

func (s *State) remove(g *group, m *member) {
	s.dismiss(g, m, kerr.UnknownMemberID)
	s.cancel(&m.session)
	s.setProtocols(g, m, nil)
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	delete(g.byID, m.id)
	if m.instanceID != nil {
		delete(g.byInstance, *m.instanceID)
	}
	if len(g.members) == 0 {
		g.leader = nil
	} else if g.leader == m {
		g.leader = g.members[0]
	}
	s.memberCount--
}

// dismiss answers whatever the member has parked with an error.
func (s *State) dismiss(g *group, m *member, err error) {
	if m.join != nil {
		refuse(s, m.join, err)
		m.join = nil
		g.joining--
	}
	if m.sync != nil {
		refuse(s, m.sync, err)
		m.sync = nil
	}
}

func (s *State) setProtocols(g *group, m *member, protocols []kmsg.JoinGroupRequestProtocol) {
	s.offeredBytes += sizeBytes(protocols) - sizeBytes(m.protocols)
	for _, p := range m.protocols {
		if g.supporters[p.Name]--; g.supporters[p.Name] == 0 {
			delete(g.supporters, p.Name)
		}
	}
	m.protocols = protocols
	for _, p := range m.protocols {
		g.supporters[p.Name]++
	}
}

// sizeBytes estimates the memory that a member's protocols take.
func sizeBytes(protocols []kmsg.JoinGroupRequestProtocol) (total int) {
	const entryBytes = 100
	for _, p := range protocols {
		total += entryBytes + len(p.Name) + len(p.Metadata)
	}
	return total
}

func (g *group) allSupport(p kmsg.JoinGroupRequestProtocol) bool {
	return g.supporters[p.Name] == len(g.members)
}

// chooseProtocol lets each member vote for its favourite among the protocols that all support. The
// leader's preference breaks a tie.
func (g *group) chooseProtocol() string {
	votes := map[string]int{}
	for _, m := range g.members {
		votes[m.protocols[slices.IndexFunc(m.protocols, g.allSupport)].Name]++
	}
	return slices.MaxFunc(g.leader.protocols, func(a, b kmsg.JoinGroupRequestProtocol) int {
		return votes[a.Name] - votes[b.Name]
	}).Name
}

// rebalanceTimeout is the longest that any member asked for.
func (g *group) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

// metadata is what the member sent with this protocol; for a consumer, its subscription.
func (m *member) metadata(protocol string) []byte {
	for _, p := range m.protocols {
		if p.Name == protocol {
			return p.Metadata
		}
	}
	return nil
}

func sameProtocols(these, those []kmsg.JoinGroupRequestProtocol) bool {
	return slices.EqualFunc(these, those, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

// setTimeouts takes the session time-out for both when there is no other, as in JoinGroup version 0.
func (m *member) setTimeouts(sessionMs, rebalanceMs int32) {
	if rebalanceMs <= 0 {
		rebalanceMs = sessionMs
	}
	m.sessionTimeout = time.Duration(sessionMs) * time.Millisecond
	m.rebalanceTimeout = time.Duration(rebalanceMs) * time.Millisecond
}
