// Package follower copies partitions from their leaders: one goroutine, connection and fetch session
// for each leading broker. What a reply means for a log is decided by the partition.
//
// Follow and Close are called from one goroutine at a time; ReadCommitted from any.
package follower

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/replication"
	"github.com/klamm-mq/klamm/broker/internal/tracing"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// replyTimeout is how long a leader may stay silent beyond the wait that a fetch asks for. A dead
// leader is replaced long before; this only renews a connection that lost its peer without a word.
const replyTimeout = 10 * time.Second

// Options are the broker's identity and its replica.fetch settings.
type Options struct {
	NodeID   int32
	Listener string // on which leaders are reached
	Security *rpc.ClientSecurity
	// Image returns the newest metadata, which holds this broker's registration.
	Image func() *metadata.Image

	PartitionMaxBytes int
	ResponseMaxBytes  int
	MaxWait           time.Duration
	MaxBackoff        time.Duration
	Throttle          *replication.Throttle
	Records           *tracing.Records // nil if tracing is off
	Logger            *slog.Logger
}

// Manager runs the fetchers.
type Manager struct {
	opts     Options
	fetchers map[int32]*fetcher

	closing context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewManager returns a Manager that follows nothing yet.
func NewManager(o Options) *Manager {
	m := &Manager{opts: o, fetchers: map[int32]*fetcher{}}
	m.closing, m.cancel = context.WithCancel(context.Background())
	return m
}

// Follow starts copying those of the partitions that another broker leads. Nothing needs to undo it:
// a fetcher drops a partition on finding that it has another role.
func (m *Manager) Follow(partitions []*partition.Partition) {
	byLeader := map[int32][]*partition.Partition{}
	for _, p := range partitions {
		if leader := p.State().Leader; leader != m.opts.NodeID && leader != metadata.NoLeader {
			byLeader[leader] = append(byLeader[leader], p)
		}
	}
	for leader, partitions := range byLeader {
		f := m.fetchers[leader]
		if f == nil {
			f = newFetcher(&m.opts, leader)
			m.fetchers[leader] = f
			m.running.Go(func() { f.run(m.closing) })
		}
		f.add(partitions)
	}
}

// Close stops the fetchers and waits for them.
func (m *Manager) Close() {
	m.cancel()
	m.running.Wait()
}

func (o *Options) dial(ctx context.Context, brokerID int32) (*rpc.Client, error) {
	b := o.Image().Broker(brokerID)
	if b == nil {
		return nil, fmt.Errorf("broker %d is not registered", brokerID)
	}
	endpoint, ok := b.Endpoint(o.Listener)
	if !ok {
		return nil, fmt.Errorf("broker %d has no listener %s; give every broker the same inter.broker.listener.name",
			brokerID, o.Listener)
	}
	return rpc.Dial(ctx, net.JoinHostPort(endpoint.Host, strconv.Itoa(int(endpoint.Port))), rpc.ClientOptions{
		ClientID: fmt.Sprintf("broker-%d", o.NodeID), Security: o.Security,
		// The first batch of a reply comes whole, whatever the limits.
		MaxResponseBytes: math.MaxInt32,
	})
}
