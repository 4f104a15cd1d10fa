package sim

import (
	"slices"
	"syscall"
	"time"
)

// faults are the kinds that a storm draws from. Each injects one and returns what ends it.
var faults = []func(*world) (undo func()){
	func(w *world) func() { return w.victim().keepDown(killed) },
	func(w *world) func() { return w.victim().keepDown(unpowered) },
	func(w *world) func() { return w.victim().keepDown(oneOf(w.random, wiped, wiped, partlyWiped)) },
	(*world).stopBroker,
	(*world).crashMidOperation,
	(*world).failDisk,
	(*world).slowBroker,
	func(w *world) func() { return w.pause(w.victim().host) },
	func(w *world) func() { return w.partition(w.victim().host, w.hosts) },
	func(w *world) func() { return w.partition(w.victim().host, w.voterHosts()) },
	func(w *world) func() { return w.partition(w.victim().host, w.brokerHosts()) },
	func(w *world) func() { return w.partition(oneOf(w.random, w.hosts...), w.someOf(w.hosts)) },
	func(w *world) func() { return w.resetConnections(oneOf(w.random, w.hosts...)) },
	(*world).cascade,
	(*world).cascade,
	func(w *world) func() { return w.crashEverything(oneOf(w.random, killed, unpowered)) },
	(*world).stopVoter,
	func(w *world) func() { return w.pause(w.victimVoter().host) },
	func(w *world) func() { return w.partition(w.victimVoter().host, w.hosts) },
	func(w *world) func() { return w.partition(w.victimVoter().host, w.someOf(w.voterHosts())) },
	(*world).meddle,
	(*world).seesaw,
	(*world).seesaw,
}

func all(undos ...func()) func() {
	return func() {
		for _, undo := range undos {
			undo()
		}
	}
}

// victim is a partition's leader half of the time.
func (w *world) victim() *broker {
	if len(w.histories) > 0 && w.chance(0.5) {
		if id := oneOf(w.random, w.histories...).state.Leader; id > 0 {
			return w.broker(id)
		}
	}
	return oneOf(w.random, w.brokers...)
}

func (w *world) victimVoter() *voter {
	if w.chance(0.6) {
		return w.quorumLeader()
	}
	return oneOf(w.random, w.voters...)
}

func (w *world) voterHosts() []*host  { return w.hosts[:len(w.voters)] }
func (w *world) brokerHosts() []*host { return w.hosts[len(w.voters):][:len(w.brokers)] }

func (w *world) someOf(hosts []*host) []*host {
	return slices.DeleteFunc(slices.Clone(hosts), func(*host) bool { return w.chance(0.5) })
}

// hold keeps a host from starting again.
func (h *host) hold() (undo func()) {
	h.holds++
	return func() {
		h.holds--
		h.revive()
	}
}

func (b *broker) keepDown(how crash) (undo func()) {
	b.crash(how)
	return b.hold()
}

func (w *world) stopBroker() (undo func()) { return w.victim().keepStopped(w.chance(0.7)) }

// keepStopped is a clean restart. The machine may lose power or a directory meanwhile.
func (b *broker) keepStopped(handOver bool) (undo func()) {
	b.stop(handOver)
	return all(func() {
		if b.process == nil {
			b.crash(oneOf(b.w.random, killed, unpowered, partlyWiped))
		}
	}, b.hold())
}

// crashMidOperation strikes between two steps of an append, a truncation, a shutdown or a recovery.
func (w *world) crashMidOperation() (undo func()) {
	b := w.victim()
	b.fuse, b.fuseCrash = 1+w.random.IntN(oneOf(w.random, 5, 40)), oneOf(w.random, killed, unpowered, unpowered)
	switch w.random.IntN(3) {
	case 0:
		b.stop(w.chance(0.5))
	case 1:
		b.crash(b.fuseCrash)
	}
	return func() { b.fuse = 0 }
}

// failDisk ends with the repair and the restart that an offline directory needs.
func (w *world) failDisk() (undo func()) {
	b := w.victim()
	repair := b.failDir(oneOf(w.random, b.paths...), oneOf(w.random, syscall.EIO, syscall.ENOSPC))
	return func() {
		if repair(); w.chance(0.3) {
			b.stop(true)
		} else {
			b.crash(oneOf(w.random, killed, unpowered, partlyWiped))
		}
	}
}

func (b *broker) failDir(path string, failure error) (undo func()) {
	b.w.tracef("FAULT %s of %s fails: %v", path, b.name, failure)
	b.failingPath, b.failure = path, failure
	return func() { b.failure = nil }
}

// slowBroker delays images or syncs, while heartbeats and requests go on.
func (w *world) slowBroker() (undo func()) {
	b, d := w.victim(), w.span()
	delay := oneOf(w.random, &b.applyDelay, &b.applyDelay, &b.syncDelay)
	*delay += d
	w.tracef("FAULT %s is slow: images by %v, syncs by %v", b.name, b.applyDelay, b.syncDelay)
	return func() { *delay -= d }
}

func (w *world) pause(h *host) (undo func()) {
	p := h.process
	if p == nil {
		return all()
	}
	w.tracef("FAULT %s is paused", h)
	p.pauses++
	return func() {
		w.tracef("HEAL %s resumes", h)
		p.pauses--
		backlog := p.backlog
		p.backlog = nil
		for _, run := range backlog {
			p.dispatch(run)
		}
	}
}

// partition cuts a host from others, in one direction or both.
func (w *world) partition(h *host, others []*host) (undo func()) {
	one, drops := []*host{h}, w.chance(0.4)
	switch w.random.IntN(4) {
	case 0:
		return w.cut(one, others, drops)
	case 1:
		return w.cut(others, one, drops)
	}
	return w.sever(one, others, drops)
}

func (w *world) silenceClients() (undo func()) {
	return w.cut([]*host{w.clients.host}, w.brokerHosts(), true)
}

// resetConnections is a middlebox that forgets the connections that a host has made.
func (w *world) resetConnections(h *host) (undo func()) {
	if p := h.process; p != nil {
		w.tracef("FAULT the connections of %s are reset", h)
		for _, c := range p.conns {
			if c.client == p {
				c.reset()
			}
		}
	}
	return all()
}

// cascade takes a partition's replicas away one after the other and returns them in any order. It is what
// empties an ISR, and so leads to elections from the ELR and to recoveries.
func (w *world) cascade() (undo func()) {
	if len(w.histories) == 0 {
		return all()
	}
	replicas := oneOf(w.random, w.histories...).replicas
	var delay time.Duration
	for _, i := range w.random.Perm(len(replicas)) {
		b := replicas[i].b
		w.injectAfter(delay, w.span()+time.Second, func() func() {
			switch w.random.IntN(7) {
			case 0, 2:
				return b.keepStopped(w.chance(0.5))
			case 1:
				return w.sever([]*host{b.host}, w.hosts, w.chance(0.5))
			}
			return b.keepDown(oneOf(w.random, killed, unpowered, unpowered, wiped))
		})
		delay += w.between(10*time.Millisecond, time.Second)
	}
	return all()
}

func (w *world) crashEverything(how crash) (undo func()) {
	for _, v := range w.voters {
		v.crash(how == killed)
	}
	var undos []func()
	for _, i := range w.random.Perm(len(w.brokers)) {
		undos = append(undos, w.brokers[i].keepDown(how))
	}
	return func() {
		for _, undo := range undos {
			w.injectAfter(0, w.span(), func() func() { return undo })
		}
	}
}

func (w *world) stopVoter() (undo func()) {
	v := w.victimVoter()
	switch w.random.IntN(5) {
	case 0:
		v.stop()
	case 1, 2:
		v.wipe()
	default:
		v.crash(w.chance(0.5))
	}
	return v.hold()
}

// meddle is what operators and time servers do.
func (w *world) meddle() (undo func()) {
	switch w.random.IntN(3) {
	case 0:
		w.victimVoter().skew += w.upTo(2*time.Hour) - time.Hour
	case 1:
		w.electLeaders(preferredElection)
	default:
		if len(w.histories) > 0 {
			if h := oneOf(w.random, w.histories...); !h.isState() {
				w.doomed = h.id.TopicID
			}
		}
	}
	return all()
}
