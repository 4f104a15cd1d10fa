package core_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/klamm-mq/klamm/controller/core"
	"github.com/klamm-mq/klamm/shared/wire"
)

var seeds = flag.Uint64("seeds", 20, "how many runs of random faults to try")

// runFaults founds a quorum on a bad network and keeps disturbing it, then heals everything. It wipes one
// store at a time, and checks that every acknowledged topic exists in the end.
func runFaults(t *testing.T, seed uint64) (trace uint64) {
	q := newQuorum(t, 3+2*int(seed%2), seed)
	for _, v := range q.voters {
		v.options.SnapshotBytes = 300
	}
	badNetwork := func() (time.Duration, bool) {
		if q.random.IntN(50) == 0 {
			return time.Duration(q.random.IntN(300)) * hop, false
		}
		return time.Duration(1+q.random.IntN(4)) * hop, q.random.IntN(20) == 0
	}
	q.delay = badNetwork
	q.start(q.voters...)
	q.run(time.Duration(q.random.IntN(100)) * hop)
	q.restart(q.voters[q.random.IntN(2)], true)
	q.heal()
	q.addBroker(10)

	q.delay = badNetwork
	var calls []*call
	for i := range 60 {
		q.disturb()
		if leader := q.leader(); leader != nil {
			calls = append(calls, q.beginCreate(leader, fmt.Sprint("t", len(calls))))
		}
		if q.run(time.Duration(q.random.IntN(60)) * hop); i%20 == 19 {
			q.heal()
			q.delay = badNetwork
		}
	}
	q.heal()
	for i, c := range calls {
		if _, answered := c.response.(*kmsg.EnvelopeResponse); answered && q.created(c) == nil &&
			q.image().TopicByName(fmt.Sprint("t", i)) == nil {
			t.Errorf("topic t%d was acknowledged and is gone", i)
		}
	}
	return q.trace.Sum64()
}

func (q *quorum) restart(v *voter, wiped bool) {
	if q.kill(v); wiped {
		q.wipe(v)
	}
	q.start(v)
}

func (q *quorum) disturb() {
	v, other := q.voters[q.random.IntN(len(q.voters))], q.voters[q.random.IntN(len(q.voters))]
	switch q.random.IntN(10) {
	case 0:
		q.kill(v)
	case 1, 2, 3:
		q.restart(v, q.whole())
	case 4:
		v.paused = !v.paused
	case 5:
		q.cut(v, other)
	case 6:
		clear(q.cuts)
	case 7:
		v.syncTime = time.Duration(q.random.IntN(300)) * hop
	}
}

func (q *quorum) heal() {
	q.t.Helper()
	q.delay = nil
	clear(q.cuts)
	for _, v := range q.voters {
		if v.paused, v.syncTime = false, 0; v.core == nil {
			q.start(v)
		}
	}
	q.run(3 * time.Second)
	q.await("the quorum is whole", 20*time.Second, q.whole)
}

func TestQuorumKeepsAcknowledgedWritesThroughRandomFaults(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runFaults(t, seed) })
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	if first, second := runFaults(t, 7), runFaults(t, 7); first != second {
		t.Errorf("the messages differ: %x and %x", first, second)
	}
}

// A voter may stop on what only a broken peer would send, but the process must not panic.
func FuzzRaftMessage(f *testing.F) {
	for kind := range int32(24) {
		data, _ := proto.Marshal(&pb.Message{
			Type: pb.MessageType(kind).Enum(), Term: new(uint64(2)), Index: new(uint64(2)), LogTerm: new(uint64(2)),
			Commit: new(uint64(3)), Entries: []*pb.Entry{{Term: new(uint64(2)), Index: new(uint64(3))}},
		})
		f.Add(data, kind%2 == 0)
	}
	f.Fuzz(func(t *testing.T, data []byte, toLeader bool) {
		m := new(pb.Message)
		if proto.Unmarshal(data, m) != nil {
			return
		}
		q := startQuorum(t, 3, 0)
		from, to := q.leader(), q.others(q.leader())[0]
		if toLeader {
			from, to = to, from
		}
		m.From, m.To = new(from.stored.RaftID), new(to.stored.RaftID)
		data, _ = proto.Marshal(m)
		req := &wire.PeerRequest{
			From: from.stored.RaftID, To: to.options.NodeID, VoterIDs: []int32{0, 1, 2},
			ClusterID: q.clusterID, Raft: [][]byte{data},
		}
		out, err := to.core.Step(time.Unix(1e9, 0).Add(q.now), core.Event{Conn: from.conn, Request: req})
		if err != nil && (out.Write != nil || len(out.Sends) > 0) {
			t.Errorf("a voter that stopped with %v still has output", err)
		}
	})
}
