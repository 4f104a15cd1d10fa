package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Position is a place in a partition. The zero value is the [Beginning].
type Position struct {
	kind  positionKind
	value int64 // the offset, or the time in Unix milliseconds
}

type positionKind int

const (
	atBeginning positionKind = iota
	atEnd
	atOffset
	atTime
)

// Beginning is the oldest record that is still kept.
func Beginning() Position { return Position{kind: atBeginning} }

// End is the next record to be written.
func End() Position { return Position{kind: atEnd} }

// AtOffset is the record with that offset, or the next one if compaction has removed it.
func AtOffset(offset int64) Position { return Position{atOffset, offset} }

// AtTime is the first record whose timestamp is t or later, or the [End] if there is none.
func AtTime(t time.Time) Position { return Position{atTime, max(t.UnixMilli(), 0)} }

// resolve asks a partition's leader for the offset of a position other than AtOffset.
func (e engine) resolve(ctx context.Context, topic string, partition int32, at Position) (int64, error) {
	const earliest, latest = -2, -1 // ListOffsets' stand-ins for a time
	switch at.kind {
	case atBeginning:
		return e.listOffset(ctx, topic, partition, earliest)
	case atEnd:
		return e.listOffset(ctx, topic, partition, latest)
	}
	// Asked in the other order, a record written between the two answers would be skipped.
	end, err := e.listOffset(ctx, topic, partition, latest)
	if err != nil {
		return 0, err
	}
	offset, err := e.listOffset(ctx, topic, partition, at.value)
	if offset < 0 {
		offset = end
	}
	return offset, err
}

func (e engine) listOffset(ctx context.Context, topic string, partition int32, timestamp int64) (int64, error) {
	asked := kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition, asked.Timestamp = partition, timestamp
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel, _ = e.OptValue(kgo.FetchIsolationLevel).(int8)
	request.Topics = []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}},
	}
	offset, err := persist(ctx, e, func(ctx context.Context) (int64, error) {
		return soleOffset(request.RequestWith(ctx, e.Client))
	})
	if err != nil {
		return 0, fmt.Errorf("looking up an offset of %q partition %d: %w", topic, partition, ownError(err))
	}
	return offset, nil
}

func soleOffset(response *kmsg.ListOffsetsResponse, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, errors.New("the broker did not answer for the partition")
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}
