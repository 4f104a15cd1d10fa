package core_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestLostBrokerIsFencedInTime(t *testing.T) {
	for name, c := range map[string]struct {
		fault    func(*quorum, *broker)
		from, to time.Duration
		cause    string
	}{
		"killed": {
			func(_ *quorum, b *broker) { b.kill() },
			400 * time.Millisecond, 500 * time.Millisecond, "connection closed",
		},
		"killed with the quorum's leader": {
			func(q *quorum, b *broker) { q.kill(q.leader()); b.kill() },
			400 * time.Millisecond, 500 * time.Millisecond, "connection closed",
		},
		"frozen": {
			func(_ *quorum, b *broker) { b.silent = true },
			2700 * time.Millisecond, 3100 * time.Millisecond, "no heartbeat",
		},
		"frozen with the quorum's leader": {
			func(q *quorum, b *broker) { q.leader().paused, b.silent = true, true },
			2700 * time.Millisecond, 3100 * time.Millisecond, "no heartbeat",
		},
	} {
		t.Run(name, func(t *testing.T) {
			q := startQuorum(t, 3, 3)
			q.create(creation("t", 3, 3))
			victim := q.brokers[0]
			c.fault(q, victim)
			if took := q.await("it is fenced", c.to, victim.fenced); took < c.from || q.ledBy("t", victim.id) > 0 {
				t.Errorf("fenced after %v, leading %d partitions", took, q.ledBy("t", victim.id))
			}
			q.wantLog(`"fenced a broker"`, "broker=10", c.cause)
			q.wantLog("elected a partition leader", "previous=10")
			victim.silent = false
			q.await("it is unfenced", time.Second, victim.active)
		})
	}
}

func TestSlowSyncsCountAgainstALostBroker(t *testing.T) {
	const syncTime = 1400 * time.Millisecond
	for name, c := range map[string]struct {
		fault   func(*broker)
		allowed time.Duration
	}{
		"killed": {(*broker).kill, 400 * time.Millisecond},
		"frozen": {func(b *broker) { b.silent = true }, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			q := startQuorum(t, 1, 3)
			q.leader().syncTime = syncTime
			c.fault(q.brokers[0])
			q.awaitAmidChanges("it is fenced", c.allowed+3*syncTime, q.brokers[0].fenced)
			if !q.brokers[1].active() || !q.brokers[2].active() {
				t.Error("a living broker was fenced")
			}
		})
	}
}

// awaitAmidChanges is await while the leader always has something to store.
func (q *quorum) awaitAmidChanges(what string, limit time.Duration, holds func() bool) {
	q.t.Helper()
	q.await(what, limit, func() bool {
		if q.now%(time.Second/2) == 0 && q.leader() != nil {
			q.beginCreate(q.leader(), fmt.Sprint("t", q.now.Milliseconds()))
		}
		return holds()
	})
}

func TestRedialledSessionFencesNoOne(t *testing.T) {
	q := startQuorum(t, 1, 2)
	for range 20 {
		q.brokers[0].hangUp()
		q.run(330 * time.Millisecond)
	}
	if q.countLog(`"fenced a broker`) > 0 {
		t.Error("a broker was fenced")
	}
}

func TestPausedControllerFencesNoOne(t *testing.T) {
	q := startQuorum(t, 1, 1)
	v := q.leader()
	v.paused = true
	q.run(time.Minute)
	v.paused, v.inbox = false, nil
	if q.run(5 * time.Second); q.countLog(`"fenced a broker`) > 0 {
		t.Error("the broker was fenced")
	}
}

func TestBrokersThatVanishTogetherGetTheLongTimeout(t *testing.T) {
	q := startQuorum(t, 1, 3)
	for _, b := range q.brokers {
		b.silent = true
	}
	q.run(5 * time.Second)
	q.brokers[0].silent, q.brokers[1].silent = false, false
	if took := q.await("the last is fenced", 5*time.Second, q.brokers[2].fenced); took < 3*time.Second {
		t.Errorf("fenced %v after the others returned", took)
	}
	if n := q.countLog(`"fenced a broker`); n != 1 {
		t.Errorf("%d brokers were fenced", n)
	}
}

func TestHealedNetworkGivesBrokersTimeToRedial(t *testing.T) {
	q := startQuorum(t, 3, 3)
	for i, v := range q.voters {
		q.isolate(v)
		q.brokers[i].silent = true
	}
	q.run(time.Minute)
	clear(q.cuts)
	q.awaitLeader()
	q.run(2 * time.Second)
	for _, b := range q.brokers {
		b.silent = false
	}
	if q.run(10 * time.Second); q.countLog(`"fenced a broker`) > 0 {
		t.Error("a broker was fenced")
	}
}

func TestBrokerThatCannotHearStaysFenced(t *testing.T) {
	q := startQuorum(t, 3, 2)
	b := q.brokers[0]
	b.silent, b.deaf = true, true
	q.await("it is fenced", 4*time.Second, b.fenced)
	b.silent = false
	q.run(5 * time.Second)
	q.kill(q.leader())
	if q.run(5 * time.Second); !b.fenced() {
		t.Error("it was unfenced without the current metadata")
	}
}

func TestRestartedBrokerRegistersAtOnce(t *testing.T) {
	q := startQuorum(t, 3, 2)
	q.brokers[0].kill()
	q.advance()
	if err := q.newBroker(10).register(); err != nil {
		t.Errorf("after its session closed: %v", err)
	}

	old := q.brokers[1]
	old.silent = true
	q.kill(q.voters...)
	q.start(q.voters...)
	q.awaitLeader()
	again := q.newBroker(old.id)
	if err := again.register(); !kerr.IsRetriable(err) {
		t.Errorf("on other directories, before the holder could be heard: %v", err)
	}
	again.registration.LogDirs = old.registration.LogDirs
	if err := again.register(); err != nil {
		t.Errorf("on the same directories: %v", err)
	}
}

func TestContestedIDGoesToTheNewcomerOnlyIfTheHolderIsGone(t *testing.T) {
	for holderSilent, want := range map[bool]error{false: kerr.DuplicateBrokerRegistration, true: nil} {
		q := startQuorum(t, 1, 1)
		q.brokers[0].silent = holderSilent
		newcomer := q.newBroker(10)
		var err error
		q.await("the contest is decided", 4*time.Second, func() bool {
			err = newcomer.register()
			return !kerr.IsRetriable(err)
		})
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestPreferredLeaderReturnsLaterEachTime(t *testing.T) {
	q := startQuorum(t, 1, 2)
	q.create(creation("t", 2, 2))
	b := q.brokers[0]
	for _, delay := range []time.Duration{3 * time.Second, 6 * time.Second, 12 * time.Second} {
		b.kill()
		q.await("it is fenced", time.Second, b.fenced)
		b.silent = false
		q.await("it is unfenced", time.Second, b.active)
		b.rejoinISRs("t")
		took := q.await("it leads again", delay+time.Second, func() bool { return q.ledBy("t", b.id) == 1 })
		if took < delay-100*time.Millisecond {
			t.Errorf("it led again after %v, want %v", took, delay)
		}
	}
}

func TestPreferredLeaderStaysAwayWhenRebalancingIsOff(t *testing.T) {
	q := newQuorum(t, 1, 1)
	q.voters[0].options.ReturnLeaders = false
	q.start(q.voters...)
	q.awaitLeader()
	q.addBroker(10)
	q.addBroker(11)
	q.create(creation("t", 2, 2))
	b := q.brokers[0]
	b.kill()
	q.await("it is fenced", time.Second, b.fenced)
	b.silent = false
	q.await("it is unfenced", time.Second, b.active)
	b.rejoinISRs("t")
	if q.run(time.Minute); q.ledBy("t", b.id) != 0 {
		t.Error("leadership returned")
	}
}

func TestLogSummarisesWhatLeaderlessPartitionsWaitFor(t *testing.T) {
	q := startQuorum(t, 1, 2)
	q.create(creation("t", 400, 1))
	q.brokers[0].kill()
	q.run(90 * time.Second)
	if lines := q.countLog("have no leader", "partitions=200", "waiting_for=", "10"); lines < 2 || lines > 3 {
		t.Errorf("%d lines", lines)
	}
}

func TestCleanStopWarnsOfLeaderlessPartitionsOnlyIfTheyStaySo(t *testing.T) {
	q := startQuorum(t, 1, 1)
	q.create(creation("t", 1, 1))
	b := q.brokers[0]
	q.answer(q.submit(q.leader(), b.conn,
		&kmsg.BrokerHeartbeatRequest{BrokerID: b.id, BrokerEpoch: b.epoch, WantShutdown: true}))
	q.await("it is fenced", time.Second, b.fenced)
	if q.countLog("level=WARN", "have no leader") > 0 {
		t.Error("it warned at once")
	}
	q.run(10 * time.Second)
	q.wantLog("level=WARN", "have no leader")
}

func TestLogWarnsOfTopicSettingsWithoutEffect(t *testing.T) {
	q := startQuorum(t, 1, 1)
	req := creation("t", 1, 1)
	req.Topics[0].Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "file.delete.delay.ms", Value: new("1000")}}
	q.create(req)
	q.wantLog("level=WARN", "topic=t", "file.delete.delay.ms")
}
