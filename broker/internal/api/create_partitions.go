package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (s *Server) createPartitions(call *rpc.Call, req *kmsg.CreatePartitionsRequest) {
	s.background(call, func(ctx context.Context) kmsg.Response {
		resp := kmsg.NewPtrCreatePartitionsResponse()
		refuse := func(topic string, err error) {
			resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{
				Topic: topic, ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err),
			})
		}
		req.Topics = screenTopics(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic },
			func(topic string) bool { return s.allowedOnTopic(call, kmsg.ACLOperationAlter, topic) }, refuse)
		if len(req.Topics) == 0 && len(resp.Topics) > 0 {
			return resp
		}
		decided, err := s.askController(ctx, call, req, req.TimeoutMillis)
		if grown, ok := decided.(*kmsg.CreatePartitionsResponse); ok {
			resp.Topics = append(resp.Topics, grown.Topics...)
			return resp
		}
		for _, topic := range req.Topics {
			refuse(topic.Topic, err)
		}
		return resp
	})
}
