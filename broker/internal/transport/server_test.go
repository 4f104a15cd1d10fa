package transport_test

import (
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/transport"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// allowDescriptors makes the process unable to open one with the given number or a higher one.
func allowDescriptors(t *testing.T, count uint64) (restore func()) {
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: count, Max: limit.Max}))
	return func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }
}

func TestAConnectionStaysOnItsLoopWhileDescriptorsAreOut(t *testing.T) {
	var restore atomic.Value
	s := movingLoops.serve(t, rpc.ServerOptions{}, func(call *rpc.Call) {
		if restore.Load() == nil { // in its first turn, when no move is under way
			restore.Store(allowDescriptors(t, 1))
		}
		answer(call)
	})
	defer func() { restore.Load().(func())() }()
	p := s.dial()
	for i := range 3 {
		p.send(metadata(i))
		p.expect(i)
	}
}

func TestAcceptingResumesAfterDescriptorsRunOut(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, d driver) {
		s := d.serve(t, rpc.ServerOptions{}, answer)
		fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
		must(t, err)
		defer syscall.Close(fd)

		restore := allowDescriptors(t, 0)
		defer restore()
		addr := netip.MustParseAddrPort(s.addr)
		must(t, syscall.Connect(fd, &syscall.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}))
		line := await(t, s.lines)
		restore()

		if !strings.Contains(line, "too many open files") {
			t.Errorf("logged: %s", line)
		}
		p := s.dial()
		p.send(metadata(1))
		p.expect(1)
	})
}

func TestClosedServerHoldsNoDescriptor(t *testing.T) {
	count := func() int {
		entries, err := os.ReadDir("/dev/fd")
		must(t, err)
		return len(entries)
	}
	before := count()
	t.Run("pausing", TestFloodBehindAParkedCallIsAnsweredInFull)
	t.Run("half-closed", TestHalfClosedPeerGetsItsReplies)
	t.Run("draining", TestCloseSendsRepliesAlreadyMade)
	if after := count(); after > before {
		t.Errorf("%d descriptors before, %d after", before, after)
	}
}

func TestEachListenerKeepsItsName(t *testing.T) {
	var listeners []transport.Listener
	for _, name := range []string{"INTERNAL", "EXTERNAL"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		listeners = append(listeners, transport.Listener{Name: name, Listener: l})
	}
	s, err := transport.Serve(listeners, rpc.NewTable(rpc.API{
		New: func() kmsg.Request { return kmsg.NewPtrMetadataRequest() }, MaxVersion: 4,
		Handle: func(call *rpc.Call) { answerWith(call, []byte(call.Session.Listener)) },
	}), transport.Options{})
	must(t, err)
	defer s.Close()
	for _, l := range listeners {
		p := (&server{t: t, addr: l.Addr().String()}).dial()
		p.send(metadata(1))
		if got := string(p.expect(1)); got != l.Name {
			t.Errorf("a connection to %s came in on %s", l.Name, got)
		}
	}
}

// roundTrip returns a function that sends request and reads its response without allocating.
func roundTrip(t testing.TB, s *server, request []byte, responseBytes int) func() {
	p, response := s.dial(), make([]byte, 8+responseBytes)
	return func() {
		_, err := p.Write(request)
		if err == nil {
			_, err = io.ReadFull(p.TCPConn, response)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestProduceAllocatesOnlyItsCallAndRequest(t *testing.T) {
	if raceEnabled {
		t.Skip("the race detector makes pools drop buffers")
	}
	// The Call, and kmsg's request, topics, topic name and partitions.
	const want = 5
	s := loops.serve(t, rpc.ServerOptions{}, func(call *rpc.Call) { answerWith(call, nil) })
	if got := testing.AllocsPerRun(1000, roundTrip(t, s, produce(1, noise(1, 1000)), 0)); got > want {
		t.Errorf("%v allocations a request, want %d", got, want)
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	for _, c := range []struct {
		name                        string
		requestBytes, responseBytes int
	}{{"small", 100, 100}, {"receive-1MB", 1e6, 0}, {"sendfile-1MB", 0, 1e6}} {
		b.Run(c.name, func(b *testing.B) {
			file := newStoredFile(b, c.responseBytes)
			s := loops.serve(b, rpc.ServerOptions{}, func(call *rpc.Call) {
				file.answer(call, c.responseBytes)
			})
			run := roundTrip(b, s, produce(1, noise(1, c.requestBytes)), c.responseBytes)
			b.SetBytes(int64(c.requestBytes + c.responseBytes))
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}
