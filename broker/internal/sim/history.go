package sim

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// history is the truth about one partition: every batch that a high watermark anywhere has ever passed.
type history struct {
	w              *world
	id             metadata.PartitionID
	name           string
	topicPartition txn.TopicPartition
	state          *metadata.Partition
	retired        bool // its topic is deleted, so nothing is promised any more

	committed   []entry          // by offset
	lastOfKey   map[string]int64 // leaving out transactions that have not committed
	open        []*write         // the committed batches of transactions without a committed marker, by offset
	deletable   int64            // retention or DeleteRecords may remove the records below this
	commitEpoch int32            // the highest leader epoch under which the watermark has moved
	sequences   map[int64]int32  // by producer: the next one
	lastOffsets map[int64]int64  // and where its last batch begins
	copies      int              // the lowest minimum since the ISR last met it

	leaders     map[int32]*process // by leader epoch
	latest      int64              // the highest latest offset that a leader would have given a client
	latestEpoch int32

	everywhere   []*replica // one for each broker
	replicas     []*replica // those that are assigned, in order
	producerIDs  int64
	producers    []*producer
	consumer     *consumer
	acknowledged int
}

// entry is a committed record.
type entry struct {
	batch      batch.Batch // that holds it
	write      *write      // nil for what a coordinator wrote
	key, value []byte
}

func (h *history) end() int64 { return int64(len(h.committed)) }

func (h *history) replicaOn(b *broker) *replica { return h.everywhere[b.id-1] }

func (h *history) setState(state *metadata.Partition) {
	was := cmp.Or(h.state, state)
	if state.MinISR != was.MinISR {
		h.w.result.MinISRChanges++
	}
	if was.Reassigning() && state.Reassigning() && !slices.Equal(state.Target(), was.Target()) {
		h.w.result.MovesReplaced++
	}
	h.state, h.replicas = state, nil
	for _, id := range state.Replicas {
		h.replicas = append(h.replicas, h.replicaOn(h.w.broker(id)))
	}
	for _, r := range h.everywhere {
		if !slices.Contains(h.replicas, r) {
			r.owed = 0
		}
	}
	h.checkMembers()
	h.checkCopies()
}

func (h *history) commit(b batch.Batch) {
	w, offset := h.w, h.end()
	var in *write
	switch m, isMarker := b.Marker(); {
	case b.BaseOffset() != offset:
		w.failf("a foreign batch is committed: %s has offset %d where %d is next", h.name, b.BaseOffset(), offset)
	case isMarker:
		h.commitMarker(m, offset)
	case h.isState():
		h.acknowledged++
		h.commitDecisions(b)
	default:
		in = h.commitWrite(b)
	}
	for record, err := range b.Records() {
		if err != nil {
			w.failf("a committed batch is broken: in %s at offset %d: %v", h.name, offset, err)
		}
		if !b.IsTransactional() {
			h.lastOfKey[string(record.Key)] = h.end()
		}
		h.committed = append(h.committed, entry{b, in, slices.Clone(record.Key), slices.Clone(record.Value)})
	}
	w.digest(uint64(crc32.ChecksumIEEE(b)))
}

func (h *history) commitWrite(b batch.Batch) *write {
	w, offset, in := h.w, h.end(), h.identify(b)
	switch {
	case in == nil:
		w.failf("a foreign batch is committed: nobody wrote to %s what it has at offset %d", h.name, offset)
	case in.offset >= 0:
		w.failf("a duplicate: %s has one batch at offsets %d and %d", h.name, in.offset, offset)
	case in.refused:
		w.failf("a refused batch is visible: in %s at offset %d", h.name, offset)
	case in.transfer != nil: // its client has one batch in flight
		h.open = append(h.open, in)
	case b.ProducerID() >= 0 && b.BaseSequence() != h.sequences[b.ProducerID()]:
		w.failf("a producer's order is broken: %s has sequence %d at offset %d, where %d is next",
			h.name, b.BaseSequence(), offset, h.sequences[b.ProducerID()])
	}
	in.offset, h.sequences[b.ProducerID()] = offset, b.LastSequence()+1
	h.lastOffsets[b.ProducerID()] = offset
	return in
}

// identify returns the write that made a batch, or nil.
func (h *history) identify(b batch.Batch) *write {
	const stampedBytes = 16 // the offset, the length and the leader epoch
	for record, err := range b.Records() {
		if err != nil || len(record.Value) != 8 {
			break
		}
		if value := binary.BigEndian.Uint64(record.Value); value < uint64(len(h.w.writes)) {
			if in := h.w.writes[value]; in.h == h && slices.Equal(in.batch[stampedBytes:], b[stampedBytes:]) {
				return in
			}
		}
	}
	return nil
}

// checkMembers judges the replicas that the controller could elect. One that is down counts as it was last
// seen: it may have lost data since, but must be out of both sets by the time that its log is open again.
func (h *history) checkMembers() {
	if h.retired {
		return
	}
	for _, r := range h.replicas {
		inISR := slices.Contains(h.state.ISR, r.b.id)
		if (inISR || slices.Contains(h.state.ELR, r.b.id)) && !r.unreadable && !r.holds(h.end()) {
			h.w.failf("an electable replica lacks committed records: %s has %d of %s, which is committed up to %d "+
				"with ISR %v and ELR %v", r.b.name, r.end, h.name, h.end(), h.state.ISR, h.state.ELR)
		}
	}
	h.refundBudget()
}

// batches yields the batches of data that the log has returned.
func batches(data []byte) iter.Seq[batch.Batch] {
	return func(yield func(batch.Batch) bool) {
		for len(data) > 0 {
			b, rest, err := batch.Next(data)
			if err != nil {
				panic(violation("a log returned a broken batch: " + err.Error()))
			}
			if data = rest; !yield(b) {
				return
			}
		}
	}
}
