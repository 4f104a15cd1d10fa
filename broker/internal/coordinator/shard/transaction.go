package shard

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

// TransactionalLog is the part of a Log that takes producers' transactions. No method blocks or calls back, and one
// that fails has written nothing.
type TransactionalLog interface {
	// BeginVerification returns producer.NoGuard if the claimed transaction is open in the log. Otherwise the
	// transaction's coordinator must be asked, and the guard holds until the producer's next marker.
	BeginVerification(producer.Claim) (producer.Guard, error)
	// Admit returns why a transactional batch of this producer may not be appended now, if it may not.
	Admit(producerID int64, epoch int16, guard producer.Guard) error
	AppendMarker(m batch.Marker, txnVersion int8) (endOffset int64, err error)
}

// DoInTransaction is Do for an operation whose machine flushes transactional batches of the claimed producer. Unless
// the log already has that transaction open, it first calls verify to ask the transaction's coordinator. Exactly one of
// operation and refuse runs, maybe later and on another goroutine.
func (r *Runtime[M]) DoInTransaction(
	partition int32, claim producer.Claim, verify func(g producer.Guard, done func(error)),
	operation func(M), refuse func(error),
) {
	s := r.shard(partition)
	if s == nil {
		refuse(kerr.NotCoordinator)
		return
	}
	guard, err := s.log.BeginVerification(claim)
	proceed := func(err error) {
		if err == nil {
			err = s.runVerified(claim, guard, operation)
		}
		if err != nil {
			refuse(err)
		}
	}
	if err != nil || guard == producer.NoGuard {
		proceed(producerError(err))
		return
	}
	verify(guard, proceed)
}

// runVerified relies on markers needing the lock too, so that Admit's answer still holds at the append.
func (s *shard[M]) runVerified(claim producer.Claim, guard producer.Guard, operation func(M)) error {
	if err := s.lockServing(maxWaitingReplies); err != nil {
		return err
	}
	if err := s.log.Admit(claim.ProducerID, claim.Epoch, guard); err != nil {
		s.mu.Unlock()
		return producerError(err)
	}
	s.machine.Advance(time.Now())
	operation(s.machine)
	s.flushAndUnlock()
	return nil
}

// Complete appends a transaction's marker and has the machine replay it. It calls done once the marker is committed,
// or with the error that a partition's leader would give.
func (r *Runtime[M]) Complete(partition int32, m batch.Marker, txnVersion int8, done func(error)) {
	reply := func(err error) {
		if err != nil {
			err = kerr.NotLeaderForPartition
		}
		done(err)
	}
	s := r.shard(partition)
	if s == nil || s.lockServing(maxWaitingReplies) != nil {
		reply(kerr.NotCoordinator)
		return
	}
	end, err := s.log.AppendMarker(m, txnVersion)
	if err != nil {
		s.mu.Unlock()
		done(err)
		return
	}
	s.written = max(s.written, end)
	now := time.Now()
	b := m.Batch(now.UnixMilli())
	b.SetBaseOffset(end - 1)
	if err := s.machine.Replay(b); err != nil {
		replies := s.reload(err)
		s.mu.Unlock()
		deliver(append(replies, reply), clientError(err))
		return
	}
	s.machine.Advance(now)
	s.flushAndUnlock(reply)
}

// producerError keeps the log's verdicts on a producer, and turns its other errors into a coordinator's.
func producerError(err error) error {
	for _, verdict := range []error{kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.ConcurrentTransactions} {
		if errors.Is(err, verdict) {
			return err
		}
	}
	return clientError(err)
}
