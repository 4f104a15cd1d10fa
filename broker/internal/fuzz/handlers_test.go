package fuzz

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	maxRequests = 6
	// A request that parks is given up after this, and its handler has to cope with the connection's end.
	replyWait = 20 * time.Millisecond
	// Inputs share a node, since starting one takes far longer than they do. It is replaced after so many.
	inputsPerNode = 500
)

func FuzzBroker(f *testing.F)     { fuzzHandlers(f, brokerRole) }
func FuzzController(f *testing.F) { fuzzHandlers(f, controllerRole) }

func fuzzHandlers(f *testing.F, r role) {
	dir := f.TempDir()
	n, inputs := startNode(f, dir), 0
	f.Cleanup(func() { must(f, n.close()) })
	random := rand.New(rand.NewPCG(1, 2))
	for i := range n.apis[r] {
		// One sound request, and then one with choices for the fuzzer to change and a few more behind it.
		f.Add([]byte{byte(i)})
		mostlySound := append([]byte{byte(i)}, make([]byte, 150)...)
		for range 30 {
			mostlySound[1+random.IntN(150)] = byte(random.Uint32())
		}
		f.Add(mostlySound)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if inputs++; inputs%inputsPerNode == 0 || !n.isUsable() {
			must(t, n.close())
			n.check(t)
			n = startNode(t, dir)
		}
		socket := dial(t, n.addrs[r])
		tape := &tape{node: n, rest: input}
		for i := 0; i < maxRequests && len(tape.rest) > 0; i++ {
			req := tape.request(n.apis[r])
			err := n.exchange(t, socket, req, replyWait)
			t.Logf("%s %+v: %v", wire.APIName(req.Key()), req, err)
			if err != nil {
				socket = dial(t, n.addrs[r])
			}
		}
		n.check(t)
	})
}

// A request that is refused before its handler closes the connection, so a reply shows that it got there.
func TestSoundTapesReachEveryHandlerAtEveryVersion(t *testing.T) {
	for _, r := range []role{brokerRole, controllerRole} {
		n := startNode(t, t.TempDir())
		n.known["BrokerID"] = brokerID + 1 // so that the real one stays registered
		socket := dial(t, n.addrs[r])
		for i, api := range n.apis[r] {
			if api.ApiKey == kmsg.Produce.Int16() {
				api.MinVersion = 3 // it is advertised from 0
			}
			for older := range api.MaxVersion - api.MinVersion + 1 {
				req := (&tape{node: n, rest: []byte{byte(i), byte(older)}}).request(n.apis[r])
				if err := n.exchange(t, socket, req, patience); err != nil {
					t.Fatalf("%s version %d: %v", wire.APIName(req.Key()), req.GetVersion(), err)
				}
			}
		}
		must(t, n.close())
		n.check(t)
	}
}

func dial(t *testing.T, addr string) net.Conn {
	socket, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() {
		_ = socket.(*net.TCPConn).SetLinger(0) // or closed sockets would use up the ports
		_ = socket.Close()
	})
	return socket
}

func framed(request []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...)
}

func readFrame(socket io.Reader) ([]byte, error) {
	var sizeBytes uint32
	if err := binary.Read(socket, binary.BigEndian, &sizeBytes); err != nil {
		return nil, err
	}
	var frame bytes.Buffer
	_, err := io.CopyN(&frame, socket, int64(sizeBytes))
	return frame.Bytes(), err
}
