package log

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/klamm-mq/klamm/shared/batch"
)

// Segment describes a .log file, which holds the offsets [BaseOffset, EndOffset).
type Segment struct{ BaseOffset, EndOffset, SizeBytes int64 }

// Segments lists the segments in order. The last is the active one.
func (l *Log) Segments() []Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	segments := make([]Segment, len(l.segments))
	for i, s := range l.segments {
		segments[i] = Segment{s.base, s.end, s.sizeBytes}
	}
	return segments
}

// SegmentTimes returns the max timestamp of a segment's first batch and the greatest of all, or -1 for an
// empty one. Only the first call for a segment reads the disk.
func (l *Log) SegmentTimes(baseOffset int64) (firstMs, newestMs int64, err error) {
	err = l.inspect(baseOffset, l.examine, func(v *view) error {
		firstMs, newestMs = cmp.Or(v.firstMs, batch.NoTimestamp), v.index.newest.value
		if v.base != baseOffset {
			return ErrChanged
		} else if v.firstMs != 0 || v.sizeBytes == 0 {
			return nil
		}
		return v.walk(v.start(), batch.HeaderSize).each(func(header batch.Batch) (bool, error) {
			l.mu.Lock()
			defer l.mu.Unlock()
			firstMs, v.source.firstMs = header.MaxTimestamp(), header.MaxTimestamp()
			return false, nil
		})
	})
	if err != nil {
		return 0, 0, fmt.Errorf("reading the times of segment %d of %s: %w", baseOffset, l.id, err)
	}
	return firstMs, newestMs, nil
}

// Roll closes the active segment, unless it is empty.
func (l *Log) Roll() error {
	l.slow.Lock()
	defer l.slow.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usableLocked(); err != nil || l.active().sizeBytes == 0 {
		return err
	}
	l.store.enqueue(l)
	return l.dir.writeFailed(l.rollLocked())
}

// Cleaned is how far compaction has got.
type Cleaned struct {
	// Offset is the first dirty one. Truncate, Restart and Repair lower it.
	Offset int64
	// DueMs is the cleaner's own, and is only stored.
	DueMs int64
}

// Cleaned returns what the last Cleaning.Finish stored, with an offset no lower than the start.
func (l *Log) Cleaned() Cleaned {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.bounds.Cleaned
	c.Offset = max(c.Offset, l.bounds.Start)
	return c
}

// Cleaning is one pass of compaction. A record may be dropped only for a later one that is still in the
// log, so once any records have been cut or replaced the methods fail with ErrChanged.
//
// Callbacks get whole batches with valid CRCs, which last only for the call, and none that lies wholly
// below the start. They may block, and their error ends the work and is returned wrapped.
type Cleaning struct {
	log       *Log
	revisions uint64
}

// BeginCleaning must come before anything is learnt about the log for the pass.
func (l *Log) BeginCleaning() *Cleaning {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &Cleaning{l, l.revisions}
}

func (c *Cleaning) check() error {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	if err := c.log.usableLocked(); err != nil || c.log.revisions == c.revisions {
		return err
	}
	return ErrChanged
}

// Scan visits the batches that overlap the offsets [from, to). It fails with ErrDamaged rather than skip any.
func (c *Cleaning) Scan(from, to int64, visit func(batch.Batch) error) error {
	if err := c.scan(from, to, visit); err != nil {
		return fmt.Errorf("scanning %s: %w", c.log.id, err)
	}
	return nil
}

func (c *Cleaning) scan(from, to int64, visit func(batch.Batch) error) error {
	var stopped error // kept from inspect, which takes every error for one of the storage
	err := c.log.eachSegment(from, to, c.log.examine, func(v *view) (bool, error) {
		if stopped = cmp.Or(stopped, c.check()); stopped != nil {
			return false, nil
		}
		from = max(from, v.logStart)
		if d, ok := v.damageFrom(from); ok && d.from.offset < to {
			return false, ErrDamaged
		}
		w, err := v.seek(from)
		if err != nil {
			return false, err
		}
		w.readBytes = bodyReadBytes
		err = w.each(func(header batch.Batch) (bool, error) {
			if header.BaseOffset() >= to {
				return false, nil
			}
			b, err := w.whole()
			if err != nil {
				return false, err
			}
			from = header.LastOffset() + 1
			stopped = visit(b)
			return stopped == nil && from < to, nil
		})
		return stopped == nil, err
	})
	return cmp.Or(stopped, c.check(), err)
}

// Rewrite replaces the closed segments with the committed offsets [from, to) by one, atomically and durably.
// filter returns the batch to store: the one it was given, nil, or one with the same offsets and leader
// epoch. If it drops the very last, an empty batch takes that offset. Appends and reads go on meanwhile.
// It may drop an abort marker only once no transaction that was aborted before has a record left.
func (c *Cleaning) Rewrite(from, to int64, filter func(batch.Batch) (batch.Batch, error)) error {
	if err := c.rewrite(from, to, filter); err != nil {
		return fmt.Errorf("rewriting offsets %d to %d of %s: %w", from, to-1, c.log.id, err)
	}
	return nil
}

func (c *Cleaning) rewrite(from, to int64, filter func(batch.Batch) (batch.Batch, error)) error {
	return c.log.withDraft(from, func(d *draft) error {
		run, sizeBytes := c.log.closedRun(from, to)
		if run == nil {
			return cmp.Or(c.check(), ErrChanged)
		}
		changed := len(run) > 1
		err := c.scan(from, to, func(b batch.Batch) error {
			kept, err := filter(b)
			if err != nil {
				return err
			}
			if m, ok := b.Marker(); ok && !m.Commit && kept == nil {
				d.abortsFrom = b.LastOffset() + 1
			}
			if kept == nil && b.LastOffset() == to-1 {
				kept = placeholder(to-1, b.LeaderEpoch(), b.MaxTimestamp())
			} else if kept == nil {
				return nil
			} else if !bytes.Equal(kept, b) {
				if err := checkFiltered(kept, b); err != nil {
					return err
				}
			}
			changed = changed || !bytes.Equal(kept, b)
			return d.add(kept)
		})
		if err != nil || !changed && d.sizeBytes == sizeBytes {
			return err
		}
		return d.commit(func() error {
			if now, _ := c.log.closedRun(from, to); !slices.Equal(now, run) || d.end != to {
				return cmp.Or(c.check(), ErrChanged)
			}
			return c.check()
		})
	})
}

// closedRun returns the closed segments that have exactly the offsets [from, to), or nil.
func (l *Log) closedRun(from, to int64) (run []*segment, sizeBytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first, next := l.segmentIndexLocked(from), l.segmentIndexLocked(to)
	if from >= to || l.segments[first].base != from || l.segments[next].base != to {
		return nil, 0
	}
	for _, s := range l.segments[first:next] {
		run, sizeBytes = append(run, s), sizeBytes+s.sizeBytes
	}
	return run, sizeBytes
}

func checkFiltered(kept, original batch.Batch) error {
	b, rest, err := batch.Next(kept)
	if err != nil {
		return err
	}
	if len(rest) > 0 || b.BaseOffset() != original.BaseOffset() || b.LastOffset() != original.LastOffset() ||
		b.LeaderEpoch() != original.LeaderEpoch() {
		return errors.New("the filter changed the offsets or the leader epoch of a batch")
	}
	return b.CheckCRC()
}

// Finish durably stores how far the pass got. The offset may lie inside a segment.
func (c *Cleaning) Finish(cleaned Cleaned) error {
	l := c.log
	l.slow.Lock()
	defer l.slow.Unlock()
	end := l.EndOffset()
	if err := c.check(); err != nil || end == 0 {
		return err
	}
	cleaned.Offset = min(cleaned.Offset, end)
	if err := l.syncTo(cleaned.Offset); err != nil {
		return err
	}
	next := l.bounds
	next.Cleaned = cleaned
	return l.dir.writeFailed(l.storeBounds(next))
}
