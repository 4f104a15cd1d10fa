package partition

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

func (r *replica) guard() producer.Guard {
	guard, err := r.BeginVerification(producer.Claim{ProducerID: 1}, AnyEpoch)
	must(r.t, err)
	return guard
}

func (r *replica) transact(guard producer.Guard) error {
	b := record("in a transaction", &batch.Producer{ID: 1, Transactional: true})
	_, err := r.AppendVerified(b, guard, AcksAll, AnyEpoch, start, func(Appended) {})
	return err
}

func (r *replica) abort() {
	_, err := r.AppendMarker(batch.Marker{ProducerID: 1}, 1, AnyEpoch, start)
	must(r.t, err)
}

func wantStable(t *testing.T, offset int64, replicas ...*replica) {
	t.Helper()
	for _, r := range replicas {
		if view, err := r.Bounds(RoamingConsumer, AnyEpoch); err != nil || view.StableOffset != offset {
			t.Fatalf("broker %d has %+v, %v; want the last stable offset %d", r.nodeID, view, err, offset)
		}
	}
}

func TestTheStableOffsetWaitsForACommittedMarkerOnEveryReplica(t *testing.T) {
	leader, follower := pair(t, unflushed())
	leader.produce(record("before", nil), AcksAll)
	must(t, leader.transact(leader.guard()))
	leader.produce(record("after", nil), AcksAll)
	follower.catchUp(leader)
	leader.abort()
	wantStable(t, 1, leader, follower)
	must(t, follower.fetch(leader))
	wantStable(t, 1, leader, follower)
	follower.catchUp(leader)
	wantStable(t, 4, leader, follower)
}

func TestCuttingAMarkerOpensItsTransactionAgain(t *testing.T) {
	first, second := pair(t, unflushed())
	must(t, first.transact(first.guard()))
	second.catchUp(first)
	first.abort()
	become(led(2, 1, 1, 2), first, second)
	second.produce(record("in its place", nil), AcksAll)
	first.catchUp(second)
	wantStable(t, 0, first, second)
	if aborted, err := first.log.Aborted(0, 2, true); aborted != nil || err != nil {
		t.Fatalf("the cut marker left %v, %v", aborted, err)
	}
}

func TestAGuardEndsWithItsLeadership(t *testing.T) {
	leader, _ := pair(t, unflushed())
	guard := leader.guard()
	become(led(2, 1, 1, 2), leader)
	become(led(1, 2, 1, 2), leader)
	want(t, leader.transact(guard), kerr.NotLeaderForPartition)
	must(t, leader.transact(leader.guard()))
}

func TestAGuardEndsWithItsTopic(t *testing.T) {
	deleted, again := newReplica(t, 1, unflushed()), newReplica(t, 1, unflushed())
	again.id.TopicID[0]++
	want(t, again.transact(deleted.guard()), kerr.NotLeaderForPartition)
	must(t, again.transact(again.guard()))
}

func TestRetentionWaitsForAnOpenTransactionButDeleteRecordsDoesNot(t *testing.T) {
	topic := unflushed().Topic
	topic.Delete, topic.RetentionBytes, topic.RetentionAge = true, -1, time.Second
	leader, follower := pair(t, NewConfig(topic))
	must(t, leader.transact(leader.guard()))
	leader.produce(record("after", nil), AcksAll)
	follower.catchUp(leader)
	must(t, leader.Retain(start.Add(time.Hour)))
	wantStable(t, 0, leader)
	_, err := leader.DeleteRecords(1, start)
	must(t, err)
	wantStable(t, 1, leader)
	leader.abort()
	follower.catchUp(leader)
	if must(t, leader.Retain(start.Add(time.Hour))); leader.log.StartOffset() != 3 {
		t.Fatalf("after the marker the log starts at %d", leader.log.StartOffset())
	}
}
