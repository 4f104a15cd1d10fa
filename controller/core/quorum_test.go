package core_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash"
	"hash/fnv"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/controller/core"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

// hop is how far time moves at once, and how long a message takes.
const hop = 10 * time.Millisecond

// quorum runs voters, with node ids from 0, and brokers on a scripted network. At every step it checks
// that no term has two leaders, that one cluster at most takes hold, and that voters commit the same.
type quorum struct {
	t       *testing.T
	random  *rand.Rand
	now     time.Duration
	voters  []*voter
	brokers []*broker
	log     bytes.Buffer
	trace   hash.Hash64

	network  []packet
	cuts     map[[2]int32]bool
	delay    func() (_ time.Duration, lost bool)
	lastConn uint64

	leaders   map[uint64]uint64
	images    map[uint64][]byte
	clusterID string
}

type voter struct {
	options core.Options
	stored  core.Stored
	core    *core.Core // nil while down
	err     error
	mayFail bool
	paused  bool
	skew    time.Duration
	conn    uint64 // on which the others hear this run of it
	inbox   []core.Event
	checked uint64

	syncTime time.Duration
	storing  *storing
}

// storing is a Step whose Write is not durable yet.
type storing struct {
	core.Output
	since time.Duration
}

type packet struct {
	at    time.Duration
	to    *voter
	event core.Event
}

func newQuorum(t *testing.T, size int, seed uint64) *quorum {
	q := &quorum{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), trace: fnv.New64a(), cuts: map[[2]int32]bool{},
		leaders: map[uint64]uint64{}, images: map[uint64][]byte{},
	}
	var list []config.Voter
	for id := range int32(size) {
		list = append(list, config.Voter{ID: id, Addr: fmt.Sprintf("127.0.0.1:%d", 9100+id)})
	}
	for _, v := range list {
		q.voters = append(q.voters, &voter{options: core.Options{
			NodeID: v.ID, Voters: list, ListenerName: "CONTROLLER",
			Settings:       core.Settings{NumPartitions: 1, ReplicationFactor: 1, MinISR: 1, DeleteTopics: true},
			SessionTimeout: 3 * time.Second, ReturnLeaders: true, SnapshotBytes: 1 << 20,
			NewID: q.newID, Logger: q.logger(v.ID),
		}})
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + q.log.String())
			for _, v := range q.voters {
				t.Logf("stored %+v, %d entries after %v", v.stored.State, len(v.stored.Entries),
					v.stored.Snapshot.GetMetadata())
			}
		}
	})
	return q
}

// startQuorum returns a founded quorum with brokers, whose ids count from 10, registered and unfenced.
func startQuorum(t *testing.T, size, brokers int) *quorum {
	q := newQuorum(t, size, 1)
	q.start(q.voters...)
	q.awaitLeader()
	for i := range int32(brokers) {
		q.addBroker(10 + i)
	}
	return q
}

func (q *quorum) logger(id int32) *slog.Logger {
	return slog.New(slog.NewTextHandler(&q.log, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				a.Value = slog.DurationValue(q.now)
			}
			return a
		},
	})).With("at", id)
}

func (q *quorum) newID() (id [16]byte) {
	binary.BigEndian.PutUint64(id[:], q.random.Uint64())
	binary.BigEndian.PutUint64(id[8:], q.random.Uint64())
	return id
}

func (q *quorum) newConn() uint64 {
	q.lastConn++
	return q.lastConn
}

func (q *quorum) start(voters ...*voter) {
	q.t.Helper()
	for _, v := range voters {
		var err error
		if v.core, err = core.New(v.options, v.stored); err != nil {
			q.t.Fatal(err)
		}
		v.conn, v.inbox, v.paused, v.storing = q.newConn(), nil, false, nil
	}
}

// kill ends a process, whose connections the kernel then closes.
func (q *quorum) kill(voters ...*voter) {
	for _, v := range voters {
		v.core = nil
		for _, other := range q.voters {
			q.send(v.options.NodeID, other, core.Event{Conn: v.conn})
		}
	}
}

func (q *quorum) wipe(v *voter) {
	q.kill(v)
	v.stored = core.Stored{}
}

func (q *quorum) others(v *voter) []*voter {
	return slices.DeleteFunc(slices.Clone(q.voters), func(other *voter) bool { return other == v })
}

// cut loses what goes from one voter to others, but not what comes back.
func (q *quorum) cut(from *voter, to ...*voter) {
	for _, v := range to {
		q.cuts[[2]int32{from.options.NodeID, v.options.NodeID}] = true
	}
}

func (q *quorum) isolate(v *voter) {
	for _, other := range q.others(v) {
		q.cut(v, other)
		q.cut(other, v)
	}
}

func (q *quorum) send(from int32, to *voter, e core.Event) {
	delay, lost := hop, false
	if q.delay != nil {
		delay, lost = q.delay()
	}
	if !lost && !q.cuts[[2]int32{from, to.options.NodeID}] {
		q.network = append(q.network, packet{q.now + delay, to, e})
	}
}

func (q *quorum) advance() {
	q.now += hop
	q.network = slices.DeleteFunc(q.network, func(p packet) bool {
		if p.at <= q.now {
			p.to.inbox = append(p.to.inbox, p.event)
		}
		return p.at <= q.now
	})
	for _, b := range q.brokers {
		b.beat()
	}
	for _, v := range q.voters {
		switch {
		case v.core == nil || v.paused:
		case v.storing != nil:
			q.keepStoring(v)
		case len(v.inbox) > 0 || q.now%core.TickInterval == 0:
			q.step(v)
		}
	}
}

func (q *quorum) keepStoring(v *voter) {
	if out, elapsed := v.storing.Output, q.now-v.storing.since; elapsed >= v.syncTime {
		v.storing = nil
		q.emit(v, out)
	} else if elapsed%core.PulseInterval == 0 {
		q.sendAll(v, v.core.Pulses(elapsed))
	}
}

func (q *quorum) step(v *voter) {
	out, err := v.core.Step(time.Unix(1e9, 0).Add(q.now+v.skew), v.inbox...)
	if v.inbox = nil; err != nil {
		if !v.mayFail {
			q.t.Fatalf("voter %d: %v", v.options.NodeID, err)
		}
		v.err = err
		q.kill(v)
		return
	}
	if out.Write != nil && v.syncTime > 0 {
		v.storing = &storing{out, q.now}
	} else {
		q.emit(v, out)
	}
}

func (q *quorum) sendAll(v *voter, sends []core.Send) {
	for _, s := range sends {
		data, req := s.Request.AppendTo(nil), new(wire.PeerRequest)
		if err := req.ReadFrom(data); err != nil {
			q.t.Fatal(err)
		}
		q.trace.Write(data)
		q.send(v.options.NodeID, q.voters[s.To], core.Event{Conn: v.conn, Request: req})
	}
}

func (q *quorum) emit(v *voter, out core.Output) {
	if out.Write != nil {
		v.stored.Apply(out.Write)
	}
	q.sendAll(v, out.Sends)
	for _, r := range out.Replies {
		call := r.Call.(*call)
		if call.response != nil {
			q.t.Fatalf("a second reply: %+v", r.Response)
		}
		call.response = r.Response
	}
	q.checkSafety(v)
}

func (q *quorum) checkSafety(v *voter) {
	s := v.core.Status()
	if s.Leader == v.options.NodeID {
		if other, ok := q.leaders[s.Term]; ok && other != s.RaftID {
			q.t.Fatalf("term %d has two leaders", s.Term)
		}
		q.leaders[s.Term] = s.RaftID
	}
	index := s.Image.Index()
	if index <= 1 || index == v.checked {
		return
	}
	v.checked = index
	if q.clusterID != "" && q.clusterID != s.Image.ClusterID() {
		q.t.Fatalf("both %s and %s took hold", q.clusterID, s.Image.ClusterID())
	}
	image := metadata.EncodeSnapshot(s.Image)
	if other, ok := q.images[index]; ok && !bytes.Equal(other, image) {
		q.t.Fatalf("voters disagree about index %d", index)
	}
	q.clusterID, q.images[index] = s.Image.ClusterID(), image
}

func (q *quorum) run(d time.Duration) {
	for end := q.now + d; q.now < end; {
		q.advance()
	}
}

// await returns how long it took.
func (q *quorum) await(what string, limit time.Duration, holds func() bool) time.Duration {
	q.t.Helper()
	start := q.now
	for !holds() {
		if q.now-start > limit {
			q.t.Fatalf("after %v it is still not so that %s", limit, what)
		}
		q.advance()
	}
	return q.now - start
}

// leader is the running voter that leads in the highest term, or nil.
func (q *quorum) leader() (leader *voter) {
	for _, v := range q.voters {
		if v.core != nil && !v.paused && v.core.Status().Leader == v.options.NodeID &&
			(leader == nil || v.core.Status().Term > leader.core.Status().Term) {
			leader = v
		}
	}
	return leader
}

// awaitLeader also lets the leader commit the first entry of its term.
func (q *quorum) awaitLeader() *voter {
	q.t.Helper()
	q.await("there is a leader", 20*time.Second, func() bool { return q.leader() != nil })
	q.run(5 * hop)
	return q.leader()
}

func (q *quorum) image() *metadata.Image {
	if leader := q.leader(); leader != nil {
		return leader.core.Status().Image
	}
	return metadata.Empty()
}

// whole reports whether every voter runs, has all that is committed, and lists the current stores as voters.
func (q *quorum) whole() bool {
	var stores []uint64
	for _, v := range q.voters {
		stores = append(stores, v.stored.RaftID)
	}
	slices.Sort(stores)
	return q.image().Index() > 1 && !slices.ContainsFunc(q.voters, func(v *voter) bool {
		return v.core == nil || !slices.Equal(v.core.Status().Voters, stores) ||
			v.core.Status().Image.Index() != q.image().Index()
	})
}

func (q *quorum) wantLog(parts ...string) {
	q.t.Helper()
	if q.countLog(parts...) == 0 {
		q.t.Errorf("no log line has %q", parts)
	}
}

func (q *quorum) countLog(parts ...string) (lines int) {
	for line := range strings.Lines(q.log.String()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			lines++
		}
	}
	return lines
}

type call struct{ response kmsg.Response }

func (q *quorum) submit(v *voter, conn uint64, req kmsg.Request) *call {
	c := new(call)
	v.inbox = append(v.inbox, core.Event{Conn: conn, Call: c, Request: req})
	return c
}

func (q *quorum) answer(c *call) kmsg.Response {
	q.t.Helper()
	q.await("the request is answered", 5*time.Second, func() bool { return c.response != nil })
	return c.response
}
