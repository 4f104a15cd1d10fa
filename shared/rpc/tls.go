package rpc

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// Decrypted bytes are fed in pieces of this size, as a driver would have read them.
	decryptBytes = 64 << 10
	// So many bytes are encrypted for one system call. With the records' overhead they fit in 256 KiB.
	encryptBytes = 15 * maxRecordBytes
)

// tlsLink puts TLS between a Conn and its driver's link. Only the handshake has a goroutine. After it the
// driver moves ciphertext as it would plain text, on the same goroutines and under the same limits.
type tlsLink struct {
	conn    *Conn
	newLink func(net.Conn, *Conn) Link
	session *tls.Conn
	pipe    tlsPipe

	// inner is nil until the handshake has succeeded. Conn.mu guards it until then.
	inner Link
	// owedBytes have been encrypted, but not yet reported as written. It is the flusher's.
	owedBytes int
	// readErr is why no more can be decrypted. It is the feeder's.
	readErr error
}

func newTLSLink(c *Conn, socket net.Conn, newLink func(net.Conn, *Conn) Link) *tlsLink {
	t := &tlsLink{conn: c, newLink: newLink, pipe: tlsPipe{Conn: socket, handshaking: true}}
	t.pipe.excessBytes = &c.login.security.handshakeBytes
	t.session = tls.Server(&t.pipe, c.login.security.TLS)
	c.out.copyFiles = true
	return t
}

func (t *tlsLink) StartReading() {
	if t.inner == nil {
		go t.handshake()
		return
	}
	t.inner.StartReading()
}

func (t *tlsLink) handshake() {
	c, security := t.conn, t.conn.login.security
	err := t.session.Handshake()
	security.handshakeBytes.Add(-t.pipe.excess())
	principal := c.session.Principal
	if err == nil && security.Identify != nil {
		principal, err = security.Identify(t.session.ConnectionState())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.stopping:
	case t.pipe.receivedBytes == 0 && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)):
		c.stop() // a probe of the port
	case err != nil:
		c.turnAway(&security.Stats.TLSFailures, explainHandshake(err))
	default:
		if c.login.trusted {
			c.admit(principal)
		}
		t.pipe.handshaking = false
		t.inner = t.newLink(t.pipe.Conn, c)
		t.inner.StartReading()
	}
	c.advance()
}

func explainHandshake(err error) error {
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return fmt.Errorf("the peer does not speak TLS; check its security.protocol: %w", err)
	}
	return fmt.Errorf("TLS handshake: %w", err)
}

// feed is Conn.Feed for ciphertext. It feeds every whole record even if the Conn pauses meanwhile, because no
// event of the socket would announce those that it kept.
func (t *tlsLink) feed(data []byte, more io.Reader) (keepReading bool) {
	t.pipe.lend(data, more)
	if more != nil {
		more = t
	}
	buf := wire.GetBuffer(decryptBytes)
	defer wire.PutBuffer(buf)
	c := t.conn
	for n := t.decrypt(buf.B[:decryptBytes]); n > 0; n = t.decrypt(buf.B[:decryptBytes]) {
		c.mu.Lock()
		c.take(buf.B[:n], more)
		c.mu.Unlock()
	}
	t.pipe.endLoan()
	if errors.Is(t.readErr, io.EOF) {
		c.EndInput()
	} else if t.readErr != nil {
		c.Fail(fmt.Errorf("reading TLS: %w", t.readErr))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.readOnOrPause()
}

// Read decrypts the rest of a large frame into place, reading on from the socket.
func (t *tlsLink) Read(p []byte) (n int, err error) {
	for {
		n += t.decrypt(p[n:])
		if n == len(p) || t.readErr != nil || !t.pipe.readOn(len(p)-n) {
			return n, nil
		}
	}
}

// decrypt fills p as far as the ciphertext at hand allows.
func (t *tlsLink) decrypt(p []byte) (filled int) {
	for filled < len(p) && t.readErr == nil {
		n, err := t.session.Read(p[filled:])
		filled += n
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		t.readErr = err
	}
	return filled
}

// Write cannot take back what it has encrypted, so it relies on the Conn to offer the same bytes again. It
// reports the last of them as written only when all their ciphertext has left.
func (t *tlsLink) Write(p []byte, _ bool) (written int, err error) {
	if t.owedBytes == 0 {
		p = p[:min(len(p), encryptBytes)]
		t.pipe.expect(len(p))
		if t.owedBytes, err = t.session.Write(p); err != nil {
			return 0, err
		}
	}
	sentBytes, finished, err := t.pipe.send(t.inner)
	if written = t.owedBytes; !finished {
		written = min(sentBytes, t.owedBytes-1)
	}
	t.owedBytes -= written
	return written, err
}

func (*tlsLink) SendFile(uintptr, int64, int) (int, error) { return 0, errors.ErrUnsupported }

func (t *tlsLink) Drain(write func() bool) error { return t.inner.Drain(write) }

// Nothing waits to be woken before the first bytes are fed.
func (t *tlsLink) Wake() { t.inner.Wake() }

func (t *tlsLink) Close() {
	if t.inner == nil {
		_ = t.pipe.Close()
		return
	}
	// The alert is a courtesy, so it gets one try.
	if !t.conn.flushing && t.session.CloseWrite() == nil {
		_, _, _ = t.pipe.send(t.inner)
	}
	t.inner.Close()
}
