package api

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator/transactions"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// writeTxnMarkers serves coordinators, and operators who abort a hanging transaction.
func (s *Server) writeTxnMarkers(call *rpc.Call, req *kmsg.WriteTxnMarkersRequest) {
	write := s.writeMarker
	if !s.permitted(call, kmsg.ACLOperationAlter, kmsg.ACLResourceTypeCluster, auth.ClusterName) &&
		!s.allowedOnCluster(call, kmsg.ACLOperationClusterAction) {
		write = func(_ string, _ int32, _ batch.Marker, _ int8, done func(error)) {
			done(kerr.ClusterAuthorizationFailed)
		}
	}
	eachMarker(req, write, call.Release, func(resp *kmsg.WriteTxnMarkersResponse) { call.Reply(resp) })
}

// WriteMarkers is WriteTxnMarkers for this broker's own coordinator. It calls done once, when every marker is
// committed or has failed. The response has the order of the request.
func (s *Server) WriteMarkers(req *kmsg.WriteTxnMarkersRequest, done func(*kmsg.WriteTxnMarkersResponse)) {
	eachMarker(req, s.writeMarker, func() {}, done)
}

// eachMarker starts every write, and calls started before done.
func eachMarker(
	req *kmsg.WriteTxnMarkersRequest,
	write func(topic string, index int32, m batch.Marker, version int8, done func(error)),
	started func(), done func(*kmsg.WriteTxnMarkersResponse),
) {
	resp := &kmsg.WriteTxnMarkersResponse{Version: req.Version}
	var open atomic.Int32
	finishOne := func() {
		if open.Add(-1) == 0 {
			done(resp)
		}
	}
	open.Store(1)
	for _, in := range req.Markers {
		m := batch.Marker{
			ProducerID: in.ProducerID, ProducerEpoch: in.ProducerEpoch,
			CoordinatorEpoch: in.CoordinatorEpoch, Commit: in.Committed,
		}
		out := kmsg.WriteTxnMarkersResponseMarker{ProducerID: in.ProducerID}
		for _, topic := range in.Topics {
			results := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			out.Topics = append(out.Topics,
				kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: results})
			for i, index := range topic.Partitions {
				open.Add(1)
				write(topic.Topic, index, m, in.TransactionVersion, func(err error) {
					results[i].Partition, results[i].ErrorCode = index, wire.ErrorCode(err)
					finishOne()
				})
			}
		}
		resp.Markers = append(resp.Markers, out)
	}
	started()
	finishOne()
}

func (s *Server) writeMarker(topic string, index int32, m batch.Marker, version int8, done func(error)) {
	replica, err := s.markedReplica(topic, index, m)
	if err != nil {
		done(err)
		return
	}
	if topic == metadata.OffsetsTopic {
		s.groups.CompleteTransaction(index, m, version, done)
		return
	}
	now := time.Now()
	at, err := replica.AppendMarker(m, version, partition.AnyEpoch, now)
	if err != nil || at.Acknowledged {
		done(err)
		return
	}
	replica.Await(at.EndOffset, partition.AcksAll, at.LeaderEpoch, now, transactions.CommitTimeout, done)
}

// markedReplica, as Kafka does, calls every partition unknown of which this broker has no replica online.
func (s *Server) markedReplica(name string, index int32, m batch.Marker) (*partition.Partition, error) {
	topic := s.image().TopicByName(name)
	if topic == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	switch replica, err := s.replicas.Find(topic, index); {
	case err != nil:
		return nil, kerr.UnknownTopicOrPartition
	case m.ProducerID < 0 || m.ProducerEpoch < 0:
		return nil, fmt.Errorf("a marker needs a producer id and epoch: %w", kerr.InvalidRequest)
	case isInternal(name) && name != metadata.OffsetsTopic:
		return nil, fmt.Errorf("%s is part of no transaction: %w", name, kerr.InvalidTopicException)
	default:
		return replica, nil
	}
}
