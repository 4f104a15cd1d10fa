package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (s *Server) createTopics(call *rpc.Call, req *kmsg.CreateTopicsRequest) {
	s.background(call, func(ctx context.Context) kmsg.Response {
		var denied []kmsg.CreateTopicsResponseTopic
		req.Topics = screenTopics(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic },
			func(topic string) bool { return s.mayCreate(call, topic) },
			func(topic string, err error) { denied = append(denied, uncreatedTopic(topic, err)) })
		resp := kmsg.NewPtrCreateTopicsResponse()
		if len(req.Topics) > 0 || len(denied) == 0 {
			resp = s.forwardCreateTopics(ctx, call, req)
		}
		for i, topic := range resp.Topics {
			if topic.ErrorCode == 0 &&
				!s.permitted(call, kmsg.ACLOperationDescribeConfigs, kmsg.ACLResourceTypeTopic, topic.Topic) {
				bare := uncreatedTopic(topic.Topic, nil)
				bare.TopicID, bare.ConfigErrorCode = topic.TopicID, kerr.TopicAuthorizationFailed.Code
				resp.Topics[i] = bare
			}
		}
		resp.Topics = append(resp.Topics, denied...)
		return resp
	})
}

// forwardCreateTopics fills in the defaults that this broker's own configuration sets. Any others are
// the controller's.
func (s *Server) forwardCreateTopics(
	ctx context.Context, call *rpc.Call, req *kmsg.CreateTopicsRequest,
) *kmsg.CreateTopicsResponse {
	for i := range req.Topics {
		topic := &req.Topics[i]
		if len(topic.ReplicaAssignment) > 0 || metadata.IsInternal(topic.Topic) {
			continue
		}
		if topic.NumPartitions == -1 && s.config.IsSet("num.partitions") {
			topic.NumPartitions = s.config.NumPartitions
		}
		if topic.ReplicationFactor == -1 && s.config.IsSet("default.replication.factor") {
			topic.ReplicationFactor = s.config.DefaultReplicationFactor
		}
	}
	resp, err := s.askController(ctx, call, req, req.TimeoutMillis)
	if err != nil {
		return createTopicsFailed(req, err)
	}
	created, _ := resp.(*kmsg.CreateTopicsResponse) // the request's ResponseKind
	for i := range created.Topics {
		if topic := &created.Topics[i]; topic.ErrorCode == 0 {
			topic.Configs = s.effectiveConfigs(topic.Configs)
		}
	}
	return created
}

// effectiveConfigs adds the defaults to a new topic's own settings. They are the broker's, so the
// controller does not know them.
func (s *Server) effectiveConfigs(
	own []kmsg.CreateTopicsResponseTopicConfig,
) (all []kmsg.CreateTopicsResponseTopicConfig) {
	overrides := map[string]string{}
	for _, setting := range own {
		if setting.Value != nil {
			overrides[setting.Name] = *setting.Value
		}
	}
	for _, entry := range s.replicas.Config().DescribeTopic(overrides) {
		all = append(all, kmsg.CreateTopicsResponseTopicConfig{
			Name: entry.Name, Value: entry.Value, Source: int8(entry.Source), IsSensitive: entry.Sensitive,
		})
	}
	return all
}

func createTopicsFailed(req *kmsg.CreateTopicsRequest, err error) *kmsg.CreateTopicsResponse {
	resp := kmsg.NewPtrCreateTopicsResponse()
	for _, topic := range req.Topics {
		resp.Topics = append(resp.Topics, uncreatedTopic(topic.Topic, err))
	}
	return resp
}

func uncreatedTopic(name string, err error) kmsg.CreateTopicsResponseTopic {
	out := kmsg.NewCreateTopicsResponseTopic()
	out.Topic, out.ErrorCode, out.ErrorMessage = name, wire.ErrorCode(err), message(err)
	out.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
	return out
}
