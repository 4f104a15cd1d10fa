package log

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/batch"
)

// Append stamps a validated batch with its offset and leader epoch, in place, and writes it.
func (l *Log) Append(b batch.Batch, leaderEpoch int32, now time.Time) (baseOffset int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	baseOffset = l.active().end
	b.SetBaseOffset(baseOffset)
	b.SetLeaderEpoch(leaderEpoch)
	if err := l.appendLocked(b, now.UnixMilli()); err != nil {
		return -1, err
	}
	return baseOffset, nil
}

// AppendReplicated writes whole batches that continue the log, and whose CRCs the caller has verified.
// If one of them does not continue it, none is written. Offsets may be left out before a batch: the caller
// vouches that compaction did that.
func (l *Log) AppendReplicated(data []byte, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.appendLocked(data, now.UnixMilli())
}

func (l *Log) appendLocked(data []byte, nowMs int64) error {
	if err := l.usableLocked(); err != nil {
		return err
	} else if l.finishing {
		return ErrClosed
	}
	if err := l.checkContinuesLocked(data); err != nil {
		return err
	}
	l.nowMs = nowMs
	for len(data) > 0 {
		writtenBytes, err := l.writeRunLocked(data)
		if err != nil {
			return l.dir.writeFailed(err)
		}
		data = data[writtenBytes:]
		l.store.enqueue(l)
	}
	return nil
}

func (l *Log) checkContinuesLocked(data []byte) error {
	offset, epoch := l.active().end, l.epochs.last()
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", l.id, err)
		case b.BaseOffset() < offset || b.LastOffset()-offset > math.MaxInt32:
			return fmt.Errorf("%s: a batch starts at offset %d, but the log would end at %d: %w",
				l.id, b.BaseOffset(), offset, kerr.OffsetOutOfRange)
		case b.LeaderEpoch() < epoch:
			return fmt.Errorf("%s: a batch of leader epoch %d cannot follow one of epoch %d: %w",
				l.id, b.LeaderEpoch(), epoch, kerr.FencedLeaderEpoch)
		}
		offset, epoch, data = b.LastOffset()+1, b.LeaderEpoch(), rest
	}
	return nil
}

// writeRunLocked writes, with one call, the leading batches that go into one segment.
func (l *Log) writeRunLocked(data []byte) (writtenBytes int, err error) {
	if !l.onDisk {
		if err := l.createLocked(); err != nil {
			return 0, err
		}
	}
	run := l.fittingLocked(data)
	if len(run) == 0 {
		return 0, l.rollLocked()
	}
	s := l.active()
	if err := s.index.flushIfLarge(); err != nil {
		return 0, err
	}
	if !s.gapped && hasGap(run, s.end) {
		l.folderSynced = false
		if err := l.markGapped(s.base); err != nil {
			return 0, err
		}
		s.gapped = true
	}
	if err := s.data.write(run, s.sizeBytes); err != nil {
		return 0, err
	}
	if s.startedMs == 0 {
		s.startedMs = l.nowMs
	}
	mark := l.store.appendedBytes.Add(int64(len(run)))
	for rest := run; len(rest) > 0; rest = rest[batch.Batch(rest).SizeBytes():] {
		l.recent.add(recentBatch{place: s.limit(), mark: mark, atMs: l.nowMs})
		l.applyLocked(batch.Batch(rest[:batch.Batch(rest).SizeBytes()]))
	}
	return len(run), nil
}

// hasGap reports whether whole batches leave out any offset from offset on.
func hasGap(data []byte, offset int64) bool {
	for b := batch.Batch(data); len(b) > 0; offset, b = b.LastOffset()+1, b[b.SizeBytes():] {
		if b.BaseOffset() != offset {
			return true
		}
	}
	return false
}

// markGapped must precede the first gap in a segment, which recovery would otherwise take for a bad write.
func (l *Log) markGapped(base int64) error {
	return writeFile(l.store.fs, l.numbered(base, gapsSuffix), nil)
}

// fittingLocked returns the leading batches that the active segment takes. An empty one takes any batch.
func (l *Log) fittingLocked(data []byte) []byte {
	s := l.active()
	room := s.index.room(l.config.IndexMaxBytes)
	if s.sizeBytes > 0 && s.startedMs != 0 && l.dueByAgeLocked(l.nowMs-s.startedMs) {
		room = 0
	}
	runBytes := 0
	for ; runBytes < len(data); room-- {
		b, pos := batch.Batch(data[runBytes:]), s.sizeBytes+int64(runBytes)
		if pos > 0 && (room <= 0 || pos+int64(b.SizeBytes()) > l.config.SegmentBytes || !s.addressable(b, pos)) {
			break
		}
		runBytes += b.SizeBytes()
	}
	return data[:runBytes]
}

// dueByAgeLocked takes the jitter from a hash, so that it needs no randomness and survives restarts.
func (l *Log) dueByAgeLocked(ageMs int64) bool {
	maxAgeMs := l.config.SegmentAge.Milliseconds()
	if jitterMs := min(l.config.SegmentJitter.Milliseconds(), maxAgeMs); jitterMs > 0 && ageMs > maxAgeMs-jitterMs {
		sum := crc32.ChecksumIEEE(binary.BigEndian.AppendUint64([]byte(l.id.String()), uint64(l.active().base)))
		maxAgeMs -= int64(float64(jitterMs) * float64(sum) / (1 << 32))
	}
	return ageMs > maxAgeMs
}

// applyLocked accounts for a batch that lies at the end of the active segment. Of a control batch it needs
// more than the header.
func (l *Log) applyLocked(header batch.Batch) {
	s := l.active()
	if header.BaseOffset() > s.end {
		l.raiseHighWatermark(header.BaseOffset())
	}
	l.epochs = l.epochs.with(header.LeaderEpoch(), s.end)
	if aborted, ok := l.producers.Apply(header, l.nowMs); ok {
		l.aborts.tail, l.abortsChanged = append(l.aborts.tail, aborted), true
	}
	if header.IsTransactional() {
		l.unstable.Store(true)
	}
	s.extend(header, l.config.IndexIntervalBytes)
}

func (s *segment) extend(header batch.Batch, indexIntervalBytes int) {
	if s.sizeBytes == 0 {
		s.firstMs = header.MaxTimestamp()
	}
	s.index.add(header, s.sizeBytes, indexIntervalBytes)
	s.end, s.sizeBytes = header.LastOffset()+1, s.sizeBytes+int64(header.SizeBytes())
}

// createLocked makes the folder and the first segment. Sync makes them durable.
func (l *Log) createLocked() error {
	if err := l.store.fs.MkdirAll(l.folder); err != nil {
		return err
	}
	if err := writeFile(l.store.fs, l.path(metadataName), encodeMetadata(l.id.TopicID)); err != nil {
		return err
	}
	first := l.newSegment(0)
	if err := l.createFilesLocked(first); err != nil {
		return err
	}
	*l.active(), l.onDisk = *first, true // in place, since views refer to it
	return nil
}

func (l *Log) createFilesLocked(s *segment) error {
	l.folderSynced = false
	for _, path := range s.paths() {
		if err := writeFile(l.store.fs, path, nil); err != nil {
			return err
		}
	}
	return nil
}

// rollLocked closes the active segment, which must not be empty, and starts the next.
func (l *Log) rollLocked() error {
	if err := l.active().seal(); err != nil {
		return err
	}
	next := l.newSegment(l.active().end)
	if err := l.createFilesLocked(next); err != nil {
		return err
	}
	l.segments = append(l.segments, next)
	l.recent = l.recent[:0]
	return nil
}

// seal completes the index files of a segment that gets no more batches.
func (s *segment) seal() error {
	s.index.addNewest()
	if err := s.index.flush(); err != nil {
		return err
	}
	s.index.offsets.pending, s.index.times.pending = nil, nil
	return nil
}
