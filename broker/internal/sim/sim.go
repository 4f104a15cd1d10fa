// Package sim runs a whole cluster from one seed on one goroutine: the production controller core, broker
// link, replicas and logs, with events in place of goroutines, sockets and timers, on disks that crash.
// docs/simulation.md lists the faults and the checks. Only tests use it.
//
// Runs share nothing, so any number may go on at once. Every choice comes from the run's one generator and
// no map is ever iterated, so a seed replays exactly, with or without a trace.
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

// A seed's faults go on until it has come this far.
const (
	minLeaderChanges = 5
	minAcknowledged  = 200
)

// Result is what a run did.
type Result struct {
	Acknowledged   int // batches written with acks=all, before the faults ended
	LeaderChanges  int // elections of partition leaders, of any kind
	FromELR        int // of those, the ones from the eligible leader replicas
	FromRecovery   int // and the ones that compared logs
	QuorumLeaders  int
	Truncations    int
	Deduplications int // retries that were answered with the offset of an earlier attempt
	Refusals       int
	Faults         int
	Losses         int // restarts after which a replica's log was shorter

	MovesCompleted, MovesReplaced, MovesCancelled int
	MinISRChanges, Unregistered                   int

	Deletions      int // DeleteRecords requests that succeeded
	Restarts       int // of a follower's log, at its leader's start
	DeletedRetries int // deduplications whose first attempt had been deleted
	Forgotten      int // retries that were withheld from a restarted log
	Compactions    int

	Commits                     int // of transactions
	TimedOut, Fenced, Resumed   int // transactions that a time-out, a new producer or a new coordinator ended
	Filtered                    int // aborted batches that a consumer was sent and told to drop
	LateBatches, LateEnds       int // transactional batches that were refused, and copies of an earlier EndTxn
	MarkerRetries, StaleMarkers int

	Elapsed time.Duration // simulated
	Digest  uint64        // of the time of every event and of all that was committed
}

// Run simulates one seed, and describes it on trace unless that is nil. The error is the first violation.
func Run(seed uint64, trace io.Writer) (Result, error) {
	random := rand.New(rand.NewPCG(seed, 0))
	w := newWorld(drawPlan(random), random, trace)
	err := w.guard(func() {
		w.boot()
		w.storm()
		acknowledged := w.result.Acknowledged
		w.finish()
		w.result.Acknowledged = acknowledged
	})
	return w.result, err
}

// violation is the panic that ends a run, from however deep in the production code's callbacks.
type violation string

func (w *world) failf(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

func (w *world) guard(run func()) (err error) {
	defer func() {
		w.result.Elapsed = w.now
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("%s (at %v)", cause, w.now)
		default:
			err = fmt.Errorf("panic: %v (at %v)\n%s", cause, w.now, debug.Stack())
		}
	}()
	run()
	return nil
}
