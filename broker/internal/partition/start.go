package partition

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/shared/config"
)

// AllCommitted asks DeleteRecords to delete up to the high watermark.
const AllCommitted = -1

// Retain deletes the committed segments that retention.ms and retention.bytes no longer keep, up to the first
// open transaction. Every replica does this for itself, so that a follower frees its disk without a leader. It
// may block on the disk.
func (p *Partition) Retain(now time.Time) error {
	c := p.config.Load()
	if !c.Delete {
		return nil
	}
	limits := log.Retention{MaxAgeMs: c.RetentionAge.Milliseconds(), MaxBytes: c.RetentionBytes}
	if c.RetentionAge == config.Never {
		limits.MaxAgeMs = -1
	}
	_, err := p.advanceStart(now, func() (int64, error) {
		return p.log.RetentionStart(limits, p.log.StableOffset(p.log.HighWatermark()), now)
	})
	return err
}

// DeleteRecords moves the start of the leader's log up to a committed offset, which it returns. It may block
// on the disk. The followers do the same soon after; AwaitDeletion waits for them.
func (p *Partition) DeleteRecords(offset int64, now time.Time) (int64, error) {
	return p.advanceStart(now, func() (int64, error) {
		view, err := p.Bounds(Consumer, AnyEpoch)
		switch c := p.config.Load(); {
		case err != nil:
			return -1, err
		case c.Compact && !c.Delete:
			return -1, fmt.Errorf("%s has cleanup.policy=compact: %w", p, kerr.PolicyViolation)
		case offset == AllCommitted:
			return view.HighWatermark, nil
		case offset < 0 || offset > view.HighWatermark:
			return -1, fmt.Errorf("%s is committed up to offset %d: %w", p, view.HighWatermark, kerr.OffsetOutOfRange)
		}
		return offset, nil
	})
}

// AwaitDeletion calls done once: with nil when LowWatermark has reached offset, or with a Kafka error when
// this replica stops leading or the time is up.
func (p *Partition) AwaitDeletion(offset int64, now time.Time, timeout time.Duration, done func(error)) {
	if err := p.lockAsLeader(AnyEpoch); err != nil {
		done(err)
		return
	}
	var woken wakeups
	defer woken.run()
	defer p.mu.Unlock()
	p.awaitingStart.add(waiter{offset: offset, deadline: now.Add(timeout), done: done})
	p.settle(now, &woken)
}

// LowWatermark returns the lowest log start among the running replicas, or -1 if that is not known here.
func (p *Partition) LowWatermark() int64 {
	if p.lockAsLeader(AnyEpoch) != nil {
		return -1
	}
	defer p.mu.Unlock()
	return p.leader.LowWatermark(p.log.StartOffset())
}

// advanceStart moves the log's start up to a committed offset. The log cannot be cut between choosing and
// moving, but it takes appends and reads all the while.
func (p *Partition) advanceStart(now time.Time, choose func() (int64, error)) (int64, error) {
	p.trimming.Lock()
	offset, err := choose()
	moves := err == nil && offset > p.log.StartOffset()
	if moves {
		err = p.log.AdvanceStart(offset)
	}
	p.trimming.Unlock()
	if !moves {
		return offset, err
	}

	var woken wakeups
	defer woken.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopReason() == nil {
		p.wakeReaders(&woken)
		p.settle(now, &woken)
	}
	return offset, err
}
