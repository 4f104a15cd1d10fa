package sim

import (
	"container/heap"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"github.com/klamm-mq/klamm/shared/config"
)

// world is one run.
type world struct {
	plan   plan
	random *rand.Rand
	trace  io.Writer
	result Result

	now       time.Duration
	events    agenda
	scheduled uint64

	hosts   []*host
	voters  []*voter
	brokers []*broker
	clients *process
	quorum  []config.Voter

	oracle
	admin
	bank
	stormy     bool // faults are being injected
	openFaults int  // not yet undone
	writing    bool // producers make new batches
}

// host is a machine that runs one server, or all the clients.
type host struct {
	name    string
	index   int
	process *process // nil while down
	start   func()
	holds   int    // faults that keep it down
	absent  bool   // it is no part of the cluster yet, or any more
	dark    bool   // without power, so it does not even refuse connections
	links   []link // to each host
}

// process is one run of a host's program. Events that belong to it die with it and wait while it is paused.
type process struct {
	host    *host
	dead    bool
	pauses  int
	backlog []func()
	conns   []*conn
	settle  func() // if set, runs after each event
}

func newWorld(p plan, random *rand.Rand, trace io.Writer) *world {
	w := &world{plan: p, random: random, trace: trace, oracle: newOracle(), writing: true}
	w.tracef("plan %+v", p)
	for i := range int32(p.voters) {
		w.addVoter(101 + i)
	}
	for i := range int32(p.brokers + p.spares) {
		w.addBroker(1 + i)
		w.brokers[i].absent = int(i) >= p.brokers
	}
	w.clients = w.addHost("clients", nil).launch()
	for _, h := range w.hosts {
		h.links = make([]link, len(w.hosts))
	}
	return w
}

func (w *world) addHost(name string, start func()) *host {
	h := &host{name: name, index: len(w.hosts), start: start}
	w.hosts = append(w.hosts, h)
	return h
}

func (h *host) launch() *process {
	h.process, h.dark = &process{host: h}, false
	return h.process
}

// boot starts the servers in any order, and returns once the topics exist.
func (w *world) boot() {
	for _, h := range w.hosts {
		w.after(w.upTo(100*time.Millisecond), nil, h.revive)
	}
	w.administer()
	w.await("the topics are created", func() bool { return len(w.histories) == w.plan.allPartitions() })
	if w.plan.hasTransactions() {
		w.startTellers()
	}
}

func (h *host) revive() {
	if h.process == nil && h.holds == 0 && !h.absent {
		h.start()
	}
}

// end is the end of a process. Unless the power is gone, the kernel closes its sockets, and in any case a
// supervisor starts another as soon as no fault forbids it.
func (w *world) end(p *process, powered bool) {
	if p == nil || p.dead {
		return
	}
	p.dead, p.backlog = true, nil
	p.host.process, p.host.dark = nil, !powered
	if powered {
		p.hangUp()
	}
	w.after(w.between(10*time.Millisecond, 500*time.Millisecond), nil, p.host.revive)
}

type event struct {
	at    time.Duration
	order uint64 // among events of the same time
	owner *process
	run   func()
}

// agenda is a heap of events.
type agenda []*event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(*event)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// after schedules an event. One without an owner happens whatever the processes do.
func (w *world) after(delay time.Duration, owner *process, run func()) {
	w.scheduled++
	heap.Push(&w.events, &event{w.now + delay, w.scheduled, owner, run})
}

func (w *world) every(interval time.Duration, owner *process, run func()) {
	var again func()
	again = func() {
		w.after(interval, owner, again)
		run()
	}
	w.after(w.upTo(interval), owner, again)
}

func (p *process) dispatch(run func()) {
	switch {
	case p == nil:
		run()
	case p.dead:
	case p.pauses > 0:
		p.backlog = append(p.backlog, run)
	default:
		if run(); p.settle != nil && !p.dead {
			p.settle()
		}
	}
}

func (w *world) runFor(d time.Duration) {
	end := w.now + d
	for len(w.events) > 0 && w.events[0].at <= end {
		e := heap.Pop(&w.events).(*event)
		w.now = e.at
		w.digest(uint64(e.at) ^ e.order)
		e.owner.dispatch(e.run)
	}
	w.now = end
}

// patience is how long anything that must happen may take.
const patience = time.Minute

func (w *world) await(what string, holds func() bool) {
	if !w.runUntil(patience, holds) {
		w.traceState()
		w.failf("no progress: after %v it is still not so that %s", patience, what)
	}
}

func (w *world) runUntil(limit time.Duration, holds func() bool) bool {
	for end := w.now + limit; !holds(); w.runFor(5 * time.Millisecond) {
		if w.now >= end {
			return false
		}
	}
	return true
}

func (w *world) digest(value uint64) {
	const fnvPrime = 1099511628211
	w.result.Digest = (w.result.Digest ^ value) * fnvPrime
}

func (w *world) clock() time.Time { return time.Unix(1_800_000_000, 0).Add(w.now) }

func (w *world) chance(p float64) bool { return p > 0 && w.random.Float64() < p }

func (w *world) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(w.random.Int64N(int64(limit)))
}

// between makes each order of magnitude equally likely.
func (w *world) between(low, high time.Duration) time.Duration {
	for {
		d := low << w.random.IntN(math.Ilogb(float64(high/low))+1)
		if d += w.upTo(d); d <= high {
			return d
		}
	}
}

func (w *world) newID() (id [16]byte) {
	binary.BigEndian.PutUint64(id[:], w.random.Uint64())
	binary.BigEndian.PutUint64(id[8:], w.random.Uint64())
	return id
}
