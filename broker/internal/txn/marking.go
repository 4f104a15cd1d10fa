package txn

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// holdTime is how long after a decision the id's next requests wait for its markers. Kafka refuses them, and
	// clients then sleep for far longer than markers take. It is short because other requests queue behind a held one.
	holdTime = 250 * time.Millisecond
	// offerInterval spaces the attempts to hand out a Decision whose record is slow to commit.
	offerInterval = time.Second
)

// Cause is why a transaction was decided.
type Cause string

// The causes.
const (
	CauseClient  Cause = "client"  // EndTxn
	CauseTimeout Cause = "timeout" // it outlived its time-out
	CauseFenced  Cause = "fenced"  // InitProducerId found it open
	CauseResumed Cause = "resumed" // an earlier coordinator decided it
)

// Decision is the outcome of a transaction, for its partitions to learn from markers. It is safe for concurrent use.
type Decision struct {
	TransactionalID string
	Producer        Producer
	Commit          bool
	Version         Version
	Partitions      []TopicPartition // sorted

	handedOut, withdrawn atomic.Bool
	reached              []atomic.Bool // by index in Partitions
}

// Reached notes that a partition needs no further marker, so that Describe shows which ones hold the transaction up.
func (d *Decision) Reached(tp TopicPartition) {
	if i, found := slices.BinarySearchFunc(d.Partitions, tp, compareTopicPartitions); found {
		d.reached[i].Store(true)
	}
}

func (d *Decision) unreached() (partitions []TopicPartition) {
	for i, tp := range d.Partitions {
		if !d.reached[i].Load() {
			partitions = append(partitions, tp)
		}
	}
	return partitions
}

// Withdrawn reports that the State is gone. No further marker may be sent: the next State sends its own, and a late
// one could end a later transaction.
func (d *Decision) Withdrawn() bool { return d.withdrawn.Load() }

// Ended describes a finished transaction.
type Ended struct {
	*Decision
	Cause          Cause
	Began, Decided time.Time
}

// ending is what a decided transaction has until its markers are written.
type ending struct {
	decision *Decision
	cause    Cause
	decided  time.Time
	holding  bool
	held     []heldRequest
}

type heldRequest struct {
	repeat func()
	refuse func(error)
}

func (s *State) beginMarking(e *entry, cause Cause) {
	e.ending = &ending{cause: cause, decided: s.now, holding: true, decision: &Decision{
		TransactionalID: e.id, Producer: e.producer, Commit: e.commits(), Version: e.version, Partitions: e.partitions,
		reached: make([]atomic.Bool, len(e.partitions)),
	}}
	if len(e.partitions) == 0 {
		s.complete(e)
		return
	}
	s.offer(e.ending.decision)
	s.deadlines.move(e, s.now.Add(holdTime))
}

// offer hands out a Decision when its record is committed, unless the driver gives up waiting for that.
func (s *State) offer(d *Decision) {
	decided := s.env.Decided
	s.replies = append(s.replies, func(err error) {
		if err == nil && d.handedOut.CompareAndSwap(false, true) {
			decided(d)
		}
	})
}

// markingIsSlow runs at each deadline of a decided transaction.
func (s *State) markingIsSlow(e *entry) {
	e.ending.holding = false
	s.dismissHeld(e.ending, kerr.ConcurrentTransactions)
	if d := e.ending.decision; !d.handedOut.Load() {
		s.offer(d)
	}
	s.deadlines.move(e, s.now.Add(offerInterval))
}

// hold keeps a request until the markers of e are written.
func (s *State) hold(e *entry, repeat func(), refuse func(error)) {
	if !e.ending.holding || s.heldCount >= maxHeld {
		s.settle(refuse, kerr.ConcurrentTransactions)
		return
	}
	s.heldCount++
	e.ending.held = append(e.ending.held, heldRequest{repeat, refuse})
}

func (s *State) dismissHeld(ending *ending, err error) {
	for _, request := range ending.held {
		s.settle(request.refuse, err)
	}
	s.heldCount -= len(ending.held)
	ending.held = nil
}

// Marked finishes a transaction, all of whose partitions have committed their marker or are gone. It ignores another
// State's Decision.
func (s *State) Marked(d *Decision) {
	if e := s.entries[d.TransactionalID]; e != nil && e.ending != nil && e.ending.decision == d {
		s.complete(e)
	}
}

func (s *State) complete(e *entry) {
	ending := e.ending
	e.phase = kmsg.TransactionStateCompleteAbort
	if ending.decision.Commit {
		e.phase = kmsg.TransactionStateCompleteCommit
	}
	s.partitionCount -= len(e.partitions)
	e.producer, e.nextID, e.partitions, e.ending = e.successor(), -1, nil, nil
	s.store(e)
	s.scheduleRest(e)
	s.env.Ended(Ended{ending.decision, ending.cause, time.UnixMilli(e.startedMs), ending.decided})
	s.heldCount -= len(ending.held)
	for _, request := range ending.held {
		request.repeat()
	}
}
