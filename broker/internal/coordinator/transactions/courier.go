package transactions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/rpc"
)

const (
	// maxLanes is how many requests of one kind may be on their way to one broker. A reply waits for replication, so
	// with one lane each parcel would wait for that twice.
	maxLanes = 4
	// maxQueued is how many parcels may wait for one broker's lanes.
	maxQueued = 10_000
	// A request is sent when it has this many parcels or about this many bytes, or nothing more waits.
	maxRequestParcels = 1000
	maxRequestBytes   = 1 << 20
	// exchangeTimeout ends only the wait for a broker that is silent without being fenced. Were it to end a wait for
	// replication, one stalled partition would fail every parcel of its request, again and again.
	exchangeTimeout = 2 * CommitTimeout
)

var errUnreachable = errors.New("it is not running, or has too many requests waiting")

// A parcel is one transaction's share of a request to another broker.
type parcel interface{ sizeBytes() int }

// exchange sends a request to the broker that a load of parcels is for.
type exchange func(kmsg.Request) (kmsg.Response, error)

// courier takes parcels to other brokers. A parcel leaves at once if a lane is free; otherwise it shares the next
// request with all that came meanwhile. There are goroutines only while parcels are under way.
type courier[P parcel] struct {
	*Coordinator
	// carry makes one request of the parcels and answers each of them.
	carry func([]P, exchange)

	mu     sync.Mutex
	routes map[int32]*route[P]
}

// route leads to one process of a broker.
type route[P parcel] struct {
	brokerID    int32
	brokerEpoch int64
	open        context.Context
	close       context.CancelFunc

	// Guarded by the courier's lock.
	queue []P
	lanes int
	idle  []*rpc.Client
}

func newCourier[P parcel](c *Coordinator, carry func([]P, exchange)) *courier[P] {
	return &courier[P]{Coordinator: c, carry: carry, routes: map[int32]*route[P]{}}
}

// post returns an error if the parcel will not be carried.
func (c *courier[P]) post(brokerID int32, p P) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.routeTo(brokerID)
	if r == nil || len(r.queue) >= maxQueued {
		return fmt.Errorf("broker %d: %w", brokerID, errUnreachable)
	}
	if r.lanes < maxLanes {
		if !c.spawn(func() { c.drain(r) }) {
			return c.closing.Err()
		}
		r.lanes++
	}
	r.queue = append(r.queue, p)
	return nil
}

func (c *courier[P]) routeTo(brokerID int32) *route[P] {
	r := c.routes[brokerID]
	if b := c.options.Image().Broker(brokerID); r == nil && b != nil && !b.Fenced {
		r = &route[P]{brokerID: brokerID, brokerEpoch: b.Epoch}
		r.open, r.close = context.WithCancel(c.closing)
		c.routes[brokerID] = r
	}
	return r
}

// dropStaleRoutes fails what is under way to a broker that is fenced, which may never close its connections.
func (c *courier[P]) dropStaleRoutes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, r := range c.routes {
		if b := c.options.Image().Broker(id); b == nil || b.Fenced || b.Epoch != r.brokerEpoch || r.open.Err() != nil {
			delete(c.routes, id)
			r.close()
			for _, client := range r.idle {
				client.Close()
			}
			r.idle = nil
		}
	}
}

func (c *courier[P]) drain(r *route[P]) {
	for parcels := c.take(r); parcels != nil; parcels = c.take(r) {
		c.carry(parcels, func(req kmsg.Request) (kmsg.Response, error) { return c.exchange(r, req) })
	}
}

// take returns the next request's parcels, or gives up the lane.
func (c *courier[P]) take(r *route[P]) []P {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(r.queue) == 0 {
		r.lanes--
		return nil
	}
	n, sizeBytes := 0, 0
	for ; n < min(len(r.queue), maxRequestParcels) && sizeBytes < maxRequestBytes; n++ {
		sizeBytes += r.queue[n].sizeBytes()
	}
	parcels := slices.Clone(r.queue[:n])
	r.queue = slices.Delete(r.queue, 0, n)
	return parcels
}

// exchange tries a new connection after an idle one, which the other side may have closed. Both kinds of request can
// be repeated.
func (c *courier[P]) exchange(r *route[P], req kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(r.open, exchangeTimeout)
	defer cancel()
	if client := c.takeIdle(r); client != nil {
		if resp, err := client.Do(ctx, req); err == nil {
			c.putIdle(r, client)
			return resp, nil
		}
	}
	client, err := c.options.Dial(ctx, r.brokerID)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(ctx, req)
	if err == nil {
		c.putIdle(r, client)
	}
	return resp, err
}

func (c *courier[P]) takeIdle(r *route[P]) (client *rpc.Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(r.idle) - 1; last >= 0 {
		client, r.idle = r.idle[last], r.idle[:last]
	}
	return client
}

func (c *courier[P]) putIdle(r *route[P], client *rpc.Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.open.Err() != nil {
		client.Close()
		return
	}
	r.idle = append(r.idle, client)
}

// encodedBytes is at least what partitions take in a request, with the fixed fields of their transaction.
func encodedBytes(partitions []txn.TopicPartition) int {
	const fixedBytes, partitionBytes = 32, 12
	sizeBytes := fixedBytes
	for _, tp := range partitions {
		sizeBytes += partitionBytes + len(tp.Topic)
	}
	return sizeBytes
}
