package rpc

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

// The mechanisms are tested in package authn, and TLS on both drivers in the broker's transport package.

// nameAsToken is a listener whose one mechanism believes any name but "eve".
func nameAsToken() *Security {
	return &Security{MaxTokenBytes: 64 << 10, FailureDelay: time.Second, Mechanisms: []Mechanism{{
		Name: "NAME", MaxSession: time.Minute,
		Begin: func() Exchange {
			return func(token []byte, _ <-chan struct{}) (Step, error) {
				if string(token) == "eve" {
					return Step{}, errors.New("not her")
				}
				return Step{Principal: string(token)}, nil
			}
		},
	}}}
}

// secured runs a test with a way to connect to a listener that enforces s. Replies are read and dropped.
func secured(t *testing.T, s *Security, test func(t *testing.T, r *rig, connect func() *pipe)) {
	inBubble(t, ServerOptions{}, func(t *testing.T, r *rig) {
		var p *pipe
		newLink := s.guard(func(socket net.Conn, c *Conn) Link { return &stream{socket: socket, conn: c} })
		test(t, r, func() *pipe {
			client, server := net.Pipe()
			p = &pipe{Conn: client}
			r.hub.serve(server, "TEST", func(socket net.Conn, c *Conn) Link {
				p.conn = c
				return newLink(socket, c)
			})
			return p
		})
	})
}

func (p *pipe) ignoreReplies() *pipe {
	go func() { _, _ = io.Copy(io.Discard, p) }()
	return p
}

func sized(data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
}

func request(req kmsg.Request) []byte { return sized(wire.AppendRequest(nil, req, 1, "test")) }

var (
	handshake0 = request(&kmsg.SASLHandshakeRequest{Mechanism: "NAME"})
	handshake1 = request(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "NAME"})
	anyRequest = request(&kmsg.ProduceRequest{Version: 7})
)

func token(name string) []byte {
	return request(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(name)})
}

func TestNoRequestOvertakesAuthenticationHoweverItIsCut(t *testing.T) {
	versions := request(kmsg.NewPtrApiVersionsRequest())
	for name, tc := range map[string]struct {
		frames    [][]byte
		principal string
	}{
		"framed":            {[][]byte{versions, handshake1, token("al")}, "al"},
		"bare":              {[][]byte{handshake0, sized([]byte("a"))}, "a"},
		"renewed":           {[][]byte{handshake1, token("al"), handshake1, token("al")}, "al"},
		"no handshake":      {[][]byte{versions}, ""},
		"token alone":       {[][]byte{token("al")}, ""},
		"no token":          {[][]byte{handshake1}, ""},
		"two handshakes":    {[][]byte{handshake1, handshake1, token("al")}, ""},
		"refused":           {[][]byte{handshake1, token("eve")}, ""},
		"second guess":      {[][]byte{handshake1, token("eve"), token("al")}, ""},
		"bare and refused":  {[][]byte{handshake0, sized([]byte("eve")), sized([]byte("al"))}, ""},
		"during renewal":    {[][]byte{handshake1, token("al"), handshake1}, ""},
		"renewal refused":   {[][]byte{handshake1, token("al"), handshake1, token("eve")}, ""},
		"renewed as others": {[][]byte{handshake1, token("al"), handshake1, token("bo")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			secured(t, nameAsToken(), func(t *testing.T, r *rig, connect func() *pipe) {
				data := bytes.Join(append(tc.frames, anyRequest), nil)
				for cut := range len(data) {
					p := connect().ignoreReplies()
					p.send(data[:cut])
					p.send(data[cut:])
					time.Sleep(2 * time.Second)
					if tc.principal == "" {
						if r.started(0); !p.isClosed() {
							t.Fatalf("cut at %d, the connection stayed open", cut)
						}
					} else if got := r.started(1)[0].Session.Principal; got != tc.principal {
						t.Fatalf("cut at %d, the principal is %q", cut, got)
					}
				}
			})
		})
	}
}

func TestARefusalIsDelayed(t *testing.T) {
	secured(t, nameAsToken(), func(t *testing.T, _ *rig, connect func() *pipe) {
		p, began := connect(), time.Now()
		p.send(handshake1, token("eve"))
		if replies, err := io.ReadAll(p); err != nil || time.Since(began) != time.Second ||
			!bytes.Contains(replies, []byte("invalid credentials")) || bytes.Contains(replies, []byte("not her")) {
			t.Errorf("after %v got %q and %v", time.Since(began), replies, err)
		}
	})
}

func TestAStrangerHasLimitedTimeAndBytes(t *testing.T) {
	s := nameAsToken()
	secured(t, s, func(t *testing.T, r *rig, connect func() *pipe) {
		large, known, busy, deaf := connect(), connect().ignoreReplies(), connect().ignoreReplies(), connect()
		if large.send([]byte{0, 1, 0, 1}); !large.isClosed() ||
			!strings.Contains(r.log.String(), "sasl.server.max.receive.size") {
			t.Errorf("a large frame was not refused by name: %s", &r.log)
		}
		known.send(handshake1, token("al"))
		flood := bytes.Repeat(request(kmsg.NewPtrApiVersionsRequest()), 100_000)
		if taken := deaf.send(flood); taken > 2*readAheadBytes {
			t.Errorf("took %d bytes from a stranger that does not read", taken)
		}
		for range loginTimeout / time.Second {
			busy.send(request(kmsg.NewPtrApiVersionsRequest()))
			time.Sleep(time.Second)
		}
		if !busy.isClosed() || !deaf.isClosed() || known.isClosed() || s.Stats.Timeouts.Load() != 2 {
			t.Errorf("the time-out missed a stranger or hit a user: %s", &r.log)
		}
	})
}

func TestStrangersCannotUseUpTheMemoryOfUsers(t *testing.T) {
	secured(t, nameAsToken(), func(_ *testing.T, r *rig, connect func() *pipe) {
		large := token(strings.Repeat("a", 60<<10))
		for range 2 * (32 << 20) / len(large) {
			connect().send(large[:8<<10])
		}
		topics := make([]kmsg.MetadataRequestTopic, 50_000)
		connect().ignoreReplies().send(handshake1, token("al"),
			request(&kmsg.MetadataRequest{Version: 4, Topics: topics}))
		r.started(1)
	})
}

func TestASilentTLSPeerIsClosed(t *testing.T) {
	s := &Security{TLS: new(tls.Config)}
	secured(t, s, func(t *testing.T, r *rig, connect func() *pipe) {
		probe, silent, wrong := connect(), connect(), connect().ignoreReplies()
		_ = probe.Close()
		wrong.send(anyRequest)
		time.Sleep(loginTimeout)
		if !probe.isClosed() || !silent.isClosed() || !wrong.isClosed() ||
			s.Stats.Timeouts.Load() != 1 || s.Stats.TLSFailures.Load() != 1 ||
			!strings.Contains(r.log.String(), "does not speak TLS") {
			t.Errorf("logged: %s", &r.log)
		}
	})
}

func TestLargeHandshakesShareALimit(t *testing.T) {
	s := &Security{TLS: new(tls.Config)}
	secured(t, s, func(t *testing.T, _ *rig, connect func() *pipe) {
		// Three full records of a ClientHello that claims to be longer.
		record := append([]byte{22, 3, 1, 0x40, 0, 1, 0, 0xff, 0}, make([]byte, maxRecordBytes-4)...)
		const fitting = strangerBytes / (3*(recordHeaderBytes+maxRecordBytes) - usualHandshakeBytes)
		for range fitting + 10 {
			connect().send(record, record, record)
		}
		usual := connect()
		if usual.send(record[:usualHandshakeBytes]); usual.isClosed() || s.Stats.TLSFailures.Load() != 10 {
			t.Errorf("%d handshakes were refused", s.Stats.TLSFailures.Load())
		}
		time.Sleep(loginTimeout)
		if synctest.Wait(); s.handshakeBytes.Load() != 0 {
			t.Errorf("%d bytes are still counted", s.handshakeBytes.Load())
		}
	})
}

func TestASessionEndsUnlessItIsRenewed(t *testing.T) {
	s := nameAsToken()
	secured(t, s, func(t *testing.T, r *rig, connect func() *pipe) {
		lazy, renewing := connect().ignoreReplies(), connect().ignoreReplies()
		lazy.send(handshake1, token("al"))
		renewing.send(handshake1, token("bo"))
		time.Sleep(time.Minute + 1)
		lazy.send(anyRequest)
		renewing.send(handshake1, token("bo"), anyRequest)
		if r.started(1)[0].Session.Principal != "bo" || !lazy.isClosed() || s.Stats.Expiries.Load() != 1 {
			t.Errorf("logged: %s", &r.log)
		}
	})
}

func TestAClientRenewsItsSession(t *testing.T) {
	secured(t, nameAsToken(), func(t *testing.T, r *rig, connect func() *pipe) {
		logins := 0
		security := &ClientSecurity{Mechanism: "NAME", Begin: func() Prover {
			logins++
			name := []byte("al")
			return func([]byte) (next []byte, _ error) {
				next, name = name, nil
				return next, nil
			}
		}}
		client, err := open(t.Context(), connect(), "peer:1", ClientOptions{Security: security})
		for i := 0; i < 10 && err == nil; i++ {
			time.Sleep(25 * time.Second)
			go func() { (<-r.calls).Reply(new(kmsg.MetadataResponse)) }()
			_, err = client.Do(t.Context(), kmsg.NewPtrMetadataRequest())
			synctest.Wait()
		}
		if err != nil || logins != 6 {
			t.Fatalf("after %d logins: %v", logins, err)
		}
		client.Close()
	})
}
