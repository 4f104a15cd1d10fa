// Package group is the state machine of the consumer groups that share one partition of
// __consumer_offsets: their members, rebalances and committed offsets. A group's members are under the classic
// protocol or under the consumer protocol of KIP-848; its offsets are the same under both.
//
// It is pure. Time comes in through Advance, everything else through Env, and the same calls give the
// same output. A State is for one goroutine at a time. Its driver calls Advance, then one operation, then
// Flush; it appends the batches in order and runs the replies once all it has appended is committed.
//
// Invariants:
//   - Every Reply passed in is flushed exactly once: at once, when its rebalance phase ends, or by Abort.
//   - What must survive a restart changes only together with a batch that holds the change.
//   - A request whose batch would be too large for the log is refused and stores nothing.
//   - The members of a group always have a protocol in common.
//   - In a consumer group no partition belongs to two members, at any prefix of the log.
//   - No byte slice of a request is kept, and none in a reply is changed afterwards.
package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
	"github.com/klamm-mq/klamm/shared/batch"
)

// Config holds the broker's settings for groups.
type Config struct {
	MinSessionTimeout      time.Duration
	MaxSessionTimeout      time.Duration
	InitialRebalanceDelay  time.Duration
	MaxSize                int
	MaxOffsetMetadataBytes int
	OffsetsRetention       time.Duration
	// ExpiryInterval is how often offsets and groups are checked for expiry. Zero means never.
	ExpiryInterval time.Duration
	Consumer       ConsumerConfig
}

// Env is what a State may ask of its surroundings and tell them.
type Env struct {
	// NewID returns the unique part of a member id, of at most 36 bytes.
	NewID func() string
	// Topic returns the topic that has this name now.
	Topic     func(name string) (topic assign.Topic, exists bool)
	TopicName func(id [16]byte) (name string, exists bool)
	// TopicsVersion rises after a topic was created, deleted or grown, or rights to topics changed.
	TopicsVersion func() int64
	// MaxBatchBytes returns the size of the largest batch that the log accepts.
	MaxBatchBytes func() int
	// Rebalancing reports the start of a rebalance.
	Rebalancing func(Rebalance)
	// Rebalanced, unless it is nil, reports the end of each.
	Rebalanced func(Rebalanced)
	// Limited, unless it is nil, reports that a group ran into a limit.
	Limited func(groupID string, refusal error)
}

// Rebalance says why a group left a generation.
type Rebalance struct {
	Group      string
	Generation int32
	Cause      string
	Member     string // who caused it, if anyone
	Reason     string // the client's own words, if it gave any
}

// Rebalanced says how a rebalance ended.
type Rebalanced struct {
	Rebalance
	Began         time.Time
	Outcome       string // stable, empty, restarted or abandoned
	NewGeneration int32
	Members       int
}

// Reply receives the outcome of an operation. An error is or wraps a *kerr.Error.
type Reply[T any] func(T, error)

// State holds the groups of one partition.
type State struct {
	config Config
	env    Env
	now    time.Time
	groups map[string]*group
	timers timers
	expiry timer

	transactions map[int64]map[stagedKey]struct{} // the open ones, by producer id
	commitCount  int64
	replayed     map[string]replayedGroup // until Resume

	memberCount  int
	lingerCount  int // groups marked as lingering since the last expiry check
	pendingCount int
	offeredBytes int // of all members' protocols and subscriptions

	records batch.Builder // what write has collected for the next batch
	batches []batch.Batch
	replies []func(error)
}

// New returns an empty State. Replay the log into it and call Resume before any operation.
func New(config Config, env Env) *State {
	return &State{
		config: config, env: env, groups: map[string]*group{}, transactions: map[int64]map[stagedKey]struct{}{},
		replayed: map[string]replayedGroup{},
	}
}

// Resume ends the replay. Every member gets a whole session from now to find its new coordinator.
func (s *State) Resume(now time.Time) {
	s.now = now
	for _, id := range slices.Sorted(maps.Keys(s.replayed)) {
		s.restoreConsumers(s.ensureGroup(id), s.replayed[id])
	}
	s.replayed = nil
	for _, g := range s.sortedGroups() {
		s.restoreMembers(g)
		if len(g.members) > s.config.MaxSize {
			s.rebalance(g, Rebalance{Cause: "the group is larger than group.max.size"})
		} else if len(g.members) > 0 && g.stored.Leader == nil {
			s.rebalance(g, Rebalance{Cause: causeDowngrade})
		}
	}
	s.DropDeletedTopics()
	s.scheduleExpiry()
}

// Flush hands over the batches and replies made since the last call. A reply is run with nil once the log
// is committed up to its present end, or with the error that the client gets instead.
func (s *State) Flush() (batches []batch.Batch, replies []func(error)) {
	s.emit(&s.records)
	batches, replies = s.batches, s.replies
	s.batches, s.replies = nil, nil
	return batches, replies
}

// Abort answers every parked join and sync. Only Flush may follow.
func (s *State) Abort() {
	for _, g := range s.sortedGroups() {
		for _, m := range g.members {
			s.dismiss(g, m, kerr.NotCoordinator)
		}
		s.endRebalance(g, "abandoned")
	}
}

func (s *State) sortedGroups() []*group {
	groups := make([]*group, 0, len(s.groups))
	for _, id := range slices.Sorted(maps.Keys(s.groups)) {
		groups = append(groups, s.groups[id])
	}
	return groups
}

// answer queues an outcome, which the driver may still replace with an error.
func answer[T any](s *State, reply Reply[T], value T, err error) {
	s.replies = append(s.replies, func(commitErr error) {
		if commitErr != nil {
			var nothing T
			reply(nothing, commitErr)
			return
		}
		reply(value, err)
	})
}

func refuse[T any](s *State, reply Reply[T], err error) {
	var nothing T
	answer(s, reply, nothing, err)
}
