// Package ask sends a cluster requests that are safe to repeat, each with a time limit, so that a dead or frozen
// broker costs one short wait. A Conn may be used from any goroutine.
package ask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/client/internal/refusal"
)

// Timeout bounds one question.
const Timeout = 5 * time.Second

// ErrUnreachable means that no broker answers at all.
var ErrUnreachable = errors.New("no broker answers")

// Conn is a client of one cluster.
type Conn struct {
	Client *kgo.Client
	Admin  *kadm.Client

	seeds    []string
	options  []kgo.Opt
	refusals *refusal.Watch
	// via gets every question that any broker can answer, until it fails. Brokers learn of changes at different
	// times, and the answers of a single one never go back in time.
	via atomic.Pointer[kgo.Broker]
}

// New returns a Conn that connects when it is first used.
func New(bootstrap []string, options ...kgo.Opt) (*Conn, error) {
	c := &Conn{seeds: bootstrap, options: options, refusals: new(refusal.Watch)}
	client, err := c.NewClient(kgo.WithHooks(c.refusals))
	if err != nil {
		return nil, err
	}
	c.Client, c.Admin = client, kadm.NewClient(client)
	return c, nil
}

// NewClient returns another client of the same cluster.
func (c *Conn) NewClient(more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(c.options, more, []kgo.Opt{kgo.SeedBrokers(c.seeds...)})...)
}

// Request asks any broker.
func (c *Conn) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	var failure error
	failed := c.via.Load()
	if failed != nil {
		resp, err := attempt(ctx, failed, req)
		if err == nil || ctx.Err() != nil || Unsupported(err) {
			return resp, err
		}
		failure = err
	}
	var via *kgo.Broker
	err := c.refusals.Guard(ctx, func(context.Context) (err error) {
		via, err = c.choose(ctx) // One broker's refusal should not stop the others from answering.
		return err
	})
	c.via.Store(via)
	if err != nil {
		return nil, err
	} else if errors.Is(failure, context.DeadlineExceeded) && req.Key() != kmsg.Metadata.Int16() {
		return nil, failure // Whatever the broker waited for, such as a controller, another would wait for too.
	}
	return attempt(ctx, via, req)
}

// choose returns the first of the known brokers to answer.
func (c *Conn) choose(ctx context.Context) (*kgo.Broker, error) {
	type result struct {
		index int
		err   error
	}
	brokers := slices.Concat(c.Client.SeedBrokers(), c.Client.DiscoveredBrokers())
	results := make(chan result, len(brokers))
	for i, broker := range brokers {
		go func() {
			_, err := attempt(ctx, broker, noTopics())
			results <- result{i, err}
		}()
	}
	reasons := make([]string, len(c.seeds))
	for range brokers {
		r := <-results
		if r.err == nil {
			return brokers[r.index], nil
		}
		if r.index < len(reasons) {
			reasons[r.index] = fmt.Sprintf("%s (%s)", c.seeds[r.index], Explain(r.err))
		}
	}
	return nil, fmt.Errorf("%w at %s", ErrUnreachable, strings.Join(reasons, ", "))
}

func noTopics() *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
}

// attempt outlasts its caller's cancellation, which would close a connection that other requests are using.
func attempt(ctx context.Context, broker *kgo.Broker, req kmsg.Request) (kmsg.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer cancel()
	return broker.Request(ctx, req)
}

// Broker returns a way to ask one broker.
func (c *Conn) Broker(id int32) kmsg.Requestor { return direct{c, id} }

type direct struct {
	conn *Conn
	id   int32
}

func (d direct) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	broker := d.conn.Client.Broker(int(d.id))
	resp, err := attempt(ctx, broker, req)
	if err == nil || errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
		return resp, err
	}
	// The broker may have restarted since the connection was made, perhaps at another address.
	d.conn.Client.ForceMetadataRefresh()
	return attempt(ctx, broker, req)
}
