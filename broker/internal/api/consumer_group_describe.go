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

func (s *Server) consumerGroupDescribe(call *rpc.Call, req *kmsg.ConsumerGroupDescribeRequest) {
	ids := slices.DeleteFunc(req.Groups, asked[string]{}.tooOften())
	resp := &kmsg.ConsumerGroupDescribeResponse{Groups: make([]group.ConsumerDescription, len(ids))}
	coordinator.Gather(len(ids), func(i int, done func()) {
		reply := func(d group.ConsumerDescription, err error) {
			if s.hasHiddenTopic(call, d) {
				d, err = group.ConsumerDescription{}, wire.Refusal(kerr.TopicAuthorizationFailed,
					"the group reads a topic that this user may not describe")
			}
			d.Default()
			d.Group, d.ErrorCode, d.ErrorMessage = ids[i], wire.ErrorCode(err), message(err)
			if req.IncludeAuthorizedOperations && err == nil {
				d.AuthorizedOperations =
					s.authorizedOperations(call, groupOperations, kmsg.ACLResourceTypeGroup, ids[i])
			}
			resp.Groups[i] = d
			done()
		}
		if !s.allowedOnGroup(call, kmsg.ACLOperationDescribe, ids[i]) {
			reply(group.ConsumerDescription{}, kerr.GroupAuthorizationFailed)
			return
		}
		s.groups.DescribeConsumers(ids[i], reply)
	}, func() { call.Reply(resp) })
}

func (s *Server) hasHiddenTopic(call *rpc.Call, d group.ConsumerDescription) bool {
	seen := asked[string]{}
	for _, m := range d.Members {
		for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
			if !seen.again(t.Topic) && !s.allowedOnTopic(call, kmsg.ACLOperationDescribe, t.Topic) {
				return true
			}
		}
	}
	return false
}
