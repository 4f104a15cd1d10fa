package txn

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Requests of every producer that ever held an id arrive in any order, between time-outs and moves of the coordinator.
func TestAnyOrderOfRequestsKeepsTransactionsWhole(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &world{
				rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0)),
				unmarked: map[Producer][]TopicPartition{}, verdicts: map[Producer]bool{},
			}
			w.known = []Producer{w.ok(w.init("id", NoProducer))}
			if seed%3 == 0 {
				w.known[0].Epoch = lastEpoch - 3
				w.state.entries["id"].producer = w.known[0]
				w.do(func(s *State) { s.store(s.entries["id"]) })
			}
			for range 150 {
				w.step()
				w.collect()
				w.checkLog()
			}
			w.settle()
		})
	}
}

type world struct {
	*rig
	random  *rand.Rand
	known   []Producer // in the order in which they were handed out
	pending []request
	// unmarked is where each producer was allowed to write, and no marker has followed.
	unmarked map[Producer][]TopicPartition
	// verdicts is what producers were told of their transaction, or what its markers said.
	verdicts map[Producer]bool
}

type request struct {
	*outcome
	granted func()
}

func (w *world) step() {
	p := w.known[max(len(w.known)-1-int(w.random.ExpFloat64()), 0)]
	send := func(o *outcome, granted func()) { w.pending = append(w.pending, request{o, granted}) }
	switch n := w.random.IntN(20); {
	case n < 6:
		tp := []TopicPartition{a0, a1, b0}[w.random.IntN(3)]
		send(w.add("id", p, tp), func() { w.unmarked[p] = append(w.unmarked[p], tp) })
	case n < 11:
		commit := w.random.IntN(2) == 0
		send(w.end("id", p, commit, Version2), func() { w.agree(p, commit) })
	case n < 12:
		send(w.init("id", p), func() {})
	case n < 13:
		send(w.init("id", NoProducer), func() {})
	case n < 14:
		w.reload()
	case n < 15:
		w.pass([]time.Duration{holdTime, timeout / 2, timeout}[w.random.IntN(3)])
	case len(w.decided) > 0:
		w.writeMarkers()
	}
}

func (w *world) collect() {
	w.pending = slices.DeleteFunc(w.pending, func(r request) bool {
		if r.err == nil {
			r.granted()
			if r.Epoch > lastEpoch {
				w.Fatalf("%v can never be fenced", r.Producer)
			}
			if !slices.Contains(w.known, r.Producer) {
				w.known = append(w.known, r.Producer)
			}
		}
		return !errors.Is(r.err, errUnanswered)
	})
}

func (w *world) agree(p Producer, commit bool) {
	if earlier, ok := w.verdicts[p]; ok && earlier != commit {
		w.Fatalf("the transaction of %v both committed and aborted", p)
	}
	w.verdicts[p] = commit
}

func (w *world) writeMarkers() {
	d := w.mark()
	writer := Producer{d.Producer.ID, d.Producer.Epoch - 1}
	w.agree(writer, d.Commit)
	for _, tp := range w.unmarked[writer] {
		if !slices.Contains(d.Partitions, tp) {
			w.Fatalf("%v gets no marker for %v", tp, writer)
		}
	}
	delete(w.unmarked, writer)
	if len(w.unmarked) > 0 {
		w.Fatalf("transactions overlap: %v and %v", writer, w.unmarked)
	}
}

// checkLog compares the state with the one that the next coordinator would load.
func (w *world) checkLog() {
	live, loaded := *w.state.entries["id"], *w.replayed().entries["id"]
	live.ending, live.due = nil, time.Time{}
	w.equal(loaded, live)
	w.equal(w.state.partitionCount, len(live.partitions))
}

// settle lets the clients fall silent.
func (w *world) settle() {
	for range 3 {
		w.pass(timeout)
		for len(w.decided) > 0 {
			w.writeMarkers()
			w.collect()
		}
	}
	w.collect()
	w.equal([]int{len(w.unmarked), len(w.pending), w.state.heldCount}, []int{0, 0, 0})
	w.pass(expiration)
	_, err := w.describe("id")
	w.is(err, kerr.TransactionalIDNotFound)
	w.equal(w.state.idUnits, 0)
}
