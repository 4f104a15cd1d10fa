package differential

import (
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func handshake(mechanism string) *kmsg.SASLHandshakeRequest {
	return &kmsg.SASLHandshakeRequest{Mechanism: mechanism}
}

// bareToken exchanges tokens as after SaslHandshake 0. It returns the answer, or closed.
func (s *session) bareToken(conn net.Conn, token []byte) any {
	s.check(conn.SetDeadline(time.Now().Add(patience)))
	_, _ = conn.Write(kbin.AppendBytes(nil, token)) // if the server has hung up, reading says so
	var size uint32
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return closed
	}
	answer := make([]byte, size)
	_, err := io.ReadFull(conn, answer)
	s.check(err)
	return answer
}

var _ = define(kmsg.SASLHandshake, "mechanisms and states", func(s *session) {
	s.ask("on a listener without SASL", handshake("PLAIN"))
	for _, mechanism := range []string{"GSSAPI", "plain", ""} {
		conn := s.stranger()
		s.askOn(conn, "the mechanism "+mechanism, handshake(mechanism))
		s.askOn(conn, "after the mechanism "+mechanism, handshake("PLAIN"))
	}
	s.askOn(s.stranger(), "a request without a handshake", metadata())
	s.askOn(s.logIn("nobody"), "a handshake after logging in", handshake("PLAIN"))
	for _, secret := range []string{password, "wrong"} {
		conn, token := s.stranger(), plainToken("", "nobody", secret)
		s.askOn(conn, "PLAIN", handshake("PLAIN"))
		if s.version == 0 {
			s.observe("a bare token: "+secret, s.bareToken(conn, token.SASLAuthBytes))
		} else {
			s.askOn(conn, "a token: "+secret, token)
		}
		s.askOn(conn, "after the token: "+secret, metadata(s.name("t")))
	}
}).in(guarded)

var _ = define(kmsg.SASLAuthenticate, "PLAIN", func(s *session) {
	good := plainToken("", "nobody", password)
	s.ask("on a listener without SASL", good)
	s.askOn(s.stranger(), "without a handshake", good)
	s.askOn(s.logIn("nobody"), "after logging in", good)
	for label, req := range sorted(map[string]kmsg.Request{
		"good":                 good,
		"acting as itself":     plainToken("nobody", "nobody", password),
		"acting as another":    plainToken("owner", "nobody", password),
		"a wrong password":     plainToken("", "nobody", "wrong"),
		"no password":          plainToken("", "nobody", ""),
		"an unknown user":      plainToken("", "unknown", password),
		"two parts":            plainToken("nobody", password),
		"four parts":           plainToken("", "nobody", password, ""),
		"an empty token":       plainToken(),
		"a request in between": metadata(),
		"a second handshake":   handshake("PLAIN"),
	}) {
		conn := s.stranger()
		s.callOn(conn, handshake("PLAIN"))
		s.askOn(conn, label, req)
		s.askOn(conn, "after "+label, metadata(s.name("t")))
	}
}).in(guarded)

// scramLogIn has the outcome of each round compared. The tokens themselves hold nonces.
func (s *session) scramLogIn(conn net.Conn, label string, mechanism sasl.Mechanism) {
	s.askOn(conn, label, handshake(mechanism.Name()))
	exchange, token, err := mechanism.Authenticate(s.context(), "")
	for done := false; !done; {
		s.check(err)
		req := &kmsg.SASLAuthenticateRequest{SASLAuthBytes: token}
		reply, ok := s.askOn(conn, label, req).(*kmsg.SASLAuthenticateResponse)
		if !ok || reply.ErrorCode != 0 {
			break
		}
		done, token, err = exchange.Challenge(reply.SASLAuthBytes)
		reply.SASLAuthBytes = nil
		reply.SessionLifetimeMillis = (time.Duration(reply.SessionLifetimeMillis) * time.Millisecond).
			Round(time.Minute).Milliseconds()
	}
	s.check(err)
	s.askOn(conn, "after "+label, metadata(s.name("t")))
}

var _ = define(kmsg.SASLAuthenticate, "SCRAM", func(s *session) {
	s.must(0, setCredentials(s.credential("a,=", sha256Mechanism), s.credential("b", sha512Mechanism),
		s.credential("c", sha512Mechanism)))
	user := func(name string) scram.Auth { return scram.Auth{User: s.name(name), Pass: password} }
	for label, mechanism := range sorted(map[string]sasl.Mechanism{
		"SHA-256":             user("a,=").AsSha256Mechanism(),
		"a wrong password":    scram.Auth{User: s.name("b"), Pass: "wrong"}.AsSha512Mechanism(),
		"an unknown user":     user("unknown").AsSha256Mechanism(),
		"an unknown password": user("b").AsSha256Mechanism(),
	}) {
		s.scramLogIn(s.stranger(), label, mechanism)
	}
	conn := s.stranger()
	s.scramLogIn(conn, "SHA-512, which expires", user("b").AsSha512Mechanism())
	s.scramLogIn(conn, "again", user("b").AsSha512Mechanism())
	conn = s.stranger()
	s.scramLogIn(conn, "SHA-512, which expires", user("b").AsSha512Mechanism())
	s.scramLogIn(conn, "again as another", user("c").AsSha512Mechanism())
}).in(guarded)
