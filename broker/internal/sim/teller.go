package sim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/metadata"
)

const tellerCount = 3

// teller is one process of a transactional client. It moves amounts between accounts, one in each partition.
type teller struct {
	w       *world
	id      string
	home    int32 // its partition of stateTopic
	version txn.Version

	producer  txn.Producer
	sequences map[*history]int32
	current   *transfer
	// A replaced teller that is not dead is a zombie, and goes on until it is fenced.
	replaced, dead, idle bool
}

func (w *world) startTeller(slot int, id string, version txn.Version, delay time.Duration) {
	t := &teller{w: w, id: id, home: int32(slot % w.plan.partitions), version: version, producer: txn.NoProducer}
	w.tellers[slot] = t
	w.after(delay, w.clients, t.init)
}

func (w *world) startTellers() {
	w.tellers, w.decisions = make([]*teller, tellerCount), map[decision]bool{}
	for slot := range w.tellers {
		w.startTeller(slot, fmt.Sprint("teller-", slot), w.plan.protocols[slot], 0)
	}
}

// replaceTeller kills a client or leaves it running. Its successor may use the other protocol, and may take
// another transactional id, so that only the time-out ends what is open.
func (w *world) replaceTeller() (undo func()) {
	slot := w.random.IntN(len(w.tellers))
	old := w.tellers[slot]
	old.replaced, old.dead = true, w.chance(0.6)
	id := old.id
	if old.dead && w.chance(0.3) {
		id = fmt.Sprint("teller-", slot, "-", w.scheduled)
	}
	w.tracef("FAULT %s is replaced by %s, dead: %v", old.id, id, old.dead)
	w.startTeller(slot, id, oneOf(w.random, w.plan.protocols[:]...), w.between(time.Millisecond, time.Second))
	return all()
}

// call repeats a request to a partition's leader until its outcome is final.
func (t *teller) call(tp txn.TopicPartition, handle func(*brokerRun, func(error)), done func(error)) {
	w, leaderID := t.w, int32(metadata.NoLeader)
	if t.dead {
		return
	}
	if b := oneOf(w.random, w.brokers...); b.process != nil && b.run.serving {
		leaderID = leaderIn(b.run.set.Image(), tp.Topic, tp.Partition)
	}
	w.ask(w.clients, leaderID, handle, func(err error) {
		switch {
		case t.dead:
		case kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions):
			w.after(clientBackoff, w.clients, func() { t.call(tp, handle, done) })
		default:
			done(err)
		}
	})
}

// granted is the success of a request that names the producer's next epoch. It travels as an error does.
type granted struct{ txn.Producer }

func (granted) Error() string { return "granted" }

// callForEpoch is call for InitProducerId and EndTxn.
func (t *teller) callForEpoch(operation func(*txn.State, txn.Reply[txn.Producer]), done func(error)) {
	t.call(txn.TopicPartition{Topic: stateTopic, Partition: t.home}, func(r *brokerRun, reply func(error)) {
		r.coordinated(t.home, reply, func(s *txn.State) {
			operation(s, func(next txn.Producer, err error) {
				if err == nil {
					err = granted{next}
				}
				reply(err)
			})
		})
	}, func(err error) {
		if next, ok := errors.AsType[granted](err); ok {
			if err = nil; next.Producer != t.producer {
				t.producer, t.sequences = next.Producer, map[*history]int32{}
			}
		}
		done(err)
	})
}

func (t *teller) init() {
	was, timeoutMs := t.producer, int32(t.w.plan.transactionTimeout.Milliseconds())
	t.callForEpoch(func(s *txn.State, reply txn.Reply[txn.Producer]) { s.Init(t.id, was, timeoutMs, reply) },
		func(err error) {
			if err == nil {
				t.begin()
			} else if t.producer = txn.NoProducer; !t.replaced {
				t.init()
			}
		})
}

func (t *teller) begin() {
	w := t.w
	accounts := slices.DeleteFunc(slices.Clone(w.histories), (*history).isState)
	if t.idle = !w.writing; t.idle || t.dead {
		return
	} else if len(accounts) == 0 {
		w.after(clientBackoff, w.clients, t.begin)
		return
	}
	t.current = &transfer{teller: t, producer: t.producer}
	w.transfers = append(w.transfers, t.current)
	amount := 2 + w.random.Int64N(100)
	for _, share := range oneOf(w.random, []int64{-amount, amount}, []int64{-amount, 1, amount - 1}) {
		t.current.legs = append(t.current.legs, t.newLeg(oneOf(w.random, accounts...), share))
	}
	t.send(t.current.legs)
}

func (t *teller) newLeg(h *history, amount int64) *write {
	w := t.w
	builder := batch.Builder{Producer: &batch.Producer{
		ID: t.producer.ID, Epoch: t.producer.Epoch, BaseSequence: t.sequences[h], Transactional: true,
	}}
	t.sequences[h]++
	builder.Append(w.clock().UnixMilli(), w.newKey(), binary.BigEndian.AppendUint64(nil, uint64(len(w.writes))))
	out := &write{
		h: h, batch: builder.Finish(), acks: partition.AcksAll, offset: -1, transfer: t.current, amount: amount,
	}
	w.writes = append(w.writes, out)
	return out
}

// send writes the legs one after the other. In a storm a client may forget to add a partition, or abort
// without waiting for a batch.
func (t *teller) send(legs []*write) {
	w, current := t.w, t.current
	if len(legs) == 0 {
		t.end(w.chance(0.75), false)
		return
	}
	leg, careless, impatient := legs[0], w.stormy && w.chance(0.05), w.stormy && w.chance(0.05)
	// Until its marker has come, a partition takes a classic client's batch for part of the transaction before.
	careless = careless && !slices.ContainsFunc(leg.h.open, func(in *write) bool { return in.transfer.teller == t })
	produce := func() {
		t.call(leg.h.topicPartition, func(r *brokerRun, reply func(error)) {
			if leg.h.retired {
				reply(kerr.TransactionAbortable)
			} else {
				r.produceInTransaction(leg, reply)
			}
		}, func(err error) {
			if err != nil && !leg.acknowledged {
				w.result.LateBatches++
			}
			switch {
			case impatient:
			case err != nil:
				t.end(false, true)
			default:
				t.send(legs[1:])
			}
		})
		if impatient {
			w.after(w.upTo(4*w.plan.latency), w.clients, func() { t.end(false, true) })
		}
	}
	if t.version == txn.Version2 || careless {
		produce()
		return
	}
	add := func(r *brokerRun, reply func(error)) { r.add(current, leg.h, false, reply) }
	t.call(txn.TopicPartition{Topic: stateTopic, Partition: t.home}, add, func(err error) {
		if err != nil {
			t.end(false, true)
		} else {
			produce()
		}
	})
}

// end decides the transfer. After a failed batch the sequences are unknown, so a new epoch must follow.
func (t *teller) end(commit, failed bool) {
	w, current := t.w, t.current
	current.mayCommit = commit
	arrivals := 0
	t.callForEpoch(func(s *txn.State, reply txn.Reply[txn.Producer]) {
		arrivals++
		if t.current != current {
			if t.version == txn.Classic { // it would end the next transaction, as in Kafka
				return
			}
			w.result.LateEnds++
		}
		s.End(t.id, current.producer, commit, t.version, reply)
	}, func(err error) {
		if err == nil {
			current.conclude(commit, "its client was told")
		} else if arrivals == 1 { // no other attempt can have succeeded
			current.conclude(false, "its end was refused")
		}
		next := t.begin
		if err != nil || failed && t.producer == current.producer {
			next = t.init
		}
		w.after(w.upTo(w.plan.transferPause), w.clients, next)
	})
}

// ask sends a request on a connection of its own, and calls done once. In a storm a copy may arrive much later,
// as one does that its sender had given up on.
func (w *world) ask(from *process, brokerID int32, handle func(*brokerRun, func(error)), done func(error)) {
	if brokerID < 0 {
		w.after(0, from, func() { done(kerr.LeaderNotAvailable) })
		return
	}
	b := w.broker(brokerID)
	send := func(done func(error)) {
		var c *conn
		finish := func(err error) {
			if c != nil {
				c.close()
				c = nil
				done(err)
			}
		}
		c = w.dial(from, b.host, func() { finish(kerr.NetworkException) })
		respond := c.respond
		c.request(func() { handle(b.run, func(err error) { respond(func() { finish(err) }) }) })
		w.after(w.plan.requestTimeout, from, func() { finish(kerr.RequestTimedOut) })
	}
	if send(done); w.stormy && w.chance(w.plan.echoChance) {
		w.after(w.between(5*time.Millisecond, time.Second), from, func() { send(func(error) {}) })
	}
}

// ambushVerification returns how long a leader takes to act on a coordinator's word, which gives a marker the
// time to come first.
func (w *world) ambushVerification() time.Duration {
	if w.stormy && w.chance(w.plan.echoChance) {
		return w.between(10*time.Millisecond, 500*time.Millisecond)
	}
	return w.verificationDelay
}
