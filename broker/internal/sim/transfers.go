package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	kproducer "github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/batch"
)

const auditInterval = 250 * time.Millisecond

// bank is the transactional clients, and all that they have tried.
type bank struct {
	tellers     []*teller
	transfers   []*transfer
	producerIDs int64
	decisions   map[decision]bool // that a coordinator's log has committed

	verificationDelay time.Duration // set by a script
}

type decision struct {
	producer txn.Producer
	commit   bool
}

// transfer is one transaction, whose legs add up to nothing.
type transfer struct {
	teller   *teller
	producer txn.Producer
	legs     []*write

	mayCommit          bool // its client has asked for that
	decided, committed bool // as the first marker or answer had it
}

// conclude holds every marker and every answer to one outcome.
func (t *transfer) conclude(commit bool, witness string) {
	w := t.teller.w
	switch {
	case commit && !t.mayCommit:
		w.failf("a transaction committed by itself: that of %s as %v, says %s", t.teller.id, t.producer, witness)
	case t.decided && commit != t.committed:
		w.failf("a transaction is torn: that of %s as %v has committed: %v, but not so says %s",
			t.teller.id, t.producer, t.committed, witness)
	case !t.decided && commit:
		w.result.Commits++
	}
	t.decided, t.committed = true, commit
}

func (w *world) countEnded(ended txn.Ended) {
	switch ended.Cause {
	case txn.CauseTimeout:
		w.result.TimedOut++
	case txn.CauseFenced:
		w.result.Fenced++
	case txn.CauseResumed:
		w.result.Resumed++
	case txn.CauseClient:
	}
}

func (h *history) isState() bool { return h.topicPartition.Topic == stateTopic }

// isOpen reports whether a write belongs to a transaction that has no committed marker in its partition.
func (in *write) isOpen() bool { return in != nil && in.transfer != nil && in.markedAt == 0 }

func (in *write) isAborted() bool {
	return in != nil && in.transfer != nil && in.markedAt > 0 && !in.transfer.committed
}

func (h *history) commitDecisions(b batch.Batch) {
	for record, err := range b.Records() {
		var value kmsg.TxnMetadataValue
		if err != nil || value.ReadFrom(record.Value) != nil {
			continue
		}
		if commit := value.State == kmsg.TransactionStatePrepareCommit; commit ||
			value.State == kmsg.TransactionStatePrepareAbort {
			h.w.decisions[decision{txn.Producer{ID: value.ProducerID, Epoch: value.ProducerEpoch}, commit}] = true
		}
	}
}

// checkDecided judges a coordinator that is about to send markers.
func (r *replica) checkDecided(d *txn.Decision) {
	if r.observe(); !r.unreadable && !r.h.w.decisions[decision{d.Producer, d.Commit}] {
		r.h.w.failf("an uncommitted decision is acted on: that of %s as %v by %s",
			d.TransactionalID, d.Producer, r.b.name)
	}
}

// commitMarker ends whatever its producer has open here, as consumers will take it to.
func (h *history) commitMarker(m batch.Marker, offset int64) {
	h.open = slices.DeleteFunc(h.open, func(leg *write) bool {
		if leg.batch.ProducerID() != m.ProducerID {
			return false
		}
		leg.markedAt = offset
		leg.transfer.conclude(m.Commit, h.name)
		if key := string(h.committed[leg.offset].key); m.Commit {
			h.lastOfKey[key] = max(h.lastOfKey[key], leg.offset)
		}
		return true
	})
}

// firstOpen returns the first committed record from start on whose transaction has no committed marker, or the end.
func (h *history) firstOpen(start int64) int64 {
	if i := slices.IndexFunc(h.open, func(leg *write) bool { return leg.offset >= start }); i >= 0 {
		return h.open[i].offset
	}
	return h.end()
}

// checkStable bounds a replica's last stable offset. It may lag only by the markers beyond its own watermark.
func (r *replica) checkStable(watermark int64) {
	h, stable := r.h, r.partition.Log().StableOffset(watermark)
	if limit := h.firstOpen(r.start); stable > limit {
		h.w.failf("an open transaction is readable: %s has %s stable up to %d, and one is open at %d",
			r.b.name, h.name, stable, limit)
	}
	if stable == watermark || stable <= r.start {
		return
	}
	leg := h.committed[stable].write
	if leg == nil || leg.transfer == nil || !leg.isOpen() && leg.markedAt < watermark {
		h.w.failf("the last stable offset is stuck: %s has %s at %d below the watermark %d",
			r.b.name, h.name, stable, watermark)
	}
}

// startAuditing has a read_committed consumer look at this broker's replicas, whatever their role.
func (r *brokerRun) startAuditing() {
	w := r.w
	w.every(auditInterval, r.process, func() {
		if len(r.opened) > 0 {
			replica := oneOf(w.random, r.opened...)
			replica.audit(max(replica.start, replica.end-w.random.Int64N(oneOf[int64](w.random, 30, 300))))
		}
	})
}

// audit makes one fetch, and returns the offset of the next, or -1 if there is none.
func (r *replica) audit(offset int64) (next int64) {
	h, w := r.h, r.h.w
	if h.retired || r.partition == nil || r.unreadable {
		return -1
	}
	r.b.inspecting = true
	defer func() { r.b.inspecting = false }()
	view, err := r.partition.Bounds(partition.RoamingConsumer, partition.AnyEpoch)
	if err != nil || offset >= view.StableOffset {
		return -1
	}
	l, maxBytes := r.partition.Log(), oneOf(w.random, 300, 3000)
	records, aborted, err := l.ReadCommitted(offset, true, func() (*log.Range, error) {
		return l.Read(offset, view.StableOffset, maxBytes, true)
	})
	if records == nil {
		// A replica that is copying a compacted log may have only a gap left before its last stable offset.
		if !r.b.run.degraded && (err != nil || !h.superseded(offset, view.StableOffset)) {
			w.failf("a log is unreadable: %s of %s at offset %d: %v", h.name, r.b.name, offset, err)
		}
		return -1
	}
	defer records.Release()
	data := make([]byte, records.Len())
	if _, err := records.ReadAt(data, 0); err != nil {
		return -1
	}
	r.checkDelivery(data, aborted)
	return records.EndsAt()
}

// checkDelivery filters a reply as clients do.
func (r *replica) checkDelivery(data []byte, aborted []kproducer.Aborted) {
	h, dropping := r.h, map[int64]bool{}
	for _, a := range aborted {
		if leg := h.committed[a.FirstOffset].write; !leg.isAborted() || leg.markedAt != a.MarkerOffset {
			h.w.failf("a false abort is listed: %+v in %s on %s", a, h.name, r.b.name)
		}
	}
	slices.SortFunc(aborted, func(a, b kproducer.Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	for b := range batches(data) {
		for ; len(aborted) > 0 && aborted[0].FirstOffset <= b.LastOffset(); aborted = aborted[1:] {
			dropping[aborted[0].ProducerID] = true
		}
		m, isMarker := b.Marker()
		switch leg, dropped := h.committed[b.BaseOffset()].write, dropping[b.ProducerID()]; {
		case isMarker && !m.Commit:
			delete(dropping, m.ProducerID)
		case isMarker || !b.IsTransactional() || b.Count() == 0:
		case leg.isAborted() && dropped:
			h.w.result.Filtered++
		case leg.isAborted():
			h.w.failf("an aborted record was read: offset %d of %s from %s", leg.offset, h.name, r.b.name)
		case dropped:
			h.w.failf("a committed record was hidden: offset %d of %s by %s", leg.offset, h.name, r.b.name)
		}
	}
}

func (b *bank) isTransferring() bool {
	return slices.ContainsFunc(b.tellers, func(t *teller) bool { return !t.idle })
}

// checkTotal reads every replica through and adds up the accounts. Transfers with a deleted account do not count.
func (w *world) checkTotal() {
	for _, h := range w.histories {
		for _, r := range h.replicas {
			for offset := r.start; offset >= 0; {
				offset = r.audit(offset)
			}
		}
	}
	var total int64
	for _, t := range w.transfers {
		if slices.ContainsFunc(t.legs, func(leg *write) bool { return leg.h.retired }) {
			continue
		}
		for _, leg := range t.legs {
			if leg.markedAt > 0 && !leg.isAborted() {
				total += leg.amount
			} else if t.committed {
				w.failf("a committed transfer is incomplete: %s lacks a leg of %s as %v",
					leg.h.name, t.teller.id, t.producer)
			}
		}
	}
	if total != 0 {
		w.failf("the total has changed: by %d", total)
	}
}
