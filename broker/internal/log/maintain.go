package log

import (
	"errors"
	"time"
)

const (
	// A log's recovery point advances when it is this far behind, which bounds the work of recovery.
	maxBehindAge   = time.Minute
	maxBehindBytes = 256 << 20
	// These bound one call of Maintain, so that high watermarks keep being stored when there are many logs.
	maxAgedAdvances = 64
	maxRemovals     = 256
)

// enqueue has the next Maintain visit the log.
func (s *Store) enqueue(l *Log) {
	if l.queued.Load() || l.queued.Swap(true) {
		return
	}
	s.queueMu.Lock()
	defer s.queueMu.Unlock()
	s.queue = append(s.queue, l)
}

// Maintain does the slow work, and should be called about once a second: it syncs closed segments, moves
// recovery points, stores high watermarks, frees what was deleted and expires producers. Apart from the
// expiry, every ten minutes, it visits only the logs that changed lately.
func (s *Store) Maintain(now time.Time) {
	s.maintaining.Lock()
	defer s.maintaining.Unlock()
	s.nowMs.Store(now.UnixMilli())
	s.maintainLogs(now)
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	if closed {
		return
	}
	for _, d := range s.onlineDirs() {
		s.reportSetback(errors.Join(d.flushCheckpoint(), d.emptyTrash(maxRemovals)))
	}
	s.files.reap(now.UnixMilli())
	s.expireProducers(now)
	s.limitProducers()
}

// reportSetback logs an error that has not been reported as the failure of a directory.
func (s *Store) reportSetback(err error) {
	if err != nil && !errors.Is(err, ErrOffline) && !errors.Is(err, ErrClosed) {
		s.logger.Warn("storage upkeep failed and will be tried again", "error", err)
	}
}

func (s *Store) maintainLogs(now time.Time) {
	s.queueMu.Lock()
	logs := s.queue
	s.queue = nil
	s.queueMu.Unlock()
	var advanced []*Log // these queue up last, so that every log gets its turn
	for _, l := range logs {
		l.queued.Store(false)
		didAdvance, again, err := l.maintain(now, len(advanced) < maxAgedAdvances)
		s.reportSetback(err)
		if didAdvance {
			advanced = append(advanced, l)
		} else if again {
			s.enqueue(l)
		}
	}
	for _, l := range advanced {
		s.enqueue(l)
	}
}

// maintain reports whether it moved the recovery point, and whether the log needs another visit.
func (l *Log) maintain(now time.Time, mayAdvanceByAge bool) (advanced, again bool, err error) {
	l.slow.Lock()
	defer l.slow.Unlock()
	l.mu.Lock()
	if l.usableLocked() != nil || !l.onDisk {
		l.mu.Unlock()
		return false, false, nil
	}
	l.nowMs = now.UnixMilli()
	l.coolLocked()
	l.countProducersLocked()
	s := l.active()
	err = s.index.flush()
	behind, warm := s.end > l.point.offset, l.recent != nil
	due := s.base != l.point.segment || s.sizeBytes-l.point.pos >= maxBehindBytes
	l.mu.Unlock()
	if err != nil {
		return false, true, l.dir.writeFailed(err)
	}

	if behind && (l.behindSince.IsZero() || now.Before(l.behindSince)) {
		l.behindSince = now
	}
	if advanced = due || behind && mayAdvanceByAge && now.Sub(l.behindSince) >= maxBehindAge; advanced {
		err = l.advancePoint()
	}
	l.record()
	if err == nil {
		err = l.writeEpochs()
	}
	inDoubt := false
	if err == nil {
		inDoubt, err = l.relearn()
	}
	if err == nil {
		err = l.writeAborts()
	}
	return advanced, behind || warm || inDoubt || err != nil, err
}
