package api

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/klamm-mq/klamm/controller/core"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// Beyond either limit, messages for a voter are dropped. The core repeats what still matters.
const (
	maxQueuedMessages = 1024
	maxQueuedBytes    = 64 << 20
)

// maxMergedBytes keeps a backlog from becoming a request so long in transit that the sender seems silent.
const maxMergedBytes = 1 << 20

// Peers holds a connection to each other voter.
type Peers struct {
	links  map[int32]*link
	cancel context.CancelFunc
	wg     sync.WaitGroup
}

type link struct {
	config.Voter
	log         *slog.Logger
	options     rpc.ClientOptions
	queue       chan *wire.PeerRequest
	queuedBytes atomic.Int64

	client *rpc.Client
	down   bool
}

// NewPeers starts a sender for each voter but self. It dials when there is something to send.
func NewPeers(self int32, voters []config.Voter, security *rpc.ClientSecurity, log *slog.Logger) *Peers {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Peers{links: map[int32]*link{}, cancel: cancel}
	for _, v := range voters {
		if v.ID == self {
			continue
		}
		l := &link{
			Voter: v, log: log, queue: make(chan *wire.PeerRequest, maxQueuedMessages),
			options: rpc.ClientOptions{
				ClientID: fmt.Sprintf("controller-%d", self), MaxResponseBytes: 1 << 20, Security: security,
			},
		}
		p.links[v.ID] = l
		p.wg.Go(func() { l.run(ctx) })
	}
	return p
}

// Send queues a message.
func (p *Peers) Send(s core.Send) {
	l := p.links[s.To]
	if l.queuedBytes.Load() >= maxQueuedBytes {
		return
	}
	select {
	case l.queue <- s.Request:
		l.queuedBytes.Add(int64(sizeBytes(s.Request)))
	default:
	}
}

// Close drops what is queued and closes the connections.
func (p *Peers) Close() {
	p.cancel()
	p.wg.Wait()
}

func sizeBytes(req *wire.PeerRequest) (size int) {
	for _, message := range req.Raft {
		size += len(message)
	}
	return size
}

func (l *link) run(ctx context.Context) {
	defer l.hangUp()
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-l.queue:
			var err error
			for _, req := range l.takeBacklog(first) {
				if err = l.deliver(ctx, req); err != nil {
					break
				}
			}
			if ctx.Err() == nil {
				l.note(err)
			}
		}
	}
}

// takeBacklog merges what is queued into as few requests as it can. Each costs a round trip, and the core
// makes one every few ticks, so sending them one by one would fall ever further behind on a slow link.
func (l *link) takeBacklog(first *wire.PeerRequest) []*wire.PeerRequest {
	requests, lastBytes := []*wire.PeerRequest{first}, sizeBytes(first)
	l.queuedBytes.Add(-int64(lastBytes))
	for range len(l.queue) {
		last, next := requests[len(requests)-1], <-l.queue
		nextBytes := sizeBytes(next)
		l.queuedBytes.Add(-int64(nextBytes))
		if lastBytes += nextBytes; lastBytes <= maxMergedBytes && sameSender(*last, *next) {
			last.Raft = append(last.Raft, next.Raft...)
		} else {
			requests, lastBytes = append(requests, next), nextBytes
		}
	}
	return requests
}

// sameSender reports whether two requests say the same apart from their raft messages.
func sameSender(a, b wire.PeerRequest) bool {
	a.Raft, b.Raft = nil, nil
	return bytes.Equal(a.AppendTo(nil), b.AppendTo(nil))
}

// deliver tries a new connection when an old one fails: it may have been idle since the voter restarted,
// and the first message on it is often the one that an election waits for.
func (l *link) deliver(ctx context.Context, req *wire.PeerRequest) (err error) {
	ctx, cancel := context.WithTimeout(ctx, core.TransferTime(sizeBytes(req)))
	defer cancel()
	if l.client != nil {
		if _, err = l.client.Do(ctx, req); err == nil {
			return nil
		}
		l.hangUp()
	}
	if l.client, err = rpc.Dial(ctx, l.Addr, l.options); err == nil {
		_, err = l.client.Do(ctx, req)
	}
	return err
}

// note logs changes only. After a failure it drops the backlog, which is stale by now.
func (l *link) note(err error) {
	switch {
	case err == nil && l.down:
		l.log.Info("reached a voter", "node", l.ID, "address", l.Addr)
	case err != nil && !l.down:
		l.log.Info("cannot reach a voter; retrying", "node", l.ID, "address", l.Addr, "cause", err)
	}
	if l.down = err != nil; l.down {
		l.hangUp()
		for len(l.queue) > 1 {
			l.queuedBytes.Add(-int64(sizeBytes(<-l.queue)))
		}
	}
}

func (l *link) hangUp() {
	if l.client != nil {
		l.client.Close()
		l.client = nil
	}
}
