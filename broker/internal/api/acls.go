package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// errNoACLs is what consoles ask for, to learn that there is nothing to show.
var errNoACLs = wire.Refusal(kerr.SecurityDisabled,
	"ACLs are off, so every client may do everything; set authorizer.class.name on every broker and controller")

func (s *Server) authorizeACLs(call *rpc.Call, op kmsg.ACLOperation) error {
	err := s.authorizeCluster(call, op)
	if err == nil && !s.config.Authorization.Enabled {
		return errNoACLs
	}
	return err
}

func (s *Server) describeACLs(call *rpc.Call, req *kmsg.DescribeACLsRequest) {
	filter := &metadata.ACLFilter{
		ResourceType: req.ResourceType, ResourcePatternType: req.ResourcePatternType, ResourceName: req.ResourceName,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	}
	err := s.authorizeACLs(call, kmsg.ACLOperationDescribe)
	if err == nil {
		err = filter.Check()
	}
	if err != nil {
		call.Reply(&kmsg.DescribeACLsResponse{ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err)})
		return
	}
	s.background(call, func(context.Context) kmsg.Response {
		resp := kmsg.NewPtrDescribeACLsResponse()
		var previous metadata.ACL
		for acl := range s.image().FindACLs(filter) {
			if acl.Resource != previous.Resource || acl.Pattern != previous.Pattern || acl.Name != previous.Name {
				resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
					ResourceType: acl.Resource, ResourcePatternType: acl.Pattern, ResourceName: acl.Name,
				})
			}
			last := &resp.Resources[len(resp.Resources)-1]
			last.ACLs = append(last.ACLs, kmsg.DescribeACLsResponseResourceACL{
				Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
			})
			previous = acl
		}
		return resp
	})
}

func (s *Server) createACLs(call *rpc.Call, req *kmsg.CreateACLsRequest) {
	s.alterACLs(call, func(err error) kmsg.Response {
		result := kmsg.CreateACLsResponseResult{ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err)}
		return &kmsg.CreateACLsResponse{
			Results: slices.Repeat([]kmsg.CreateACLsResponseResult{result}, len(req.Creations)),
		}
	})
}

func (s *Server) deleteACLs(call *rpc.Call, req *kmsg.DeleteACLsRequest) {
	s.alterACLs(call, func(err error) kmsg.Response {
		result := kmsg.DeleteACLsResponseResult{ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err)}
		return &kmsg.DeleteACLsResponse{
			Results: slices.Repeat([]kmsg.DeleteACLsResponseResult{result}, len(req.Filters)),
		}
	})
}

func (s *Server) alterACLs(call *rpc.Call, refuse func(error) kmsg.Response) {
	if err := s.authorizeACLs(call, kmsg.ACLOperationAlter); err != nil {
		call.Reply(refuse(err))
		return
	}
	s.forward(call, defaultForwardTimeoutMs, func(err error) kmsg.Response {
		if wire.ErrorCode(err) == kerr.SecurityDisabled.Code {
			err = wire.Refusal(kerr.SecurityDisabled, "the controllers lack authorizer.class.name; set it there too")
		}
		return refuse(err)
	})
}
