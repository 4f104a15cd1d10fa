package rpc

import (
	"log/slog"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/valyala/bytebufferpool"

	"github.com/klamm-mq/klamm/shared/wire"
)

// Session describes one connection.
type Session struct {
	Listener   string
	Principal  string
	RemoteAddr net.Addr
	// State is for the handlers, which run one at a time, to remember something about the connection.
	State any

	done chan struct{}
}

// Done is closed when the peer or the server ends the connection. Requests that arrived before the peer
// closed are still handled afterwards.
func (s *Session) Done() <-chan struct{} { return s.done }

// Observer follows one call. Its methods must neither block nor use the call.
type Observer interface {
	// Replying shows it the response that Reply was given.
	Replying(kmsg.Response)
	// Ended comes once, last. Lost says that the peer will miss the reply that it expects.
	Ended(lost bool)
}

// Call is one request. Its handler ends it with one of Reply, ReplyBody, NoReply and Disconnect, which is
// harmless after the connection has closed. Only a call whose OnAbandon function has run may go without.
type Call struct {
	// Request has its version set. Its []byte fields are valid until Release or the end of the call.
	Request  kmsg.Request
	ClientID string
	Session  *Session
	// Observer may be set before the call is handled.
	Observer Observer
	// Meter may be set before the call ends. It is told the size of the reply, and must not block.
	Meter func(sizeBytes int)

	// Fixed before the handler runs.
	conn          *Conn
	api           *API
	sizeBytes     int
	elements      int           // 0 if the frame is too small to count them
	began         time.Duration // since hub.started; only if the API is measured
	correlationID int32
	key, version  int16
	flexible      bool

	throttleMs int32 // owned by the handler
	bare       bool  // a SASL token without a header

	// Guarded by conn.mu.
	started, released, ended bool
	lost                     bool // ended without the reply that the peer expects
	frame                    *bytebufferpool.ByteBuffer
	claim                    *claim // nil while the frame is too small to count
	reply                    *Body
	onAbandon                func()
	next                     *Call
}

// SizeBytes is the size of the request's frame.
func (call *Call) SizeBytes() int { return call.sizeBytes }

// Release gives up the request's bytes before the reply is ready, and lets an Overlap call start.
func (call *Call) Release() {
	c := call.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(call)
	c.advance()
}

// Reply answers with resp at the request's version. It has finished with resp when it returns.
func (call *Call) Reply(resp kmsg.Response) {
	resp.SetVersion(call.version)
	if call.throttleMs > 0 {
		if throttled, ok := resp.(kmsg.SetThrottleResponse); ok {
			throttled.SetThrottle(call.throttleMs)
		}
	}
	if call.Observer != nil {
		call.Observer.Replying(resp)
	}
	if call.api.stats != nil {
		wire.EachErrorCode(resp, call.CountError)
	}
	body := NewBody()
	body.B = resp.AppendTo(body.B)
	call.ReplyBody(body)
}

// ReplyBody answers with a response that is already encoded, and takes ownership of it.
func (call *Call) ReplyBody(body *Body) {
	if err := body.seal(call); err != nil {
		body.Release()
		call.Disconnect(err)
		return
	}
	if call.Meter != nil {
		call.Meter(body.sizeBytes)
	}
	call.end(body)
}

// NoReply ends a call to which the peer expects no answer.
func (call *Call) NoReply() { call.end(nil) }

// Disconnect ends the call by closing its connection, and logs the reason.
func (call *Call) Disconnect(reason error) {
	c := call.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	call.api.stats.countDisconnect()
	c.lose(call)
	c.fail(slog.LevelInfo, reason)
	c.advance()
}

// OnAbandon has f run once, on a goroutine of its own, if the session is or becomes done before the call
// ends. When f returns the call counts as ended, and later requests of the connection may start.
func (call *Call) OnAbandon(f func()) {
	c := call.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if call.ended {
		return
	}
	call.onAbandon = f
	if c.sessionDone {
		call.abandon()
	}
}

func (call *Call) end(reply *Body) {
	c := call.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if reply != nil && (call.ended || c.muted) {
		reply.Release()
	} else if reply != nil {
		call.reply = reply
		c.unsentBytes += reply.sizeBytes
		c.usage.replyBytes += reply.memoryBytes()
	}
	c.finish(call)
	c.advance()
}

// abandon starts the OnAbandon function, if any. The caller holds conn.mu.
func (call *Call) abandon() {
	f, c := call.onAbandon, call.conn
	if f == nil {
		return
	}
	call.onAbandon = nil
	go func() {
		f()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lose(call)
		c.advance()
	}()
}

// freeFrame returns the frame's memory. The caller holds conn.mu.
func (call *Call) freeFrame() {
	if call.frame != nil {
		wire.PutBuffer(call.frame)
		call.frame = nil
	}
	if call.claim != nil {
		call.claim.release()
		call.claim = nil
	}
}
