package transactions

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/wire"
)

// question is what a partition's leader asks a coordinator before a transaction's first batch.
type question struct {
	id         string
	producer   txn.Producer
	logs       []log.ID
	partitions []txn.TopicPartition // the same, by name
	add        bool
	done       func([]error)
}

func (q question) sizeBytes() int {
	const topicIDBytes = 20
	return len(q.id) + encodedBytes(q.partitions) + topicIDBytes*len(q.partitions)
}

// Verify asks a transaction's coordinator, wherever it is, whether partitions are part of the transaction; or, with
// add, makes them so. It calls done within a bounded time, with an error or nil for each partition.
func (c *Coordinator) Verify(id string, producerID int64, epoch int16, logs []log.ID, add bool, done func([]error)) {
	q := question{id, txn.Producer{ID: producerID, Epoch: epoch}, logs, nil, add, done}
	q.partitions = make([]txn.TopicPartition, len(logs))
	for i, l := range logs {
		q.partitions[i] = txn.TopicPartition{Topic: l.Topic, Partition: l.Partition}
	}
	switch _, leader := c.locate(q.id); {
	case leader == c.options.NodeID: // so the coordinator knows every topic that the asker does
		c.Answer(q.id, q.producer, q.partitions, add, q.answer)
	case len(q.id) > txn.MaxIDBytes:
		q.fail(kerr.InvalidRequest)
	case c.questions.post(leader, q) != nil:
		q.fail(kerr.CoordinatorNotAvailable)
	}
}

// answer puts a coordinator's errors as producers know them.
func (q question) answer(errs []error) {
	for i, err := range errs {
		switch {
		case err == nil:
		case errors.Is(err, kerr.ProducerFenced):
			errs[i] = kerr.InvalidProducerEpoch
		case errors.Is(err, kerr.ClusterAuthorizationFailed): // this broker's, not the producer's
			errs[i] = kerr.InvalidTxnState
		case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.OperationNotAttempted):
			errs[i] = kerr.CoordinatorNotAvailable // its metadata and this broker's will soon agree
		}
	}
	q.done(errs)
}

func (q question) fail(err error) { q.answer(slices.Repeat([]error{err}, len(q.partitions))) }

// carryQuestions relies on the reply having the request's order, since one id can be in it twice.
func carryQuestions(questions []question, send exchange) {
	req := &kmsg.AddPartitionsToTxnRequest{}
	for _, q := range questions {
		asked := kmsg.AddPartitionsToTxnRequestTransaction{
			TransactionalID: q.id, ProducerID: q.producer.ID, ProducerEpoch: q.producer.Epoch, VerifyOnly: !q.add,
		}
		logs := q.logs
		for name, partitions := range txn.ByTopic(q.partitions) {
			topic := kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: name, Partitions: partitions}
			if id := logs[0].TopicID; id != [16]byte{} {
				topic.UnknownTags.Set(uint32(wire.TagTopicID), id[:])
			}
			asked.Topics, logs = append(asked.Topics, topic), logs[len(partitions):]
		}
		req.Transactions = append(req.Transactions, asked)
	}
	r, _ := send(req)
	resp, _ := r.(*kmsg.AddPartitionsToTxnResponse)
	for i, q := range questions {
		switch {
		case resp != nil && resp.ErrorCode != 0:
			q.fail(kerr.ErrorForCode(resp.ErrorCode))
		case resp == nil || len(resp.Transactions) != len(questions):
			q.fail(kerr.NetworkException)
		default:
			q.answer(q.verdicts(resp.Transactions[i]))
		}
	}
}

func (q question) verdicts(result kmsg.AddPartitionsToTxnResponseTransaction) []error {
	codes := map[txn.TopicPartition]int16{}
	for _, topic := range result.Topics {
		for _, p := range topic.Partitions {
			codes[txn.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = p.ErrorCode
		}
	}
	errs := make([]error, len(q.partitions))
	for i, tp := range q.partitions {
		errs[i] = kerr.NetworkException
		if code, answered := codes[tp]; answered {
			errs[i] = kerr.ErrorForCode(code)
		}
	}
	return errs
}
