package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/rpc"
)

const (
	endpointsOfBrokers     = 1
	endpointsOfControllers = 2
)

func (s *Server) describeCluster(call *rpc.Call, req *kmsg.DescribeClusterRequest) {
	resp := kmsg.NewPtrDescribeClusterResponse()
	defer call.Reply(resp)
	if req.EndpointType != endpointsOfBrokers {
		resp.ErrorCode, resp.ErrorMessage = kerr.UnsupportedEndpointType.Code, new("this is a broker's listener")
		if req.EndpointType == endpointsOfControllers {
			resp.ErrorCode = kerr.MismatchedEndpointType.Code
		}
		return
	}

	image := s.image()
	resp.ClusterID, resp.ControllerID = image.ClusterID(), s.nominalController(call, image)
	for b := range image.Brokers() {
		if at, ok := address(b, call); ok && (!b.Fenced || req.IncludeFencedBrokers) {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: at.NodeID, Host: at.Host, Port: at.Port, Rack: at.Rack, IsFenced: b.Fenced,
			})
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = s.authorizedOnCluster(call)
	}
}
