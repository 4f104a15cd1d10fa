package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (s *Server) deleteTopics(call *rpc.Call, req *kmsg.DeleteTopicsRequest) {
	s.background(call, func(ctx context.Context) kmsg.Response {
		topics := slices.Clone(req.Topics)
		for _, name := range req.TopicNames {
			topics = append(topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
		}
		if err := s.checkDeletionEnabled(req.Version); err != nil {
			return deleteTopicsFailed(err, topics...)
		}
		var denied []kmsg.DeleteTopicsResponseTopic
		if !s.permittedOnCluster(call, kmsg.ACLOperationDelete) {
			topics, denied = s.screenDeletions(call, topics)
		}
		resp := kmsg.NewPtrDeleteTopicsResponse()
		if len(topics) > 0 || len(denied) == 0 {
			resp = s.forwardDeleteTopics(ctx, call, req, topics)
		}
		resp.Topics = append(resp.Topics, denied...)
		return resp
	})
}

// checkDeletionEnabled applies this broker's delete.topic.enable: an operator who turns it off in the
// broker's file must not find that only the controller's counts.
func (s *Server) checkDeletionEnabled(version int16) error {
	switch {
	case s.config.DeleteTopicEnable:
		return nil
	case version < 3:
		return kerr.InvalidRequest
	}
	return kerr.TopicDeletionDisabled
}

// screenDeletions answers for the topics that the caller may not delete. One who may not describe a topic learns
// neither whether its name exists, nor the name behind its id.
func (s *Server) screenDeletions(
	call *rpc.Call, topics []kmsg.DeleteTopicsRequestTopic,
) (passed []kmsg.DeleteTopicsRequestTopic, denied []kmsg.DeleteTopicsResponseTopic) {
	image, deniedAt := s.image(), map[topicRef]int{}
	for _, topic := range topics {
		ref := topicRef{id: topic.TopicID, byID: topic.Topic == nil}
		if !ref.byID {
			ref.name = *topic.Topic
		}
		asGiven := ref
		if at, repeated := deniedAt[asGiven]; repeated {
			denied[at] = deleteTopicsFailed(errRepeatedTopic, topic).Topics[0]
			continue
		}
		_, err := s.topicFor(call, kmsg.ACLOperationDelete, image, ref)
		known := ref.in(image)
		if known != nil {
			ref.name = known.Name
		}
		visible := s.permitted(call, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, ref.name)
		switch deletable := wire.ErrorCode(err) != kerr.TopicAuthorizationFailed.Code; {
		case ref.byID == (ref.id == [16]byte{}):
			err = wire.Refusal(kerr.InvalidRequest, "give either the topic's name or its id")
		case ref.byID && known == nil: // the controller may know it, so it must not be asked
		case ref.byID && deletable, deletable && visible:
			passed = append(passed, topic)
			continue
		case known == nil && visible:
			err = kerr.UnknownTopicOrPartition
		case visible:
			topic.Topic = &ref.name
		default:
			err = kerr.TopicAuthorizationFailed
		}
		deniedAt[asGiven] = len(denied)
		denied = append(denied, deleteTopicsFailed(err, topic).Topics...)
	}
	return passed, denied
}

func (s *Server) forwardDeleteTopics(
	ctx context.Context, call *rpc.Call, req *kmsg.DeleteTopicsRequest, topics []kmsg.DeleteTopicsRequestTopic,
) *kmsg.DeleteTopicsResponse {
	part := &kmsg.DeleteTopicsRequest{Version: req.Version, TimeoutMillis: req.TimeoutMillis, Topics: topics}
	for _, topic := range topics {
		if topic.Topic != nil { // the version decides which of the two lists is sent
			part.TopicNames = append(part.TopicNames, *topic.Topic)
		}
	}
	resp, err := s.askController(ctx, call, part, req.TimeoutMillis)
	if err != nil {
		return deleteTopicsFailed(err, topics...)
	}
	deleted, _ := resp.(*kmsg.DeleteTopicsResponse) // the request's ResponseKind
	return deleted
}

func deleteTopicsFailed(err error, topics ...kmsg.DeleteTopicsRequestTopic) *kmsg.DeleteTopicsResponse {
	resp := kmsg.NewPtrDeleteTopicsResponse()
	for _, topic := range topics {
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{
			Topic: topic.Topic, TopicID: topic.TopicID, ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err),
		})
	}
	return resp
}
