package cleaner

import (
	"math"
	"time"

	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	noEpoch = math.MinInt32
	// A longer delete.retention.ms means for ever, and sets no horizon. Timestamps are stored relative to
	// the horizon, and clients that count in nanoseconds overflow at a distance of 292 years.
	maxDeleteRetention = 100 * 365 * 24 * time.Hour
)

// sieve decides what stays of each batch. It is given a log's batches in order, from the first.
type sieve struct {
	keys *keyMap
	end  int64 // keys covers the dirty offsets below this; the records from here on are left alone
	// isRemembered reports whether a batch is one by which its producer's retries are recognised.
	isRemembered func(batch.Batch) bool
	// endsEpoch reports whether a batch is the last of its leader epoch.
	endsEpoch func(batch.Batch) bool
	// isAborted reports whether a batch of records belongs to an aborted transaction.
	isAborted func(batch.Batch) (bool, error)
	onRecord  func()

	nowMs     int64
	horizonMs int64 // for the tombstones that have none yet
	tally

	keep   []bool
	buffer []byte
}

// tally is what a sieve has learned from the batches so far.
type tally struct {
	leaderEpoch    int32
	lastHorizonMs  int64 // when all the tombstones and spent markers that stayed may go; 0 if none did
	removedRecords int64
	// unfinished holds the producers of which a transactional batch has stayed since their last marker.
	unfinished map[int64]bool
}

func (s *sieve) setTime(now time.Time, deleteRetention time.Duration) {
	s.nowMs, s.horizonMs = now.UnixMilli(), batch.NoHorizon
	if deleteRetention <= maxDeleteRetention {
		s.horizonMs = s.nowMs + deleteRetention.Milliseconds()
	}
}

// sift returns what stays of a batch: itself, nothing, or a copy that is valid until the next call.
func (s *sieve) sift(b batch.Batch) (kept batch.Batch, changed bool, err error) {
	// A replica that copies the log learns from headers alone where each leader epoch starts and ends and
	// what each producer sent last, and a reader needs the last header to reach the end.
	opensEpoch := b.LeaderEpoch() != s.leaderEpoch
	headerMatters := opensEpoch || b.LastOffset()+1 >= s.end
	s.leaderEpoch = b.LeaderEpoch()
	switch {
	case b.BaseOffset() >= s.end:
		return b, false, nil
	case b.IsControl():
		return s.siftMarker(b, headerMatters)
	}
	kept, changed, err = s.siftRecords(b, headerMatters)
	if kept != nil && b.IsTransactional() {
		s.unfinished[b.ProducerID()] = true
	}
	return kept, changed, err
}

// siftMarker treats a marker whose transaction has no batch left as a tombstone: a consumer or a replica that has
// read those batches needs time to reach it.
func (s *sieve) siftMarker(b batch.Batch, headerMatters bool) (kept batch.Batch, changed bool, err error) {
	needed := s.unfinished[b.ProducerID()]
	delete(s.unfinished, b.ProducerID())
	switch horizonMs := b.DeleteHorizon(); {
	case needed || horizonMs == batch.NoHorizon && s.horizonMs == batch.NoHorizon:
	case horizonMs == batch.NoHorizon:
		if s.buffer, err = b.Retain(s.buffer, []bool{true}, s.horizonMs); err != nil {
			return nil, false, unreadable(b, err)
		}
		s.lastHorizonMs = max(s.lastHorizonMs, s.horizonMs)
		return s.buffer, true, nil
	case horizonMs > s.nowMs:
		s.lastHorizonMs = max(s.lastHorizonMs, horizonMs)
	case !headerMatters && !s.endsEpoch(b) && !s.isRemembered(b):
		return nil, true, nil
	}
	return b, false, nil
}

func (s *sieve) siftRecords(b batch.Batch, headerMatters bool) (kept batch.Batch, changed bool, err error) {
	keptCount, hasTombstone, err := s.judge(b)
	if err != nil {
		return nil, false, unreadable(b, err)
	}
	s.removedRecords += int64(b.Count() - keptCount)

	horizonMs := int64(batch.NoHorizon)
	if hasTombstone && b.DeleteHorizon() == batch.NoHorizon && b.LastOffset() < s.end {
		horizonMs = s.horizonMs
	}
	switch {
	case keptCount == 0 && !headerMatters && !s.endsEpoch(b) && !s.isRemembered(b):
		return nil, true, nil
	case keptCount == b.Count() && horizonMs == batch.NoHorizon:
		kept = b
	case keptCount == 0:
		kept, changed = b.Emptied(s.buffer), true
	default:
		if kept, err = b.Retain(s.buffer, s.keep, horizonMs); err != nil {
			return nil, false, unreadable(b, err)
		}
		s.buffer, changed = kept, true
	}
	if hasTombstone {
		s.lastHorizonMs = max(s.lastHorizonMs, kept.DeleteHorizon())
	}
	return kept, changed, nil
}

// judge fills in s.keep. As in Kafka, a record without a key goes: it dates from before the topic was
// compacted.
func (s *sieve) judge(b batch.Batch) (keptCount int32, hasTombstone bool, err error) {
	if aborted, err := s.isAborted(b); err != nil || aborted {
		return 0, false, err
	}
	horizonMs := b.DeleteHorizon()
	pastHorizon := horizonMs != batch.NoHorizon && horizonMs <= s.nowMs
	s.keep = s.keep[:0]
	for e, err := range b.Entries() {
		if err != nil {
			return 0, false, err
		}
		s.onRecord()
		keep := e.Offset >= s.end
		if !keep && e.Key != nil && (!e.Tombstone || !pastHorizon) && !s.keys.hasLater(e.Key, e.Offset) {
			keep, hasTombstone = true, hasTombstone || e.Tombstone
		}
		if s.keep = append(s.keep, keep); keep {
			keptCount++
		}
	}
	return keptCount, hasTombstone, nil
}
