package producer

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// Both encodings are big-endian: a version (2 bytes), the CRC-32C of what follows it (4), the number of
// producers (4), and then the producers, longest idle first.
//
// In Kafka's, a producer is its id (8), epoch (2), latest batch, coordinator epoch (4) and the first offset
// of its open transaction (8). In ours it is its id (8), epoch (2), time of last activity (8), a count (1)
// and that many batches, oldest first. A batch is its last sequence (4), last offset (8), offset delta (4)
// and timestamp (8).
//
// Our second version is written only once there are transactions. In it a count with transactorFlag has a
// transactor after its batches, and each ended transaction follows the last producer.
const (
	kafkaVersion = 1
	// ownVersion is far from Kafka's versions, so that neither encoding is taken for the other.
	ownVersion           = 0x4b01
	transactionalVersion = 0x4b02
	transactorFlag       = 0x80

	crcAt       = 2
	countAt     = 6
	prefixBytes = 10

	storedBytes     = 24
	kafkaEntryBytes = 46
	ownEntryBytes   = 19 // without the batches
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// ErrNewerSnapshot is wrapped by the error for a snapshot that a later release wrote.
var ErrNewerSnapshot = errors.New("written by a newer release; run that release or a later one")

// Snapshot encodes the whole state. Equal states give equal bytes.
func (s *State) Snapshot() []byte {
	version := uint16(ownVersion)
	data := make([]byte, prefixBytes, prefixBytes+s.Len()*(ownEntryBytes+retainedBatches*storedBytes))
	for e := s.oldest; e != nil; e = e.newer {
		data = be.AppendUint64(e.appendIdentity(data), uint64(e.activeMs))
		data = append(data, e.count)
		if e.txn != nil {
			data[len(data)-1] |= transactorFlag
		}
		for _, b := range e.batches[:e.count] {
			data = b.appendTo(data)
		}
		if e.txn != nil {
			data, _ = binary.Append(data, be, e.txn) // fails only for types without a fixed size
			version = transactionalVersion
		}
	}
	if len(s.ended) > 0 {
		data, _ = binary.Append(data, be, s.ended)
		version = transactionalVersion
	}
	return seal(data, version, s.Len())
}

// KafkaSnapshot returns the content of a .snapshot file, for Kafka's tools. That format has room for only
// the latest batch of each producer, which is too few to recognise every retry: restore from Snapshot.
func (s *State) KafkaSnapshot() []byte {
	data := make([]byte, prefixBytes, prefixBytes+s.Len()*kafkaEntryBytes)
	for e := s.oldest; e != nil; e = e.newer {
		active, latest := e.describe(), e.latest()
		latest.timestamp = active.LastTimestamp
		data = latest.appendTo(e.appendIdentity(data))
		data = be.AppendUint32(data, uint32(active.CoordinatorEpoch))
		data = be.AppendUint64(data, uint64(active.FirstOffset))
	}
	return seal(data, kafkaVersion, s.Len())
}

// DecodeSnapshot is the inverse of Snapshot.
func DecodeSnapshot(data []byte) (*State, error) {
	s, rest, err := decode(data, ownVersion, transactionalVersion, (*State).readOwnEntry)
	if err != nil {
		return nil, err
	}
	if be.Uint16(data) == transactionalVersion {
		s.ended = make([]ended, len(rest)/binary.Size(ended{}))
		size, _ := binary.Decode(rest, be, s.ended) // there are enough bytes
		rest = rest[size:]
	}
	return s.finishDecoding(rest)
}

func (s *State) readOwnEntry(rest []byte) int {
	if len(rest) < ownEntryBytes {
		return 0
	}
	activeMs, flagged := int64(be.Uint64(rest[10:])), rest[ownEntryBytes-1]
	count := int(flagged &^ transactorFlag)
	size := ownEntryBytes + count*storedBytes
	e := s.restore(rest, activeMs)
	if e == nil || flagged == 0 || count > retainedBatches || len(rest) < size {
		return 0
	}
	for at := ownEntryBytes; at < size; at += storedBytes {
		b, ok := decodeStored(rest[at:])
		if !ok {
			return 0
		}
		e.add(b)
	}
	if flagged&transactorFlag == 0 {
		return size
	}
	e.txn = new(transactor)
	n, err := binary.Decode(rest[size:], be, e.txn)
	if err != nil {
		return 0
	}
	return size + n
}

// DecodeKafkaSnapshot reads a .snapshot file, taking every producer to have been active at nowMs.
func DecodeKafkaSnapshot(data []byte, nowMs int64) (*State, error) {
	s, rest, err := decode(data, kafkaVersion, kafkaVersion, func(s *State, rest []byte) int {
		if len(rest) < kafkaEntryBytes {
			return 0
		}
		e := s.restore(rest, nowMs)
		if e == nil {
			return 0
		}
		b, hasBatch := decodeStored(rest[10:])
		if hasBatch {
			e.add(b)
		}
		t := transactor{
			CoordinatorEpoch: int32(be.Uint32(rest[10+storedBytes:])), MarkerOffset: none,
			FirstOffset: int64(be.Uint64(rest[14+storedBytes:])), Timestamp: b.timestamp,
		}
		if !hasBatch || t.CoordinatorEpoch != none || t.FirstOffset != none {
			e.txn = &t
		}
		return kafkaEntryBytes
	})
	if err != nil {
		return nil, err
	}
	return s.finishDecoding(rest)
}

// decode checks the prefix, calls readEntry for each producer and returns what follows the last. readEntry
// returns the size of the entry at the start of rest, or 0 if it is malformed.
func decode(
	data []byte, oldest, newest uint16, readEntry func(s *State, rest []byte) int,
) (s *State, rest []byte, err error) {
	switch {
	case len(data) < prefixBytes:
		return nil, nil, fmt.Errorf("producer snapshot is cut short at %d bytes", len(data))
	case be.Uint16(data) > newest && data[0] == byte(newest>>8):
		return nil, nil, fmt.Errorf("producer snapshot has version %d: %w", data[1], ErrNewerSnapshot)
	case be.Uint16(data) < oldest || be.Uint16(data) > newest:
		return nil, nil, fmt.Errorf("producer snapshot starts with %#04x, not %#04x", be.Uint16(data), oldest)
	case be.Uint32(data[crcAt:]) != crc32.Checksum(data[countAt:], castagnoli):
		return nil, nil, errors.New("producer snapshot does not match its checksum")
	}
	s, rest = new(State), data[prefixBytes:]
	for i := range be.Uint32(data[countAt:]) {
		size := readEntry(s, rest)
		if size == 0 {
			return nil, nil, fmt.Errorf("entry %d of the producer snapshot is malformed", i)
		}
		rest = rest[size:]
	}
	return s, rest, nil
}

func (s *State) finishDecoding(rest []byte) (*State, error) {
	if len(rest) > 0 {
		return nil, fmt.Errorf("producer snapshot has %d bytes after its last entry", len(rest))
	}
	for e := s.oldest; e != nil; e = e.newer {
		if e.isOpen() {
			s.open = append(s.open, e)
		}
	}
	slices.SortFunc(s.open, func(a, b *entry) int { return cmp.Compare(a.txn.FirstOffset, b.txn.FirstOffset) })
	return s, nil
}

// restore returns the entry for an encoded id and epoch, or nil if that is no producer's.
func (s *State) restore(identity []byte, activeMs int64) *entry {
	id := int64(be.Uint64(identity))
	if id < 0 {
		return nil
	}
	return s.touch(id, int16(be.Uint16(identity[8:])), activeMs)
}

// decodeStored also reports whether a log could hold such a batch.
func decodeStored(encoded []byte) (stored, bool) {
	b := stored{
		lastSequence: int32(be.Uint32(encoded)),
		lastOffset:   int64(be.Uint64(encoded[4:])),
		offsetDelta:  int32(be.Uint32(encoded[12:])),
		timestamp:    int64(be.Uint64(encoded[16:])),
	}
	return b, b.lastSequence >= 0 && b.offsetDelta >= 0 && b.lastOffset >= int64(b.offsetDelta)
}

func (e *entry) appendIdentity(data []byte) []byte {
	return be.AppendUint16(be.AppendUint64(data, uint64(e.id)), uint16(e.epoch))
}

func (b stored) appendTo(data []byte) []byte {
	data = be.AppendUint32(data, uint32(b.lastSequence))
	data = be.AppendUint64(data, uint64(b.lastOffset))
	data = be.AppendUint32(data, uint32(b.offsetDelta))
	return be.AppendUint64(data, uint64(b.timestamp))
}

func seal(data []byte, version uint16, count int) []byte {
	be.PutUint16(data, version)
	be.PutUint32(data[countAt:], uint32(count))
	be.PutUint32(data[crcAt:], crc32.Checksum(data[countAt:], castagnoli))
	return data
}
