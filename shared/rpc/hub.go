package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	defaultQueuedMaxBytes = 256 << 20
	// The budget of all APIs that are not Bulk.
	reservedBytes = 32 << 20
	// How long Close waits for peers to take their replies.
	closeTimeout       = time.Second
	acceptRetryDelay   = 20 * time.Millisecond
	refusalLogInterval = 10 * time.Second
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
	// MaxConnections and MaxConnectionsPerIP are max.connections and max.connections.per.ip, by default
	// unlimited. A connection beyond either is closed at once.
	MaxConnections, MaxConnectionsPerIP int
	// ExemptListener names a listener that MaxConnections does not refuse, so that clients on other
	// listeners cannot lock out replication.
	ExemptListener string
	// Security has, by name, the listeners that are not plain text.
	Security map[string]*Security
}

// Hub accepts the connections of one server and holds what they share. Only drivers use it.
type Hub struct {
	table          *Table
	options        ServerOptions
	started        time.Time
	bulk, reserved budget

	listeners []net.Listener
	accepting sync.WaitGroup
	open      sync.WaitGroup
	closeOnce sync.Once

	mu          sync.Mutex
	conns       map[*Conn]struct{}
	connsByHost map[string]int
	lastRefusal time.Time
}

// NewHub returns a hub that serves t.
func NewHub(t *Table, o ServerOptions) *Hub {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.MaxRequestBytes = cmp.Or(max(o.MaxRequestBytes, 0), wire.DefaultMaxFrameBytes)
	return &Hub{
		table:       t,
		options:     o,
		started:     time.Now(),
		bulk:        budget{freeBytes: cmp.Or(max(o.QueuedMaxBytes, 0), defaultQueuedMaxBytes)},
		reserved:    budget{freeBytes: reservedBytes},
		conns:       map[*Conn]struct{}{},
		connsByHost: map[string]int{},
	}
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
				h.logRefusal("cannot accept connections; retrying", &Session{Listener: name}, err)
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
		h.shutdown(false)
		force := time.AfterFunc(closeTimeout, func() { h.shutdown(true) })
		h.open.Wait()
		force.Stop()
	})
}

func (h *Hub) shutdown(force bool) {
	h.mu.Lock()
	conns := slices.Collect(maps.Keys(h.conns))
	h.mu.Unlock()
	for _, c := range conns {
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
		err = h.add(c)
	}
	if err != nil {
		h.logRefusal("refusing connections", &c.session, err)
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

func (h *Hub) add(c *Conn) error {
	host, o := c.host(), &h.options
	h.mu.Lock()
	defer h.mu.Unlock()
	if o.MaxConnections > 0 && len(h.conns) >= o.MaxConnections && c.session.Listener != o.ExemptListener {
		return fmt.Errorf("max.connections (%d) is reached", o.MaxConnections)
	}
	if o.MaxConnectionsPerIP > 0 && h.connsByHost[host] >= o.MaxConnectionsPerIP {
		return fmt.Errorf("max.connections.per.ip (%d) is reached", o.MaxConnectionsPerIP)
	}
	h.conns[c] = struct{}{}
	h.connsByHost[host]++
	h.open.Add(1)
	h.table.stats.countConnection(1)
	return nil
}

func (h *Hub) remove(c *Conn) {
	host := c.host()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.conns, c)
	h.table.stats.countConnection(-1)
	if h.connsByHost[host]--; h.connsByHost[host] == 0 {
		delete(h.connsByHost, host)
	}
}

func (c *Conn) host() string {
	host, _, _ := net.SplitHostPort(c.session.RemoteAddr.String())
	return host
}

func (h *Hub) budgetFor(api *API) *budget {
	if api.Bulk {
		return &h.bulk
	}
	return &h.reserved
}

// logRefusal is throttled because refused clients redial in a loop.
func (h *Hub) logRefusal(message string, s *Session, cause error) {
	h.mu.Lock()
	due := time.Since(h.lastRefusal) >= refusalLogInterval
	if due {
		h.lastRefusal = time.Now()
	}
	h.mu.Unlock()
	if due {
		h.log(slog.LevelWarn, message, s, cause)
	}
}

func (h *Hub) log(level slog.Level, message string, s *Session, cause error) {
	attrs := []slog.Attr{slog.String("listener", s.Listener)}
	if s.RemoteAddr != nil {
		attrs = append(attrs, slog.String("peer", s.RemoteAddr.String()))
	}
	h.options.Logger.LogAttrs(context.Background(), level, message, append(attrs, slog.Any("cause", cause))...)
}
