package core

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/controller/internal/decide"
	"github.com/klamm-mq/klamm/controller/internal/liveness"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// proofOfLifeAfter is how long after a newcomer first asks for an id a heartbeat of its holder must
	// arrive to prove that both are running. An earlier one may have been sent before the holder died.
	proofOfLifeAfter = 2 * time.Second
	maxContests      = 1024
)

// brokerProgress is how far a broker has followed the metadata.
type brokerProgress struct {
	appliedIndex int64
	// fencedAt must be applied before the broker is unfenced. A broker that can be heard but cannot hear
	// never gets there, so it does not flap.
	fencedAt uint64
}

func (l *leadership) progress(id int32) *brokerProgress {
	if l.brokers[id] == nil {
		l.brokers[id] = &brokerProgress{fencedAt: l.startIndex}
	}
	return l.brokers[id]
}

// newestImage is the proposed image on the leader, and the committed one elsewhere.
func (c *Core) newestImage() *metadata.Image {
	if c.lead != nil {
		return c.lead.proposed
	}
	return c.committed
}

func (c *Core) register(e Event, req *kmsg.BrokerRegistrationRequest) {
	holder := c.lead.proposed.Broker(req.BrokerID)
	inUse, known := c.idInUse(holder, req)
	if !known {
		c.refuse(e, kerr.RequestTimedOut)
		return
	}
	decision, response := c.cluster().Register(req, metadata.BrokerSettings{
		MinISR:               int32(min(wire.TagMinISR.Get(&req.UnknownTags), 1<<15)),
		UncleanElection:      wire.TagUncleanElection.Get(&req.UnknownTags) == 1,
		OffsetsReplicas:      int16(min(wire.TagOffsetsReplicas.Get(&req.UnknownTags), math.MaxInt16)),
		TransactionsReplicas: int16(min(wire.TagTransactionsReplicas.Get(&req.UnknownTags), math.MaxInt16)),
	}, inUse)
	id, epoch := req.BrokerID, response.BrokerEpoch
	c.propose(decision)
	c.replyOnCommit(e, response)
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		c.o.Logger.Warn("refused to register a broker", "broker", id, "cause", err)
		return
	}
	c.sessions.Track(id, epoch, c.clock)
	c.sessions.Heard(id, epoch, e.Conn, c.clock)
	if holder != nil && holder.Epoch == epoch {
		return
	}
	if holder.Active() {
		c.probation.Failed(id, c.clock)
	}
	c.lead.progress(id).fencedAt = c.lead.proposed.Index()
	start := "first"
	if holder != nil {
		start = "after an unclean shutdown"
		if c.lead.proposed.Broker(id).CleanEpoch != metadata.NoEpoch {
			start = "after a clean shutdown"
		}
	}
	c.afterCommit(func() {
		c.o.Logger.Info("registered a broker", "broker", id, "epoch", epoch, "start", start)
	})
}

// idInUse judges whether another process holds the id. While that is not known the newcomer asks again:
// soon the holder's session ends, or the holder shows that it lives.
func (c *Core) idInUse(holder *metadata.Broker, req *kmsg.BrokerRegistrationRequest) (inUse, known bool) {
	if holder == nil || holder.Incarnation == req.IncarnationID || holder.Fenced && holder.ShuttingDown {
		return false, true
	}
	c.sessions.Track(holder.ID, holder.Epoch, c.clock)
	presence, heardAt := c.sessions.Presence(holder.ID, c.clock)
	switch presence {
	case liveness.Absent:
		return false, true
	case liveness.Unknown:
		// The newcomer has the lock of a directory that the holder had, so the holder is gone.
		return false, slices.ContainsFunc(req.LogDirs, func(dir [16]byte) bool {
			return slices.Contains(holder.Dirs, dir)
		})
	}
	contests := c.lead.contests
	if _, asked := contests[req.IncarnationID]; !asked {
		if len(contests) >= maxContests {
			clear(contests)
		}
		contests[req.IncarnationID] = c.clock
	}
	return true, heardAt > contests[req.IncarnationID]+proofOfLifeAfter
}

// heartbeat is answered at once, by every voter, from the committed image: the reply must never wait for
// the quorum, or a broker would give up the connection that shows it is alive.
func (c *Core) heartbeat(conn uint64, req *kmsg.BrokerHeartbeatRequest) *kmsg.BrokerHeartbeatResponse {
	response := kmsg.NewPtrBrokerHeartbeatResponse()
	err := decide.Cluster{Image: c.newestImage()}.CheckBroker(req.BrokerID, req.BrokerEpoch)
	if err == nil {
		c.sessions.Track(req.BrokerID, req.BrokerEpoch, c.clock)
		c.sessions.Heard(req.BrokerID, req.BrokerEpoch, conn, c.clock)
	}
	if !c.deciding() {
		err = kerr.NotController
	}
	if response.ErrorCode = wire.ErrorCode(err); err != nil {
		return response
	}
	progress := c.lead.progress(req.BrokerID)
	progress.appliedIndex = req.CurrentMetadataOffset
	response.IsCaughtUp = req.CurrentMetadataOffset >= int64(progress.fencedAt)
	switch broker := c.lead.proposed.Broker(req.BrokerID); {
	case req.WantShutdown:
		c.shutDown(broker)
	case broker.Fenced && !broker.ShuttingDown && !req.WantFence && response.IsCaughtUp:
		c.unfence(broker.ID)
	}
	if broker := c.committed.Broker(req.BrokerID); broker != nil && broker.Epoch == req.BrokerEpoch {
		response.IsFenced, response.ShouldShutdown = broker.Fenced, broker.Fenced && broker.ShuttingDown
	}
	return response
}

func (c *Core) unfence(id int32) {
	c.probation.Returned(id, c.clock)
	c.propose(c.cluster().Unfence(id))
	c.afterCommit(func() {
		c.o.Logger.Info("unfenced a broker", "broker", id, "cause", "it heartbeats and has the current metadata")
	})
}

func (c *Core) shutDown(broker *metadata.Broker) {
	if broker.Fenced && broker.ShuttingDown {
		return
	}
	c.propose(c.cluster().ShutDown(broker.ID))
	c.propose(c.cluster().Fence(broker.ID))
	c.afterCommit(func() {
		c.o.Logger.Info("fenced a broker", "broker", broker.ID, "cause", "controlled shutdown")
	})
}

// watchBrokers runs on every voter, so that a new leader already knows who is gone.
func (c *Core) watchBrokers() {
	var unfenced []int32
	for broker := range c.newestImage().Brokers() {
		c.sessions.Track(broker.ID, broker.Epoch, c.clock)
		if !broker.Fenced {
			unfenced = append(unfenced, broker.ID)
		}
	}
	losses := c.sessions.Lost(unfenced, c.clock)
	if len(losses) == 0 || !c.deciding() {
		return
	}
	ids := make([]int32, len(losses))
	for i, loss := range losses {
		ids[i] = loss.ID
	}
	c.propose(c.cluster().Fence(ids...))
	for _, loss := range losses {
		c.probation.Failed(loss.ID, c.clock)
		c.lead.progress(loss.ID).fencedAt = c.lead.proposed.Index()
		c.afterCommit(func() { c.o.Logger.Warn("fenced a broker", "broker", loss.ID, "cause", loss.Cause) })
	}
}

func (c *Core) reportReplicas(e Event, req *wire.ReplicaReportRequest) {
	offline := make([]metadata.PartitionID, len(req.Offline))
	for i, o := range req.Offline {
		offline[i] = metadata.PartitionID{TopicID: o.TopicID, Index: o.Partition}
	}
	ends := make([]decide.LogEnd, len(req.LogEnds))
	for i, end := range req.LogEnds {
		ends[i] = decide.LogEnd{
			ID:          metadata.PartitionID{TopicID: end.TopicID, Index: end.Partition},
			LeaderEpoch: end.LeaderEpoch, LastEpoch: end.LastEpoch, EndOffset: end.EndOffset,
		}
	}
	decision, err := c.cluster().MarkOffline(req.BrokerID, req.BrokerEpoch, offline)
	if err == nil {
		c.propose(decision)
		decision, err = c.cluster().Recover(req.BrokerID, req.BrokerEpoch, ends)
		c.propose(decision)
	}
	response := &wire.ReplicaReportResponse{ErrorCode: wire.ErrorCode(err)}
	if len(offline) == 0 {
		c.reply(e.Call, response) // log ends are sent again whatever the answer
		return
	}
	c.replyOnCommit(e, response)
	if id := req.BrokerID; err == nil {
		c.afterCommit(func() {
			c.o.Logger.Warn("a broker lost replicas with a log directory",
				"broker", id, "partitions", len(offline))
		})
	}
}
