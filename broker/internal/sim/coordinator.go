package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	kproducer "github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/metadata"
)

const (
	// stateTopic stands for __transaction_state.
	stateTopic       = "transactions"
	deadlineInterval = 100 * time.Millisecond
	// firstTransactionalID is beyond the ids that a partition's own producers take.
	firstTransactionalID = 1 << 20
)

// coordinator stands in for the runtime around a txn.State: one leadership of a partition of stateTopic.
type coordinator struct {
	r      *brokerRun
	p      *partition.Partition
	epoch  int32
	ledger partition.Ledger
	state  *txn.State // nil until it is loaded, and after a failed write
}

// coordinate follows a change of role in a partition of stateTopic.
func (r *brokerRun) coordinate(p *partition.Partition) {
	index := p.ID().Partition
	old, leads := r.coordinators[index], p.CheckLeader(partition.AnyEpoch) == nil
	if old != nil && leads && old.p == p && old.epoch == p.State().LeaderEpoch {
		return
	}
	if delete(r.coordinators, index); old != nil {
		old.unload()
	}
	if leads {
		c := &coordinator{r: r, p: p, epoch: p.State().LeaderEpoch, ledger: p.Ledger(r.w.clock)}
		r.coordinators[index] = c
		r.w.after(r.w.upTo(r.w.plan.syncTime), r.process, c.tick)
	}
}

func (c *coordinator) tick() {
	if c.r.coordinators[c.p.ID().Partition] != c {
		return
	}
	c.r.w.after(deadlineInterval, c.r.process, c.tick)
	if c.state == nil {
		c.load()
	} else {
		c.do(func(*txn.State) {})
	}
}

func (c *coordinator) load() {
	w := c.r.w
	state := txn.New(txn.Config{IDExpiration: 24 * time.Hour, MaxIDs: 1 << 20}, txn.Env{
		NewProducerID: func() (int64, bool) { w.producerIDs++; return firstTransactionalID + w.producerIDs, true },
		MaxBatchBytes: c.ledger.MaxBatchBytes,
		Decided: func(d *txn.Decision) {
			if !c.r.dead {
				w.historyOf(c.p).replicaOn(c.r.b).checkDecided(d)
			}
			m := &marking{Decision: d, c: c, left: len(d.Partitions)}
			for _, tp := range d.Partitions {
				w.after(0, c.r.process, func() { m.send(tp) })
			}
		},
		Ended: w.countEnded,
	})
	for offset, end := c.ledger.Bounds(); offset < end; {
		data, err := c.ledger.ReadBatches(offset, 1<<20)
		if err != nil {
			return
		}
		for b := range batches(data) {
			if err := state.Replay(b); err != nil {
				w.failf("a server failed: %s cannot replay %s: %v", c.r.b.name, c.p, err)
			}
			offset = b.LastOffset() + 1
		}
	}
	c.state = state
	state.Resume(w.clock())
	c.do(func(*txn.State) {})
}

func (c *coordinator) unload() {
	if state := c.state; state != nil {
		c.state = nil
		state.Abort()
		_, replies := state.Flush()
		answerAll(replies, kerr.NotCoordinator)
	}
}

func (c *coordinator) do(operation func(*txn.State)) {
	c.state.Advance(c.r.w.clock())
	operation(c.state)
	written, replies := c.state.Flush()
	for _, b := range written {
		if _, err := c.ledger.Append(b); err != nil {
			c.unload() // it is ahead of its log
			answerAll(replies, kerr.CoordinatorNotAvailable)
			return
		}
	}
	if _, end := c.ledger.Bounds(); len(replies) > 0 {
		c.ledger.AwaitCommit(end, c.r.w.plan.requestTimeout/2, func(err error) {
			if err != nil {
				err = kerr.CoordinatorNotAvailable
			}
			answerAll(replies, err)
		})
	}
}

func answerAll(replies []func(error), err error) {
	for _, reply := range replies {
		reply(err)
	}
}

// coordinated stands in for the start of every handler of a coordinator.
func (r *brokerRun) coordinated(index int32, refuse func(error), operation func(*txn.State)) {
	if c := r.coordinators[index]; c != nil && c.state != nil && r.serving {
		c.do(operation)
	} else {
		refuse(kerr.NotCoordinator)
	}
}

// vouch stands in for the AddPartitionsToTxn handler when a partition's leader asks, which gives the topic's id.
func (r *brokerRun) vouch(t *transfer, h *history, reply func(error)) {
	if r.serving && r.set.Image().TopicByID(h.id.TopicID) == nil {
		reply(kerr.CoordinatorNotAvailable)
		return
	}
	r.add(t, h, t.teller.version == txn.Classic, reply)
}

// add stands in for that handler when a client asks, which gives only the name.
func (r *brokerRun) add(t *transfer, h *history, verifyOnly bool, reply func(error)) {
	if !r.serving || r.set.Image().TopicByName(h.topicPartition.Topic) == nil {
		reply(kerr.CoordinatorNotAvailable)
		return
	}
	partitions := []txn.TopicPartition{h.topicPartition}
	r.coordinated(t.teller.home, reply, func(s *txn.State) {
		if !verifyOnly {
			s.Add(t.teller.id, t.producer, partitions, t.teller.version, reply)
			return
		}
		s.Verify(t.teller.id, t.producer, partitions, func(errs []error, err error) {
			reply(errors.Join(append(errs, err)...))
		})
	})
}

// produceInTransaction stands in for the Produce handler, up to its append.
func (r *brokerRun) produceInTransaction(in *write, reply func(error)) {
	w, t := r.w, in.transfer
	bumps := t.teller.version == txn.Version2
	var guard kproducer.Guard
	p, err := r.find(in.h.id)
	if err == nil {
		claim := kproducer.Claim{ProducerID: t.producer.ID, Epoch: t.producer.Epoch, BumpsEpoch: bumps}
		guard, err = p.BeginVerification(claim, partition.AnyEpoch)
	}
	switch {
	case err != nil:
		reply(err)
	case guard == kproducer.NoGuard:
		r.produce(in, guard, reply)
	case r.knowsReplacedCoordinator(t.teller.home, guard):
		reply(kerr.CoordinatorNotAvailable)
	default:
		verify := func(at *brokerRun, reply func(error)) { at.vouch(t, in.h, reply) }
		w.ask(r.process, leaderIn(r.set.Image(), stateTopic, t.teller.home), verify, func(err error) {
			if err != nil {
				reply(err)
				return
			}
			w.after(w.ambushVerification(), r.process, func() { r.produce(in, guard, reply) })
		})
	}
}

func (r *brokerRun) knowsReplacedCoordinator(home int32, guard kproducer.Guard) bool {
	topic := r.set.Image().TopicByName(stateTopic)
	return topic != nil && topic.Partition(home).LeaderEpoch < guard.CoordinatorEpoch
}

// marking stands in for the sender of a decision's markers.
type marking struct {
	*txn.Decision
	c    *coordinator
	left int // partitions
}

func (m *marking) send(tp txn.TopicPartition) {
	r, w := m.c.r, m.c.r.w
	if m.Withdrawn() {
		return
	}
	done := func(err error) {
		if err != nil && !errors.Is(err, kerr.InvalidProducerEpoch) {
			w.result.MarkerRetries++
			w.after(clientBackoff, r.process, func() { m.send(tp) })
		} else if m.left--; m.left == 0 && !m.Withdrawn() {
			m.c.do(func(s *txn.State) { s.Marked(m.Decision) })
		}
	}
	if r.set.Image().TopicByName(tp.Topic) == nil {
		done(nil)
		return
	}
	write := func(at *brokerRun, reply func(error)) { at.writeMarker(m, tp, reply) }
	w.ask(r.process, leaderIn(r.set.Image(), tp.Topic, tp.Partition), write, done)
}

// writeMarker stands in for the WriteTxnMarkers handler.
func (r *brokerRun) writeMarker(m *marking, tp txn.TopicPartition, reply func(error)) {
	w := r.w
	if !r.serving || r.set.Image().TopicByName(tp.Topic) == nil {
		reply(kerr.UnknownTopicOrPartition)
		return
	}
	p, err := r.find(metadata.PartitionID{TopicID: r.set.Image().TopicByName(tp.Topic).ID, Index: tp.Partition})
	if err == nil && m.isIndistinguishableOn(p) {
		err = kerr.RequestTimedOut
	}
	var at partition.Appended
	if err == nil {
		at, err = p.AppendMarker(batch.Marker{
			ProducerID: m.Producer.ID, ProducerEpoch: m.Producer.Epoch, CoordinatorEpoch: m.c.epoch, Commit: m.Commit,
		}, int8(m.Version), partition.AnyEpoch, w.clock())
	}
	if errors.Is(err, kerr.InvalidProducerEpoch) || errors.Is(err, kerr.TransactionCoordinatorFenced) {
		w.result.StaleMarkers++
	}
	if err != nil || at.Acknowledged {
		reply(err)
		return
	}
	p.Await(at.EndOffset, partition.AcksAll, at.LeaderEpoch, w.clock(), w.plan.requestTimeout*3/4, reply)
}

// isIndistinguishableOn keeps from a partition the markers against which Klamm, like Kafka, promises nothing. In
// the classic protocol a late copy has the epochs of the producer's next marker, unless the coordinator has changed.
func (m *marking) isIndistinguishableOn(p *partition.Partition) bool {
	home := m.c.r.w.historyOf(m.c.p)
	late := m.left == 0 || m.Withdrawn() || m.c.r.dead || m.c.epoch < home.state.LeaderEpoch
	return m.Version == txn.Classic && late && !slices.ContainsFunc(p.Log().Producers(), func(a kproducer.Active) bool {
		return a.ID == m.Producer.ID && a.CoordinatorEpoch > m.c.epoch
	})
}

func leaderIn(image *metadata.Image, topic string, index int32) int32 {
	if t := image.TopicByName(topic); t != nil {
		return t.Partition(index).Leader
	}
	return metadata.NoLeader
}
