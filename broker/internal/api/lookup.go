package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/fetch"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// topicRef is how a request names a topic: by id in the newer versions of some APIs, else by name.
type topicRef struct {
	name string
	id   [16]byte
	byID bool
}

func (ref topicRef) in(image *metadata.Image) *metadata.Topic {
	if ref.byID {
		return image.TopicByID(ref.id)
	}
	return image.TopicByName(ref.name)
}

// topicFor returns a topic on which the caller may perform op. A caller without that right does not
// learn whether a name exists.
func (s *Server) topicFor(
	call *rpc.Call, op kmsg.ACLOperation, image *metadata.Image, ref topicRef,
) (*metadata.Topic, error) {
	topic := ref.in(image)
	switch {
	case topic != nil:
		ref.name = topic.Name
	case ref.byID:
		return nil, kerr.UnknownTopicID
	}
	switch {
	case !s.allowedOnTopic(call, op, ref.name):
		return nil, kerr.TopicAuthorizationFailed
	case topic == nil:
		return nil, kerr.UnknownTopicOrPartition
	}
	return topic, nil
}

// replicaFor is topicFor, and then this broker's replica of one of the topic's partitions.
func (s *Server) replicaFor(
	call *rpc.Call, op kmsg.ACLOperation, ref topicRef, index int32,
) (*partition.Partition, error) {
	topic, err := s.topicFor(call, op, s.image(), ref)
	if err != nil {
		return nil, err
	}
	return s.replicas.Find(topic, index)
}

// describedReplica is replicaFor for the APIs that ask for offsets. Unlike Fetch, they take only -1 to mean that
// the caller knows no leader epoch. A node may ask any partition where an epoch ends.
func (s *Server) describedReplica(
	call *rpc.Call, topic string, index, leaderEpoch int32,
) (*partition.Partition, error) {
	var replica *partition.Partition
	var err error
	if call.Request.Key() != kmsg.OffsetForLeaderEpoch.Int16() ||
		!s.permittedOnCluster(call, kmsg.ACLOperationClusterAction) {
		replica, err = s.replicaFor(call, kmsg.ACLOperationDescribe, topicRef{name: topic}, index)
	} else if known := s.image().TopicByName(topic); known != nil {
		replica, err = s.replicas.Find(known, index)
	} else {
		err = kerr.UnknownTopicOrPartition
	}
	if err == nil && leaderEpoch < partition.AnyEpoch {
		return nil, kerr.FencedLeaderEpoch
	}
	return replica, err
}

// currentLeader returns the newest leader that this broker has heard of, at its address on the
// caller's listener (KIP-951).
func (s *Server) currentLeader(call *rpc.Call, ref topicRef, index int32) (fetch.Leader, bool) {
	image := s.replicas.Newest()
	topic := ref.in(image)
	if topic == nil || topic.Partition(index) == nil {
		return fetch.Leader{}, false
	}
	state := topic.Partition(index)
	at, ok := reach(image.Broker(state.Leader), call)
	return fetch.Leader{Epoch: state.LeaderEpoch, Broker: kmsg.FetchResponseBroker(at)}, ok
}

// reach returns the address of a live broker on the listener that the call came in on.
func reach(b *metadata.Broker, call *rpc.Call) (kmsg.MetadataResponseBroker, bool) {
	if b == nil || b.Fenced {
		return kmsg.MetadataResponseBroker{}, false
	}
	return address(b, call)
}

func address(b *metadata.Broker, call *rpc.Call) (kmsg.MetadataResponseBroker, bool) {
	endpoint, ok := b.Endpoint(call.Session.Listener)
	at := kmsg.MetadataResponseBroker{NodeID: b.ID, Host: endpoint.Host, Port: endpoint.Port}
	if b.Rack != "" {
		at.Rack = &b.Rack
	}
	return at, ok
}

// message is the text to send beside an error's code, or nil if there is nothing to add to the code.
func message(err error) *string {
	if code, ok := errors.AsType[*kerr.Error](err); err == nil || ok && error(code) == err { //nolint:errorlint // is it bare?
		return nil
	}
	return new(err.Error())
}
