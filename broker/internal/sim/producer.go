package sim

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	kproducer "github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	maxInFlight   = 5
	clientBackoff = 50 * time.Millisecond
)

// client is what producers and consumers share: a connection to the broker that they take for the leader.
type client struct {
	w           *world
	h           *history
	leaderID    int32
	leaderEpoch int32
	conn        *conn
}

// connect reports whether there is a connection. Metadata comes from any broker, however stale, but like
// real clients this one never goes back to an earlier leader epoch.
func (c *client) connect(onReset func()) bool {
	if c.conn != nil && !c.conn.closed {
		return true
	}
	if b := oneOf(c.w.random, c.w.brokers...); b.process != nil && b.run.serving {
		if state := b.run.set.Image().Partition(c.h.id); state != nil && state.LeaderEpoch >= c.leaderEpoch {
			c.leaderID, c.leaderEpoch = state.Leader, state.LeaderEpoch
		}
	}
	if c.leaderID > 0 {
		c.conn = c.w.dial(c.w.clients, c.w.broker(c.leaderID).host, onReset)
	}
	return c.leaderID > 0
}

// write is one batch with a unique value.
type write struct {
	h                     *history
	batch                 batch.Batch
	acks                  partition.Acks
	offset                int64 // where it is committed, or -1
	acknowledged, refused bool
	answered              bool // on the producer's present connection

	// These belong to a leg of a transaction.
	transfer *transfer
	amount   int64
	markedAt int64 // the offset of its committed marker, or 0
}

// producer writes to one partition. An idempotent one retries each batch until it is acknowledged. The
// other kind sends each once, half of them with acks=1, which leaves tails that no other replica has.
type producer struct {
	client
	id       int64 // -1 unless idempotent
	sequence int32
	queue    []*write // not yet answered, oldest first
	sent     int      // how many of those were sent on conn
	// window is 1 until the first acknowledgement, because a broker lets an unknown producer start anywhere.
	window  int
	retryAt time.Duration
}

func (w *world) addProducer(h *history, idempotent bool) {
	p := &producer{client: client{w: w, h: h}, id: -1, window: maxInFlight}
	if idempotent {
		p.takeNewID()
	}
	h.producers = append(h.producers, p)
	p.tick()
}

func (p *producer) takeNewID() {
	p.id, p.sequence, p.window, p.queue = p.h.producerIDs, 0, 1, nil
	p.h.producerIDs++
}

func (p *producer) tick() {
	w := p.w
	if p.h.retired {
		p.conn.close()
		return
	}
	burst := oneOf(w.random, 1, 1, 1, 2, maxInFlight)
	for range burst {
		if w.writing && len(p.queue) < maxInFlight {
			p.queue = append(p.queue, p.newWrite())
		}
	}
	p.send()
	share := burst * len(p.h.producers) * w.plan.topics * w.plan.partitions
	w.after(w.upTo(2*w.plan.writeInterval*time.Duration(share)), w.clients, p.tick)
}

func (p *producer) newWrite() *write {
	w := p.w
	out := &write{h: p.h, acks: partition.AcksAll, offset: -1}
	var builder batch.Builder
	if p.id >= 0 {
		builder.Producer = &batch.Producer{ID: p.id, BaseSequence: p.sequence}
	} else if w.chance(0.5) {
		out.acks = partition.AcksLeader
	}
	for range 1 + w.random.IntN(3) {
		builder.Append(w.clock().UnixMilli(), w.newKey(), binary.BigEndian.AppendUint64(nil, uint64(len(w.writes))))
		p.sequence++
	}
	out.batch = builder.Finish()
	w.writes = append(w.writes, out)
	return out
}

func (w *world) newKey() []byte {
	if w.plan.keys == 0 {
		return nil
	}
	return []byte{byte(w.random.IntN(w.plan.keys))}
}

func (p *producer) send() {
	w := p.w
	for p.sent < min(len(p.queue), p.window) && w.now >= p.retryAt && p.connect(p.fail) {
		c, next, leader := p.conn, p.queue[p.sent], w.broker(p.leaderID)
		p.sent++
		c.request(func() {
			leader.run.produce(next, kproducer.NoGuard, func(err error) { c.respond(func() { p.receive(next, err) }) })
		})
		w.after(w.plan.requestTimeout, w.clients, func() {
			if !c.closed && !next.answered {
				p.fail()
			}
		})
	}
}

func (p *producer) receive(answered *write, err error) {
	if p.id < 0 && errors.Is(err, kerr.NotEnoughReplicas) {
		p.w.noteRefused(answered)
	} else if err != nil {
		if errors.Is(err, errForgotten) {
			p.w.result.Forgotten++
			p.takeNewID()
		}
		p.fail()
		return
	}
	answered.answered, p.window = true, maxInFlight
	for len(p.queue) > 0 && p.queue[0].answered {
		p.queue, p.sent = p.queue[1:], p.sent-1
	}
	p.send()
}

// fail leaves the outcome of everything in flight unknown.
func (p *producer) fail() {
	p.conn.close()
	if p.id < 0 {
		p.queue = p.queue[p.sent:]
	}
	for _, again := range p.queue {
		again.answered = false
	}
	p.sent, p.retryAt = 0, p.w.now+clientBackoff
	p.w.after(clientBackoff, p.w.clients, p.send)
}

var (
	errForgotten = errors.New("the first attempt was deleted before this replica could copy it")
	errTooEarly  = errors.New("this replica has yet to meet the producer")
)

// canJudge keeps from a leader the batches for which Klamm, like Kafka, promises no idempotence. A log that
// began afresh at its leader's start knows nothing of earlier batches. It would write a retry of one again,
// and let a producer that has written nothing since go on from any sequence.
func (r *replica) canJudge(in *write) error {
	switch id := in.batch.ProducerID(); {
	case id < 0:
	case in.offset >= 0 && in.offset < r.forgotBelow:
		return errForgotten
	case in.transfer == nil && r.h.lastOffsets[id] < r.forgotBelow && in.batch.BaseSequence() > r.h.sequences[id]:
		return errTooEarly
	}
	return nil
}

// produce stands in for the Produce handler. An acknowledgement counts from the moment that it is made.
func (r *brokerRun) produce(in *write, guard kproducer.Guard, reply func(error)) {
	w := r.w
	p, err := r.find(in.h.id)
	if err == nil && p.CheckLeader(partition.AnyEpoch) == nil {
		err = in.h.replicaOn(r.b).canJudge(in)
	}
	if err != nil {
		reply(err)
		return
	}
	end := p.Log().EndOffset()
	at, err := p.AppendVerified(
		slices.Clone(in.batch), guard, in.acks, partition.AnyEpoch, w.clock(), func(partition.Appended) {})
	if err == nil && at.BaseOffset < end {
		w.result.Deduplications++
		if at.EndOffset <= p.Log().StartOffset() {
			w.result.DeletedRetries++
		}
	}
	done := func(err error) {
		if err == nil && in.acks == partition.AcksAll && !r.dead {
			in.h.replicaOn(r.b).observe()
			w.noteAcknowledged(in, at.BaseOffset)
		}
		reply(err)
	}
	if err != nil || at.Acknowledged {
		done(err)
		return
	}
	p.Await(at.EndOffset, in.acks, at.LeaderEpoch, w.clock(), w.plan.requestTimeout*3/4, done)
}
