package api

import (
	"cmp"
	"errors"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (s *Server) joinGroup(call *rpc.Call, req *kmsg.JoinGroupRequest) {
	memberID := req.MemberID
	reply := func(joined group.Joined, err error) {
		resp := kmsg.NewPtrJoinGroupResponse()
		resp.ErrorCode, resp.MemberID = wire.ErrorCode(err), cmp.Or(joined.MemberID, memberID)
		if errors.Is(err, kerr.GroupMaxSizeReached) || errors.Is(err, kerr.NotCoordinator) ||
			errors.Is(err, kerr.GroupAuthorizationFailed) {
			resp.MemberID = "" // as Kafka answers
		}
		if err == nil {
			resp.Generation, resp.LeaderID, resp.Members = joined.Generation, joined.LeaderID, joined.Members
			resp.ProtocolType, resp.Protocol = &joined.ProtocolType, &joined.Protocol
			resp.SkipAssignment = joined.SkipAssignment
		}
		call.Reply(resp)
	}
	if !s.allowedOnGroup(call, kmsg.ACLOperationRead, req.Group) {
		reply(group.Joined{}, kerr.GroupAuthorizationFailed)
		return
	}
	s.groups.Join(req, group.Client{ID: call.ClientID, Host: clientHost(call.Session.RemoteAddr)}, reply)
	call.Release() // a join may be parked for minutes
}

// clientHost is an address the way Java prints it, which is what Kafka's tools show and parse.
func clientHost(addr net.Addr) string {
	host, _, _ := net.SplitHostPort(addr.String())
	return "/" + host
}
