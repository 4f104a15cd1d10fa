package rpc

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/klamm-mq/klamm/shared/wire"
)

// Back-pressure alone would let peers that stop reading, or stop sending, keep memory that others need.
// This file takes it back by closing their connections. It does nothing while there is memory to spare.

const (
	// A connection's buffers count against the total in steps of this size, so most requests touch nothing shared.
	bufferStepBytes = 16 << 10
	// What a queued call costs beside its frame.
	callBytes = 256
	// What a decoded list item costs, with its share of the handler's work and of the reply.
	elementBytes = 256
	// A frame with this few elements is not charged for them.
	freeElements = 256

	// While requests wait for a budget, a frame that holds some of it must gain a paceFraction of what it
	// holds, and at least minPaceBytes, in every paceInterval.
	paceInterval = 3 * time.Second
	paceFraction = 64
	minPaceBytes = 16 << 10
)

// usage is a connection's part in the hub's limits. Conn.mu guards it.
type usage struct {
	replyBytes    int // in memory and unsent
	stagingBytes  int
	bufferedBytes int // as last added to the hub's total

	unheardCalls int

	paced          *Call // the partial frame at the last check
	pacedBytes     int   // how much of it had arrived
	pacedRoomBytes int   // and its memory. If that has grown since, it may have had to wait for the budget.
}

// account brings the hub's total up to date with what c holds outside the budgets. The caller holds c.mu.
func (c *Conn) account() {
	u := &c.usage
	sizeBytes := u.replyBytes + u.stagingBytes + cap(c.in.stash) + c.calls*callBytes +
		min(c.heldBytes, c.calls*smallFrameBytes)
	if sizeBytes -= sizeBytes % bufferStepBytes; c.closed {
		sizeBytes = 0
	}
	change := sizeBytes - u.bufferedBytes
	if change == 0 {
		return
	}
	u.bufferedBytes = sizeBytes
	h := c.hub
	if h.bufferedBytes.Add(int64(change)) > h.maxBufferedBytes && change > 0 && !h.shedding.Swap(true) {
		go h.shed()
	}
}

// isTight reports whether connections should make do with less.
func (h *Hub) isTight() bool { return h.bufferedBytes.Load() > h.maxBufferedBytes/2 }

// unsentLimit is the size of unsent replies at which no further call starts.
func (c *Conn) unsentLimit() int {
	if c.hub.isTight() {
		return bufferStepBytes
	}
	return maxUnsentBytes
}

// shed closes the clients that have been still for longest, until a quarter of the room is free again.
// It spares the last, so that one reply may be larger than the limit.
func (h *Hub) shed() {
	defer h.shedding.Store(false)
	type holder struct {
		conn       *Conn
		lastActive int64
	}
	var holders []holder
	for _, c := range h.connections() {
		c.mu.Lock()
		if c.usage.bufferedBytes > 0 && c.session.Listener != h.options.ExemptListener {
			holders = append(holders, holder{c, c.lastActive.Load()})
		}
		c.mu.Unlock()
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(a.lastActive, b.lastActive) })
	for ; len(holders) > 1 && h.bufferedBytes.Load() > h.maxBufferedBytes*3/4; holders = holders[1:] {
		holders[0].conn.evict(wire.Exceeded("buffered_bytes",
			"unread replies and queued requests of all connections exceed %d bytes, and this one has been "+
				"still for longest", h.maxBufferedBytes))
	}
}

// payForElements charges a whole frame for what decoding it will allocate. It reports false while the frame
// has to wait for its budget. The caller holds c.mu.
func (c *Conn) payForElements(call *Call) bool {
	if call.claim == nil {
		return true
	}
	if call.elements == 0 {
		call.elements = wire.CountElements(call.frame.B)
	}
	if call.elements <= freeElements || call.elements > c.hub.maxElements { // the second is never decoded
		return true
	}
	c.in.starved = !call.claim.grow(call.sizeBytes + call.elements*elementBytes)
	return !c.in.starved
}

// watchPace starts to check the partial frames, if that is not under way. A budget calls it when a claim waits.
func (h *Hub) watchPace() {
	if !h.pacing.Swap(true) {
		go h.checkPaces()
	}
}

func (h *Hub) checkPaces() {
	for {
		for _, c := range h.connections() {
			c.checkPace()
		}
		select {
		case <-h.closing:
			return
		case <-time.After(paceInterval):
		}
		h.pacing.Store(false)
		contended := h.bulk.isContended() || h.reserved.isContended() || h.protected.isContended()
		if !contended || h.pacing.Swap(true) {
			return
		}
	}
}

func (c *Conn) checkPace() {
	c.mu.Lock()
	defer c.mu.Unlock()
	u, call := &c.usage, c.in.partial
	if call == nil || call.claim == nil || call.frame == nil || c.in.starved || c.paused || len(c.in.stash) > 0 ||
		!call.claim.budget.isContended() {
		u.paced = nil // it holds up nobody, or it is the server that keeps it waiting
		return
	}
	arrivedBytes := len(call.frame.B)
	if u.paced == call && u.pacedRoomBytes == c.in.roomBytes &&
		arrivedBytes-u.pacedBytes < max(minPaceBytes, c.in.roomBytes/paceFraction) {
		c.fail(slog.LevelWarn, wire.Exceeded("slow_request",
			"a request stalled at %d of %d bytes while others waited for its memory", arrivedBytes, call.sizeBytes))
		c.advance()
		return
	}
	u.paced, u.pacedBytes, u.pacedRoomBytes = call, arrivedBytes, c.in.roomBytes
}

// isPointless keeps a peer that has gone from leaving thousands of requests behind, whose replies would be built
// and thrown away. Records are still stored, and so is a last commit. The caller holds c.mu.
func (c *Conn) isPointless(call *Call) bool {
	if c.muted && !call.api.Bulk {
		c.usage.unheardCalls++
	}
	return c.usage.unheardCalls > maxUnheardCalls
}

// evict closes the connection at once, with whatever it has not sent.
func (c *Conn) evict(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == nil {
		return // it is still being admitted
	}
	c.fail(slog.LevelWarn, cause)
	c.close()
	c.advance()
}
