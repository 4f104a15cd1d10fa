package sim

import (
	"slices"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/replication"
	"github.com/klamm-mq/klamm/shared/metadata"
)

const (
	minRounds = 4
	maxRounds = 200
)

// storm injects rounds of overlapping faults, of the kinds that this seed happens to use, until the run
// has done enough to count.
func (w *world) storm() {
	kinds := slices.DeleteFunc(slices.Clone(faults), func(func(*world) func()) bool { return w.chance(0.5) })
	w.stormy = true
	for round := 0; ; round++ {
		acknowledged, changes := w.result.Acknowledged >= minAcknowledged, w.result.LeaderChanges >= minLeaderChanges
		switch {
		case round >= minRounds && acknowledged && changes:
			return
		case round == maxRounds:
			w.traceState()
			w.failf("no progress: %d acknowledgements and %d leader changes in %d rounds of faults",
				w.result.Acknowledged, w.result.LeaderChanges, round)
		case len(kinds) == 0 || round >= minRounds && !changes:
			kinds = append(kinds, (*world).cascade)
		}
		w.runFor(w.between(50*time.Millisecond, time.Second))
		for range 1 + w.random.IntN(4) {
			kind := oneOf(w.random, kinds...)
			w.injectAfter(0, w.span(), func() func() { return kind(w) })
			w.operate()
			w.runFor(w.between(time.Millisecond, time.Second))
		}
		if round >= minRounds && !acknowledged {
			w.lull()
		} else if w.chance(0.6) {
			w.runUntil(2*w.plan.sessionTimeout, func() bool { return w.openFaults == 0 && w.whole() })
		}
	}
}

// operate does, shortly after a fault, what the plan has operators and clients do.
func (w *world) operate() {
	soon := func(kind func(*world) func()) {
		w.injectAfter(w.between(time.Millisecond, 2*time.Second), 0, func() func() { return kind(w) })
	}
	if w.plan.moves && w.chance(0.8) {
		soon(oneOf(w.random, operations...))
	}
	if w.plan.hasTransactions() && w.chance(0.5) {
		soon((*world).replaceTeller)
	}
	if w.plan.deletes && w.chance(0.6) {
		soon((*world).deleteRecords)
	}
}

// lull lets writes through in a storm that is too fierce for them.
func (w *world) lull() {
	w.stormy = false
	w.await("the cluster recovers between faults", func() bool { return w.openFaults == 0 && w.whole() })
	w.runFor(time.Second)
	w.stormy = true
}

// span is how long a fault lasts: from a blink to well past the session time-out.
func (w *world) span() time.Duration {
	return w.between(oneOf(w.random, 10*time.Millisecond, 400*time.Millisecond), w.plan.sessionTimeout+2*time.Second)
}

func (w *world) injectAfter(delay, span time.Duration, inject func() (undo func())) {
	w.result.Faults++
	w.openFaults++
	w.after(delay, nil, func() {
		undo := inject()
		w.after(span, nil, func() {
			undo()
			w.openFaults--
		})
	})
}

// Ambushes aim faults at moments that last too short for chance to hit them often.

// ambushProposal holds up an expansion of the ISR, or its outcome, and meanwhile harms the newcomer.
func (w *world) ambushProposal(leader *broker, state *metadata.Partition, proposal replication.Proposal) {
	i := slices.IndexFunc(proposal.ISR, func(m replication.Member) bool { return !slices.Contains(state.ISR, m.ID) })
	if i < 0 || !w.stormy || !w.chance(w.plan.ambushChance) {
		return
	}
	newcomer, span := w.broker(proposal.ISR[i].ID), w.span()
	w.injectAfter(0, span, func() func() {
		switch w.random.IntN(5) {
		case 0:
			return w.cut([]*host{leader.host}, w.voterHosts(), false)
		case 1:
			return w.cut(w.voterHosts(), []*host{leader.host}, w.chance(0.5))
		}
		return leader.stallReports(w.chance(0.6))
	})
	if w.chance(0.7) {
		w.injectAfter(0, span+w.span(), func() func() { return w.partition(newcomer.host, []*host{leader.host}) })
	}
	if w.chance(0.5) {
		w.injectAfter(0, w.upTo(span), func() func() { return newcomer.keepDown(oneOf(w.random, unpowered, wiped)) })
	}
}

// ambushReporter takes away the log whose end a broker has just reported, and holds up its next report.
func (w *world) ambushReporter(b *broker) {
	if !w.stormy || !w.chance(w.plan.ambushChance/2) {
		return
	}
	w.injectAfter(w.between(5*time.Millisecond, 100*time.Millisecond), w.span()+time.Second, func() func() {
		b.crash(oneOf(w.random, unpowered, wiped))
		return b.stallReports(false)
	})
}

// ambushLeader strikes a new leader, or one of its followers, before the watermark has caught up.
func (w *world) ambushLeader(leader *broker, state *metadata.Partition) {
	if !w.stormy || !w.chance(w.plan.ambushChance) {
		return
	}
	b := oneOf(w.random, leader, w.broker(oneOf(w.random, state.Replicas...)))
	w.injectAfter(w.between(100*time.Microsecond, 200*time.Millisecond), w.span(), func() func() {
		if w.chance(0.4) {
			return w.partition(b.host, w.brokerHosts())
		}
		return b.keepDown(oneOf(w.random, killed, unpowered, unpowered))
	})
}
