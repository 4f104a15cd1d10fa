package log

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"sort"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/vfs"
)

const (
	stateVersion = 1
	// abortsVersion has the aborted transactions before the producers. It is written only if there are any.
	abortsVersion = 2
	// maxStates bounds the .state files of a log whose high watermark stands still.
	maxStates = 8
)

// state is what replaying a log up to an offset yields. It is stored in a .state file.
type state struct {
	offset    int64
	epochs    epochList
	producers *producer.State
	aborts    abortIndex
	closed    []closedSegment
	swaps     int64 // closed is out of date unless the bounds still have this count

	skippedDamage bool // in a replay; not stored
}

// closedSegment lets recovery notice a segment that has shrunk or vanished without reading any.
type closedSegment struct{ Base, SizeBytes int64 }

type stateHeader struct {
	Offset, Swaps  int64
	Epochs, Closed uint32
}

func (s state) encode() []byte {
	header := stateHeader{s.offset, s.swaps, uint32(len(s.epochs)), uint32(len(s.closed))}
	data := appendFixed(unsealed(stateVersion), header, s.epochs, s.closed)
	if !s.aborts.isEmpty() {
		data = s.aborts.appendTo(appendFixed(unsealed(abortsVersion), header, s.epochs, s.closed))
	}
	return seal(append(data, s.producers.Snapshot()...))
}

// decodeState returns errNewerFormat or, for anything else that it cannot read, errMismatch.
func decodeState(data []byte) (s state, err error) {
	sealed := data
	if data, err = unseal(sealed, abortsVersion); err != nil {
		return state{}, err
	}
	var header stateHeader
	if data, err = decodeFixed(data, &header); err != nil || int64(header.Epochs)+int64(header.Closed) > int64(len(data)) {
		return state{}, errMismatch
	}
	s = state{offset: header.Offset, swaps: header.Swaps, epochs: make(epochList, header.Epochs),
		closed: make([]closedSegment, header.Closed)}
	if data, err = decodeFixed(data, s.epochs, s.closed); err != nil {
		return state{}, err
	}
	if versionOf(sealed) == abortsVersion {
		if s.aborts, data, err = decodeAborts(data); err != nil {
			return state{}, err
		}
	}
	if s.producers, err = producer.DecodeSnapshot(data); errors.Is(err, producer.ErrNewerSnapshot) {
		return state{}, errNewerFormat
	} else if err != nil {
		return state{}, errMismatch
	}
	return s, nil
}

func (l *Log) stateLocked() state {
	return state{offset: l.active().end, epochs: l.epochs, producers: l.producers, aborts: l.aborts,
		closed: describeClosed(l.segments[:len(l.segments)-1]), swaps: l.bounds.Swaps}
}

// adoptLocked takes the producers and transactions of a state at the log's end.
func (l *Log) adoptLocked(s state) {
	l.abortsChanged = l.abortsChanged || !l.aborts.isEmpty() || !s.aborts.isEmpty()
	l.producers, l.aborts = s.producers, s.aborts
	l.unstable.Store(true)
	l.inDoubt.Store(s.aborts.doubt.Exists)
	l.countProducersLocked()
}

func describeClosed(segments []*segment) (closed []closedSegment) {
	for _, s := range segments {
		closed = append(closed, closedSegment{s.base, s.sizeBytes})
	}
	return closed
}

// statesUpTo counts the .state files at or below offset.
func (l *Log) statesUpTo(offset int64) int {
	return sort.Search(len(l.states), func(i int) bool { return l.states[i] > offset })
}

// readState returns the latest intact state at or below offset.
func (l *Log) readState(offset int64) (state, error) {
	for i := l.statesUpTo(offset) - 1; i >= 0; i-- {
		if s, intact, err := l.readStateFile(i); intact || err != nil {
			return s, err
		}
	}
	// Only a later state still knows of the deleted segments, and the caller is about to remove it.
	first := l.bounds.first()
	for first > 0 && len(l.states) > 0 {
		if s, intact, err := l.readStateFile(0); err != nil {
			return state{}, err
		} else if intact {
			s.producers.Truncate(first)
			s = state{offset: first, epochs: s.epochs.below(first), producers: s.producers}
			return s, l.storeState(s)
		}
	}
	return state{offset: first, producers: new(producer.State)}, nil
}

// readStateFile removes the file if it is damaged.
func (l *Log) readStateFile(i int) (s state, intact bool, err error) {
	path := l.numbered(l.states[i], stateSuffix)
	data, err := vfs.ReadFile(l.store.fs, path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return state{}, false, err
	}
	if s, err = decodeState(data); errors.Is(err, errNewerFormat) {
		return state{}, false, fmt.Errorf("%s: %w", path, err)
	} else if err == nil && s.offset == l.states[i] {
		return s, true, nil
	}
	l.store.logger.Warn("state file is damaged; rebuilding its content from the log", "file", path)
	return state{}, false, l.removeStates(i, i+1)
}

// keepStateFrom sees to it that there is a durable state from base, a segment's, up to the high watermark, so
// that cutting uncommitted records replays nothing below base. The caller holds l.slow.
func (l *Log) keepStateFrom(base int64) error {
	for i := l.statesUpTo(max(base, l.HighWatermark())) - 1; i >= 0 && l.states[i] >= base; i-- {
		if _, intact, err := l.readStateFile(i); err != nil {
			return l.dir.readFailed(err)
		} else if intact {
			return l.dir.writeFailed(l.store.fs.SyncDir(l.folder))
		}
	}
	s, err := l.readState(base)
	if err == nil {
		err = l.replay(&s, base, l.store.nowMs.Load())
	}
	if err != nil {
		return storageError(err)
	}
	l.mu.Lock()
	s.offset, s.epochs = base, l.epochs.below(base)
	l.mu.Unlock()
	return l.storeState(s)
}

func (l *Log) storeState(s state) error {
	if err := l.writeState(s.offset, s.encode(), nil); err != nil {
		return l.dir.writeFailed(err)
	}
	return l.dir.writeFailed(l.store.fs.SyncDir(l.folder))
}

// replay advances s to offset, a batch boundary. The caller holds l.slow.
func (l *Log) replay(s *state, offset, nowMs int64) error {
	unsure := int64(math.MaxInt64)
	err := l.eachSegment(s.offset, offset, l.examineLocked, func(v *view) (bool, error) {
		if d, ok := v.damageFrom(s.offset); ok && d.from.offset < offset {
			s.skippedDamage, unsure = true, min(unsure, d.from.offset, s.producers.Settle(l.HighWatermark()))
		}
		w, err := v.seek(s.offset)
		if err != nil {
			return false, err
		}
		return true, w.each(func(header batch.Batch) (bool, error) {
			if header.LastOffset() >= offset {
				return false, nil
			}
			b, err := w.applicable()
			if err != nil {
				return false, err
			}
			s.offset = header.LastOffset() + 1
			s.epochs = s.epochs.with(header.LeaderEpoch(), w.at.offset)
			if aborted, ok := s.producers.Apply(b, nowMs); ok {
				s.aborts.tail = append(s.aborts.tail, aborted)
			}
			if header.IsControl() {
				s.producers.Settle(l.HighWatermark())
			}
			return true, nil
		})
	})
	if s.skippedDamage && !s.aborts.doubt.Exists && s.producers.HasTransactional() {
		s.aborts.doubt = doubt{true, min(unsure, s.producers.Settle(l.HighWatermark()))}
	}
	return err
}

// writeState stores a state and, if there is one, the snapshot for Kafka's tools. The caller syncs the folder.
func (l *Log) writeState(offset int64, encoded, kafkaSnapshot []byte) error {
	write := func(path string, data []byte) error {
		if err := writeFile(l.store.fs, path, data); err != nil {
			return err
		}
		return syncFile(l.store.fs, path)
	}
	// A state gets its name only when synced, since the next start relies on those that a killed process left.
	if err := write(l.path(newStateName), encoded); err != nil {
		return err
	}
	if err := l.store.fs.Rename(l.path(newStateName), l.numbered(offset, stateSuffix)); err != nil {
		return err
	}
	if kafkaSnapshot != nil {
		if err := write(l.numbered(offset, producersSuffix), kafkaSnapshot); err != nil {
			return err
		}
	}
	l.states = slices.Insert(l.states, l.statesUpTo(offset), offset)
	return nil
}

// pruneStates keeps the states that a truncation is likely to need, and one spare in case of damage.
func (l *Log) pruneStates() error {
	if err := l.removeStates(0, max(l.statesUpTo(l.HighWatermark())-2, 0)); err != nil {
		return err
	}
	if surplus := len(l.states) - maxStates; surplus > 0 {
		return l.removeStates(2, 2+surplus)
	}
	return nil
}

func (l *Log) removeStates(from, to int) error {
	for _, offset := range l.states[from:to] {
		err := removeFiles(l.store.fs, l.numbered(offset, producersSuffix), l.numbered(offset, stateSuffix))
		if err != nil {
			return err
		}
	}
	l.states = slices.Delete(l.states, from, to)
	return nil
}
