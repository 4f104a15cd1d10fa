// Package transport runs the broker's connections on gnet's event loops. It only moves bytes:
// ordering and limits are rpc.Conn's. Handlers run on a loop; Serve and Close may be called from any
// goroutine but a loop's.
//
// gnet supplies polling and the first read of each turn. Its connection buffers stay empty, because they
// have no limit. A connection is on one loop at a time, and its descriptor is used off that loop only
// under the lock that the loop takes before closing it, so bytes never reach a reused descriptor.
package transport

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klamm-mq/klamm/shared/processors"
	"github.com/klamm-mq/klamm/shared/rpc"
)

const maxDefaultLoops = 16

// Listener is a bound TCP listener and its configured name.
type Listener struct {
	Name string
	net.Listener
}

// Options configures a Server.
type Options struct {
	rpc.ServerOptions
	// Loops is the number of event loops. The default is one for each core.
	Loops int
}

// placer decides which loop serves a connection.
type placer interface {
	// charge records a connection's turn on a loop.
	charge(loop int, conn *connMeter, began, now time.Duration)
	// place returns the loop on which a connection that was just charged should have its next turn.
	place(from int, conn *connMeter, now time.Duration) (to int)
}

// Server serves a table of APIs on some listeners.
type Server struct {
	hub       *rpc.Hub
	loops     []*loop
	started   time.Time
	placer    placer
	accepted  atomic.Uint64
	closeOnce sync.Once
}

// Serve takes ownership of the listeners, even if it fails, and serves t on them in the background.
// They are accepted from outside gnet, whose own acceptor stops for good when descriptors run out.
func Serve(listeners []Listener, t *rpc.Table, o Options) (*Server, error) {
	o.Loops = cmp.Or(max(o.Loops, 0), min(processors.Count(), maxDefaultLoops))
	return serve(listeners, t, o, newBalancer(o.Loops))
}

func serve(listeners []Listener, t *rpc.Table, o Options, p placer) (*Server, error) {
	s := &Server{hub: rpc.NewHub(t, o.ServerOptions), started: time.Now(), placer: p}
	logger := cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	for index := range o.Loops {
		l, err := startLoop(s, index, logger)
		if err != nil {
			s.Close()
			for _, listener := range listeners {
				_ = listener.Close()
			}
			return nil, fmt.Errorf("starting an event loop: %w", err)
		}
		s.loops = append(s.loops, l)
	}
	for _, listener := range listeners {
		s.hub.Listen(listener.Listener, listener.Name, s.newSocket)
	}
	return s, nil
}

// Close sends the replies already made, waiting a second at most, and closes the listeners and every
// connection. No handler runs after it returns.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.hub.Close()
		for _, l := range s.loops {
			l.stop()
		}
	})
}

// SetConnectionLimits applies to connections that arrive from now on.
func (s *Server) SetConnectionLimits(limits rpc.ConnectionLimits) { s.hub.SetConnectionLimits(limits) }

func (s *Server) newSocket(accepted net.Conn, c *rpc.Conn) rpc.Link {
	l := s.loops[s.accepted.Add(1)%uint64(len(s.loops))]
	return &socket{loop: l, conn: c, accepted: accepted, fd: -1}
}
