package log

import (
	"cmp"
	"math"
	"path/filepath"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

// Config says when a log rolls and how densely it is indexed. Zero means Kafka's default, except for
// IndexIntervalBytes, where it means an entry for every batch.
type Config struct {
	SegmentBytes       int64
	SegmentAge         time.Duration
	SegmentJitter      time.Duration // up to this much is taken off each segment's age, so that logs roll apart
	IndexIntervalBytes int
	IndexMaxBytes      int
	// Compacted lets Repair believe a replica that lacks some of the records.
	Compacted bool
}

// defaultConfig also indexes what recovery finds, since that runs before topics' settings are known.
var defaultConfig = Config{
	SegmentBytes: 1 << 30, SegmentAge: 7 * 24 * time.Hour, IndexIntervalBytes: 4096, IndexMaxBytes: 10 << 20,
}

// Log is the stored batches of one partition.
type Log struct {
	id     ID
	store  *Store
	dir    *directory
	folder string

	highWatermark atomic.Int64
	synced        atomic.Int64 // written under slow
	queued        atomic.Bool  // the store will visit the log in Maintain
	waiting       bool         // it is in Store.waiting; under Store.maintaining
	unstable      atomic.Bool  // some transaction may lack a committed marker; written under mu
	inDoubt       atomic.Bool  // a copy of aborts.doubt.Exists
	lastRead      bookmark

	// staging lets one segment at a time be rewritten. It is held while callers' filters run.
	staging sync.Mutex

	// slow serialises everything that syncs, cuts or removes files.
	slow           sync.Mutex
	point          recoveryPoint
	states         []int64 // offsets of the .state files, ascending
	rooted         bool    // the folder and its partition.metadata are durable
	recovering     bool
	boundsInDoubt  bool      // the file may differ from bounds
	indexesInDoubt bool      // recovery may have emptied index files without a sync
	behindSince    time.Time // when Maintain first saw data after the recovery point
	epochsOnDisk   epochList // what leader-epoch-checkpoint holds; nil if unknown
	abortFiles     []int64   // offsets of the .txnindex files, ascending

	// mu is held across writes to the page cache, but never across a sync or a read.
	mu            sync.Mutex
	config        Config
	segments      []*segment // never empty; the last one is active
	bounds        bounds     // written under slow too, so either lock allows reading
	epochs        epochList
	epochsEnd     int64 // epochs is complete below this offset, which is a limit only during recovery
	producers     *producer.State
	aborts        abortIndex // its blocks are written under slow too, so either lock allows reading them
	abortsChanged bool       // the .txnindex files are behind
	recent        recentBatches
	nowMs         int64
	revisions     uint64 // rises when records are cut or replaced, which voids what a cleaner has learnt
	onDisk        bool   // the folder and the active segment exist
	folderSynced  bool   // the name of every segment is durable
	finishing     bool   // the last sync has begun, so nothing more may be appended
	closed        bool

	countedProducers int // its share of Store.producers
}

func (s *Store) newLog(id ID, dir *directory) *Log {
	l := &Log{
		id: id, store: s, dir: dir, folder: filepath.Join(dir.path, id.String()),
		config: defaultConfig, epochsEnd: math.MaxInt64, producers: new(producer.State),
	}
	// Most of a broker's logs may never be written, and the names of their files would be a third of their memory.
	none := &s.files.none
	l.segments = []*segment{{data: none, index: emptyIndex(0, none, none), loaded: true}}
	return l
}

func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// segmentIndexLocked finds the segment that holds offset, or else the nearest one.
func (l *Log) segmentIndexLocked(offset int64) int {
	return sort.Search(len(l.segments)-1, func(i int) bool { return l.segments[i].end > offset })
}

func (l *Log) segmentLocked(offset int64) *segment { return l.segments[l.segmentIndexLocked(offset)] }

func (l *Log) usableLocked() error {
	switch {
	case l.dir.offline.Load():
		return ErrOffline
	case l.closed:
		return ErrClosed
	}
	return nil
}

// StartOffset returns the first offset that can be read. It may lie inside a segment, and inside a batch.
func (l *Log) StartOffset() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return min(l.bounds.Start, l.active().end) // the bounds follow a cut
}

// EndOffset returns the offset that the next record gets.
func (l *Log) EndOffset() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active().end
}

// SetConfig applies to the batches appended from now on.
func (l *Log) SetConfig(c Config) {
	c.SegmentBytes = cmp.Or(c.SegmentBytes, defaultConfig.SegmentBytes)
	c.SegmentAge = cmp.Or(c.SegmentAge, defaultConfig.SegmentAge)
	c.IndexMaxBytes = cmp.Or(c.IndexMaxBytes, defaultConfig.IndexMaxBytes)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.config = c
}

// CheckProducer judges a batch against the stored batches of its producer; see producer.State.Check.
func (l *Log) CheckProducer(b batch.Batch) (*producer.Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Check(b)
}

// KnowsProducer reports whether the log remembers a batch of the producer.
func (l *Log) KnowsProducer(id int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Knows(id)
}

// RemembersBatch reports whether a stored batch is one of those by which the log recognises a retry.
func (l *Log) RemembersBatch(header batch.Batch) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Remembers(header)
}

// SetHighWatermark gives the value that the next checkpoint stores.
func (l *Log) SetHighWatermark(offset int64) {
	if l.highWatermark.Swap(offset) != offset {
		l.store.enqueue(l)
		l.StableOffset(offset) // which forgets the transactions that are now stable
	}
}

// HighWatermark returns the value last set or loaded. Recovery and Truncate lower it to the log end. The
// start offset and the end of a gap raise it, since only committed records are ever removed.
func (l *Log) HighWatermark() int64 { return l.highWatermark.Load() }

func (l *Log) raiseHighWatermark(offset int64) {
	for old := l.highWatermark.Load(); old < offset && !l.highWatermark.CompareAndSwap(old, offset); {
		old = l.highWatermark.Load()
	}
}

func (l *Log) isOpen() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.closed
}

// close makes every later call fail. The caller holds l.slow.
func (l *Log) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.countProducersLocked()
	for _, s := range voidLocked(l.segments) {
		s.retire()
	}
}
