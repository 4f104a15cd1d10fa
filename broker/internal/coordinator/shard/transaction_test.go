package shard

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

// guardedLog has no transaction open. Each marker voids the guards before it.
type guardedLog struct {
	log     *fakeLog
	markers int32
}

func (g *guardedLog) BeginVerification(producer.Claim) (producer.Guard, error) {
	return producer.Guard{LeaderEpoch: g.markers + 1}, nil
}

func (g *guardedLog) Admit(_ int64, _ int16, guard producer.Guard) error {
	if guard.LeaderEpoch != g.markers+1 {
		return kerr.InvalidTxnState
	}
	return nil
}

func (g *guardedLog) AppendMarker(m batch.Marker, _ int8) (int64, error) {
	if m.CoordinatorEpoch < 0 {
		return 0, kerr.TransactionCoordinatorFenced
	}
	g.markers++
	return g.log.Append(m.Batch(0))
}

func withGuards(t *testing.T, test func(rig, *fakeLog)) {
	log := logOf()
	log.TransactionalLog = &guardedLog{log: log}
	bubble(t, log, func(r rig) { test(r, log) })
}

func TestATransactionalOperationRunsOnlyOnAWordThatNoMarkerHasOvertaken(t *testing.T) {
	for name, c := range map[string]struct {
		word, want error
		marker     bool
	}{
		"verified":  {},
		"refused":   {word: kerr.TransactionAbortable, want: kerr.TransactionAbortable},
		"overtaken": {marker: true, want: kerr.InvalidTxnState},
	} {
		withGuards(t, func(r rig, _ *fakeLog) {
			var answer func(error)
			var got []error
			r.DoInTransaction(0, producer.Claim{}, func(_ producer.Guard, done func(error)) { answer = done },
				func(*journal) { got = append(got, nil) }, func(err error) { got = append(got, err) })
			if c.marker {
				r.Complete(0, batch.Marker{}, 0, func(error) {})
			}
			if answer(c.word); len(got) != 1 || !errors.Is(got[0], c.want) {
				t.Errorf("%s: got %v", name, got)
			}
		})
	}
}

func TestAMarkerIsReplayedAtOnceAndAnsweredWhenCommitted(t *testing.T) {
	withGuards(t, func(r rig, log *fakeLog) {
		complete := func(partition, coordinatorEpoch int32) *error {
			got := new(errUnanswered)
			r.Complete(partition, batch.Marker{CoordinatorEpoch: coordinatorEpoch}, 0, func(err error) { *got = err })
			return got
		}
		want := func(got *error, want error) {
			t.Helper()
			if !errors.Is(*got, want) {
				t.Errorf("got %v, want %v", *got, want)
			}
		}
		want(complete(1, 0), kerr.NotLeaderForPartition)
		want(complete(0, -1), kerr.TransactionCoordinatorFenced)
		first, second := complete(0, 0), complete(0, 0)
		r.Tell(0, func(j *journal) {
			if len(j.words) != 2 {
				t.Errorf("the machine has replayed %q", j.words)
			}
		})
		log.commit(1)
		want(first, nil)
		want(second, errUnanswered)
		r.Resign(0)
		want(second, kerr.NotLeaderForPartition)
	})
}
