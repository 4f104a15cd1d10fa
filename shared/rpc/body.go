package rpc

import (
	"encoding/binary"
	"fmt"
	"math"
	"sync"

	"github.com/klamm-mq/klamm/shared/wire"
)

// A rare large reply must not leave its buffer in the pool that all the small ones cycle through.
const maxPooledBodyBytes = 128 << 10

// spliceBytes is about what a FileRange and its place in a body cost.
const spliceBytes = 128

// FileRange is a run of stored bytes to be sent as they are.
type FileRange interface {
	Len() int
	// ReadAt reads at an offset from the start of the range.
	ReadAt(p []byte, off int64) (int, error)
	// Sendfile returns an open descriptor and the range's position in that file, if there is one.
	Sendfile() (fd uintptr, off int64, ok bool)
	// Release is called once, when the range has been sent or never will be. It must not use a Call.
	Release()
}

// Body is an encoded response without its size and header.
type Body struct {
	// B starts empty. Append the response to it.
	B []byte

	splices   []splice
	header    []byte // size prefix and response header
	sizeBytes int    // of everything
	next      *Body
}

type splice struct {
	at   int // position in B
	file FileRange
}

var bodies = sync.Pool{New: func() any { return new(Body) }}

// NewBody returns an empty body from a pool.
func NewBody() *Body { return bodies.Get().(*Body) }

// Splice inserts r at the current end of B and takes ownership of it.
func (b *Body) Splice(r FileRange) {
	b.splices = append(b.splices, splice{at: len(b.B), file: r})
}

// Release frees a body that will not be passed to ReplyBody, with its ranges.
func (b *Body) Release() {
	for _, s := range b.splices {
		s.file.Release()
	}
	if cap(b.B) > maxPooledBodyBytes {
		return
	}
	clear(b.splices)
	*b = Body{B: b.B[:0], splices: b.splices[:0], header: b.header[:0]}
	bodies.Put(b)
}

// memoryBytes is what the body holds on to, which for a file range is little.
func (b *Body) memoryBytes() int { return cap(b.B) + len(b.splices)*spliceBytes }

// seal makes the body a whole frame that answers call.
func (b *Body) seal(call *Call) error {
	b.header = append(b.header, make([]byte, wire.SizePrefixBytes)...)
	b.header = wire.AppendResponseHeader(b.header, call.key, call.flexible, call.correlationID)
	b.sizeBytes = len(b.header) + len(b.B)
	for _, s := range b.splices {
		b.sizeBytes += s.file.Len()
	}
	if b.sizeBytes > math.MaxInt32 {
		return fmt.Errorf("%s response of %d bytes does not fit in a frame", wire.APIName(call.key), b.sizeBytes)
	}
	binary.BigEndian.PutUint32(b.header, uint32(b.sizeBytes-wire.SizePrefixBytes))
	return nil
}
