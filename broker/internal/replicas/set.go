// Package replicas keeps this broker's partitions in step with the cluster's metadata: it opens and
// deletes their logs, gives them their roles, and finds them for requests.
//
// It has no goroutine or clock. Apply, TakeOffline, LogEnds and Stop may block on the disk and exclude
// each other. EnforceRetention may block too, and runs beside them. The other methods are quick
// and may be called from anywhere.
package replicas

import (
	"bytes"
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/replication"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// Host is the rest of the broker.
type Host interface {
	partition.Host
	// RolesChanged names the partitions that have a new leader epoch or were stopped. It comes before
	// Image shows the change.
	RolesChanged([]*partition.Partition)
	// ReportOffline tells the controller of replicas that this broker cannot serve.
	ReportOffline([]metadata.PartitionID)
}

// Options are what a Set is made of.
type Options struct {
	NodeID int32
	MaxLag time.Duration
	// Config is what the broker was started with.
	Config *config.Config
	// TopicConfig lays a topic's own settings over the broker's. It is (*config.Config).Topic outside tests.
	TopicConfig func(broker *config.Config, overrides map[string]string) config.Topic
	Store       *log.Store
	Host        Host
	Logger      *slog.Logger
}

// Set is the replicas of one broker.
type Set struct {
	opts       Options
	partitions partition.Options

	newest  atomic.Pointer[metadata.Image]
	applied atomic.Pointer[metadata.Image]
	config  atomic.Pointer[config.Config]

	leaderThrottle, followerThrottle replication.Throttle

	changing   sync.Mutex
	configs    map[[16]byte]*partition.Config
	recovering map[metadata.PartitionID]*partition.Partition

	mu sync.RWMutex // written with changing held too
	// local holds every partition assigned to this broker, with nil for one that is offline.
	local   map[metadata.PartitionID]*partition.Partition
	traffic map[string]*partition.Traffic // by topic name

	isrShrinks, isrExpands atomic.Int64
}

// NewSet returns a Set that is empty until its first Apply.
func NewSet(o Options) *Set {
	s := &Set{
		opts:       o,
		configs:    map[[16]byte]*partition.Config{},
		traffic:    map[string]*partition.Traffic{},
		recovering: map[metadata.PartitionID]*partition.Partition{},
		local:      map[metadata.PartitionID]*partition.Partition{},
	}
	s.partitions = partition.Options{
		Replication: replication.Options{NodeID: o.NodeID, MaxLag: o.MaxLag, Brokers: s},
		Host:        o.Host,
		Logger:      o.Logger,
	}
	s.newest.Store(metadata.Empty())
	s.applied.Store(metadata.Empty())
	s.setConfig(o.Config, time.Time{})
	return s
}

// Image returns the metadata that the partitions have acted on. A client that it sends here is served.
func (s *Set) Image() *metadata.Image { return s.applied.Load() }

// Newest is Image, or during Apply the image being applied.
func (s *Set) Newest() *metadata.Image { return s.newest.Load() }

// Config returns the broker's settings with those made at run time. It is never older than Image.
func (s *Set) Config() *config.Config { return s.config.Load() }

// Throttles returns the limits on what this broker sends to and fetches for throttled replicas.
func (s *Set) Throttles() (leader, follower *replication.Throttle) {
	return &s.leaderThrottle, &s.followerThrottle
}

// Partitions lists the local replicas that are online, in a fixed order.
func (s *Set) Partitions() []*partition.Partition {
	return s.PartitionsWhere(func(*partition.Partition) bool { return true })
}

// PartitionsWhere is much cheaper than Partitions when it keeps few, since the order is most of the cost.
func (s *Set) PartitionsWhere(keep func(*partition.Partition) bool) []*partition.Partition {
	s.mu.RLock()
	list := online(s.local)
	s.mu.RUnlock()
	return inOrder(slices.DeleteFunc(list, func(p *partition.Partition) bool { return !keep(p) }))
}

// BrokerEpoch implements replication.Brokers.
func (s *Set) BrokerEpoch(id int32) (epoch int64, usable bool) {
	b := s.Newest().Broker(id)
	if b == nil {
		return metadata.NoEpoch, false
	}
	return b.Epoch, b.Active()
}

// Find returns this broker's replica of a partition, or the Kafka error for a request that needs it.
func (s *Set) Find(topic *metadata.Topic, index int32) (*partition.Partition, error) {
	id := metadata.PartitionID{TopicID: topic.ID, Index: index}
	s.mu.RLock()
	p, assigned := s.local[id]
	s.mu.RUnlock()
	switch {
	case p != nil:
		return p, nil
	case assigned:
		return nil, kerr.KafkaStorageError
	case s.Newest().Partition(id) != nil:
		return nil, kerr.NotLeaderForPartition
	}
	return nil, kerr.UnknownTopicOrPartition
}

// Stop ends every partition, sending their waiting requests to look for another leader.
func (s *Set) Stop() {
	s.changing.Lock()
	defer s.changing.Unlock()
	for _, p := range s.Partitions() {
		p.Stop(kerr.NotLeaderForPartition)
	}
}

func (s *Set) put(id metadata.PartitionID, p *partition.Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.local[id] = p
}

func online(partitions map[metadata.PartitionID]*partition.Partition) []*partition.Partition {
	list := slices.AppendSeq(make([]*partition.Partition, 0, len(partitions)), maps.Values(partitions))
	return slices.DeleteFunc(list, func(p *partition.Partition) bool { return p == nil })
}

// inOrder sorts partitions, so that a simulation replays exactly.
func inOrder(list []*partition.Partition) []*partition.Partition {
	slices.SortFunc(list, func(p, q *partition.Partition) int {
		a, b := p.ID(), q.ID()
		return cmp.Or(bytes.Compare(a.TopicID[:], b.TopicID[:]), cmp.Compare(a.Partition, b.Partition))
	})
	return list
}
