package shard

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Confirm calls done, with nil once a batch written after this call is committed. A coordinator that has been
// replaced without knowing it cannot do that, so what is read from then on is not out of date. A log that is not
// Witnessed could show nothing, and done is called at once.
func (r *Runtime[M]) Confirm(partition int32, done func(error)) {
	s := r.shard(partition)
	if s == nil {
		done(kerr.NotCoordinator)
		return
	}
	s.mu.Lock()
	if len(s.unconfirmed) >= maxWaitingReplies {
		s.mu.Unlock()
		done(kerr.CoordinatorNotAvailable)
		return
	}
	s.unconfirmed = append(s.unconfirmed, done)
	s.confirmAndUnlock()
}

// confirmAndUnlock keeps one batch in flight, and all who ask meanwhile share the next. It means nothing to the
// machine, so other replies do not wait for it, and its failure causes no reload.
func (s *shard[M]) confirmAndUnlock() {
	if s.confirming || len(s.unconfirmed) == 0 {
		s.mu.Unlock()
		return
	}
	replies := s.unconfirmed
	s.unconfirmed = nil
	if refusal := s.refusal; refusal != nil || !s.log.Witnessed() {
		s.mu.Unlock()
		deliver(replies, refusal)
		return
	}
	end, err := s.log.Append(s.runtime.options.NoOp(time.Now()))
	if err != nil {
		s.mu.Unlock()
		deliver(replies, clientError(err))
		return
	}
	s.confirming = true
	s.awaitAndUnlock(end, append(replies, func(error) {
		s.mu.Lock()
		s.confirming = false
		s.confirmAndUnlock()
	}))
}
