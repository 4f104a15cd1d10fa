// Package txn is the state machine of the transactional ids that share one partition of __transaction_state: who
// holds each id, which partitions its transaction has written to, and how that transaction ends.
//
// It is pure. Time comes in through Advance, everything else through Env, and the same calls give the same output. A
// State is for one goroutine at a time. Its driver calls Advance, then one operation, then Flush; it appends the
// batches in order and runs the replies once all it has appended is committed. It writes the markers of each Decision
// that Env.Decided gives it, and then calls Marked.
//
// Invariants:
//   - Every reply passed in is flushed exactly once: at once, when the markers that hold it are written, or by Abort.
//   - An id changes only together with a record that holds all of it. A refused request changes nothing.
//   - A Decision is handed out only when its record is committed, so no coordinator can come to the opposite one.
//   - An id's next transaction begins only when every marker of its last is committed.
//   - Every open transaction has a deadline, which nothing postpones.
//   - No producer is given the highest epoch, so that it can always be fenced.
package txn

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

// Limits on what clients can make one State hold.
const (
	// MaxIDBytes is the longest transactional id that a record's key can hold.
	MaxIDBytes = math.MaxInt16
	// idUnitBytes is how much of an id's text counts as one id towards Config.MaxIDs.
	idUnitBytes = 256
	// maxPartitions is for all unfinished transactions together.
	maxPartitions = 1_000_000
	maxHeld       = 10_000
)

// ErrNoProducerID answers a request for which Env.NewProducerID had none. It can be repeated as soon as there is one.
var ErrNoProducerID = fmt.Errorf("no producer id is at hand: %w", kerr.CoordinatorLoadInProgress)

// Config holds the broker's settings for transactions.
type Config struct {
	// IDExpiration is how long an id without a transaction is kept after its last change.
	IDExpiration time.Duration
	MaxIDs       int
}

// Env is what a State may ask of its surroundings and tell them.
type Env struct {
	// NewProducerID returns an id that nobody has been given, if it has one.
	NewProducerID func() (id int64, ok bool)
	// MaxBatchBytes returns the size of the largest batch that the log accepts.
	MaxBatchBytes func() int
	// Decided asks for a transaction's markers, once. Unlike the others it is called from a reply.
	Decided func(*Decision)
	// Ended reports a transaction whose markers are all written.
	Ended func(Ended)
}

// Producer is one holder of a transactional id.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer stands where a request or a reply names none.
var NoProducer = Producer{ID: -1, Epoch: -1}

// Version is the protocol that a request follows, numbered as Kafka's feature transaction.version.
type Version int8

const (
	// Classic clients add partitions themselves, and keep their epoch from one transaction to the next.
	Classic Version = 0
	// Version2 gives every transaction an epoch of its own (KIP-890).
	Version2 Version = 2
)

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func compareTopicPartitions(a, b TopicPartition) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// Reply receives the outcome of an operation. An error wraps a *kerr.Error.
type Reply[T any] func(T, error)

// entry is one transactional id.
type entry struct {
	id       string
	producer Producer
	// previous may repeat the request that replaced it by producer. It is NoProducer if a stranger's request did.
	previous Producer
	// nextID replaces the producer's id once the markers are written, because its epochs are used up; or it is -1.
	nextID  int64
	phase   kmsg.TransactionState
	version Version // of the request that led to this phase
	// partitions are sorted, and the slice is never changed, so that replies and a Decision can share it.
	partitions           []TopicPartition
	timeoutMs            int32
	startedMs, updatedMs int64

	ending *ending // set in the two Prepare phases
	due    time.Time
	slot   int // in State.deadlines
}

func (e *entry) prepared() bool {
	return e.phase == kmsg.TransactionStatePrepareCommit || e.phase == kmsg.TransactionStatePrepareAbort
}

func (e *entry) ongoing() bool { return e.phase == kmsg.TransactionStateOngoing }

// State holds the transactional ids of one partition.
type State struct {
	config    Config
	env       Env
	now       time.Time
	entries   map[string]*entry
	deadlines deadlines

	idUnits, partitionCount, heldCount int

	records batch.Builder
	batches []batch.Batch
	replies []func(error)
}

// New returns an empty State. Replay the log into it and call Resume before any operation.
func New(config Config, env Env) *State {
	return &State{config: config, env: env, entries: map[string]*entry{}}
}

// Resume ends the replay, and asks again for the markers of every transaction that was decided.
func (s *State) Resume(now time.Time) {
	s.now = now
	for _, id := range slices.Sorted(maps.Keys(s.entries)) {
		e := s.entries[id]
		s.idUnits += idUnits(id)
		s.partitionCount += len(e.partitions)
		s.deadlines.add(e)
		if e.prepared() {
			s.beginMarking(e, CauseResumed)
		} else {
			s.scheduleRest(e)
		}
	}
}

// Flush hands over the batches and replies made since the last call. A reply is run with nil once the log is
// committed up to its present end, or with the error that the client gets instead.
func (s *State) Flush() (batches []batch.Batch, replies []func(error)) {
	s.finishBatch()
	batches, replies = s.batches, s.replies
	s.batches, s.replies = nil, nil
	return batches, replies
}

// Abort answers every held request and withdraws every Decision. Only Flush may follow.
func (s *State) Abort() {
	for _, e := range s.deadlines {
		if e.ending != nil {
			e.ending.decision.withdrawn.Store(true)
			s.dismissHeld(e.ending, kerr.NotCoordinator)
		}
	}
}

func idUnits(id string) int { return (len(id) + idUnitBytes - 1) / idUnitBytes }

// answer queues an outcome, which the driver may still replace with an error.
func answer[T any](s *State, reply Reply[T], value T, err error) {
	s.replies = append(s.replies, func(commitErr error) {
		if err := cmp.Or(commitErr, err); err != nil {
			var nothing T
			reply(nothing, err)
			return
		}
		reply(value, nil)
	})
}

// settle is answer for an operation that has no result.
func (s *State) settle(reply func(error), err error) {
	s.replies = append(s.replies, func(commitErr error) { reply(cmp.Or(commitErr, err)) })
}
