package log

import (
	"encoding/binary"

	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	offsetEntryBytes = 8
	timeEntryBytes   = 12
	// maxPendingBytes bounds the entries that wait in memory, and is how much a search reads at once.
	maxPendingBytes = 4096
)

// entry is a row of either index: a batch's last offset, and its position or its max timestamp.
type entry struct{ offset, value int64 }

// table is an index file. It is searched in place, so only unwritten entries take memory.
type table struct {
	file    *file
	base    int64 // the offset that stored offsets are relative to
	width   int64
	stored  int64  // entries in the file
	pending []byte // the entries after those
}

func (t *table) len() int64 { return t.stored + int64(len(t.pending))/t.width }

func (t *table) add(e entry) {
	if t.width == offsetEntryBytes {
		t.pending = binary.BigEndian.AppendUint32(t.pending, uint32(e.offset-t.base))
		t.pending = binary.BigEndian.AppendUint32(t.pending, uint32(e.value))
	} else {
		t.pending = binary.BigEndian.AppendUint64(t.pending, uint64(e.value))
		t.pending = binary.BigEndian.AppendUint32(t.pending, uint32(e.offset-t.base))
	}
}

func (t *table) decode(row []byte) entry {
	if t.width == offsetEntryBytes {
		return entry{t.base + int64(binary.BigEndian.Uint32(row)), int64(binary.BigEndian.Uint32(row[4:]))}
	}
	return entry{t.base + int64(binary.BigEndian.Uint32(row[8:])), int64(binary.BigEndian.Uint64(row))}
}

func (t *table) flush() error {
	if len(t.pending) == 0 {
		return nil
	}
	if err := t.file.write(t.pending, t.stored*t.width); err != nil {
		return err
	}
	t.stored, t.pending = t.len(), t.pending[:0]
	return nil
}

// keep forgets all but the first count entries. It leaves the file alone.
func (t *table) keep(count int64) {
	t.stored = min(t.stored, count)
	t.pending = t.pending[:(count-t.stored)*t.width]
}

// rows returns the bytes of the entries [from, to).
func (t *table) rows(from, to int64) ([]byte, error) {
	rows := make([]byte, (to-from)*t.width)
	storedBytes := max(min(to, t.stored)-from, 0) * t.width
	if storedBytes > 0 {
		if n, err := t.file.read(rows[:storedBytes], from*t.width); err != nil {
			return nil, err
		} else if int64(n) < storedBytes {
			return nil, errMismatch
		}
	}
	copy(rows[storedBytes:], t.pending[max(from-t.stored, 0)*t.width:])
	return rows, nil
}

func (t *table) at(i int64) (entry, error) {
	row, err := t.rows(i, i+1)
	if err != nil {
		return entry{}, err
	}
	return t.decode(row), nil
}

// block is some adjacent entries of a table, kept from one search to the next.
type block struct {
	first int64
	rows  []byte
}

func (t *table) block(from, to int64) (block, error) {
	rows, err := t.rows(from, to)
	return block{from, rows}, err
}

// search counts the leading entries that are before a target, and returns the last of them.
func (t *table) search(before func(entry) bool) (count int64, last entry, err error) {
	return t.searchNear(new(block), before)
}

// searchNear is search that reads nothing if the answer lies within near. It leaves there the block that it read.
func (t *table) searchNear(near *block, before func(entry) bool) (count int64, last entry, err error) {
	for end := t.len(); count < end; {
		// The entries of near that are still candidates.
		from, to := max(count, near.first), min(end, near.first+int64(len(near.rows))/t.width)
		probe := (count + end) / 2
		var e entry
		switch {
		case from < to:
			probe = (from + to) / 2
			e = t.decode(near.rows[(probe-near.first)*t.width:])
		case (end-count)*t.width <= maxPendingBytes:
			if *near, err = t.block(count, end); err != nil {
				return 0, entry{}, err
			}
			continue
		default:
			if e, err = t.at(probe); err != nil {
				return 0, entry{}, err
			}
		}
		if before(e) {
			count, last = probe+1, e
		} else {
			end = probe
		}
	}
	return count, last, nil
}

// index is a segment's two indexes. Whenever a batch gets an offset entry, the greatest timestamp up to
// that batch is in the time index, so both can be resumed from their last entries.
type index struct {
	offsets, times table
	indexedPos     int64 // of the last offset entry
	indexedTimeMs  int64 // of the last time entry
	newest         entry // the first batch with the greatest timestamp
}

func (l *Log) newIndex(base int64) index {
	files := l.store.files
	return emptyIndex(base, files.file(l.numbered(base, offsetsSuffix)), files.file(l.numbered(base, timesSuffix)))
}

func emptyIndex(base int64, offsets, times *file) index {
	return index{
		offsets:       table{file: offsets, base: base, width: offsetEntryBytes},
		times:         table{file: times, base: base, width: timeEntryBytes},
		indexedTimeMs: batch.NoTimestamp,
		newest:        entry{value: batch.NoTimestamp},
	}
}

func (x *index) tables() [2]*table { return [2]*table{&x.offsets, &x.times} }

func (x *index) observeTime(header batch.Batch) {
	if header.MaxTimestamp() > x.newest.value {
		x.newest = entry{header.LastOffset(), header.MaxTimestamp()}
	}
}

// add takes note of the batch at pos.
func (x *index) add(header batch.Batch, pos int64, intervalBytes int) {
	x.observeTime(header)
	if pos-x.indexedPos > int64(intervalBytes) {
		x.offsets.add(entry{header.LastOffset(), pos})
		x.indexedPos = pos
		x.addNewest()
	}
}

func (x *index) addNewest() {
	if x.newest.value > x.indexedTimeMs {
		x.times.add(x.newest)
		x.indexedTimeMs = x.newest.value
	}
}

// room is how many more batches surely fit, leaving space for the time entry that closes a segment.
func (x *index) room(maxBytes int) int64 {
	return min(int64(maxBytes)/offsetEntryBytes-x.offsets.len(), int64(maxBytes)/timeEntryBytes-x.times.len()-1)
}

func (x *index) flush() error {
	if err := x.times.flush(); err != nil {
		return err
	}
	return x.offsets.flush()
}

func (x *index) flushIfLarge() error {
	if len(x.offsets.pending) < maxPendingBytes {
		return nil
	}
	return x.flush()
}

// cutFiles durably removes from the files what keep has forgotten.
func (x *index) cutFiles() error {
	for _, t := range x.tables() {
		if size, err := t.file.size(); err != nil {
			return err
		} else if size > t.stored*t.width {
			if err := t.file.truncate(t.stored * t.width); err != nil {
				return err
			}
			if err := t.file.sync(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (x *index) retire() {
	x.offsets.file.retire()
	x.times.file.retire()
}
