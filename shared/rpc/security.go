package rpc

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// From connecting to being authenticated.
	loginTimeout = 30 * time.Second
	// The memory of all the large frames that a listener's peers send before they have authenticated.
	strangerBytes = 8 << 20
	// Failures beyond this rate are logged at the debug level.
	warningsPerSecond, warningsBurst = 1, 20
)

// Security is what a listener demands of its peers. It must not be copied or changed once it is served.
type Security struct {
	// TLS is nil for plain text.
	TLS *tls.Config
	// Identify returns the principal of a peer that has completed the TLS handshake. Nil leaves it anonymous.
	Identify func(tls.ConnectionState) (principal string, err error)

	// Mechanisms is empty unless peers must authenticate with SASL.
	Mechanisms []Mechanism
	// MaxTokenBytes is sasl.server.max.receive.size, the limit of any frame before authentication.
	MaxTokenBytes int
	// FailureDelay is connection.failed.authentication.delay.ms.
	FailureDelay time.Duration

	Stats SecurityStats

	strangers      budget
	handshakeBytes atomic.Int64
	warnings       *rate.Limiter
}

// SecurityStats counts a listener's authentications. Any goroutine may read it.
type SecurityStats struct {
	Successes, TLSFailures, SASLFailures, Timeouts, Expiries atomic.Int64
}

// Mechanism is a SASL mechanism that a listener offers.
type Mechanism struct {
	Name string
	// MaxSession is connections.max.reauth.ms; 0 means no limit.
	MaxSession time.Duration
	// Begin starts one peer's authentication.
	Begin func() Exchange
}

// Exchange answers one SASL token. It is called off the event loops, so it may compute and wait until done
// is closed. Its error is logged, but never shown to the peer.
type Exchange func(token []byte, done <-chan struct{}) (Step, error)

// Step is the outcome of one token.
type Step struct {
	Challenge []byte
	// Principal is set once the peer has proved who it is.
	Principal string
	// Expires is when that proof lapses, if it does.
	Expires time.Time
	// Refusal is set if the challenge only explains a failure, which the peer will acknowledge.
	Refusal error
}

// guard returns the constructor of links that enforce s, which may be nil.
func (s *Security) guard(newLink func(net.Conn, *Conn) Link) func(net.Conn, *Conn) Link {
	if s == nil {
		return newLink
	}
	s.strangers.open(strangerBytes, nil)
	s.warnings = rate.NewLimiter(warningsPerSecond, warningsBurst)
	return func(socket net.Conn, c *Conn) Link {
		c.login = &login{security: s, trusted: len(s.Mechanisms) == 0}
		c.login.deadline = time.AfterFunc(loginTimeout, c.checkLogin)
		if s.TLS == nil {
			return newLink(socket, c)
		}
		c.tls = newTLSLink(c, socket, newLink)
		return c.tls
	}
}

// checkLogin closes a connection that is still nobody's.
func (c *Conn) checkLogin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.login.deadline == nil {
		return
	}
	s := c.login.security
	c.turnAway(&s.Stats.Timeouts, fmt.Errorf("not authenticated within %v", loginTimeout))
	c.close() // the peer may not be reading
	c.advance()
}

// The methods below are called with c.mu held.

// admit ends the limits that apply to strangers.
func (c *Conn) admit(principal string) {
	c.session.Principal = principal
	c.login.trusted = true
	c.login.stopDeadline()
	c.login.security.Stats.Successes.Add(1)
}

// turnAway closes the connection for a failed authentication.
func (c *Conn) turnAway(counter *atomic.Int64, cause error) {
	c.noteFailure(counter, cause)
	c.stop()
}

// noteFailure counts and logs a connection's first failure.
func (c *Conn) noteFailure(counter *atomic.Int64, cause error) {
	if !c.logged && !c.stopping {
		counter.Add(1)
		level := slog.LevelDebug
		if c.login.security.warnings.Allow() {
			level = slog.LevelWarn
		}
		c.hub.log(level, "authentication failed", &c.session, cause)
	}
	c.logged = true
}
