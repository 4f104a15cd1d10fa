package rpc

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klamm-mq/klamm/shared/wire"
)

// Limits of one connection.
const (
	// No further frame is begun at this many calls whose replies are unsent,
	maxCalls = 128
	// or at this many bytes of whole frames that are not released.
	maxHeldBytes = 8 << 20
	// No further call starts at this many bytes of unsent replies.
	maxUnsentBytes = 1 << 20
	// Reading goes on for this many bytes past those limits: pausing is dear, and hides the peer's close.
	readAheadBytes = 64 << 10
	// Once replies can no longer be sent, so many more calls are handled, apart from Bulk ones.
	maxUnheardCalls = 16
	// One turn on a shared goroutine reads, and writes, about this many bytes at most.
	turnBytes = 2 << 20
)

// ErrWouldBlock is how a Link says that it takes no more bytes without waiting.
var ErrWouldBlock = errors.New("the socket's buffer is full")

// Link is a driver's side of one connection. Write, SendFile and Drain are called by one goroutine at a
// time, and may be called after Close. The other methods must neither block nor call the Conn themselves.
type Link interface {
	// Write sends some of p. It may block only inside Drain. More says that a file range follows at once.
	Write(p []byte, more bool) (int, error)
	// SendFile is Write for part of a file. It returns 0 and no error at the end of the file, and
	// errors.ErrUnsupported if the bytes have to be copied.
	SendFile(fd uintptr, off int64, sizeBytes int) (int, error)
	// Drain calls write whenever the socket may have room, until write returns true or the link closes.
	Drain(write func() (done bool)) error
	// StartReading has the driver call Conn.Feed until that returns false or the input ends.
	StartReading()
	// Wake has the driver call Conn.Resume.
	Wake()
	Close()
}

// Conn orders the calls of one connection. Only drivers use it.
//
// Two roles pass between goroutines. The runner starts calls; only Feed and Resume take that role, so a
// handler never runs on a goroutine that came to reply. The flusher writes; whoever makes the oldest reply
// ready takes that role, unless there is a runner, which writes the replies of its whole turn together.
type Conn struct {
	hub        *Hub
	link       Link
	session    Session
	login      *login       // nil unless the listener is secured
	tls        *tlsLink     // the link, if it is that
	lastActive atomic.Int64 // a time.Duration since hub.started
	spoke      atomic.Bool  // a whole request has arrived, after any authentication

	clientID string // owned by the runner
	out      output // owned by the flusher

	mu sync.Mutex
	in input
	// Calls in request order, from the oldest whose reply is not yet in out. Those from unstarted on wait.
	first, unstarted, last *Call

	calls       int // in that list or in out
	unended     int // started and not ended
	unreleased  int // started and not released
	heldBytes   int
	unsentBytes int
	usage       usage
	throttling  throttling

	running, flushing bool
	waking            bool // Resume is due
	paused            bool // the driver is not reading

	sessionDone bool
	inputEnded  bool // no more bytes are taken
	muted       bool // a reply was lost, so no later one may be sent
	stopping    bool // close without waiting for the calls under way
	closed      bool
	removed     bool // from the hub
	logged      bool
	idleTimer   *time.Timer
}

// Resume continues with the work for which the Conn called Link.Wake.
func (c *Conn) Resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waking = false
	c.run()
}

// The methods below are called with c.mu held. Run, start, advance and flush let go of it for a while.

// run takes the runner's role until nothing more can start.
func (c *Conn) run() {
	if c.running {
		return
	}
	c.running = true
	quotaBytes := turnBytes
	for again := true; again; again = c.ingestStash() || c.canStart() {
		for c.canStart() {
			c.start()
		}
		c.flush(&quotaBytes)
	}
	c.running = false
	if c.canUnpause() {
		c.paused = false
		c.link.StartReading()
	}
	c.closeIfFinished()
}

// advance acts on a change made by anyone but the runner.
func (c *Conn) advance() {
	if c.running {
		return
	}
	quotaBytes := turnBytes
	c.flush(&quotaBytes)
	if !c.running && !c.waking && (c.canStart() || c.canIngestStash() || c.canUnpause()) {
		c.waking = true
		c.link.Wake()
	}
	c.closeIfFinished()
}

func (c *Conn) canStart() bool {
	call := c.unstarted
	if call == nil || c.throttling.active || c.unsentBytes > 0 && c.unsentBytes >= c.unsentLimit() {
		return false
	}
	return c.unended == 0 || call.api.Overlap && c.unreleased == 0
}

func (c *Conn) enqueue(call *Call) {
	if c.first == nil {
		c.first = call
	} else {
		c.last.next = call
	}
	c.last = call
	if c.unstarted == nil {
		c.unstarted = call
	}
	c.spoke.Store(!c.isStranger())
	c.calls++
	c.heldBytes += call.sizeBytes
}

func (c *Conn) start() {
	call := c.unstarted
	c.unstarted = call.next
	call.started = true
	c.unended++
	c.unreleased++
	if !c.screen(call) || c.isPointless(call) {
		c.stop()
		c.lose(call)
		return
	}
	frame := call.frame.B
	if call.api.stats != nil {
		call.began = time.Since(c.hub.started)
	}

	c.mu.Unlock()
	level, err := c.handle(call, frame)
	c.mu.Lock()
	if err != nil {
		call.api.stats.countDisconnect()
		c.fail(level, err)
		c.lose(call)
	}
}

// handle runs without c.mu. Decoding waits until now so that queued requests cost only their frames.
func (c *Conn) handle(call *Call, frame []byte) (level slog.Level, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			level = slog.LevelError
			err = fmt.Errorf("panic in %s: %v\n%s", wire.APIName(call.key), cause, debug.Stack())
		}
	}()
	if call.elements > c.hub.maxElements {
		return slog.LevelWarn, wire.TooManyElements(call.key, c.hub.maxElements)
	}
	header, req, err := call.decode(frame)
	if err != nil {
		return slog.LevelWarn, err
	}
	if string(header.ClientID) != c.clientID {
		c.clientID = string(header.ClientID)
	}
	call.Request, call.ClientID, call.Session = req, c.clientID, &c.session
	call.correlationID, call.flexible = header.CorrelationID, req.IsFlexible()
	call.api.Handle(call)
	return 0, nil
}

func (c *Conn) release(call *Call) {
	if call.released {
		return
	}
	call.released = true
	c.unreleased--
	c.heldBytes -= call.sizeBytes
	call.freeFrame()
}

func (c *Conn) finish(call *Call) {
	if call.ended {
		return
	}
	c.release(call)
	call.ended, call.onAbandon = true, nil
	c.unended--
	if stats := call.api.stats; stats != nil {
		stats.countCall(time.Since(c.hub.started) - call.began)
	}
	if call.Observer != nil {
		call.Observer.Ended(call.lost)
	}
	if c.sessionDone {
		c.touch()
	}
}

// lose ends a call that its handler has not answered.
func (c *Conn) lose(call *Call) {
	if call.ended {
		return
	}
	call.lost = true
	call.frame = nil // the handler may still be reading it, so it must not be reused
	c.finish(call)
}
