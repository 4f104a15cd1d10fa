package producer

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	// maxOpen is well below maxProducers, so that there is always a producer to evict.
	maxOpen = 10_000
	// none stands for an absent offset, sequence or coordinator epoch.
	none = -1
	// bumpingVersion is the transaction.version from which every marker has a new epoch (KIP-890).
	bumpingVersion = 2
)

// transactor is what an entry gains with its first transactional batch or marker. It is stored as it is.
type transactor struct {
	FirstOffset      int64 // of the open transaction, or none
	MarkerOffset     int64 // of the latest marker, or none
	Timestamp        int64 // of the latest batch or marker
	CoordinatorEpoch int32 // of the latest marker, or none
}

// ended is a transaction whose marker may not be committed yet. It is stored as it is.
type ended struct{ FirstOffset, MarkerOffset int64 }

// Aborted is an aborted transaction, with the fields of an entry in Kafka's .txnindex.
type Aborted struct {
	ProducerID                int64
	FirstOffset, MarkerOffset int64
	// StableOffset is where the earliest transaction that was open after the marker begins, or else the
	// offset after the marker.
	StableOffset int64
}

// Claim is a producer's wish to write transactional batches.
type Claim struct {
	ProducerID int64
	Epoch      int16
	// BumpsEpoch is set for a client of transaction.version 2.
	BumpsEpoch bool
	Sequence   int32 // at which its batch begins
}

// Guard lets a batch open a transaction. It is taken before the coordinator is asked whether the partition
// belongs to that transaction, and a marker that arrives meanwhile voids it. Otherwise a delayed batch could
// follow its own abort marker and open a transaction that nobody ends.
type Guard struct {
	// These two are for the partition to check: the guard's offset means nothing in another log, or after a cut.
	TopicID     [16]byte
	LeaderEpoch int32
	// CoordinatorEpoch is that of the producer's latest marker. An earlier coordinator's word is worthless: it may
	// take for open what that marker has ended.
	CoordinatorEpoch int32

	issued, bumpsEpoch bool
	endOffset          int64 // of the log, when the guard was taken
}

// NoGuard is the Guard of a batch that opens no transaction.
var NoGuard Guard

// Guard returns NoGuard if the producer's transaction is open, and otherwise one for a log that ends at endOffset.
func (s *State) Guard(c Claim, leaderEpoch int32, endOffset int64) (Guard, error) {
	e := s.byID[c.ProducerID]
	if err := e.checkEpoch(c.Epoch); err != nil || e.isOpenIn(c.Epoch) {
		return NoGuard, err
	}
	if e == nil && !c.BumpsEpoch {
		s.awaited.note(c)
	}
	g := Guard{LeaderEpoch: leaderEpoch, issued: true, bumpsEpoch: c.BumpsEpoch, endOffset: endOffset}
	if e != nil && e.txn != nil {
		g.CoordinatorEpoch = e.txn.CoordinatorEpoch
	}
	return g, nil
}

// Admit judges a transactional batch of a producer, apart from its sequence.
func (s *State) Admit(id int64, epoch int16, g Guard) error {
	e := s.byID[id]
	if err := e.checkEpoch(epoch); err != nil || e.isOpenIn(epoch) {
		return err
	}
	overtaken := e != nil && e.txn != nil && e.txn.MarkerOffset >= g.endOffset
	switch {
	case id < 0 || !g.issued || overtaken && !g.bumpsEpoch:
		return fmt.Errorf("producer %d has no transaction that includes this partition: %w", id, kerr.InvalidTxnState)
	case overtaken && !e.endedEarlier:
		// It is most likely the transaction before's. But a client may end this one with a classic EndTxn, whose
		// marker keeps the epoch, and only the coordinator can tell.
		return fmt.Errorf("a marker of producer %d came while the batch was verified; send it again: %w",
			id, kerr.NotEnoughReplicas)
	case s.forgottenMarkersEnd > g.endOffset:
		return fmt.Errorf("a marker of producer %d may have been forgotten; send the batch again: %w",
			id, kerr.NotEnoughReplicas)
	case len(s.open) >= maxOpen:
		return fmt.Errorf("the partition has %d open transactions, which is the limit: %w",
			len(s.open), kerr.NotEnoughReplicas)
	}
	return nil
}

// CheckMarker judges a marker that a coordinator wants written under the given transaction.version.
func (s *State) CheckMarker(m batch.Marker, version int8) error {
	e := s.byID[m.ProducerID]
	if err := e.checkEpoch(m.ProducerEpoch); err != nil {
		return err
	}
	// A transaction that is open in a bumping marker's own epoch began after that marker was first written
	// (KIP-1228). The greatest epoch cannot be bumped.
	if version >= bumpingVersion && e.isOpenIn(m.ProducerEpoch) && m.ProducerEpoch != math.MaxInt16 {
		return fmt.Errorf("the marker of producer %d with epoch %d is for an earlier transaction than the open one: %w",
			m.ProducerID, m.ProducerEpoch, kerr.InvalidProducerEpoch)
	}
	if e != nil && e.txn != nil && m.CoordinatorEpoch < e.txn.CoordinatorEpoch {
		return fmt.Errorf("the marker of producer %d comes from coordinator epoch %d after one from epoch %d: %w",
			m.ProducerID, m.CoordinatorEpoch, e.txn.CoordinatorEpoch, kerr.TransactionCoordinatorFenced)
	}
	return nil
}

func (s *State) applyTransactional(b batch.Batch, nowMs int64) (aborted Aborted, ok bool) {
	e := s.byID[b.ProducerID()]
	openInEarlier := e.isOpen() && e.epoch < b.ProducerEpoch()
	e = s.touch(b.ProducerID(), b.ProducerEpoch(), nowMs)
	if e.txn == nil {
		e.txn = &transactor{FirstOffset: none, MarkerOffset: none, CoordinatorEpoch: none}
	}
	e.txn.Timestamp = b.MaxTimestamp()
	if !b.IsControl() {
		if b.BaseSequence() >= 0 {
			e.add(storedOf(b))
		}
		if !e.isOpen() {
			e.txn.FirstOffset, s.open = b.BaseOffset(), append(s.open, e)
		}
		return Aborted{}, false
	}
	m, isMarker := b.Marker()
	if !isMarker {
		return Aborted{}, false
	}
	e.txn.MarkerOffset, e.txn.CoordinatorEpoch, e.endedEarlier = b.LastOffset(), m.CoordinatorEpoch, openInEarlier
	if !e.isOpen() {
		return Aborted{}, false
	}
	first := e.txn.FirstOffset
	s.close(e)
	// Those that began later are stable no sooner than this one.
	for len(s.ended) > 0 && s.ended[len(s.ended)-1].FirstOffset > first {
		s.ended = s.ended[:len(s.ended)-1]
	}
	s.ended = append(s.ended, ended{first, b.LastOffset()})
	return Aborted{e.id, first, b.LastOffset(), min(s.firstOpen(), b.LastOffset()+1)}, !m.Commit
}

func (s *State) close(e *entry) {
	s.open = slices.DeleteFunc(s.open, func(other *entry) bool { return other == e })
	e.txn.FirstOffset = none
}

func (s *State) firstOpen() int64 {
	if len(s.open) == 0 {
		return math.MaxInt64
	}
	return s.open[0].txn.FirstOffset
}

// Settle takes note that the markers below the high watermark are committed. It returns the first offset of
// the earliest transaction that has no committed marker, or the greatest offset if there is none.
func (s *State) Settle(highWatermark int64) (firstUnstable int64) {
	for len(s.ended) > 0 && s.ended[0].MarkerOffset < highWatermark {
		s.ended = s.ended[1:]
	}
	if len(s.ended) == 0 {
		return s.firstOpen()
	}
	return min(s.firstOpen(), s.ended[0].FirstOffset)
}

// Open counts the open transactions, and those of them whose latest batch was applied before idleBeforeMs.
func (s *State) Open(idleBeforeMs int64) (open, idle int) {
	for _, e := range s.open {
		if e.activeMs < idleBeforeMs {
			idle++
		}
	}
	return len(s.open), idle
}

// HasTransactional reports whether any remembered producer has used transactions.
func (s *State) HasTransactional() bool {
	e := s.oldest
	for e != nil && e.txn == nil {
		e = e.newer
	}
	return e != nil
}

// Active is a remembered producer. What it lacks is -1.
type Active struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	// FirstOffset is that of its open transaction.
	FirstOffset int64
}

// Active lists the producers by id.
func (s *State) Active() []Active {
	all := make([]Active, 0, s.Len())
	for e := s.oldest; e != nil; e = e.newer {
		all = append(all, e.describe())
	}
	slices.SortFunc(all, func(a, b Active) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

func (e *entry) describe() Active {
	latest := e.latest()
	a := Active{e.id, e.epoch, latest.lastSequence, latest.timestamp, none, none}
	if t := e.txn; t != nil {
		a.LastTimestamp, a.CoordinatorEpoch, a.FirstOffset = t.Timestamp, t.CoordinatorEpoch, t.FirstOffset
	}
	return a
}

// These three accept the nil entry of an unknown producer.

func (e *entry) isOpen() bool { return e != nil && e.txn != nil && e.txn.FirstOffset != none }

func (e *entry) isOpenIn(epoch int16) bool { return e.isOpen() && e.epoch == epoch }

func (e *entry) checkEpoch(epoch int16) error {
	if e != nil && epoch < e.epoch {
		return fmt.Errorf("producer %d sent epoch %d after epoch %d: %w",
			e.id, epoch, e.epoch, kerr.InvalidProducerEpoch)
	}
	return nil
}
