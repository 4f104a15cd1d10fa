package log

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"syscall"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	draftWriteBytes = 256 << 10
	// draftSyncBytes keeps each sync short, since on most file systems appends to other files wait behind it.
	draftSyncBytes = 4 << 20
)

// draft is a segment being written under staged names, to take the place of a run of closed segments.
type draft struct {
	segment
	log                *Log
	swap               int64
	indexIntervalBytes int
	// dirtyFrom is where the draft may hold records that compaction had already removed.
	dirtyFrom int64
	// abortsFrom lies after the last abort marker that the draft leaves out.
	abortsFrom int64

	held        []*file // stay open, because the folder may be renamed and its name used again
	unwritten   []byte
	syncedBytes int64
	committed   bool
}

// withDraft has write fill and commit a draft, and removes its files if that does not happen.
func (l *Log) withDraft(base int64, write func(*draft) error) error {
	l.staging.Lock()
	defer l.staging.Unlock()
	d := &draft{segment: *l.newSegment(base), log: l, dirtyFrom: math.MaxInt64}
	err := d.create()
	if err == nil {
		err = write(d)
	}
	if closeErr := d.close(); err == nil {
		return closeErr
	}
	return err
}

func (d *draft) create() error {
	l := d.log
	l.slow.Lock()
	defer l.slow.Unlock()
	l.mu.Lock()
	err, onDisk := l.usableLocked(), l.onDisk
	d.swap, d.indexIntervalBytes = l.bounds.Swaps+1, l.config.IndexIntervalBytes
	l.mu.Unlock()
	for _, f := range d.files() {
		f.path = stagedPath(f.path, d.swap)
	}
	if err != nil {
		return err
	} else if !onDisk {
		return ErrChanged
	}
	for _, f := range d.files() {
		if err := writeFile(l.store.fs, f.path, nil); err != nil {
			return d.writeFailed(err)
		}
		if _, err := f.acquire(); err != nil {
			return d.writeFailed(err)
		}
		d.held = append(d.held, f)
	}
	return nil
}

func (d *draft) close() (err error) {
	l := d.log
	l.slow.Lock()
	l.mu.Lock()
	usable := l.usableLocked() == nil
	l.mu.Unlock()
	if usable && !d.committed {
		if err = removeFiles(l.store.fs, d.paths()...); err != nil {
			err = l.dir.fail(err) // they would be committed with the next draft, which gets the same number
		}
	}
	l.slow.Unlock()
	for _, f := range d.held {
		f.retire()
		f.release()
	}
	return err
}

// writeFailed spares the directory when there is merely no room for a second copy of the segments.
func (d *draft) writeFailed(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return storageError(err)
	}
	return d.log.dir.writeFailed(err)
}

func (d *draft) add(b batch.Batch) error {
	if !d.addressable(b, d.sizeBytes) {
		return fmt.Errorf("offset %d at position %d is out of the reach of one segment", b.LastOffset(), d.sizeBytes)
	}
	intervalBytes := d.indexIntervalBytes
	if n := len(d.damage); n > 0 && d.damage[n-1].to == d.limit() {
		intervalBytes = 0 // as in survey
	}
	d.gapped = d.gapped || b.BaseOffset() > d.end
	d.unwritten = append(d.unwritten, b...)
	d.extend(b, intervalBytes)
	return d.writeIfLarge()
}

func (d *draft) writeIfLarge() error {
	if len(d.unwritten) < draftWriteBytes {
		return nil
	}
	if err := d.write(); err != nil || d.sizeBytes-d.syncedBytes < draftSyncBytes {
		return err
	}
	d.syncedBytes = d.sizeBytes
	return d.log.dir.writeFailed(d.data.sync())
}

func (d *draft) write() error {
	if err := d.data.write(d.unwritten, d.sizeBytes-int64(len(d.unwritten))); err != nil {
		return d.writeFailed(err)
	}
	d.unwritten = d.unwritten[:0]
	return d.writeFailed(d.index.flushIfLarge())
}

// commit puts the draft in the place of the segments with its offsets. check says, while nothing else can
// change them, whether they are still the ones that were read.
func (d *draft) commit(check func() error) error {
	l := d.log
	if err := d.write(); err != nil {
		return err
	}
	if err := d.seal(); err != nil {
		return d.writeFailed(err)
	}
	for _, f := range d.files() {
		if err := f.sync(); err != nil {
			return l.dir.writeFailed(err)
		}
	}

	l.slow.Lock()
	defer l.slow.Unlock()
	if err := check(); err != nil {
		return err
	}
	// The records for which others were dropped must be as durable as the dropping.
	if err := l.syncTo(l.EndOffset()); err != nil {
		return err
	}
	if err := l.release(d.end); err != nil {
		return err
	}
	if d.gapped {
		if err := l.markGapped(d.base); err != nil {
			return d.writeFailed(err)
		}
	}
	if err := l.store.fs.SyncDir(l.folder); err != nil {
		return l.dir.writeFailed(err)
	}
	if err := d.swapIn(); err != nil {
		// The next start may complete the swap, so the old segments must not change any more.
		return l.dir.fail(err)
	}
	return nil
}

func (d *draft) swapIn() error {
	l := d.log
	s := l.newSegment(d.base)
	files := s.files()
	*s = d.segment
	s.index.offsets.file, s.index.times.file, s.data = files[0], files[1], files[2]

	next := l.bounds
	next.Swaps, next.SettledEnd = d.swap, max(next.SettledEnd, d.end)
	next.Cleaned.Offset, next.abortsFrom = min(next.Cleaned.Offset, d.dirtyFrom), max(next.abortsFrom, d.abortsFrom)
	l.mu.Lock()
	from, to := l.segmentIndexLocked(d.base), l.segmentIndexLocked(d.end)
	old := slices.Clone(l.segments[from:to])
	next.settled = describeClosed(l.segments[:l.segmentIndexLocked(next.SettledEnd)])
	l.mu.Unlock()
	next.settled = slices.Replace(next.settled, from, to, closedSegment{d.base, d.sizeBytes})

	d.committed = true
	if err := l.writeBounds(next); err != nil {
		return err
	}
	// A reader that now misses a file has its segment examined, and so waits for l.slow.
	linger(old[0])
	for i, staged := range d.files() {
		if err := l.store.fs.Rename(staged.path, files[i].path); err != nil {
			return err
		}
	}
	l.mu.Lock()
	voidLocked(old)
	l.segments, l.bounds = slices.Replace(l.segments, from, to, s), next
	if d.dirtyFrom < d.end {
		l.revisions++
	}
	if d.abortsFrom > 0 {
		l.abortsChanged = true
		l.store.enqueue(l)
	}
	l.mu.Unlock()
	if err := l.discard(old[1:]); err != nil {
		return err
	}
	return l.store.fs.SyncDir(l.folder)
}

// placeholder returns a batch without records. It keeps a segment's last offset, so that a reader always
// finds a batch ahead in the segment, and a file that has lost its end is told from one that was compacted.
func placeholder(offset int64, leaderEpoch int32, maxTimestamp int64) batch.Batch {
	const lengthEnd = 12 // the length counts the bytes after itself
	b := (&kmsg.RecordBatch{
		FirstOffset: offset, Length: batch.HeaderSize - lengthEnd, PartitionLeaderEpoch: leaderEpoch, Magic: 2,
		FirstTimestamp: batch.NoTimestamp, MaxTimestamp: maxTimestamp,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(b[crcAt:], crc32.Checksum(b[crcAt+4:], castagnoli))
	return b
}
