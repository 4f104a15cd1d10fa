package rpc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

// login is the authentication of one connection to a secured listener. Conn.mu guards it.
type login struct {
	security *Security
	deadline *time.Timer // nil once the peer is known
	// Until it is trusted, a peer gets one small frame at a time, and only ApiVersions and SASL.
	trusted bool

	mechanism *Mechanism
	exchange  Exchange  // not nil between a handshake and its outcome
	bare      bool      // tokens come as frames without a header, as after SaslHandshake 0
	refusal   error     // sent as a challenge, and not yet acknowledged
	failed    bool      // nothing more is handled
	expires   time.Time // zero if the session has no end
}

func (l *login) stopDeadline() {
	if l != nil && l.deadline != nil {
		l.deadline.Stop()
		l.deadline = nil
	}
}

// saslAPIs are in every table, as Kafka has them on every listener.
func saslAPIs() []API {
	return []API{
		{New: kmsg.SASLHandshake.Request, MaxVersion: 1, MaxBytes: smallFrameBytes, Handle: handleHandshake},
		{New: kmsg.SASLAuthenticate.Request, MaxVersion: 2, Handle: handleAuthenticate},
	}
}

// The methods of Conn below are called with c.mu held.

func (c *Conn) isStranger() bool { return c.login != nil && !c.login.trusted }

func (c *Conn) budgetFor(api *API) *budget {
	if c.isStranger() {
		return &c.login.security.strangers
	}
	return c.hub.budgetFor(api, c.session.Listener)
}

// beginStrangersFrame is beginFrame before authentication, once the frame's size is known. It returns false
// to leave the rest to beginFrame.
func (c *Conn) beginStrangersFrame(sizeBytes int) (begun bool, err error) {
	in, l := &c.in, c.login
	if limit := l.security.MaxTokenBytes; sizeBytes > limit {
		return false, wire.Exceeded("unauthenticated_bytes",
			"a frame of %d bytes before authentication exceeds sasl.server.max.receive.size (%d)",
			sizeBytes, limit)
	}
	if !l.bare {
		return false, nil
	}
	if sizeBytes <= 0 {
		return false, errors.New("an empty SASL token")
	}
	// The frame starts with the rest of the prefix, as any other does. A token has none, so it is padding.
	key := kmsg.SASLAuthenticate.Int16()
	in.partial = &Call{conn: c, api: c.hub.table.apis[key], key: key, bare: true, sizeBytes: barePadding + sizeBytes}
	in.prefixLen, in.roomBytes = 0, 0
	return true, nil
}

const barePadding = len(input{}.prefix) - wire.SizePrefixBytes

// prefixBytes is how much of the next frame is read before it is judged.
func (c *Conn) prefixBytes() int {
	if c.isStranger() && c.login.bare {
		return wire.SizePrefixBytes
	}
	return len(c.in.prefix)
}

// screen reports whether a call may reach its handler, and closes the connection if not.
func (c *Conn) screen(call *Call) bool {
	l, key := c.login, kmsg.Key(call.key)
	if l == nil {
		return true
	}
	stats := &l.security.Stats
	switch {
	case l.failed:
	case l.exchange != nil && key != kmsg.SASLAuthenticate:
		c.turnAway(&stats.SASLFailures, fmt.Errorf("%s came during the SASL exchange", wire.APIName(call.key)))
	case l.exchange != nil, key == kmsg.SASLHandshake:
		return true
	case !l.trusted && key != kmsg.ApiVersions:
		c.turnAway(&stats.SASLFailures, fmt.Errorf("%s came before a SASL handshake; the client must be set up "+
			"for SASL", wire.APIName(call.key)))
	case !l.expires.IsZero() && time.Now().After(l.expires):
		c.turnAway(&stats.Expiries, fmt.Errorf("the session of %q has expired, and the client did not "+
			"authenticate again (connections.max.reauth.ms, or its token's lifetime)", c.session.Principal))
	default:
		return true
	}
	return false
}

func handleHandshake(call *Call) {
	req, resp := call.Request.(*kmsg.SASLHandshakeRequest), kmsg.NewPtrSASLHandshakeResponse()
	c := call.conn
	c.mu.Lock()
	err := c.beginExchange(req, resp)
	c.mu.Unlock()
	if err != nil {
		call.refuse(resp, err)
		return
	}
	call.Reply(resp)
}

// beginExchange returns an error if the connection has to end.
func (c *Conn) beginExchange(req *kmsg.SASLHandshakeRequest, resp *kmsg.SASLHandshakeResponse) error {
	l := c.login
	if l == nil || l.trusted && (l.expires.IsZero() || req.Version == 0) {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return nil
	}
	offered := l.security.Mechanisms
	for _, m := range offered {
		resp.SupportedMechanisms = append(resp.SupportedMechanisms, m.Name)
	}
	at := slices.Index(resp.SupportedMechanisms, req.Mechanism)
	if at < 0 {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return fmt.Errorf("the mechanism %.40q is not in sasl.enabled.mechanisms", req.Mechanism)
	}
	l.exchange, l.bare = offered[at].Begin(), req.Version == 0
	if l.trusted && l.mechanism != &offered[at] {
		l.refusal = fmt.Errorf("%q tried to change its mechanism to %s", c.session.Principal, req.Mechanism)
	}
	l.mechanism = &offered[at]
	return nil
}

func handleAuthenticate(call *Call) {
	c, resp := call.conn, kmsg.NewPtrSASLAuthenticateResponse()
	c.mu.Lock()
	var l login
	if c.login != nil {
		l = *c.login
	}
	c.mu.Unlock()
	if l.exchange == nil {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		resp.ErrorMessage = new("SaslAuthenticate came after authentication, or on a listener without SASL")
		call.Reply(resp)
		return
	}
	token := bytes.Clone(call.Request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
	go func() {
		step, err := Step{}, l.refusal
		if err == nil {
			step, err = l.exchange(token, c.session.done)
		}
		call.conclude(step, err, resp)
	}()
}

// conclude answers a token.
func (call *Call) conclude(step Step, err error, resp *kmsg.SASLAuthenticateResponse) {
	c := call.conn
	c.mu.Lock()
	name, bare := c.login.mechanism.Name, call.bare
	if err == nil {
		resp.SessionLifetimeMillis, err = c.takeStep(step)
	}
	c.mu.Unlock()
	switch {
	case err != nil && bare:
		call.refuse(nil, fmt.Errorf("%s: %w", name, err))
	case err != nil:
		resp.ErrorCode = kerr.SaslAuthenticationFailed.Code
		resp.ErrorMessage = new("Authentication failed: invalid credentials with SASL mechanism " + name)
		call.refuse(resp, fmt.Errorf("%s: %w", name, err))
	case bare:
		body := NewBody()
		body.header = binary.BigEndian.AppendUint32(body.header, uint32(len(step.Challenge)))
		body.B = append(body.B, step.Challenge...)
		body.sizeBytes = len(body.header) + len(body.B)
		call.end(body)
	default:
		resp.SASLAuthBytes = step.Challenge
		call.Reply(resp)
	}
}

// takeStep returns the lifetime of the session that the step begins, or 0.
func (c *Conn) takeStep(step Step) (lifetimeMs int64, err error) {
	l := c.login
	if l.refusal = step.Refusal; l.refusal != nil {
		// Now, because some clients hang up instead of acknowledging.
		c.noteFailure(&l.security.Stats.SASLFailures, fmt.Errorf("%s: %w", l.mechanism.Name, l.refusal))
	}
	if step.Principal == "" {
		return 0, nil
	}
	if !l.trusted {
		c.admit(step.Principal)
	} else if step.Principal != c.session.Principal {
		return 0, fmt.Errorf("%q tried to become %q", c.session.Principal, step.Principal)
	}
	now := time.Now()
	l.exchange, l.bare, l.expires = nil, false, step.Expires
	if limit := l.mechanism.MaxSession; limit > 0 && (l.expires.IsZero() || l.expires.Sub(now) > limit) {
		l.expires = now.Add(limit)
	}
	if l.expires.IsZero() {
		return 0, nil
	}
	return max(l.expires.Sub(now).Milliseconds(), 1), nil
}

// refuse ends a failed authentication. It sends resp, if any, after a delay that slows guessing.
func (call *Call) refuse(resp kmsg.Response, cause error) {
	c := call.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.login
	l.failed = true
	c.noteFailure(&l.security.Stats.SASLFailures, cause)
	time.AfterFunc(l.security.FailureDelay, func() {
		if resp != nil {
			call.Reply(resp)
		} else {
			call.NoReply()
		}
		c.shutdown(false)
	})
}

// decode is Table.Decode, except for a token without a header.
func (call *Call) decode(frame []byte) (wire.RequestHeader, kmsg.Request, error) {
	if call.bare {
		return wire.RequestHeader{}, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: frame[barePadding:]}, nil
	}
	return call.conn.hub.table.Decode(frame)
}
