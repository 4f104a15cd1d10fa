package core_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/controller/core"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (q *quorum) term() uint64 { return q.awaitLeader().core.Status().Term }

func TestKilledLeaderIsReplacedInOneQuickElection(t *testing.T) {
	for _, size := range []int{3, 5} {
		q := startQuorum(t, size, 0)
		for range size {
			leader, term := q.leader(), q.term()
			q.kill(leader)
			q.await("there is a new leader", 250*time.Millisecond, func() bool { return q.leader() != nil })
			if q.start(leader); q.term() != term+1 {
				t.Errorf("went from term %d to %d", term, q.term())
			}
			q.run(time.Second)
		}
	}
}

func TestResigningLeaderFinishesItsProposalsAndHandsOver(t *testing.T) {
	q := startQuorum(t, 3, 1)
	leader := q.leader()
	open := q.beginCreate(leader, "open")
	q.advance()
	leader.core.Resign()
	late := q.beginCreate(leader, "late")
	q.await("it has resigned", 150*time.Millisecond, leader.core.Resigned)
	if q.leader() == nil || q.leader() == leader {
		t.Error("no other voter leads")
	}
	if first, second := q.created(open), q.created(late); first != nil || !errors.Is(second, kerr.NotController) {
		t.Errorf("got %v and %v", first, second)
	}
}

func TestLeaderThatStopsWithItsFollowersDoesNotWait(t *testing.T) {
	q := startQuorum(t, 3, 0)
	leader := q.leader()
	leader.core.Resign()
	q.step(leader)
	q.kill(q.others(leader)...)
	q.await("it has resigned", 2*hop, leader.core.Resigned)
}

func TestUncommittedChangeReachesNoBroker(t *testing.T) {
	q := startQuorum(t, 3, 1)
	leader := q.leader()
	q.isolate(leader)
	feed, creating, duplicate := q.poll(leader), q.beginCreate(leader, "t"), q.beginCreate(leader, "t")
	for _, c := range []*call{creating, duplicate} {
		if err := q.created(c); !errors.Is(err, kerr.RequestTimedOut) {
			t.Errorf("got %v", err)
		}
	}
	if r := q.answer(feed).(*wire.FeedResponse); len(r.Entries)+len(r.Snapshot) > 0 {
		t.Errorf("the feed carried %+v", r)
	}
	q.kill(leader)
	q.awaitLeader()
	clear(q.cuts)
	q.start(leader)
	q.await("the quorum is whole", time.Second, q.whole)
	if leader.core.Status().Image.TopicByName("t") != nil {
		t.Error("the proposal outlived its term")
	}
}

func TestRefusalNeedsAMajorityToo(t *testing.T) {
	q := startQuorum(t, 3, 1)
	q.create(creation("t", 1, 1))
	leader := q.leader()
	q.kill(q.others(leader)...)
	if err := q.created(q.beginCreate(leader, "t")); !errors.Is(err, kerr.RequestTimedOut) {
		t.Errorf("while it still thinks it leads: %v", err)
	}
	if err := q.created(q.beginCreate(leader, "u")); !errors.Is(err, kerr.NotController) {
		t.Errorf("afterwards: %v", err)
	}
	q.run(time.Minute)
	q.wantLog("the quorum has no leader")
	q.start(q.others(leader)[0])
	q.awaitLeader()
	if q.create(creation("u", 1, 1)); !q.brokers[0].active() {
		t.Error("the broker was fenced")
	}
}

func TestRequestsOfOneStepShareOneWrite(t *testing.T) {
	q := startQuorum(t, 1, 1)
	v := q.leader()
	for i := range 20 {
		q.beginCreate(v, fmt.Sprint("t", i))
	}
	out, err := v.core.Step(time.Unix(1e9, 0).Add(q.now), v.inbox...)
	if err != nil || len(out.Write.Entries) != 20 || len(out.Replies) != 20 {
		t.Errorf("%d entries, %d replies, error %v", len(out.Write.Entries), len(out.Replies), err)
	}
}

func TestIdleQuorumWritesAndLogsNothing(t *testing.T) {
	q := startQuorum(t, 3, 2)
	q.create(creation("t", 4, 2))
	q.run(time.Second)
	index, logged := q.image().Index(), q.log.Len()
	if q.run(2 * time.Minute); q.image().Index() != index || q.log.Len() != logged {
		t.Errorf("the index went from %d to %d", index, q.image().Index())
	}
}

func TestLeadershipDoesNotFlap(t *testing.T) {
	for name, disturb := range map[string]func(q *quorum, leader, follower *voter){
		"a follower cannot hear the leader": func(q *quorum, l, f *voter) { q.cut(l, f) },
		"the leader cannot hear a follower": func(q *quorum, l, f *voter) { q.cut(f, l) },
		"a follower is cut off":             func(q *quorum, _, f *voter) { q.isolate(f) },
		"a connection is reset": func(q *quorum, l, f *voter) {
			f.inbox, l.conn = append(f.inbox, core.Event{Conn: l.conn}), q.newConn()
		},
		"clocks jump": func(_ *quorum, l, f *voter) { l.skew, f.skew = time.Hour, -time.Hour },
		"the machine stalls": func(q *quorum, _, _ *voter) {
			q.now += time.Minute
		},
		"a follower is paused": func(_ *quorum, _, f *voter) { f.paused = true },
	} {
		t.Run(name, func(t *testing.T) {
			q := startQuorum(t, 3, 2)
			leader, term := q.leader(), q.term()
			follower := q.others(leader)[0]
			disturb(q, leader, follower)
			q.run(20 * time.Second)
			clear(q.cuts)
			follower.paused = false
			if q.run(5 * time.Second); q.term() != term || q.countLog(`"fenced a broker`) > 0 {
				t.Errorf("went from term %d to %d, or fenced a broker", term, q.term())
			}
		})
	}
}

func TestSlowSyncsCauseNoElection(t *testing.T) {
	for name, slow := range map[string]func(q *quorum) []*voter{
		"of the leader":    func(q *quorum) []*voter { return []*voter{q.leader()} },
		"of the followers": func(q *quorum) []*voter { return q.others(q.leader()) },
		"of all":           func(q *quorum) []*voter { return q.voters },
	} {
		t.Run(name, func(t *testing.T) {
			q := startQuorum(t, 3, 2)
			term := q.term()
			for _, v := range slow(q) {
				v.syncTime = 5 * time.Second
			}
			for i := range 3 {
				c := q.beginCreate(q.leader(), fmt.Sprint("t", i))
				q.await("the request is answered", 11*time.Second, func() bool { return c.response != nil })
				if err := q.created(c); err != nil {
					t.Fatal(err)
				}
			}
			if q.term() != term || q.countLog(`"fenced a broker`) > 0 {
				t.Errorf("went from term %d to %d, or fenced a broker", term, q.term())
			}
		})
	}
}

func TestLeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	q := startQuorum(t, 3, 1)
	hung := q.leader()
	hung.syncTime = time.Hour
	q.beginCreate(hung, "never")
	q.await("another voter leads", 7*time.Second, func() bool { return q.leader() != hung })
	q.awaitLeader()
	if q.create(creation("t", 1, 1)); q.image().TopicByName("never") != nil {
		t.Error("a change that no disk holds was committed")
	}
}

func TestLeaderWhoseDiskStaysSlowIsReplaced(t *testing.T) {
	for _, syncTime := range []time.Duration{2 * time.Second, 4 * time.Second, 6 * time.Second} {
		q := startQuorum(t, 3, 1)
		slow := q.leader()
		slow.syncTime = syncTime
		q.awaitAmidChanges("another voter leads", time.Minute, func() bool { return q.leader() != slow })
	}
}

func TestSyncsOfASecondLeaveALeaderItsPulses(t *testing.T) {
	q := startQuorum(t, 3, 1)
	slow, term := q.leader(), q.term()
	for _, syncTime := range []time.Duration{time.Second, 4 * time.Second} {
		slow.syncTime = syncTime
		until := q.now + 40*time.Second/(syncTime/time.Second)
		q.awaitAmidChanges("the time is up", time.Minute, func() bool { return q.now >= until })
	}
	if q.term() != term {
		t.Errorf("went from term %d to %d", term, q.term())
	}
}

func TestLeaderThatHearsNoOneIsReplacedOnce(t *testing.T) {
	q := startQuorum(t, 3, 2)
	deaf, term := q.leader(), q.term()
	for _, v := range q.others(deaf) {
		q.cut(v, deaf)
	}
	q.run(30 * time.Second)
	clear(q.cuts)
	if q.run(5 * time.Second); q.leader() == deaf || q.term() != term+1 {
		t.Errorf("went from term %d to %d", term, q.term())
	}
}

func TestSnapshotsTruncateTheLogAndCatchOthersUp(t *testing.T) {
	q := newQuorum(t, 3, 1)
	for _, v := range q.voters {
		v.options.SnapshotBytes = 500
	}
	q.start(q.voters...)
	leader := q.awaitLeader()
	q.addBroker(10)
	behind, brokerIndex := q.others(leader)[0], q.image().Index()
	q.kill(behind)
	for i := range 50 {
		q.create(creation(fmt.Sprint("t", i), 1, 1))
	}
	if n := len(leader.stored.Entries); n > 10 {
		t.Errorf("the stored log has %d entries", n)
	}

	feed := q.answer(q.submit(leader, q.newConn(), &wire.FeedRequest{AfterIndex: brokerIndex}))
	image, err := metadata.DecodeSnapshot(feed.(*wire.FeedResponse).Snapshot)
	if err != nil || image.Index() != q.image().Index() {
		t.Errorf("a broker that is far behind got %v, %v", image, err)
	}

	// The first copy of the snapshot is lost.
	q.start(behind)
	q.await("a snapshot is on its way", time.Second, func() bool {
		for i, p := range q.network {
			if req, ok := p.event.Request.(*wire.PeerRequest); ok && len(req.AppendTo(nil)) > 1000 {
				q.network[i].event.Request = &wire.PeerRequest{From: req.From, To: req.To, VoterIDs: req.VoterIDs}
				return true
			}
		}
		return false
	})
	q.await("the quorum is whole", 5*time.Second, q.whole)
	q.wantLog("caught up from the leader's metadata snapshot")

	q.kill(q.voters...)
	q.start(q.voters...)
	if q.awaitLeader(); q.image().TopicByName("t49") == nil {
		t.Error("a topic did not survive the restart")
	}
}

func TestFeedAnswersInTheStepThatCommits(t *testing.T) {
	q := startQuorum(t, 3, 1)
	feed := q.poll(q.leader())
	if q.run(time.Second); feed.response != nil {
		t.Fatalf("an idle poll got %+v", feed.response)
	}
	q.create(creation("t", 1, 1))
	if r, ok := feed.response.(*wire.FeedResponse); !ok || len(r.Entries) != 1 {
		t.Errorf("got %+v", feed.response)
	}
}

func TestDescribeQuorumNamesTheLeaderFromEveryVoter(t *testing.T) {
	q := startQuorum(t, 3, 1)
	req := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: core.MetadataTopic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}
	for _, v := range q.voters {
		resp := q.answer(q.submit(v, q.newConn(), req)).(*kmsg.DescribeQuorumResponse)
		p := resp.Topics[0].Partitions[0]
		if p.LeaderID != q.leader().options.NodeID || (p.ErrorCode == 0) != (v == q.leader()) ||
			len(resp.Nodes) != 3 {
			t.Errorf("voter %d answered %+v", v.options.NodeID, resp)
		}
		if v == q.leader() && (len(p.CurrentVoters) != 3 || len(p.Observers) != 1 ||
			p.CurrentVoters[2].LogEndOffset != p.HighWatermark) {
			t.Errorf("the leader answered %+v", p)
		}
	}
}

func TestEnvelopeTakesOnlyAdminRequests(t *testing.T) {
	q := startQuorum(t, 1, 0)
	truncated, anonymous := envelope(creation("t", 1, 1)), envelope(creation("t", 1, 1))
	truncated.RequestData, anonymous.RequestPrincipal = truncated.RequestData[:15], nil
	for req, want := range map[*kmsg.EnvelopeRequest]*kerr.Error{
		{}:                                     kerr.InvalidRequest,
		truncated:                              kerr.InvalidRequest,
		envelope(kmsg.NewPtrMetadataRequest()): kerr.InvalidRequest,
		envelope(&kmsg.CreateTopicsRequest{Version: 99}): kerr.UnsupportedVersion,
		anonymous: kerr.PrincipalDeserializationFailure,
	} {
		if err := q.created(q.submit(q.leader(), q.newConn(), req)); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
