package core

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/klamm-mq/klamm/controller/internal/decide"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

// leadership is what a leader knows beyond the log. It is dropped whole with the term, so nothing that was
// proposed has to be undone.
type leadership struct {
	term       uint64
	startIndex uint64 // of the term's first entry

	proposed       *metadata.Image
	open           []*metadata.Image // the image after each entry that is not yet committed
	waiting        []waiter          // in order of index
	proposedInStep bool
	confProposedAt uint64

	reports  decide.Reports
	brokers  map[int32]*brokerProgress
	contests map[[16]byte]time.Duration // when each incarnation first asked for an id that was taken

	returnScan, growthScan, leaderlessScan scan
	leaderlessText                         string
	leaderlessNoticeAt                     time.Duration
}

// waiter is something to do once an index is committed, and optionally something to do if it never is.
type waiter struct {
	index              uint64
	committed, dropped func()
}

func (c *Core) beginLeading() {
	c.lead = &leadership{
		term: c.state.Term, startIndex: c.committed.Index(), proposed: c.committed,
		brokers: map[int32]*brokerProgress{}, contests: map[[16]byte]time.Duration{},
	}
	c.sessions.Elected(c.clock)
	for broker := range c.committed.Brokers() {
		c.probation.Returned(broker.ID, c.clock)
	}
	c.propose(c.cluster().Resume())
	seed := c.cluster().SeedScramUsers(c.o.InitialScramUsers)
	c.propose(seed)
	if len(seed.Batches) > 0 {
		c.afterCommit(func() { c.o.Logger.Info("created the initial SCRAM users", "users", len(seed.Batches[0])) })
	}
}

func (c *Core) endLeading() {
	for _, w := range c.lead.waiting {
		if w.dropped != nil {
			w.dropped()
		}
	}
	c.lead = nil
}

func (c *Core) deciding() bool { return c.lead != nil && !c.resigning && c.err == nil }

func (c *Core) cluster() decide.Cluster {
	return decide.Cluster{Image: c.lead.proposed, Settings: c.o.Settings, Reports: &c.lead.reports}
}

func (c *Core) propose(d decide.Decision) { c.proposeFor(nil, c.o.Logger, d) }

// proposeFor takes the call, if any, and a logger that says on whose behalf the decision was made.
func (c *Core) proposeFor(call any, log *slog.Logger, d decide.Decision) {
	for _, records := range d.Batches {
		c.extend(records, c.node.Propose(metadata.EncodeRecords(records)))
	}
	if len(d.Batches) == 0 {
		return
	}
	d.Batches = nil // encoded by now, and not to be held until the commit
	decided := c.now
	c.afterCommit(func() {
		for _, r := range d.Reconfigurations {
			logReconfiguration(log, r)
		}
		logMoves(log, d.Moves)
		c.logElections(d.Elections)
		if len(d.Elections) > 0 {
			c.out.Elected = append(c.out.Elected, Elected{call, decided, d.Elections})
		}
	})
}

func (c *Core) proposeChange(change *pb.ConfChange) {
	c.extend(nil, c.node.ProposeConfChange(change))
	c.lead.confProposedAt = c.lead.proposed.Index()
}

// extend moves the proposed image past the entry that raft was just given. Every entry of a term after the
// first comes through here, so the image's index is that of the log's end.
func (c *Core) extend(records []metadata.Record, proposeErr error) {
	l := c.lead
	image, err := l.proposed.Apply(l.proposed.Index()+1, records)
	if proposeErr != nil {
		err = proposeErr
	}
	if err != nil {
		c.fail(fmt.Errorf("proposing a metadata change: %w", err))
		return
	}
	l.proposed, l.open, l.proposedInStep = image, append(l.open, image), true
}

func (c *Core) commitProposal() {
	l := c.lead
	c.committed, l.open[0] = l.open[0], nil
	l.open = l.open[1:]
}

func (c *Core) afterCommit(do func()) {
	c.lead.waiting = append(c.lead.waiting, waiter{index: c.lead.proposed.Index(), committed: do})
}

func (c *Core) releaseReplies() {
	for l := c.lead; l != nil && len(l.waiting) > 0 && l.waiting[0].index <= c.committed.Index(); {
		l.waiting[0].committed()
		l.waiting[0] = waiter{}
		l.waiting = l.waiting[1:]
	}
}

// replyOnCommit holds a reply until an entry that was proposed after the request arrived is committed, if
// need be an empty one. Even a refusal rests on the proposed image, and on this voter still leading.
func (c *Core) replyOnCommit(e Event, response kmsg.Response) {
	l := c.lead
	if !l.proposedInStep {
		c.extend(nil, c.node.Propose(nil))
	}
	if envelope, ok := response.(*kmsg.EnvelopeResponse); ok {
		wire.TagCommitIndex.Set(&envelope.UnknownTags, l.proposed.Index())
	}
	reply := Reply{e.Call, response, Commit{c.now, l.proposed.Index(), l.term}}
	l.waiting = append(l.waiting, waiter{
		index:     l.proposed.Index(),
		committed: func() { c.out.Replies = append(c.out.Replies, reply) },
		dropped:   func() { c.refuse(e, kerr.RequestTimedOut) },
	})
}

// decideRequest handles what only the leader can answer. NOT_CONTROLLER promises that nothing was done;
// REQUEST_TIMED_OUT means that the next leader may yet commit the change.
func (c *Core) decideRequest(e Event) {
	if !c.deciding() {
		c.refuse(e, kerr.NotController)
		return
	}
	switch req := e.Request.(type) {
	case *kmsg.BrokerRegistrationRequest:
		c.register(e, req)
	case *wire.ReplicaReportRequest:
		c.reportReplicas(e, req)
	case *kmsg.EnvelopeRequest:
		c.openEnvelope(e, req)
	case *kmsg.AlterPartitionRequest:
		decision, response := c.cluster().AlterPartition(req)
		c.propose(decision)
		c.replyOnCommit(e, response)
	case *kmsg.AllocateProducerIDsRequest:
		decision, response := c.cluster().AllocateProducerIDs(req)
		c.propose(decision)
		c.replyOnCommit(e, response)
	default:
		c.fail(fmt.Errorf("%s is not a request for a controller", wire.APIName(req.Key())))
	}
}

func (c *Core) refuse(e Event, why *kerr.Error) {
	response := e.Request.ResponseKind()
	switch r := response.(type) {
	case *kmsg.BrokerRegistrationResponse:
		r.ErrorCode, r.BrokerEpoch = why.Code, metadata.NoEpoch
	case *wire.ReplicaReportResponse:
		r.ErrorCode = why.Code
	case *kmsg.EnvelopeResponse:
		r.ErrorCode = why.Code
	case *kmsg.AlterPartitionResponse:
		r.ErrorCode = why.Code
	case *kmsg.AllocateProducerIDsResponse:
		r.ErrorCode, r.ProducerIDStart = why.Code, -1
	}
	c.reply(e.Call, response)
}
