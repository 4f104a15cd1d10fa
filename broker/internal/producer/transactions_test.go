package producer

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/batch"
)

// journal is a State and the end of its log.
type journal struct {
	*State
	end int64
}

func inTransaction(id int64, epoch int16, sequence int32) batch.Batch {
	b := batch.Builder{Producer: &batch.Producer{ID: id, Epoch: epoch, BaseSequence: sequence, Transactional: true}}
	b.Append(7, nil, nil)
	return b.Finish()
}

func abort(id int64, epoch int16) batch.Batch {
	return batch.Marker{ProducerID: id, ProducerEpoch: epoch, CoordinatorEpoch: 3}.Batch(9)
}

func journalOf(batches ...batch.Batch) *journal {
	j := &journal{State: new(State)}
	j.add(batches...)
	return j
}

func (j *journal) add(batches ...batch.Batch) {
	for _, b := range batches {
		b.SetBaseOffset(j.end)
		j.Apply(b, 0)
		j.end++
	}
}

func TestATransactionOpensOnlyUnderAGuardThatNoMarkerHasVoided(t *testing.T) {
	type log = []batch.Batch
	for _, c := range []struct {
		name              string
		before, meanwhile log
		bumps             bool
		next              batch.Batch
		err               error
	}{
		{"the first batch", nil, nil, false, inTransaction(1, 0, 0), nil},
		{"an expired producer goes on", nil, nil, false, inTransaction(1, 0, 5), nil},
		{"a bumping one starts at 0", nil, nil, true, inTransaction(1, 4, 5), kerr.OutOfOrderSequenceNumber},
		{"and so after a marker", log{abort(1, 4)}, nil, true, inTransaction(1, 4, 1), kerr.OutOfOrderSequenceNumber},
		{"sequences span transactions", log{inTransaction(1, 0, 0), abort(1, 0)}, nil, false,
			inTransaction(1, 0, 1), nil},
		{"its marker comes first", nil, log{abort(1, 0)}, false, inTransaction(1, 0, 0), kerr.InvalidTxnState},
		{"another's marker", nil, log{abort(2, 0)}, false, inTransaction(1, 0, 0), nil},
		{"its bumping marker comes first", nil, log{abort(1, 1)}, true, inTransaction(1, 0, 0),
			kerr.InvalidProducerEpoch},
		{"the marker of the transaction before", log{inTransaction(1, 0, 0)}, log{abort(1, 1)}, true,
			inTransaction(1, 1, 0), nil},
		{"a bumping client ends its transaction in the classic way", nil, log{abort(1, 0)}, true,
			inTransaction(1, 0, 0), kerr.NotEnoughReplicas},
		{"and does so after the marker of the one before", log{inTransaction(1, 0, 0)}, log{abort(1, 1), abort(1, 1)},
			true, inTransaction(1, 1, 0), kerr.NotEnoughReplicas},
		{"the open transaction ends", log{inTransaction(1, 0, 0)}, log{abort(1, 0)}, false,
			inTransaction(1, 0, 1), kerr.InvalidTxnState},
		{"no producer id", nil, nil, false, inTransaction(-1, 0, 0), kerr.InvalidTxnState},
		{"a plain batch inside", log{inTransaction(1, 0, 0)}, nil, false, sent{1, 0, 1, 1}.at(0), kerr.InvalidTxnState},
	} {
		j := journalOf(c.before...)
		guard, err := j.Guard(Claim{c.next.ProducerID(), c.next.ProducerEpoch(), c.bumps, c.next.BaseSequence()}, 0, j.end)
		if j.add(c.meanwhile...); err == nil {
			_, err = j.CheckGuarded(c.next, guard)
		}
		if !errors.Is(err, c.err) {
			t.Errorf("%s: got %v, want %v", c.name, err, c.err)
		}
	}
}

func TestAGuardDoesNotOutliveTheMemoryOfAMarker(t *testing.T) {
	j := journalOf()
	guard, _ := j.Guard(Claim{ProducerID: 1}, 0, j.end)
	j.add(abort(1, 0))
	if j.Expire(1); !kerr.IsRetriable(j.Admit(1, 0, guard)) {
		t.Errorf("got %v, want a retriable error", j.Admit(1, 0, guard))
	}
}

func TestOpenTransactionsAreLimited(t *testing.T) {
	j := journalOf()
	for id := range int64(maxOpen) {
		j.add(inTransaction(id, 0, 0))
	}
	guard, _ := j.Guard(Claim{ProducerID: maxOpen}, 0, j.end)
	if err := j.Admit(maxOpen, 0, guard); !kerr.IsRetriable(err) || j.Admit(1, 0, NoGuard) != nil {
		t.Errorf("one more: got %v, want a retriable error, and the open ones to go on", err)
	}
	if j.add(abort(0, 0)); j.Admit(maxOpen, 0, guard) != nil {
		t.Error("an ended transaction made no room")
	}
}

func TestStaleMarkersAreRefusedAndRepeatedOnesAreNot(t *testing.T) {
	ended, open := []batch.Batch{abort(1, 5)}, []batch.Batch{abort(1, 5), inTransaction(1, 5, 0)}
	for _, c := range []struct {
		log         []batch.Batch
		epoch       int16
		coordinator int32
		version     int8
		err         error
	}{
		{nil, 0, 0, 2, nil},
		{ended, 4, 3, 1, kerr.InvalidProducerEpoch},
		{ended, 5, 3, 2, nil},
		{ended, 6, 2, 2, kerr.TransactionCoordinatorFenced},
		{open, 5, 3, 1, nil},
		{open, 5, 3, 2, kerr.InvalidProducerEpoch},
		{open, 6, 3, 2, nil},
		{[]batch.Batch{inTransaction(1, math.MaxInt16, 0)}, math.MaxInt16, 0, 2, nil},
	} {
		m := batch.Marker{ProducerID: 1, ProducerEpoch: c.epoch, CoordinatorEpoch: c.coordinator}
		if err := reloaded(t, journalOf(c.log...).State).CheckMarker(m, c.version); !errors.Is(err, c.err) {
			t.Errorf("%+v at version %d after %d batches: got %v, want %v", m, c.version, len(c.log), err, c.err)
		}
	}
}

func TestSnapshotsKeepTransactions(t *testing.T) {
	j := journalOf(inTransaction(2, 0, 0), inTransaction(3, 0, 0), inTransaction(1, 0, 4), abort(2, 1),
		inTransaction(3, 0, 1))
	want := []Active{{1, 0, 4, 7, -1, 2}, {2, 1, -1, 9, 3, -1}, {3, 0, 1, 7, -1, 1}}
	own := reloaded(t, j.State)
	kafkas, err := decodeKafka(j.KafkaSnapshot())
	if err != nil || !reflect.DeepEqual(own.Active(), want) || !reflect.DeepEqual(kafkas.Active(), want) {
		t.Fatalf("got %v and %v, %v; want %v", own.Active(), kafkas.Active(), err, want)
	}
	if got := []int64{own.Settle(3), own.Settle(4)}; !slices.Equal(got, []int64{0, 1}) {
		t.Errorf("before and after the marker commits, the first unstable offsets are %v", got)
	}
}

func TestABatchCannotOvertakeAFirstOneThatFailedVerification(t *testing.T) {
	j := journalOf()
	offer := func(epoch int16, sequence int32) error {
		guard, _ := j.Guard(Claim{ProducerID: 1, Epoch: epoch, Sequence: sequence}, 0, j.end)
		_, err := j.CheckGuarded(inTransaction(1, epoch, sequence), guard)
		return err
	}
	for _, c := range []struct {
		epoch    int16
		sequence int32
		want     error
	}{
		{0, 3, nil}, {0, 4, kerr.OutOfOrderSequenceNumber}, {0, 3, nil},
		{0, 2, nil}, {0, 3, kerr.OutOfOrderSequenceNumber},
		{1, 7, nil}, {1, 8, kerr.OutOfOrderSequenceNumber},
	} {
		if err := offer(c.epoch, c.sequence); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	j.add(inTransaction(1, 1, 7))
	if err := offer(1, 8); err != nil || j.awaited != nil {
		t.Errorf("after the first batch: got %v, and %v are awaited", err, j.awaited)
	}
	for id := range int64(2 * maxAwaited) {
		_, _ = j.Guard(Claim{ProducerID: 2 + id}, 0, j.end)
	}
	if len(j.awaited) != maxAwaited {
		t.Errorf("%d producers are awaited", len(j.awaited))
	}
}
