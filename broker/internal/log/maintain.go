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
	maxAgedAdvances  = 64
	maxWaitingVisits = 256
	maxRemovals      = 256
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

// maintainLogs visits every log that has changed, and the next few of those that only wait for time to pass.
// Thousands may wait, for a minute after their last write, and visiting all would hold a core from requests.
func (s *Store) maintainLogs(now time.Time) {
	s.queueMu.Lock()
	changed := s.queue
	s.queue = nil
	s.queueMu.Unlock()

	advances := 0
	for turns := min(len(s.waiting), maxWaitingVisits); turns > 0 && advances < maxAgedAdvances; turns-- {
		l := s.waiting[0]
		s.waiting[0], s.waiting, l.waiting = nil, s.waiting[1:], false
		if s.visit(l, now, true) {
			if advances++; s.rest != nil {
				s.rest()
			}
		}
	}
	for _, l := range changed {
		if l.queued.Load() {
			s.visit(l, now, false)
		}
	}
}

func (s *Store) visit(l *Log, now time.Time, mayAdvanceByAge bool) (advanced bool) {
	l.queued.Store(false)
	advanced, next, err := l.maintain(now, mayAdvanceByAge)
	s.reportSetback(err)
	if next == soon {
		s.enqueue(l)
	}
	if next != never && !l.waiting {
		s.waiting, l.waiting = append(s.waiting, l), true
	}
	return advanced
}

// nextVisit is when a log needs Maintain again, if it does not change.
type nextVisit int8

const (
	never nextVisit = iota
	inItsTurn
	soon
)

// maintain reports whether it moved the recovery point.
func (l *Log) maintain(now time.Time, mayAdvanceByAge bool) (advanced bool, next nextVisit, err error) {
	l.slow.Lock()
	defer l.slow.Unlock()
	l.mu.Lock()
	if l.usableLocked() != nil || !l.onDisk {
		l.mu.Unlock()
		return false, never, nil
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
		return false, soon, l.dir.writeFailed(err)
	}

	if behind && (l.behindSince.IsZero() || now.Before(l.behindSince)) {
		l.behindSince = now
	}
	if advanced = due || behind && mayAdvanceByAge && now.Sub(l.behindSince) >= maxBehindAge; advanced {
		if err = l.writeBack(); err == nil {
			err = l.advancePoint()
		}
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
	if inDoubt || err != nil {
		next = soon
	} else if behind || warm {
		next = inItsTurn
	}
	return advanced, next, err
}
