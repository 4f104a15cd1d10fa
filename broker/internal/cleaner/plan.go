package cleaner

import (
	"math"
	"slices"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/shared/config"
)

// job is the cleaning of a log's dirty offsets [from, to). With none, it is there to remove tombstones.
type job struct {
	Target
	topic    config.Topic
	cleaning *log.Cleaning
	from, to int64
	stable   int64   // the last stable offset, from which on nothing is touched
	urgency  float64 // the dirty ratio, plus one if max.compaction.lag.ms has passed

	removedRecords int64
}

// plan returns the job that is due, if any. It rolls the active segment if that has kept a record from
// being compacted for too long.
func plan(t Target, n *note, now time.Time) (*job, error) {
	j := &job{Target: t, topic: t.Topic(), cleaning: t.Log.BeginCleaning()}
	j.stable = t.Log.StableOffset(t.Log.HighWatermark())
	cleaned := t.Log.Cleaned()
	j.from, j.to = cleaned.Offset, cleaned.Offset
	tombstonesDue := cleaned.DueMs != 0 && cleaned.DueMs <= now.UnixMilli()
	if !j.topic.Compact || j.from >= j.stable && !tombstonesDue {
		return nil, nil
	}
	overdue, err := j.rollIfOverdue(n, now)
	if err != nil {
		return nil, err
	}
	if j.urgency, err = j.extend(now); err != nil {
		return nil, err
	}
	switch {
	case j.to > j.from && overdue:
		j.urgency++
	case tombstonesDue, j.to > j.from && j.urgency >= j.topic.MinCleanableRatio:
	default:
		return nil, nil
	}
	return j, nil
}

// reconfigured reports whether the job was planned under other settings. Throttles do not count: they change
// throughout a balance, and a long job would start again each time.
func (j *job) reconfigured() bool {
	now := j.Topic()
	now.LeaderThrottled, now.FollowerThrottled = j.topic.LeaderThrottled, j.topic.FollowerThrottled
	return now != j.topic
}

// rollIfOverdue reports whether the first dirty segment began max.compaction.lag.ms ago, and closes the active
// one if that did too. A first dirty segment whose timestamp is missing or in the future counts from when it
// was first seen here.
func (j *job) rollIfOverdue(n *note, now time.Time) (overdue bool, err error) {
	if j.topic.MaxCompactionLag == config.Never || j.from >= j.stable {
		return false, nil
	}
	if n.dirtyOffset != j.from || n.dirtySinceMs == 0 {
		n.dirtyOffset, n.dirtySinceMs = j.from, now.UnixMilli()
	}
	segments := j.Log.Segments()
	i := slices.IndexFunc(segments, func(s log.Segment) bool { return s.EndOffset > j.from })
	if i < 0 {
		return false, log.ErrChanged
	}
	sinceMs, _, err := j.Log.SegmentTimes(segments[i].BaseOffset)
	if sinceMs < 0 || sinceMs > n.dirtySinceMs {
		sinceMs = n.dirtySinceMs
	}
	overdueMs := now.UnixMilli() - j.topic.MaxCompactionLag.Milliseconds()
	if err != nil || sinceMs > overdueMs {
		return false, err
	}
	if active := segments[len(segments)-1]; active != segments[i] {
		sinceMs, _, err = j.Log.SegmentTimes(active.BaseOffset)
		if err != nil || sinceMs < 0 || sinceMs > overdueMs || active.BaseOffset >= j.stable {
			return true, err
		}
	}
	return true, j.Log.Roll()
}

// extend takes in the closed dirty segments that are stable and old enough, and returns their share of
// the bytes that a cleaning reads.
func (j *job) extend(now time.Time) (dirtyRatio float64, _ error) {
	var dirtyBytes, totalBytes int64
	for _, s := range closedSegments(j.Log) {
		if s.EndOffset > j.stable {
			break
		}
		if s.EndOffset > j.from {
			if young, err := j.isYoung(s, now); err != nil {
				return 0, err
			} else if young {
				break
			}
			j.to, dirtyBytes = s.EndOffset, dirtyBytes+s.SizeBytes
		}
		totalBytes += s.SizeBytes
	}
	return float64(dirtyBytes) / float64(max(totalBytes, 1)), nil
}

func (j *job) isYoung(s log.Segment, now time.Time) (bool, error) {
	if j.topic.MinCompactionLag == 0 {
		return false, nil // even if a producer's clock is ahead
	}
	_, newestMs, err := j.Log.SegmentTimes(s.BaseOffset)
	return newestMs > now.UnixMilli()-j.topic.MinCompactionLag.Milliseconds(), err
}

func closedSegments(l *log.Log) []log.Segment {
	segments := l.Segments()
	return segments[:len(segments)-1]
}

// run is neighbouring segments that become one.
type run struct {
	log.Segment
	period int64
	merges bool // there are several
}

// runs groups the closed and stable segments that begin below endOffset.
func (j *job) runs(endOffset int64) (all []run, _ error) {
	for _, s := range closedSegments(j.Log) {
		if s.BaseOffset >= endOffset || s.EndOffset > j.stable {
			break
		}
		period, err := j.period(s)
		if err != nil {
			return nil, err
		}
		if len(all) == 0 || !all[len(all)-1].take(s, period, j.topic.SegmentBytes) {
			all = append(all, run{Segment: s, period: period})
		}
	}
	return all, nil
}

// anyPeriod lets a segment merge with either neighbour.
const anyPeriod = -1

// period numbers the stretch of retention.ms in which a segment ends. Retention waits for a segment's newest
// record, so old records would never expire if they were merged with newer ones again and again.
func (j *job) period(s log.Segment) (int64, error) {
	if !j.topic.Delete || j.topic.RetentionAge == config.Never {
		return anyPeriod, nil
	}
	_, newestMs, err := j.Log.SegmentTimes(s.BaseOffset)
	if newestMs < 0 {
		return anyPeriod, err
	}
	return newestMs / max(j.topic.RetentionAge.Milliseconds(), 1), err
}

func (r *run) take(s log.Segment, period, maxBytes int64) bool {
	// Delete horizons lengthen records, and a segment's positions must stay below 2 GiB even so.
	if r.SizeBytes+s.SizeBytes > min(maxBytes, 1<<30) || s.EndOffset-r.BaseOffset > math.MaxInt32 ||
		period != r.period && min(period, r.period) != anyPeriod {
		return false
	}
	r.EndOffset, r.SizeBytes, r.period, r.merges = s.EndOffset, r.SizeBytes+s.SizeBytes, max(r.period, period), true
	return true
}
