package group

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	testGroup     = "g"
	testSession   = 10 * time.Second
	testRebalance = 30 * time.Second
	testInterval  = 2 * time.Second
	testDelay     = 3 * time.Second
)

// reporter is what testing.T and rapid.T share.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig drives a State as its runtime does, over a log that commits at once.
type rig struct {
	t             reporter
	config        Config
	state         *State
	now           time.Time
	log           []batch.Batch
	topics        map[string][16]byte
	partitions    int32 // of each topic
	topicsVersion int64
	maxBatchBytes int
	ids           int
	rebalances    []Rebalance
	unanswered    int
}

func newRig(t reporter) *rig {
	r := &rig{
		t: t, now: time.UnixMilli(1_700_000_000_000), maxBatchBytes: 1 << 20,
		topics: map[string][16]byte{"a": {1}, "b": {2}}, partitions: 4,
		config: Config{
			MinSessionTimeout: time.Second, MaxSessionTimeout: time.Hour, InitialRebalanceDelay: testDelay,
			MaxSize: 100, MaxOffsetMetadataBytes: 4096,
			Consumer: ConsumerConfig{
				SessionTimeout: testSession, HeartbeatInterval: testInterval, RegexRefresh: time.Hour, MaxSize: 100,
				Assignors: []string{"uniform", "range"}, Upgrade: true, Downgrade: true,
			},
		},
	}
	r.state = r.load()
	return r
}

func (r *rig) newState() *State {
	return New(r.config, Env{
		NewID: func() string { r.ids++; return fmt.Sprint(r.ids) },
		Topic: func(name string) (assign.Topic, bool) {
			id, ok := r.topics[name]
			return assign.Topic{ID: id, Partitions: r.partitions}, ok
		},
		TopicName: func(id [16]byte) (string, bool) {
			for name, other := range r.topics {
				if other == id {
					return name, true
				}
			}
			return "", false
		},
		TopicsVersion: func() int64 { return r.topicsVersion },
		MaxBatchBytes: func() int { return r.maxBatchBytes },
		Rebalancing:   func(why Rebalance) { r.rebalances = append(r.rebalances, why) },
	})
}

func (r *rig) load() *State {
	s := r.newState()
	for _, b := range r.log {
		if err := s.Replay(b); err != nil {
			r.t.Fatalf("replay: %v", err)
		}
	}
	s.Resume(r.now)
	return s
}

// move hands the groups to a new coordinator.
func (r *rig) move() {
	r.state.Abort()
	r.flush()
	if r.unanswered != 0 {
		r.t.Fatalf("%d replies were lost", r.unanswered)
	}
	r.state = r.load()
	r.flush()
}

func (r *rig) flush() {
	batches, replies := r.state.Flush()
	for _, b := range batches {
		if len(b) > r.maxBatchBytes {
			r.t.Fatalf("a batch of %d bytes exceeds the limit of %d", len(b), r.maxBatchBytes)
		}
	}
	r.log = append(r.log, batches...)
	for _, reply := range replies {
		reply(nil)
	}
}

// wait lets time pass, stopping at each deadline.
func (r *rig) wait(d time.Duration) {
	end := r.now.Add(d)
	for at, ok := r.state.Deadline(); ok && !at.After(end); at, ok = r.state.Deadline() {
		r.now = at
		r.state.Advance(at)
		r.flush()
	}
	r.now = end
	r.state.Advance(end)
}

// waitAlive is wait while some members send a heartbeat each second.
func (r *rig) waitAlive(d time.Duration, alive ...*consumer) {
	for ; d > 0; d -= time.Second {
		for _, c := range alive {
			c.heartbeat()
		}
		r.wait(min(d, time.Second))
	}
}

// outcome is the reply to a request, once it has come.
type outcome[T any] struct {
	t     reporter
	done  bool
	value T
	err   error
}

func call[T any](r *rig, operation func(Reply[T])) *outcome[T] {
	o := &outcome[T]{t: r.t}
	r.unanswered++
	operation(func(value T, err error) {
		if o.done {
			r.t.Fatalf("a request was answered twice")
		}
		r.unanswered--
		o.done, o.value, o.err = true, value, err
	})
	r.flush()
	return o
}

func (o *outcome[T]) is(want error) T {
	o.t.Helper()
	if !o.done || !errors.Is(o.err, want) {
		o.t.Fatalf("answered = %v with error %v; want an answer with error %v", o.done, o.err, want)
	}
	return o.value
}

func (o *outcome[T]) ok() T {
	o.t.Helper()
	return o.is(nil)
}

func (o *outcome[T]) parked() *outcome[T] {
	o.t.Helper()
	if o.done {
		o.t.Fatalf("answered with %+v, %v; want it parked", o.value, o.err)
	}
	return o
}

func equal[T comparable](t reporter, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}

// consumer sends requests under the id and generation that it was last given.
type consumer struct {
	*rig
	Identity
	name         string
	version      int16
	protocolType string
	protocols    []kmsg.JoinGroupRequestProtocol
	joined       Joined
}

// consumer speaks JoinGroup version 3, which joins in one step.
func (r *rig) consumer(name string) *consumer {
	c := &consumer{
		rig: r, name: name, version: 3, protocolType: consumerProtocolType,
		Identity: Identity{Group: testGroup, Generation: -1},
	}
	return c.offering("range").subscribing("a")
}

func (r *rig) static(name string) *consumer {
	c := r.consumer(name)
	c.version, c.InstanceID = 9, &name
	return c
}

func (c *consumer) offering(names ...string) *consumer {
	c.protocols = nil
	for _, name := range names {
		c.protocols = append(c.protocols, kmsg.JoinGroupRequestProtocol{Name: name})
	}
	return c.subscribing("a")
}

func (c *consumer) subscribing(topics ...string) *consumer {
	for i := range c.protocols {
		c.protocols[i].Metadata = (&kmsg.ConsumerMemberMetadata{Version: 3, Topics: topics}).AppendTo(nil)
	}
	return c
}

func (c *consumer) joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: c.version, Group: c.Group, MemberID: c.MemberID, InstanceID: c.InstanceID,
		SessionTimeoutMillis:   int32(testSession.Milliseconds()),
		RebalanceTimeoutMillis: int32(testRebalance.Milliseconds()),
		ProtocolType:           c.protocolType, Protocols: slices.Clone(c.protocols),
	}
}

func (c *consumer) join() *outcome[Joined] { return c.joinWith(c.joinRequest()) }

func (c *consumer) joinWith(req *kmsg.JoinGroupRequest) *outcome[Joined] {
	return call(c.rig, func(reply Reply[Joined]) {
		c.state.Join(req, Client{ID: c.name, Host: "/host"}, func(j Joined, err error) {
			if err == nil {
				c.MemberID, c.Generation, c.joined = j.MemberID, j.Generation, j
			} else if errors.Is(err, kerr.MemberIDRequired) {
				c.MemberID = j.MemberID
			}
			reply(j, err)
		})
	})
}

// share is what every leader in these tests assigns to a member.
func share(m kmsg.JoinGroupResponseMember, generation int32) string {
	if m.InstanceID != nil {
		return fmt.Sprint(*m.InstanceID, "@", generation)
	}
	return fmt.Sprint(m.MemberID, "@", generation)
}

func (c *consumer) share() string {
	return share(kmsg.JoinGroupResponseMember{MemberID: c.MemberID, InstanceID: c.InstanceID}, c.Generation)
}

func (c *consumer) syncRequest() *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{
		Group: c.Group, MemberID: c.MemberID, InstanceID: c.InstanceID, Generation: c.Generation,
	}
	for _, m := range c.joined.Members {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
			MemberID: m.MemberID, MemberAssignment: []byte(share(m, c.Generation)),
		})
	}
	return req
}

func (c *consumer) sync() *outcome[Synced] { return c.syncWith(c.syncRequest()) }

func (c *consumer) syncWith(req *kmsg.SyncGroupRequest) *outcome[Synced] {
	return call(c.rig, func(reply Reply[Synced]) { c.state.Sync(req, reply) })
}

func (c *consumer) heartbeat() *outcome[struct{}] {
	return call(c.rig, func(reply Reply[struct{}]) { c.state.Heartbeat(c.Identity, reply) })
}

func (c *consumer) leave() error {
	leavers := []kmsg.LeaveGroupRequestMember{{MemberID: c.MemberID, InstanceID: c.InstanceID}}
	return call(c.rig, func(reply Reply[[]error]) { c.state.Leave(c.Group, leavers, reply) }).ok()[0]
}

func (c *consumer) commit(positions ...Position) *outcome[[]error] {
	commit := Commit{Identity: c.Identity, Version: c.version, Positions: positions}
	return call(c.rig, func(reply Reply[[]error]) { c.state.Commit(commit, reply) })
}

// form makes a stable group, whose leader is the first member.
func (r *rig) form(members ...*consumer) {
	r.t.Helper()
	for _, c := range members {
		c.join().parked()
	}
	r.wait(testDelay * time.Duration(min(len(members), 2)))
	r.syncAll(members...)
}

func (r *rig) syncAll(members ...*consumer) {
	r.t.Helper()
	var syncs []*outcome[Synced]
	for _, c := range members {
		syncs = append(syncs, c.sync())
	}
	for i, c := range members {
		equal(r.t, "assignment", string(syncs[i].ok().Assignment), c.share())
	}
}

func (r *rig) at(topic string, partition int32, offset int64) Position {
	return Position{TopicPartition{topic, partition}, Offset{TopicID: r.topics[topic], Offset: offset}}
}

func (r *rig) fetch(topic string, partition int32) Offset {
	return call(r, func(reply Reply[[]Offset]) {
		r.state.Fetch(Query{Group: testGroup, MemberEpoch: -1}, []TopicPartition{{topic, partition}}, reply)
	}).ok()[0]
}

func (r *rig) describe() *outcome[Description] {
	return call(r, func(reply Reply[Description]) { r.state.Describe(testGroup, reply) })
}

func (r *rig) delete() *outcome[struct{}] {
	return call(r, func(reply Reply[struct{}]) { r.state.Delete(testGroup, reply) })
}

func (r *rig) deleteOffsets(partitions ...TopicPartition) *outcome[[]error] {
	return call(r, func(reply Reply[[]error]) { r.state.DeleteOffsets(testGroup, partitions, reply) })
}

func (r *rig) expect(want phase, memberCount int) {
	r.t.Helper()
	d := r.describe().ok()
	equal(r.t, "state", d.State, string(want))
	equal(r.t, "member count", len(d.Members), memberCount)
}
