package transactions

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	stateTopic = "__transaction_state"
	// longestTimeout is the default of transaction.max.timeout.ms.
	longestTimeout       = 15 * time.Minute
	partitionsPerRequest = 2000
)

// Open is a transaction as a partition sees it. Readers of committed records stop at its StartOffset.
type Open struct {
	Partition
	StartOffset      int64     `json:"startOffset"`
	ProducerID       int64     `json:"producerId"`
	ProducerEpoch    int16     `json:"producerEpoch"`
	CoordinatorEpoch int32     `json:"coordinatorEpoch"`
	LastWritten      time.Time `json:"lastWritten"` // by the producer's clock
}

func (o Open) same(other Open) bool {
	return o.Partition == other.Partition && o.ProducerID == other.ProducerID && o.StartOffset == other.StartOffset
}

// OpenIn returns the transactions that are open in the partitions, in order.
func OpenIn(ctx context.Context, admin *kadm.Client, partitions []Partition) ([]Open, error) {
	open := []Open{}
	for some := range slices.Chunk(partitions, partitionsPerRequest) {
		var asked kadm.TopicsSet
		for _, p := range some {
			asked.Add(p.Topic, p.Partition)
		}
		described, err := admin.DescribeProducers(ctx, asked)
		if err != nil {
			return nil, err
		}
		for _, p := range described.SortedPartitions() {
			at := Partition{p.Topic, p.Partition}
			if p.Err != nil {
				return nil, fmt.Errorf("%s: %w", at, p.Err)
			}
			for _, a := range p.ActiveProducers {
				if a.CurrentTxnStartOffset >= 0 {
					open = append(open, Open{at, a.CurrentTxnStartOffset, a.ProducerID, a.ProducerEpoch,
						a.CoordinatorEpoch, time.UnixMilli(a.LastTimestamp).UTC()})
				}
			}
		}
	}
	slices.SortFunc(open, func(a, b Open) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition.Partition, b.Partition.Partition),
			cmp.Compare(a.StartOffset, b.StartOffset))
	})
	return open, nil
}

// Hanging returns the transactions that are open in a partition but that no coordinator will ever end. It looks
// in the given partitions, or else in all that have a leader.
func Hanging(ctx context.Context, admin *kadm.Client, partitions ...Partition) ([]Open, error) {
	topics, err := admin.ListTopicsWithInternal(ctx)
	if err != nil {
		return nil, err
	}
	if len(partitions) == 0 {
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if p.Leader >= 0 && p.Topic != stateTopic {
				partitions = append(partitions, Partition{p.Topic, p.Partition})
			}
		})
	}
	suspects, err := OpenIn(ctx, admin, partitions)
	if err != nil || len(suspects) == 0 {
		return suspects, err
	}
	for _, p := range topics[stateTopic].Partitions {
		if p.Leader < 0 {
			return nil, fmt.Errorf("%s-%d has no leader, so its transactions are not known", stateTopic, p.Partition)
		}
	}
	// A coordinator forgets a partition only after writing its marker, so what is still open afterwards hangs.
	// The second round is for a coordinator that moved between the brokers' answers.
	for range 2 {
		if suspects, err = unowned(ctx, admin, suspects); err != nil || len(suspects) == 0 {
			return suspects, err
		}
		partitions = nil
		for _, s := range suspects {
			partitions = append(partitions, s.Partition)
		}
		still, err := OpenIn(ctx, admin, partitions)
		if err != nil {
			return nil, err
		}
		suspects = slices.DeleteFunc(still, func(o Open) bool { return !slices.ContainsFunc(suspects, o.same) })
	}
	return suspects, nil
}

// unowned leaves out the transactions that a coordinator knows of, or may know of unseen.
func unowned(ctx context.Context, admin *kadm.Client, open []Open) ([]Open, error) {
	if len(open) == 0 {
		return open, nil // No producer ids would be no filter.
	}
	var producers []int64
	for _, o := range open {
		producers = append(producers, o.ProducerID)
	}
	listed, err := admin.ListTransactions(ctx, producers, nil)
	if err != nil {
		return nil, err
	}
	// The list silently lacks the ids that the caller may not describe. Any id shows whether there can be such.
	anyID := rand.Text()
	described, err := admin.DescribeTransactions(ctx, anyID)
	partlyBlind := errors.Is(cmp.Or(err, described[anyID].Err), kerr.TransactionalIDAuthorizationFailed)

	owners := map[int64]kadm.DescribedTransaction{}
	if len(listed) > 0 {
		if described, err = admin.DescribeTransactions(ctx, listed.TransactionalIDs()...); err != nil {
			return nil, err
		}
		for id, t := range described {
			if t.Err != nil && !errors.Is(t.Err, kerr.TransactionalIDNotFound) {
				return nil, fmt.Errorf("transactional id %q: %w", id, t.Err)
			}
			owners[listed[id].ProducerID] = t
		}
	}
	return slices.DeleteFunc(open, func(o Open) bool {
		owner, known := owners[o.ProducerID]
		return owner.Topics.Lookup(o.Topic, o.Partition.Partition) ||
			!known && partlyBlind && time.Since(o.LastWritten) < longestTimeout
	}), nil
}

// Abort writes an abort marker in the transaction's partition, and nowhere else. For one that does not hang,
// that would tear the transaction apart.
func Abort(ctx context.Context, admin *kadm.Client, o Open) error {
	// A producer that has never seen a marker has no coordinator epoch, and a marker must have one.
	marker := kadm.TxnMarkers{
		ProducerID: o.ProducerID, ProducerEpoch: o.ProducerEpoch, CoordinatorEpoch: max(o.CoordinatorEpoch, 0),
	}
	marker.Topics.Add(o.Topic, o.Partition.Partition)
	written, err := admin.WriteTxnMarkers(ctx, marker)
	for _, p := range written.SortedPartitions() {
		err = cmp.Or(err, p.Err)
	}
	return err
}
