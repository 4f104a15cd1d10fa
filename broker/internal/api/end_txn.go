package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/rpc"
)

func (s *Server) endTxn(call *rpc.Call, req *kmsg.EndTxnRequest) {
	reply := func(next txn.Producer, err error) {
		if err != nil {
			next = txn.NoProducer
		}
		call.Reply(&kmsg.EndTxnResponse{
			ErrorCode: fencingCode(err, req.Version >= 2), ProducerID: next.ID, ProducerEpoch: next.Epoch,
		})
	}
	if err := s.authorizeTransaction(call, kmsg.ACLOperationWrite, req.TransactionalID); err != nil {
		reply(txn.NoProducer, err)
		return
	}
	version := txn.Classic
	if req.Version >= 5 {
		version = txn.Version2
	}
	producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	s.transactions.End(req.TransactionalID, producer, req.Commit, version, reply)
}
