package sim

import (
	"bytes"
	"slices"

	"github.com/klamm-mq/klamm/broker/internal/partition"
)

// replica is what the oracle knows of one partition on one broker, brought up to date after every event.
type replica struct {
	h         *history
	b         *broker
	partition *partition.Partition // nil while the log is not open
	mirror

	highestStart int64
	owed         int64 // it was in sync up to here when it ended, in a way that loses nothing
	// forgotBelow is where the log last began afresh. It cannot know what producers wrote before there.
	forgotBelow int64
	// damaged is set from a fault that may have cost it acknowledged records until that is made good.
	damaged bool
}

// open reads the log that a new process has recovered, or that a reassignment has brought.
func (r *replica) open(p *partition.Partition) {
	h, before := r.h, r.mirror
	r.partition = p
	r.reread()
	if h.retired {
		return
	}
	// A crash may have come in the middle of an append, so the log can also be longer.
	for _, b := range r.batches {
		if b.LastOffset() < before.start {
			h.w.failf("deleted records came back: %s has offset %d of %s", r.b.name, b.BaseOffset(), h.name)
		}
		if b.BaseOffset() < before.end && !bytes.Equal(b, before.batchAt(b.BaseOffset())) && !h.leftByCompaction(b) {
			h.w.failf("recovery kept more than a true prefix: %s of %s", h.name, r.b.name)
		}
	}
	// A new log starts at 0, and an empty one goes back to the beginning of the batch that it copies first.
	if 0 < r.start && r.start < before.start && before.start < before.end {
		h.w.failf("a log's start fell: from %d to %d in %s of %s", before.start, r.start, h.name, r.b.name)
	}
	if r.end < r.owed && !r.b.run.degraded {
		h.w.failf("a restart lost committed records: %s has %d of %s, and had %d", r.b.name, r.end, h.name, r.owed)
	}
	if r.owed = 0; r.end < before.end {
		h.w.tracef("%s recovered %s up to %d of %d", r.b.name, h.name, r.end, before.end)
		h.w.result.Losses++
	}
	r.check(true)
}

// drop notes that the broker has deleted the log.
func (r *replica) drop() {
	r.partition, r.mirror, r.forgotBelow = nil, mirror{}, 0
	r.h.checkMembers()
}

func (r *replica) reread() {
	start := r.partition.Log().StartOffset()
	if start > r.end {
		r.h.w.result.Restarts++
		r.forgotBelow = start
	}
	r.mirror = mirror{start: start, end: start, matched: start}
	r.readTo(r.partition.Log().EndOffset())
}

func (r *replica) readTo(end int64) {
	r.b.inspecting = true
	defer func() { r.b.inspecting = false }()
	for r.end < end && !r.unreadable {
		data, err := readRecords(r.partition, r.end, end, 1<<20)
		if err != nil || len(data) == 0 {
			if r.unreadable = true; !r.b.run.degraded && !r.h.retired {
				r.h.w.failf("a log is unreadable: %s of %s at offset %d: %v", r.h.name, r.b.name, r.end, err)
			}
			return
		}
		r.batches = slices.AppendSeq(r.batches, batches(data))
		r.end = r.batches[len(r.batches)-1].LastOffset() + 1
	}
}

// observe relies on no event both truncating a log and appending to it, unless it also moves the start.
func (r *replica) observe() {
	if r.h.retired || r.partition == nil || r.unreadable {
		return
	}
	start, end := r.partition.Log().StartOffset(), r.partition.Log().EndOffset()
	if r.start < start && start <= r.end { // without reading, since the directory may have failed meanwhile
		r.trim(start)
	}
	shrunk := end < r.end || start != r.start
	if end < r.end {
		r.h.w.result.Truncations++
	}
	if shrunk {
		r.reread()
	} else if end > r.end {
		r.readTo(end)
	}
	r.check(shrunk)
}

func (r *replica) check(shrunk bool) {
	h := r.h
	if r.highestStart = max(r.highestStart, r.start); h.retired || r.unreadable {
		return
	}
	if r.start > h.deletable {
		h.w.failf("records were deleted too soon: %s starts %s at %d, and only those below %d may go",
			r.b.name, h.name, r.start, h.deletable)
	}
	watermark := r.partition.Log().HighWatermark()
	if !r.holds(min(watermark, h.end())) {
		h.w.failf("two values at one committed offset: %s has its own at %d in %s", r.b.name, r.matched, h.name)
	}
	advanced := watermark > h.end()
	if advanced {
		h.commitEpoch = max(h.commitEpoch, r.partition.State().LeaderEpoch)
		for _, b := range r.batches[r.matchedBatches:] {
			if b.BaseOffset() >= watermark {
				break
			}
			h.commit(b)
		}
	}
	if h.w.plan.hasTransactions() {
		r.checkStable(watermark)
	}
	if r.partition.State().Leader == r.b.id {
		r.checkLeader()
	}
	if advanced || shrunk {
		h.checkMembers()
	}
}

func (r *replica) checkLeader() {
	h, w := r.h, r.h.w
	view, err := r.partition.Bounds(partition.Consumer, partition.AnyEpoch)
	if err != nil {
		return
	}
	epoch := view.LeaderEpoch
	if other := h.leaders[epoch]; other == nil {
		h.leaders[epoch] = r.b.process
	} else if other != r.b.process {
		w.failf("two leaders: %s and an earlier process of %s in epoch %d of %s", r.b.name, other.host, epoch, h.name)
	}
	// A deposed leader that does not know it yet may lack what its successors committed.
	if epoch >= h.commitEpoch && !r.holds(h.end()) {
		w.failf("a leader lacks committed records: %s has %d of %s in epoch %d, which is committed up to %d",
			r.b.name, r.end, h.name, epoch, h.end())
	}
	if view.WatermarkCurrent && epoch >= h.latestEpoch {
		if view.Limit < h.latest {
			w.failf("the latest offset fell: from %d to %d in %s on %s", h.latest, view.Limit, h.name, r.b.name)
		}
		h.latest, h.latestEpoch = view.Limit, epoch
	}
}
