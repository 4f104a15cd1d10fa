package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/history"
)

const (
	ledgerTopic   = "ledger"
	accounts      = 12
	postingFormat = "%d %d %d %d"
)

// bank is a topic that takes transfers between accounts in transactions, and a read_committed consumer of it.
type bank struct {
	*rig
	telling, auditing *crew

	mu       sync.Mutex
	history  history.Bank
	reached  map[string][]int64 // each reader's position in each partition
	commits  map[int32]int      // acknowledged, by teller
	restarts int
}

// openBank starts that many tellers, of both protocols in turn. finish judges the bank too.
func (r *rig) openBank(tellers int32) *bank {
	r.t.Helper()
	b := &bank{
		rig: r, telling: newCrew(r.ctx), auditing: newCrew(r.ctx),
		history: history.Bank{Statements: map[string][][]history.Entry{}, Cursors: map[int32]int64{}},
		reached: map[string][]int64{}, commits: map[int32]int{},
	}
	r.bank = b
	r.t.Cleanup(b.auditing.stop)
	r.t.Cleanup(b.telling.stop)
	r.eventually("the ledger is created", func() error { return r.createTopic(ledgerTopic) })
	b.awaitCoordinator(tellerName(0))
	r.eventually("groups have a coordinator", func() error { _, err := r.coordinator(tellerName(0)); return err })
	r.awaitHealthy()
	b.audit("throughout")
	for teller := range tellers {
		b.commits[teller] = 0
	}
	for teller := range tellers {
		b.telling.Go(func() { b.keepTelling(teller) })
	}
	b.awaitTransfers()
	return b
}

// tellerName is a teller's transactional id, and its group.
func tellerName(teller int32) string { return fmt.Sprint("teller-", teller) }

func isClassic(teller int32) bool { return teller%2 == 1 }

func (b *bank) locked(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

// begin records a transfer, which is refused until settle says otherwise.
func (b *bank) begin(teller int32, order int64, from, to int32) (t history.Transfer, settle func(history.Outcome)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := len(b.history.Transfers)
	t = history.Transfer{
		ID: history.Value{Producer: teller, Number: int32(i)}, Order: order,
		From: from, To: to, Amount: int64(i + 1), Outcome: history.Refused,
	}
	b.history.Transfers = append(b.history.Transfers, t)
	b.history.Cursors[teller] = 0
	return t, func(outcome history.Outcome) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.history.Transfers[i].Outcome = outcome
		if _, tells := b.commits[teller]; tells && outcome == history.Acknowledged {
			b.commits[teller]++
		}
	}
}

func (b *bank) record(p history.Posting) *kgo.Record {
	return &kgo.Record{
		Topic: ledgerTopic, Partition: p.Account % b.partitions,
		Value: fmt.Appendf(nil, postingFormat, p.Transfer.Producer, p.Transfer.Number, p.Account, p.Amount),
	}
}

// audit starts a reader. It is shown markers too, so that its position reaches the end.
func (b *bank) audit(reader string) {
	client := b.load.client("auditor", kgo.ConsumeTopics(ledgerTopic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	statement, reached := make([][]history.Entry, b.partitions), make([]int64, b.partitions)
	b.locked(func() { b.history.Statements[reader], b.reached[reader] = statement, reached })
	read := func(record *kgo.Record) {
		if reached[record.Partition] = record.Offset + 1; record.Attrs.IsControl() {
			return
		}
		e := history.Entry{Offset: record.Offset}
		_, err := fmt.Sscanf(string(record.Value), postingFormat,
			&e.Transfer.Producer, &e.Transfer.Number, &e.Account, &e.Amount)
		if err != nil {
			e.Transfer.Producer = -1 // nobody sent that
		}
		statement[record.Partition] = append(statement[record.Partition], e)
	}
	b.auditing.Go(func() {
		for sleep(b.auditing.ctx, produceInterval) {
			fetches := client.PollFetches(b.auditing.ctx)
			if err := fetches.Err(); err != nil && !errors.Is(err, context.Canceled) {
				b.load.complain(fmt.Errorf("the ledger's reader: %w", err))
			}
			b.locked(func() { fetches.EachRecord(read) })
		}
	})
}

// awaitTransfers waits until each teller has committed again.
func (b *bank) awaitTransfers() {
	b.t.Helper()
	var before map[int32]int
	b.locked(func() { before = maps.Clone(b.commits) })
	b.eventually("every teller commits a transfer", func() (err error) {
		b.locked(func() {
			for teller, count := range before {
				if b.commits[teller] == count {
					err = fmt.Errorf("teller %d stands at %d", teller, count)
				}
			}
		})
		return err
	})
}

// judge kills the tellers, whose open transactions must then time out, and checks what was read.
func (b *bank) judge() history.Verdict {
	b.t.Helper()
	b.awaitTransfers()
	b.telling.stop()
	for teller := range b.history.Cursors {
		b.awaitState(tellerName(teller), "Empty", "CompleteCommit", "CompleteAbort")
		b.eventually("a teller's offset is stable", func() (err error) {
			b.history.Cursors[teller], err = b.cursor(teller)
			return err
		})
	}
	b.audit("afterwards")
	b.eventually("the ledger's readers are at its end", b.caughtUp)
	b.auditing.stop()
	outcomes := map[history.Outcome]int{}
	for _, t := range b.history.Transfers {
		outcomes[t.Outcome]++
	}
	b.t.Logf("transfers: %d committed, %d aborted, %d unknown; %d tellers replaced",
		outcomes[history.Acknowledged], outcomes[history.Refused], outcomes[history.Unknown], b.restarts)
	return b.history.Check()
}

// caughtUp goes by the high watermarks, so it fails while a transaction hangs.
func (b *bank) caughtUp() error {
	for partition := range b.partitions {
		state, _, err := b.ledgerPartition(partition)
		if err != nil {
			return err
		}
		end, err := b.end(ledgerTopic, state)
		b.locked(func() {
			for reader, reached := range b.reached {
				if reached[partition] < end {
					err = fmt.Errorf("%s is at %d of %d in partition %d", reader, reached[partition], end, partition)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bank) ledgerPartition(partition int32) (state partitionState, topicID [16]byte, err error) {
	v, err := b.view()
	for _, t := range v.all {
		for _, p := range t.Partitions {
			if *t.Topic == ledgerTopic && p.Partition == partition && p.Leader >= 0 {
				return p, t.TopicID, nil
			}
		}
	}
	return state, topicID, errors.Join(kerr.LeaderNotAvailable, err)
}

// cursor fails while a transaction that holds the teller's offset is unfinished.
func (b *bank) cursor(teller int32) (int64, error) {
	coordinator, err := b.coordinator(tellerName(teller))
	if err != nil {
		return 0, err
	}
	return b.offsetAt(coordinator, tellerName(teller), true)
}

// offsetAt asks one broker for a group's offset in the first partition, which is 0 if it has none.
func (r *rig) offsetAt(n *cluster.Node, groupID string, stable bool) (int64, error) {
	resp, err := ask[*kmsg.OffsetFetchResponse](r.ctx, n.Addr(), upTo(7, &kmsg.OffsetFetchRequest{
		Group: groupID, RequireStable: stable,
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return 0, err
	}
	found := resp.Topics[0].Partitions[0]
	return max(found.Offset, 0), kerr.ErrorForCode(found.ErrorCode)
}

func (b *bank) transactionCoordinator(id string) (*cluster.Node, error) {
	return b.findCoordinator(1, id)
}

func (b *bank) awaitCoordinator(id string) (coordinator *cluster.Node) {
	b.t.Helper()
	b.eventually(id+" has a coordinator", func() (err error) {
		if coordinator, err = b.transactionCoordinator(id); err == nil && !coordinator.Running() {
			return fmt.Errorf("%s is down", coordinator)
		}
		return err
	})
	return coordinator
}

// awaitState waits until a transactional id is in one of the states.
func (b *bank) awaitState(id string, states ...string) {
	b.t.Helper()
	b.eventually(fmt.Sprintf("%s is %v", id, states), func() error {
		coordinator, err := b.transactionCoordinator(id)
		if err != nil {
			return err
		}
		resp, err := ask[*kmsg.DescribeTransactionsResponse](b.ctx, coordinator.Addr(),
			&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}})
		if err == nil && !slices.Contains(states, resp.TransactionStates[0].State) {
			err = fmt.Errorf("it is %+v", resp.TransactionStates[0])
		}
		return err
	})
}

// cappedRequest is a request of a client that knows no later version.
type cappedRequest struct {
	kmsg.Request
	maxVersion int16
}

func (c cappedRequest) MaxVersion() int16 { return c.maxVersion }

func upTo(version int16, req kmsg.Request) kmsg.Request { return cappedRequest{req, version} }
