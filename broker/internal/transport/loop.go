package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2"
)

// After a shorter first read the socket is most likely empty, and reading on would waste a system call.
const readOnBytes = 32 << 10

// loop is one event loop. Each has a gnet client of its own, because a client with several would choose
// among them anew whenever a paused connection returns.
type loop struct {
	gnet.BuiltinEventEngine
	server    *Server
	index     int
	client    *gnet.Client
	enrolling sync.WaitGroup
}

// enrollment is the context of a socket's stay on its loop.
type enrollment struct {
	socket *socket
	opened bool
	next   *loop // set if the stay ends so that the socket can move there
}

func startLoop(s *Server, index int, logger *slog.Logger) (*loop, error) {
	l := &loop{server: s, index: index}
	var err error
	if l.client, err = gnet.NewClient(l, gnet.WithLogger(gnetLogger{logger})); err != nil {
		return nil, err
	}
	return l, l.client.Start()
}

// stop needs every socket to be closed: a task posted afterwards would write to a closed descriptor.
func (l *loop) stop() {
	l.enrolling.Wait()
	_ = l.client.Stop() // gnet has logged any error
}

// enroll hands conn to the loop and closes the original. It waits for the loop.
func (l *loop) enroll(s *socket, conn net.Conn) error {
	e := &enrollment{socket: s}
	if _, err := l.client.EnrollContext(conn, e); err != nil {
		return err
	}
	if !e.opened {
		return errors.New("the poller refused the socket")
	}
	return nil
}

// OnOpen implements gnet.EventHandler.
func (*loop) OnOpen(c gnet.Conn) ([]byte, gnet.Action) {
	e := c.Context().(*enrollment)
	e.opened = true
	if !e.socket.attach(c) {
		return nil, gnet.Close
	}
	return nil, gnet.None
}

// OnTraffic implements gnet.EventHandler.
func (l *loop) OnTraffic(c gnet.Conn) gnet.Action {
	e := c.Context().(*enrollment)
	s, began := e.socket, time.Since(l.server.started)
	data, _ := c.Next(-1) // taking all there is cannot fail
	var more io.Reader
	if len(data) >= readOnBytes {
		more = s
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	keepReading := s.conn.Feed(data, more)
	now := l.charge(s, began)
	if !keepReading {
		// It cannot move now, because the Conn may call StartReading before this stay has ended.
		return gnet.Close // gnet cannot pause; OnClose keeps the socket open
	}
	if next := l.server.placer.place(l.index, &s.load, now); next != l.index && canMove(c.Fd()) {
		e.next = l.server.loops[next]
		return gnet.Close
	}
	return gnet.None
}

// charge ends a socket's turn, whose lock the caller holds.
func (l *loop) charge(s *socket, began time.Duration) (now time.Duration) {
	now = time.Since(l.server.started)
	l.server.placer.charge(l.index, &s.load, began, now)
	return now
}

// OnClose implements gnet.EventHandler. The cause is nil unless the peer ended the stay.
func (*loop) OnClose(c gnet.Conn, cause error) gnet.Action {
	e := c.Context().(*enrollment)
	s := e.socket
	if cause != nil {
		s.conn.EndInput()
	}
	// After the peer's close only its replies depend on the socket; its requests are handled regardless.
	if err := s.detach(); err != nil && cause == nil {
		s.conn.Fail(fmt.Errorf("pausing the connection: %w", err))
	} else if e.next != nil && cause == nil {
		s.moveTo(e.next)
	}
	return gnet.None
}

type gnetLogger struct{ logger *slog.Logger }

func (g gnetLogger) Debugf(format string, args ...any) { g.log(slog.LevelDebug, format, args...) }
func (g gnetLogger) Infof(format string, args ...any)  { g.log(slog.LevelDebug, format, args...) }
func (g gnetLogger) Warnf(format string, args ...any)  { g.log(slog.LevelWarn, format, args...) }
func (g gnetLogger) Errorf(format string, args ...any) { g.log(slog.LevelError, format, args...) }
func (g gnetLogger) Fatalf(format string, args ...any) { g.log(slog.LevelError, format, args...) }

func (g gnetLogger) log(level slog.Level, format string, args ...any) {
	g.logger.Log(context.Background(), level, "event loop", "detail", fmt.Sprintf(format, args...))
}
