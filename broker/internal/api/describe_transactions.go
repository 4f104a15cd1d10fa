package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (s *Server) describeTransactions(call *rpc.Call, req *kmsg.DescribeTransactionsRequest) {
	ids := slices.DeleteFunc(req.TransactionalIDs, asked[string]{}.tooOften())
	states := make([]kmsg.DescribeTransactionsResponseTransactionState, len(ids))
	coordinator.Gather(len(ids), func(i int, done func()) {
		state := &states[i]
		reply := func(d txn.Description, err error) {
			defer done()
			if state.TransactionalID, state.ErrorCode = ids[i], wire.ErrorCode(err); err != nil {
				return
			}
			state.State, state.TimeoutMillis, state.StartTimestamp = d.Phase.String(), d.TimeoutMs, d.StartedMs
			state.ProducerID, state.ProducerEpoch = d.Producer.ID, d.Producer.Epoch
			for topic, partitions := range txn.ByTopic(d.Partitions) {
				if s.permitted(call, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, topic) {
					state.Topics = append(state.Topics,
						kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: partitions})
				}
			}
		}
		if err := s.authorizeTransaction(call, kmsg.ACLOperationDescribe, ids[i]); err != nil {
			reply(txn.Description{}, err)
			return
		}
		s.transactions.Describe(ids[i], reply)
	}, func() { call.Reply(&kmsg.DescribeTransactionsResponse{TransactionStates: states}) })
}
