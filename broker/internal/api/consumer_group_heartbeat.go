package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (s *Server) consumerGroupHeartbeat(call *rpc.Call, req *kmsg.ConsumerGroupHeartbeatRequest) {
	reply := func(standing group.Standing, err error) {
		resp := &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err)}
		if err == nil {
			resp.MemberID, resp.MemberEpoch, resp.Assignment = &standing.MemberID, standing.Epoch, standing.Assignment
			resp.HeartbeatIntervalMillis = int32(standing.Interval.Milliseconds())
		}
		if standing.Lookup != nil {
			s.groups.Resolve(*standing.Lookup, s.topicFilter(call))
		}
		call.Reply(resp)
	}
	hidden := func(topic string) bool { return !s.allowedOnTopic(call, kmsg.ACLOperationDescribe, topic) }
	client := group.Client{ID: call.ClientID, Host: clientHost(call.Session.RemoteAddr)}
	switch regex := req.SubscribedTopicRegex; {
	case !s.allowedOnGroup(call, kmsg.ACLOperationRead, req.Group):
		reply(group.Standing{}, kerr.GroupAuthorizationFailed)
	case slices.ContainsFunc(req.SubscribedTopicNames, hidden):
		reply(group.Standing{}, kerr.TopicAuthorizationFailed)
	case regex == nil || *regex == "" || req.MemberEpoch < 0:
		s.groups.ConsumerHeartbeat(req, client, reply)
	default:
		s.working.Go(func() {
			if err := coordinator.CheckRegex(*regex); err != nil {
				reply(group.Standing{}, err)
				return
			}
			s.groups.ConsumerHeartbeat(req, client, reply)
		})
	}
}

// topicFilter tells which topics the caller may describe, also after the call has been answered.
func (s *Server) topicFilter(call *rpc.Call) func(topic string) bool {
	describe := action(call, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, "")
	describe.Quiet = true
	return func(topic string) bool {
		describe.Name = topic
		return s.authorizer.Allows(describe)
	}
}
