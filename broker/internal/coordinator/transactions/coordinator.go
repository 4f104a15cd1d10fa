// Package transactions serves the transactional ids of the __transaction_state partitions that this broker leads. It
// runs package txn's state machine on them through package shard, and takes each outcome to the transaction's
// partitions. For the partitions that this broker leads, it asks any broker's coordinator about a transaction.
//
// Lead, Resign and BrokersChanged are for the goroutine that applies metadata. Requests may come from any goroutine and
// never block. Each reply runs exactly once, then or later, on any goroutine, and shows nothing that is not committed.
package transactions

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/coordinator/shard"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/telemetry"
)

// CommitTimeout is how long a reply waits for its record or its marker to be replicated. It is then asked for again.
const CommitTimeout = 5 * time.Second

const (
	warningInterval = 10 * time.Second
	// maxSpareIDs is how many producer ids may be on their way from the controller to the requests that lacked one.
	maxSpareIDs = 1024
)

// Options configure a Coordinator.
type Options struct {
	NodeID     int32
	Config     txn.Config
	MaxTimeout time.Duration
	// Image returns the latest metadata. Markers for topics that it lacks are dropped, so it must already return the
	// image that Lead is called for.
	Image func() *metadata.Image
	// NextProducerID may wait for the controller.
	NextProducerID func(context.Context) (int64, error)
	// WriteMarkers is WriteTxnMarkers at this broker. It must not block.
	WriteMarkers func(*kmsg.WriteTxnMarkersRequest, func(*kmsg.WriteTxnMarkersResponse))
	// Dial connects to another broker.
	Dial   func(ctx context.Context, brokerID int32) (*rpc.Client, error)
	Logger *slog.Logger
	Tracer *telemetry.Tracer // nil if tracing is off
}

// Coordinator is the transaction coordinator of one broker.
type Coordinator struct {
	options   Options
	shards    *shard.Runtime[*txn.State]
	spareIDs  chan int64
	markers   *courier[markerPart]
	questions *courier[question]
	totals    totals

	limitWarning, markerWarning, timeoutWarning rate.Sometimes

	closing context.Context
	cancel  context.CancelFunc
	spawns  sync.RWMutex // orders the start of a goroutine and Close
	working sync.WaitGroup
}

// New returns a Coordinator that leads nothing yet.
func New(o Options) *Coordinator {
	c := &Coordinator{options: o, spareIDs: make(chan int64, maxSpareIDs)}
	c.closing, c.cancel = context.WithCancel(context.Background())
	for _, warning := range []*rate.Sometimes{&c.limitWarning, &c.markerWarning, &c.timeoutWarning} {
		warning.Interval = warningInterval
	}
	c.shards = shard.NewRuntime(shard.Options[*txn.State]{
		NewMachine: c.newState, CommitTimeout: CommitTimeout,
		Logger: o.Logger.With("topic", metadata.TransactionsTopic),
	})
	c.markers = newCourier(c, c.carryMarkers)
	c.questions = newCourier(c, carryQuestions)
	return c
}

// Lead starts to serve a partition's ids, once it has loaded them. Call it for each new leader epoch.
func (c *Coordinator) Lead(partition, leaderEpoch int32, log shard.Log) {
	c.shards.Lead(partition, ledLog{log, leaderEpoch})
}

// ledLog is a log with its leader epoch, by which partitions tell a replaced coordinator's markers.
type ledLog struct {
	shard.Log
	epoch int32
}

// Resign stops serving a partition's ids, if it does, and leaves their markers to the next coordinator.
func (c *Coordinator) Resign(partition int32) { c.shards.Resign(partition) }

// BrokersChanged stops waiting for brokers that the image shows to be gone.
func (c *Coordinator) BrokersChanged() {
	c.markers.dropStaleRoutes()
	c.questions.dropStaleRoutes()
}

// Close resigns every partition, and returns when its goroutines have ended.
func (c *Coordinator) Close() {
	c.shards.Close()
	c.spawns.Lock()
	c.cancel()
	c.spawns.Unlock()
	c.working.Wait()
	c.BrokersChanged()
}

// spawn runs work on a goroutine, unless the Coordinator is closed.
func (c *Coordinator) spawn(work func()) bool {
	c.spawns.RLock()
	defer c.spawns.RUnlock()
	if c.closing.Err() != nil {
		return false
	}
	c.working.Go(work)
	return true
}

func (c *Coordinator) newState(log shard.Log) *txn.State {
	return txn.New(c.options.Config, txn.Env{
		NewProducerID: c.takeSpareID, MaxBatchBytes: log.MaxBatchBytes, Ended: c.noteEnd,
		Decided: func(d *txn.Decision) { c.beginMarking(d, log.(ledLog).epoch) },
	})
}

// locate returns the partition of __transaction_state that holds an id, and its leader.
func (c *Coordinator) locate(id string) (partition, leader int32) {
	topic := c.options.Image().TopicByName(metadata.TransactionsTopic)
	if topic == nil {
		return -1, metadata.NoLeader
	}
	partition = coordinator.PartitionFor(id, topic.NumPartitions())
	return partition, topic.Partition(partition).Leader
}
