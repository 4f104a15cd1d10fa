package browse

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
)

const (
	// A broker exceeds these only to send a single batch that is larger.
	maxReplyBytes     = 2 << 20
	maxPartitionBytes = 1 << 20
	// MaxBatchBytes bounds a decompressed batch. The Conn's client must be given it.
	MaxBatchBytes = 64 << 20
)

// reading is one pass through some offsets of a partition, from low to high.
type reading struct {
	partition int32
	span      // low moves up as records are read
	// visit gets each record that is not a marker, and returns false to stop after it.
	visit     func(*kgo.Record) bool
	readBytes int
	stopped   bool
	err       error
}

func (r *reading) open() bool { return r.size() > 0 && !r.stopped && r.err == nil }

// source reads from the leaders of a topic's partitions. It is an interface for the sake of a model in tests.
type source interface {
	// read takes every reading a step further, or some at least. They all have the same leader.
	read(ctx context.Context, leader int32, readings []*reading) error
}

type brokers struct {
	conn      *ask.Conn
	topic     ask.Topic
	committed bool
}

var errStalled = errors.New("the leader returns nothing at this offset; it may have just taken over")

func (b brokers) read(ctx context.Context, leader int32, readings []*reading) error {
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes = maxReplyBytes
	if b.committed {
		req.IsolationLevel = 1
	}
	topic := kmsg.FetchRequestTopic{Topic: *b.topic.Topic, TopicID: b.topic.TopicID}
	for _, r := range readings {
		asked := kmsg.NewFetchRequestTopicPartition()
		// A guess of 1 kB a record. Beyond the first partition, a batch that is larger waits for its turn.
		asked.PartitionMaxBytes = int32(min(max(min(r.size(), maxPartitionBytes)<<10, 32<<10), maxPartitionBytes))
		asked.Partition, asked.FetchOffset = r.partition, r.low
		topic.Partitions = append(topic.Partitions, asked)
	}
	req.Topics = []kmsg.FetchRequestTopic{topic}
	resp, err := req.RequestWith(ctx, b.conn.Broker(leader))
	if err != nil {
		return err
	} else if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	decompressor, _ := b.conn.Client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	distribute(resp, readings, decompressor)
	return nil
}

// distribute gives each reading its part of a reply.
func distribute(resp *kmsg.FetchResponse, readings []*reading, decompressor kgo.Decompressor) {
	from, byPartition := readings[0].low, map[int32]*reading{}
	for _, r := range readings {
		byPartition[r.partition] = r
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if r := byPartition[p.Partition]; r != nil {
				r.take(p, decompressor)
			}
		}
	}
	// A broker always has room for a batch of the first partition, so nothing at all means that there is none.
	// But a quota empties a reply too, and the client then waits before it asks again.
	if r := readings[0]; r.open() && r.low == from && resp.ThrottleMillis == 0 {
		r.err = errStalled
	}
}

// take decodes one batch at a time, so that it decompresses nothing beyond the span.
func (r *reading) take(p kmsg.FetchResponseTopicPartition, decompressor kgo.Decompressor) {
	const lengthEnd = 12 // a batch begins with its offset and the length of the rest
	if r.err = kerr.ErrorForCode(p.ErrorCode); r.err != nil {
		return
	}
	aborted := p.AbortedTransactions
	slices.SortFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	for rest := p.RecordBatches; r.open() && len(rest) >= lengthEnd; {
		size := lengthEnd + int(binary.BigEndian.Uint32(rest[lengthEnd-4:]))
		if size > len(rest) {
			return
		}
		fetched, next := kgo.ProcessFetchPartition(
			kgo.ProcessFetchPartitionOpts{Offset: r.low, Partition: r.partition, KeepControlRecords: true},
			&kmsg.FetchResponseTopicPartition{Partition: r.partition, RecordBatches: rest[:size]}, decompressor, nil)
		if r.err, rest = fetched.Err, rest[size:]; r.err != nil {
			return
		}
		for _, record := range fetched.Records {
			if record.Offset >= r.high {
				break
			}
			r.readBytes += len(record.Key) + len(record.Value) + recordOverheadBytes
			i := slices.IndexFunc(aborted, func(a abortedTransaction) bool {
				return a.ProducerID == record.ProducerID && a.FirstOffset <= record.Offset
			})
			switch {
			case record.Attrs.IsControl() && i >= 0:
				aborted = slices.Delete(aborted, i, i+1) // the marker ends that transaction
			case record.Attrs.IsControl() || record.Attrs.IsTransactional() && i >= 0:
			case !r.visit(record):
				r.low, r.stopped = record.Offset+1, true
				return
			}
		}
		r.low = min(max(r.low, next), r.high)
	}
}

// recordOverheadBytes makes many empty records count as work too.
const recordOverheadBytes = 64

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction
