// Package transactions lists a cluster's transactions, and finds and aborts those that hang. Its functions may
// be called from any goroutine. Producers choose their own ids, so whoever shows a result must escape it.
package transactions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Ongoing is the state of a transaction that its producer has yet to end.
const Ongoing = "Ongoing"

// Summary is what a list says about a transactional id.
type Summary struct {
	ID          string `json:"transactionalId"`
	State       string `json:"state"`
	Coordinator int32  `json:"coordinator"`
	ProducerID  int64  `json:"producerId"`
}

// Transaction is a transactional id with its latest transaction.
type Transaction struct {
	Summary
	ProducerEpoch int16       `json:"producerEpoch"`
	TimeoutMs     int32       `json:"timeoutMs"`
	Started       *time.Time  `json:"started"`
	Partitions    []Partition `json:"partitions"` // those that still await its outcome
}

// Partition names a partition.
type Partition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func (p Partition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Partition) }

// List returns the ids in the given states, or all. If a broker is away, it returns the others' with an error.
func List(ctx context.Context, admin *kadm.Client, states ...string) ([]Summary, error) {
	listed, err := admin.ListTransactions(ctx, nil, states)
	summaries := []Summary{}
	for _, t := range listed {
		summaries = append(summaries, Summary{t.TxnID, t.State, t.Coordinator, t.ProducerID})
	}
	slices.SortFunc(summaries, func(a, b Summary) int { return strings.Compare(a.ID, b.ID) })
	return summaries, err
}

// Describe fails with kerr.TransactionalIDNotFound if the id is not known.
func Describe(ctx context.Context, admin *kadm.Client, id string) (Transaction, error) {
	described, err := admin.DescribeTransactions(ctx, id)
	d := described[id]
	if err = cmp.Or(err, d.Err); err != nil {
		return Transaction{}, err
	}
	t := Transaction{Summary{id, d.State, d.Coordinator, d.ProducerID},
		d.ProducerEpoch, d.TimeoutMillis, nil, []Partition{}}
	if d.StartTimestamp >= 0 {
		t.Started = new(time.UnixMilli(d.StartTimestamp).UTC())
	}
	for _, topic := range d.Topics.Sorted() {
		for _, p := range topic.Partitions {
			t.Partitions = append(t.Partitions, Partition{topic.Topic, p})
		}
	}
	return t, nil
}

// Unsupported reports whether an error says that the cluster cannot be asked about transactions.
func Unsupported(err error) bool {
	// franz-go does not export its error.
	return errors.Is(err, kerr.UnsupportedVersion) || err != nil && strings.Contains(err.Error(), "broker is too old")
}
