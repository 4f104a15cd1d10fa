package faults

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/history"
	"github.com/klamm-mq/klamm/shared/batch"
)

// The tellers that a clerk can be.
const (
	version2Teller = 0
	classicTeller  = 1
)

// clerk is a teller that the test moves one request at a time. A copy of one sends delayed requests.
type clerk struct {
	*bank
	teller    int32
	name      string
	id        int64
	epoch     int16
	sequences [replicas]int32 // by partition
	order     int64

	transfer history.Transfer
	settle   func(history.Outcome)
}

// hire fences the teller's earlier clerk. Its transactions do not time out.
func (b *bank) hire(teller int32) *clerk {
	b.t.Helper()
	c := &clerk{bank: b, teller: teller, name: tellerName(teller)}
	b.must(c.persist(func() error {
		resp, err := askCoordinator[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{
			TransactionalID: &c.name, TransactionTimeoutMillis: 900_000, ProducerID: -1, ProducerEpoch: -1,
		})
		if err != nil {
			return err
		}
		c.id, c.epoch = resp.ProducerID, resp.ProducerEpoch
		return kerr.ErrorForCode(resp.ErrorCode)
	}))
	b.eventually("the offset is stable", func() (err error) {
		c.order, err = b.cursor(teller)
		return err
	})
	return c
}

func askCoordinator[Response kmsg.Response](c *clerk, req kmsg.Request) (Response, error) {
	coordinator, err := c.transactionCoordinator(c.name)
	if err != nil {
		return *new(Response), err
	}
	return ask[Response](c.ctx, coordinator.Addr(), req)
}

// persist repeats a request until it succeeds or is refused for good.
func (c *clerk) persist(request func() error) (refusal error) {
	c.t.Helper()
	c.eventually(c.name+" gets an answer", func() error {
		refusal = request()
		if code, ok := errors.AsType[*kerr.Error](refusal); ok && !code.Retriable &&
			!errors.Is(code, kerr.ConcurrentTransactions) {
			return nil
		}
		return refusal
	})
	return refusal
}

// version is the last that the clerk's protocol has of an API, given the classic one's.
func (c *clerk) version(classic int16, req kmsg.Request) kmsg.Request {
	if isClassic(c.teller) {
		return upTo(classic, req)
	}
	return req
}

// begin starts a transfer out of a partition into the next.
func (c *clerk) begin(partition int32) {
	c.transfer, c.settle = c.bank.begin(c.teller, c.order, partition, partition+1)
}

// add makes a partition part of the transaction.
func (c *clerk) add(topicName string, partition int32) {
	c.t.Helper()
	c.must(c.persist(func() error {
		resp, err := askCoordinator[*kmsg.AddPartitionsToTxnResponse](c, upTo(3, &kmsg.AddPartitionsToTxnRequest{
			TransactionalID: c.name, ProducerID: c.id, ProducerEpoch: c.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topicName, Partitions: []int32{partition}}},
		}))
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	}))
}

// post writes one of the transfer's two records.
func (c *clerk) post(leg int) {
	c.t.Helper()
	if isClassic(c.teller) {
		c.add(ledgerTopic, c.record(c.transfer.Postings()[leg]).Partition)
	}
	c.must(c.produce(leg))
}

// produce is post without AddPartitionsToTxn.
func (c *clerk) produce(leg int) error {
	c.t.Helper()
	record := c.record(c.transfer.Postings()[leg])
	builder := batch.Builder{Producer: &batch.Producer{
		ID: c.id, Epoch: c.epoch, BaseSequence: c.sequences[record.Partition], Transactional: true,
	}}
	builder.Append(time.Now().UnixMilli(), nil, record.Value)
	partitions := []kmsg.ProduceRequestTopicPartition{{Partition: record.Partition, Records: builder.Finish()}}
	err := c.persist(func() error {
		state, topicID, err := c.ledgerPartition(record.Partition)
		if err != nil {
			return err
		}
		resp, err := ask[*kmsg.ProduceResponse](c.ctx, c.Nodes[state.Leader].Addr(), c.version(11, &kmsg.ProduceRequest{
			TransactionID: &c.name, Acks: -1, TimeoutMillis: int32(askTimeout.Milliseconds()),
			Topics: []kmsg.ProduceRequestTopic{{Topic: ledgerTopic, TopicID: topicID, Partitions: partitions}},
		}))
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	})
	if err == nil {
		c.sequences[record.Partition]++
	}
	return err
}

func (c *clerk) postCursor() {
	c.t.Helper()
	if isClassic(c.teller) {
		c.must(c.persist(func() error {
			resp, err := askCoordinator[*kmsg.AddOffsetsToTxnResponse](c, addOffsetsRequest(c.teller, c.id, c.epoch))
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(resp.ErrorCode)
		}))
	}
	c.must(c.persist(func() error {
		coordinator, err := c.coordinator(c.name)
		if err != nil {
			return err
		}
		resp, err := ask[*kmsg.TxnOffsetCommitResponse](c.ctx, coordinator.Addr(),
			c.version(4, c.cursorRequest(c.transfer, c.id, c.epoch)))
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	}))
}

// prepare does all of a transfer but its end.
func (c *clerk) prepare(partition int32) {
	c.t.Helper()
	c.begin(partition)
	c.post(0)
	c.post(1)
	c.postCursor()
}

// endAt makes one attempt, which the history does not hear of.
func (c *clerk) endAt(coordinator *cluster.Node, commit bool) error {
	resp, err := ask[*kmsg.EndTxnResponse](c.ctx, coordinator.Addr(), c.version(4, &kmsg.EndTxnRequest{
		TransactionalID: c.name, ProducerID: c.id, ProducerEpoch: c.epoch, Commit: commit,
	}))
	if err != nil {
		return err
	}
	if resp.ErrorCode == 0 && !isClassic(c.teller) {
		c.id, c.epoch, c.sequences = resp.ProducerID, resp.ProducerEpoch, [replicas]int32{}
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

// end returns the coordinator's last word.
func (c *clerk) end(commit bool) error {
	c.t.Helper()
	return c.persist(func() error { return c.endAt(c.awaitCoordinator(c.name), commit) })
}

func (c *clerk) commit() {
	c.t.Helper()
	c.must(c.end(true))
	c.settle(history.Acknowledged)
	c.order++
}

func (c *clerk) wantRefusal(got error, want *kerr.Error) {
	c.t.Helper()
	if !errors.Is(got, want) {
		c.t.Fatalf("%s got %v, want %v", c.name, got, want)
	}
}
