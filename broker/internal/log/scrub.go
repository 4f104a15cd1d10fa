package log

import (
	"math"
	"sync"

	"github.com/klamm-mq/klamm/shared/batch"
)

// scrubVisitBytes is charged for each visit to a segment, so that a step over many small logs ends too.
const scrubVisitBytes = 4096

// scrubber is the position of a pass over every log.
type scrubber struct {
	mu     sync.Mutex
	logs   []*Log // what is left of the pass; the first is in progress
	cursor scrubCursor
}

// scrubCursor is a position in a segment, and what its indexes must say up to there.
type scrubCursor struct {
	at         place
	source     *segment
	generation uint64

	offsetEntries, timeEntries int64 // already checked
	indexedTimeMs              int64
	newest                     entry
}

// Scrub verifies about budgetBytes of synced batches and their indexes, from where the last call stopped.
// It rebuilds bad indexes. It returns all the damage that awaits repair, whoever found it, and whether it
// has just finished a pass over every log.
func (s *Store) Scrub(budgetBytes int64) (damage []Damage, passDone bool) {
	p := &s.scrubber
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.logs) == 0 {
		for _, d := range s.onlineDirs() {
			p.logs = append(p.logs, d.logsWhere(func(l *Log) bool { return l.SyncedOffset() > 0 })...)
		}
	}
	for budgetBytes > 0 && len(p.logs) > 0 {
		more, err := p.logs[0].scrub(&p.cursor, &budgetBytes)
		s.reportSetback(err)
		if !more || err != nil {
			p.logs[0] = nil
			p.logs, p.cursor = p.logs[1:], scrubCursor{}
		}
	}
	return s.Damaged(), len(p.logs) == 0
}

// scrub works on one segment, and reports whether the log has more to verify.
func (l *Log) scrub(c *scrubCursor, budgetBytes *int64) (more bool, err error) {
	*budgetBytes -= scrubVisitBytes
	synced := l.SyncedOffset()
	if c.at.offset >= synced {
		return false, nil
	}
	from := c.at.offset
	err = l.inspect(from, l.examine, func(v *view) error {
		if c.source != v.source || c.generation != v.generation {
			*c = scrubCursor{at: v.start(), source: v.source, generation: v.generation,
				indexedTimeMs: batch.NoTimestamp, newest: entry{value: batch.NoTimestamp}}
		}
		return c.verify(v, synced, budgetBytes)
	})
	return c.at.offset < synced, err
}

// verify checks at least one batch, unless there is none left below endOffset.
func (c *scrubCursor) verify(v *view, endOffset int64, budgetBytes *int64) error {
	check := indexCheck{scrubCursor: c, index: &v.index}
	if err := check.readAhead(); err != nil {
		return err
	}
	w, from := v.walk(c.at, min(max(*budgetBytes, headerReadBytes), bodyReadBytes)), c.at
	err := w.each(func(header batch.Batch) (bool, error) {
		if w.at.offset >= endOffset || *budgetBytes <= 0 && w.at != from {
			return false, nil
		}
		*budgetBytes -= int64(header.SizeBytes())
		if err := w.checkCRC(); err != nil {
			return false, err
		}
		return true, check.batch(header, w.at.pos)
	})
	if c.at = w.at; err != nil || w.at != v.limit() {
		return err
	}
	if err := check.timeUpTo(v.end); err != nil {
		return err
	}
	if check.nextOffset != noEntry || check.nextTime != noEntry {
		return errMismatch
	}
	return nil
}

var noEntry = entry{math.MaxInt64, math.MaxInt64}

// indexCheck compares a segment's indexes with its batches, in order.
type indexCheck struct {
	*scrubCursor
	index                *index
	nextOffset, nextTime entry
}

func (k *indexCheck) readAhead() (err error) {
	if k.nextOffset, err = entryOrNone(&k.index.offsets, k.offsetEntries); err != nil {
		return err
	}
	k.nextTime, err = entryOrNone(&k.index.times, k.timeEntries)
	return err
}

func entryOrNone(t *table, i int64) (entry, error) {
	if i >= t.len() {
		return noEntry, nil
	}
	return t.at(i)
}

func (k *indexCheck) batch(header batch.Batch, pos int64) (err error) {
	// A time entry can be written well after its batch, and so after the step that passed the batch.
	if err := k.timeUpTo(header.BaseOffset()); err != nil {
		return err
	}
	if header.MaxTimestamp() > k.newest.value {
		k.newest = entry{header.LastOffset(), header.MaxTimestamp()}
	}
	if err := k.timeUpTo(header.LastOffset() + 1); err != nil || k.nextOffset.value > pos {
		return err
	}
	if k.nextOffset != (entry{header.LastOffset(), pos}) || k.indexedTimeMs != k.newest.value {
		return errMismatch
	}
	k.offsetEntries++
	k.nextOffset, err = entryOrNone(&k.index.offsets, k.offsetEntries)
	return err
}

// timeUpTo checks the next time entry if it is below endOffset.
func (k *indexCheck) timeUpTo(endOffset int64) (err error) {
	if k.nextTime.offset >= endOffset {
		return nil
	}
	if k.nextTime != k.newest {
		return errMismatch
	}
	k.indexedTimeMs = k.newest.value
	k.timeEntries++
	k.nextTime, err = entryOrNone(&k.index.times, k.timeEntries)
	return err
}
