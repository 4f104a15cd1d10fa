package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (s *Server) transactionAPIs() []rpc.API {
	return []rpc.API{
		serve(kmsg.NewPtrAddPartitionsToTxnRequest, 0, 5, s.addPartitionsToTxn),
		serve(kmsg.NewPtrAddOffsetsToTxnRequest, 0, 4, s.addOffsetsToTxn),
		serve(kmsg.NewPtrEndTxnRequest, 0, 5, s.endTxn),
		serve(kmsg.NewPtrDescribeTransactionsRequest, 0, 0, s.describeTransactions),
		serve(kmsg.NewPtrListTransactionsRequest, 0, 2, s.listTransactions),
	}
}

// authorizeTransaction returns nil or the error for a caller that may not perform op on a transactional id.
func (s *Server) authorizeTransaction(call *rpc.Call, op kmsg.ACLOperation, id string) error {
	if !s.allowed(call, op, kmsg.ACLResourceTypeTransactionalId, id) {
		return kerr.TransactionalIDAuthorizationFailed
	}
	return nil
}

// fencingCode is an error's code for a client that may be older than PRODUCER_FENCED.
func fencingCode(err error, knowsFenced bool) int16 {
	if !knowsFenced && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return wire.ErrorCode(err)
}
