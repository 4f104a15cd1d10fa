package server

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// tickInterval is the resolution of produce time-outs, replica.lag.time.max.ms and flush.ms. Only
	// partitions that asked are visited, and nothing ticks while none has.
	tickInterval        = 20 * time.Millisecond
	maintenanceInterval = time.Second
	// syncRest spreads the syncs of idle logs over an interval. In one burst they would delay requests.
	syncRest = 8 * time.Millisecond
	// maxParallelSyncs lets a disk merge the syncs of several partitions, without a thread for each.
	maxParallelSyncs = 16
)

func (s *Server) startChores() {
	s.choring, s.stopChores = context.WithCancel(context.Background())
	s.startChore(s.tick)
	s.startChore(s.flush)
	s.startChore(s.maintain)
	s.startChore(s.retain)
	s.startChore(s.watchDirs)
	s.startChore(s.scrub)
	s.startChore(s.repair)
	s.startChore(s.clean)
}

func (s *Server) startChore(run func(context.Context)) { s.chores.Go(func() { run(s.choring) }) }

func (s *Server) tick(ctx context.Context) {
	for s.ticks.wait(ctx) && sleep(ctx, tickInterval) {
		now := time.Now()
		for _, p := range s.ticks.take() {
			p.Tick(now)
		}
	}
}

func (s *Server) flush(ctx context.Context) {
	var syncs errgroup.Group
	syncs.SetLimit(maxParallelSyncs)
	for s.flushes.wait(ctx) {
		for _, p := range s.flushes.take() {
			syncs.Go(func() error {
				p.Flush(time.Now())
				return nil
			})
		}
	}
	_ = syncs.Wait() // the store deals with a failed sync
}

func (s *Server) maintain(ctx context.Context) {
	for began := time.Now(); sleep(ctx, maintenanceInterval-time.Since(began)) && ctx.Err() == nil; {
		began = time.Now()
		s.store.Maintain(began)
	}
}

func (s *Server) retain(ctx context.Context) {
	for sleep(ctx, s.config.RetentionCheckInterval) {
		s.replicas.EnforceRetention(time.Now(), func() bool { return ctx.Err() == nil })
	}
}

func (s *Server) watchControl(ctx context.Context) {
	select {
	case err := <-s.control.Failed():
		s.fail(err)
	case <-ctx.Done():
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
