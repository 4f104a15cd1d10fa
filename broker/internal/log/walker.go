package log

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	headerReadBytes = 8 << 10 // usually reaches from one index entry to the next
	bodyReadBytes   = 256 << 10
	crcAt           = 17 // a batch's CRC, which covers everything after it
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// walker steps through a segment's batches, checking all that a header can tell: framing, and the base
// offset and leader epoch, which the CRC does not cover. It steps over known damage.
type walker struct {
	view      *view
	at        place
	readBytes int64

	current   [batch.HeaderSize]byte
	buffer    []byte
	bufferPos int64

	near    block // of the offset index
	indexed int64 // the entries that the last skip passed

	prefetching bool  // what skip passes will be read too
	cachedPos   int64 // up to where skip has brought that into the page cache
}

func (v *view) walk(from place, readBytes int64) *walker {
	return &walker{view: v, at: from, readBytes: readBytes}
}

// header returns the header read last.
func (w *walker) header() batch.Batch { return w.current[:] }

// bytes returns part of the segment, valid until the next call.
func (w *walker) bytes(pos, sizeBytes int64) ([]byte, error) {
	if pos+sizeBytes > w.view.sizeBytes {
		return nil, errMismatch
	}
	if pos < w.bufferPos || pos+sizeBytes > w.bufferPos+int64(len(w.buffer)) {
		want := min(max(sizeBytes, w.readBytes), w.view.sizeBytes-pos)
		if int64(cap(w.buffer)) < want {
			w.buffer = make([]byte, want)
		}
		n, err := w.view.data.read(w.buffer[:want], pos)
		w.buffer, w.bufferPos = w.buffer[:n], pos
		if err != nil {
			return nil, err
		} else if int64(n) < sizeBytes {
			return nil, errMismatch
		}
	}
	return w.buffer[pos-w.bufferPos:][:sizeBytes], nil
}

// parse reads the header at pos and checks it against itself and the size of the segment.
func (w *walker) parse(pos int64) (batch.Batch, error) {
	data, err := w.bytes(pos, batch.HeaderSize)
	if err != nil {
		return nil, err
	}
	copy(w.current[:], data)
	header, err := batch.ParseHeader(w.header())
	if err != nil || pos+int64(header.SizeBytes()) > w.view.sizeBytes {
		return nil, errMismatch
	}
	return header, nil
}

// expects reports whether a batch belongs at a place of the segment.
func (v *view) expects(header batch.Batch, at place) bool {
	return v.continues(header, at.offset) && header.LastOffset() < v.end && v.addressable(header, at.pos) &&
		(header.BaseOffset() >= v.epochsEnd || header.LeaderEpoch() == v.epochs.at(header.BaseOffset()))
}

// continues reports whether a batch may follow those that end at offset.
func (s *segment) continues(header batch.Batch, offset int64) bool {
	return header.BaseOffset() == offset || s.gapped && header.BaseOffset() > offset
}

func (p place) after(header batch.Batch) place {
	return place{header.LastOffset() + 1, p.pos + int64(header.SizeBytes())}
}

// each visits the batches up to the end of the view. It stays at a batch for which visit returns false
// or an error, and at a batch that is not the expected one.
func (w *walker) each(visit func(header batch.Batch) (bool, error)) error {
	for {
		if d, ok := w.view.damageFrom(w.at.offset); ok && d.from.offset <= w.at.offset {
			w.at = d.to
			continue
		}
		if w.at == w.view.limit() {
			return nil
		}
		header, err := w.parse(w.at.pos)
		if err != nil {
			return err
		}
		if !w.view.expects(header, w.at) {
			return errMismatch
		}
		if more, err := visit(header); err != nil || !more {
			return err
		}
		w.at = w.at.after(header)
	}
}

// jump moves to the batch that an entry of the offset index describes, if it is really there.
func (w *walker) jump(e entry) error {
	header, err := w.parse(e.value)
	if err != nil {
		return err
	}
	if header.LastOffset() != e.offset {
		return errMismatch
	}
	w.at = place{header.BaseOffset(), e.value}
	return nil
}

// skip moves forward to the last indexed batch that is before a target.
func (w *walker) skip(before func(entry) bool) error {
	count, last, err := w.view.index.offsets.searchNear(&w.near, before)
	w.indexed = count
	if err != nil || count == 0 || last.value <= w.at.pos {
		return err
	}
	if w.prefetching {
		// Reading the far header first would look like random access to the kernel, and end its reading ahead.
		if w.view.data.prefetch(w.at.pos, last.value) == nil { // whoever reads the bytes meets any error again
			w.cachedPos = last.value
		}
	}
	return w.jump(last)
}

// checkOrder looks ahead from a batch that follows a gap. Only its successor, or the end of the segment,
// can show that its offset is wrong.
func (w *walker) checkOrder() error {
	next := w.at.after(w.header())
	switch {
	case w.header().BaseOffset() == w.at.offset || next == w.view.limit():
		return nil
	case next.pos == w.view.sizeBytes:
		return errMismatch
	}
	data, err := w.bytes(next.pos, batch.HeaderSize)
	if err == nil && batch.Batch(data).BaseOffset() < next.offset {
		return errMismatch
	} else if errors.Is(err, errMismatch) {
		return nil // the fault of the successor
	}
	return err
}

// whole returns the batch being visited, with its CRC checked. It is valid until the walker moves.
func (w *walker) whole() (batch.Batch, error) {
	sizeBytes := int64(w.header().SizeBytes())
	if sizeBytes <= w.readBytes {
		// Buffering it from its first byte spares a second read.
		if _, err := w.bytes(w.at.pos, sizeBytes); err != nil {
			return nil, err
		}
	}
	if err := w.checkCRC(); err != nil {
		return nil, err
	}
	return w.bytes(w.at.pos, sizeBytes)
}

// applicable returns as much of the batch being visited as producer.State.Apply needs.
func (w *walker) applicable() (batch.Batch, error) {
	if w.header().IsControl() {
		return w.whole()
	}
	return w.header(), nil
}

// checkCRC verifies the batch being visited. It reads in pieces because the length may be the damaged part.
func (w *walker) checkCRC() error {
	var sum uint32
	for pos, end := w.at.pos+crcAt+4, w.at.after(w.header()).pos; pos < end; pos += w.readBytes {
		piece, err := w.bytes(pos, min(end-pos, w.readBytes))
		if err != nil {
			return err
		}
		sum = crc32.Update(sum, castagnoli, piece)
	}
	if sum != binary.BigEndian.Uint32(w.current[crcAt:]) {
		return errMismatch
	}
	return nil
}
