package api

import (
	"context"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
)

const (
	// autoCreateTimeout is how long a request waits for the topics that it causes to be created. It gets
	// Kafka's error all the same, but the client's first retry succeeds.
	autoCreateTimeout = 2 * time.Second
)

func isInternal(topic string) bool { return metadata.IsInternal(topic) }

// createMissing creates those of the named topics that do not exist and that the caller may create.
func (s *Server) createMissing(ctx context.Context, call *rpc.Call, refs []topicRef) {
	var names []string
	for _, ref := range refs {
		if !ref.byID && ref.in(s.image()) == nil && metadata.ValidateTopicName(ref.name) == nil &&
			s.permitted(call, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, ref.name) &&
			s.mayCreate(call, ref.name) {
			names = append(names, ref.name)
		}
	}
	if len(names) > 0 {
		s.autoCreate(ctx, call, names...)
	}
}

func (s *Server) mayCreate(call *rpc.Call, topic string) bool {
	return s.permittedOnCluster(call, kmsg.ACLOperationCreate) ||
		s.allowedOnTopic(call, kmsg.ACLOperationCreate, topic)
}

// autoCreate returns once this broker's image has the topics, or creating them has failed. The reply
// that the client is waiting for has no room for the cause, so it is logged.
func (s *Server) autoCreate(ctx context.Context, call *rpc.Call, names ...string) {
	if len(names) == 1 && isInternal(names[0]) {
		call = nil // the broker needs the topic, and a client that uses a coordinator need not be allowed to create it
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.TimeoutMillis = 7, int32(autoCreateTimeout.Milliseconds())
	for _, name := range names {
		req.Topics = append(req.Topics, s.autoTopic(name))
	}
	for _, topic := range s.forwardCreateTopics(ctx, call, req).Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil && topic.ErrorCode != kerr.TopicAlreadyExists.Code {
			cause := err.Error()
			if topic.ErrorMessage != nil {
				cause = *topic.ErrorMessage
			}
			s.autoCreateWarning.Do(func() {
				s.logger.Warn("cannot create a topic on first use", "topic", topic.Topic, "cause", cause)
			})
		}
	}
}

func (s *Server) autoTopic(name string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	switch name {
	case metadata.TransactionsTopic:
		cfg := s.config.Transactions
		topic.NumPartitions, topic.ReplicationFactor = cfg.Partitions, cfg.ReplicationFactor
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "cleanup.policy", Value: new("compact")},
			{Name: "compression.type", Value: new("uncompressed")},
			{Name: "min.insync.replicas", Value: new(strconv.Itoa(int(cfg.MinISR)))},
			{Name: "segment.bytes", Value: new(strconv.FormatInt(cfg.SegmentBytes, 10))},
			{Name: "unclean.leader.election.enable", Value: new("false")},
		}
	case metadata.OffsetsTopic:
		topic.NumPartitions = s.config.OffsetsTopicPartitions
		topic.ReplicationFactor = s.config.OffsetsTopicReplicationFactor
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "cleanup.policy", Value: new("compact")},
			{Name: "compression.type", Value: new("producer")},
			{Name: "segment.bytes", Value: new(strconv.FormatInt(s.config.OffsetsTopicSegmentBytes, 10))},
		}
	}
	return topic
}
