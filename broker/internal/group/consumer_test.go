package group

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAPartitionMovesOnlyAfterItsOwnerHasGivenItUp(t *testing.T) {
	r := newRig(t)
	a, b := r.modern("a"), r.modern("b")
	equal(t, "first epoch", a.step().Epoch, 2)
	a.step()
	equal(t, "b's epoch", b.step().Epoch, 3)
	equal(t, "a's epoch while it revokes", a.beat().ok().Epoch, 2)
	r.move()
	a.beat().ok()
	b.step()
	equal(t, "partitions of b", len(b.owned), 0)
	equal(t, "state", r.describeConsumers().ok().State, "Reconciling")

	a.owned = a.assigned
	equal(t, "a's epoch", a.step().Epoch, 3)
	b.step()
	equal(t, "partitions", [2]int{len(a.owned), len(b.owned)}, [2]int{2, 2})
	equal(t, "rebalances", len(r.rebalances), 2)
	written := len(r.log)
	r.settle(a, b)
	equal(t, "batches written by a stable group", len(r.log), written)
}

func TestAMemberThatKeepsItsPartitionsIsRemovedAfterItsRebalanceTimeout(t *testing.T) {
	r := newRig(t)
	a, b := r.modern("a"), r.modern("b")
	r.settle(a)
	for range testRebalance / time.Second {
		b.step()
		a.beat().ok()
		equal(t, "partitions of b", len(b.owned), 0)
		r.wait(time.Second)
	}
	a.beat().is(kerr.UnknownMemberID)
	b.step()
	equal(t, "partitions of b", len(b.owned), 4)
}

func TestOnlyThePreviousEpochIsForgivenAndOnlyWithNothingToRevoke(t *testing.T) {
	r := newRig(t)
	a, b := r.modern("a"), r.modern("b")
	b.names = []string{"b"}
	r.settle(a)
	b.step()
	r.send(a.request()).ok() // the reply is lost
	r.send(a.request()).is(kerr.FencedMemberEpoch)
	equal(t, "epoch", r.send(a.fullRequest()).ok().Epoch, a.epoch+1)
	a.owned = b.owned
	r.send(a.fullRequest()).is(kerr.FencedMemberEpoch)
	a.owned, a.epoch = nil, a.epoch+2
	a.beat().is(kerr.FencedMemberEpoch)
}

func TestHeartbeatsAreHurriedOnlyWhileTheGroupChanges(t *testing.T) {
	r := newRig(t)
	r.config.Consumer.AssignmentInterval = time.Second
	r.move()
	a, b := r.modern("a"), r.modern("b")
	equal(t, "interval", a.step().Interval, hurriedInterval)
	b.step()
	equal(t, "state", r.describeConsumers().ok().State, "Assigning")
	r.wait(testInterval)
	equal(t, "interval of one that waits", b.step().Interval, hurriedInterval)
	r.settle(a, b)
	equal(t, "interval", b.step().Interval, testInterval)
}

func TestAStaticMemberComesBackToItsPartitionsWithoutARebalance(t *testing.T) {
	r := newRig(t)
	a, b, next := r.modern("a"), r.modern("b"), r.modern("next")
	a.instanceID, next.instanceID = new("one"), new("one")
	r.settle(a, b)
	had, epoch := fmt.Sprint(a.owned), a.epoch
	next.beat().is(kerr.UnreleasedInstanceID)
	a.reset()
	equal(t, "epoch after rejoining", a.step().Epoch, epoch)
	a.leave(awayEpoch).ok()
	r.move()
	b.step()
	equal(t, "epoch", next.step().Epoch, epoch)
	equal(t, "partitions", fmt.Sprint(next.owned), had)
	a.epoch = epoch
	a.beat().is(kerr.FencedInstanceID)

	next.leave(awayEpoch).ok()
	operator := r.static("one")
	equal(t, "removal by instance id", operator.leave(), nil)
	b.step()
	equal(t, "partitions of b", len(b.owned), 4)
}

func TestAGroupFollowsItsTopics(t *testing.T) {
	r := newRig(t)
	named, matching := r.modern("named"), r.modern("matching")
	named.names, matching.names, matching.regex = []string{"c"}, nil, "^[ad]$"
	expect := func(ofNamed, ofMatching int) {
		t.Helper()
		r.topicsVersion++
		r.wait(lookupInterval)
		r.settle(named, matching)
		equal(t, "partitions", [2]int{len(named.owned), len(matching.owned)}, [2]int{ofNamed, ofMatching})
	}
	expect(0, 4)
	r.topics["c"], r.topics["d"] = [16]byte{3}, [16]byte{4}
	expect(4, 8)
	r.partitions = 5
	expect(5, 10)
	r.topics["c"] = [16]byte{5}
	delete(r.topics, "a")
	expect(5, 5)
	equal(t, "topic", named.owned[0].Topic, r.topics["c"])
	epoch := named.epoch
	r.move()
	expect(5, 5)
	equal(t, "epoch after a move", named.epoch, epoch)
}

func TestCommitsAndFetchesAreFencedByEpoch(t *testing.T) {
	r := newRig(t)
	a, b := r.modern("a"), r.modern("b")
	r.settle(a)
	old := a.epoch
	r.settle(a, b)
	a.commit(a.epoch, b.owned[0]).ok()
	a.commit(old, a.owned[0]).ok()
	a.commit(old, b.owned[0]).is(kerr.StaleMemberEpoch)
	b.commit(old, b.owned[0]).is(kerr.StaleMemberEpoch)
	a.commit(a.epoch+1, a.owned[0]).is(kerr.StaleMemberEpoch)

	c, position := r.consumer("c"), r.at("a", b.owned[0].Index, 1)
	c.commit(position).is(kerr.UnknownMemberID)
	c.stage(7, position).ok()
	c.MemberID, c.Generation = "a", old
	c.commit(position).is(kerr.UnsupportedVersion)
	c.stage(7, position).is(kerr.IllegalGeneration)

	for query, want := range map[*Query]error{
		{MemberEpoch: -1}: nil, {MemberID: &a.id, MemberEpoch: a.epoch}: nil,
		{MemberID: &a.id, MemberEpoch: old}: kerr.StaleMemberEpoch, {MemberID: new("c")}: kerr.UnknownMemberID,
	} {
		query.Group = testGroup
		call(r, func(reply Reply[[]Position]) { r.state.FetchAll(*query, reply) }).is(want)
	}
}

func TestAConsumerGroupKeepsTheOffsetsThatItUses(t *testing.T) {
	r := newRig(t)
	r.config.OffsetsRetention, r.config.ExpiryInterval = 5*time.Second, time.Second
	r.move()
	r.consumer("tool").commit(r.at("a", 0, 1), r.at("b", 0, 1)).ok()
	a := r.modern("a")
	r.settle(a)
	r.describe().is(kerr.GroupIDNotFound)
	r.delete().is(kerr.NonEmptyGroup)
	equal[error](t, "outcome", r.deleteOffsets(TopicPartition{"a", 0}).ok()[0], kerr.GroupSubscribedToTopic)
	r.wait(6 * time.Second)
	equal(t, "unused offset", r.fetch("b", 0), NoOffset)
	a.leave(leaveEpoch).ok()
	r.move()
	r.wait(4 * time.Second)
	equal(t, "offset", r.fetch("a", 0).Offset, 1)
	listed := call(r, r.state.List).ok()[0]
	equal(t, "listed", listed.GroupType+" "+listed.GroupState, "consumer Empty")
	r.wait(time.Second)
	equal(t, "records left", len(liveKeys(t, r.log)), 0)
	r.move()
	equal(t, "groups left", len(r.state.groups), 0)
}

func TestALiveGroupMovesToTheConsumerProtocolAndBack(t *testing.T) {
	r := newRig(t)
	v := &veteran{consumer: r.consumer("v"), cooperative: true, names: []string{"a"}}
	run := func(members ...*modern) {
		for range 12 {
			v.step()
			for _, m := range members {
				m.step()
			}
			r.wait(time.Second)
		}
	}
	run()
	id, m := v.MemberID, r.modern("m")
	run(m)
	equal(t, "partitions", [2]int{len(v.owned), len(m.owned)}, [2]int{2, 2})
	equal(t, "members", len(r.describeConsumers().ok().Members), 2)
	v.commit(r.at("a", v.owned[0].Index, 1)).ok()

	m.leave(leaveEpoch).ok()
	r.move() // before the rebalance that hands out what m had
	run()
	r.expect(stable, 1)
	equal(t, "partitions", len(v.owned), 4)
	equal(t, "member id", v.MemberID, id)
}

func TestAGroupThatCannotMoveStaysAsItIs(t *testing.T) {
	for why, prepare := range map[string]func(*consumer){
		"migration.policy": func(c *consumer) { c.config.Consumer.Upgrade = false; c.move() },
		"not consumers":    func(c *consumer) { c.protocolType = "connect" },
		"malformed":        func(*consumer) {}, // as are all assignments of these test consumers
	} {
		r := newRig(t)
		c := r.consumer("c")
		prepare(c)
		r.form(c)
		err := r.modern("m").beat().err
		if !errors.Is(err, kerr.GroupIDNotFound) || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want a refusal with %q", err, why)
		}
		c.heartbeat().ok()
	}
}

func TestBadHeartbeatsAreRefusedAndStoreNothing(t *testing.T) {
	r := newRig(t)
	r.maxBatchBytes = 1000
	for i, test := range []struct {
		spoil func(*Beat)
		want  error
	}{
		{func(b *Beat) { b.MemberID = " " }, kerr.InvalidRequest},
		{func(b *Beat) { b.Group = strings.Repeat("g", maxNameBytes+1) }, kerr.InvalidRequest},
		{func(b *Beat) { b.RebalanceTimeoutMillis = -1 }, kerr.InvalidRequest},
		{func(b *Beat) { b.Topics = make([]kmsg.ConsumerGroupHeartbeatRequestTopic, 1) }, kerr.InvalidRequest},
		{func(b *Beat) { b.SubscribedTopicNames, b.SubscribedTopicRegex = nil, nil }, kerr.InvalidRequest},
		{func(b *Beat) { b.MemberEpoch = awayEpoch }, kerr.InvalidRequest},
		{func(b *Beat) { b.MemberEpoch = -3 }, kerr.InvalidRequest},
		{func(b *Beat) { b.ServerAssignor = new("sticky") }, kerr.UnsupportedAssignor},
		{func(b *Beat) { b.MemberEpoch = 1 }, kerr.GroupIDNotFound},
		{func(b *Beat) { b.RackID = new(strings.Repeat("r", 1000)) }, errGroupTooLarge},
	} {
		req := r.modern("m").fullRequest()
		test.spoil(req)
		r.send(req).is(test.want)
		equal(t, fmt.Sprint("groups and batches after case ", i), len(r.state.groups)+len(r.log), 0)
	}
}

func TestRefusalsNameTheirLimit(t *testing.T) {
	r := newRig(t)
	r.config.Consumer.MaxSize, r.maxBatchBytes, r.partitions = 1, 1000, 200
	r.move()
	var reported string
	r.state.env.Limited = func(_ string, err error) { reported = err.Error() }
	names := func(limit string) {
		t.Helper()
		if !strings.Contains(reported, limit) {
			t.Fatalf("reported %q, want %q", reported, limit)
		}
	}
	r.settle(r.modern("a"))
	names("max.message.bytes")
	r.modern("b").beat().is(kerr.GroupMaxSizeReached)
	names("group.consumer.max.size")

	for i := range maxGroups {
		r.state.ensureGroup(fmt.Sprint(i))
	}
	c, req := r.consumer("c"), r.modern("m").fullRequest()
	c.Group, req.Group = "new", "new"
	c.join().is(kerr.CoordinatorNotAvailable)
	c.commit(r.at("a", 0, 1)).is(kerr.CoordinatorNotAvailable)
	r.send(req).is(kerr.CoordinatorNotAvailable)
	names("20000 groups")
}

func TestAGroupThatLosesItsLastMemberHasNothingLeftToAssign(t *testing.T) {
	r := newRig(t)
	a := r.modern("a")
	r.settle(a)
	a.leave(leaveEpoch).ok()
	for range 2 {
		d := r.describeConsumers().ok()
		equal(t, "epochs", [2]int32{d.Epoch, d.AssignmentEpoch}, [2]int32{3, 3})
		r.move()
	}
}
