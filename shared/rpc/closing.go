package rpc

import (
	"log/slog"
	"time"

	"github.com/klamm-mq/klamm/shared/wire"
)

// How long a connection whose session is done may go without sending anything or ending a call.
const lingerTimeout = 30 * time.Second

// Fail closes the connection because of a fault in its driver, and logs the cause.
func (c *Conn) Fail(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fail(slog.LevelWarn, cause)
	c.advance()
}

// shutdown closes the connection once the replies already made are sent, or at once when forced.
func (c *Conn) shutdown(force bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop()
	if force {
		c.close()
	}
	c.advance()
}

// stalled closes a connection whose request has kept others waiting for memory for too long.
func (call *Call) stalled() {
	c := call.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if parked := call.onAbandon != nil; (!call.started || parked) && !call.released {
		c.fail(slog.LevelWarn, wire.Exceeded("slow_request",
			"a request of %d bytes stalled for %v while others waited for memory", call.sizeBytes, stallTimeout))
		c.advance()
	}
}

func (c *Conn) touch() { c.lastActive.Store(int64(time.Since(c.hub.started))) }

func (c *Conn) checkIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	limit := c.hub.options.MaxIdle
	if c.sessionDone {
		limit = lingerTimeout
	} else if c.hub.options.KeepIdle && c.spoke.Load() {
		return
	} else if !c.flushing && (c.unended > 0 || c.in.starved && len(c.in.stash) > 0) {
		c.touch() // it is the peer that waits
	}
	if left := limit - time.Since(c.hub.started) + time.Duration(c.lastActive.Load()); left > 0 {
		c.idleTimer.Reset(left)
		return
	}
	c.logClose(slog.LevelDebug, wire.Exceeded("idle", "idle for %v", limit))
	c.stop()
	c.close()
	c.advance()
}

// The methods below are called with c.mu held.

func (c *Conn) checkIdleAfter(delay time.Duration) {
	if c.idleTimer != nil {
		c.idleTimer.Stop()
	}
	c.touch()
	c.idleTimer = time.AfterFunc(delay, c.checkIdle)
}

func (c *Conn) fail(level slog.Level, cause error) {
	c.logClose(level, cause)
	c.stop()
}

// logClose logs the first cause only: later ones are its consequences.
func (c *Conn) logClose(level slog.Level, cause error) {
	if c.logged || c.stopping && level < slog.LevelError {
		return
	}
	c.logged = true
	c.hub.log(level, "closing connection", &c.session, cause)
}

func (c *Conn) endSession() {
	if c.sessionDone {
		return
	}
	c.sessionDone = true
	close(c.session.done)
	for call := c.first; call != c.unstarted; call = call.next {
		call.abandon()
	}
	c.checkIdleAfter(lingerTimeout)
}

// stop drops every request that has not started.
func (c *Conn) stop() {
	c.stopping = true
	c.dropInput()
	c.endInput()
	for call := c.unstarted; call != nil; call = call.next {
		call.released, call.ended, call.lost = true, true, true
		c.heldBytes -= call.sizeBytes
		call.freeFrame()
	}
	c.unstarted = nil
}

func (c *Conn) mute() {
	if c.muted {
		return
	}
	c.muted = true
	for call := c.first; call != nil; call = call.next {
		if call.reply != nil {
			c.unsentBytes -= call.reply.sizeBytes
			c.usage.replyBytes -= call.reply.memoryBytes()
			call.reply.Release()
			call.reply = nil
		}
	}
}

// closeIfFinished ends every turn, so it also settles the accounts.
func (c *Conn) closeIfFinished() {
	c.account()
	if c.running || c.flushing || c.removed {
		return
	}
	if c.stopping || c.inputEnded && c.first == nil && len(c.in.stash) == 0 {
		c.removed = true
		c.hub.remove(c) // first, so that a peer that sees the close finds its place free
		c.close()
		c.hub.open.Done()
	}
}

func (c *Conn) close() {
	if c.closed {
		return
	}
	c.closed = true
	c.mute()
	c.account()
	c.idleTimer.Stop()
	if c.throttling.timer != nil {
		c.throttling.timer.Stop()
	}
	c.link.Close()
}
