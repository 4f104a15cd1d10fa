package transport_test

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/klamm-mq/klamm/broker/internal/transport"
	"github.com/klamm-mq/klamm/shared/authn/authntest"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// Only a failing test waits this long.
const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

type driver func(testing.TB, net.Listener, *rpc.Table, rpc.ServerOptions) (closeServer func())

var loops, movingLoops = twoLoops(transport.Serve), twoLoops(transport.ServeMoving)

func twoLoops(serve func([]transport.Listener, *rpc.Table, transport.Options) (*transport.Server, error)) driver {
	return func(t testing.TB, l net.Listener, table *rpc.Table, o rpc.ServerOptions) func() {
		listeners := []transport.Listener{{Name: "TEST", Listener: l}}
		s, err := serve(listeners, table, transport.Options{ServerOptions: o, Loops: 2})
		must(t, err)
		return s.Close
	}
}

func goroutines(_ testing.TB, l net.Listener, table *rpc.Table, o rpc.ServerOptions) func() {
	return rpc.Serve(l, "TEST", table, o).Close
}

func onBothDrivers(t *testing.T, test func(*testing.T, driver)) {
	t.Run("loops", func(t *testing.T) { test(t, loops) })
	t.Run("moving between loops", func(t *testing.T) { test(t, movingLoops) })
	t.Run("goroutines", func(t *testing.T) { test(t, goroutines) })
	t.Run("loops with TLS", func(t *testing.T) { test(t, loops.withTLS) })
	t.Run("moving between loops with TLS", func(t *testing.T) { test(t, movingLoops.withTLS) })
	t.Run("goroutines with TLS", func(t *testing.T) { test(t, driver(goroutines).withTLS) })
}

var (
	authority = authntest.NewAuthority()
	serverTLS = &tls.Config{
		Certificates: []tls.Certificate{authority.Issue("node").TLS()}, SessionTicketsDisabled: true,
	}
)

func (d driver) withTLS(t testing.TB, l net.Listener, table *rpc.Table, o rpc.ServerOptions) func() {
	o.Security["TEST"] = &rpc.Security{TLS: serverTLS}
	return d(t, l, table, o)
}

// server serves Produce (Overlap and Bulk) and Metadata. Its test fails if it logs a line that is not read.
type server struct {
	t        testing.TB
	addr     string
	close    func()
	lines    logLines
	security map[string]*rpc.Security
}

type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func (d driver) serve(t testing.TB, o rpc.ServerOptions, handle func(*rpc.Call)) *server {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s := &server{t: t, addr: l.Addr().String(), lines: make(logLines, 1000)}
	o.Logger = slog.New(slog.NewTextHandler(s.lines, nil))
	s.security = map[string]*rpc.Security{}
	o.Security = s.security
	s.close = d(t, l, rpc.NewTable(rpc.API{
		New:        func() kmsg.Request { return kmsg.NewPtrProduceRequest() },
		MinVersion: 3, MaxVersion: 13, MaxBytes: 1 << 30, Overlap: true, Bulk: true, Handle: handle,
	}, rpc.API{
		New:        func() kmsg.Request { return kmsg.NewPtrMetadataRequest() },
		MaxVersion: 13, Handle: handle,
	}), o)
	t.Cleanup(func() {
		s.close()
		for len(s.lines) > 0 {
			t.Errorf("unexpected log line: %s", <-s.lines)
		}
	})
	return s
}

// park serves with a handler that leaves every call to the test.
func (d driver) park(t testing.TB, o rpc.ServerOptions) (*server, <-chan *rpc.Call) {
	calls := make(chan *rpc.Call, 1000)
	return d.serve(t, o, func(call *rpc.Call) { calls <- call }), calls
}

func answer(call *rpc.Call) { call.Reply(call.Request.ResponseKind()) }

func answerWith(call *rpc.Call, data []byte) {
	body := rpc.NewBody()
	body.B = append(body.B, data...)
	call.ReplyBody(body)
}

func records(call *rpc.Call) []byte {
	return call.Request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records
}

type peer struct {
	*net.TCPConn
	t      testing.TB
	stream interface {
		io.ReadWriter
		CloseWrite() error
	}
}

func (p peer) Read(b []byte) (int, error)  { return p.stream.Read(b) }
func (p peer) Write(b []byte) (int, error) { return p.stream.Write(b) }
func (p peer) CloseWrite() error           { return p.stream.CloseWrite() }

func (s *server) dial() peer {
	conn, err := net.Dial("tcp", s.addr)
	must(s.t, err)
	must(s.t, conn.SetDeadline(time.Now().Add(patience)))
	s.t.Cleanup(func() { _ = conn.Close() })
	p := peer{conn.(*net.TCPConn), s.t, conn.(*net.TCPConn)}
	if s.security["TEST"] != nil {
		client := authority.ClientTLS()
		client.ServerName = "localhost"
		p.stream = tls.Client(conn, client)
	}
	return p
}

// send may be called on any goroutine.
func (p peer) send(frames ...[]byte) {
	data := frames[0]
	if len(frames) > 1 {
		data = bytes.Join(frames, nil)
	}
	if _, err := p.Write(data); err != nil {
		p.t.Errorf("sending: %v", err)
	}
}

// expect reads the response with the given correlation id and returns its body.
func (p peer) expect(correlationID int) []byte {
	p.t.Helper()
	var header [8]byte
	_, err := io.ReadFull(p, header[:])
	must(p.t, err)
	if got := int(binary.BigEndian.Uint32(header[4:])); got != correlationID {
		p.t.Fatalf("got response %d, want %d", got, correlationID)
	}
	body := make([]byte, binary.BigEndian.Uint32(header[:])-4)
	_, err = io.ReadFull(p, body)
	must(p.t, err)
	return body
}

func (p peer) expectClosed() {
	p.t.Helper()
	if n, err := p.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("read %d bytes and %v, want a closed connection", n, err)
	}
}

func frame(req kmsg.Request, correlationID int) []byte {
	data := wire.AppendRequest(make([]byte, 4), req, int32(correlationID), "test")
	binary.BigEndian.PutUint32(data, uint32(len(data)-4))
	return data
}

func metadata(correlationID int) []byte {
	return frame(&kmsg.MetadataRequest{Version: 4}, correlationID)
}

func produce(correlationID int, data []byte) []byte {
	return frame(&kmsg.ProduceRequest{Version: 7, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "events", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: data}}},
	}}, correlationID)
}

func noise(seed, sizeBytes int) []byte {
	data := make([]byte, sizeBytes)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return data
}

// storedFile hands out ranges and counts what becomes of them.
type storedFile struct {
	*os.File
	data        []byte
	pinned      atomic.Int64
	copiedBytes atomic.Int64
}

func newStoredFile(t testing.TB, sizeBytes int) *storedFile {
	file, err := os.Create(filepath.Join(t.TempDir(), "segment"))
	must(t, err)
	f := &storedFile{File: file, data: noise(0, sizeBytes)}
	_, err = file.Write(f.data)
	must(t, err)
	t.Cleanup(func() {
		if n := f.pinned.Load(); n != 0 {
			t.Errorf("%d ranges were not released exactly once", n)
		}
		_ = file.Close()
	})
	return f
}

func (f *storedFile) section(off, sizeBytes int) rpc.FileRange {
	f.pinned.Add(1)
	return fileRange{f, int64(off), sizeBytes}
}

func (f *storedFile) answer(call *rpc.Call, sizeBytes int) {
	body := rpc.NewBody()
	body.Splice(f.section(0, sizeBytes))
	call.ReplyBody(body)
}

type fileRange struct {
	file      *storedFile
	off       int64
	sizeBytes int
}

func (r fileRange) Len() int                         { return r.sizeBytes }
func (r fileRange) Sendfile() (uintptr, int64, bool) { return r.file.Fd(), r.off, true }
func (r fileRange) Release()                         { r.file.pinned.Add(-1) }

func (r fileRange) ReadAt(p []byte, off int64) (int, error) {
	r.file.copiedBytes.Add(int64(len(p)))
	return r.file.ReadAt(p, r.off+off)
}

func await[T any](t testing.TB, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(patience):
		t.Fatal("gave up waiting")
	}
	return value
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
