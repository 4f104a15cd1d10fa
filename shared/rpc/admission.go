package rpc

import (
	"container/list"
	"net"
	"net/netip"
	"time"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// A connection that has sent no request for this long gives up its place to a new one when the node is full.
	silenceGrace = 2 * time.Second
	// When descriptors run out although ForDescriptors is not reached, a lower limit holds for this long.
	shortageTime = 10 * time.Second
	// That limit is never below this.
	minShortageConnections = 16
)

// ConnectionLimits bound the open connections of a server. Zero means no limit, unless a field says otherwise.
// A connection beyond a limit is closed at once.
type ConnectionLimits struct {
	// Total is max.connections.
	Total int
	// PerAddress is max.connections.per.ip. A negative number admits only the addresses in ByAddress.
	PerAddress int
	// ByAddress replaces PerAddress, and ByListener limits a listener. In both, 0 admits nobody.
	ByAddress  map[netip.Addr]int
	ByListener map[string]int
	// ForDescriptors and ForMemory are what the process can afford.
	ForDescriptors, ForMemory int
}

// admissions is the set of open connections. Hub.mu guards it.
type admissions struct {
	limits     ConnectionLimits
	conns      map[*Conn]*list.Element // its place in silent, or nil
	byAddress  map[netip.Addr]int
	byListener map[string]int
	silent     list.List // of arrivals that may not have sent a request yet, oldest first

	shortageLimit int
	shortageEnds  time.Time
}

type arrival struct {
	conn *Conn
	at   time.Time
}

// SetConnectionLimits applies to connections that arrive from now on.
func (h *Hub) SetConnectionLimits(limits ConnectionLimits) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.limits = limits
}

// admit counts c as open, or says which limit refuses it.
func (h *Hub) admit(c *Conn) error {
	displaced, err := h.add(c)
	if displaced != nil {
		displaced.evict(err)
		return nil
	}
	return err
}

// add returns, beside a limit's error, the connection that has to go in c's stead, if there is one.
func (h *Hub) add(c *Conn) (displaced *Conn, err error) {
	address, listener := c.address(), c.session.Listener
	protected := listener == h.options.ExemptListener
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.checkSettings(address, listener, protected); err != nil {
		return nil, err
	}
	if err = h.checkCapacity(protected); err != nil {
		if displaced = h.takeSilent(); displaced == nil {
			return nil, err
		}
	}
	h.conns[c] = h.silent.PushBack(arrival{c, time.Now()})
	h.byAddress[address]++
	h.byListener[listener]++
	h.open.Add(1)
	h.table.stats.countConnection(1)
	return displaced, err
}

func (h *Hub) remove(c *Conn) {
	address := c.address()
	h.mu.Lock()
	defer h.mu.Unlock()
	if place := h.conns[c]; place != nil {
		h.silent.Remove(place)
	}
	delete(h.conns, c)
	h.table.stats.countConnection(-1)
	h.byListener[c.session.Listener]--
	if h.byAddress[address]--; h.byAddress[address] == 0 {
		delete(h.byAddress, address)
	}
}

func (a *admissions) checkSettings(address netip.Addr, listener string, protected bool) error {
	if limit := a.limits.Total; limit > 0 && len(a.conns) >= limit && !protected {
		return wire.Exceeded("connections", "max.connections (%d) is reached", limit)
	}
	if limit, set := a.limits.ByListener[listener]; set && a.byListener[listener] >= limit {
		return wire.Exceeded("connections_per_listener", "this listener's max.connections (%d) is reached", limit)
	}
	key, open := "max.connections.per.ip.overrides", a.byAddress[address]
	limit, set := a.limits.ByAddress[address]
	if !set {
		key, limit, set = "max.connections.per.ip", max(a.limits.PerAddress, 0), a.limits.PerAddress != 0
	}
	if set && open >= limit {
		return wire.Exceeded("connections_per_address", "%s (%d) is reached", key, limit)
	}
	return nil
}

// checkCapacity lets other nodes go a sixteenth further than clients.
func (a *admissions) checkCapacity(protected bool) error {
	reached := func(limit int) bool {
		if protected {
			limit += limit/16 + 1
		}
		return len(a.conns) >= limit
	}
	if limit := a.limits.ForDescriptors; limit > 0 && reached(limit) {
		return wire.Exceeded("descriptors",
			"the limit on open files leaves room for %d connections; raise it (ulimit -n) and restart", limit)
	}
	if a.shortageLimit > 0 && reached(a.shortageLimit) && time.Now().Before(a.shortageEnds) {
		return errShortage
	}
	if limit := a.limits.ForMemory; limit > 0 && reached(limit) {
		return wire.Exceeded("connection_memory",
			"the memory limit leaves room for %d connections; raise it (GOMEMLIMIT) and restart", limit)
	}
	return nil
}

var errShortage = wire.Exceeded("descriptors", "the process has run out of descriptors; raise ulimit -n and restart")

// freeDescriptors gives up an eighth of the connections' descriptors, as far as silent ones hold them, since
// logs and blocked sockets need some too.
func (h *Hub) freeDescriptors() {
	h.mu.Lock()
	if now := time.Now(); now.After(h.shortageEnds) || len(h.conns) <= h.shortageLimit {
		h.shortageLimit, h.shortageEnds = max(len(h.conns)*7/8, minShortageConnections), now.Add(shortageTime)
	}
	var displaced []*Conn
	for range len(h.conns) - h.shortageLimit {
		if c := h.takeSilent(); c != nil {
			displaced = append(displaced, c)
		}
	}
	h.mu.Unlock()
	for _, c := range displaced {
		c.evict(errShortage)
	}
}

// takeSilent returns the connection that has gone longest without a first request, if that is long enough.
func (a *admissions) takeSilent() *Conn {
	for place := a.silent.Front(); place != nil; place = a.silent.Front() {
		oldest, _ := place.Value.(arrival)
		spoke := oldest.conn.spoke.Load()
		if !spoke && time.Since(oldest.at) < silenceGrace {
			break
		}
		a.silent.Remove(place)
		a.conns[oldest.conn] = nil
		if !spoke {
			return oldest.conn
		}
	}
	return nil
}

func (c *Conn) address() netip.Addr {
	tcp, _ := c.session.RemoteAddr.(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap().WithZone("")
}
