package rpc

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/bytebufferpool"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	recordHeaderBytes = 5
	maxRecordBytes    = 16 << 10
	// No cipher suite adds more to a record.
	recordOverheadBytes = 96
	// The most that is read ahead in one system call.
	readOnBytes = 256 << 10
	// A peer can make crypto/tls write by asking for new keys, whether or not it reads.
	maxCiphertextBytes = 512 << 10
	// What a handshake sends beyond this counts towards its listener's strangerBytes.
	usualHandshakeBytes = 16 << 10
)

// tlsPipe is the net.Conn under crypto/tls. During the handshake it is the socket. Afterwards it never blocks:
// it reads what the driver has lent it, and gathers records for one large write.
type tlsPipe struct {
	net.Conn
	handshaking bool

	// Of the handshake.
	receivedBytes int
	excessBytes   *atomic.Int64 // of all the listener's handshakes

	// Of the record being read.
	header          [recordHeaderBytes]byte
	headerLen       int
	recordLeftBytes int

	// Of one feed.
	in         []byte
	socket     io.Reader // nil once it is empty, or has had its turn
	quotaBytes int
	readBuffer *bytebufferpool.ByteBuffer

	mu    sync.Mutex // reading writes too: alerts and key updates
	out   *bytebufferpool.ByteBuffer
	outAt int
}

// Read says that there is nothing by a time-out, the one error after which crypto/tls can go on.
func (p *tlsPipe) Read(b []byte) (int, error) {
	if p.handshaking {
		return p.readHandshake(b)
	}
	if len(p.in) == 0 {
		return 0, os.ErrDeadlineExceeded
	}
	n := copy(p.withinRecord(b), p.in)
	p.in = p.in[n:]
	p.passed(b[:n])
	return n, nil
}

// readHandshake limits the memory of unfinished handshakes, each of which crypto/tls lets take 256 KiB and more.
func (p *tlsPipe) readHandshake(b []byte) (int, error) {
	n, err := p.Conn.Read(p.withinRecord(b))
	p.passed(b[:n])
	before := p.excess()
	p.receivedBytes += n
	if more := p.excess() - before; more > 0 && p.excessBytes.Add(more) > strangerBytes {
		return 0, wire.Exceeded("unauthenticated_bytes",
			"handshakes of more than %d bytes hold %d bytes together", usualHandshakeBytes, strangerBytes)
	}
	return n, err
}

func (p *tlsPipe) excess() int64 { return int64(max(p.receivedBytes-usualHandshakeBytes, 0)) }

// withinRecord keeps crypto/tls from reading ahead. So what follows the handshake stays in the socket, where the
// driver will notice it, and the buffer that crypto/tls keeps for life never has to hold two records.
func (p *tlsPipe) withinRecord(b []byte) []byte {
	return b[:min(len(b), cmp.Or(p.recordLeftBytes, recordHeaderBytes-p.headerLen))]
}

func (p *tlsPipe) passed(read []byte) {
	if p.recordLeftBytes > 0 {
		p.recordLeftBytes -= len(read)
	} else if p.headerLen += copy(p.header[p.headerLen:], read); p.headerLen == recordHeaderBytes {
		p.headerLen, p.recordLeftBytes = 0, int(binary.BigEndian.Uint16(p.header[3:]))
	}
}

func (p *tlsPipe) lend(data []byte, socket io.Reader) {
	p.in, p.socket, p.quotaBytes = data, socket, turnBytes
}

func (p *tlsPipe) endLoan() {
	if p.readBuffer != nil {
		wire.PutBuffer(p.readBuffer)
	}
	p.in, p.socket, p.readBuffer = nil, nil, nil
}

// readOn reads about the ciphertext of so many bytes, once what was lent is used up.
func (p *tlsPipe) readOn(plainBytes int) bool {
	if p.socket == nil {
		return false
	}
	if p.readBuffer == nil {
		p.readBuffer = wire.GetBuffer(readOnBytes)
	}
	room := p.readBuffer.B[:min(ciphertextBytes(plainBytes), readOnBytes)]
	n, _ := p.socket.Read(room) // the driver's next read meets any error
	if p.quotaBytes -= n; n < len(room) || p.quotaBytes <= 0 {
		p.socket = nil
	}
	p.in = room[:n]
	return n > 0
}

func ciphertextBytes(plainBytes int) int {
	return plainBytes + (plainBytes/maxRecordBytes+1)*recordOverheadBytes
}

// expect makes room for the ciphertext of so many bytes.
func (p *tlsPipe) expect(plainBytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.out == nil {
		p.out = wire.GetBuffer(ciphertextBytes(plainBytes))
	}
}

func (p *tlsPipe) Write(b []byte) (int, error) {
	if p.handshaking {
		return p.Conn.Write(b)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.out == nil {
		p.out = wire.GetBuffer(len(b))
	}
	if len(p.out.B) > maxCiphertextBytes {
		return 0, errors.New("the peer asks for new TLS keys without reading the answers")
	}
	p.out.B = append(p.out.B, b...)
	return len(b), nil
}

// send makes one write of the gathered records. The link may block, so it is called without the lock.
func (p *tlsPipe) send(link Link) (sentBytes int, finished bool, err error) {
	p.mu.Lock()
	pending := p.out.B[p.outAt:]
	p.mu.Unlock()
	sentBytes, err = link.Write(pending, false)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.outAt += sentBytes; p.outAt < len(p.out.B) {
		return sentBytes, false, err
	}
	wire.PutBuffer(p.out)
	p.out, p.outAt = nil, 0
	return sentBytes, true, err
}

// SetWriteDeadline has nothing to limit. Closing calls it.
func (*tlsPipe) SetWriteDeadline(time.Time) error { return nil }
