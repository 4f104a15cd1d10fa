package rpc

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ClientSecurity is how a node proves itself to another, and checks it.
type ClientSecurity struct {
	// TLS returns the configuration of one connection. It is nil for plain text.
	TLS func(host string) *tls.Config
	// Mechanism is empty without SASL.
	Mechanism string
	// Begin starts one authentication.
	Begin func() Prover
}

// Prover returns the token that answers a challenge, the first of which is nil. It returns no token once it
// has seen the server's last word and believes it.
type Prover func(challenge []byte) (token []byte, err error)

// secure returns the socket to speak on. The raw one remains what to close, since closing TLS may wait.
func (s *ClientSecurity) secure(ctx context.Context, raw net.Conn, addr string) (net.Conn, error) {
	if s == nil || s.TLS == nil {
		return raw, nil
	}
	host, _, _ := net.SplitHostPort(addr) // it was dialled
	session := tls.Client(newReadAhead(raw), s.TLS(host))
	if err := session.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS handshake with %s: %w", addr, err)
	}
	return session, nil
}

// firstLogin is part of dialling, so that a caller whose Dial fails knows that nothing was sent.
func (c *Client) firstLogin(ctx context.Context) error {
	defer context.AfterFunc(ctx, c.Close)()
	c.mustLogin = true
	if err := c.authenticate(); err != nil {
		return fmt.Errorf("%s: %w", c.addr, cmp.Or(ctx.Err(), err))
	}
	return nil
}

// authenticate runs SASL if it is due. The caller has the turn.
func (c *Client) authenticate() error {
	began := time.Now()
	if !c.mustLogin || began.Before(c.nextLogin) {
		return nil
	}
	s := c.options.Security
	lifetime, err := c.login(s)
	if err != nil {
		return fmt.Errorf("authenticating with %s: %w", s.Mechanism, err)
	}
	c.mustLogin, c.nextLogin = lifetime > 0, began.Add(lifetime/4*3)
	return nil
}

func (c *Client) login(s *ClientSecurity) (lifetime time.Duration, err error) {
	prove := s.Begin()
	r, err := c.roundTrip(&kmsg.SASLHandshakeRequest{Mechanism: s.Mechanism}, makeFrame)
	if err != nil {
		return 0, err
	}
	// The codes are not wrapped: callers would take them for the answer to their own request.
	if resp := r.(*kmsg.SASLHandshakeResponse); resp.ErrorCode != 0 {
		return 0, fmt.Errorf("%s; the listener offers %q",
			kerr.TypedErrorForCode(resp.ErrorCode).Message, resp.SupportedMechanisms)
	}
	for challenge := []byte(nil); ; {
		token, err := prove(challenge)
		if err != nil || token == nil {
			return lifetime, err
		}
		if r, err = c.roundTrip(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: token}, makeFrame); err != nil {
			return 0, err
		}
		resp := r.(*kmsg.SASLAuthenticateResponse)
		if resp.ErrorCode != 0 {
			return 0, fmt.Errorf("%s; check sasl.jaas.config, and the peer's log",
				kerr.TypedErrorForCode(resp.ErrorCode).Message)
		}
		const yearMs = 365 * 24 * 3600 * 1000
		challenge = resp.SASLAuthBytes
		lifetime = time.Duration(min(resp.SessionLifetimeMillis, yearMs)) * time.Millisecond
	}
}

func makeFrame(sizeBytes int) []byte { return make([]byte, sizeBytes) }

// readAhead spares crypto/tls a system call for every record of a large response.
type readAhead struct {
	net.Conn
	reader *bufio.Reader
}

func newReadAhead(raw net.Conn) readAhead {
	return readAhead{raw, bufio.NewReaderSize(raw, readOnBytes/2)}
}

func (r readAhead) Read(p []byte) (int, error) { return r.reader.Read(p) }
