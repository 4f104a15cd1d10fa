package txn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	// A record's key starts with its type, and its value with its version.
	entryRecord  = 0
	valueVersion = 1

	// previousEpochTag is Klamm's own field of a value. With Kafka's PreviousProducerId it lets a request be repeated
	// at the next coordinator.
	previousEpochTag = 10_000

	// These bound what a batch adds to a record's key and value, and what a record takes besides its id and topics.
	maxFramingBytes = 32
	maxFixedBytes   = 96
	maxTopicBytes   = 8 // besides its name and partitions
)

// checkFits refuses what would make a record too large for the log in any phase, since a transaction could not end.
func (s *State) checkFits(id string, partitions []TopicPartition) error {
	sizeBytes := batch.HeaderSize + maxFramingBytes + maxFixedBytes + len(id) + 4*len(partitions)
	for i, tp := range partitions {
		if i == 0 || tp.Topic != partitions[i-1].Topic {
			sizeBytes += maxTopicBytes + len(tp.Topic)
		}
	}
	if limit := s.env.MaxBatchBytes(); sizeBytes > limit {
		return fmt.Errorf(
			"its record, with %d partitions, would exceed max.message.bytes=%d of __transaction_state: %w",
			len(partitions), limit, kerr.PolicyViolation)
	}
	return nil
}

// store writes an entry that has changed.
func (s *State) store(e *entry) {
	e.updatedMs = s.now.UnixMilli()
	value := kmsg.TxnMetadataValue{
		Version: valueVersion, ProducerID: e.producer.ID, ProducerEpoch: e.producer.Epoch,
		TimeoutMillis: e.timeoutMs, State: e.phase, StartTimestamp: e.startedMs, LastUpdateTimestamp: e.updatedMs,
		PreviousProducerID: e.previous.ID, NextProducerID: e.nextID, NextProducerEpoch: -1,
		ClientTransactionVersion: int16(e.version),
	}
	if e.phase != kmsg.TransactionStateEmpty {
		value.Topics = []kmsg.TxnMetadataValueTopic{} // Kafka has null only in that phase
	}
	for topic, partitions := range ByTopic(e.partitions) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: partitions})
	}
	if e.previous != NoProducer {
		value.UnknownTags.Set(previousEpochTag, binary.BigEndian.AppendUint16(nil, uint16(e.previous.Epoch)))
	}
	s.write(e.id, value.AppendTo(make([]byte, 0, 2*maxFixedBytes)))
}

// write starts another batch when this one is full: each record stands alone.
func (s *State) write(id string, value []byte) {
	key := (&kmsg.TxnMetadataKey{Version: entryRecord, TransactionalID: id}).AppendTo(nil)
	if s.records.SizeBytes()+len(key)+len(value)+maxFramingBytes > s.env.MaxBatchBytes() {
		s.finishBatch()
	}
	s.records.Append(s.now.UnixMilli(), key, value)
}

func (s *State) finishBatch() {
	if s.records.Count() > 0 {
		s.batches = append(s.batches, s.records.Finish())
	}
}

// Replay applies one batch of the log. Records of unknown types are skipped, as Kafka skips them, and so are markers.
// After an error the State is unusable.
func (s *State) Replay(b batch.Batch) error {
	if b.IsControl() {
		return nil
	}
	for record, err := range b.Records() {
		if err == nil {
			err = s.replayRecord(record.Key, record.Value)
		}
		if err != nil {
			return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
		}
	}
	return nil
}

func (s *State) replayRecord(rawKey, rawValue []byte) error {
	if len(rawKey) >= 2 && binary.BigEndian.Uint16(rawKey) != entryRecord {
		return nil
	}
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(rawKey); err != nil {
		return fmt.Errorf("a key is damaged: %w", err)
	}
	if rawValue == nil {
		delete(s.entries, key.TransactionalID)
		return nil
	}
	e, err := decodeEntry(rawValue)
	if err != nil {
		return fmt.Errorf("transactional id %q: %w", key.TransactionalID, err)
	}
	e.id = key.TransactionalID
	s.entries[e.id] = e
	return nil
}

func decodeEntry(raw []byte) (*entry, error) {
	var value kmsg.TxnMetadataValue
	err := value.ReadFrom(raw)
	switch {
	case value.Version > valueVersion:
		return nil, fmt.Errorf("its record has version %d and this release reads up to %d; run the newer release "+
			"that wrote it", value.Version, valueVersion)
	case err != nil:
		return nil, fmt.Errorf("its record is damaged: %w", err)
	case value.State < kmsg.TransactionStateEmpty || value.State > kmsg.TransactionStateCompleteAbort:
		return nil, fmt.Errorf("its record has the unknown state %d", value.State)
	case value.State == kmsg.TransactionStateOngoing && value.ProducerEpoch == math.MaxInt16:
		return nil, errors.New("its open transaction has no epoch left to end with")
	}
	e := &entry{
		producer: Producer{value.ProducerID, value.ProducerEpoch}, previous: NoProducer, nextID: value.NextProducerID,
		phase: value.State, timeoutMs: value.TimeoutMillis,
		startedMs: value.StartTimestamp, updatedMs: value.LastUpdateTimestamp,
	}
	if value.ClientTransactionVersion >= int16(Version2) {
		e.version = Version2
	}
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == previousEpochTag && len(field) == 2 {
			e.previous = Producer{value.PreviousProducerID, int16(binary.BigEndian.Uint16(field))}
		}
	})
	for _, topic := range value.Topics {
		for _, partition := range topic.Partitions {
			e.partitions = append(e.partitions, TopicPartition{topic.Topic, partition})
		}
	}
	slices.SortFunc(e.partitions, compareTopicPartitions)
	return e, nil
}
