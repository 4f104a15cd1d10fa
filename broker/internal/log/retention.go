package log

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Retention is retention.ms and retention.bytes. A negative value sets no limit.
type Retention struct{ MaxAgeMs, MaxBytes int64 }

// RetentionStart returns the start offset that retention asks for, and changes nothing. By Kafka's rules,
// the oldest segment goes if it ends at or below limit, and either MaxBytes are left without it or its
// greatest timestamp is older than MaxAgeMs. The active segment is no exception.
func (l *Log) RetentionStart(r Retention, limit int64, now time.Time) (int64, error) {
	start := l.startBySize(r.MaxBytes, limit)
	if r.MaxAgeMs < 0 {
		return start, nil
	}
	next := start
	err := l.eachSegment(start, limit, l.examine, func(v *view) (bool, error) {
		if v.end > limit {
			return false, nil
		}
		newestMs, err := l.lastActiveMs(v)
		if err != nil || now.UnixMilli()-newestMs <= r.MaxAgeMs {
			return false, err
		}
		next = v.end
		return true, nil
	})
	if err != nil {
		return start, fmt.Errorf("applying retention to %s: %w", l.id, err)
	}
	return next, nil
}

func (l *Log) startBySize(maxBytes, limit int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	start := l.bounds.Start
	if maxBytes < 0 {
		return start
	}
	leftBytes := l.sizeBytesLocked()
	for _, s := range l.segments {
		if leftBytes -= s.sizeBytes; leftBytes < maxBytes || s.end > limit {
			break
		}
		start = max(start, s.end)
	}
	return start
}

// lastActiveMs is a segment's greatest timestamp. The time of its last write stands in for those that are
// absent or hidden by damage.
func (l *Log) lastActiveMs(v *view) (int64, error) {
	newestMs := v.index.newest.value
	if newestMs >= 0 && len(v.damage) == 0 {
		return newestMs, nil
	}
	info, err := l.store.fs.Stat(v.data.path)
	if err != nil {
		return 0, err
	}
	return max(newestMs, v.startedMs, info.ModTime().UnixMilli()), nil
}

// AdvanceStart durably raises the start offset to one that is committed, and deletes the segments that lie
// wholly below it. What the log knows of producers and of the last leader epoch outlives them.
func (l *Log) AdvanceStart(offset int64) error {
	if offset <= l.StartOffset() {
		return nil
	}
	l.slow.Lock()
	defer l.slow.Unlock()
	if offset <= l.bounds.Start {
		return nil
	}
	if err := l.advanceStart(offset); err != nil {
		return fmt.Errorf("deleting the records of %s before offset %d: %w", l.id, offset, err)
	}
	return nil
}

func (l *Log) advanceStart(offset int64) error {
	first, err := l.firstToKeep(offset)
	if err != nil {
		return err
	}
	l.raiseHighWatermark(offset)
	// A power loss must not leave the log ending before its start.
	if err := l.syncTo(offset); err != nil {
		return err
	}
	if first > l.bounds.first() {
		if err := l.release(first); err != nil {
			return err
		}
	}
	next := l.bounds.from(first)
	next.Start = offset
	if err := l.writeBounds(next); err != nil {
		return l.dir.writeFailed(err)
	}

	l.mu.Lock()
	count := l.segmentIndexLocked(first)
	doomed := voidLocked(l.segments[:count])
	l.segments = slices.Delete(l.segments, 0, count)
	l.bounds, l.epochs = next, l.epochs.since(first-1)
	l.abortsChanged = l.abortsChanged || !l.aborts.isEmpty()
	l.mu.Unlock()
	l.store.enqueue(l)
	if err := l.discard(doomed); err != nil {
		return l.dir.writeFailed(err)
	}
	return l.dir.writeFailed(l.removeStates(0, l.statesUpTo(first-1)))
}

// firstToKeep returns the base of the segment that holds offset. For the log end that is an empty one.
func (l *Log) firstToKeep(offset int64) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usableLocked(); err != nil {
		return 0, err
	}
	if s := l.active(); offset > s.end {
		return 0, fmt.Errorf("the log ends at %d: %w", s.end, kerr.OffsetOutOfRange)
	} else if offset == s.end && s.sizeBytes > 0 {
		if err := l.rollLocked(); err != nil {
			return 0, l.dir.writeFailed(err)
		}
	}
	return l.segmentLocked(offset).base, nil
}

// release makes recovery and the truncation of uncommitted records independent of the batches below base,
// which is a segment's. The caller holds l.slow.
func (l *Log) release(base int64) error {
	if l.point.segment < base {
		if err := l.advancePoint(); err != nil {
			return err
		}
	}
	if err := l.keepStateFrom(base); err != nil {
		return err
	}
	return l.recordDurably()
}

// discard removes the files of segments that the stored bounds no longer include. The names need no sync,
// since recovery removes leftovers.
func (l *Log) discard(segments []*segment) error {
	linger(segments...)
	for _, s := range segments {
		if err := l.removeSegment(s); err != nil {
			return err
		}
	}
	return nil
}
