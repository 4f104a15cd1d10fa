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

type describedUser = kmsg.DescribeUserSCRAMCredentialsResponseResult

func (s *Server) describeScramCredentials(call *rpc.Call, req *kmsg.DescribeUserSCRAMCredentialsRequest) {
	if err := s.authorizeCluster(call, kmsg.ACLOperationDescribe); err != nil {
		call.Reply(&kmsg.DescribeUserSCRAMCredentialsResponse{
			ErrorCode: wire.ErrorCode(err),
			Results:   slices.Repeat([]describedUser{{ErrorCode: wire.ErrorCode(err)}}, len(req.Users)),
		})
		return
	}
	s.background(call, func(context.Context) kmsg.Response {
		resp, image := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse(), s.image()
		if len(req.Users) == 0 {
			for user := range image.ScramUsers() {
				resp.Results = append(resp.Results, describeUser(user.Name, user))
			}
		}
		answeredAt := map[string]int{}
		for _, wanted := range req.Users {
			if at, repeated := answeredAt[wanted.Name]; repeated {
				resp.Results[at] = describedUser{User: wanted.Name, ErrorCode: kerr.DuplicateResource.Code}
				continue
			}
			answeredAt[wanted.Name] = len(resp.Results)
			resp.Results = append(resp.Results, describeUser(wanted.Name, image.ScramUser(wanted.Name)))
		}
		return resp
	})
}

func describeUser(name string, user *metadata.ScramUser) describedUser {
	if user == nil {
		return describedUser{User: name, ErrorCode: kerr.ResourceNotFound.Code}
	}
	out := describedUser{User: name}
	for _, c := range user.Credentials {
		out.CredentialInfos = append(out.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
			Mechanism: int8(c.Mechanism), Iterations: c.Iterations,
		})
	}
	return out
}

func (s *Server) alterScramCredentials(call *rpc.Call, req *kmsg.AlterUserSCRAMCredentialsRequest) {
	s.forwardForCluster(call, kmsg.ACLOperationAlter, defaultForwardTimeoutMs, func(err error) kmsg.Response {
		var names []string
		for _, deletion := range req.Deletions {
			names = append(names, deletion.Name)
		}
		for _, upsertion := range req.Upsertions {
			names = append(names, upsertion.Name)
		}
		slices.Sort(names)
		resp := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
		for _, name := range slices.Compact(names) {
			resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{
				User: name, ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err),
			})
		}
		return resp
	})
}
