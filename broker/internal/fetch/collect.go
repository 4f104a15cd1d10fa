package fetch

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/producer"
)

// result is what one partition has to say.
type result struct {
	err     error
	view    partition.View
	records *log.Range         // nil if none
	aborted []producer.Aborted // among the records, for a reader that wants only committed ones

	throttled  bool // the records count against the throttle
	redirected bool // the consumer gets no records, and should ask preferred
	preferred  int32
}

func failed(err error) result {
	return result{err: err, view: partition.View{StartOffset: -1, HighWatermark: -1, StableOffset: -1}}
}

// urgent reports whether the client must hear this without waiting for records.
func (res *result) urgent() bool { return res.err != nil || res.view.Diverged || res.redirected }

// awaited reports whether a follower has asked to hear at once of something that it has not been told.
func (e *entry) awaited(everyWatermark bool) bool {
	at, view := &e.position, &e.result.view
	return (everyWatermark || view.HighWatermark > at.Watermark) && view.HighWatermark != e.sentWatermark ||
		view.StartOffset > at.StartOffset && at.StartOffset >= 0 && view.StartOffset != e.sentStart
}

type outcome int8

const (
	ready outcome = iota
	notEnough
	needsDisk
)

// collect gives every active entry its result. Unless they are ready, it keeps no records pinned.
func (r *request) collect(mayBlock, expired bool) outcome {
	s := r.session
	maxBytes := min(int(r.MaxBytes), r.server.opts.MaxBytes)
	sentBytes, availableBytes := 0, 0
	done := expired || len(s.entries) == 0
	throttledBytes := 0
	r.untilAllowed = 0

	for _, e := range s.active {
		e.result = r.look(e)
		done = done || e.result.urgent() || r.reader == partition.Follower && e.awaited(r.server.leaving.Load())
		if r.overQuota || e.result.urgent() || e.position.Offset >= e.result.view.Limit {
			continue
		}
		roomBytes := r.throttle(e, min(e.maxBytes, maxBytes-sentBytes), throttledBytes)
		if sentBytes > 0 && roomBytes <= 0 || e.result.throttled && r.untilAllowed > 0 {
			continue
		}
		if !mayBlock && !e.watching.Log().Hot(e.position.Offset) {
			s.dropRecords()
			return needsDisk
		}
		// The first batch goes out even if it is too large, or the reader could never get past it.
		if err := r.read(e, roomBytes, sentBytes == 0, mayBlock); errors.Is(err, log.ErrWouldBlock) {
			s.dropRecords()
			return needsDisk
		} else if err != nil {
			e.result, done = failed(err), true
			continue
		}
		records := e.result.records
		if records != nil {
			sentBytes += records.Len()
			if e.result.throttled {
				throttledBytes += records.Len()
			}
			roomBytes = max(roomBytes, records.Len())
		}
		if records != nil && records.EndsAt() == e.result.view.Limit {
			availableBytes += records.Len()
		} else {
			availableBytes += roomBytes // there is more than fits, so waiting would add nothing
		}
	}

	minBytes := min(int(r.MinBytes), r.server.opts.MaxBytes)
	if done || availableBytes >= minBytes || sentBytes > 0 && availableBytes >= maxBytes {
		return ready
	}
	s.dropRecords()
	return notEnough
}

// throttle narrows the room of an entry that the throttle applies to, after others have taken some of it.
func (r *request) throttle(e *entry, roomBytes, takenBytes int) int {
	if r.reader != partition.Follower || !e.watching.Throttles(r.replicaID) {
		return roomBytes
	}
	allowanceBytes, wait := r.server.opts.Throttle.Allowance(time.Now())
	e.result.throttled, r.untilAllowed = true, wait
	return min(roomBytes, allowanceBytes-takenBytes)
}

func (r *request) look(e *entry) result {
	if e.refusal != nil {
		return failed(e.refusal)
	}
	p, err := r.server.source.Readable(r.call, r.reader, e.key)
	if errors.Is(err, kerr.UnknownTopicID) && e.watching != nil && r.reader != partition.Follower {
		err = kerr.UnknownTopicOrPartition // Kafka's sessions remember the name of a deleted topic
	}
	if err != nil {
		return failed(err)
	}
	e.moveWatch(p)
	view, err := p.Look(r.reader, e.position, &e.watch)
	if err != nil && !view.Diverged {
		return failed(err)
	}
	if r.wantsCommitted() {
		view.Limit = view.StableOffset
	}
	res := result{err: err, view: view}
	if r.nearby != nil && !view.Diverged {
		res.preferred, res.redirected = p.Nearest(e.position.Offset, r.nearby)
	}
	return res
}

func (r *request) wantsCommitted() bool {
	return r.IsolationLevel == readCommitted && r.reader != partition.Follower && r.reader != partition.Inspector
}

func (r *request) read(e *entry, maxBytes int, atLeastOne, mayBlock bool) error {
	p, view := e.watching, &e.result.view
	read := (*log.Log).Read
	if mayBlock && p.Config().Compact && r.reader != partition.Follower && r.reader != partition.Inspector {
		read = readCompacted
	}
	readRange := func() (*log.Range, error) {
		return read(p.Log(), e.position.Offset, view.Limit, max(maxBytes, 0), atLeastOne)
	}
	var records *log.Range
	var aborted []producer.Aborted
	var err error
	if r.wantsCommitted() {
		records, aborted, err = p.Log().ReadCommitted(e.position.Offset, mayBlock, readRange)
	} else {
		records, err = readRange()
	}
	if records != nil && mayBlock {
		err = records.Prefetch() // so that sendfile, on the event loop, finds it in memory
	}
	// The read took no partition lock. Under another epoch the log may hold other records.
	if p.State().LeaderEpoch != view.LeaderEpoch {
		err = kerr.NotLeaderForPartition
	}
	if err == nil {
		e.result.records, e.result.aborted = records, aborted
	} else if records != nil {
		records.Release()
	}
	return err
}

func (s *session) dropRecords() {
	for _, e := range s.active {
		if e.result.records != nil {
			e.result.records.Release()
			e.result.records, e.result.aborted = nil, nil
		}
	}
}
