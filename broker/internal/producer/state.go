// Package producer keeps one partition's memory of its idempotent producers, so that a retried batch is
// stored once and a producer's batches are stored in order, and of their transactions.
//
// It is pure, and its caller serialises access to a State. Check changes nothing, so replicas
// that apply the same batches judge the next one alike. A State holds at most maxProducers producers, and
// the last retainedBatches batches of each, all of that producer's latest epoch. A producer with an open
// transaction is never forgotten.
package producer

import (
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	// retainedBatches is the number of requests that an idempotent client may have in flight.
	retainedBatches = 5
	// maxProducers keeps a State to about 10 MB. A producer beyond it is forgotten as if it had expired.
	maxProducers = 50_000

	noEpoch = -1
)

// State is the producers of one partition. The zero State is empty and ready for use.
type State struct {
	byID map[int64]*entry
	// The entries are linked in the order of their latest batches. That order, unlike a clock, is the
	// same on every replica, so it decides evictions and the layout of snapshots.
	oldest, newest *entry
	// No entry's activeMs is below floorMs, which spares most calls of Expire their scan.
	floorMs int64

	open  []*entry // those with an open transaction, by its first offset
	ended []ended  // ascending in both offsets
	// forgottenMarkersEnd lies after the markers of all forgotten producers. It is not in snapshots.
	forgottenMarkersEnd int64
	awaited             awaited
}

type entry struct {
	id           int64
	activeMs     int64 // when the latest batch was applied
	older, newer *entry
	txn          *transactor // nil unless the producer is transactional
	epoch        int16
	endedEarlier bool                    // its latest marker ended a transaction of an earlier epoch; not in snapshots
	count        uint8                   // of batches; 0 only with txn
	batches      [retainedBatches]stored // oldest first
}

// stored is what is remembered of one batch.
type stored struct {
	lastOffset   int64
	timestamp    int64
	lastSequence int32
	offsetDelta  int32
}

// Appended tells where a batch is already stored.
type Appended struct {
	BaseOffset, LastOffset int64
	// Timestamp is the stored batch's max timestamp.
	Timestamp int64
}

// Check judges a validated batch from a client. It returns where the batch is if it is a retry, an error
// that wraps a *kerr.Error if it must be refused, and neither if it may be appended.
func (s *State) Check(b batch.Batch) (dup *Appended, err error) { return s.CheckGuarded(b, NoGuard) }

// CheckGuarded is Check for a batch that may open a transaction.
func (s *State) CheckGuarded(b batch.Batch, g Guard) (dup *Appended, err error) {
	id, epoch, sequence := b.ProducerID(), b.ProducerEpoch(), b.BaseSequence()
	if id < 0 && !b.IsTransactional() {
		return nil, nil
	}
	e, knownEpoch := s.byID[id], int16(noEpoch)
	if e != nil {
		if dup := e.find(b); dup != nil {
			return dup, nil
		}
		knownEpoch = e.epoch
	}
	if b.IsTransactional() {
		err = s.Admit(id, epoch, g)
	} else {
		err = e.checkEpoch(epoch)
	}

	var expected int32 // A new epoch starts at 0, and so does every transaction of a client that bumps it.
	switch {
	case err != nil:
		return nil, err
	case knownEpoch == noEpoch && !g.bumpsEpoch:
		// The producer may have expired in mid-sequence, so any start is as good as another.
		expected = s.awaited.first(id, epoch, sequence)
	case e != nil && epoch == knownEpoch:
		expected = (e.latest().lastSequence + 1) & math.MaxInt32
	}
	switch {
	case sequence != expected:
		return nil, fmt.Errorf("producer %d sent sequence %d in epoch %d, where %d is next: %w",
			id, sequence, epoch, expected, kerr.OutOfOrderSequenceNumber)
	case e.isOpen() && !b.IsTransactional():
		return nil, fmt.Errorf("producer %d sent a batch outside its open transaction: %w", id, kerr.InvalidTxnState)
	}
	return nil, nil
}

// Apply records a batch that is in the log, and reports the transaction that it aborts. It needs the whole of
// a control batch, and the header of any other. It refuses nothing: a follower must mirror what its leader
// accepted.
func (s *State) Apply(b batch.Batch, nowMs int64) (aborted Aborted, ok bool) {
	s.awaited.forget(b.ProducerID())
	switch {
	case b.ProducerID() < 0:
	case b.IsTransactional():
		return s.applyTransactional(b, nowMs)
	case b.BaseSequence() >= 0:
		s.touch(b.ProducerID(), b.ProducerEpoch(), nowMs).add(storedOf(b))
	}
	return Aborted{}, false
}

// Expire forgets the producers whose latest batch was applied before beforeMs, unless their transaction is open.
func (s *State) Expire(beforeMs int64) {
	if s.floorMs >= beforeMs {
		return
	}
	s.floorMs = math.MaxInt64
	for e := s.oldest; e != nil; e = e.newer {
		if e.activeMs < beforeMs && !e.isOpen() {
			s.forget(e)
		} else {
			s.floorMs = min(s.floorMs, e.activeMs)
		}
	}
	if s.oldest == nil {
		s.byID, s.open = nil, nil // A map never shrinks.
	}
}

// Shrink forgets the longest idle producers without an open transaction, until at most limit are left.
func (s *State) Shrink(limit int) {
	for e := s.oldest; e != nil && s.Len() > limit; e = e.newer {
		if !e.isOpen() {
			s.forget(e)
		}
	}
}

// Knows reports whether a producer is remembered.
func (s *State) Knows(id int64) bool { return s.byID[id] != nil }

// Remembers reports whether a batch of the log is one of those retained for its producer, or its latest marker.
func (s *State) Remembers(b batch.Batch) bool {
	e := s.byID[b.ProducerID()]
	if e != nil && e.txn != nil && e.txn.MarkerOffset == b.LastOffset() {
		return true
	}
	return e != nil && slices.ContainsFunc(e.batches[:e.count], func(old stored) bool {
		return old.lastOffset == b.LastOffset()
	})
}

// Truncate forgets the batches from offset on, and the producers that have no other. It cannot bring back
// what those batches had displaced, so it is for a log that no longer has the batches to replay. A
// transaction that spans offset opens again with its next batch.
func (s *State) Truncate(offset int64) {
	for e := s.oldest; e != nil; e = e.newer {
		for e.count > 0 && e.latest().lastOffset >= offset {
			e.count--
		}
		if e.isOpen() && e.txn.FirstOffset >= offset {
			s.close(e)
		}
		if e.count == 0 && !e.isOpen() {
			s.forget(e)
		} else if e.txn != nil && e.txn.MarkerOffset >= offset {
			e.txn.MarkerOffset = none
		}
	}
	s.ended, s.forgottenMarkersEnd = nil, 0
}

// Len is the number of producers remembered.
func (s *State) Len() int { return len(s.byID) }

// touch makes a producer the one that was active last, in the given epoch.
func (s *State) touch(id int64, epoch int16, nowMs int64) *entry {
	e := s.byID[id]
	if e == nil {
		e = s.admit(id)
	} else {
		s.unlink(e)
	}
	e.older, e.newer = s.newest, nil
	if s.newest == nil {
		s.oldest = e
	} else {
		s.newest.newer = e
	}
	s.newest = e

	if epoch != e.epoch {
		e.epoch, e.count = epoch, 0
	}
	e.activeMs = nowMs
	s.floorMs = min(s.floorMs, nowMs)
	return e
}

func (e *entry) add(latest stored) {
	if e.count == retainedBatches {
		copy(e.batches[:], e.batches[1:])
		e.count--
	}
	e.batches[e.count] = latest
	e.count++
}

func storedOf(b batch.Batch) stored {
	return stored{
		lastOffset: b.LastOffset(), timestamp: b.MaxTimestamp(),
		lastSequence: b.LastSequence(), offsetDelta: offsetDelta(b),
	}
}

// admit makes an unlinked entry, evicting the longest idle producer if there is no room.
func (s *State) admit(id int64) *entry {
	if s.byID == nil {
		s.byID = make(map[int64]*entry)
	}
	s.Shrink(maxProducers - 1)
	e := &entry{id: id}
	s.byID[id] = e
	return e
}

func (s *State) forget(e *entry) {
	s.unlink(e)
	delete(s.byID, e.id)
	if e.txn != nil {
		s.forgottenMarkersEnd = max(s.forgottenMarkersEnd, e.txn.MarkerOffset+1)
	}
}

// unlink leaves e's own links alone, so that a walk can go on from it.
func (s *State) unlink(e *entry) {
	if e.older == nil {
		s.oldest = e.newer
	} else {
		e.older.newer = e.newer
	}
	if e.newer == nil {
		s.newest = e.older
	} else {
		e.newer.older = e.older
	}
}

func (e *entry) latest() stored {
	if e.count == 0 {
		return stored{lastOffset: none, timestamp: batch.NoTimestamp, lastSequence: none}
	}
	return e.batches[e.count-1]
}

// find returns the retained batch with b's epoch and range of sequences.
func (e *entry) find(b batch.Batch) *Appended {
	if b.ProducerEpoch() != e.epoch {
		return nil
	}
	lastSequence, delta := b.LastSequence(), offsetDelta(b)
	for _, old := range e.batches[:e.count] {
		if old.lastSequence == lastSequence && old.offsetDelta == delta {
			return &Appended{old.lastOffset - int64(delta), old.lastOffset, old.timestamp}
		}
	}
	return nil
}

func offsetDelta(b batch.Batch) int32 { return int32(b.LastOffset() - b.BaseOffset()) }
