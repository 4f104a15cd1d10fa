package log

import (
	"math"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

// Guard is producer.State.Guard at the log's end.
func (l *Log) Guard(c producer.Claim, leaderEpoch int32) (producer.Guard, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Guard(c, leaderEpoch, l.active().end)
}

// CheckGuarded is CheckProducer for a batch that may open a transaction.
func (l *Log) CheckGuarded(b batch.Batch, g producer.Guard) (*producer.Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.CheckGuarded(b, g)
}

// Admit is producer.State.Admit.
func (l *Log) Admit(producerID int64, epoch int16, g producer.Guard) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Admit(producerID, epoch, g)
}

// CheckMarker is producer.State.CheckMarker.
func (l *Log) CheckMarker(m batch.Marker, transactionVersion int8) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.CheckMarker(m, transactionVersion)
}

// Producers lists the remembered producers by id.
func (l *Log) Producers() []producer.Active {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Active()
}

// OpenTransactions is producer.State.Open.
func (l *Log) OpenTransactions(idleBeforeMs int64) (open, idle int) {
	if !l.unstable.Load() {
		return 0, 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Open(idleBeforeMs)
}

// StableOffset returns the last stable offset under a high watermark: every transaction with a record
// before it has a committed marker. It takes no lock unless some transaction lacks one.
func (l *Log) StableOffset(highWatermark int64) int64 {
	if !l.unstable.Load() {
		return highWatermark
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	firstUnstable := l.producers.Settle(highWatermark)
	if doubt := l.aborts.doubt; doubt.Exists {
		firstUnstable = min(firstUnstable, doubt.From)
	}
	l.unstable.Store(firstUnstable != math.MaxInt64)
	return min(max(firstUnstable, l.bounds.Start), highWatermark)
}

// InDoubt reports whether damage holds the last stable offset back. Store.Maintain ends that once it can, which
// is the only time that offset moves while the watermark and the start stand still.
func (l *Log) InDoubt() bool { return l.inDoubt.Load() }

// maxCatchUps bounds how often relearn chases the end of a log that is being appended to.
const maxCatchUps = 100

// relearn replays the whole log if its transactions are in doubt and no damage is left. It reports whether
// they are still in doubt. The caller holds l.slow.
func (l *Log) relearn() (inDoubt bool, err error) {
	if inDoubt = l.InDoubt(); !inDoubt || len(l.damaged()) > 0 {
		return inDoubt, nil
	}
	s := state{offset: l.bounds.Start, producers: new(producer.State)}
	for range maxCatchUps {
		end := l.EndOffset()
		if err := l.replay(&s, end, l.store.nowMs.Load()); err != nil || s.skippedDamage {
			return true, err
		}
		l.mu.Lock()
		caughtUp := l.active().end == end
		if caughtUp {
			l.adoptLocked(s)
		}
		l.mu.Unlock()
		if caughtUp {
			return false, nil
		}
	}
	return true, nil
}
