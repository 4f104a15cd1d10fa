package log

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

// directory is one of log.dirs.
type directory struct {
	store      *Store
	id         [16]byte
	path       string
	checkpoint *checkpoint
	offline    atomic.Bool

	unclaimed map[string]bool // folders named like a log's that belong to no known topic; under Store.mu
	// openedIndex is what the lastOpened file holds, or 0; under Store.mu.
	openedIndex uint64

	mu    sync.Mutex
	logs  map[string]*Log // by folder
	trash []deletedLog
}

// deletedLog is a folder that awaits removal.
type deletedLog struct {
	path     string
	segments []*segment // which Ranges may still refer to
}

func (d *directory) file(name string) string { return filepath.Join(d.path, name) }

func (d *directory) log(folder string) *Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logs[folder]
}

func (d *directory) allLogs() []*Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	return sortLogs(slices.Collect(maps.Values(d.logs)))
}

// logsWhere is cheaper than allLogs when it keeps few. It calls keep in no fixed order, and holds no lock meanwhile.
func (d *directory) logsWhere(keep func(*Log) bool) []*Log {
	d.mu.Lock()
	logs := slices.AppendSeq(make([]*Log, 0, len(d.logs)), maps.Values(d.logs))
	d.mu.Unlock()
	return sortLogs(slices.DeleteFunc(logs, func(l *Log) bool { return !keep(l) }))
}

func sortLogs(logs []*Log) []*Log {
	slices.SortFunc(logs, func(a, b *Log) int { return compareIDs(a.id, b.id) })
	return logs
}

func (d *directory) logCount() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.logs)
}

// writeFailed judges the error, if any, of a step that changes files and can be repeated. Running out of
// descriptors, or a name that is too long, says nothing about the disk.
func (d *directory) writeFailed(err error) error {
	if err == nil || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) ||
		errors.Is(err, syscall.ENAMETOOLONG) {
		return storageError(err)
	}
	return d.fail(err)
}

// readFailed judges the error, if any, of a read. A disk that cannot return its bytes must give up its
// leaderships, or clients would retry here for ever while a sound replica stands by.
func (d *directory) readFailed(err error) error {
	if errors.Is(err, syscall.EIO) && !errors.Is(err, ErrOffline) {
		return d.fail(err)
	}
	return storageError(err)
}

// fail takes the directory offline.
func (d *directory) fail(cause error) error {
	if !d.offline.Swap(true) && d.store.started {
		d.store.logger.Error("log directory failed and is offline until the broker restarts",
			"dir", d.path, "error", cause)
		var lost []ID
		for _, l := range d.allLogs() {
			lost = append(lost, l.id)
		}
		if d.store.onDirFailure != nil {
			d.store.onDirFailure(d.id, lost, cause)
		}
	}
	return fmt.Errorf("%w: %w", cause, ErrOffline)
}

func (d *directory) flushCheckpoint() error {
	if d.offline.Load() {
		return ErrOffline
	}
	return d.writeFailed(d.checkpoint.flush())
}

// setAside renames a log's folder. The new name leaves out the topic's, which can be as long as a name may be.
func (d *directory) setAside(id ID, suffix string) (path string, err error) {
	for n := 0; ; n++ {
		path = d.file(fmt.Sprintf("%x.%d.%d%s", id.TopicID, id.Partition, n, suffix))
		if _, err := d.store.fs.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return path, d.store.fs.Rename(d.file(id.String()), path)
		} else if err != nil {
			return "", err
		}
	}
}

// delete closes a log and queues its files for removal. The caller holds Store.mu.
func (d *directory) delete(l *Log) error {
	l.slow.Lock()
	defer l.slow.Unlock()
	l.close()
	d.mu.Lock()
	delete(d.logs, l.id.String())
	d.mu.Unlock()
	if d.offline.Load() {
		return nil // the next start finds the folder again
	}
	d.checkpoint.forget(l.id)
	if _, err := d.store.fs.Stat(l.folder); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	path, err := d.setAside(l.id, deletedSuffix)
	if err != nil {
		return d.fail(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trash = append(d.trash, deletedLog{path, l.segments})
	return nil
}

// commitDeletions makes earlier calls of delete durable.
func (d *directory) commitDeletions() error {
	if err := d.store.fs.SyncDir(d.path); err != nil {
		return d.writeFailed(err)
	}
	return d.flushCheckpoint()
}

// emptyTrash removes up to maxFolders deleted logs. Only Maintain calls it.
func (d *directory) emptyTrash(maxFolders int) error {
	d.mu.Lock()
	logs := slices.Clone(d.trash[:min(len(d.trash), maxFolders)])
	d.mu.Unlock()
	if len(logs) == 0 {
		return nil
	}
	// Otherwise a power loss could bring back a half-emptied folder under its old name.
	if err := d.commitDeletions(); err != nil {
		return err
	}
	for _, deleted := range logs {
		linger(deleted.segments...)
		if err := d.store.fs.RemoveAll(deleted.path); err != nil {
			return d.writeFailed(err)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trash = slices.Delete(d.trash, 0, len(logs))
	return nil
}
