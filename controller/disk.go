package controller

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/klamm-mq/klamm/controller/core"
	"github.com/klamm-mq/klamm/controller/internal/raftlog"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/datadir"
	"github.com/klamm-mq/klamm/shared/vfs"
)

// disk is the metadata directory and the store inside it.
type disk struct {
	dir       *datadir.Dir // nil when the broker of a combined node owns the directory
	clusterID string       // as meta.properties had it at the start
	path      string
	store     *raftlog.Store
}

func (d *disk) open(cfg *config.Config, log *slog.Logger) (stored core.Stored, err error) {
	if cfg.IsBroker && slices.Contains(cfg.LogDirs, cfg.MetadataDir) {
		d.clusterID, err = datadir.ReadClusterID(vfs.OS, cfg.MetadataDir)
	} else if d.dir, err = datadir.Open(vfs.OS, cfg.MetadataDir, cfg.NodeID, newID); err == nil {
		d.clusterID = d.dir.ClusterID()
	}
	if err != nil {
		return stored, err
	}
	d.path = filepath.Join(cfg.MetadataDir, core.MetadataTopic+"-0")
	sole := len(cfg.Voters) == 1
	if d.clusterID != "" && !raftlog.Exists(d.path) {
		if sole {
			return stored, fmt.Errorf("metadata store %s is missing, but meta.properties names cluster %q and "+
				"there is no other voter to copy from; restore the store from a backup", d.path, d.clusterID)
		}
		log.Warn("the metadata store is missing; this voter will copy it from the others",
			"store", d.path, "cluster", d.clusterID)
	}
	d.store, stored, err = raftlog.Open(d.path)
	switch {
	case !errors.Is(err, raftlog.ErrDamaged):
		return stored, err
	case sole:
		return stored, fmt.Errorf("%w; this is the only voter, so restore that directory from a backup", err)
	}
	return stored, fmt.Errorf("%w; make sure that most other voters are sound, then move that directory away "+
		"and start again, and this voter will copy theirs", err)
}

// write records the cluster in meta.properties only after the store has it, so a crash in between never
// leaves a cluster's name beside an empty store.
func (d *disk) write(w *core.Write) error {
	if err := d.store.Write(w); err != nil {
		return err
	}
	if d.dir != nil && w.ClusterID != "" && d.dir.ClusterID() == "" {
		return d.dir.Adopt(w.ClusterID)
	}
	return nil
}

// pulseDuring calls pulse, on the caller's goroutine, every core.PulseInterval until write has ended.
func pulseDuring(write func() error, pulse func(storing time.Duration)) (took time.Duration, err error) {
	began, done := time.Now(), make(chan error)
	go func() { done <- write() }()
	for {
		select {
		case err := <-done:
			return time.Since(began), err
		case <-time.After(core.PulseInterval):
			pulse(time.Since(began))
		}
	}
}

func (d *disk) describe(err error) error { return fmt.Errorf("metadata store %s: %w", d.path, err) }

func (d *disk) close() (err error) {
	if d.store != nil {
		err = d.store.Close()
	}
	if d.dir != nil {
		err = errors.Join(err, d.dir.Close())
	}
	return err
}
