package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// firstJoinTimeout is how long a new member waits for its first generation. It cannot send heartbeats
// yet, so without a limit a long rebalance would collect members whose clients gave up.
const firstJoinTimeout = 5 * time.Minute

// Heartbeat keeps a member's session alive and tells it when to rejoin.
func (s *State) Heartbeat(who Identity, reply Reply[struct{}]) {
	if g := s.groups[who.Group]; g != nil && g.consumers != nil {
		answer(s, reply, struct{}{}, s.heartbeatConsumer(g, who))
		return
	}
	g, m, err := s.identify(who)
	if err == nil {
		s.touch(g, m)
		if g.phase == preparing {
			err = kerr.RebalanceInProgress
		}
	}
	answer(s, reply, struct{}{}, err)
}

// Leave removes members, named by member id or by instance id alone, and gives an outcome for each.
func (s *State) Leave(groupID string, leavers []kmsg.LeaveGroupRequestMember, reply Reply[[]error]) {
	g := s.ensureGroup(groupID)
	defer s.forgetIfUnused(g)
	if g.consumers != nil {
		answer(s, reply, s.leaveByName(g, leavers), nil)
		return
	}
	outcomes := make([]error, len(leavers))
	var why *Rebalance
	for i, leaver := range leavers {
		if g.pending[leaver.MemberID] != nil {
			s.dropPending(g, leaver.MemberID)
			continue
		}
		var m *member
		if m, outcomes[i] = g.findLeaver(leaver); m != nil {
			s.remove(g, m)
			why = &Rebalance{Cause: "a member left", Member: m.id, Reason: shortReason(leaver.Reason)}
		}
	}
	if why != nil {
		s.rebalance(g, *why)
	} else {
		s.endJoinIfAllCame(g)
	}
	answer(s, reply, outcomes, nil)
}

func (g *group) findLeaver(leaver kmsg.LeaveGroupRequestMember) (*member, error) {
	if leaver.MemberID == "" && leaver.InstanceID != nil {
		if m := g.byInstance[*leaver.InstanceID]; m != nil {
			return m, nil
		}
	}
	return g.find(leaver.MemberID, leaver.InstanceID)
}

// touch restarts the member's session.
func (s *State) touch(g *group, m *member) {
	if !m.fresh {
		s.schedule(&m.session, m.sessionTimeout, func() { s.expire(g, m) })
	}
}

func (s *State) expire(g *group, m *member) {
	if !m.fresh && (m.join != nil || m.sync != nil) {
		return // it is waiting for us, and the answer restarts its session
	}
	s.remove(g, m)
	s.rebalance(g, Rebalance{Cause: "a member's session timed out", Member: m.id})
}
