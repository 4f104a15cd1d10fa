package manage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Transaction is a transaction that has begun and is not complete.
type Transaction struct {
	ID            string             `json:"transactionalId"`
	State         string             `json:"state"`
	Started       time.Time          `json:"started"`
	TimeoutMs     int32              `json:"timeoutMs"`
	ProducerID    int64              `json:"producerId"`
	ProducerEpoch int16              `json:"producerEpoch"`
	Coordinator   int32              `json:"coordinator"`
	Partitions    map[string][]int32 `json:"partitions"`
}

// Overdue reports whether the coordinator should have ended it by now.
func (t Transaction) Overdue() bool {
	return time.Since(t.Started) > time.Duration(t.TimeoutMs)*time.Millisecond
}

var openStates = []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"}

// Transactions returns the open transactions, oldest first. With an error it returns those of the other coordinators.
func (m *Manager) Transactions(ctx context.Context) (open []Transaction, failure error) {
	for _, b := range m.watcher.Latest().Brokers {
		if !b.Down {
			some, err := m.transactionsAt(ctx, b.ID)
			open, failure = append(open, some...), cmp.Or(failure, err)
		}
	}
	slices.SortFunc(open, func(a, b Transaction) int {
		return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
	})
	return open, failure
}

func (m *Manager) transactionsAt(ctx context.Context, broker int32) (open []Transaction, err error) {
	list, describe := kmsg.NewPtrListTransactionsRequest(), kmsg.NewPtrDescribeTransactionsRequest()
	list.StateFilters = openStates
	listed, err := list.RequestWith(ctx, m.conn.Broker(broker))
	if err != nil {
		return nil, err
	} else if len(listed.TransactionStates) == 0 {
		return nil, kerr.ErrorForCode(listed.ErrorCode)
	}
	for _, t := range listed.TransactionStates {
		describe.TransactionalIDs = append(describe.TransactionalIDs, t.TransactionalID)
	}
	described, err := describe.RequestWith(ctx, m.conn.Broker(broker))
	if err != nil {
		return nil, err
	}
	for _, t := range described.TransactionStates {
		if t.ErrorCode != 0 || !slices.Contains(openStates, t.State) {
			continue // It has ended or moved since it was listed.
		}
		partitions := map[string][]int32{}
		for _, topic := range t.Topics {
			partitions[topic.Topic] = slices.Sorted(slices.Values(topic.Partitions))
		}
		open = append(open, Transaction{t.TransactionalID, t.State, time.UnixMilli(t.StartTimestamp), t.TimeoutMillis,
			t.ProducerID, t.ProducerEpoch, broker, partitions})
	}
	return open, nil
}
