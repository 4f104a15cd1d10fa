// Package batch reads, validates, builds and thins out Kafka's version 2 record batches, whose bytes are the same on
// the wire and on disk.
//
// Its functions may be called from any goroutine; a Batch or Builder has one writer at a time. No input
// makes them panic, and the memory that decompression takes does not follow what the input claims or
// expands to. Errors about input wrap the *kerr.Error that a client should get.
//
// The package is not for use outside Klamm.
package batch

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Positions of the header's fields.
const (
	baseOffsetAt      = 0
	lengthAt          = 8  // counts the bytes after itself
	leaderEpochAt     = 12 // this and the base offset are outside the CRC, so a leader stamps them cheaply
	magicAt           = 16
	crcAt             = 17 // covers the bytes after itself
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57

	// HeaderSize is the number of bytes before the first record.
	HeaderSize = 61
)

// Bits of the attributes field.
const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

const magic = 2

// NoTimestamp is the timestamp of a record that has none.
const NoTimestamp = -1

// ErrTruncated reports data that ends inside a batch.
var ErrTruncated = fmt.Errorf("the data ends inside a record batch: %w", kerr.CorruptMessage)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Batch is a view of one batch's bytes. Unless a method says otherwise, the header is all it needs.
type Batch []byte

// ParseHeader checks the magic, length and offsets of the batch that data starts with, and returns a view
// of its header alone.
func ParseHeader(data []byte) (Batch, error) {
	if len(data) < HeaderSize {
		return nil, ErrTruncated
	}
	b := Batch(data[:HeaderSize:HeaderSize])
	base, delta := b.BaseOffset(), b.int32At(lastOffsetDeltaAt)
	switch size := b.SizeBytes(); {
	case b[magicAt] != magic:
		return nil, corruptf("record batch has magic %d, not %d", b[magicAt], magic)
	case size < HeaderSize || size > math.MaxInt32:
		return nil, corruptf("record batch has the impossible size %d", size)
	case base < 0 || delta < 0 || base >= math.MaxInt64-int64(delta):
		return nil, corruptf("record batch has base offset %d and last offset delta %d", base, delta)
	}
	return b, nil
}

// Next splits the first whole batch from data. It checks what ParseHeader does, not the CRC.
func Next(data []byte) (b Batch, rest []byte, err error) {
	header, err := ParseHeader(data)
	if err != nil {
		return nil, data, err
	}
	size := header.SizeBytes()
	if size > len(data) {
		return nil, data, ErrTruncated
	}
	return data[:size:size], data[size:], nil
}

// BaseOffset is the offset of the first record.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// LastOffset is the offset of the last record, even if compaction has removed that record.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.int32At(lastOffsetDeltaAt)) }

// SizeBytes is the size of the whole batch according to its header.
func (b Batch) SizeBytes() int { return leaderEpochAt + int(b.int32At(lengthAt)) }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// Count is the number of records.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// MaxTimestamp is the greatest timestamp of the records, in milliseconds since 1970.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch is the epoch of the producer id.
func (b Batch) ProducerEpoch() int16 { return int16(be.Uint16(b[producerEpochAt:])) }

// BaseSequence is the sequence number of the first record, or -1.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// LastSequence is the sequence number of the last record, or -1. Sequences wrap from MaxInt32 to 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.int32At(lastOffsetDeltaAt)) & math.MaxInt32
}

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// IsLogAppendTime reports whether MaxTimestamp is the leader's clock and stands for every record's timestamp.
func (b Batch) IsLogAppendTime() bool { return b.attributes()&logAppendTimeFlag != 0 }

// IsTransactional reports whether the batch is part of a transaction.
func (b Batch) IsTransactional() bool { return b.attributes()&transactionalFlag != 0 }

// IsControl reports whether the batch holds a marker rather than a client's records.
func (b Batch) IsControl() bool { return b.attributes()&controlFlag != 0 }

// SetBaseOffset moves every record's offset. The CRC stays valid.
func (b Batch) SetBaseOffset(offset int64) { be.PutUint64(b[baseOffsetAt:], uint64(offset)) }

// SetLeaderEpoch stamps the leader's epoch. The CRC stays valid.
func (b Batch) SetLeaderEpoch(epoch int32) { be.PutUint32(b[leaderEpochAt:], uint32(epoch)) }

// SetAppendTime changes the time of a whole batch that IsLogAppendTime, and computes its CRC anew.
func (b Batch) SetAppendTime(timeMs int64) {
	be.PutUint64(b[maxTimestampAt:], uint64(timeMs))
	b.seal()
}

// CheckCRC verifies a whole batch. The CRC does not cover base offset, length, leader epoch and magic.
func (b Batch) CheckCRC() error {
	if stored, computed := be.Uint32(b[crcAt:]), b.checksum(); stored != computed {
		return corruptf("record batch has CRC %08x but its bytes give %08x", stored, computed)
	}
	return nil
}

func (b Batch) checksum() uint32 { return crc32.Checksum(b[attributesAt:], castagnoli) }

// seal makes the length and the CRC match the bytes of a whole batch.
func (b Batch) seal() {
	be.PutUint32(b[lengthAt:], uint32(len(b)-leaderEpochAt))
	be.PutUint32(b[crcAt:], b.checksum())
}

func (b Batch) attributes() uint16   { return be.Uint16(b[attributesAt:]) }
func (b Batch) int32At(at int) int32 { return int32(be.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64 { return int64(be.Uint64(b[at:])) }

func corruptf(format string, args ...any) error { return errorf(kerr.CorruptMessage, format, args...) }
func invalidf(format string, args ...any) error { return errorf(kerr.InvalidRecord, format, args...) }

func errorf(code *kerr.Error, format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), code)
}
