package transport_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/klamm-mq/klamm/shared/rpc"
)

// The other tests run over TLS as well. These are about records.

// meddler stands between a peer's TLS and its socket.
type meddler struct {
	net.Conn
	write func([]byte) (int, error)
}

func (m *meddler) Write(p []byte) (int, error) { return m.write(p) }

func (s *server) dialThrough(maxVersion uint16, write func(socket net.Conn, p []byte) (int, error)) peer {
	p, client := s.dial(), authority.ClientTLS()
	client.ServerName, client.MaxVersion = "localhost", maxVersion
	p.stream = tls.Client(&meddler{p.TCPConn, func(b []byte) (int, error) { return write(p.TCPConn, b) }}, client)
	return p
}

func echo(call *rpc.Call) { answerWith(call, records(call)) }

func TestRecordsMayBeCutAnywhere(t *testing.T) {
	s := driver(loops.withTLS).serve(t, rpc.ServerOptions{}, echo)
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for pieceBytes, sizeBytes := range map[int]int{1: 300, 7: 3000, 16<<10 + 1: 1 << 20} {
			p := s.dialThrough(version, func(socket net.Conn, b []byte) (int, error) {
				n, err := io.CopyBuffer(struct{ io.Writer }{socket}, io.LimitReader(bytes.NewReader(b), 1<<30),
					make([]byte, pieceBytes))
				return int(n), err
			})
			p.send(produce(1, noise(1, sizeBytes)))
			if !bytes.Equal(p.expect(1), noise(1, sizeBytes)) {
				t.Errorf("in pieces of %d bytes the request was damaged", pieceBytes)
			}
		}
	}
}

func TestARequestInThePacketThatEndsTheHandshakeIsServed(t *testing.T) {
	s := driver(loops.withTLS).serve(t, rpc.ServerOptions{}, echo)
	var held []byte
	greeted := false
	p := s.dialThrough(tls.VersionTLS13, func(socket net.Conn, b []byte) (int, error) {
		if greeted {
			held = append(held, b...)
			return len(b), nil
		}
		greeted = true
		return socket.Write(b)
	})
	p.send(produce(1, nil))
	_, err := p.TCPConn.Write(held)
	must(t, err)
	p.expect(1)
}

func TestADamagedRecordClosesItsConnection(t *testing.T) {
	s := driver(loops.withTLS).serve(t, rpc.ServerOptions{}, echo)
	damage := false
	p := s.dialThrough(tls.VersionTLS13, func(socket net.Conn, b []byte) (int, error) {
		if damage {
			b[len(b)-1] ^= 1
		}
		return socket.Write(b)
	})
	p.send(produce(1, nil))
	p.expect(1)
	damage = true
	p.send(produce(2, nil))
	p.expectClosed()
	if line := await(t, s.lines); !strings.Contains(line, "bad record MAC") {
		t.Errorf("logged: %s", line)
	}
}

func BenchmarkProduceOverTLS(b *testing.B) {
	for _, sizeBytes := range []int{100, 16 << 10, 1 << 20} {
		b.Run(fmt.Sprint(sizeBytes), func(b *testing.B) {
			p := driver(loops.withTLS).serve(b, rpc.ServerOptions{}, answer).dial()
			request := produce(1, noise(1, sizeBytes))
			b.SetBytes(int64(sizeBytes))
			b.ReportAllocs()
			for b.Loop() {
				p.send(request)
				p.expect(1)
			}
		})
	}
}
