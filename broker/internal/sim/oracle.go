package sim

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// oracle is what an observer of every machine at once knows to be true.
type oracle struct {
	image  *metadata.Image // the newest that any voter has committed
	images map[uint64][]byte

	termLeaders map[uint64]uint64 // raft ids
	term        uint64
	termLeader  int32

	histories []*history // of the partitions in image
	byID      map[metadata.PartitionID]*history
	writes    []*write // by value
	// leastAsked is the fewest copies of a record that an operator has asked for.
	leastAsked int
}

func newOracle() oracle {
	return oracle{
		image: metadata.Empty(), images: map[uint64][]byte{}, termLeaders: map[uint64]uint64{},
		byID: map[metadata.PartitionID]*history{}, leastAsked: math.MaxInt,
	}
}

func (w *world) historyOf(p *partition.Partition) *history { return w.byID[idOf(p)] }

// observeVoter runs when a step's write is durable, before its messages leave.
func (w *world) observeVoter(r *voterRun) {
	s := r.core.Status()
	if s.Leader == r.v.id {
		if other, taken := w.termLeaders[s.Term]; !taken {
			w.termLeaders[s.Term] = s.RaftID
			w.result.QuorumLeaders++
		} else if other != s.RaftID {
			w.failf("two leaders: of the quorum in term %d", s.Term)
		}
		if s.Term > w.term {
			w.term, w.termLeader = s.Term, s.Leader
		}
	}
	// Index 1 is the founding, which counts only once a leader has built on it.
	if index := s.Image.Index(); index > 1 && index != r.checked {
		r.checked = index
		if index > w.image.Index() {
			w.adopt(s.Image)
		}
		w.checkImage(r.host, s.Image)
	}
}

// checkImage judges metadata that a voter has committed or a broker has received.
func (w *world) checkImage(at *host, image *metadata.Image) {
	index, copies := image.Index(), 0
	for _, v := range w.voters {
		if v.reached >= index {
			copies++
		}
	}
	if index > w.image.Index() || 2*copies <= len(w.voters) {
		w.failf("uncommitted metadata is visible: %s has index %d, which %d voters have stored", at, index, copies)
	}
	encoded := metadata.EncodeSnapshot(image)
	if earlier, seen := w.images[index]; seen && !bytes.Equal(earlier, encoded) {
		w.failf("the metadata differs: %s has its own at index %d", at, index)
	}
	w.images[index] = encoded
}

func (w *world) adopt(image *metadata.Image) {
	delta := metadata.Diff(w.image, image)
	w.image = image
	w.histories = slices.DeleteFunc(w.histories, func(h *history) bool {
		h.retired = image.Partition(h.id) == nil
		return h.retired
	})
	for _, id := range delta.Changed {
		if w.byID[id] == nil {
			w.addHistory(id)
		}
		h, state := w.byID[id], image.Partition(id)
		w.tracef("INDEX %d: %s is %+v, with %d committed", image.Index(), h.name, *state, h.end())
		h.setState(state)
	}
	for _, id := range delta.Brokers {
		if image.Broker(id) == nil {
			w.result.Unregistered++
		}
	}
}

func (w *world) addHistory(id metadata.PartitionID) {
	h := &history{
		w: w, id: id, name: fmt.Sprintf("%s-%d", w.image.TopicByID(id.TopicID).Name, id.Index),
		topicPartition: txn.TopicPartition{Topic: w.image.TopicByID(id.TopicID).Name, Partition: id.Index},
		leaders:        map[int32]*process{}, lastOfKey: map[string]int64{},
		sequences: map[int64]int32{}, lastOffsets: map[int64]int64{},
	}
	for _, b := range w.brokers {
		h.everywhere = append(h.everywhere, &replica{h: h, b: b})
	}
	w.byID[id], w.histories = h, append(w.histories, h)
	if !h.isState() {
		w.addProducer(h, true)
		w.addProducer(h, true)
		w.addProducer(h, false)
	}
	h.consumer = &consumer{client: client{w: w, h: h}, lastEpoch: -1}
	h.consumer.poll()
}

func (w *world) noteAcknowledged(in *write, offset int64) {
	if !in.h.retired && in.offset != offset {
		w.failf("a false acknowledgement: %s gave offset %d for a batch that is committed at %d",
			in.h.name, offset, in.offset)
	}
	if !in.acknowledged {
		in.acknowledged = true
		in.h.acknowledged++
		w.result.Acknowledged++
	}
}

func (w *world) noteRefused(in *write) {
	in.refused = true
	w.result.Refusals++
	if in.offset >= 0 {
		w.failf("a refused batch is visible: in %s at offset %d", in.h.name, in.offset)
	}
}
