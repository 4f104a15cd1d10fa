package rpc

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"syscall"

	"github.com/valyala/bytebufferpool"

	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// A smaller range is cheaper to copy into a shared write than to send with a system call of its own.
	minSendfileBytes = 32 << 10
	maxStagedBytes   = 256 << 10
	// The staging buffer while memory is tight.
	tightStagedBytes = 16 << 10
)

// output is the batch of replies being written. Bytes and small ranges are gathered in a staging buffer;
// a large range goes from its file once everything before it has left.
type output struct {
	first, last      *Body
	count, sizeBytes int // of the whole batch
	memoryBytes      int // likewise
	copiedBytes      int // how much of it goes through the staging buffer, if the link has SendFile

	// How much of first has been staged or sent: bytes of header and B, whole splices, bytes of the next.
	headerAt, bodyAt, spliceAt, fileAt int

	staged     *bytebufferpool.ByteBuffer
	stagedAt   int
	fileIsNext bool // the current splice follows the staged bytes by SendFile
	copyFiles  bool // the link has no SendFile
}

// flush writes the replies that are ready, unless another goroutine is doing so. What the socket does not
// take at once, or exceeds the quota, is left to a new goroutine. The caller holds c.mu.
func (c *Conn) flush(quotaBytes *int) {
	for !c.flushing && c.collect() {
		c.flushing = true
		c.usage.stagingBytes = c.out.open(c.hub.isTight())
		if c.tls != nil {
			c.usage.stagingBytes *= 2 // for its ciphertext
		}
		c.mu.Unlock()
		err := c.write(quotaBytes)
		c.mu.Lock()
		if errors.Is(err, ErrWouldBlock) {
			go c.drain()
			return
		}
		c.flushed(err)
	}
}

func (c *Conn) drain() {
	var err error
	linkErr := c.link.Drain(func() bool {
		quotaBytes := math.MaxInt
		err = c.write(&quotaBytes)
		return !errors.Is(err, ErrWouldBlock)
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushed(cmp.Or(linkErr, err))
	c.advance()
}

// collect moves the replies at the front of the list to c.out, and reports whether there are any.
func (c *Conn) collect() bool {
	for c.first != nil && c.first.ended {
		call := c.first
		c.first, call.next = call.next, nil
		if call.lost {
			c.mute()
		}
		if call.reply == nil {
			c.calls--
			continue
		}
		c.out.add(call.reply)
		call.reply = nil
	}
	if c.first == nil {
		c.last = nil
	}
	return c.out.first != nil
}

func (c *Conn) flushed(err error) {
	c.flushing = false
	c.calls -= c.out.count
	c.unsentBytes -= c.out.sizeBytes
	c.usage.replyBytes -= c.out.memoryBytes
	c.usage.stagingBytes = 0
	c.out.reset()
	if err == nil {
		return
	}
	c.mute()
	if isDisconnect(err) {
		c.endSession() // reading goes on, because requests may have arrived before the peer left
	} else {
		c.fail(slog.LevelWarn, fmt.Errorf("sending a response: %w", err))
	}
}

func isDisconnect(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, syscall.ENOTCONN) ||
		errors.Is(err, net.ErrClosed) || errors.Is(err, io.ErrClosedPipe)
}

// write sends c.out until it is empty or something stops it. It runs without c.mu.
func (c *Conn) write(quotaBytes *int) error {
	o := &c.out
	for o.first != nil || o.stagedAt < len(o.staged.B) {
		var n int
		var err error
		switch {
		case *quotaBytes <= 0:
			return ErrWouldBlock
		case o.stagedAt < len(o.staged.B):
			n, err = c.link.Write(o.staged.B[o.stagedAt:], o.fileIsNext)
			o.stagedAt += n
		case o.fileIsNext:
			n, err = o.sendFile(c.link, *quotaBytes)
		default:
			err = o.stage()
		}
		if n > 0 {
			*quotaBytes -= n
			c.touch()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *output) add(body *Body) {
	if o.first == nil {
		o.first = body
	} else {
		o.last.next = body
	}
	o.last = body
	o.count++
	o.sizeBytes += body.sizeBytes
	o.memoryBytes += body.memoryBytes()
	o.copiedBytes += body.sizeBytes
	for _, s := range body.splices {
		if s.file.Len() >= minSendfileBytes && !o.copyFiles {
			o.copiedBytes -= s.file.Len()
		}
	}
}

// open takes a staging buffer for the batch, and returns its size.
func (o *output) open(tight bool) (sizeBytes int) {
	// A range may turn out to need copying after all, and must not crawl through a tiny buffer then.
	sizeBytes = min(max(o.copiedBytes, tightStagedBytes), o.sizeBytes, maxStagedBytes)
	if tight {
		sizeBytes = min(sizeBytes, tightStagedBytes)
	}
	o.staged = wire.GetBuffer(sizeBytes)
	return cap(o.staged.B)
}

// stage refills the staging buffer, up to the next range that goes by SendFile.
func (o *output) stage() error {
	o.staged.B, o.stagedAt = o.staged.B[:0], 0
	for o.first != nil && len(o.staged.B) < cap(o.staged.B) && !o.fileIsNext {
		body := o.first
		end := len(body.B)
		if o.spliceAt < len(body.splices) {
			end = body.splices[o.spliceAt].at
		}
		switch {
		case o.headerAt < len(body.header):
			o.headerAt += o.stageBytes(body.header[o.headerAt:])
		case o.bodyAt < end:
			o.bodyAt += o.stageBytes(body.B[o.bodyAt:end])
		case o.spliceAt < len(body.splices):
			if err := o.stageFile(body.splices[o.spliceAt].file); err != nil {
				return err
			}
		default:
			o.first, o.headerAt, o.bodyAt, o.spliceAt = body.next, 0, 0, 0
			body.Release()
		}
	}
	return nil
}

func (o *output) stageBytes(p []byte) int {
	n := min(len(p), cap(o.staged.B)-len(o.staged.B))
	o.staged.B = append(o.staged.B, p[:n]...)
	return n
}

func (o *output) stageFile(file FileRange) error {
	if file.Len() >= minSendfileBytes && !o.copyFiles {
		if _, _, o.fileIsNext = file.Sendfile(); o.fileIsNext {
			return nil
		}
	}
	at := len(o.staged.B)
	o.staged.B = o.staged.B[:min(cap(o.staged.B), at+file.Len()-o.fileAt)]
	room := o.staged.B[at:]
	if n, err := file.ReadAt(room, int64(o.fileAt)); n < len(room) {
		return shortRange(file, o.fileAt+n, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	o.advanceFile(file, len(room))
	return nil
}

func (o *output) sendFile(link Link, quotaBytes int) (int, error) {
	file := o.first.splices[o.spliceAt].file
	fd, off, _ := file.Sendfile()
	n, err := link.SendFile(fd, off+int64(o.fileAt), min(file.Len()-o.fileAt, quotaBytes))
	if errors.Is(err, errors.ErrUnsupported) {
		o.copyFiles, o.fileIsNext = true, false
		return 0, nil
	}
	if n == 0 && err == nil {
		return 0, shortRange(file, o.fileAt, io.ErrUnexpectedEOF)
	}
	o.advanceFile(file, n)
	return n, err
}

func (o *output) advanceFile(file FileRange, n int) {
	if o.fileAt += n; o.fileAt == file.Len() {
		o.spliceAt, o.fileAt, o.fileIsNext = o.spliceAt+1, 0, false
	}
}

func shortRange(file FileRange, gotBytes int, cause error) error {
	return fmt.Errorf("only %d of %d stored bytes could be read: %w", gotBytes, file.Len(), cause)
}

func (o *output) reset() {
	for o.first != nil {
		body := o.first
		o.first = body.next
		body.Release()
	}
	wire.PutBuffer(o.staged)
	*o = output{copyFiles: o.copyFiles}
}
