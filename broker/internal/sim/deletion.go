package sim

import (
	"bytes"
	"context"
	"log/slog"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/cleaner"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	retentionInterval = 700 * time.Millisecond
	cleaningInterval  = 2 * time.Second
)

// startDeleting stands in for the server's chores that remove records.
func (r *brokerRun) startDeleting(logger *slog.Logger) {
	w := r.w
	if w.plan.retentionAge > 0 || w.plan.retentionBytes > 0 {
		w.every(retentionInterval, r.process, func() {
			for _, replica := range r.opened {
				replica.expire()
			}
			r.set.EnforceRetention(w.clock(), func() bool { return !r.dead })
		})
	}
	if w.plan.keys > 0 {
		c := cleaner.New(cleaner.Options{Now: w.clock, Logger: logger})
		w.every(cleaningInterval, r.process, func() { r.compact(c) })
	}
}

func (r *brokerRun) compact(c *cleaner.Cleaner) {
	const mapBytes = 16 << 10
	if !c.Round(context.Background(), cleaner.Targets(r.set.Partitions()), mapBytes) {
		return
	}
	r.w.result.Compactions++
	for _, replica := range r.opened {
		if before := replica.mirror; replica.partition != nil && !before.unreadable {
			if replica.reread(); replica.unreadable { // its directory failed, and acknowledgements may still be due
				replica.mirror = before
			}
			replica.check(true)
		}
	}
}

// expire works out, from the mirror alone, the most that retention may now take from this replica.
func (r *replica) expire() {
	h, plan := r.h, &r.h.w.plan
	leftBytes := 0
	for _, b := range r.batches {
		leftBytes += len(b)
	}
	kept := r.end
	for _, b := range r.batches {
		leftBytes -= len(b)
		old := plan.retentionAge > 0 && h.w.clock().Add(-plan.retentionAge).UnixMilli() > b.MaxTimestamp()
		if !old && (plan.retentionBytes == 0 || leftBytes < plan.retentionBytes) {
			kept = b.BaseOffset()
			break
		}
	}
	h.deletable = max(h.deletable, min(kept, h.firstOpen(r.start)))
}

// deleteRecords asks a partition's leader to delete up to some offset, which may not even be committed.
func (w *world) deleteRecords() (undo func()) {
	if len(w.histories) > 0 {
		h := oneOf(w.random, w.histories...)
		near := max(h.end()+3-w.random.Int64N(12), 0)
		h.deleteBelow(oneOf(w.random, partition.AllCommitted, near, near, w.random.Int64N(h.end()+1)))
		if b := oneOf(w.random, h.replicas...).b; w.chance(0.3) {
			w.injectAfter(w.upTo(100*time.Millisecond), w.span(), func() func() { return b.keepDown(unpowered) })
		}
	}
	return all()
}

// deleteBelow stands in for a client and the DeleteRecords handler.
func (h *history) deleteBelow(offset int64) {
	w := h.w
	if h.state.Leader < 0 || h.isState() {
		return
	}
	leader := w.broker(h.state.Leader)
	c := w.dial(w.clients, leader.host, func() {})
	c.request(func() {
		p, err := leader.run.find(h.id)
		if err != nil {
			return
		}
		w.tracef("%s is asked to delete %s below %d", leader.name, h.name, offset)
		if offset == partition.AllCommitted {
			h.deletable = h.end()
		} else if offset <= h.end() {
			h.deletable = max(h.deletable, offset)
		}
		if start, err := p.DeleteRecords(offset, w.clock()); err == nil {
			p.AwaitDeletion(start, w.clock(), w.plan.requestTimeout+2*w.plan.fetchWait, func(err error) {
				if err == nil {
					h.noteDeleted(start, p.State().ISR)
				}
			})
		}
	})
	c.close()
}

func (h *history) noteDeleted(start int64, isr []int32) {
	h.w.result.Deletions++
	for _, id := range isr {
		r := h.replicaOn(h.w.broker(id))
		if r.observe(); !h.retired && !r.unreadable && r.highestStart < start {
			h.w.failf("a false deletion: %s is said to start at %d, but on %s it starts at %d",
				h.name, start, r.b.name, r.start)
		}
	}
}

// continuesWith reports whether a reader that has the committed records below offset may meet b next.
func (h *history) continuesWith(offset int64, b batch.Batch) bool {
	base := b.BaseOffset()
	return base >= 0 && offset <= b.LastOffset() && b.LastOffset() < h.end() && h.superseded(offset, base) &&
		(bytes.Equal(b, h.committed[base].batch) || h.leftByCompaction(b))
}

// superseded reports whether compaction may remove every record in [from, to).
func (h *history) superseded(from, to int64) bool {
	for offset := from; offset < to; offset++ {
		if h.w.plan.keys == 0 || offset >= h.end() {
			return false
		}
		e := h.committed[offset]
		if e.batch.IsControl() || e.write.isOpen() || h.lastOfKey[string(e.key)] <= offset && !e.write.isAborted() {
			return false
		}
	}
	return true
}

// leftByCompaction reports whether b is a committed batch that lacks only superseded records.
func (h *history) leftByCompaction(b batch.Batch) bool {
	next := b.BaseOffset()
	if h.w.plan.keys == 0 || next >= h.end() {
		return false
	}
	whole := h.committed[next].batch
	if b.Count() == 0 && b.ProducerID() < 0 { // a rewritten segment may end in a mere marker of its last offset
		return b.LeaderEpoch() == whole.LeaderEpoch() && h.superseded(next, b.LastOffset()+1)
	}
	if b.BaseOffset() != whole.BaseOffset() || b.LastOffset() != whole.LastOffset() || b.CheckCRC() != nil ||
		b.LeaderEpoch() != whole.LeaderEpoch() || b.ProducerID() != whole.ProducerID() ||
		b.BaseSequence() != whole.BaseSequence() {
		return false
	}
	for record, err := range b.Records() {
		if err != nil || record.Offset < next || record.Offset > b.LastOffset() || !h.superseded(next, record.Offset) {
			return false
		}
		if want := h.committed[record.Offset]; !bytes.Equal(record.Key, want.key) ||
			!bytes.Equal(record.Value, want.value) {
			return false
		}
		next = record.Offset + 1
	}
	return h.superseded(next, b.LastOffset()+1)
}
