package batch

import (
	"bytes"
	"fmt"
	"io"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Rules is what a topic and a request allow. No field has a default.
type Rules struct {
	// MaxBytes is max.message.bytes. It holds before and after recompression.
	MaxBytes int
	// AllowZstd is true from Produce version 7.
	AllowZstd bool
	// RequireKeys is true for a compacted topic.
	RequireKeys bool

	// NowMs is the leader's clock.
	NowMs int64
	// LogAppendTime replaces the producer's timestamps with NowMs.
	LogAppendTime bool
	// Without LogAppendTime, a timestamp may be this far before and after NowMs. Neither is negative.
	TimestampBeforeMaxMs, TimestampAfterMaxMs int64

	// Recompress stores every batch in Codec, not in the codec that the producer chose.
	Recompress bool
	Codec      Codec
}

// maxRecordErrors bounds a reply. A client fails the whole batch whichever records are named.
const maxRecordErrors = 256

// RecordsError refuses a well-formed batch because of some of its records.
type RecordsError struct {
	// Records holds the first faulty records, in order, for Produce's per-record errors.
	Records []RecordError
	code    *kerr.Error
}

// RecordError is the fault of one record.
type RecordError struct {
	Index   int32 // in the batch
	Message string
}

func (e *RecordsError) Error() string {
	first := e.Records[0]
	return fmt.Sprintf("record %d of the batch is refused: %s: %v", first.Index, first.Message, e.code)
}

// Unwrap returns INVALID_TIMESTAMP if any record has that fault, and INVALID_RECORD otherwise.
func (e *RecordsError) Unwrap() error { return e.code }

// Validate judges the records that a Produce request holds for one partition, and returns the batch to
// store: data itself with its timestamp fields corrected, or a new buffer if it had to be recompressed.
//
// Faults get Kafka's error codes, and are looked for in Kafka's order. Validate is stricter only
// where Kafka would store a corrupt batch: offset deltas that do not count up from 0, and compressed
// records whose lengths are wrong.
func Validate(data []byte, r Rules) (Batch, error) { return ValidateTraced(data, r, nil) }

// ValidateTraced is Validate that also appends the records' sampled traces to *traces, as far as its capacity
// allows. After an error it holds those of the records that were read.
func ValidateTraced(data []byte, r Rules, traces *[]Trace) (Batch, error) {
	b, err := Sole(data, r.AllowZstd)
	if err != nil {
		return nil, err
	}
	if err := r.checkEnvelope(b); err != nil {
		return nil, err
	}
	if err := checkClientHeader(b); err != nil {
		return nil, err
	}
	maxTimestamp, err := r.checkRecords(b, traces)
	if err != nil {
		return nil, err
	}

	// Only the cleaner may say when a tombstone goes.
	attributes := b.attributes() &^ (logAppendTimeFlag | deleteHorizonFlag)
	if r.LogAppendTime {
		attributes, maxTimestamp = attributes|logAppendTimeFlag, r.NowMs
	}
	if r.Recompress && r.Codec != b.Codec() {
		attributes = attributes&^codecMask | uint16(r.Codec)
		if b, err = r.recompress(b); err != nil {
			return nil, err
		}
	}
	if attributes != b.attributes() || maxTimestamp != b.MaxTimestamp() {
		be.PutUint16(b[attributesAt:], attributes)
		be.PutUint64(b[maxTimestampAt:], uint64(maxTimestamp))
		b.seal()
	}
	return b, nil
}

// Sole returns the one frame of magic 2 that a Produce request must hold for a partition. The result can be
// shorter than a header. As in Kafka, bytes after it are left out unless they make a frame or cannot begin one.
func Sole(data []byte, allowZstd bool) (Batch, error) {
	b, err := firstFrame(data)
	switch {
	case err != nil:
		return nil, err
	case b == nil:
		return nil, invalidf("the partition's %d bytes of records do not hold a whole batch", len(data))
	case b[magicAt] != magic:
		return nil, invalidf("record batch has magic %d; use a client that writes magic %d", b[magicAt], magic)
	case b.Codec() == Zstd && !allowZstd:
		return nil, errorf(kerr.UnsupportedCompressionType, "zstd needs Produce version 7 or later")
	}
	switch next, err := firstFrame(data[len(b):]); {
	case err != nil:
		return nil, err
	case next != nil:
		return nil, invalidf("a second record batch follows the first; send exactly one per partition")
	}
	return b, nil
}

// firstFrame returns nil if b ends before its first frame does.
func firstFrame(b Batch) (Batch, error) {
	const minFrameBytes = 26 // an empty message of magic 0
	switch {
	case len(b) >= leaderEpochAt && b.SizeBytes() < minFrameBytes:
		return nil, corruptf("record batch has the impossible size %d", b.SizeBytes())
	case len(b) > magicAt && b[magicAt] > magic:
		return nil, corruptf("record batch has the unknown magic %d", b[magicAt])
	case len(b) <= magicAt || len(b) < b.SizeBytes():
		return nil, nil
	}
	return b[:b.SizeBytes()], nil
}

func (r *Rules) checkEnvelope(b Batch) error {
	switch {
	case b.BaseOffset() != 0:
		return invalidf("record batch has base offset %d; a producer must send 0", b.BaseOffset())
	case len(b) > r.MaxBytes:
		return errorf(kerr.MessageTooLarge, "record batch has %d bytes, but max.message.bytes is %d",
			len(b), r.MaxBytes)
	case len(b) < HeaderSize:
		return corruptf("record batch has the impossible size %d", len(b))
	}
	return b.CheckCRC()
}

func checkClientHeader(b Batch) error {
	switch {
	case b.Count() <= 0 || int64(b.Count()) != b.LastOffset()+1:
		return invalidf("record batch counts %d records but has the last offset delta %d",
			b.Count(), b.LastOffset())
	case b.IsControl():
		return invalidf("clients may not write control batches")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return invalidf("record batch of producer %d has the negative sequence %d",
			b.ProducerID(), b.BaseSequence())
	}
	return nil
}

// checkRecords reads every record and returns the greatest timestamp.
func (r *Rules) checkRecords(b Batch, traces *[]Trace) (maxTimestamp int64, err error) {
	earliest, latest := int64(math.MinInt64), int64(math.MaxInt64)
	if !r.LogAppendTime {
		earliest = r.NowMs - r.TimestampBeforeMaxMs
		latest = r.NowMs + min(r.TimestampAfterMaxMs, math.MaxInt64-r.NowMs)
	}
	// Otherwise Kafka lets a producer's claim of LogAppendTime pass, and clears it.
	claimsAppendTime := b.IsLogAppendTime() && (r.LogAppendTime || b.MaxTimestamp() == NoTimestamp)
	baseTimestamp := b.int64At(baseTimestampAt)
	maxTimestamp = NoTimestamp

	var faults recordFaults
	var s scanner
	s.open(b)
	defer s.close()
	s.seeking = traces != nil && len(*traces) < cap(*traces)
	plain, skipping := r.plainRules(baseTimestamp, earliest, latest)
	for skipping = skipping && !claimsAppendTime; ; {
		if skipping {
			// A run ends with each window of a compressed batch. Only an empty one suggests that no more will come.
			if delta := s.skipPlain(plain); delta != math.MinInt64 {
				maxTimestamp = max(maxTimestamp, baseTimestamp+delta)
			} else if s.index >= 0 {
				skipping = false
			}
		}
		if !s.next() {
			break
		}
		if s.traced {
			s.trace.Index = s.index
			*traces = append(*traces, s.trace)
			s.traced, s.seeking = false, len(*traces) < cap(*traces)
		}
		timestamp := baseTimestamp + s.timestampDelta
		maxTimestamp = max(maxTimestamp, timestamp)
		switch {
		case r.RequireKeys && !s.hasKey:
			faults.add(s.index, kerr.InvalidRecord, "a compacted topic needs a key in every record")
		case claimsAppendTime:
			faults.add(s.index, kerr.InvalidTimestamp, "only a broker may set the timestamp type LogAppendTime")
		case (timestamp < earliest || timestamp > latest) && timestamp != NoTimestamp:
			faults.addTimestamp(s.index, timestamp, earliest, latest)
		case s.offsetDelta != int(s.index):
			faults.add(s.index, kerr.InvalidRecord, "offset deltas must count up from 0")
		}
	}
	switch {
	case s.err != nil:
		return 0, s.err
	case faults.records != nil:
		return 0, &RecordsError{Records: faults.records, code: faults.code}
	}
	return maxTimestamp, nil
}

// plainRules turns the bounds on timestamps into bounds on deltas, if the base is within them and cannot overflow.
func (r *Rules) plainRules(baseTimestamp, earliest, latest int64) (rules plainRules, ok bool) {
	return plainRules{
		minDelta: max(earliest, baseTimestamp-tooLong) - baseTimestamp,
		maxDelta: min(latest, baseTimestamp+tooLong) - baseTimestamp,
		needsKey: r.RequireKeys,
	}, baseTimestamp >= max(earliest, 0) && baseTimestamp <= min(latest, math.MaxInt64-tooLong)
}

// recordFaults gathers a RecordsError, and allocates nothing until the first fault.
type recordFaults struct {
	records []RecordError
	code    *kerr.Error
}

func (f *recordFaults) add(index int32, code *kerr.Error, message string) {
	if f.code == nil || code.Code == kerr.InvalidTimestamp.Code {
		f.code = code
	}
	if len(f.records) < maxRecordErrors {
		f.records = append(f.records, RecordError{Index: index, Message: message})
	}
}

func (f *recordFaults) addTimestamp(index int32, timestamp, earliest, latest int64) {
	var message string
	if len(f.records) < maxRecordErrors {
		message = fmt.Sprintf("timestamp %d is outside [%d, %d], the range that message.timestamp.before.max.ms "+
			"and message.timestamp.after.max.ms allow", timestamp, earliest, latest)
	}
	f.add(index, kerr.InvalidTimestamp, message)
}

// recompress returns b's header, unchanged, followed by its records in r.Codec.
func (r *Rules) recompress(b Batch) (Batch, error) {
	var records io.Reader
	var scratch []byte
	switch {
	case b.Codec() != None:
		s, err := openStream(b)
		if err != nil {
			return nil, err
		}
		defer s.close()
		records, scratch = s, s.window
	case len(b)-HeaderSize > maxDecompressedBytes:
		return nil, errExpansion // It could not be read back.
	default:
		records = bytes.NewReader(b[HeaderSize:])
	}
	out := &boundedBuffer{data: append(make([]byte, 0, len(b)), b[:HeaderSize]...), maxBytes: r.MaxBytes}
	if err := compress(out, r.Codec, records, scratch); err != nil {
		return nil, fmt.Errorf("converting the record batch to the topic's compression.type %v: %w", r.Codec, err)
	}
	return out.data, nil
}

// boundedBuffer stops a recompression as soon as its output is too large to store.
type boundedBuffer struct {
	data     []byte
	maxBytes int
}

func (w *boundedBuffer) Write(p []byte) (int, error) {
	if len(p) > w.maxBytes-len(w.data) {
		return 0, errorf(kerr.MessageTooLarge, "the result exceeds max.message.bytes (%d)", w.maxBytes)
	}
	w.data = append(w.data, p...)
	return len(p), nil
}
