package batch

import (
	"bytes"
	"encoding/binary"
)

// Builder makes batches. The zero Builder makes uncompressed ones that belong to no producer.
type Builder struct {
	// Codec must be one of the declared codecs.
	Codec Codec
	// Producer is nil for a batch that is not idempotent.
	Producer *Producer

	buf           []byte // room for the header, then the records
	count         int32
	baseTimestamp int64
	maxTimestamp  int64
}

// Producer places a batch in an idempotent producer's sequence.
type Producer struct {
	ID           int64
	Epoch        int16
	BaseSequence int32
	// Transactional makes the batch part of the producer's transaction.
	Transactional bool
}

// Append copies a record into the batch. A nil key or value is null, which differs from empty.
func (b *Builder) Append(timestampMs int64, key, value []byte, headers ...Header) {
	if b.count == 0 {
		b.buf = make([]byte, HeaderSize, HeaderSize+len(key)+len(value)+4*binary.MaxVarintLen32)
		b.baseTimestamp, b.maxTimestamp = timestampMs, NoTimestamp
	}
	b.maxTimestamp = max(b.maxTimestamp, timestampMs)
	delta := timestampMs - b.baseTimestamp

	size := 1 + varintSize(delta) + varintSize(int64(b.count)) + fieldSize(len(key)) + fieldSize(len(value)) +
		varintSize(int64(len(headers)))
	for _, h := range headers {
		size += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
	}

	buf := binary.AppendVarint(b.buf, int64(size))
	buf = append(buf, 0) // attributes
	buf = binary.AppendVarint(buf, delta)
	buf = binary.AppendVarint(buf, int64(b.count))
	buf = appendField(appendField(buf, key), value)
	buf = binary.AppendVarint(buf, int64(len(headers)))
	for _, h := range headers {
		buf = append(binary.AppendVarint(buf, int64(len(h.Key))), h.Key...)
		buf = appendField(buf, h.Value)
	}
	b.buf = buf
	b.count++
}

// Count is the number of records appended since the last Finish.
func (b *Builder) Count() int32 { return b.count }

// SizeBytes is the size that the batch would have without compression.
func (b *Builder) SizeBytes() int { return max(len(b.buf), HeaderSize) }

// Finish returns the batch, at base offset 0 and leader epoch -1, or nil if no record was appended. The
// caller owns it, and the Builder is empty again with its exported fields unchanged.
func (b *Builder) Finish() Batch {
	if b.count == 0 {
		return nil
	}
	out := Batch(b.buf)
	if b.Codec != None {
		compressed := bytes.NewBuffer(make([]byte, HeaderSize))
		if err := compress(compressed, b.Codec, bytes.NewReader(b.buf[HeaderSize:]), nil); err != nil {
			panic(err) // Compressors fail only when their reader or writer does.
		}
		out = compressed.Bytes()
	}
	producer := Producer{ID: -1, Epoch: -1, BaseSequence: -1}
	if b.Producer != nil {
		producer = *b.Producer
	}
	out.SetLeaderEpoch(-1)
	out[magicAt] = magic
	attributes := uint16(b.Codec)
	if producer.Transactional {
		attributes |= transactionalFlag
	}
	be.PutUint16(out[attributesAt:], attributes)
	be.PutUint32(out[lastOffsetDeltaAt:], uint32(b.count-1))
	be.PutUint64(out[baseTimestampAt:], uint64(b.baseTimestamp))
	be.PutUint64(out[maxTimestampAt:], uint64(b.maxTimestamp))
	be.PutUint64(out[producerIDAt:], uint64(producer.ID))
	be.PutUint16(out[producerEpochAt:], uint16(producer.Epoch))
	be.PutUint32(out[baseSequenceAt:], uint32(producer.BaseSequence))
	be.PutUint32(out[countAt:], uint32(b.count))
	out.seal()
	b.buf, b.count = nil, 0
	return out
}

func appendField(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

// fieldSize holds for null too: the lengths -1 and 0 both take one byte.
func fieldSize(length int) int { return varintSize(int64(length)) + length }

func varintSize(v int64) int {
	var scratch [binary.MaxVarintLen64]byte
	return binary.PutVarint(scratch[:], v)
}
