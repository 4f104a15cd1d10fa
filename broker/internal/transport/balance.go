package transport

import (
	"slices"
	"sync"
	"time"
)

const (
	// Loads are the time spent in handlers during the last whole window.
	window = 100 * time.Millisecond
	// A connection leaves only a loop that has this load,
	minSourceLoad = window * 2 / 5
	// for one that has this much less,
	minLoadGap = window / 4
	// and only if its own is this much. A move costs about a fifth of it.
	minMovedLoad = window / 100
)

// meter adds up busy time by window. Its times count from the start of the server.
type meter struct {
	index         int64 // of the current window
	current, last time.Duration
}

func (m *meter) advance(now time.Duration) {
	index := int64(now / window)
	if index <= m.index {
		return
	}
	if m.last = m.current; index > m.index+1 {
		m.last = 0
	}
	m.index, m.current = index, 0
}

// connMeter is the meter of a connection.
type connMeter struct {
	meter
	placed int64 // the window in which it was last placed
}

// loopMeter is a meter that other loops read.
type loopMeter struct {
	mu sync.Mutex
	meter
}

// balancer moves connections from busy loops to idle ones. Dealing them out in turn is not enough: a client opens
// several, of which one does nearly all its work, and those would often share a loop.
type balancer struct {
	meters []loopMeter

	mu    sync.Mutex
	index int64           // of the window for which loads holds
	loads []time.Duration // as measured, and corrected for the moves since
}

func newBalancer(loops int) *balancer {
	return &balancer{meters: make([]loopMeter, loops), loads: make([]time.Duration, loops)}
}

func (b *balancer) charge(loop int, conn *connMeter, began, now time.Duration) {
	busy, m := min(now-began, window), &b.meters[loop]
	m.mu.Lock()
	m.advance(now)
	m.current += busy
	m.mu.Unlock()

	conn.advance(now)
	conn.current += busy
}

func (b *balancer) place(from int, conn *connMeter, now time.Duration) (to int) {
	load := conn.last
	if conn.placed == conn.index || load < minMovedLoad {
		return from
	}
	conn.placed = conn.index
	b.mu.Lock()
	defer b.mu.Unlock()
	if index := int64(now / window); index > b.index {
		b.index = index
		for i := range b.meters {
			m := &b.meters[i]
			m.mu.Lock()
			m.advance(now)
			b.loads[i] = m.last
			m.mu.Unlock()
		}
	}
	to = slices.Index(b.loads, slices.Min(b.loads))
	// A load close to the gap would only swap the loops' roles.
	if gap := b.loads[from] - b.loads[to]; b.loads[from] < minSourceLoad || gap < minLoadGap || load > gap*3/4 {
		return from
	}
	b.loads[from] -= load
	b.loads[to] += load
	return to
}
