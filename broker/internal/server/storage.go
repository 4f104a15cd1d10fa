package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/shared/datadir"
	"github.com/klamm-mq/klamm/shared/vfs"
)

// diskFaults are the errors with which a directory goes offline at start. Any other is more likely a
// mistake in the configuration, and stops the broker.
var diskFaults = []error{syscall.EIO, syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS, syscall.ENXIO, syscall.ENODEV}

type dirFailure struct {
	lost  []log.ID
	cause error
}

func (s *Server) openDirs(fsys vfs.FS) error {
	var faults []error
	for _, path := range s.config.LogDirs {
		dir, err := datadir.Open(fsys, path, s.config.NodeID, func() (id [16]byte) {
			_, _ = rand.Read(id[:]) // documented never to fail
			return id
		})
		switch {
		case err == nil:
			s.dirs = append(s.dirs, dir)
		case slices.ContainsFunc(diskFaults, func(fault error) bool { return errors.Is(err, fault) }):
			faults = append(faults, err)
		default:
			return err
		}
	}
	if len(s.dirs) == 0 {
		return errors.Join(faults...)
	}
	for _, err := range faults {
		s.logger.Error("a log directory is offline", "cause", err)
	}

	// Directories of two clusters are refused before any log is touched.
	for _, dir := range s.dirs {
		if id := s.storedClusterID(); dir.ClusterID() != "" {
			if err := dir.Adopt(id); err != nil {
				return err
			}
		}
	}
	return nil
}

// storedClusterID is the cluster that the directories belong to, or "" if all are new.
func (s *Server) storedClusterID() string {
	for _, dir := range s.dirs {
		if id := dir.ClusterID(); id != "" {
			return id
		}
	}
	return ""
}

func (s *Server) openStore(fsys vfs.FS) (err error) {
	s.store, err = log.OpenStore(log.StoreOptions{
		FS: fsys, Dirs: s.dirs, UnopenedDirs: len(s.config.LogDirs) - len(s.dirs),
		Logger: s.logger, Now: time.Now(), ProducerExpiry: s.config.ProducerIDExpiration,
		MaxOpenFiles: s.config.MaxOpenLogFiles(), Together: syncTogether,
		Rest:         func() { sleep(s.choring, syncRest) },
		OnDirFailure: func(_ [16]byte, lost []log.ID, err error) { s.dirFailures.put(dirFailure{lost, err}) },
	})
	return err
}

// syncTogether is for the last syncs, with which no request competes.
func syncTogether(n int, do func(i int) error) error {
	var syncs errgroup.Group
	syncs.SetLimit(4 * maxParallelSyncs)
	for i := range n {
		syncs.Go(func() error { return do(i) })
	}
	return syncs.Wait()
}

func (s *Server) closeDirs() (err error) {
	for _, dir := range s.dirs {
		err = errors.Join(err, dir.Close())
	}
	return err
}

// watchDirs takes the replicas of a failed directory out of service, and the broker with its last one.
func (s *Server) watchDirs(ctx context.Context) {
	for s.dirFailures.wait(ctx) {
		for _, failure := range s.dirFailures.take() {
			s.replicas.TakeOffline(failure.lost)
			if len(s.store.OnlineDirs()) == 0 {
				s.fail(fmt.Errorf("every log directory is offline: %w", failure.cause))
			}
		}
	}
}
