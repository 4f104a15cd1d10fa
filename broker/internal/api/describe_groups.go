package api

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

var groupOperations = []kmsg.ACLOperation{
	kmsg.ACLOperationRead, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribe,
	kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
}

func (s *Server) describeGroups(call *rpc.Call, req *kmsg.DescribeGroupsRequest) {
	ids := slices.DeleteFunc(req.Groups, asked[string]{}.tooOften())
	resp := &kmsg.DescribeGroupsResponse{Groups: make([]kmsg.DescribeGroupsResponseGroup, len(ids))}
	coordinator.Gather(len(ids), func(i int, done func()) {
		reply := func(d group.Description, err error) {
			resp.Groups[i] = describedGroup(ids[i], d, err, req.Version)
			if req.IncludeAuthorizedOperations && resp.Groups[i].ErrorCode == 0 {
				resp.Groups[i].AuthorizedOperations =
					s.authorizedOperations(call, groupOperations, kmsg.ACLResourceTypeGroup, ids[i])
			}
			done()
		}
		if !s.allowedOnGroup(call, kmsg.ACLOperationDescribe, ids[i]) {
			reply(group.Description{}, kerr.GroupAuthorizationFailed)
			return
		}
		s.groups.Describe(ids[i], reply)
	}, func() { call.Reply(resp) })
}

func describedGroup(id string, d group.Description, err error, version int16) kmsg.DescribeGroupsResponseGroup {
	g := kmsg.NewDescribeGroupsResponseGroup()
	g.Group, g.State, g.ProtocolType, g.Protocol, g.Members = id, d.State, d.ProtocolType, d.Protocol, d.Members
	if errors.Is(err, kerr.GroupIDNotFound) {
		g.State = "Dead"
		if version < 6 {
			return g // the state alone says so
		}
		g.ErrorMessage = message(err)
	}
	g.ErrorCode = wire.ErrorCode(err)
	return g
}
