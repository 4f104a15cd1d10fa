package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (s *Server) listPartitionReassignments(call *rpc.Call, req *kmsg.ListPartitionReassignmentsRequest) {
	timeoutMs := max(req.TimeoutMillis, 1) // Kafka answers this one even if it is given no time
	s.forwardForCluster(call, kmsg.ACLOperationDescribe, timeoutMs, func(err error) kmsg.Response {
		resp := kmsg.NewPtrListPartitionReassignmentsResponse()
		resp.ErrorCode, resp.ErrorMessage = wire.ErrorCode(err), message(err)
		for _, topic := range req.Topics {
			out := kmsg.ListPartitionReassignmentsResponseTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				out.Partitions = append(out.Partitions,
					kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: index})
			}
			resp.Topics = append(resp.Topics, out)
		}
		return resp
	})
}
