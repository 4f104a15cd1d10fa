package shard

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func (r rig) confirm() *request {
	q := &request{t: r.t, reply: make(chan error, 2)}
	r.Confirm(0, func(err error) { q.reply <- err })
	return q
}

func TestConfirmationsShareABatchWrittenAfterTheyAsked(t *testing.T) {
	log := logOf("a")
	bubble(t, log, func(r rig) {
		first, second, third := r.confirm(), r.confirm(), r.confirm()
		first.gets(errUnanswered)
		r.read().shows("a")
		log.commit(2)
		first.gets(nil)
		second.gets(errUnanswered)
		log.commit(3)
		second.gets(nil)
		third.gets(nil).gets(errUnanswered)
		if _, end := log.Bounds(); end != 3 {
			r.t.Errorf("the log ends at %d, want 3", end)
		}
	})
}

func TestFailedConfirmationRefusesNobodyElse(t *testing.T) {
	log := logOf("a")
	bubble(t, log, func(r rig) {
		late := r.confirm()
		time.Sleep(commitTimeout)
		late.gets(kerr.CoordinatorNotAvailable)
		log.locked(func() { log.appendErr = kerr.NotEnoughReplicas })
		r.confirm().gets(kerr.CoordinatorNotAvailable)
		r.read().shows("a")
	})
}

func TestLogWithoutWitnessesIsNotWrittenToConfirm(t *testing.T) {
	log := logOf("a")
	log.alone = true
	bubble(t, log, func(r rig) {
		r.confirm().gets(nil)
		if _, end := log.Bounds(); end != 1 {
			r.t.Errorf("the log ends at %d, want 1", end)
		}
	})
}

func TestConfirmationsAreBoundedAndEndWithTheEpoch(t *testing.T) {
	bubble(t, logOf(), func(r rig) {
		var waiting []*request
		for range 1 + maxWaitingReplies {
			waiting = append(waiting, r.confirm())
		}
		r.confirm().gets(kerr.CoordinatorNotAvailable)
		r.Resign(0)
		for _, q := range append(waiting, r.confirm()) {
			q.gets(kerr.NotCoordinator)
		}
	})
}
