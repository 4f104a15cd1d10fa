package api

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

// The versions of Produce that know TRANSACTION_ABORTABLE, and that add their partitions to the transaction.
const (
	produceAbortableSince = 11
	produceAddsSince      = 12
)

// Verifier reaches the coordinator of a transaction.
type Verifier interface {
	// Verify asks whether partitions are part of a transaction or, with add, makes them so. It does not block,
	// and calls done once within a bounded time, with nil or with an error or nil for each partition.
	Verify(transactionalID string, producerID int64, epoch int16, partitions []log.ID, add bool, done func([]error))
}

// verifyPartitions is Verifier.Verify, unless transaction.partition.verification.enable spares the question.
// coordinatorEpoch is the highest of the partitions' guards.
func (s *Server) verifyPartitions(
	transactionalID string, claim producer.Claim, partitions []log.ID, coordinatorEpoch int32, done func([]error),
) {
	switch {
	case len(partitions) == 0 || !claim.BumpsEpoch && !s.config.VerifyTransactionPartitions:
		done(nil)
	case s.verifier == nil:
		done(slices.Repeat([]error{kerr.InvalidTxnState}, len(partitions)))
	case s.coordinatorEpoch(transactionalID) < coordinatorEpoch: // the question would go to a replaced one
		done(slices.Repeat([]error{kerr.CoordinatorNotAvailable}, len(partitions)))
	default:
		s.verifier.Verify(transactionalID, claim.ProducerID, claim.Epoch, partitions, claim.BumpsEpoch, done)
	}
}

// coordinatorEpoch is that of the coordinator which this broker knows for a transactional id.
func (s *Server) coordinatorEpoch(transactionalID string) int32 {
	topic := s.image().TopicByName(metadata.TransactionsTopic)
	if topic == nil {
		return 0
	}
	return topic.Partition(coordinator.PartitionFor(transactionalID, topic.NumPartitions())).LeaderEpoch
}

// verdict is what verification found for one transactional batch of a Produce.
type verdict struct {
	guard producer.Guard
	err   error
}

// slot is a batch's place in a Produce: the indexes of its topic and of its partition.
type slot struct{ topic, partition int }

// verify has the coordinator vouch for the batches that would open a transaction, and then appends. The call is
// not released meanwhile, so no later request of the connection overtakes it.
func (p *production) verify(req *kmsg.ProduceRequest) {
	slots, claim, err := transactionalBatches(req)
	if len(slots) > 0 &&
		!p.server.allowed(p.call, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTransactionalId, *req.TransactionID) {
		err = kerr.TransactionalIDAuthorizationFailed
	}
	if p.refusal = err; err != nil {
		p.start(req)
		return
	}
	p.verdicts = make(map[slot]verdict, len(slots))
	var asked []slot
	var ids []log.ID
	var coordinatorEpoch int32
	for _, at := range slots {
		var v verdict
		replica, err := p.verifiable(req, at)
		if v.err = err; err == nil {
			claim.Sequence = batch.Batch(req.Topics[at.topic].Partitions[at.partition].Records).BaseSequence()
			v.guard, v.err = replica.BeginVerification(claim, partition.AnyEpoch)
		}
		if p.verdicts[at] = v; v.guard != producer.NoGuard {
			asked, ids = append(asked, at), append(ids, replica.ID())
			coordinatorEpoch = max(coordinatorEpoch, v.guard.CoordinatorEpoch)
		}
	}
	p.server.verifyPartitions(*req.TransactionID, claim, ids, coordinatorEpoch, func(errs []error) {
		for i, err := range errs {
			if err != nil {
				p.verdicts[asked[i]] = verdict{err: forProducer(err, req.Version)}
			}
		}
		if p.server.closing.Err() != nil {
			p.call.Disconnect(p.server.closing.Err())
			return
		}
		p.start(req)
	})
}

// transactionalBatches finds them, and the one producer that they must come from.
func transactionalBatches(req *kmsg.ProduceRequest) (slots []slot, claim producer.Claim, err error) {
	for t, topic := range req.Topics {
		for i, in := range topic.Partitions {
			b, fault := batch.Sole(in.Records, true)
			if fault != nil || len(b) < batch.HeaderSize || !b.IsTransactional() {
				continue
			}
			own := producer.Claim{
				ProducerID: b.ProducerID(), Epoch: b.ProducerEpoch(), BumpsEpoch: req.Version >= produceAddsSince,
			}
			if len(slots) > 0 && own != claim {
				err = fmt.Errorf("the transactional batches have more than one producer id or epoch: %w",
					kerr.InvalidProducerIDMapping)
			}
			slots, claim = append(slots, slot{t, i}), own
		}
	}
	return slots, claim, err
}

// verifiable returns the replica for a batch, unless the batch is refused before a coordinator is asked.
func (p *production) verifiable(req *kmsg.ProduceRequest, at slot) (*partition.Partition, error) {
	s, in := p.server, &req.Topics[at.topic].Partitions[at.partition]
	topic, err := s.topicFor(p.call, kmsg.ACLOperationWrite, s.image(), p.ref(&p.resp.Topics[at.topic]))
	if err == nil {
		err = screen(req, topic, in.Partition, in.Records)
	}
	if err != nil {
		return nil, err
	}
	return s.replicas.Find(topic, in.Partition)
}

// forProducer turns a coordinator's error into one that a client of the given version of Produce acts on.
func forProducer(err error, version int16) error {
	switch code := wire.ErrorCode(err); {
	case code == kerr.InvalidTxnState.Code, code == kerr.TransactionAbortable.Code && version < produceAbortableSince:
		return fmt.Errorf("the partition was not added to the transaction: %w", kerr.InvalidTxnState)
	case code == kerr.NetworkException.Code, code == kerr.CoordinatorLoadInProgress.Code,
		code == kerr.CoordinatorNotAvailable.Code, code == kerr.NotCoordinator.Code,
		code == kerr.ConcurrentTransactions.Code && version < produceAddsSince:
		// Every client retries this one without looking for another leader.
		return fmt.Errorf("cannot verify that the partition is part of the transaction (%s): %w",
			kerr.TypedErrorForCode(code).Message, kerr.NotEnoughReplicas)
	}
	return err
}
