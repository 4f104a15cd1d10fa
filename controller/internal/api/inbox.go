// Package api connects a voter's core to sockets. An Inbox turns what arrives on the controller listener
// into events, and Peers carries the core's messages to the other voters. Both are safe for concurrent
// use, neither ever blocks the core, and neither decides anything.
package api

import (
	"bytes"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/controller/core"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	maxQueuedEvents = 1 << 16
	// maxRequestBytes leaves room for the largest admin request of a client, and the envelope around it.
	maxRequestBytes = 16 << 20
)

var errOverloaded = errors.New("the controller has too many requests queued")

// Inbox queues events for the goroutine that steps the core. The Call of each is an *rpc.Call.
type Inbox struct {
	filled   chan struct{}
	watchers sync.WaitGroup

	mu       sync.Mutex
	events   []core.Event
	conns    map[*rpc.Session]uint64
	lastConn uint64
}

// NewInbox returns an empty inbox.
func NewInbox() *Inbox {
	return &Inbox{filled: make(chan struct{}, 1), conns: map[*rpc.Session]uint64{}}
}

// Table lists what the controller listener serves. limitBytes caps every request but those of voters,
// which must be able to carry a snapshot.
func (in *Inbox) Table(limitBytes int, gate Gate) *rpc.Table {
	apis := []rpc.API{{
		New:      func() kmsg.Request { return new(wire.PeerRequest) },
		MaxBytes: wire.MaxPrivateFrameBytes, Bulk: true, Handle: in.handlePeer,
	}}
	for _, api := range []rpc.API{
		{New: kmsg.BrokerRegistration.Request, MinVersion: 3, MaxVersion: 4},
		{New: kmsg.BrokerHeartbeat.Request},
		{New: kmsg.AlterPartition.Request, MinVersion: 3, MaxVersion: 3},
		{New: kmsg.AllocateProducerIDs.Request},
		{New: kmsg.Envelope.Request},
		{New: kmsg.DescribeQuorum.Request, MaxVersion: 2},
		{New: kmsg.DescribeCluster.Request, MaxVersion: 2},
		{New: func() kmsg.Request { return new(wire.FeedRequest) }},
		{New: func() kmsg.Request { return new(wire.ReplicaReportRequest) }},
	} {
		api.MaxBytes, api.Handle = min(maxRequestBytes, limitBytes), in.handle
		apis = append(apis, api)
	}
	for i, api := range apis {
		apis[i].Handle = gate.guard(api.New().Key(), api.Handle)
	}
	return rpc.NewTable(apis...)
}

func (in *Inbox) handle(call *rpc.Call) {
	in.admit(call, core.Event{Call: call, Request: call.Request})
}

// handlePeer acknowledges at once, so that a voter's next message never waits for this one's sync.
func (in *Inbox) handlePeer(call *rpc.Call) {
	req := call.Request.(*wire.PeerRequest)
	for i, message := range req.Raft {
		req.Raft[i] = bytes.Clone(message)
	}
	if in.admit(call, core.Event{Request: req}) {
		call.Reply(new(wire.PeerResponse))
	}
}

// admit queues the event, or else ends the call. It drops what is read after its connection has ended, so
// the end is always a connection's last event, and a dead broker's heartbeat does not revive it.
func (in *Inbox) admit(call *rpc.Call, e core.Event) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	select {
	case <-call.Session.Done():
		call.NoReply()
		return false
	default:
	}
	if len(in.events) >= maxQueuedEvents {
		call.Disconnect(errOverloaded)
		return false
	}
	session := call.Session
	if in.conns[session] == 0 {
		in.lastConn++
		in.conns[session] = in.lastConn
		in.watchers.Go(func() { in.watch(session) })
	}
	e.Conn = in.conns[session]
	in.push(e)
	return true
}

func (in *Inbox) watch(session *rpc.Session) {
	<-session.Done()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.push(core.Event{Conn: in.conns[session]})
	delete(in.conns, session)
}

func (in *Inbox) push(e core.Event) {
	in.events = append(in.events, e)
	select {
	case in.filled <- struct{}{}:
	default:
	}
}

// Filled is signalled when there is something to Take.
func (in *Inbox) Filled() <-chan struct{} { return in.filled }

// Take returns all that has arrived. What arrives during one sync shares the next.
func (in *Inbox) Take() []core.Event {
	in.mu.Lock()
	defer in.mu.Unlock()
	events := in.events
	in.events = nil
	return events
}

// Wait returns when every connection has ended. Call it after closing the servers.
func (in *Inbox) Wait() { in.watchers.Wait() }

// Answer sends a reply of the core to where its event came from.
func Answer(r core.Reply) { r.Call.(*rpc.Call).Reply(r.Response) }
