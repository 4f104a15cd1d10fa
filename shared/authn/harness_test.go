package authn

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/klamm-mq/klamm/shared/authn/authntest"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// secret is every password. No test's log may hold it.
	secret = "hunter2"
	// Only a failing test waits this long.
	patience = 30 * time.Second
)

type settings = map[string]string

// server has one listener, whose Metadata API tells callers their principal.
type server struct {
	*Node
	t         *testing.T
	addr      string
	authority *authntest.Authority
	keyStore  string
	log       logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func serve(t *testing.T, protocol string, more settings) *server {
	s := &server{t: t, authority: authntest.NewAuthority()}
	s.keyStore = writeFile(t, s.authority.Issue("node").KeyStorePEM())
	all := settings{
		"listeners": "TEST://127.0.0.1:0", "listener.security.protocol.map": "TEST:" + protocol,
		"ssl.keystore.location": s.keyStore, "ssl.truststore.location": writeFile(t, s.authority.CertificatePEM()),
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"sasl.jaas.config": `PlainLoginModule required username=alice password=hunter2
			user_alice=hunter2 user_bob=hunter2;
			ScramLoginModule required username=alice password=hunter2;`,
		"sasl.scram.initial.users": "SCRAM-SHA-256=[name=alice,password=hunter2]," +
			"SCRAM-SHA-512=[name=alice,password=hunter2]",

		"connection.failed.authentication.delay.ms": "0",
	}
	maps.Copy(all, more)
	cfg, err := config.FromMap(all)
	must(t, err)
	logger := slog.New(slog.NewTextHandler(&s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s.Node, err = Open(cfg, cfg.BrokerListeners,
		func(user string, m metadata.ScramMechanism) *metadata.ScramCredential {
			return cfg.ScramCredential(nil, user, m)
		}, logger)
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s.addr = l.Addr().String()
	served := rpc.Serve(l, "TEST", rpc.NewTable(rpc.API{New: kmsg.Metadata.Request, MaxVersion: 4,
		Handle: func(c *rpc.Call) {
			c.Reply(&kmsg.MetadataResponse{ClusterID: &c.Session.Principal})
		}}), rpc.ServerOptions{Logger: logger, Security: s.Listeners})
	t.Cleanup(func() {
		served.Close()
		s.Close()
		if log := s.log.String(); strings.Contains(log, secret) || strings.Contains(log, "eyJ") {
			t.Errorf("the log has a password or a token:\n%s", log)
		}
	})
	return s
}

// wantLog is for what the server logs before it answers or closes.
func (s *server) wantLog(text string) {
	s.t.Helper()
	if !strings.Contains(s.log.String(), text) {
		s.t.Errorf("the log lacks %q:\n%s", text, &s.log)
	}
}

// whoIsNode connects as another node would.
func (s *server) whoIsNode(security *rpc.ClientSecurity) (string, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	client, err := rpc.Dial(ctx, s.addr, rpc.ClientOptions{Security: security})
	if err != nil {
		return "", err
	}
	defer client.Close()
	resp, err := client.Do(ctx, kmsg.NewPtrMetadataRequest())
	if err != nil {
		return "", err
	}
	return *resp.(*kmsg.MetadataResponse).ClusterID, nil
}

type peer struct {
	net.Conn
	t *testing.T
}

// dial uses TLS unless c is nil.
func (s *server) dial(c *tls.Config) peer {
	conn, err := net.Dial("tcp", s.addr)
	must(s.t, err)
	must(s.t, conn.SetDeadline(time.Now().Add(patience)))
	s.t.Cleanup(func() { _ = conn.Close() })
	if c == nil {
		return peer{conn, s.t}
	}
	c.ServerName = "localhost"
	return peer{tls.Client(conn, c), s.t}
}

func (p peer) exchange(frame []byte) ([]byte, error) {
	if _, err := p.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)); err != nil {
		return nil, err
	}
	var size [4]byte
	if _, err := io.ReadFull(p, size[:]); err != nil {
		return nil, err
	}
	if size[0] != 0 {
		return nil, io.ErrUnexpectedEOF // a TLS alert
	}
	reply := make([]byte, binary.BigEndian.Uint32(size[:]))
	_, err := io.ReadFull(p, reply)
	return reply, err
}

func (p peer) do(req kmsg.Request) (kmsg.Response, error) {
	reply, err := p.exchange(wire.AppendRequest(nil, req, 1, "test"))
	if err != nil {
		return nil, err
	}
	return wire.DecodeResponse(req, 1, reply)
}

// principal is "" if the server closes the connection instead of answering.
func (p peer) principal() string {
	resp, err := p.do(&kmsg.MetadataRequest{Version: 4})
	if os.IsTimeout(err) {
		p.t.Fatal(err)
	} else if err != nil {
		return ""
	}
	return *resp.(*kmsg.MetadataResponse).ClusterID
}

// login authenticates with one of franz-go's mechanisms, and returns the session's lifetime.
func (p peer) login(handshakeVersion int16, m sasl.Mechanism) (lifetime time.Duration, err error) {
	resp, err := p.do(&kmsg.SASLHandshakeRequest{Version: handshakeVersion, Mechanism: m.Name()})
	if err != nil {
		return 0, err
	}
	if err := kerr.ErrorForCode(resp.(*kmsg.SASLHandshakeResponse).ErrorCode); err != nil {
		return 0, err
	}
	session, token, err := m.Authenticate(p.t.Context(), "")
	for done := false; err == nil && !done; {
		var challenge []byte
		if challenge, lifetime, err = p.sendToken(handshakeVersion, token); err == nil {
			done, token, err = session.Challenge(challenge)
		}
	}
	return lifetime, err
}

func (p peer) sendToken(handshakeVersion int16, token []byte) (challenge []byte, lifetime time.Duration, err error) {
	if handshakeVersion == 0 {
		challenge, err = p.exchange(token)
		return challenge, 0, err
	}
	r, err := p.do(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: token})
	if err != nil {
		return nil, 0, err
	}
	resp := r.(*kmsg.SASLAuthenticateResponse)
	return resp.SASLAuthBytes, time.Duration(resp.SessionLifetimeMillis) * time.Millisecond,
		kerr.ErrorForCode(resp.ErrorCode)
}

func writeFile(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "store")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), secret) {
		t.Errorf("error = %v, want one that says %q and no secret", err, text)
	}
}
