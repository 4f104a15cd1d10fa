package control

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/telemetry"
)

var errClosed = fmt.Errorf("%w: the broker is stopping", kerr.RequestTimedOut)

// Client drives a Machine over real connections. One goroutine owns the machine, another calls the Host,
// and each lane has its own, so neither a slow broker nor a slow voter holds up a heartbeat.
type Client struct {
	ctx    context.Context // ends on Close, and on failure with that as its cause
	cancel context.CancelCauseFunc
	wg     sync.WaitGroup

	machine *Machine
	work    mailbox // runs on the machine's goroutine
	links   map[Lane]*link
	host    hostRunner

	markerEpoch atomic.Int64
	failed      chan error
	ready       chan struct{}
	stopped     chan struct{}
	stopErr     error // set before stopped closes

	producerIDs chan producerIDBlock // holds the one block; taking it is the lock
}

type producerIDBlock struct{ next, end int64 }

// Start begins to look for the quorum, and returns at once.
func Start(o Options, h Host) *Client {
	var incarnation [16]byte
	rand.Read(incarnation[:])
	c := &Client{
		machine: NewMachine(o, incarnation), work: newMailbox(), links: map[Lane]*link{},
		host:   hostRunner{Host: h, work: newMailbox(), applied: metadata.Empty()},
		failed: make(chan error, 1), ready: make(chan struct{}), stopped: make(chan struct{}),
		producerIDs: make(chan producerIDBlock, 1),
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.markerEpoch.Store(o.PreviousEpoch)
	c.producerIDs <- producerIDBlock{}
	c.wg.Go(c.run)
	c.wg.Go(c.runHost)
	return c
}

func (c *Client) run() {
	ready := sync.OnceFunc(func() { close(c.ready) })
	stopped := sync.OnceFunc(func() {
		_, c.stopErr = c.machine.Stopped()
		close(c.stopped)
	})
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-timer.C:
		case <-c.work.filled:
		}
		c.work.drain()
		out := c.machine.Step(time.Now())
		c.markerEpoch.Store(c.machine.MarkerEpoch())
		if err := c.machine.Err(); err != nil {
			c.failed <- err
			c.cancel(err)
			return
		}
		c.perform(out)
		c.offerImage()
		if c.machine.Ready() {
			ready()
		}
		if over, _ := c.machine.Stopped(); over {
			stopped()
		}
		timer.Reset(time.Until(out.Wake))
	}
}

// WaitReady returns once the broker has applied an image in which it is unfenced, or with the failure.
func (c *Client) WaitReady(ctx context.Context) error {
	select {
	case <-c.ready:
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Failed delivers the reason, at most once, when the broker can no longer be part of the cluster.
func (c *Client) Failed() <-chan error { return c.failed }

// Forward has the quorum's leader answer an admin request, and returns after the Host has applied the
// effect. The error wraps a *kerr.Error, which is retriable unless the controller cannot read the request
// or denies it. Without a principal the request is the broker's own.
func (c *Client) Forward(
	ctx context.Context, principal string, from netip.Addr, req kmsg.Request,
) (kmsg.Response, error) {
	return await(ctx, c, func(done func(kmsg.Response, error)) {
		envelope := envelop(principal, req)
		envelope.ClientHostAddress = from.AsSlice()
		telemetry.Propagate(ctx, &envelope.UnknownTags)
		c.machine.forward(time.Now(), envelope, req, done)
	})
}

// NextProducerID returns an id that is unique in the cluster. The error wraps a retriable *kerr.Error.
func (c *Client) NextProducerID(ctx context.Context) (int64, error) {
	var block producerIDBlock
	select {
	case block = <-c.producerIDs:
	case <-ctx.Done():
		return -1, unclear(ctx.Err())
	}
	defer func() { c.producerIDs <- block }()
	if block.next == block.end {
		var err error
		block, err = await(ctx, c, func(done func(producerIDBlock, error)) {
			c.machine.AllocateProducerIDs(time.Now(), func(first int64, count int32, err error) {
				done(producerIDBlock{first, first + int64(count)}, err)
			})
		})
		if err != nil {
			return -1, fmt.Errorf("%w: no producer ids: %w", kerr.CoordinatorLoadInProgress, err)
		}
	}
	block.next++
	return block.next - 1, nil
}

// await runs start on the machine's goroutine and waits for what it passes to done.
func await[T any](ctx context.Context, c *Client, start func(done func(T, error))) (T, error) {
	type result struct {
		value T
		err   error
	}
	results := make(chan result, 1)
	c.post(func() { start(func(value T, err error) { results <- result{value, err} }) })
	var none T
	select {
	case r := <-results:
		return r.value, r.err
	case <-ctx.Done():
		return none, unclear(ctx.Err())
	case <-c.ctx.Done():
		return none, errClosed
	}
}

// AlterISR makes one attempt at a proposal, as Machine.AlterISR describes. It never blocks. done runs on
// the goroutine that calls the Host, unless the client closes first.
func (c *Client) AlterISR(p ISRProposal, done func(error)) {
	c.post(func() {
		c.machine.AlterISR(time.Now(), p, func(err error) { c.host.work.put(func() { done(err) }) })
	})
}

// ReportOffline names replicas that are lost with their directory. It never blocks.
func (c *Client) ReportOffline(ids []metadata.PartitionID) {
	c.post(func() { c.machine.ReportOffline(ids) })
}

// Shutdown returns once the broker's leaderships are handed over and the Host has applied that, or with an
// error when no quorum answers. Either way it returns the epoch for the clean-shutdown marker.
func (c *Client) Shutdown(ctx context.Context) (brokerEpoch int64, err error) {
	c.post(c.machine.Shutdown)
	select {
	case <-c.stopped:
		err = c.stopErr
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.ctx.Done():
		err = context.Cause(c.ctx)
	}
	return c.MarkerEpoch(), err
}

// MarkerEpoch is the epoch for the clean-shutdown marker. It may be read after Close.
func (c *Client) MarkerEpoch() int64 { return c.markerEpoch.Load() }

// Close ends the connections, and waits for a call to the Host that is under way.
func (c *Client) Close() {
	c.cancel(errClosed)
	c.wg.Wait()
}

func (c *Client) post(work func()) {
	if c.ctx.Err() == nil {
		c.work.put(work)
	}
}

// mailbox hands work to one goroutine without blocking the sender. The senders bound its length: a caller
// waits for its answer, a lane has one call, and a partition has one proposal at a time.
type mailbox struct {
	mu     sync.Mutex
	queue  []func()
	filled chan struct{}
}

func newMailbox() mailbox { return mailbox{filled: make(chan struct{}, 1)} }

func (b *mailbox) put(work func()) {
	b.mu.Lock()
	b.queue = append(b.queue, work)
	b.mu.Unlock()
	select {
	case b.filled <- struct{}{}:
	default:
	}
}

func (b *mailbox) drain() {
	b.mu.Lock()
	queue := b.queue
	b.queue = nil
	b.mu.Unlock()
	for _, work := range queue {
		work()
	}
}
