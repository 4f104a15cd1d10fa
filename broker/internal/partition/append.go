package partition

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

// Acks is who must hold a batch before it is acknowledged. The values are those of the wire.
type Acks int16

// The three choices of a producer.
const (
	AcksNone   Acks = 0
	AcksLeader Acks = 1
	AcksAll    Acks = -1
)

// Appended is where a batch is in the leader's log.
type Appended struct {
	BaseOffset  int64
	EndOffset   int64 // one past its last record
	Timestamp   int64 // its greatest
	LeaderEpoch int32
	// Acknowledged is set if the acks asked for are already met; otherwise call Await.
	Acknowledged bool
}

// Append writes a validated batch on the leader, or finds where an earlier attempt wrote it. It
// completes no other request's Await, so the caller may hold a lock that those callbacks take.
func (p *Partition) Append(b batch.Batch, acks Acks, leaderEpoch int32, now time.Time) (Appended, error) {
	return p.AppendVerified(b, producer.NoGuard, acks, leaderEpoch, now, func(Appended) {})
}

// AppendVerified is Append for a batch that may open a transaction, with the guard from BeginVerification. It
// calls written if it writes the batch: under the lock, so before any reader sees it.
func (p *Partition) AppendVerified(
	b batch.Batch, guard producer.Guard, acks Acks, leaderEpoch int32, now time.Time, written func(Appended),
) (Appended, error) {
	return p.append(b, acks, leaderEpoch, now, written, func() (*producer.Appended, error) {
		if err := p.checkGuard(guard); err != nil {
			return nil, err
		}
		return p.log.CheckGuarded(b, guard)
	})
}

// append writes a batch unless check, which runs under the lock, refuses it or finds it already written.
func (p *Partition) append(
	b batch.Batch, acks Acks, leaderEpoch int32, now time.Time,
	written func(Appended), check func() (*producer.Appended, error),
) (Appended, error) {
	if err := p.lockAsLeader(leaderEpoch); err != nil {
		return Appended{}, err
	}
	var woken wakeups
	defer woken.run()
	defer p.mu.Unlock()

	state := p.state.Load()
	at := Appended{LeaderEpoch: state.LeaderEpoch}
	switch duplicate, err := check(); {
	case acks == AcksAll && p.leader.UnderMinISR():
		return Appended{}, p.tooFewInSync()
	case duplicate != nil:
		at.BaseOffset, at.EndOffset, at.Timestamp = duplicate.BaseOffset, duplicate.LastOffset+1, duplicate.Timestamp
	case err != nil:
		return Appended{}, err
	default:
		p.orderAppendTime(b)
		if at.BaseOffset, err = p.log.Append(b, state.LeaderEpoch, now); err != nil {
			return Appended{}, err
		}
		at.EndOffset, at.Timestamp = b.LastOffset()+1, b.MaxTimestamp()
		written(at)
		traffic := p.Config().Traffic
		traffic.RecordsIn.Add(int64(b.Count()))
		traffic.BytesIn.Add(int64(len(b)))
		p.leader.Appended(at.EndOffset, now)
		woken.take(&p.watchingEnd)
		p.settle(now, &woken)
	}
	_, reached := p.progress(acks)
	at.Acknowledged = acks == AcksNone || at.EndOffset <= reached
	return at, nil
}

// orderAppendTime keeps the times of LogAppendTime in the order of the offsets, as Kafka does. A batch gets its time
// before the lock, so one that got a later time on another goroutine may have overtaken it.
func (p *Partition) orderAppendTime(b batch.Batch) {
	const maxOvertakenMs = 10_000 // beyond this, the clock was set back
	if !b.IsLogAppendTime() {
		return
	}
	if behindMs := p.appendTimeMs - b.MaxTimestamp(); behindMs > 0 && behindMs <= maxOvertakenMs {
		b.SetAppendTime(p.appendTimeMs)
	}
	p.appendTimeMs = b.MaxTimestamp()
}

// Accepts returns the error that Append would now give for any batch, if there is one.
func (p *Partition) Accepts(acks Acks) error {
	if err := p.lockAsLeader(AnyEpoch); err != nil {
		return err
	}
	defer p.mu.Unlock()
	if acks == AcksAll && p.leader.UnderMinISR() {
		return p.tooFewInSync()
	}
	return nil
}

func (p *Partition) tooFewInSync() error {
	state := p.state.Load()
	return fmt.Errorf("the in-sync replicas of %s are %v, fewer than min.insync.replicas=%d: %w",
		p, state.ISR, state.MinISR, kerr.NotEnoughReplicas)
}

// Await calls done once: with nil when the log below endOffset meets acks, or with a Kafka error
// when the epoch ends, the ISR becomes too small or the deadline passes. After an error the records
// may still commit.
func (p *Partition) Await(
	endOffset int64, acks Acks, leaderEpoch int32, now time.Time, timeout time.Duration, done func(error),
) {
	if err := p.lockAsLeader(leaderEpoch); err != nil {
		done(unfenced(err))
		return
	}
	var woken wakeups
	defer woken.run()
	defer p.mu.Unlock()
	queue, _ := p.progress(acks)
	queue.add(waiter{offset: endOffset, deadline: now.Add(timeout), done: done})
	p.settle(now, &woken)
}

// progress returns the offset below which acks is met, and the queue of those waiting for more.
func (p *Partition) progress(acks Acks) (*waitQueue, int64) {
	if acks == AcksAll {
		return &p.awaitingISR, p.watermark
	}
	return &p.awaitingLeader, p.flush.held
}
