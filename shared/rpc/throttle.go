package rpc

import (
	"math"
	"time"
)

// throttling is the state of a connection whose client is over a quota. Conn.mu guards it.
type throttling struct {
	timer  *time.Timer // nil if it has never been throttled
	until  time.Time
	active bool
}

// Throttle tells the client, in this call's reply, to wait for d, and starts no further call on its connection
// for that long. It is for the handler, before it hands the call to another goroutine.
func (call *Call) Throttle(d time.Duration) {
	call.throttleMs = int32(min((d + time.Millisecond - 1).Milliseconds(), math.MaxInt32))
	c := call.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	t := &c.throttling
	t.active, t.until = true, time.Now().Add(d)
	if t.timer == nil {
		t.timer = time.AfterFunc(d, c.endThrottle)
	} else {
		t.timer.Reset(d)
	}
}

// ThrottleMillis is the throttle time for a handler that answers with ReplyBody. Reply fills it in by itself.
func (call *Call) ThrottleMillis() int32 { return call.throttleMs }

func (c *Conn) endThrottle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := &c.throttling; !time.Now().Before(t.until) {
		t.active = false
		c.touch()
		c.advance()
	}
}

// holdsBackFrames keeps a throttled client's requests in its socket, where they take no budget from others.
// One that was throttled before is read a request at a time, since each may throttle it again.
func (c *Conn) holdsBackFrames() bool {
	return c.throttling.active || c.throttling.timer != nil && c.unstarted != nil
}
