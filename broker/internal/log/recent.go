package log

import "sort"

const (
	maxRecentBatches = 1024
	// A batch counts as cached until it is this old, or the store has appended this much after it. Once its pages
	// are written back they can be evicted at any time, and a wrong guess has an event loop wait for the disk.
	hotMs    = 2000
	hotBytes = 256 << 20
	// recentMs is how long the list outlasts a log's last append.
	recentMs = 30_000
)

// recentBatch is where and when a batch was appended.
type recentBatch struct {
	place
	mark int64 // Store.appendedBytes at the time
	atMs int64
}

// recentBatches lists the last batches of the active segment, without gaps, so that reads at the tail
// need no system call.
type recentBatches []recentBatch

func (r *recentBatches) add(b recentBatch) {
	if len(*r) == maxRecentBatches {
		r.drop(maxRecentBatches / 4)
	}
	*r = append(*r, b)
}

func (r *recentBatches) drop(count int) { *r = (*r)[:copy(*r, (*r)[count:])] }

// holding returns the index of the batch that holds an offset below the log end, or -1.
func (r recentBatches) holding(offset int64) int {
	return sort.Search(len(r), func(i int) bool { return r[i].offset > offset }) - 1
}

func (l *Log) freshLocked(b recentBatch, maxAgeMs int64) bool {
	return max(l.nowMs, l.store.nowMs.Load())-b.atMs <= maxAgeMs && l.store.appendedBytes.Load()-b.mark <= hotBytes
}

// Hot reports whether a Read at offset, and sending its Range, will not wait for the disk.
func (l *Log) Hot(offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset >= l.active().end {
		return true
	}
	i := l.recent.holding(offset)
	return i >= 0 && l.freshLocked(l.recent[i], hotMs)
}

// coolLocked frees the list once even its newest batch is old.
func (l *Log) coolLocked() {
	if n := len(l.recent); n == 0 || !l.freshLocked(l.recent[n-1], recentMs) {
		l.recent = nil
	}
}

// recentSpanLocked answers a read that starts at the recent batch first.
func (l *Log) recentSpanLocked(first int, want readLimits) span {
	batches := l.recent[first:]
	boundary := func(count int) place {
		if count == len(batches) {
			return l.active().limit()
		}
		return batches[count].place
	}
	from := boundary(0)
	count := sort.Search(len(batches), func(i int) bool { return !want.allow(from, boundary(i+1), i == 0) })
	return span{from, boundary(count)}
}
