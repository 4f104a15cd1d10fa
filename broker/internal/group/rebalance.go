package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// minJoinExtension keeps a tiny rebalance time-out from turning a wait into a busy loop.
const minJoinExtension = time.Second

// rebalance starts the join phase after a change of membership. If that phase is already under way, the
// change may be what it was waiting for.
func (s *State) rebalance(g *group, why Rebalance) {
	if g.phase == preparing {
		s.endJoinIfAllCame(g)
		return
	}
	s.beginRebalance(g, why)
	for _, m := range g.members {
		if m.sync != nil {
			s.dismiss(g, m, kerr.RebalanceInProgress)
			s.touch(g, m)
		}
	}
	g.delayed = g.phase == empty
	g.phase = preparing
	if g.delayed {
		delay := s.config.InitialRebalanceDelay
		s.delayJoin(g, delay, g.rebalanceTimeout()-delay)
		return
	}
	s.schedule(&g.deadline, g.rebalanceTimeout(), func() { s.endJoin(g) })
	s.endJoinIfAllCame(g)
}

func (s *State) beginRebalance(g *group, why Rebalance) {
	why.Group, why.Generation = g.id, g.epoch()
	s.endRebalance(g, "restarted")
	s.env.Rebalancing(why)
	if s.env.Rebalanced != nil {
		g.rebalancing = &Rebalanced{Rebalance: why, Began: s.now}
	}
}

func (s *State) endRebalance(g *group, outcome string) {
	if r := g.rebalancing; r != nil {
		r.Outcome, r.NewGeneration, r.Members, g.rebalancing = outcome, g.epoch(), g.size(), nil
		s.env.Rebalanced(*r)
	}
}

// delayJoin lets members that start together share one rebalance: the wait is repeated while more
// arrive, until the rebalance time-out is used up.
func (s *State) delayJoin(g *group, delay, remaining time.Duration) {
	g.grew = false
	s.schedule(&g.deadline, delay, func() {
		if !g.grew || remaining <= 0 {
			s.endJoin(g)
			return
		}
		next := min(s.config.InitialRebalanceDelay, remaining)
		s.delayJoin(g, next, remaining-next)
	})
}

func (s *State) endJoinIfAllCame(g *group) {
	if g.phase == preparing && !g.delayed && g.joining == len(g.members) && len(g.pending) == 0 {
		s.endJoin(g)
	}
}

// endJoin starts the next generation. Dynamic members that have not joined are out; static ones keep
// their place until their session ends.
func (s *State) endJoin(g *group) {
	s.cancel(&g.deadline)
	g.delayed = false
	for _, m := range slices.Clone(g.members) {
		if m.join == nil && m.instanceID == nil {
			s.remove(g, m)
		}
	}
	switch {
	case len(g.members) == 0:
		g.generation++
		g.phase, g.protocol = empty, ""
		s.endRebalance(g, "empty")
		s.storeEmpty(g)
	case g.joining == 0: // nobody is here to lead
		s.schedule(&g.deadline, max(g.rebalanceTimeout(), minJoinExtension), func() { s.endJoin(g) })
	default:
		s.startSync(g)
	}
}

func (s *State) startSync(g *group) {
	if g.leader.join == nil {
		g.leader = g.members[slices.IndexFunc(g.members, func(m *member) bool { return m.join != nil })]
	}
	g.generation++
	g.phase, g.protocol, g.joining = completing, g.chooseProtocol(), 0
	for _, m := range g.members {
		m.fresh, m.owesSync, m.assignment = false, true, nil
		if m.join != nil {
			answer(s, m.join, g.joined(m), nil)
			m.join = nil
			s.touch(g, m)
		}
	}
	s.schedule(&g.deadline, g.rebalanceTimeout(), func() { s.expireSyncs(g) })
}

// expireSyncs removes members that never asked for their assignment. Heartbeats alone would let them
// hold partitions that nobody reads, or, in the leader's case, hold up the whole group.
func (s *State) expireSyncs(g *group) {
	var lastID string
	for _, m := range slices.Clone(g.members) {
		if m.owesSync {
			s.remove(g, m)
			lastID = m.id
		}
	}
	if lastID != "" {
		s.rebalance(g, Rebalance{Cause: "a member did not sync within the rebalance time-out", Member: lastID})
	}
}
