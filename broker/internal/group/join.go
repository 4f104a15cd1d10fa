package group

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// Older clients cannot handle MEMBER_ID_REQUIRED, or an order to skip the assignment.
	firstVersionWithRequiredID     = 4
	firstVersionWithSkipAssignment = 9

	// maxNameBytes is the longest string that records can hold.
	maxNameBytes = math.MaxInt16
	// maxIDPrefixBytes leaves room in a member id for a dash and what Env.NewID returns.
	maxIDPrefixBytes = maxNameBytes - 37
	maxReasonBytes   = 255
)

// Joined is the outcome of a join. Beside an error it holds at most the id.
type Joined struct {
	MemberID       string
	Generation     int32
	ProtocolType   string
	Protocol       string
	LeaderID       string
	SkipAssignment bool
	Members        []kmsg.JoinGroupResponseMember // only for the leader
}

// joinCall is a join on its way through the state machine.
type joinCall struct {
	*kmsg.JoinGroupRequest
	client    Client
	protocols []kmsg.JoinGroupRequestProtocol // a copy that the group may keep
	reply     Reply[Joined]
}

// Join admits a member to the group's next generation, or repeats the present one to it.
func (s *State) Join(req *kmsg.JoinGroupRequest, client Client, reply Reply[Joined]) {
	if err := s.checkJoin(req, client); err != nil {
		refuse(s, reply, err)
		return
	}
	if s.groups[req.Group] == nil && s.lingerCount < maxLingeringGroups {
		s.ensureGroup(req.Group).lingers = true
		s.lingerCount++
	}
	g := s.ensureGroup(req.Group)
	defer s.forgetIfUnused(g)
	join := s.join
	if g.consumers != nil && g.size() > 0 {
		join = s.joinConsumers
	}
	if err := join(g, joinCall{req, client, copyProtocols(req.Protocols), reply}); err != nil {
		refuse(s, reply, err)
	}
}

// AllowsSession tells whether a member may ask for this session time-out.
func (c *Config) AllowsSession(timeoutMs int32) bool {
	session := time.Duration(timeoutMs) * time.Millisecond
	return session >= c.MinSessionTimeout && session <= c.MaxSessionTimeout
}

func (s *State) checkJoin(req *kmsg.JoinGroupRequest, client Client) error {
	longName := func(p kmsg.JoinGroupRequestProtocol) bool { return len(p.Name) > maxNameBytes }
	switch {
	case len(req.Group) > maxNameBytes:
		return kerr.InvalidGroupID
	case !s.config.AllowsSession(req.SessionTimeoutMillis):
		return kerr.InvalidSessionTimeout
	case len(idPrefix(req, client)) > maxIDPrefixBytes || len(req.ProtocolType) > maxNameBytes ||
		slices.ContainsFunc(req.Protocols, longName):
		return kerr.InvalidRequest
	case req.MemberID != "" && s.groups[req.Group] == nil:
		return kerr.UnknownMemberID
	}
	return s.checkLoad(req.Group, 0, 0)
}

// join takes over the reply unless it returns an error.
func (s *State) join(g *group, call joinCall) error {
	if g.consumers != nil {
		s.eraseConsumers(g)
	}
	known := g.byID[call.MemberID]
	if call.MemberID == "" && call.InstanceID != nil {
		known = g.byInstance[*call.InstanceID]
	}
	switch {
	case !s.hasRoom(g, g.byID[call.MemberID]): // as in Kafka, a static member that restarts needs a free seat
		s.turnAway(g, call.MemberID)
		return s.limited(g.id, wire.Refusal(kerr.GroupMaxSizeReached,
			"the group is full: group.max.size is %d", s.config.MaxSize))
	case !g.accepts(call):
		return kerr.InconsistentGroupProtocol
	}
	if err := s.checkJoinLoad(known, call); err != nil {
		return err
	}
	switch {
	case call.MemberID == "" && known != nil:
		return s.takeOver(g, known, call)
	case call.MemberID == "" && call.InstanceID == nil && call.Version >= firstVersionWithRequiredID:
		return s.requireID(g, call)
	case call.MemberID == "":
		return s.admitUnknown(g, call)
	case g.pending[call.MemberID] != nil && call.InstanceID == nil:
		s.dropPending(g, call.MemberID)
		s.admit(g, call.member(call.MemberID), call)
		return nil
	}
	return s.rejoin(g, call)
}

// hasRoom applies group.max.size. During a rebalance the seats go to those who join first, which is how
// a group shrinks after the setting was lowered.
func (s *State) hasRoom(g *group, known *member) bool {
	if g.phase == preparing {
		return known != nil && known.join != nil || g.joining < s.config.MaxSize
	}
	return known != nil || len(g.members) < s.config.MaxSize
}

func (s *State) checkJoinLoad(known *member, call joinCall) error {
	if known != nil {
		return s.checkLoad(call.Group, 0, sizeBytes(call.protocols)-sizeBytes(known.protocols))
	}
	return s.checkLoad(call.Group, 1, sizeBytes(call.protocols))
}

// turnAway keeps the rebalance from waiting for someone who has no seat.
func (s *State) turnAway(g *group, memberID string) {
	s.dropPending(g, memberID)
	if m := g.byID[memberID]; m != nil {
		s.remove(g, m)
	}
	s.endJoinIfAllCame(g)
}

func (g *group) accepts(call joinCall) bool {
	if g.phase == empty {
		return call.ProtocolType != "" && len(call.protocols) > 0
	}
	return call.ProtocolType == g.protocolType && slices.ContainsFunc(call.protocols, g.allSupport)
}

// requireID makes a client come back with an id, so that its retries do not each add a member.
func (s *State) requireID(g *group, call joinCall) error {
	if s.pendingCount >= maxPendingMembers {
		return s.overloaded(g.id, maxPendingMembers, "member ids that were handed out and not used")
	}
	id := s.newMemberID(call)
	g.pending[id] = new(timer)
	s.pendingCount++
	s.schedule(g.pending[id], time.Duration(call.SessionTimeoutMillis)*time.Millisecond, func() {
		s.dropPending(g, id)
		s.endJoinIfAllCame(g)
		s.forgetIfUnused(g)
	})
	answer(s, call.reply, Joined{MemberID: id}, kerr.MemberIDRequired)
	return nil
}

func (s *State) dropPending(g *group, id string) {
	if t := g.pending[id]; t != nil {
		s.cancel(t)
		delete(g.pending, id)
		s.pendingCount--
	}
}

func (s *State) admitUnknown(g *group, call joinCall) error {
	m := call.member(s.newMemberID(call))
	if m.instanceID != nil && !s.storeSuccessor(g, m, call.protocols) {
		return errGroupTooLarge
	}
	s.admit(g, m, call)
	return nil
}

func (s *State) admit(g *group, m *member, call joinCall) {
	m.fresh = true
	g.protocolType = call.ProtocolType
	g.grew = true
	s.add(g, m)
	s.schedule(&m.session, firstJoinTimeout, func() { s.expire(g, m) })
	s.park(g, m, call, "a member joined")
}

func (s *State) rejoin(g *group, call joinCall) error {
	m, err := g.find(call.MemberID, call.InstanceID)
	switch {
	case err != nil:
		return err
	case g.phase == preparing || !sameProtocols(m.protocols, call.protocols):
		s.park(g, m, call, "a member changed its subscription or protocols")
	case g.phase == stable && m == g.leader:
		// This is how a leader says that the assignment is out of date, as when a topic has grown.
		s.park(g, m, call, "the leader rejoined")
	default: // the member missed its answer
		answer(s, call.reply, g.joined(m), nil)
	}
	return nil
}

// takeOver gives a static member's place to its restarted self under a new id, which fences the old one.
// A stable group goes on undisturbed unless the newcomer changes the choice of protocol.
func (s *State) takeOver(g *group, m *member, call joinCall) error {
	leaderID := g.leader.id
	successor := call.member(s.newMemberID(call))
	if !s.storeSuccessor(g, successor, call.protocols) {
		return errGroupTooLarge
	}
	if m.join != nil {
		answer(s, m.join, Joined{MemberID: m.id}, kerr.FencedInstanceID)
		m.join = nil
		g.joining--
	}
	s.dismiss(g, m, kerr.FencedInstanceID)
	delete(g.byID, m.id)
	m.id, m.client = successor.id, successor.client
	g.byID[m.id] = m
	s.update(g, m, call)
	s.touch(g, m)

	// While completing, the leader is assigning to the old id, so that generation has to be given up.
	if g.phase != stable || g.chooseProtocol() != g.protocol {
		s.park(g, m, call, "a static member restarted")
		return nil
	}
	joined := g.joined(m)
	if call.Version >= firstVersionWithSkipAssignment {
		joined.SkipAssignment = m == g.leader
	} else {
		// Naming the old id as leader is the only way to keep an older client from assigning.
		joined.LeaderID, joined.Members = leaderID, nil
	}
	answer(s, call.reply, joined, nil)
	return nil
}

// park holds the member's join until the join phase ends, and starts one if none is under way.
func (s *State) park(g *group, m *member, call joinCall, cause string) {
	s.update(g, m, call)
	s.dismiss(g, m, kerr.RebalanceInProgress)
	m.join = call.reply
	g.joining++
	s.rebalance(g, Rebalance{Cause: cause, Member: m.id, Reason: shortReason(call.Reason)})
}

func (s *State) update(g *group, m *member, call joinCall) {
	s.setProtocols(g, m, call.protocols)
	m.setTimeouts(call.SessionTimeoutMillis, call.RebalanceTimeoutMillis)
}

func (g *group) joined(m *member) Joined {
	joined := Joined{
		MemberID: m.id, Generation: g.generation, ProtocolType: g.protocolType, Protocol: g.protocol,
		LeaderID: g.leader.id,
	}
	if m == g.leader {
		for _, each := range g.members {
			joined.Members = append(joined.Members, kmsg.JoinGroupResponseMember{
				MemberID: each.id, InstanceID: each.instanceID, ProtocolMetadata: each.metadata(g.protocol),
			})
		}
	}
	return joined
}

// member is the caller under the given id. Its protocols are set, and counted, once it is in the group.
func (call joinCall) member(id string) *member {
	m := &member{id: id, instanceID: call.InstanceID, client: call.client}
	m.setTimeouts(call.SessionTimeoutMillis, call.RebalanceTimeoutMillis)
	return m
}

func (s *State) newMemberID(call joinCall) string {
	return idPrefix(call.JoinGroupRequest, call.client) + "-" + s.env.NewID()
}

func idPrefix(req *kmsg.JoinGroupRequest, client Client) string {
	if req.InstanceID != nil {
		return *req.InstanceID
	}
	return client.ID
}

// copyProtocols keeps the first protocol of each name.
func copyProtocols(offered []kmsg.JoinGroupRequestProtocol) []kmsg.JoinGroupRequestProtocol {
	var protocols []kmsg.JoinGroupRequestProtocol
	seen := map[string]bool{}
	for _, p := range offered {
		if !seen[p.Name] {
			seen[p.Name] = true
			protocols = append(protocols,
				kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
		}
	}
	return protocols
}

func shortReason(reason *string) string {
	if reason == nil {
		return ""
	}
	return (*reason)[:min(len(*reason), maxReasonBytes)]
}
