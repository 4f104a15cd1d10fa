// Package fetch serves Fetch requests: sessions, long polling, and replies that send records straight
// from the page cache.
//
// Handle runs on an event loop. A request that finds nothing parks; the goroutine that appends or
// commits the next record then completes it, with no hand-over in between. Only a read that might
// touch the disk moves to a goroutine. A request has one owner at a time: whoever holds it unparked.
package fetch

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/replication"
	"github.com/klamm-mq/klamm/broker/internal/tracing"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/telemetry"
	"github.com/klamm-mq/klamm/shared/wire"
)

// InspectorID is the replica id of a fetch that reads committed records from any replica.
const InspectorID = -2

// ReaderOf returns the kind of reader that a request's replica id stands for.
func ReaderOf(replicaID int32) partition.Reader {
	switch {
	case replicaID >= 0:
		return partition.Follower
	case replicaID == InspectorID:
		return partition.Inspector
	}
	return partition.Consumer
}

// maxColdReads bounds the threads that wait for the disk on behalf of fetches.
const maxColdReads = 8

// Key names a partition as a request does: by topic name before version 13, by topic id after.
type Key struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
}

// Leader tells a client where a partition has moved.
type Leader struct {
	Epoch  int32
	Broker kmsg.FetchResponseBroker
}

// Source finds partitions for the caller of a request. Its methods must not block.
type Source interface {
	// Readable returns the local replica, or the Kafka error that this caller gets for it.
	Readable(call *rpc.Call, reader partition.Reader, key Key) (*partition.Partition, error)
	// MayFollow reports whether the caller has the right to fetch as a replica.
	MayFollow(call *rpc.Call) bool
	// CurrentLeader returns the leader that this broker knows of, as the caller can reach it.
	CurrentLeader(call *rpc.Call, key Key) (Leader, bool)
	// InRack reports whether a broker is running in the rack, and the caller can reach it.
	InRack(call *rpc.Call, brokerID int32, rack string) bool
	// ACLVersion is that of the ACLs that Readable applies.
	ACLVersion() metadata.ACLVersion
}

// Options are the broker's limits on fetches.
type Options struct {
	MaxBytes     int // of one reply's records
	SessionSlots int
	MemoryBytes  int64 // the process's limit, or 0
	// FromRack sends a consumer in another rack than Rack, this broker's, to a follower in its own.
	FromRack bool
	Rack     string
	Throttle *replication.Throttle
	Tracer   *telemetry.Tracer // nil if tracing is off, like Records
	Records  *tracing.Records
}

// Server answers fetches.
type Server struct {
	source    Source
	opts      Options
	sessions  *cache
	alarms    alarms
	coldReads chan struct{}
	leaving   atomic.Bool
}

// NewServer returns a Server without sessions.
func NewServer(source Source, o Options) *Server {
	return &Server{
		source:    source,
		opts:      o,
		sessions:  newCache(o.SessionSlots, o.MemoryBytes),
		coldReads: make(chan struct{}, maxColdReads),
	}
}

// Leave tells the followers every watermark at once from now on. One of them is about to lead, and below
// min.insync.replicas it would show consumers no more than it had heard to be committed.
func (s *Server) Leave() {
	s.leaving.Store(true)
	for _, session := range s.sessions.followers() {
		session.resume(nil)
	}
}

// request is a fetch between its arrival and its reply.
type request struct {
	server  *Server
	session *session
	call    *rpc.Call
	*kmsg.FetchRequest

	reader    partition.Reader
	replicaID int32
	nearby    func(brokerID int32) bool // nil unless the consumer would rather read from a follower
	full      bool                      // the reply lists every partition, not only those with news
	overQuota bool                      // the reply comes at once, without records

	alarm        alarm
	waited       bool // its alarm has been set
	deadline     time.Time
	untilAllowed time.Duration // not 0 if the last collect left records out for the throttle
	expired      bool          // guarded by session.mu
}

// Handle answers a Fetch call, now or when there is something to send.
func (s *Server) Handle(call *rpc.Call, req *kmsg.FetchRequest) {
	r := &request{server: s, call: call, FetchRequest: req, overQuota: call.ThrottleMillis() > 0}
	r.expired = req.MaxWaitMillis <= 0 || r.overQuota
	replicaID := req.ReplicaID
	if req.Version >= 15 {
		replicaID = req.ReplicaState.ID
	}
	r.reader, r.replicaID = ReaderOf(replicaID), replicaID
	if r.reader == partition.Inspector && req.Version < 11 {
		r.reader = partition.Consumer // these versions read only from the leader
	}
	if r.reader == partition.Consumer && req.Version >= 11 {
		r.reader = partition.RoamingConsumer
		if s.opts.FromRack && req.Rack != "" && req.Rack != s.opts.Rack {
			r.nearby = func(brokerID int32) bool { return s.source.InRack(call, brokerID, req.Rack) }
		}
	}

	now := time.Now()
	r.deadline = now.Add(time.Duration(req.MaxWaitMillis) * time.Millisecond)
	var err error
	who := owner{principal: call.Session.Principal, replicaID: replicaID}
	if r.reader == partition.Follower && !s.source.MayFollow(call) {
		who.replicaID = -1 // or anyone could evict consumers' sessions, and keep the real followers from having one
	}
	if r.session, r.full, err = s.sessions.acquire(req, who, now); err != nil {
		resp := kmsg.NewPtrFetchResponse()
		resp.ErrorCode = wire.ErrorCode(err)
		call.Reply(resp)
		return
	}
	r.session.forget(req.ForgottenTopics)
	if r.reader != partition.Follower {
		r.session.reauthorize(s.source.ACLVersion())
	}
	for t := range req.Topics {
		topic := &req.Topics[t]
		for i := range topic.Partitions {
			e := r.session.update(topic, &topic.Partitions[i])
			if r.reader == partition.Follower {
				e.refusal = r.recordProgress(e, now)
			}
		}
	}
	r.drive(false)
}

// recordProgress is kept apart from reading, because it can commit records and so complete other
// requests. Reading has no such effect, and may be repeated.
func (r *request) recordProgress(e *entry, now time.Time) error {
	p, err := r.server.source.Readable(r.call, r.reader, e.key)
	if err != nil {
		return err
	}
	return p.Fetched(r.replicaID, r.ReplicaState.Epoch, e.position, now)
}

// drive replies or parks. The caller owns the request, and no longer does afterwards.
func (r *request) drive(mayBlock bool) {
	for {
		expired := r.session.activateWoken(r)
		var began time.Time
		traced := r.server.opts.Records != nil
		if traced {
			began = time.Now()
		}
		switch r.collect(mayBlock, expired) {
		case ready:
			if traced {
				r.tracedReply(began)
			} else {
				r.reply()
			}
			return
		case needsDisk:
			go func() { // at most one for each connection
				r.server.coldReads <- struct{}{}
				defer func() { <-r.server.coldReads }()
				r.drive(true)
			}()
			return
		case notEnough:
		}
		if !r.waited {
			r.waited = true
			r.server.alarms.set(r, r.deadline)
			r.call.OnAbandon(r.expire)
		}
		if r.untilAllowed > 0 && r.untilAllowed < time.Until(r.deadline) {
			r.server.alarms.set(r, time.Now().Add(r.untilAllowed))
		}
		if r.session.park(r) {
			return
		}
	}
}

func (r *request) expire() { r.session.expire(r) }

func (r *request) reply() {
	if r.waited {
		r.server.alarms.stop(r)
	}
	for _, e := range r.session.active {
		res := &e.result
		if res.records == nil {
			continue
		}
		e.watching.Config().Traffic.CountSent(r.reader, res.records.Len())
		if res.throttled {
			r.server.opts.Throttle.Spend(res.records.Len())
		}
	}
	sessionID := r.server.sessions.keep(r.session)
	body := r.encode(sessionID)
	r.session.replied()
	// The session is free before the client can send its next request.
	r.server.sessions.release(r.session)
	r.call.ReplyBody(body)
}
