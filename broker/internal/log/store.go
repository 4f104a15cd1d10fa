package log

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/datadir"
	"github.com/klamm-mq/klamm/shared/vfs"
)

const defaultMaxOpenFiles = 4096

// StoreOptions configures a Store.
type StoreOptions struct {
	FS vfs.FS
	// Dirs stay locked by the caller until the store is closed.
	Dirs []*datadir.Dir
	// UnopenedDirs counts the configured directories that are not in Dirs because they could not be opened.
	UnopenedDirs int
	// MaxOpenFiles limits the cached descriptors; 0 means 4096.
	MaxOpenFiles int
	Logger       *slog.Logger
	// Now is the time of the start. Producers that recovery finds count as active then.
	Now time.Time
	// ProducerExpiry is how long an idle producer is remembered; 0 means for ever.
	ProducerExpiry time.Duration
	// MaxProducers limits the producers that all logs together remember; 0 means 2,000,000.
	MaxProducers int64
	// OnDirFailure is called once for a directory that fails after OpenStore, with the logs that it held.
	// It runs inside the call that failed, so it must neither block nor call this package.
	OnDirFailure func(dirID [16]byte, lost []ID, err error)
	// Together calls do for 0 to n-1, perhaps for several at once, and returns the first error when all calls have
	// ended. Close syncs the logs through it, so that the disk can merge their syncs. Nil means one after another.
	Together func(n int, do func(i int) error) error
	// Rest may be nil. Maintain calls it, holding no log's lock, after syncing a log that only waited for its turn.
	Rest func()
}

// Store is the logs of one broker, spread over its directories.
type Store struct {
	fs             vfs.FS
	files          *fileCache
	logger         *slog.Logger
	producerExpiry time.Duration
	maxProducers   int64
	onDirFailure   func(dirID [16]byte, lost []ID, err error)
	together       func(n int, do func(i int) error) error
	rest           func()
	dirs           []*directory
	unknownDirs    int // directories that were offline from the start, and so may hold any log
	cleanEpoch     int64
	started        bool

	appendedBytes atomic.Int64
	nowMs         atomic.Int64
	producers     atomic.Int64
	metadataIndex atomic.Uint64

	mu      sync.Mutex            // serialises Open, Delete and Close
	deleted map[string]*directory // folders whose deletion may not be durable yet
	// refused holds the logs that may be in an unknown directory. Once reconciled, no other can be.
	refused    map[ID]bool
	reconciled bool
	closed     bool

	queueMu sync.Mutex
	queue   []*Log        // the logs that Maintain has to visit
	damaged map[*Log]bool // the logs in which damage was found

	maintaining  sync.Mutex
	nextExpiryMs int64
	waiting      []*Log // those that Maintain visits in turn, until they are synced and cold

	scrubber  scrubber
	repairing sync.Mutex
}

// OpenStore recovers every log in the directories. A directory that fails is left offline, unless all do.
func OpenStore(o StoreOptions) (*Store, error) {
	s := &Store{
		fs: o.FS, files: newFileCache(o.FS, cmp.Or(o.MaxOpenFiles, defaultMaxOpenFiles)),
		logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), producerExpiry: o.ProducerExpiry,
		onDirFailure: o.OnDirFailure, unknownDirs: o.UnopenedDirs, cleanEpoch: uncleanEpoch,
		deleted: map[string]*directory{}, refused: map[ID]bool{}, damaged: map[*Log]bool{},
		maxProducers: cmp.Or(o.MaxProducers, defaultMaxProducers), together: o.Together, rest: o.Rest,
	}
	if s.together == nil {
		s.together = inTurn
	}
	s.nowMs.Store(o.Now.UnixMilli())
	if err := s.loadDirs(o.Dirs); err != nil {
		s.closeLogs()
		return nil, err
	}
	s.started = true
	return s, nil
}

func inTurn(n int, do func(i int) error) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = do(i)
	}
	return err
}

func (s *Store) loadDirs(dirs []*datadir.Dir) error {
	var epochs []int64
	failures := []error{errors.New("no log directory is usable; check log.dirs")}
	for _, dir := range dirs {
		d := &directory{store: s, id: dir.ID, path: dir.Path, logs: map[string]*Log{}, unclaimed: map[string]bool{}}
		d.checkpoint = &checkpoint{fs: s.fs, path: d.file(checkpointName)}
		s.dirs = append(s.dirs, d)
		epoch, err := d.load()
		if errors.Is(err, errNewerFormat) {
			return err
		} else if err != nil {
			s.logger.Error("log directory cannot be loaded and is offline", "dir", d.path, "error", err)
			d.offline.Store(true)
			s.unknownDirs++
			failures = append(failures, err)
			continue
		}
		epochs = append(epochs, epoch)
	}
	if len(epochs) == 0 {
		return fmt.Errorf("%w: %w", failures[0], cmp.Or(errors.Join(failures[1:]...), ErrOffline))
	}
	if s.unknownDirs == 0 && slices.Min(epochs) == slices.Max(epochs) {
		s.cleanEpoch = epochs[0]
	}
	return s.settleCopies()
}

// CleanShutdownEpoch returns the broker epoch given to the last Close, or -1 if the store may have lost
// anything since: there was no such Close, a directory is offline, or a log is not as it was left.
func (s *Store) CleanShutdownEpoch() int64 { return s.cleanEpoch }

// OnlineDirs returns the ids of the directories that have not failed.
func (s *Store) OnlineDirs() [][16]byte {
	var ids [][16]byte
	for _, d := range s.onlineDirs() {
		ids = append(ids, d.id)
	}
	return ids
}

func (s *Store) onlineDirs() []*directory {
	return slices.DeleteFunc(slices.Clone(s.dirs), func(d *directory) bool { return d.offline.Load() })
}

func (s *Store) allLogs() []*Log {
	var logs []*Log
	for _, d := range s.onlineDirs() {
		logs = append(logs, d.allLogs()...)
	}
	return sortLogs(logs)
}

// Stored lists, in order, the logs in online directories that were found at start or opened since.
func (s *Store) Stored() []ID {
	var ids []ID
	for _, l := range s.allLogs() {
		ids = append(ids, l.id)
	}
	return ids
}

// Open returns a log, which is new and empty if the store has none with this id. It deletes any log
// of an earlier topic with the same name. It fails with ErrOffline if the log may be in a failed directory.
func (s *Store) Open(id ID, c Config) (*Log, error) {
	if parsed, ok := parseFolder(id.String()); !ok || parsed.Topic != id.Topic {
		return nil, fmt.Errorf("%q cannot be the name of a log: %w", id.String(), kerr.InvalidTopicException)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l, err := s.findOrCreate(id)
	if err == nil {
		err = l.dir.noteOpening()
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", id, err)
	}
	l.SetConfig(c)
	return l, nil
}

func (s *Store) findOrCreate(id ID) (*Log, error) {
	if s.closed {
		return nil, ErrClosed
	}
	var found *Log
	for _, d := range s.dirs {
		if l := d.log(id.String()); l != nil && l.id != id {
			_ = s.deleteLocked(l) // a failure takes d offline, and the new log goes elsewhere
		} else if l != nil && (found == nil || found.dir.offline.Load()) {
			found = l
		}
	}
	if found != nil && !found.dir.offline.Load() {
		return found, nil
	}
	if found == nil && s.unknownDirs > 0 && !s.reconciled {
		s.refused[id] = true
	}
	if found != nil || s.refused[id] {
		return nil, ErrOffline
	}
	return s.create(id)
}

// Reconciled says that Open has been called for every log that the broker held before it started. Any other
// is new, and can be created even though a directory has been unreadable from the start.
func (s *Store) Reconciled() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconciled = true
}

func (s *Store) create(id ID) (*Log, error) {
	folder := id.String()
	// After a power loss, neither the old folder nor its line in the checkpoint may pass for the new log's.
	if d := s.deleted[folder]; d != nil && !d.offline.Load() {
		if err := d.commitDeletions(); err != nil && !d.offline.Load() {
			return nil, err
		}
		s.forgetDeletions(d)
	}
	online := s.onlineDirs()
	if len(online) == 0 {
		return nil, ErrOffline
	}
	d := slices.MinFunc(online, func(a, b *directory) int { return a.logCount() - b.logCount() })
	if d.unclaimed[folder] {
		path, err := d.setAside(id, straySuffix)
		if err != nil {
			return nil, d.fail(err)
		}
		delete(d.unclaimed, folder)
		s.logger.Warn("set aside a folder that names no topic id; remove it if it is not needed",
			"folder", d.file(folder), "movedTo", path)
	}
	l := s.newLog(id, d)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.offline.Load() {
		return nil, ErrOffline // OnDirFailure may already have its list
	}
	d.logs[folder] = l
	return l, nil
}

func (s *Store) forgetDeletions(d *directory) {
	for folder, holder := range s.deleted {
		if holder == d {
			delete(s.deleted, folder)
		}
	}
}

// Delete closes a log, if there is one with this id. Maintain removes its files.
func (s *Store) Delete(id ID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	for _, d := range s.dirs {
		if l := d.log(id.String()); l != nil && l.id == id {
			if err := s.deleteLocked(l); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) deleteLocked(l *Log) error {
	s.deleted[l.id.String()] = l.dir
	return l.dir.delete(l)
}

// Close syncs and closes every log. It then marks the shutdown as clean, unless brokerEpoch is negative
// or a directory is offline. The error tells of what failed during the call.
func (s *Store) Close(brokerEpoch int64) error {
	s.maintaining.Lock()
	defer s.maintaining.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	defer s.closeLogs()
	var failures []error
	for _, d := range s.onlineDirs() {
		failures = append(failures, d.finish())
	}
	err := errors.Join(failures...)
	if err != nil || brokerEpoch < 0 || !s.whole() {
		return err
	}
	for _, d := range s.dirs {
		if err := d.writeCleanMarker(brokerEpoch); err != nil {
			return err
		}
	}
	return nil
}

func (d *directory) finish() error {
	written := d.logsWhere((*Log).endAppends)
	if err := d.store.together(len(written), func(i int) error { return written[i].finish() }); err != nil {
		return err
	}
	return d.commitDeletions()
}

// endAppends reports whether the log has files.
func (l *Log) endAppends() (onDisk bool) {
	l.slow.Lock() // a restart makes files too
	defer l.slow.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.finishing, l.closed = true, l.closed || !l.onDisk
	return l.onDisk
}

func (l *Log) finish() error {
	l.slow.Lock()
	defer l.slow.Unlock()
	defer l.close()
	if err := l.advancePoint(); err != nil {
		return err
	}
	// Even the folder of an empty log must be durable, or the next start misses it.
	if err := l.syncTo(0); err != nil {
		return err
	}
	l.record()
	return l.writeEpochs()
}

func (s *Store) closeLogs() {
	for _, d := range s.dirs {
		for _, l := range d.logsWhere((*Log).isOpen) {
			l.slow.Lock()
			l.close()
			l.slow.Unlock()
		}
	}
	s.files.reap(math.MaxInt64)
}
