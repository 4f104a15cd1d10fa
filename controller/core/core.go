// Package core is one voter of the metadata quorum: raft, the committed and the proposed metadata, broker
// liveness and every decision, behind one Step. It is exported for the simulator and is not for use
// outside Klamm.
//
// It has no I/O, clock, randomness or goroutines, and one goroutine drives it. Equal inputs give equal
// outputs: raft draws election jitter from crypto/rand, but only a leader is ever ticked, so the jitter is
// never used. The driver makes an Output's Write durable before it acts on the rest or steps again, and
// meanwhile sends only Pulses.
package core

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.etcd.io/raft/v3"

	"github.com/klamm-mq/klamm/controller/internal/decide"
	"github.com/klamm-mq/klamm/controller/internal/liveness"
	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// TickInterval is how often the driver calls Step when there are no events.
	TickInterval = 50 * time.Millisecond
	// maxStride is the most that one Step adds to the core's clock. A longer gap means that the controller
	// was not running, or that the time jumped, and neither is a reason to suspect anyone else.
	maxStride = 3 * TickInterval
)

// Settings are the cluster's defaults for topics.
type Settings = decide.Settings

// Options configure a voter.
type Options struct {
	NodeID int32
	Voters []config.Voter // in order of id
	// ListenerName is the name under which DescribeQuorum lists the voters' addresses.
	ListenerName string
	// ClusterID is what the directory's meta.properties names, if anything. The voter then joins no other
	// cluster and founds none.
	ClusterID string

	Settings       Settings
	SessionTimeout time.Duration
	ReturnLeaders  bool  // auto.leader.rebalance.enable
	SnapshotBytes  int64 // of log between snapshots

	Authorizer        auth.Authorizer // for the callers of forwarded requests; nil if ACLs are off
	InitialScramUsers []metadata.ScramUser

	NewID  func() [16]byte // random; never the same twice, across restarts too
	Logger *slog.Logger
}

// An Event is a request that arrived on a connection or, without a Request, the end of that connection.
type Event struct {
	Conn    uint64 // numbered upwards from 1, in the order in which connections were first used
	Call    any    // returned in the Reply
	Request kmsg.Request
}

// Output is the work that a Step leaves to the driver.
type Output struct {
	Write   *Write // nil when nothing needs storing
	Sends   []Send
	Replies []Reply

	Elected []Elected
	Won     Vacancy // that this voter ended by winning an election; otherwise it has no Cause
}

// Send is a message for another voter. It may be lost, delayed or repeated, and has no reply.
type Send struct {
	To      int32
	Request *wire.PeerRequest
}

// Reply answers an Event. Every request but a wire.PeerRequest gets exactly one, in bounded time.
type Reply struct {
	Call     any
	Response kmsg.Response
	Commit   Commit
}

// Core is one voter.
type Core struct {
	o        Options
	voterIDs []int32
	err      error
	out      Output

	now      time.Time     // as supplied; only reported, never compared
	clock    time.Duration // how long the core has been running
	nextTick time.Duration
	// pulsesPaidAt is when the clock, which stands during a sync, has made up for the time that a leader pulsed.
	pulsesPaidAt time.Duration

	state   State
	unsaved unsaved
	peers   []*peer
	nonce   uint64 // while the store is empty
	helloAt time.Duration

	replica // its node is nil while the store is empty
	timers  electionTimers
	vacancy Vacancy
	lead    *leadership // nil unless this voter leads and has applied an entry of its term

	sessions  *liveness.Tracker
	probation liveness.Probation
	feeds     []parkedFeed
	resigning bool
	heir      *peer // to which leadership is being handed

	elections, uncleanElections int64
}

// New resumes a voter from what it had stored.
func New(o Options, stored Stored) (*Core, error) {
	c := &Core{o: o, state: stored.State, sessions: liveness.NewTracker(o.SessionTimeout)}
	c.committed = metadata.Empty()
	c.timers.noticeAt = firstNoticeAfter
	for _, v := range o.Voters {
		c.voterIDs = append(c.voterIDs, v.ID)
		if v.ID != o.NodeID {
			c.peers = append(c.peers, &peer{Voter: v})
		}
	}
	if err := c.checkIdentity(); err != nil {
		return nil, err
	}
	if c.state.RaftID == 0 {
		c.state.RaftID = newRaftID(o.NodeID, uint32(c.random()))
		c.unsaved.state = true
	}
	if stored.Snapshot == nil {
		c.nonce = c.random()
		return c, nil
	}
	if err := c.startRaft(stored.Snapshot, stored.Entries); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Core) checkIdentity() error {
	s := c.state
	switch founders := nodesOf(s.Founders); {
	case s.RaftID != 0 && nodeOf(s.RaftID) != c.o.NodeID:
		return fmt.Errorf("the store belongs to node %d, but node.id is %d; correct node.id or metadata.log.dir",
			nodeOf(s.RaftID), c.o.NodeID)
	case s.ClusterID == "" && c.o.ClusterID != "" && len(c.peers) == 0:
		return fmt.Errorf("the store is missing or empty, but meta.properties names cluster %q and there is "+
			"no other voter to copy from; restore the store from a backup", c.o.ClusterID)
	case s.ClusterID == "":
	case c.o.ClusterID != "" && c.o.ClusterID != s.ClusterID:
		return fmt.Errorf("the store belongs to cluster %q, but meta.properties names cluster %q; "+
			"restore the two from the same node", s.ClusterID, c.o.ClusterID)
	case !slices.Equal(founders, c.voterIDs):
		return fmt.Errorf("the cluster has the voters %v, but controller.quorum.voters lists %v; "+
			"a voter's address may change, the set of ids may not", founders, c.voterIDs)
	}
	return nil
}

// Step handles the events, and whatever has become due by now. Everything they change is one Write.
// After an error the voter must stop, and nothing of that Step may be stored or sent.
func (c *Core) Step(now time.Time, events ...Event) (Output, error) {
	if c.err != nil {
		return Output{}, c.err
	}
	if c.now.IsZero() {
		c.vacancy = Vacancy{now, "this voter started"}
	}
	ticks := c.advanceClock(now)
	for _, e := range events {
		c.handle(e)
	}
	if c.node == nil {
		c.tryFounding()
	}
	if c.node != nil {
		c.runRaft(ticks)
	}
	c.greetPeers()
	c.serveFeeds()
	c.logWaiting()
	if c.err != nil {
		return Output{}, c.err
	}
	out := c.out
	out.Write, out.Sends = c.takeWrite(), c.takeSends()
	c.out = Output{}
	if c.lead != nil {
		c.lead.proposedInStep = false
	}
	return out, nil
}

func (c *Core) advanceClock(now time.Time) (ticks int) {
	if !c.now.IsZero() {
		c.clock += min(max(now.Sub(c.now), 0), maxStride)
	}
	c.now = now
	for ; c.nextTick <= c.clock; c.nextTick += TickInterval {
		ticks++
	}
	return ticks
}

func (c *Core) handle(e Event) {
	switch req := e.Request.(type) {
	case nil:
		c.sessions.Closed(e.Conn, c.clock)
		c.peerClosed(e.Conn)
	case *wire.PeerRequest:
		c.receive(e.Conn, req)
	case *wire.FeedRequest:
		c.feeds = append(c.feeds, parkedFeed{e.Call, *req, c.clock + wire.FeedMaxWait})
	case *kmsg.BrokerHeartbeatRequest:
		c.reply(e.Call, c.heartbeat(e.Conn, req))
	case *kmsg.DescribeQuorumRequest:
		c.reply(e.Call, c.describeQuorum(req))
	case *kmsg.DescribeClusterRequest:
		c.reply(e.Call, c.describeCluster(req))
	default:
		c.decideRequest(e)
	}
}

func (c *Core) runRaft(ticks int) {
	c.drain()
	c.keepTime(ticks)
	c.drain()
	if ticks > 0 {
		c.watchBrokers()
	}
	if c.deciding() {
		c.returnLeaders()
		c.growInternalTopics()
		c.logLeaderless()
		c.replaceVoters()
	}
	c.handOver()
	c.drain()
	c.snapshotIfDue()
}

func (c *Core) reply(call any, response kmsg.Response) {
	c.out.Replies = append(c.out.Replies, Reply{Call: call, Response: response})
}

func (c *Core) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// random is never zero.
func (c *Core) random() uint64 {
	id := c.o.NewID()
	return max(binary.BigEndian.Uint64(id[:8])^binary.BigEndian.Uint64(id[8:]), 1)
}

// newUUID returns an id whose text does not start with a dash, which tools would take for an option.
func (c *Core) newUUID() [16]byte {
	for {
		if id := c.o.NewID(); wire.FormatUUID(id)[0] != '-' {
			return id
		}
	}
}

// Status is a voter's view of the quorum.
type Status struct {
	RaftID uint64
	// Voters are the raft ids that may vote, ascending. A voter that lost its store is whole again once
	// every voter lists its new RaftID.
	Voters []uint64
	Leader int32 // node id, or metadata.NoLeader
	Term   uint64
	// Image is the committed metadata. Its ClusterID is empty until the voter is part of a cluster.
	Image *metadata.Image
	// Elections counts the partition leaders that it has elected since New, with the unclean ones.
	Elections, UncleanElections int64
}

// Status describes the voter as of the last Step.
func (c *Core) Status() Status {
	s := Status{
		RaftID: c.state.RaftID, Voters: c.conf.GetVoters(),
		Leader: metadata.NoLeader, Term: c.state.Term, Image: c.committed,
		Elections: c.elections, UncleanElections: c.uncleanElections,
	}
	if c.leaderID != raft.None {
		s.Leader = nodeOf(c.leaderID)
	}
	return s
}
