package log

import (
	"slices"
	"time"
)

// recoveryPoint is the end of the part of a log that is durable together with its indexes.
type recoveryPoint struct {
	place
	segment                    int64 // base offset of the segment that pos is in
	offsetEntries, timeEntries int64 // of that segment's indexes
	startedMs                  int64 // of that segment
}

func (s *segment) recoveryPoint() recoveryPoint {
	return recoveryPoint{s.limit(), s.base, s.index.offsets.stored, s.index.times.stored, s.startedMs}
}

// SyncedOffset returns the offset below which every record survives a power loss.
func (l *Log) SyncedOffset() int64 { return l.synced.Load() }

// Sync makes everything appended before the call survive a power loss. Appends and reads go on
// meanwhile, and concurrent calls share one fsync.
func (l *Log) Sync() error {
	target := l.EndOffset()
	l.slow.Lock()
	defer l.slow.Unlock()
	return l.syncTo(target)
}

// syncTo syncs the whole log unless it is already synced up to target. The caller holds l.slow.
func (l *Log) syncTo(target int64) error {
	l.mu.Lock()
	if err := l.usableLocked(); err != nil || l.synced.Load() >= target && (l.rooted || !l.onDisk) {
		l.mu.Unlock()
		return err
	}
	end, folderSynced := l.active().end, l.folderSynced
	unsynced := slices.Clone(l.segments[l.segmentIndexLocked(l.synced.Load()):])
	l.folderSynced = true
	l.mu.Unlock()

	if err := l.syncFiles(unsynced, folderSynced); err != nil {
		l.mu.Lock()
		l.folderSynced = false
		l.mu.Unlock()
		return l.dir.writeFailed(err)
	}
	// The kernel reports a failed write-back once, perhaps to the sync of another log.
	if l.dir.offline.Load() {
		return ErrOffline
	}
	l.synced.Store(end)
	return nil
}

func (l *Log) syncFiles(segments []*segment, folderSynced bool) error {
	for _, s := range segments {
		if err := s.data.sync(); err != nil {
			return err
		}
	}
	if !l.rooted {
		if err := syncFile(l.store.fs, l.path(metadataName)); err != nil {
			return err
		}
		if err := l.store.fs.SyncDir(l.dir.path); err != nil {
			return err
		}
	}
	if !l.rooted || !folderSynced {
		if err := l.store.fs.SyncDir(l.folder); err != nil {
			return err
		}
	}
	l.rooted = true
	return nil
}

// advance is what moving the recovery point to the log end has to store.
type advance struct {
	point                recoveryPoint
	indexFiles           []*file
	state, kafkaSnapshot []byte // nil when there is no need for the file
}

// advancePoint moves the recovery point to the log end. The caller holds l.slow, and the point is
// durable after the next flush of the directory's checkpoint.
func (l *Log) advancePoint() error {
	if err := l.writeAborts(); err != nil {
		return err
	}
	next, err := l.prepareAdvance()
	if err != nil || next.point == l.point && next.state == nil {
		return err
	}
	if err := l.syncTo(next.point.offset); err != nil {
		return err
	}
	if err := l.storeAdvance(next); err != nil {
		return l.dir.writeFailed(err)
	}
	l.point, l.behindSince, l.indexesInDoubt = next.point, time.Time{}, false
	l.record()
	return l.dir.writeFailed(l.pruneStates())
}

func (l *Log) prepareAdvance() (advance, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usableLocked(); err != nil {
		return advance{}, err
	}
	if err := l.active().index.flush(); err != nil {
		return advance{}, l.dir.writeFailed(err)
	}
	next := advance{point: l.active().recoveryPoint()}
	for _, s := range l.segments[l.segmentIndexLocked(l.point.segment):] {
		for _, t := range s.index.tables() {
			if t.stored > 0 || l.indexesInDoubt {
				next.indexFiles = append(next.indexFiles, t.file)
			}
		}
	}
	if next.point.offset > 0 && !slices.Contains(l.states, next.point.offset) {
		next.state = l.stateLocked().encode()
		if l.producers.Len() > 0 {
			next.kafkaSnapshot = l.producers.KafkaSnapshot()
		}
	}
	return next, nil
}

func (l *Log) storeAdvance(next advance) error {
	for _, f := range next.indexFiles {
		if err := f.sync(); err != nil {
			return err
		}
	}
	if next.state != nil {
		if err := l.writeState(next.point.offset, next.state, next.kafkaSnapshot); err != nil {
			return err
		}
	}
	return l.store.fs.SyncDir(l.folder)
}

// record hands the recovery point and high watermark to the checkpoint. The caller holds l.slow.
func (l *Log) record() {
	l.dir.checkpoint.put(promise{l.id, min(l.HighWatermark(), l.EndOffset()), l.point})
}

// recordDurably is record for a value that fell, and so must be stored before the files change.
func (l *Log) recordDurably() error {
	l.record()
	return l.dir.flushCheckpoint()
}

// writeEpochs keeps leader-epoch-checkpoint current. Only Kafka's tools read it, so it is not synced.
// The caller holds l.slow.
func (l *Log) writeEpochs() error {
	l.mu.Lock()
	epochs, onDisk := l.epochs.visible(l.bounds.Start), l.onDisk
	l.mu.Unlock()
	if !onDisk || l.epochsOnDisk != nil && slices.Equal(l.epochsOnDisk, epochs) {
		return nil
	}
	if err := writeFile(l.store.fs, l.path(epochsName), epochs.kafkaText()); err != nil {
		return l.dir.writeFailed(err)
	}
	l.epochsOnDisk = epochs
	return nil
}
