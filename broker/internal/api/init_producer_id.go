package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// producerIDTimeout bounds the wait for a new block of ids. The client asks again afterwards.
const producerIDTimeout = 5 * time.Second

func (s *Server) initProducerID(call *rpc.Call, req *kmsg.InitProducerIDRequest) {
	response := func(p txn.Producer, err error) kmsg.Response {
		if err != nil {
			p = txn.NoProducer
		}
		return &kmsg.InitProducerIDResponse{
			ErrorCode: fencingCode(err, req.Version >= 4), ProducerID: p.ID, ProducerEpoch: p.Epoch,
		}
	}
	was := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	switch err := s.authorizeProducer(call, req.TransactionalID); {
	case err != nil:
		call.Reply(response(was, err))
	case (was.ID == -1) != (was.Epoch == -1):
		call.Reply(response(was, kerr.InvalidRequest))
	case req.TransactionalID != nil:
		s.transactions.Init(*req.TransactionalID, was, req.TransactionTimeoutMillis, func(p txn.Producer, err error) {
			call.Reply(response(p, err))
		})
	default:
		s.background(call, func(ctx context.Context) kmsg.Response {
			ctx, cancel := context.WithTimeout(ctx, producerIDTimeout)
			defer cancel()
			id, err := s.controller.NextProducerID(ctx)
			if err != nil {
				err = kerr.CoordinatorLoadInProgress
			}
			return response(txn.Producer{ID: id}, err)
		})
	}
}

func (s *Server) authorizeProducer(call *rpc.Call, transactionalID *string) error {
	if transactionalID != nil {
		return s.authorizeTransaction(call, kmsg.ACLOperationWrite, *transactionalID)
	}
	if !s.mayWriteSomeTopic(call) {
		return kerr.ClusterAuthorizationFailed
	}
	return nil
}
