package txn

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// lastEpoch is the highest that a producer is given.
const lastEpoch = math.MaxInt16 - 1

// Init gives a transactional id to a producer, which fences all that held it before and aborts their open
// transaction. A producer that held it itself passes what it was, and any other NoProducer.
func (s *State) Init(id string, was Producer, timeoutMs int32, reply Reply[Producer]) {
	e := s.entries[id]
	if e == nil {
		p, err := s.create(id, was, timeoutMs)
		answer(s, reply, p, err)
		return
	}
	if was != NoProducer && !e.mayRenew(was) {
		answer(s, reply, NoProducer, kerr.ProducerFenced)
		return
	}
	if e.ongoing() {
		s.fence(e, CauseFenced, was != NoProducer)
	}
	if e.prepared() {
		s.hold(e, func() { s.Init(id, was, timeoutMs, reply) }, func(err error) { reply(NoProducer, err) })
		return
	}
	err := s.renew(e, was, timeoutMs)
	answer(s, reply, e.producer, err)
}

// mayRenew is stricter than Kafka, which lets a fenced producer abort its successor's transaction before refusing it.
func (e *entry) mayRenew(was Producer) bool {
	if was == e.previous {
		return !e.ongoing() // it never heard of the present epoch, so it cannot have opened this transaction
	}
	return was == e.producer || was == e.successor()
}

// successor is what the id's holder is, or will be once the markers are written.
func (e *entry) successor() Producer {
	if e.nextID >= 0 {
		return Producer{ID: e.nextID}
	}
	return e.producer
}

func (s *State) create(id string, was Producer, timeoutMs int32) (Producer, error) {
	if s.idUnits+idUnits(id) > s.config.MaxIDs {
		return NoProducer, fmt.Errorf(
			"its partition of __transaction_state is at transactional.id.max.per.partition=%d; "+
				"reuse ids, raise that or lower transactional.id.expiration.ms: %w",
			s.config.MaxIDs, kerr.PolicyViolation)
	}
	if err := s.checkFits(id, nil); err != nil {
		return NoProducer, err
	}
	producerID, ok := s.env.NewProducerID()
	if !ok {
		return NoProducer, ErrNoProducerID
	}
	e := &entry{
		id: id, producer: Producer{ID: producerID}, previous: was, nextID: -1,
		phase: kmsg.TransactionStateEmpty, timeoutMs: timeoutMs, startedMs: -1,
	}
	s.entries[id] = e
	s.idUnits += idUnits(id)
	s.deadlines.add(e)
	s.store(e)
	s.scheduleRest(e)
	return e.producer, nil
}

func (s *State) renew(e *entry, was Producer, timeoutMs int32) error {
	repeated := was != NoProducer && was == e.previous
	if !repeated || e.producer.Epoch > lastEpoch {
		next := Producer{ID: e.producer.ID, Epoch: e.producer.Epoch + 1}
		if e.producer.Epoch >= lastEpoch {
			producerID, ok := s.env.NewProducerID()
			if !ok {
				return ErrNoProducerID
			}
			next = Producer{ID: producerID}
		}
		e.producer, e.previous = next, was
	}
	e.phase, e.timeoutMs, e.startedMs = kmsg.TransactionStateEmpty, timeoutMs, -1
	s.store(e)
	s.scheduleRest(e)
	return nil
}
