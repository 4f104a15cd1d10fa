package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// The kinds of coordinator.
const (
	coordinatorOfGroup       = 0
	coordinatorOfTransaction = 1
)

func (s *Server) findCoordinator(call *rpc.Call, req *kmsg.FindCoordinatorRequest) {
	s.background(call, func(ctx context.Context) kmsg.Response {
		image := s.image() // as in Kafka, the request that creates the topic finds no coordinator yet
		keys := req.CoordinatorKeys
		if req.Version < 4 {
			keys = []string{req.CoordinatorKey}
		}
		resp, missing := kmsg.NewPtrFindCoordinatorResponse(), ""
		for _, key := range keys {
			at := kmsg.MetadataResponseBroker{NodeID: -1, Port: -1}
			name, err := s.coordinatorTopic(call, req.CoordinatorType, key)
			if topic := image.TopicByName(name); topic != nil {
				leader := topic.Partition(coordinator.PartitionFor(key, topic.NumPartitions())).Leader
				if found, live := reach(image.Broker(leader), call); live {
					at = found
				}
			} else if err == nil {
				missing = name
			}
			if err == nil && at.NodeID == -1 {
				err = kerr.CoordinatorNotAvailable
			}
			resp.ErrorCode, resp.ErrorMessage = wire.ErrorCode(err), message(err)
			resp.NodeID, resp.Host, resp.Port = at.NodeID, at.Host, at.Port
			resp.Coordinators = append(resp.Coordinators, kmsg.FindCoordinatorResponseCoordinator{
				Key: key, NodeID: at.NodeID, Host: at.Host, Port: at.Port,
				ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage,
			})
		}
		if missing != "" {
			s.autoCreate(ctx, call, missing)
		}
		return resp
	})
}

// coordinatorTopic names the topic that holds a key, if the caller may look for it.
func (s *Server) coordinatorTopic(call *rpc.Call, kind int8, key string) (string, error) {
	switch kind {
	case coordinatorOfGroup:
		if !s.allowedOnGroup(call, kmsg.ACLOperationDescribe, key) {
			return "", kerr.GroupAuthorizationFailed
		}
		return metadata.OffsetsTopic, nil
	case coordinatorOfTransaction:
		if err := s.authorizeTransaction(call, kmsg.ACLOperationDescribe, key); err != nil {
			return "", err
		}
		return metadata.TransactionsTopic, nil
	}
	// Not retriable, so that such a client fails at once with the reason instead of waiting.
	return "", fmt.Errorf("this cluster has no share groups: %w", kerr.InvalidRequest)
}
