package sim

import (
	"slices"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// finish waits for the faults to end, and then demands progress with no help from an operator.
func (w *world) finish() {
	w.stormy = false
	w.await("the faults have ended", func() bool { return w.openFaults == 0 })
	w.tracef("HEALED")
	w.await("every server is back and every partition has a leader and a full ISR", w.whole)
	w.awaitWrites()
	w.writing = false
	w.await("every batch is answered, copied, marked and consumed", func() bool {
		return w.whole() && !w.isTransferring() && !slices.ContainsFunc(w.histories, (*history).busy)
	})
	for _, h := range w.histories {
		for _, r := range h.replicas {
			if r.reread(); r.end != h.end() || !r.holds(h.end()) {
				w.failf("the replicas differ at the end: %s of %s", h.name, r.b.name)
			}
		}
	}
	if w.plan.hasTransactions() {
		w.checkTotal()
	}
	for _, b := range w.brokers {
		if !b.absent && slices.ContainsFunc(b.run.store.Stored(), b.isStray) {
			w.failf("a log was left behind: %s has %v", b.name, b.run.store.Stored())
		}
	}
}

func (b *broker) isStray(id log.ID) bool {
	state := b.w.image.Partition(metadata.PartitionID{TopicID: id.TopicID, Index: id.Partition})
	return state == nil || !slices.Contains(state.Replicas, b.id)
}

// awaitWrites returns once every partition has acknowledged another batch.
func (w *world) awaitWrites() {
	for _, h := range slices.Clone(w.histories) {
		before := h.acknowledged
		w.await(h.name+" takes writes", func() bool { return h.acknowledged > before || h.retired })
	}
}

func (w *world) whole() bool {
	return len(w.histories) == w.plan.allPartitions() && w.image.TopicByID(w.doomed) == nil &&
		!slices.ContainsFunc(w.histories, func(h *history) bool {
			return len(h.state.ISR) < len(h.replicas) || h.state.Leader < 0 || h.state.Reassigning() ||
				slices.ContainsFunc(h.replicas, func(r *replica) bool { return r.partition == nil })
		}) &&
		!slices.ContainsFunc(w.brokers, func(b *broker) bool {
			return !b.absent && (b.process == nil || !b.run.serving ||
				b.run.set.Image().Index() != w.image.Index() || !w.image.Broker(b.id).Active())
		}) &&
		!slices.ContainsFunc(w.voters, func(v *voter) bool {
			return v.process == nil || v.run.checked != w.image.Index() || !v.hasJoined()
		})
}

func (h *history) busy() bool {
	return h.consumer.offset < h.end() || len(h.open) > 0 ||
		slices.ContainsFunc(h.producers, func(p *producer) bool { return len(p.queue) > 0 }) ||
		slices.ContainsFunc(h.replicas, func(r *replica) bool {
			return r.end != h.end() || r.partition.Log().HighWatermark() != h.end() ||
				r.start < h.replicaOn(h.w.broker(h.state.Leader)).start
		})
}
