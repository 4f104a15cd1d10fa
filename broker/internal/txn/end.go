package txn

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// End commits or aborts the producer's transaction. The reply comes when the decision is durable, which may be before
// its markers are written, and says what the producer is from then on.
func (s *State) End(id string, p Producer, commit bool, version Version, reply Reply[Producer]) {
	e := s.entries[id]
	var err error
	switch {
	case e != nil && e.repeatsEnd(p, version):
		err = s.endAgain(e, commit, version)
	case e != nil && e.prepared() && p == e.successor():
		s.hold(e, func() { s.End(id, p, commit, version, reply) }, func(err error) { reply(NoProducer, err) })
		return
	default:
		if err = checkHolder(e, p); err == nil {
			err = s.end(e, commit, version)
		}
	}
	if err != nil {
		answer(s, reply, NoProducer, err)
		return
	}
	answer(s, reply, e.successor(), nil)
}

// repeatsEnd reports whether a request from p is about the transaction that was decided last.
func (e *entry) repeatsEnd(p Producer, version Version) bool {
	switch {
	case e.ongoing(), e.phase == kmsg.TransactionStateEmpty:
		return false
	case version == Classic:
		return checkHolder(e, p) == nil
	}
	return e.version == Version2 && p == e.previous && p != NoProducer
}

func (s *State) endAgain(e *entry, commit bool, version Version) error {
	switch {
	case commit && !e.commits() && version == Version2:
		return kerr.ProducerFenced // it timed out, which clients survive only under this code
	case commit != e.commits():
		return kerr.InvalidTxnState
	case e.successor().Epoch <= lastEpoch:
		if version == Classic {
			// It may as well be about a later transaction, at a successor of which this coordinator has not heard.
			// Then this write is never committed.
			s.store(e)
		}
		return nil
	}
	// A time-out took the epoch that no producer may have.
	producerID, ok := s.env.NewProducerID()
	if !ok {
		return ErrNoProducerID
	}
	if e.prepared() {
		e.nextID = producerID
	} else {
		e.producer = Producer{ID: producerID}
	}
	s.store(e)
	return nil
}

func (e *entry) commits() bool {
	return e.phase == kmsg.TransactionStatePrepareCommit || e.phase == kmsg.TransactionStateCompleteCommit
}

func (s *State) end(e *entry, commit bool, version Version) error {
	// A client of version 2 cannot know whether a failed Produce began a transaction, so it may abort none.
	if !e.ongoing() && (commit || version == Classic) {
		return kerr.InvalidTxnState
	}
	if version == Version2 {
		if e.producer.Epoch == lastEpoch {
			producerID, ok := s.env.NewProducerID()
			if !ok {
				return ErrNoProducerID
			}
			e.nextID = producerID
		}
		e.previous = e.producer
		e.producer.Epoch++
	}
	if !e.ongoing() {
		e.startedMs = s.now.UnixMilli()
	}
	s.decide(e, commit, version, CauseClient)
	return nil
}

// fence aborts an open transaction without its producer's word. The markers carry a higher epoch, so that partitions
// refuse whatever it still sends. If mayReturn is set it can go on by aborting too, or through Init.
func (s *State) fence(e *entry, cause Cause, mayReturn bool) {
	e.previous = NoProducer
	if mayReturn {
		e.previous = e.producer
	}
	e.producer.Epoch++
	s.decide(e, false, Version2, cause)
}

func (s *State) decide(e *entry, commit bool, version Version, cause Cause) {
	e.phase, e.version = kmsg.TransactionStatePrepareAbort, version
	if commit {
		e.phase = kmsg.TransactionStatePrepareCommit
	}
	s.store(e)
	s.beginMarking(e, cause)
}
