package transport_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/rpc"
)

func TestPeerCloseAbandonsAParkedCall(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, d driver) {
		for _, lingerSeconds := range []int{-1, 0} { // an orderly close, then a reset
			s, calls := d.park(t, rpc.ServerOptions{})
			p := s.dial()
			p.send(metadata(1), produce(2, []byte("behind")))
			call, abandoned := await(t, calls), make(chan struct{})
			call.OnAbandon(func() { close(abandoned) })
			must(t, p.SetLinger(lingerSeconds))
			must(t, p.Close())
			await(t, call.Session.Done())
			await(t, abandoned)
			if got := records(await(t, calls)); string(got) != "behind" {
				t.Errorf("the request behind the abandoned one holds %q", got)
			}
			answer(call)
		}
	})
}

func TestRequestsSentBeforeCloseAreHandled(t *testing.T) {
	const requests = 2000
	onBothDrivers(t, func(t *testing.T, d driver) {
		s, calls := d.park(t, rpc.ServerOptions{})
		p := s.dial()
		go func() {
			for i := range requests {
				p.send(produce(i, noise(i, 500)))
			}
			_ = p.Close()
		}()
		for i := range requests {
			call := await(t, calls)
			if !bytes.Equal(records(call), noise(i, 500)) {
				t.Fatalf("request %d is damaged or out of order", i)
			}
			call.NoReply()
		}
	})
}

// A socket that has been reset has no remote address, which gnet takes for granted.
func TestResetWhileReadingIsPausedEndsOnlyThatConnection(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, d driver) {
		s, calls := d.park(t, rpc.ServerOptions{})
		p := s.dial()
		p.send(produce(0, nil))
		first := await(t, calls)
		must(t, p.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		for err := error(nil); err == nil; {
			_, err = p.Write(produce(1, make([]byte, 3000)))
		}
		must(t, p.SetLinger(0))
		must(t, p.Close())
		for call := first; call != nil; {
			call.NoReply()
			select {
			case call = <-calls:
			case <-first.Session.Done():
				call = nil
			}
		}
	})
}

func TestHalfClosedPeerGetsItsReplies(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, d driver) {
		s, calls := d.park(t, rpc.ServerOptions{})
		p := s.dial()
		p.send(metadata(1), metadata(2))
		must(t, p.CloseWrite())
		first := await(t, calls)
		await(t, first.Session.Done())
		answer(first)
		answer(await(t, calls))
		p.expect(1)
		p.expect(2)
		p.expectClosed()
	})
}

func TestLateReplyNeverReachesTheNextConnection(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, d driver) {
		s, calls := d.park(t, rpc.ServerOptions{})
		var stale *rpc.Call
		for i := range 100 { // no more are logged
			p := s.dial()
			p.send(produce(i, nil), produce(-1, nil), produce(-2, nil))
			own := await(t, calls)
			if stale != nil {
				answerWith(stale, []byte("stale"))
			}
			answerWith(own, []byte("own"))
			if got := p.expect(i); string(got) != "own" {
				t.Fatalf("got %q", got)
			}
			stale = await(t, calls)
			stale.Release()
			await(t, calls).Disconnect(errors.New("enough"))
			p.expectClosed()
			await(t, s.lines)
			must(t, p.Close())
		}
	})
}

func TestBadInputClosesOnlyItsConnectionWithOneLine(t *testing.T) {
	cases := map[string][]byte{
		"exceeds socket.request.max.bytes (10485760)": {0, 0xa0, 0, 1},
		"a frame of -1 bytes":                         {0xff, 0xff, 0xff, 0xff},
		"a frame of 0 bytes":                          {0, 0, 0, 0},
		"TLS handshake":                               {0x16, 3, 1, 2, 0, 1},
		"HTTP":                                        []byte("GET / HTTP/1.1\r\n\r\n"),
		"API key 999 is not served":                   {0, 0, 0, 10, 3, 0xe7, 0, 0},
		"Fetch is not served":                         frame(&kmsg.FetchRequest{Version: 4}, 1),
		"Produce version 2 is not supported":          frame(&kmsg.ProduceRequest{Version: 2}, 1),
		"exceeds that API's limit":                    {0, 0x50, 0, 0, 0, 3, 0, 1},
		"ends inside its header":                      {0, 0, 0, 10, 0, 3, 0, 1, 0, 0, 0, 1, 0x7f, 0xff},
		"malformed Metadata v1":                       {0, 0, 0, 14, 0, 3, 0, 1, 0, 0, 0, 1, 0, 0, 0x7f, 0, 0, 0},
		"panic in Produce: boom":                      produce(1, nil),
	}
	onBothDrivers(t, func(t *testing.T, d driver) {
		s := d.serve(t, rpc.ServerOptions{MaxRequestBytes: 10 << 20}, func(call *rpc.Call) {
			if call.Request.Key() == 0 {
				panic("boom")
			}
			answer(call)
		})
		bystander := s.dial()
		for cause, input := range cases {
			p := s.dial()
			p.send(metadata(5), input, metadata(6))
			p.expect(5)
			p.expectClosed()
			line := await(t, s.lines)
			if !strings.Contains(line, cause) || !strings.Contains(line, p.LocalAddr().String()) {
				t.Errorf("want the peer and %q in: %s", cause, line)
			}
			bystander.send(metadata(9))
			bystander.expect(9)
		}
	})
}

func TestCloseSendsRepliesAlreadyMade(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, d driver) {
		s, calls := d.park(t, rpc.ServerOptions{SendBufferBytes: 64 << 10})
		p, waiting := s.dial(), s.dial()
		waiting.send(metadata(1))
		parked := await(t, calls)
		p.send(metadata(2))
		data := noise(1, 1<<20)
		answerWith(await(t, calls), data)
		go s.close()
		await(t, parked.Session.Done())
		if !bytes.Equal(p.expect(2), data) {
			t.Error("the reply is damaged")
		}
		p.expectClosed()
		waiting.expectClosed()
		s.close()
		answer(parked)
	})
}

func TestIdleConnectionIsClosedQuietly(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, d driver) {
		d.serve(t, rpc.ServerOptions{MaxIdle: time.Millisecond}, answer).dial().expectClosed()
	})
}

func TestConnectionsBeyondALimitAreRefused(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, d driver) {
		for cause, o := range map[string]rpc.ServerOptions{
			"max.connections (1)": {Connections: rpc.ConnectionLimits{Total: 1}},
			"max.connections.per.ip (1)": {
				Connections: rpc.ConnectionLimits{Total: 1, PerAddress: 1}, ExemptListener: "TEST",
			},
		} {
			s := d.serve(t, o, answer)
			first := s.dial()
			s.dial().expectClosed()
			if line := await(t, s.lines); !strings.Contains(line, cause) {
				t.Errorf("want %q in: %s", cause, line)
			}
			first.send(metadata(1))
			first.expect(1)
			must(t, first.CloseWrite())
			first.expectClosed()
			next := s.dial()
			next.send(metadata(2))
			next.expect(2)
		}
	})
}
