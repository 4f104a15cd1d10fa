// Package coordinator serves the consumer groups of the __consumer_offsets partitions that this broker
// leads. It finds a group's partition and runs package group's state machine there through package shard.
//
// Lead, Resign and MetadataChanged are for the goroutine that applies metadata. Requests may come from any
// goroutine and never block. Only a query for stable offsets is still needed when its method returns. A reply
// runs exactly once, then or later, on any goroutine, and shows nothing that is not committed.
package coordinator

import (
	"crypto/rand"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf16"

	"golang.org/x/time/rate"

	"github.com/klamm-mq/klamm/broker/internal/coordinator/shard"
	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/telemetry"
)

// limitWarningInterval spaces a log line that clients can cause again and again.
const limitWarningInterval = 10 * time.Second

// Log is one partition of __consumer_offsets under one leader epoch.
type Log = shard.Log

// Options configure a Coordinator.
type Options struct {
	Config group.Config
	// CommitTimeout is how long a reply waits for its records to be replicated.
	CommitTimeout time.Duration
	// Image returns the latest metadata. Offsets of topics that it lacks are deleted, so it must already
	// return the image that Lead or MetadataChanged is called for.
	Image  func() *metadata.Image
	Logger *slog.Logger
	Tracer *telemetry.Tracer // nil if tracing is off
}

// Coordinator is the group coordinator of one broker.
type Coordinator struct {
	options    Options
	shards     *shard.Runtime[*group.State]
	rebalances atomic.Int64

	applied       *metadata.Image // by MetadataChanged
	topicsVersion atomic.Int64
	limitWarning  rate.Sometimes
	lookups       chan struct{} // holds a token for each under way
	matching      sync.Map      // has a lookupKey for each too
	closed        atomic.Bool
}

// New returns a Coordinator that leads nothing yet.
func New(o Options) *Coordinator {
	c := &Coordinator{options: o, lookups: make(chan struct{}, maxLookups)}
	c.limitWarning.Interval = limitWarningInterval
	c.shards = shard.NewRuntime(shard.Options[*group.State]{
		NewMachine: c.newState, NoOp: group.NoOp, CommitTimeout: o.CommitTimeout,
		Logger: o.Logger.With("topic", metadata.OffsetsTopic),
	})
	return c
}

// Lead starts to serve a partition's groups, once it has loaded them. Call it for each new leader epoch.
func (c *Coordinator) Lead(partition int32, log Log) { c.shards.Lead(partition, log) }

// Resign stops serving a partition's groups, if it does, and sends their clients elsewhere.
func (c *Coordinator) Resign(partition int32) { c.shards.Resign(partition) }

// Close resigns every partition and returns when no log is in use.
func (c *Coordinator) Close() {
	c.stopLookups()
	c.shards.Close()
}

// PartitionFor is the partition of __consumer_offsets that holds a group. Like Kafka it takes the absolute
// value of Java's hash of the id, which runs over UTF-16 code units.
func PartitionFor(groupID string, partitionCount int32) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(groupID)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % partitionCount
}

func (c *Coordinator) newState(log Log) *group.State {
	env := group.Env{
		NewID: rand.Text, Topic: c.topic, TopicName: c.topicName, TopicsVersion: c.topicsVersion.Load,
		MaxBatchBytes: log.MaxBatchBytes, Rebalancing: c.noteRebalance, Limited: c.noteLimit,
	}
	if c.options.Tracer != nil {
		env.Rebalanced = c.traceRebalance
	}
	return group.New(c.options.Config, env)
}

func (c *Coordinator) noteLimit(groupID string, refusal error) {
	c.limitWarning.Do(func() { c.options.Logger.Warn("a group is at a limit", "group", groupID, "error", refusal) })
}

func (c *Coordinator) noteRebalance(r group.Rebalance) {
	c.rebalances.Add(1)
	attributes := []any{"group", r.Group, "generation", r.Generation, "cause", r.Cause}
	if r.Member != "" {
		attributes = append(attributes, "member", r.Member)
	}
	if r.Reason != "" {
		attributes = append(attributes, "client_reason", r.Reason)
	}
	c.options.Logger.Info("group is rebalancing", attributes...)
}
