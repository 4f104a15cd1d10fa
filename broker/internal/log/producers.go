package log

import (
	"slices"
	"sort"
	"time"
)

const (
	maxExpiryInterval = 10 * time.Minute
	// defaultMaxProducers keeps what all logs remember of their producers to about 500 MB.
	defaultMaxProducers = 2_000_000
)

// Producers counts the producers that the logs remembered at the last Maintain, each once for every log.
func (s *Store) Producers() int64 { return s.producers.Load() }

// countProducersLocked brings the log's share of Store.producers up to date.
func (l *Log) countProducersLocked() {
	count := l.producers.Len()
	if l.closed {
		count = 0
	}
	l.store.producers.Add(int64(count - l.countedProducers))
	l.countedProducers = count
}

func (s *Store) expireProducers(now time.Time) {
	if s.producerExpiry <= 0 || now.UnixMilli() < s.nextExpiryMs {
		return
	}
	s.nextExpiryMs = now.Add(min(s.producerExpiry, maxExpiryInterval)).UnixMilli()
	for _, l := range s.allLogs() {
		l.mu.Lock()
		l.producers.Expire(now.Add(-s.producerExpiry).UnixMilli())
		l.countProducersLocked()
		l.mu.Unlock()
	}
}

// limitProducers takes from the logs that remember the most, so that a client that keeps making producers does
// not cost the other topics theirs. It frees a tenth of the room, so that it seldom has to visit every log.
func (s *Store) limitProducers() {
	if s.producers.Load() <= s.maxProducers {
		return
	}
	logs := s.allLogs()
	counts := make([]int, len(logs), len(logs)+1)
	for i, l := range logs {
		l.mu.Lock()
		counts[i] = l.producers.Len()
		l.mu.Unlock()
	}
	each := sort.Search(slices.Max(append(counts, 0)), func(limit int) bool {
		var total int64
		for _, count := range counts {
			total += int64(min(count, limit+1))
		}
		return total > s.maxProducers-s.maxProducers/10
	})
	s.logger.Warn("too many producer ids; forgetting the longest idle ones of the partitions that have the most",
		"producers", s.producers.Load(), "limit", s.maxProducers, "keptPerPartition", each)
	for _, l := range logs {
		l.mu.Lock()
		l.producers.Shrink(each)
		l.countProducersLocked()
		l.mu.Unlock()
	}
}
