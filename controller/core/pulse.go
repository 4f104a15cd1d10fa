package core

import (
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const (
	// PulseInterval is how often the driver sends Pulses while it stores a Write.
	PulseInterval = 5 * TickInterval
	// maxPulsing tells a busy disk from one that hangs, whose voter has to make way.
	maxPulsing = 5 * time.Second
	// maxPulseDebt does the same for a leader whose syncs are slow one after another.
	maxPulseDebt = 3 * maxPulsing
	// freePulsing adds no debt, since a sync that short causes no election anyway.
	freePulsing = time.Second
)

// Pulses returns what may be sent although the last Step's Write, begun that long ago, is not durable yet. They
// keep a slow sync from causing an election, which on a disk that is flooded with records would only add syncs.
// Each call also shows that the controller runs, so its time counts against the brokers' sessions.
//
// They promise nothing that the Write holds: a leader stored its term before it asked for votes, a heartbeat
// without a commit index commits nothing, and the answer to one only shows that the follower runs.
func (c *Core) Pulses(storing time.Duration) (sends []Send) {
	if storing > maxPulsing {
		return nil
	}
	c.sessions.Age(min(PulseInterval, max(storing-maxStride, 0)), c.clock) // the next Step counts the start
	if c.leaderID == c.state.RaftID {
		if storing > freePulsing {
			c.pulsesPaidAt = min(max(c.pulsesPaidAt, c.clock)+PulseInterval, c.clock+maxPulseDebt+maxPulsing)
		}
		if c.pulsesPaidAt > c.clock+maxPulseDebt {
			return nil
		}
	}
	for _, to := range c.conf.GetVoters() {
		kind := pb.MsgHeartbeat
		if to == c.leaderID {
			kind = pb.MsgHeartbeatResp
		} else if c.leaderID != c.state.RaftID {
			continue
		}
		if p := c.peer(nodeOf(to)); p != nil {
			data, err := proto.Marshal(&pb.Message{
				Type: kind.Enum(), From: new(c.state.RaftID), To: new(to), Term: new(c.state.Term),
			})
			c.fail(err)
			sends = append(sends, Send{p.ID, c.requestTo(p, data)})
		}
	}
	return sends
}
