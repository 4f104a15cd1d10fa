package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// describeProducers answers for any replica, so that an operator can compare them.
func (s *Server) describeProducers(call *rpc.Call, req *kmsg.DescribeProducersRequest) {
	s.background(call, func(context.Context) kmsg.Response { // a partition may have many thousands
		resp := kmsg.NewPtrDescribeProducersResponse()
		for _, topic := range distinct(req.Topics,
			func(t *kmsg.DescribeProducersRequestTopic) (string, *[]int32) { return t.Topic, &t.Partitions },
			func(index *int32) int32 { return *index },
		) {
			out := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				active, err := s.activeProducers(call, topic.Topic, index)
				result := kmsg.DescribeProducersResponseTopicPartition{
					Partition: index, ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err),
				}
				for _, a := range active {
					result.ActiveProducers = append(result.ActiveProducers,
						kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
							ProducerID: a.ID, ProducerEpoch: int32(a.Epoch), LastSequence: a.LastSequence,
							LastTimestamp: a.LastTimestamp, CoordinatorEpoch: a.CoordinatorEpoch,
							CurrentTxnStartOffset: a.FirstOffset,
						})
				}
				out.Partitions = append(out.Partitions, result)
			}
			resp.Topics = append(resp.Topics, out)
		}
		return resp
	})
}

func (s *Server) activeProducers(call *rpc.Call, topic string, index int32) ([]producer.Active, error) {
	if metadata.ValidateTopicName(topic) != nil {
		return nil, kerr.InvalidTopicException
	}
	replica, err := s.replicaFor(call, kmsg.ACLOperationRead, topicRef{name: topic}, index)
	if err != nil {
		return nil, err
	}
	return replica.Producers()
}
