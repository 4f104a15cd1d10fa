package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/fetch"
	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// Timestamps that ask for something other than a time.
const (
	offsetLatest                = -1
	offsetEarliest              = -2
	offsetOfMaxTimestamp        = -3
	offsetEarliestLocal         = -4
	offsetLatestTiered          = -5
	offsetEarliestPendingUpload = -6
)

const readCommitted = 1

var specialOffsetSince = map[int64]int16{
	offsetLatest: 1, offsetEarliest: 1, offsetOfMaxTimestamp: 7,
	offsetEarliestLocal: 8, offsetLatestTiered: 9, offsetEarliestPendingUpload: 11,
}

var noOffset = log.Found{Offset: -1, Timestamp: -1, LeaderEpoch: -1}

func (s *Server) listOffsets(call *rpc.Call, req *kmsg.ListOffsetsRequest) {
	s.background(call, func(context.Context) kmsg.Response { // a search by time reads the disk
		mentions := map[fetch.Key]int{}
		for _, topic := range req.Topics {
			for _, p := range topic.Partitions {
				mentions[fetch.Key{Topic: topic.Topic, Partition: p.Partition}]++
			}
		}
		resp := kmsg.NewPtrListOffsetsResponse()
		for _, topic := range distinct(req.Topics,
			func(t *kmsg.ListOffsetsRequestTopic) (string, *[]kmsg.ListOffsetsRequestTopicPartition) {
				return t.Topic, &t.Partitions
			},
			func(p *kmsg.ListOffsetsRequestTopicPartition) int32 { return p.Partition },
		) {
			out := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
			for _, p := range topic.Partitions {
				found, err := noOffset, error(kerr.InvalidRequest)
				if mentions[fetch.Key{Topic: topic.Topic, Partition: p.Partition}] == 1 {
					found, err = s.listOffset(call, req, topic.Topic, &p)
				}
				out.Partitions = append(out.Partitions, kmsg.ListOffsetsResponseTopicPartition{
					Partition: p.Partition, ErrorCode: wire.ErrorCode(err),
					Offset: found.Offset, Timestamp: found.Timestamp, LeaderEpoch: found.LeaderEpoch,
				})
			}
			resp.Topics = append(resp.Topics, out)
		}
		return resp
	})
}

func (s *Server) listOffset(
	call *rpc.Call, req *kmsg.ListOffsetsRequest, topic string, want *kmsg.ListOffsetsRequestTopicPartition,
) (log.Found, error) {
	if since, known := specialOffsetSince[want.Timestamp]; want.Timestamp < 0 && (!known || req.Version < since) {
		return noOffset, kerr.UnsupportedVersion
	}
	replica, err := s.describedReplica(call, topic, want.Partition, want.CurrentLeaderEpoch)
	if err != nil {
		return noOffset, err
	}
	view, err := replica.Bounds(fetch.ReaderOf(req.ReplicaID), want.CurrentLeaderEpoch)
	if err != nil {
		return noOffset, err
	}
	if req.ReplicaID == fetch.InspectorID {
		view.Limit = replica.Log().EndOffset()
	} else if req.IsolationLevel == readCommitted && req.ReplicaID < 0 {
		view.Limit = view.StableOffset
	}

	found := noOffset
	var ok bool
	switch want.Timestamp {
	case offsetEarliest, offsetEarliestLocal:
		found.Offset, found.LeaderEpoch = view.StartOffset, replica.Log().EpochAt(view.StartOffset)
		if found.LeaderEpoch < 0 {
			found.LeaderEpoch = view.LeaderEpoch
		}
		return found, nil
	case offsetLatestTiered, offsetEarliestPendingUpload:
		return noOffset, nil // nothing is ever in remote storage
	case offsetLatest:
		found.Offset, found.LeaderEpoch, ok = view.Limit, view.LeaderEpoch, true
	case offsetOfMaxTimestamp:
		found, ok, err = replica.Log().MaxTimestamp(view.Limit)
	default:
		found, ok, err = replica.Log().FindTimestamp(want.Timestamp, view.Limit)
	}

	// Any answer but a record found by time depends on where the log ends, and a new leader's
	// watermark may be below one that the client has already seen.
	final := ok && want.Timestamp >= 0 || view.WatermarkCurrent || fetch.ReaderOf(req.ReplicaID) != partition.Consumer
	switch {
	case err != nil:
		return noOffset, err
	case !final && req.Version >= 5:
		return noOffset, kerr.OffsetNotAvailable
	case !final:
		return noOffset, kerr.LeaderNotAvailable
	case !ok:
		return noOffset, nil
	}
	return found, nil
}
