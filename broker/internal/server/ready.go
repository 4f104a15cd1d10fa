package server

import (
	"errors"
	"fmt"
	"slices"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// checkReady says why the broker is not ready, if it is not. It goes by the broker's own image, which stays as it
// is while the quorum is away: the broker serves then as before.
func (s *Server) checkReady() error {
	self := s.replicas.Image().Broker(s.config.NodeID)
	switch {
	case s.stopping.Load() || s.Err() != nil:
		return errors.New("the broker is stopping")
	case self == nil || !s.serving.Load():
		return errors.New("the broker is waiting to join the cluster")
	case !self.Active():
		return errors.New("the controllers have fenced the broker")
	case s.caughtUp.Load():
		return nil
	}
	// A rolling restart must not stop the next broker while this one is missing from ISRs. Falling behind
	// later is for alerts: a broker that leads partitions is still needed.
	if behind := s.countCatchingUp(); behind > 0 {
		return fmt.Errorf("the broker is catching up with the leaders of %d partitions", behind)
	}
	s.caughtUp.Store(true)
	return nil
}

// countCatchingUp leaves out the replicas that have no leader to copy from, and those that a reassignment adds.
func (s *Server) countCatchingUp() int {
	return len(s.replicas.PartitionsWhere(func(p *partition.Partition) bool {
		state, id := p.State(), s.config.NodeID
		return state.Leader != metadata.NoLeader &&
			!slices.Contains(state.ISR, id) && !slices.Contains(state.Adding, id)
	}))
}
