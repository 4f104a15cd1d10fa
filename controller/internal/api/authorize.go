package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

var errNotANode = errors.New("its principal may not act as a node of the cluster; add it to super.users")

// Gate keeps the callers that lack the right away from the core.
type Gate struct {
	Authorizer auth.Authorizer // nil if ACLs are off
	// Loaded reports whether a denial follows from the ACLs. Until then it may be lifted at any moment.
	Loaded func() bool
}

// guard returns a handler that calls handle only for those who may use the API.
func (g Gate) guard(key int16, handle func(*rpc.Call)) func(*rpc.Call) {
	if g.Authorizer == nil {
		return handle
	}
	op := kmsg.ACLOperationClusterAction
	switch key {
	case kmsg.DescribeQuorum.Int16():
		op = kmsg.ACLOperationDescribe
	case kmsg.DescribeCluster.Int16():
		op = kmsg.ACLOperationAlter // as in Kafka, and unlike on a broker
	}
	return func(call *rpc.Call) {
		loaded := g.Loaded()
		if g.Authorizer.Allows(auth.Action{
			Principal: call.Session.Principal, From: call.Session.RemoteAddr,
			Operation: op, Resource: kmsg.ACLResourceTypeCluster, Name: auth.ClusterName,
		}) {
			handle(call)
		} else if resp := denial(call.Request); resp != nil && loaded {
			call.Reply(resp)
		} else {
			call.Disconnect(errNotANode) // a node dials again
		}
	}
}

// denial is nil for a response that has no room for an error.
func denial(req kmsg.Request) kmsg.Response {
	resp, code := req.ResponseKind(), kerr.ClusterAuthorizationFailed.Code
	switch r := resp.(type) {
	case *kmsg.BrokerRegistrationResponse:
		r.ErrorCode = code
	case *kmsg.BrokerHeartbeatResponse:
		r.ErrorCode = code
	case *kmsg.AlterPartitionResponse:
		r.ErrorCode = code
	case *kmsg.AllocateProducerIDsResponse:
		r.ErrorCode = code
	case *kmsg.EnvelopeResponse:
		r.ErrorCode = code
	case *kmsg.DescribeQuorumResponse:
		r.ErrorCode = code
	case *kmsg.DescribeClusterResponse:
		r.ErrorCode = code
	case *wire.ReplicaReportResponse:
		r.ErrorCode = code
	default:
		return nil
	}
	return resp
}
