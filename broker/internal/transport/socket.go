package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"

	"github.com/klamm-mq/klamm/shared/rpc"
)

// moveDescriptors is the most that a socket holds beyond its one on the way to another loop.
const moveDescriptors = 2

// socket is the rpc.Link of a connection on a loop. While it is being read, its one descriptor is gnet's.
// While it is paused, or has replies to send after the peer's last byte, it owns a duplicate instead.
type socket struct {
	conn     *rpc.Conn
	accepted net.Conn // until the first StartReading

	turn sync.Mutex // held across Feed and Resume, which two loops may call just after a move
	load connMeter  // guarded by turn

	mu       sync.Mutex // held across every use of fd
	loop     *loop
	fd       int       // -1 when there is none
	attached gnet.Conn // nil when fd is not gnet's; changed only on the loop
	events   gnet.EventLoop
	draining *os.File // the duplicate on which Drain waits
	closed   bool
}

func (s *socket) Write(p []byte, more bool) (int, error) {
	return s.send(func(fd int) (int, error) {
		if more {
			return unix.SendmsgN(fd, p, nil, nil, msgMore)
		}
		return unix.Write(fd, p)
	})
}

func (s *socket) SendFile(file uintptr, off int64, sizeBytes int) (int, error) {
	return s.send(func(fd int) (int, error) { return unix.Sendfile(fd, int(file), &off, sizeBytes) })
}

func (s *socket) send(call func(fd int) (int, error)) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fd < 0 {
		return 0, net.ErrClosed
	}
	for {
		switch n, err := call(s.fd); {
		case n > 0: // on macOS sendfile reports progress together with EAGAIN
			return n, nil
		case errors.Is(err, unix.EAGAIN):
			return 0, rpc.ErrWouldBlock
		case !errors.Is(err, unix.EINTR):
			return 0, err
		}
	}
}

// Drain waits in Go's own poller, since gnet reports a writable socket only to its own buffer. The socket
// joins that poller only for now: there, every arriving packet would wake a second thread.
func (s *socket) Drain(write func() bool) error {
	file, err := s.duplicate()
	if err != nil {
		return err
	}
	defer file.Close()
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if !s.setDraining(file) {
		return net.ErrClosed
	}
	err = raw.Write(func(uintptr) bool { return write() })
	if !s.setDraining(nil) {
		return net.ErrClosed
	}
	return err
}

func (s *socket) setDraining(file *os.File) (open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = file
	return !s.closed
}

// Read reads without blocking, on the loop and inside OnTraffic.
func (s *socket) Read(p []byte) (int, error) {
	n, err := unix.Read(s.attached.Fd(), p)
	return max(n, 0), err
}

func (s *socket) StartReading() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startReadingLocked()
}

// moveTo goes on reading on another loop, after the socket has left its last.
func (s *socket) moveTo(l *loop) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed { // or that loop may have stopped
		s.loop = l
		s.startReadingLocked()
	}
}

func (s *socket) startReadingLocked() {
	conn, l := s.accepted, s.loop
	s.accepted = nil
	l.enrolling.Go(func() {
		var err error
		if conn == nil {
			conn, err = s.reopen()
		}
		if err == nil && conn.RemoteAddr() == nil {
			s.readRemains(conn)
		} else if err == nil {
			err = l.enroll(s, conn)
		}
		if err != nil {
			s.conn.Fail(fmt.Errorf("handing the connection to its event loop: %w", err))
		}
	})
}

// readRemains reads what a peer sent before it reset the connection, which never blocks. gnet would panic at such
// a socket, since it no longer has a remote address.
func (s *socket) readRemains(conn net.Conn) {
	defer conn.Close()
	for buf := make([]byte, readOnBytes); ; {
		n, _ := conn.Read(buf)
		if n == 0 {
			s.conn.EndInput()
			return
		}
		if !s.conn.Feed(buf[:n], nil) {
			return
		}
	}
}

func (s *socket) Wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
	case s.events == nil: // it was reset before it ever joined the loop
		go s.conn.Resume()
	default:
		_ = s.events.Execute(context.Background(), s) // the loop outlives every open socket
	}
}

// Run is the task that Wake posts to the loop.
func (s *socket) Run(context.Context) error {
	s.mu.Lock()
	l := s.loop
	s.mu.Unlock()
	s.turn.Lock()
	defer s.turn.Unlock()
	began := time.Since(l.server.started)
	s.conn.Resume()
	l.charge(s, began)
	return nil
}

func (s *socket) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.draining != nil {
		_ = s.draining.SetWriteDeadline(time.Unix(1, 0)) // closing it would wait for the writer
	}
	if s.attached != nil {
		_ = s.attached.Close() // only posts a task
	} else if s.fd >= 0 {
		_ = unix.Close(s.fd)
	}
	s.fd = -1
}

// attach switches to gnet's descriptor, unless the socket has closed meanwhile.
func (s *socket) attach(c gnet.Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	if s.fd >= 0 {
		_ = unix.Close(s.fd)
	}
	s.fd, s.attached, s.events = c.Fd(), c, c.EventLoop()
	return true
}

// detach stops using gnet's descriptor, which gnet is about to close.
func (s *socket) detach() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attached = nil
	if !s.closed {
		s.fd, err = dup(s.fd)
	}
	return err
}

// reopen returns the net.Conn that gnet needs to take the socket back.
func (s *socket) reopen() (net.Conn, error) {
	file, err := s.duplicate()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileConn(file)
}

func (s *socket) duplicate() (*os.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fd < 0 {
		return nil, net.ErrClosed
	}
	fd, err := dup(s.fd)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

// canMove reports whether the process can spare the descriptors that a move takes. Without them it would end the
// connection.
func canMove(fd int) bool {
	var spares []int
	for range moveDescriptors {
		if spare, err := dup(fd); err == nil {
			spares = append(spares, spare)
		}
	}
	for _, spare := range spares {
		_ = unix.Close(spare)
	}
	return len(spares) == moveDescriptors
}

func dup(fd int) (int, error) {
	duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("dup", err)
	}
	return duplicate, nil
}
