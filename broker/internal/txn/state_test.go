package txn

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

func TestAClassicTransactionKeepsItsEpoch(t *testing.T) {
	r := newRig(t)
	p := r.open()
	r.ok(r.add("id", p, b0, a1, a0, b0))
	r.equal(r.ok(r.end("id", p, true, Classic)), p)
	r.inPhase(kmsg.TransactionStatePrepareCommit)
	d := r.mark()
	r.equal([]any{d.Producer, d.Commit, d.Version, d.Partitions}, []any{p, true, Classic, []TopicPartition{a0, a1, b0}})
	r.inPhase(kmsg.TransactionStateCompleteCommit)
}

func TestEndTxnInEachPhase(t *testing.T) {
	const commit, abort = true, false
	illegal, fenced := kerr.InvalidTxnState, kerr.ProducerFenced
	for _, c := range []struct {
		version Version
		last    string // how the last transaction ended, if there was one
		stale   bool   // the request has that transaction's epoch, and not the present one
		commit  bool
		want    error
	}{
		{Classic, "", false, commit, illegal},
		{Classic, "", false, abort, illegal},
		{Classic, "commit", false, commit, nil},
		{Classic, "commit", false, abort, illegal},
		{Classic, "abort", false, commit, illegal},
		{Classic, "abort", false, abort, nil},
		{Classic, "commit", true, commit, fenced},
		{Version2, "", false, commit, illegal},
		{Version2, "", false, abort, nil},
		{Version2, "", true, abort, fenced},
		{Version2, "commit", false, commit, illegal},
		{Version2, "commit", false, abort, nil},
		{Version2, "commit", true, commit, nil},
		{Version2, "commit", true, abort, illegal},
		{Version2, "abort", false, commit, illegal},
		{Version2, "abort", false, abort, nil},
		{Version2, "abort", true, commit, fenced},
		{Version2, "abort", true, abort, nil},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			r := newRig(t)
			p := r.ok(r.init("id", r.ok(r.init("id", NoProducer))))
			if c.last != "" {
				r.ok(r.add("id", p, a0))
				p = r.ok(r.end("id", p, c.last == "commit", c.version))
				r.mark()
			}
			r.reload()
			asking := p
			if c.stale {
				asking.Epoch--
			}
			request := func() *outcome { return r.end("id", asking, c.commit, c.version) }
			if c.want == nil && c.version == Version2 && !c.stale {
				r.equal(r.ok(request()), bumped(p)) // an empty transaction is aborted
				r.inPhase(kmsg.TransactionStateCompleteAbort)
			} else if c.want == nil && c.version == Classic {
				r.equal(r.ok(request()), p)
			} else {
				r.refuses(c.want, request)
			}
			r.equal(len(r.decided), 0)
		})
	}
}

func TestStrangersAndStaleEpochsChangeNothing(t *testing.T) {
	r := newRig(t)
	r.ok(r.init("id", NoProducer))
	r.ok(r.init("id", NoProducer))
	p := r.open()
	for asking, want := range map[Producer]error{
		{p.ID + 1, p.Epoch}:   kerr.InvalidProducerIDMapping,
		NoProducer:            kerr.InvalidProducerIDMapping,
		{p.ID, p.Epoch - 1}:   kerr.ProducerFenced,
		{p.ID, p.Epoch + 1}:   kerr.ProducerFenced,
		{p.ID, math.MaxInt16}: kerr.ProducerFenced,
	} {
		r.refuses(want, func() *outcome { return r.add("id", asking, b0) })
		r.refuses(want, func() *outcome { return r.end("id", asking, true, Classic) })
		r.refuses(want, func() *outcome { return r.end("id", asking, false, Version2) })
		_, err := r.verify("id", asking, a0)
		r.is(err, want)
		if asking != NoProducer {
			r.refuses(kerr.ProducerFenced, func() *outcome { return r.init("id", asking) })
		}
	}
	r.refuses(kerr.InvalidProducerIDMapping, func() *outcome { return r.add("other", p, a0) })
	r.refuses(kerr.InvalidProducerIDMapping, func() *outcome { return r.end("other", p, true, Version2) })
}

func TestADelayedEndTxnOfVersion2EndsNothing(t *testing.T) {
	r := newRig(t)
	first := r.open()
	second := r.ok(r.end("id", first, true, Version2))
	r.equal(r.mark().Producer, second)
	r.ok(r.add("id", second, a0))
	r.refuses(kerr.ProducerFenced, func() *outcome { return r.end("id", first, true, Version2) })
}

func TestAFencedProducerDoesNotLearnItsClassicSuccessorsEpoch(t *testing.T) {
	r := newRig(t)
	zombie := r.ok(r.init("id", NoProducer))
	r.ok(r.end("id", r.open(), true, Classic))
	r.mark()
	r.refuses(kerr.ProducerFenced, func() *outcome { return r.end("id", zombie, true, Version2) })
}

func TestVerifyKnowsOnlyTheOpenTransactionsPartitions(t *testing.T) {
	r := newRig(t)
	p := r.open()
	verdicts, _ := r.verify("id", p, a1, a0)
	r.equal(verdicts, []error{kerr.TransactionAbortable, nil})
	r.ok(r.end("id", p, false, Classic))
	_, err := r.verify("id", p, a0)
	r.is(err, kerr.ConcurrentTransactions)
	r.mark()
	verdicts, _ = r.verify("id", p, a0)
	r.equal(verdicts, []error{kerr.TransactionAbortable})
}

func TestInitAbortsAnOpenTransactionAndWaitsForItsMarkers(t *testing.T) {
	r := newRig(t)
	old := r.open()
	successor := r.init("id", NoProducer)
	r.is(successor.err, errUnanswered)
	r.refuses(kerr.ProducerFenced, func() *outcome { return r.end("id", old, false, Version2) })
	r.refuses(kerr.ProducerFenced, func() *outcome { return r.init("id", old) })
	d := r.mark()
	r.equal([]any{d.Producer, d.Commit, r.ended[0].Cause}, []any{bumped(old), false, CauseFenced})
	r.equal(r.ok(successor), bumped(bumped(old)))
}

func TestARepeatedInitGetsTheSameEpochEvenFromTheNextCoordinator(t *testing.T) {
	r := newRig(t)
	p := r.open()
	renewal := r.init("id", p)
	r.mark()
	r.equal(r.ok(renewal), bumped(p))
	r.reload()
	r.equal(r.ok(r.init("id", p)), bumped(p))
	r.ok(r.init("id", NoProducer))
	r.refuses(kerr.ProducerFenced, func() *outcome { return r.init("id", bumped(p)) })
}

func TestTheNextTransactionWaitsForTheMarkersButNotForLong(t *testing.T) {
	r := newRig(t)
	p := r.ok(r.end("id", r.open(), true, Version2))
	next := r.add("id", p, b0)
	r.is(next.err, errUnanswered)
	r.equal(r.mark().Partitions, []TopicPartition{a0})
	r.ok(next)

	p = r.ok(r.end("id", p, true, Version2))
	next = r.add("id", p, b0)
	r.pass(holdTime)
	r.is(next.err, kerr.ConcurrentTransactions)
	r.refuses(kerr.ConcurrentTransactions, func() *outcome { return r.add("id", p, b0) })
	r.equal(len(r.decided), 1)
}

func TestARepeatedClassicEndTxnIsNotHeldIntoTheNextTransaction(t *testing.T) {
	r := newRig(t)
	p := r.open()
	r.ok(r.end("id", p, true, Classic))
	next := r.add("id", p, b0)
	r.ok(r.end("id", p, true, Classic))
	r.mark()
	r.ok(next)
	r.inPhase(kmsg.TransactionStateOngoing)
}

// The next transaction has the same epoch, so a coordinator that was replaced unawares would claim to have ended it.
func TestARepeatedClassicEndTxnIsAnsweredOnlyAfterAWrite(t *testing.T) {
	for _, commit := range []bool{true, false} {
		r := newRig(t)
		p := r.open()
		r.ok(r.end("id", p, commit, Classic))
		for _, then := range []func(){func() {}, func() { r.mark() }, r.reload} {
			then()
			written := len(r.log)
			r.equal(r.ok(r.end("id", p, commit, Classic)), p)
			r.equal(len(r.log), written+1)
		}
	}
}

func TestMarkersWaitUntilTheDecisionIsCommitted(t *testing.T) {
	r := newRig(t)
	p := r.open()
	r.commitErr = kerr.CoordinatorNotAvailable
	r.is(r.end("id", p, true, Version2).err, kerr.CoordinatorNotAvailable)
	r.pass(5 * offerInterval)
	r.equal(len(r.decided), 0)
	r.commitErr = nil
	r.pass(5 * offerInterval)
	r.equal(len(r.decided), 1)
}

func TestTheNextCoordinatorSendsTheMarkersAgain(t *testing.T) {
	r := newRig(t)
	p := r.ok(r.end("id", r.open(), true, Version2))
	old, held := r.decided[0], r.add("id", p, b0)
	r.reload()
	r.is(held.err, kerr.NotCoordinator)
	r.equal(old.Withdrawn(), true)
	r.do(func(s *State) { s.Marked(old) })
	r.inPhase(kmsg.TransactionStatePrepareCommit)
	d := r.mark()
	r.equal([]any{d.Producer, d.Commit, d.Version, d.Partitions}, []any{p, true, Version2, old.Partitions})
	r.inPhase(kmsg.TransactionStateCompleteCommit)
}

func TestNeitherActivityNorAMovePostponesATimeOut(t *testing.T) {
	r := newRig(t)
	p := r.open()
	r.pass(timeout - time.Millisecond)
	r.ok(r.add("id", p, b0))
	r.reload()
	r.inPhase(kmsg.TransactionStateOngoing)
	r.pass(time.Millisecond)
	d := r.mark()
	r.equal([]any{d.Producer, d.Commit, r.ended[0].Cause}, []any{bumped(p), false, CauseTimeout})
	r.refuses(kerr.ProducerFenced, func() *outcome { return r.end("id", p, true, Version2) })
	r.refuses(kerr.ProducerFenced, func() *outcome { return r.end("id", p, true, Classic) })
	r.equal(r.ok(r.end("id", p, false, Version2)), bumped(p))
	r.equal(r.ok(r.init("id", p)), bumped(p))
}

func TestATransactionFromAClockThatWasAheadStillTimesOut(t *testing.T) {
	r := newRig(t)
	r.open()
	r.now = r.now.Add(-24 * time.Hour)
	r.reload()
	r.pass(timeout)
	r.inPhase(kmsg.TransactionStatePrepareAbort)
}

func TestAProducerWhoseEpochsAreUsedUpGetsANewID(t *testing.T) {
	for name, renew := range map[string]func(*rig, Producer) *outcome{
		"commit": func(r *rig, p Producer) *outcome { return r.end("id", p, true, Version2) },
		"abort":  func(r *rig, p Producer) *outcome { return r.end("id", p, false, Version2) },
		"init":   func(r *rig, p Producer) *outcome { return r.init("id", p) },
	} {
		for _, before := range []string{"open", "timing out", "timed out"} {
			if name == "commit" && before != "open" {
				continue
			}
			t.Run(name+" when "+before, func(t *testing.T) {
				r := newRig(t)
				old := r.openAtLastEpoch()
				if before != "open" {
					r.pass(timeout)
				}
				var d *Decision
				if before == "timed out" {
					d = r.mark()
				}
				first := renew(r, old)
				if d == nil {
					d = r.mark()
				}
				r.equal(d.Producer, Producer{old.ID, math.MaxInt16})
				r.equal(r.ok(first), Producer{r.nextID, 0})
				r.reload()
				r.equal(r.ok(renew(r, old)), first.Producer)
				r.ok(r.add("id", first.Producer, a0))
				r.refuses(kerr.InvalidProducerIDMapping, func() *outcome { return r.add("id", old, a0) })
			})
		}
	}
}

func TestWithoutAProducerIDNothingChanges(t *testing.T) {
	r := newRig(t)
	p := r.openAtLastEpoch()
	r.noIDs = true
	r.refuses(ErrNoProducerID, func() *outcome { return r.init("new", NoProducer) })
	r.refuses(ErrNoProducerID, func() *outcome { return r.end("id", p, true, Version2) })
	r.pass(timeout)
	r.mark() // a time-out needs none
}

func TestUnusedIDsExpireAndMakeRoom(t *testing.T) {
	r := newRig(t)
	r.config.MaxIDs, r.maxBatchBytes = 50, 600
	r.reload()
	p := r.ok(r.end("id", r.open(), true, Classic))
	for i := range 47 {
		r.ok(r.init(fmt.Sprint(i), NoProducer))
	}
	r.ok(r.init(strings.Repeat("x", idUnitBytes+1), NoProducer))
	r.reload()
	r.refuses(kerr.PolicyViolation, func() *outcome { return r.init("one more", NoProducer) })
	r.ok(r.init("0", NoProducer))

	r.pass(expiration)
	r.reload()
	var census Census
	r.state.Count(&census)
	r.equal(census, Census{IDs: 1, Ending: 1, Oldest: expiration}) // it awaits its markers
	r.ok(r.init("one more", NoProducer))
	r.mark()
	r.pass(expiration)
	r.is(r.add("id", p, a0).err, kerr.InvalidProducerIDMapping)
	if next := r.ok(r.init("id", p)); next.ID == p.ID {
		t.Fatal("an expired id kept its producer id")
	}
}

func TestATransactionThatFillsItsRecordCanStillEnd(t *testing.T) {
	r := newRig(t)
	r.maxBatchBytes = 2000
	p := r.openAtLastEpoch()
	for i := 0; r.add("id", p, TopicPartition{fmt.Sprint("topic", i/3), int32(i)}).err == nil; i++ {
		r.inPhase(kmsg.TransactionStateOngoing)
	}
	r.refuses(kerr.PolicyViolation, func() *outcome { return r.add("id", p, TopicPartition{"a rather long name", 0}) })
	r.ok(r.end("id", p, true, Version2))
	r.mark()
}

func TestRecordsHaveKafkasFormat(t *testing.T) {
	r := newRig(t)
	r.open()
	for record, err := range r.log[1].Records() {
		r.is(err, nil)
		r.equal(fmt.Sprintf("%x", record.Key), "0000"+"00026964")
		r.equal(fmt.Sprintf("%x", record.Value), "0001"+"00000000000003e9"+"0000"+"0000ea60"+"01"+ // up to the state
			"02"+"0261"+"02"+"00000000"+"00"+ // one topic, one partition
			"0000018bcfe56800"+"0000018bcfe56800"+"00")
	}
}

func TestReplayRefusesWhatItCannotRead(t *testing.T) {
	key := (&kmsg.TxnMetadataKey{TransactionalID: "id"}).AppendTo(nil)
	for want, value := range map[string][]byte{
		"newer release": (&kmsg.TxnMetadataValue{Version: 2}).AppendTo(nil),
		"unknown state": (&kmsg.TxnMetadataValue{State: 9}).AppendTo(nil),
		"damaged":       {0, 1, 2},
	} {
		var b batch.Builder
		b.Append(0, []byte{0, 9}, []byte("a record of another type"))
		b.Append(0, key, value)
		if err := New(Config{}, Env{}).Replay(b.Finish()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARecordOfVersion0HasNoSuccessor(t *testing.T) {
	r := newRig(t)
	var b batch.Builder
	b.Append(0, (&kmsg.TxnMetadataKey{TransactionalID: "id"}).AppendTo(nil), (&kmsg.TxnMetadataValue{
		ProducerID: 7, ProducerEpoch: 3, State: kmsg.TransactionStatePrepareCommit,
	}).AppendTo(nil))
	r.log = append(r.log, b.Finish())
	r.reload()
	r.ok(r.add("id", Producer{7, 3}, a0))
}

func TestADecidedTransactionIsDescribedWithThePartitionsThatLackTheirMarker(t *testing.T) {
	r := newRig(t)
	p := r.open()
	r.ok(r.add("id", p, a1, b0))
	r.ok(r.end("id", p, true, Version2))
	r.decided[0].Reached(a1)
	d, _ := r.describe("id")
	r.equal(d.Partitions, []TopicPartition{a0, b0})

	r.reload() // the next coordinator marks all of them again
	d, _ = r.describe("id")
	r.equal(d.Partitions, []TopicPartition{a0, a1, b0})
}
