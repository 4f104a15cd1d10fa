package log

import (
	"fmt"
	"slices"
)

// Truncate removes the batch that holds offset and all later ones, durably. If offset lies in damage,
// the whole of that damage goes. The log then ends with the last batch that is left, and starts no later
// than that. Below the start offset, Truncate is Restart with no epoch.
func (l *Log) Truncate(offset int64) error {
	if offset = max(offset, 0); offset >= l.EndOffset() {
		return nil
	}
	l.slow.Lock()
	defer l.slow.Unlock()
	if offset < l.bounds.Start {
		return l.restart(offset, noEpoch)
	}
	kept, replayed, err := l.planCut(offset)
	if err != nil {
		return fmt.Errorf("truncating %s to offset %d: %w", l.id, offset, err)
	}
	if err := l.cut(kept, replayed); err != nil {
		// The files and the memory may now disagree, whatever the error was.
		return l.dir.fail(err)
	}
	l.store.enqueue(l)
	return nil
}

// planCut returns the last segment and the state as they will be. It changes neither.
func (l *Log) planCut(offset int64) (kept *view, replayed state, err error) {
	for kept == nil || !l.current(kept) {
		err = l.inspect(offset, l.examineLocked, func(v *view) error {
			kept = v
			return v.trim(offset)
		})
		if err != nil {
			return nil, state{}, err
		}
		if replayed, err = l.readState(kept.end); err != nil {
			return nil, state{}, storageError(err)
		}
		if err := l.replay(&replayed, kept.end, l.store.nowMs.Load()); err != nil {
			return nil, state{}, err
		}
	}
	return kept, replayed, nil
}

func (l *Log) cut(kept *view, replayed state) error {
	if err := l.storeBounds(l.bounds.upTo(kept.base, kept.end)); err != nil {
		return err
	}
	if err := l.lowerPromises(kept); err != nil {
		return err
	}
	l.mu.Lock()
	index := l.segmentIndexLocked(kept.base)
	doomed := slices.Clone(l.segments[index+1:])
	l.mu.Unlock()
	if err := l.cutFiles(&kept.segment, doomed); err != nil {
		return err
	}
	if err := l.adoptCut(index, kept, replayed); err != nil {
		return err
	}
	if err := l.finishCut(); err != nil {
		return err
	}
	linger(doomed...)
	// The start falls last, or a crash could bring back deleted records.
	return l.fitBounds(kept.end)
}

func (l *Log) lowerPromises(kept *view) error {
	if kept.end < l.point.offset {
		lower := kept.recoveryPoint()
		if lower.segment == l.point.segment {
			// Entries written since the old point are not durable.
			lower.timeEntries = min(lower.timeEntries, l.point.timeEntries)
		}
		l.point = lower
	}
	l.synced.Store(min(l.synced.Load(), kept.end))
	l.highWatermark.Store(min(l.highWatermark.Load(), kept.end))
	return l.recordDurably()
}

// cutFiles shortens the files of last to match it, and removes later segments and states. Until
// finishCut a marker tells the next start that a cut may be visible without being durable: batches
// appended after such a cut could mix with the old ones in a power loss.
func (l *Log) cutFiles(last *segment, doomed []*segment) error {
	if err := writeFile(l.store.fs, l.path(cutMarkerName), nil); err != nil {
		return err
	}
	if err := l.removeStates(l.statesUpTo(last.end), len(l.states)); err != nil {
		return err
	}
	for _, s := range slices.Backward(doomed) {
		s.retire()
		if err := l.removeSegment(s); err != nil {
			return err
		}
	}
	if err := last.data.truncate(last.sizeBytes); err != nil {
		return err
	}
	if err := last.index.cutFiles(); err != nil {
		return err
	}
	for _, f := range last.files() {
		if err := f.sync(); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) finishCut() error {
	if err := l.store.fs.SyncDir(l.folder); err != nil {
		return err
	}
	return removeFiles(l.store.fs, l.path(cutMarkerName))
}

// adoptCut makes the memory match the files, and sends later appends to a new file: Ranges and socket
// buffers may still refer to the positions that were cut.
func (l *Log) adoptCut(index int, kept *view, replayed state) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	voidLocked(l.segments[index:])
	l.revisions++
	l.segments = slices.Delete(l.segments, index+1, len(l.segments))
	s := l.active()
	s.end, s.sizeBytes, s.index, s.damage = kept.end, kept.sizeBytes, kept.index, kept.damage
	l.epochs, l.recent = l.epochs.below(kept.end), nil
	l.adoptLocked(replayed)
	if s.sizeBytes > 0 {
		return l.rollLocked()
	}
	s.retire()
	if err := removeFiles(l.store.fs, s.data.path, l.numbered(s.base, gapsSuffix)); err != nil {
		return err
	}
	l.segments[index] = l.newSegment(s.base)
	return l.createFilesLocked(l.active())
}
