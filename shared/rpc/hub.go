package rpc

import (
	"cmp"
	"container/list"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	defaultQueuedMaxBytes = 256 << 20
	// Budgets follow the memory limit up to this.
	ceilingMemoryBytes = 2 << 30
	// How long Close waits for peers to take their replies.
	closeTimeout     = time.Second
	acceptRetryDelay = 20 * time.Millisecond
)

// ServerOptions configures a server. Zero or a negative number chooses the default.
type ServerOptions struct {
	// Logger defaults to logging nothing.
	Logger *slog.Logger
	// MaxRequestBytes is socket.request.max.bytes, by default 100 MiB.
	MaxRequestBytes int
	// QueuedMaxBytes is queued.max.request.bytes: the memory of all Bulk frames, which one frame may
	// exceed. The default is 256 MiB.
	QueuedMaxBytes int
	// SendBufferBytes and ReceiveBufferBytes are socket.send.buffer.bytes and socket.receive.buffer.bytes.
	// By default the operating system tunes them.
	SendBufferBytes, ReceiveBufferBytes int
	// MaxIdle is connections.max.idle.ms, by default unlimited. Waiting for a reply is not being idle.
	MaxIdle time.Duration
	// KeepIdle applies MaxIdle only to connections that have never sent a request.
	KeepIdle bool
	// MemoryBytes is the process's memory limit, which the budgets other than QueuedMaxBytes follow.
	MemoryBytes int64
	Connections ConnectionLimits
	// ExemptListener names the listener of other nodes. Connections.Total does not refuse it and it has a budget
	// of its own, so that clients on other listeners cannot lock out replication.
	ExemptListener string
	// Security has, by name, the listeners that are not plain text.
	Security map[string]*Security
}

// Hub accepts the connections of one server and holds what they share. Only drivers use it.
type Hub struct {
	table   *Table
	options ServerOptions
	started time.Time

	// Frames draw on bulk if their API is Bulk, else on protected if their listener is exempt, else on reserved.
	bulk, reserved, protected budget
	maxElements               int
	maxBufferedBytes          int64
	bufferedBytes             atomic.Int64 // what connections hold outside those budgets
	shedding, pacing          atomic.Bool
	logged                    logWindows

	listeners []net.Listener
	accepting sync.WaitGroup
	open      sync.WaitGroup
	closing   chan struct{}
	closeOnce sync.Once

	mu sync.Mutex
	admissions
}

// NewHub returns a hub that serves t.
func NewHub(t *Table, o ServerOptions) *Hub {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.MaxRequestBytes = cmp.Or(max(o.MaxRequestBytes, 0), wire.DefaultMaxFrameBytes)
	memoryBytes := min(cmp.Or(max(o.MemoryBytes, 0), ceilingMemoryBytes), ceilingMemoryBytes)
	h := &Hub{
		table: t, options: o, started: time.Now(), closing: make(chan struct{}),
		maxElements:      int(min(memoryBytes/8/elementBytes, wire.MaxElements)),
		maxBufferedBytes: memoryBytes / 4,
		logged:           logWindows{byLimit: map[string]logWindow{}},
		admissions: admissions{
			limits: o.Connections, conns: map[*Conn]*list.Element{},
			byAddress: map[netip.Addr]int{}, byListener: map[string]int{},
		},
	}
	h.bulk.open(cmp.Or(max(o.QueuedMaxBytes, 0), defaultQueuedMaxBytes), h.watchPace)
	h.reserved.open(int(memoryBytes/8), h.watchPace)
	h.protected.open(int(memoryBytes/8), h.watchPace)
	return h
}

// Listen takes ownership of l and accepts from it in the background. It must not be called during or
// after Close. NewLink takes ownership of each socket, and must not use the Conn before StartReading.
func (h *Hub) Listen(l net.Listener, name string, newLink func(net.Conn, *Conn) Link) {
	newLink = h.options.Security[name].guard(newLink)
	h.listeners = append(h.listeners, l)
	h.accepting.Go(func() {
		for {
			socket, err := l.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				// Usually the process is out of descriptors, which passes.
				h.log(slog.LevelWarn, "cannot accept connections; retrying", &Session{Listener: name},
					wire.Exceeded("descriptors", "%v", err))
				h.freeDescriptors()
				time.Sleep(acceptRetryDelay)
			default:
				h.serve(socket, name, newLink)
			}
		}
	})
}

// Close stops accepting, gives peers a moment to take the replies already made, and closes every
// connection. No handler runs after it returns, so a handler must not call it.
func (h *Hub) Close() {
	h.closeOnce.Do(func() {
		for _, l := range h.listeners {
			_ = l.Close() // fails only when its creator has closed it already
		}
		h.accepting.Wait()
		close(h.closing)
		h.shutdown(false)
		force := time.AfterFunc(closeTimeout, func() { h.shutdown(true) })
		h.open.Wait()
		force.Stop()
	})
}

func (h *Hub) connections() []*Conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.conns))
}

func (h *Hub) shutdown(force bool) {
	for _, c := range h.connections() {
		c.shutdown(force)
	}
}

func (h *Hub) serve(socket net.Conn, listener string, newLink func(net.Conn, *Conn) Link) {
	c := &Conn{hub: h, session: Session{
		Listener:   listener,
		Principal:  "User:ANONYMOUS",
		RemoteAddr: socket.RemoteAddr(),
		done:       make(chan struct{}),
	}}
	err := h.sizeBuffers(socket)
	if err == nil {
		err = h.admit(c)
	}
	if err != nil {
		h.log(slog.LevelWarn, "refusing connections", &c.session, err)
		_ = socket.Close()
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link = newLink(socket, c)
	if h.options.MaxIdle > 0 {
		c.checkIdleAfter(h.options.MaxIdle)
	}
	c.link.StartReading()
}

// Go has already set TCP_NODELAY and keep-alive.
func (h *Hub) sizeBuffers(socket net.Conn) (err error) {
	tcp, ok := socket.(*net.TCPConn)
	if ok && h.options.SendBufferBytes > 0 {
		err = tcp.SetWriteBuffer(h.options.SendBufferBytes)
	}
	if ok && h.options.ReceiveBufferBytes > 0 {
		err = errors.Join(err, tcp.SetReadBuffer(h.options.ReceiveBufferBytes))
	}
	return err
}

func (h *Hub) budgetFor(api *API, listener string) *budget {
	switch {
	case api.Bulk:
		return &h.bulk
	case listener == h.options.ExemptListener:
		return &h.protected
	}
	return &h.reserved
}
