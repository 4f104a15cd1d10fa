// Package shard runs a state machine on each partition of an internal topic that this broker leads. It
// loads the machine from the log, appends the batches that its operations make, and holds their replies
// until those are committed. It knows nothing of what the machine keeps.
//
// Lead and Resign are for one goroutine at a time, the other methods for any. Do never blocks, so event
// loops may call it. Replies run on any goroutine, under no lock of this package. A loaded shard has no
// goroutine, and a timer only while its machine has a deadline.
//
// Invariants:
//   - A machine's durable state is that of the whole log, committed or not. If an append fails the
//     machine is dropped and another is loaded, so nothing is ever undone.
//   - A reply reports success only once all that its machine had read or written by then is committed.
//   - Every reply runs exactly once, and its error is one on which clients retry.
package shard

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/batch"
)

// maxConcurrentLoads keeps a broker that takes over many partitions from reading them all at once.
const maxConcurrentLoads = 4

// Log is one partition under one leader epoch. Its errors wrap a *kerr.Error, which is
// NotLeaderForPartition once the epoch is over.
type Log interface {
	TransactionalLog
	Bounds() (start, end int64)
	// ReadBatches returns whole batches from the first that ends at or after offset, and none only if there
	// is none up to the log end. It may block on the disk.
	ReadBatches(offset int64, maxBytes int) ([]byte, error)
	// MaxBatchBytes is the size of the largest batch that Append accepts.
	MaxBatchBytes() int
	// Append neither blocks nor calls back.
	Append(b batch.Batch) (endOffset int64, err error)
	// Witnessed reports whether an Append would be accepted, and committed only once another replica has it.
	Witnessed() bool
	// AwaitCommit calls done once, when the high watermark has reached endOffset or it is time to give up:
	// maybe at once, maybe on any goroutine, under no lock of the partition.
	AwaitCommit(endOffset int64, timeout time.Duration, done func(error))
}

// Machine is the state of one shard. Calls never overlap.
type Machine interface {
	// Replay is given every batch of the log, and must not keep it. Resume follows the last one. After that it
	// is given each marker that Complete appends.
	Replay(batch.Batch) error
	Resume(now time.Time)
	// Advance comes before every operation, and when the Deadline has passed.
	Advance(now time.Time)
	Deadline() (at time.Time, ok bool)
	// Abort makes the machine give up the replies that it has parked.
	Abort()
	// Flush comes after Resume, Abort and every operation. No batch may exceed the log's limit.
	Flush() (batches []batch.Batch, replies []func(error))
}

// Options configure a Runtime.
type Options[M Machine] struct {
	// NewMachine returns an empty machine for a partition.
	NewMachine func(Log) M
	// NoOp returns a batch whose replay changes nothing. Only Confirm needs it.
	NoOp func(now time.Time) batch.Batch
	// CommitTimeout is how long a reply waits for the high watermark.
	CommitTimeout time.Duration
	Logger        *slog.Logger
}

// Runtime holds the shards of one topic.
type Runtime[M Machine] struct {
	options   Options[M]
	loadSlots chan struct{}
	loaders   sync.WaitGroup

	mu     sync.RWMutex
	shards map[int32]*shard[M] // nil once closed
}

// NewRuntime returns a Runtime that leads nothing yet.
func NewRuntime[M Machine](o Options[M]) *Runtime[M] {
	return &Runtime[M]{
		options: o, loadSlots: make(chan struct{}, maxConcurrentLoads), shards: map[int32]*shard[M]{},
	}
}

// Lead starts to load a partition, in place of any earlier epoch of it.
func (r *Runtime[M]) Lead(partition int32, log Log) {
	r.Resign(partition) // first, so that the old machine appends nothing behind the new one's back
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shards != nil {
		r.shards[partition] = startShard(r, partition, log)
	}
}

// Resign drops a partition, if it is led, and answers all that waits on it with NOT_COORDINATOR.
func (r *Runtime[M]) Resign(partition int32) {
	r.mu.Lock()
	old := r.shards[partition]
	delete(r.shards, partition)
	r.mu.Unlock()
	if old != nil {
		old.stop()
	}
}

// Close resigns every partition and returns when no log is being read any more.
func (r *Runtime[M]) Close() {
	r.mu.Lock()
	shards := r.shards
	r.shards = nil
	r.mu.Unlock()
	for _, s := range shards {
		s.stop()
	}
	r.loaders.Wait()
}

// Partitions lists the partitions that are led, loaded or not.
func (r *Runtime[M]) Partitions() []int32 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Sorted(maps.Keys(r.shards))
}

// Do runs an operation for a client on a partition's machine before it returns, or says why it cannot.
func (r *Runtime[M]) Do(partition int32, operation func(M)) error {
	s := r.shard(partition)
	if s == nil {
		return kerr.NotCoordinator
	}
	return s.run(maxWaitingReplies, operation)
}

// Notify runs an operation on every loaded machine, however busy. Those still loading catch up in Resume.
func (r *Runtime[M]) Notify(operation func(M)) {
	for _, partition := range r.Partitions() {
		r.Tell(partition, operation)
	}
}

// Tell is Notify for one partition.
func (r *Runtime[M]) Tell(partition int32, operation func(M)) {
	if s := r.shard(partition); s != nil {
		_ = s.run(unlimited, operation) // fails only without a machine
	}
}

func (r *Runtime[M]) shard(partition int32) *shard[M] {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.shards[partition]
}
