package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	helloInterval = 200 * time.Millisecond
	// peerFreshFor is how long a message counts as evidence of who a voter is.
	peerFreshFor = 2 * time.Second
)

// peer is another voter.
type peer struct {
	config.Voter
	conn    uint64 // the newest on which it has spoken
	closed  bool
	heardAt time.Duration
	last    wire.PeerRequest // its latest acceptable message, without the raft part

	foreignCluster string // set while it speaks for another cluster

	snapshotTo      uint64 // the raft id to which a snapshot is on its way
	snapshotExpires time.Duration

	greet  bool // send a message in this Step even without a raft part
	outbox [][]byte
}

func (c *Core) peer(nodeID int32) *peer {
	for _, p := range c.peers {
		if p.ID == nodeID {
			return p
		}
	}
	return nil
}

func (c *Core) heardLately(p *peer) bool { return p.last.From != 0 && c.clock-p.heardAt < peerFreshFor }

func (c *Core) receive(conn uint64, req *wire.PeerRequest) {
	p := c.peer(nodeOf(req.From))
	if reason := c.whyRefused(p, req); reason != "" {
		c.refusePeer(p, req, reason)
		return
	}
	previous := p.last
	p.conn, p.heardAt, p.last, p.foreignCluster = max(p.conn, conn), c.clock, *req, ""
	p.last.Raft, p.closed = nil, false
	switch {
	case c.node == nil:
		c.hearWhileEmpty(req, previous.From)
	case req.Nonce != 0:
		p.greet = true
	}
	for _, data := range req.Raft {
		if c.node != nil && c.err == nil && req.ClusterID == c.state.ClusterID {
			c.receiveRaft(req.From, data)
		}
	}
}

func (c *Core) clusterID() string {
	if c.state.ClusterID != "" {
		return c.state.ClusterID
	}
	return c.o.ClusterID
}

func (c *Core) whyRefused(p *peer, req *wire.PeerRequest) string {
	switch ours := c.clusterID(); {
	case ours != "" && req.ClusterID != "" && req.ClusterID != ours:
		return "it belongs to another cluster"
	case p == nil || !slices.Equal(req.VoterIDs, c.voterIDs):
		return "its controller.quorum.voters lists other ids"
	case req.To != c.o.NodeID:
		return "its controller.quorum.voters gives this address to another node"
	}
	return ""
}

// refusePeer tells the peer now and then, so that both logs show the mismatch. When most voters agree on
// another cluster, it is this voter's store that is out of place.
func (c *Core) refusePeer(p *peer, req *wire.PeerRequest, reason string) {
	if c.clock >= c.timers.refusalNoticeAt {
		c.timers.refusalNoticeAt = c.clock + noticeInterval
		c.o.Logger.Error("refusing a controller", "node", nodeOf(req.From), "reason", reason,
			"its_cluster", req.ClusterID, "our_cluster", c.clusterID(),
			"its_voters", req.VoterIDs, "our_voters", c.voterIDs)
	}
	if p == nil {
		return
	}
	if c.clock >= c.timers.refusalReplyAt || p.foreignCluster != req.ClusterID {
		c.timers.refusalReplyAt, p.greet = c.clock+time.Second, true
	}
	p.foreignCluster = req.ClusterID
	agreeing := 0
	for _, other := range c.peers {
		if other.foreignCluster == req.ClusterID {
			agreeing++
		}
	}
	ours := c.clusterID()
	if 2*agreeing > len(c.voterIDs) && ours != "" && req.ClusterID != "" && req.ClusterID != ours {
		c.fail(fmt.Errorf("this controller's data belongs to cluster %q, but most voters belong to cluster %q; "+
			"correct controller.quorum.voters or metadata.log.dir", ours, req.ClusterID))
	}
}

func (c *Core) receiveRaft(from uint64, data []byte) {
	m := new(pb.Message)
	// A message for another raft id was meant for a store that this node once had.
	if proto.Unmarshal(data, m) != nil || m.GetFrom() != from ||
		m.GetTo() != c.state.RaftID || !c.wellFormed(m) {
		return
	}
	if m.GetType() == pb.MsgHeartbeat && m.GetTerm() >= c.state.Term && m.GetCommit() > c.lastIndex() {
		c.fail(fmt.Errorf("the store ends at index %d, but this voter once confirmed index %d, so it is an old "+
			"copy; move the store aside and restart, and the voter will copy the others",
			c.lastIndex(), m.GetCommit()))
		return
	}
	c.fail(guardRaft(func() error {
		if err := c.node.Step(m); !errors.Is(err, raft.ErrStepPeerNotFound) {
			return err
		}
		return nil
	}))
	c.drain()
	fromLeader := m.GetType() == pb.MsgApp || m.GetType() == pb.MsgHeartbeat || m.GetType() == pb.MsgSnap
	if fromLeader && from == c.leaderID && m.GetTerm() == c.state.Term {
		c.heardLeader()
	}
}

// wellFormed admits only what voters send each other, in a shape that raft takes for granted.
func (c *Core) wellFormed(m *pb.Message) bool {
	if m.GetTerm() == 0 {
		return false // raft would take it for a local command
	}
	switch m.GetType() {
	case pb.MsgApp:
		for i, entry := range m.GetEntries() {
			if entry.GetIndex() != m.GetIndex()+1+uint64(i) || entry.GetTerm() > m.GetTerm() {
				return false
			}
		}
		return true
	case pb.MsgAppResp:
		return m.GetIndex() <= c.lastIndex() || m.GetTerm() != c.state.Term
	case pb.MsgHeartbeat, pb.MsgHeartbeatResp:
		return len(m.GetContext()) == 0
	case pb.MsgSnap, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgVote, pb.MsgVoteResp, pb.MsgTimeoutNow:
		return true
	}
	return false
}

func (c *Core) sendRaft(m *pb.Message) {
	p := c.peer(nodeOf(m.GetTo()))
	if p == nil {
		return // a store that this node once had
	}
	data, err := proto.Marshal(m)
	c.fail(err)
	p.outbox = append(p.outbox, data)
	if m.GetType() == pb.MsgSnap {
		p.snapshotTo, p.snapshotExpires = m.GetTo(), c.clock+TransferTime(len(data))
	}
}

// TransferTime is how long a message to a peer may take before it counts as lost.
func TransferTime(sizeBytes int) time.Duration {
	const slowestBytesPerSecond = 1 << 20
	return time.Duration(2+sizeBytes/slowestBytesPerSecond) * time.Second
}

// greetPeers keeps announcing a voter that raft would leave silent, because it cannot vote yet.
func (c *Core) greetPeers() {
	if c.clock < c.helloAt || slices.Contains(c.conf.GetVoters(), c.state.RaftID) {
		return
	}
	c.helloAt = c.clock + helloInterval
	for _, p := range c.peers {
		p.greet = true
	}
}

func (c *Core) takeSends() []Send {
	var sends []Send
	for _, p := range c.peers {
		if !p.greet && len(p.outbox) == 0 {
			continue
		}
		req := c.requestTo(p, p.outbox...)
		if c.node == nil {
			req.Nonce, req.View = c.nonce, c.view()
		} else if p.last.Nonce != 0 {
			req.Echo, req.Founders = p.last.Nonce, c.state.Founders
		}
		sends = append(sends, Send{p.ID, req})
		p.greet, p.outbox = false, nil
	}
	return sends
}

func (c *Core) requestTo(p *peer, messages ...[]byte) *wire.PeerRequest {
	return &wire.PeerRequest{
		From: c.state.RaftID, To: p.ID, VoterIDs: c.voterIDs, ClusterID: c.clusterID(), Raft: messages,
	}
}
