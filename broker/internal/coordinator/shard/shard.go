package shard

import (
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// maxWaitingReplies is how many replies may wait for one shard's log before it refuses clients.
	maxWaitingReplies = 10_000
	unlimited         = math.MaxInt
)

// shard is one partition under one leader epoch.
type shard[M Machine] struct {
	runtime *Runtime[M]
	log     Log
	logger  *slog.Logger
	stopped chan struct{} // closed under mu

	mu      sync.Mutex
	machine M
	// refusal is what clients are told while there is no machine, and nil while there is one.
	refusal error
	// written is the log end that the machine reflects; committed is the highest known to be committed.
	written, committed int64
	waiting            map[*wait]struct{}
	waitingReplies     int
	timer              *time.Timer
	timerAt            time.Time
	// retryDelay grows with each failed load or append, until a write is committed again.
	retryDelay time.Duration

	confirming  bool          // a batch of Confirm is in flight
	unconfirmed []func(error) // wait for the one after it
}

// wait is the replies of one step, which need the log committed up to endOffset.
type wait struct {
	endOffset int64
	replies   []func(error)
}

func startShard[M Machine](r *Runtime[M], partition int32, log Log) *shard[M] {
	s := &shard[M]{
		runtime: r, log: log, logger: r.options.Logger.With("partition", partition),
		stopped: make(chan struct{}), refusal: kerr.CoordinatorLoadInProgress, waiting: map[*wait]struct{}{},
	}
	r.loaders.Go(func() { s.loadUntilServing(0) })
	return s
}

// lockServing takes the lock, unless it returns why the shard cannot serve.
func (s *shard[M]) lockServing(maxWaiting int) error {
	s.mu.Lock()
	err := s.refusal
	if err == nil && s.waitingReplies >= maxWaiting {
		err = kerr.CoordinatorNotAvailable
	}
	if err != nil {
		s.mu.Unlock()
	}
	return err
}

func (s *shard[M]) run(maxWaiting int, operation func(M)) error {
	if err := s.lockServing(maxWaiting); err != nil {
		return err
	}
	s.machine.Advance(time.Now())
	operation(s.machine)
	s.flushAndUnlock()
	return nil
}

// flushAndUnlock ends a step. Batches are appended under the lock, so that the log has the machine's order.
// Replies run after it, because they may call back.
func (s *shard[M]) flushAndUnlock(ownReplies ...func(error)) {
	batches, replies := s.machine.Flush()
	replies = append(replies, ownReplies...)
	for _, b := range batches {
		end, err := s.log.Append(b)
		if err != nil {
			replies = append(replies, s.reload(err)...)
			s.mu.Unlock()
			deliver(replies, clientError(err))
			return
		}
		s.written = end
	}
	s.armTimer()
	if len(replies) == 0 || s.committed >= s.written {
		s.mu.Unlock()
		deliver(replies, nil)
		return
	}
	s.awaitAndUnlock(s.written, replies)
}

func (s *shard[M]) awaitAndUnlock(endOffset int64, replies []func(error)) {
	w := &wait{endOffset: endOffset, replies: replies}
	s.waiting[w] = struct{}{}
	s.waitingReplies += len(replies)
	s.mu.Unlock()
	s.log.AwaitCommit(w.endOffset, s.runtime.options.CommitTimeout, func(err error) { s.endWait(w, err) })
}

// endWait keeps the machine even after a time-out: the batches are in the log, so a reload would arrive at
// the same state, and later replies wait for them again.
func (s *shard[M]) endWait(w *wait, err error) {
	s.mu.Lock()
	if _, ok := s.waiting[w]; !ok {
		s.mu.Unlock()
		return // answered when its machine was dropped
	}
	delete(s.waiting, w)
	s.waitingReplies -= len(w.replies)
	if err == nil {
		s.committed, s.retryDelay = max(s.committed, w.endOffset), 0
	}
	s.mu.Unlock()
	deliver(w.replies, clientError(err))
}

// armTimer leaves alone a timer that fires too early, as most do: heartbeats only ever push deadlines back.
func (s *shard[M]) armTimer() {
	at, ok := s.machine.Deadline()
	if ok && s.timer != nil && !s.timerAt.After(at) && s.timerAt.After(time.Now()) {
		return
	}
	s.stopTimer()
	if ok {
		s.timerAt = at
		s.timer = time.AfterFunc(time.Until(at), func() {
			_ = s.run(unlimited, func(M) {}) // fails only without a machine
		})
	}
}

func (s *shard[M]) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// drop discards the machine, if there is one, and returns every reply that it still owes.
func (s *shard[M]) drop(refusal error) []func(error) {
	var replies []func(error)
	if s.refusal == nil {
		s.machine.Abort()
		_, replies = s.machine.Flush()
	}
	for w := range s.waiting {
		replies = append(replies, w.replies...)
	}
	clear(s.waiting)
	s.stopTimer()
	var none M
	s.machine, s.refusal, s.waitingReplies = none, refusal, 0
	return replies
}

// reload drops a machine that is ahead of its log, and loads another unless the epoch is over.
func (s *shard[M]) reload(cause error) []func(error) {
	if lostPartition(cause) {
		return s.drop(kerr.NotCoordinator)
	}
	s.logger.Warn("cannot write to the coordinator's partition; reloading it", "error", cause)
	delay := s.nextRetryDelay()
	s.runtime.loaders.Go(func() { s.loadUntilServing(delay) })
	return s.drop(kerr.CoordinatorLoadInProgress)
}

func (s *shard[M]) stop() {
	s.mu.Lock()
	close(s.stopped)
	replies := s.drop(kerr.NotCoordinator)
	s.mu.Unlock()
	deliver(replies, kerr.NotCoordinator)
}

func deliver(replies []func(error), err error) {
	for _, reply := range replies {
		reply(err)
	}
}

func lostPartition(err error) bool { return errors.Is(err, kerr.NotLeaderForPartition) }

// clientError turns an error of the log into one that sends clients to look for their coordinator again.
func clientError(err error) error {
	switch {
	case err == nil:
		return nil
	case lostPartition(err), errors.Is(err, kerr.KafkaStorageError):
		return kerr.NotCoordinator
	}
	return kerr.CoordinatorNotAvailable
}
