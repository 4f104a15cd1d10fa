package ask

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps that Offsets takes for the ends of a log.
const (
	Latest   int64 = -1
	Earliest int64 = -2
)

// Unknown stands for an offset, a size or a count that no broker has told.
const Unknown = -1

// Topic is a topic's metadata. Its partitions are in order.
type Topic = kmsg.MetadataResponseTopic

// Metadata describes the brokers and the named topics, or all topics if none is named.
func (c *Conn) Metadata(ctx context.Context, topics ...string) (*kmsg.MetadataResponse, error) {
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	resp.Topics = slices.DeleteFunc(resp.Topics, func(t Topic) bool { return t.Topic == nil })
	slices.SortFunc(resp.Topics, func(a, b Topic) int { return cmp.Compare(*a.Topic, *b.Topic) })
	for _, t := range resp.Topics {
		slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int {
			return cmp.Compare(a.Partition, b.Partition)
		})
	}
	return resp, nil
}

// Topic describes one topic.
func (c *Conn) Topic(ctx context.Context, name string) (Topic, error) {
	resp, err := c.Metadata(ctx, name)
	if err != nil {
		return Topic{}, err
	} else if len(resp.Topics) != 1 {
		return Topic{}, kerr.UnknownTopicOrPartition
	}
	return resp.Topics[0], kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// PartitionID names a partition.
type PartitionID struct {
	Topic string
	Index int32
}

// Offsets holds the offsets that the leaders told.
type Offsets map[PartitionID]int64

// Of returns a partition's offset, or Unknown.
func (o Offsets) Of(topic string, index int32) int64 {
	if offset, ok := o[PartitionID{topic, index}]; ok {
		return offset
	}
	return Unknown
}

var errNoLeader = errors.New("a partition has no leader")

// Offsets asks each leader for the first offset at or after a time, which is Latest, Earliest or in Unix
// milliseconds. A partition with no record that late has the offset Unknown. With committed, a log ends at its
// first open transaction. The error is one of the reasons why partitions are missing.
func (c *Conn) Offsets(ctx context.Context, topics []Topic, timestamp int64, committed bool) (Offsets, error) {
	var failure error
	requests := map[int32]*kmsg.ListOffsetsRequest{}
	for _, t := range topics {
		for _, p := range t.Partitions {
			if p.Leader < 0 {
				failure = errNoLeader
				continue
			}
			req := requests[p.Leader]
			if req == nil {
				req = kmsg.NewPtrListOffsetsRequest()
				requests[p.Leader] = req
				if committed {
					req.IsolationLevel = 1
				}
			}
			if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].Topic != *t.Topic {
				req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: *t.Topic})
			}
			asked, last := kmsg.NewListOffsetsRequestTopicPartition(), &req.Topics[len(req.Topics)-1]
			asked.Partition, asked.Timestamp = p.Partition, timestamp
			last.Partitions = append(last.Partitions, asked)
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	offsets := Offsets{}
	for leader, req := range requests {
		asking.Go(func() {
			resp, err := req.RequestWith(ctx, c.Broker(leader))
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				err = offsets.add(resp)
			}
			failure = cmp.Or(failure, err)
		})
	}
	asking.Wait()
	return offsets, failure
}

func (o Offsets) add(resp *kmsg.ListOffsetsResponse) (err error) {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				o[PartitionID{t.Topic, p.Partition}] = p.Offset
			} else {
				err = kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return err
}
