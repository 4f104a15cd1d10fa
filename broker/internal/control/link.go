package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// link is the goroutine behind a lane, from its first call until it is hung up.
type link struct {
	calls  chan Call // the machine starts no call before the last is answered, so one slot is enough
	hangUp context.CancelFunc
}

func (c *Client) perform(out Output) {
	for _, lane := range out.Hangups {
		if l := c.links[lane]; l != nil {
			l.hangUp()
			delete(c.links, lane)
		}
	}
	for _, call := range out.Calls {
		if c.links[call.Lane] == nil {
			c.links[call.Lane] = c.startLink(call.Lane)
		}
		c.links[call.Lane].calls <- call
	}
}

func (c *Client) startLink(lane Lane) *link {
	o := &c.machine.o
	at := slices.IndexFunc(o.Voters, func(v config.Voter) bool { return v.ID == lane.Voter })
	conn := &connection{addr: o.Voters[at].Addr, options: rpc.ClientOptions{
		ClientID: fmt.Sprintf("broker-%d", o.NodeID), MaxResponseBytes: wire.MaxPrivateFrameBytes, Security: o.Security,
	}}
	ctx, cancel := context.WithCancel(c.ctx)
	l := &link{calls: make(chan Call, 1), hangUp: cancel}
	c.wg.Go(func() {
		defer conn.close()
		for {
			select {
			case <-ctx.Done():
				return
			case call := <-l.calls:
				resp, err := conn.do(ctx, call.Request)
				c.post(func() { c.machine.Answer(time.Now(), call, resp, err) })
			}
		}
	})
	return l
}

// connection dials when it has to.
type connection struct {
	addr    string
	options rpc.ClientOptions
	client  *rpc.Client
}

func (c *connection) do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if c.client == nil {
		client, err := rpc.Dial(ctx, c.addr, c.options)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnsent, err)
		}
		c.client = client
	}
	resp, err := c.client.Do(ctx, req)
	if err != nil {
		c.close()
		return nil, err
	}
	return resp, nil
}

func (c *connection) close() {
	if c.client != nil {
		c.client.Close()
		c.client = nil
	}
}
