package group

import (
	"slices"
	"time"
)

// enrol gives the member with this id its profile, and makes the member if need be. With succeed, it takes the
// place and the partitions of whoever has its instance id. It says whether the member's subscription changed.
func (s *State) enrol(g *group, id string, p profile, succeed bool) (m *consumerMember, resubscribed bool) {
	c := g.consumers
	assignor, why := s.assignor(c), Rebalance{Cause: "a member changed its subscription or assignor", Member: id}
	m = c.members[id]
	known := m != nil
	if old := c.lookUp(id, p.instanceID); succeed && old != nil {
		if m != nil && m != old {
			s.expelOnly(g, Rebalance{Cause: "a member left"}, m)
		}
		m, known = old, false
		s.rename(g, m, id)
	} else if m == nil {
		m, why.Cause = s.addConsumer(g, id), "a member joined"
	}
	if known && p.equal(&m.profile) {
		return m, false
	}
	newNames, newRegex := !slices.Equal(m.topics, p.topics), m.regex != p.regex
	s.setProfile(g, m, p)
	// An expression that has to be matched first changes the group when it has been.
	if newNames || newRegex && (p.regex == "" || c.regexes[p.regex].resolved) || assignor != s.assignor(c) {
		s.raiseEpoch(g, why)
	}
	s.write(consumerKey(profileRecord, g.id, id), profileValue(&p))
	return m, newNames || newRegex
}

// rename hands a static member's place to its successor. The new target is written first, so that a log that ends
// before the new profile shows that a share has lost its member.
func (s *State) rename(g *group, m *consumerMember, id string) {
	if id != m.id {
		s.write(consumerKey(targetRecord, g.id, id), targetValue(m.target))
		s.eraseMember(g.id, m.id)
		delete(g.consumers.members, m.id)
		m.id, g.consumers.members[id] = id, m
	}
	s.cancel(&m.deadline)
	h := m.holding
	h.epoch, h.previousEpoch = joinEpoch, joinEpoch
	s.storeHolding(g, m, h)
}

// expel removes members, whose partitions are free from now on.
func (s *State) expel(g *group, why Rebalance, members ...*consumerMember) {
	s.expelOnly(g, why, members...)
	s.downgradeIfAllClassic(g)
}

func (s *State) expelOnly(g *group, why Rebalance, members ...*consumerMember) {
	for _, m := range members {
		s.dropConsumer(g, m)
		why.Member = m.id
	}
	s.raiseEpoch(g, why)
	for _, m := range members {
		s.eraseMember(g.id, m.id)
	}
	if c := g.consumers; len(c.members) == 0 { // nothing is left to assign, and the next member need not wait
		c.targetEpoch, c.assignedAt = c.epoch, time.UnixMilli(0)
		s.write(consumerKey(targetEpochRecord, g.id), epochValue(c.targetEpoch, 0))
	}
}

// touchConsumer restarts the member's session.
func (s *State) touchConsumer(g *group, m *consumerMember) {
	timeout := s.config.Consumer.SessionTimeout
	if m.isClassic() {
		timeout = time.Duration(m.sessionTimeoutMs) * time.Millisecond
	}
	s.schedule(&m.session, timeout, func() { s.expel(g, Rebalance{Cause: "a member's session timed out"}, m) })
}

// await gives the member its rebalance time-out to do what it must do next.
func (s *State) await(g *group, m *consumerMember, what string) {
	s.schedule(&m.deadline, time.Duration(m.rebalanceTimeoutMs)*time.Millisecond, func() {
		s.expel(g, Rebalance{Cause: "a member did not " + what + " within the rebalance time-out"}, m)
	})
}
