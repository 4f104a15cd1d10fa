package follower

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
)

const (
	// minBackoff is short because the usual cause is a leader that has not yet heard of its election.
	minBackoff      = 2 * time.Millisecond
	warningInterval = 10 * time.Second
	// diskPoll is how long a fetch may stay parked while the leader waits to hear of a sync or a new log start.
	diskPoll = 10 * time.Millisecond
	// flushPatience is how long one partition's sync may hold up the fetches of the others.
	flushPatience = 20 * time.Millisecond
	// contextLife is how long exchanges begin under one context, since making one for each is dear.
	contextLife = 100 * time.Millisecond
)

// fetcher copies from one leader.
type fetcher struct {
	opts     *Options
	leaderID int32
	signal   chan struct{} // something was added, or a sync has finished

	mu        sync.Mutex
	added     []*partition.Partition
	interrupt context.CancelFunc // ends the exchange under way

	// The rest belongs to the fetcher's goroutine.
	client  *rpc.Client
	session session
	request kmsg.FetchRequest // the last one, whose lists the next reuses
	named   int               // its partitions, at most
	copies  map[metadata.PartitionID]*copying
	// pending are the copies that the next request must look at: those that moved, failed or are new,
	// and those that are throttled or about to move their start.
	pending []*copying
	backoff time.Duration
	warning rate.Sometimes
}

// copying is one partition of a fetcher.
type copying struct {
	*partition.Partition
	id      metadata.PartitionID
	pending bool
	watch   partition.Watch

	inSession   bool
	position    partition.Position // as the session has it, like maxBytes
	maxBytes    int
	throttled   bool
	leaderStart int64

	backoff       time.Duration
	retryAt       time.Time
	flushingSince time.Time // zero unless it waits for a sync
}

func newFetcher(opts *Options, leaderID int32) *fetcher {
	return &fetcher{
		opts: opts, leaderID: leaderID, signal: make(chan struct{}, 1), interrupt: func() {},
		copies: map[metadata.PartitionID]*copying{}, warning: rate.Sometimes{Interval: warningInterval},
	}
}

// add interrupts a fetch that is parked at the leader: until the new partitions are fetched, nothing
// written to them can commit.
func (f *fetcher) add(partitions []*partition.Partition) {
	f.mu.Lock()
	f.added = append(f.added, partitions...)
	f.interrupt()
	f.mu.Unlock()
	f.Wake()
}

// Wake ends a pause.
func (f *fetcher) Wake() {
	select {
	case f.signal <- struct{}{}:
	default:
	}
}

func (f *fetcher) run(closing context.Context) {
	defer f.disconnect()
	for closing.Err() == nil {
		ctx, cancel := context.WithTimeout(closing, contextLife+f.opts.MaxWait+replyTimeout)
		f.takeAdded(cancel)
		var pause time.Duration
		for began := time.Now(); pause == 0 && ctx.Err() == nil && time.Since(began) < contextLife; {
			pause = f.step(ctx)
		}
		cancel()
		if pause > 0 {
			select {
			case <-closing.Done():
			case <-f.signal:
			case <-time.After(pause):
			}
		}
	}
}

func (f *fetcher) takeAdded(interrupt context.CancelFunc) {
	f.mu.Lock()
	added := f.added
	f.added, f.interrupt = nil, interrupt
	f.mu.Unlock()
	for _, p := range added {
		id := metadata.PartitionID{TopicID: p.ID().TopicID, Index: p.ID().Partition}
		c := f.copies[id]
		if c != nil && c.Partition != p { // the replica was removed and added again
			f.drop(c)
			c = nil
		}
		if c == nil {
			c = &copying{Partition: p, id: id, watch: partition.Watch{Waker: f}}
			f.copies[id] = c
		}
		c.backoff, c.retryAt, c.leaderStart, f.backoff = 0, time.Time{}, 0, 0
		f.revisit(c)
	}
}

// step makes one exchange with the leader, or says how long to pause first.
func (f *fetcher) step(ctx context.Context) (pause time.Duration) {
	req, pause := f.nextRequest(time.Now())
	if req == nil {
		return pause
	}
	err := f.exchange(ctx, req)
	if err == nil {
		f.backoff = 0
		return 0
	}
	f.disconnect()
	f.restartSession()
	if errors.Is(ctx.Err(), context.Canceled) {
		return 0
	}
	f.backoff = f.nextBackoff(f.backoff)
	if f.backoff >= f.opts.MaxBackoff {
		f.warning.Do(func() { f.opts.Logger.Warn("cannot fetch from a leader", "leader", f.leaderID, "cause", err) })
	}
	return f.backoff
}

func (f *fetcher) exchange(ctx context.Context, req *kmsg.FetchRequest) (err error) {
	if f.client == nil {
		if f.client, err = f.opts.dial(ctx, f.leaderID); err != nil {
			return err
		}
	}
	return f.client.Borrow(ctx, req, func(resp kmsg.Response) error {
		fetched, _ := resp.(*kmsg.FetchResponse) // the request's ResponseKind
		return f.receive(fetched, time.Now())
	})
}

func (f *fetcher) disconnect() {
	if f.client != nil {
		f.client.Close()
		f.client = nil
	}
}

// drop forgets a copy. If it is pending, the next request passes over it.
func (f *fetcher) drop(c *copying) {
	f.session.leave(c)
	c.Unwatch(&c.watch)
	if f.copies[c.id] == c {
		delete(f.copies, c.id)
	}
}

func (f *fetcher) revisit(c *copying) {
	if !c.pending {
		c.pending = true
		f.pending = append(f.pending, c)
	}
}

func (f *fetcher) nextBackoff(last time.Duration) time.Duration {
	return max(min(2*last, f.opts.MaxBackoff), minBackoff)
}
