package partition

import (
	"bytes"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/batch"
)

func TestAcksAllWaitsUntilTheFollowerHasAskedForMore(t *testing.T) {
	leader, follower := pair(t, unflushed())
	_, one := leader.produce(record("a", nil), AcksLeader)
	want(t, *one, nil)
	_, all := leader.produce(record("b", nil), AcksAll)
	must(t, follower.fetch(leader))
	want(t, *all, errWaiting)
	must(t, follower.fetch(leader))
	want(t, *all, nil)
}

func TestRetriedBatchIsStoredOnceAndWaitsForTheWatermark(t *testing.T) {
	leader, follower := pair(t, unflushed())
	first, second := &batch.Producer{ID: 5}, &batch.Producer{ID: 5, BaseSequence: 1}
	leader.produce(record("a", first), AcksAll)
	must(t, follower.fetch(leader))
	_, later := leader.produce(record("b", second), AcksAll)
	offset, retry := leader.produce(record("a", first), AcksAll)
	want(t, *retry, errWaiting)
	must(t, follower.fetch(leader))
	want(t, *retry, nil)
	want(t, *later, errWaiting)

	become(led(2, 1, 1, 2), leader, follower)
	again, _ := follower.produce(record("b", second), AcksAll)
	if end := follower.log.EndOffset(); offset != 0 || again != 1 || end != 2 {
		t.Fatalf("retries are at %d and %d of %d records, want 0 and 1 of 2", offset, again, end)
	}
}

func TestWaitingProduceEnds(t *testing.T) {
	shrunk := led(1, 0, 1)
	shrunk.PartitionEpoch++
	for name, tc := range map[string]struct {
		event func(*replica)
		want  error
	}{
		"when another broker leads": {func(r *replica) { become(led(2, 1, 2), r) }, kerr.NotLeaderForPartition},
		"when the ISR is too small": {func(r *replica) { become(shrunk, r) }, kerr.NotEnoughReplicasAfterAppend},
		"at its deadline":           {func(r *replica) { r.Tick(start.Add(timeout)) }, kerr.RequestTimedOut},
		"not before its deadline":   {func(r *replica) { r.Tick(start.Add(timeout - 1)) }, errWaiting},
		"when the replica stops":    {func(r *replica) { r.Stop(kerr.KafkaStorageError) }, kerr.KafkaStorageError},
	} {
		t.Run(name, func(t *testing.T) {
			leader := newReplica(t, 1, unflushed())
			_, outcome := leader.produce(record("a", nil), AcksAll)
			tc.event(leader)
			want(t, *outcome, tc.want)
		})
	}
}

func TestNotEnoughReplicasMeansThatTheAttemptStoredNothing(t *testing.T) {
	leader := newReplica(t, 1, unflushed())
	producer := &batch.Producer{ID: 5}
	leader.produce(record("a", producer), AcksAll)
	become(led(1, 1, 1), leader)
	_, fresh := leader.produce(record("b", nil), AcksAll)
	want(t, *fresh, kerr.NotEnoughReplicas)
	_, retry := leader.produce(record("a", producer), AcksAll)
	want(t, *retry, kerr.NotEnoughReplicas)
	if end := leader.log.EndOffset(); end != 1 {
		t.Fatalf("the log has %d records, want 1", end)
	}
}

func TestAcknowledgedRecordSurvivesAFollowerWithAnOldWatermarkTakingOver(t *testing.T) {
	leader, follower := pair(t, unflushed())
	leader.produce(record("a", nil), AcksAll)
	must(t, follower.fetch(leader)) // it has the record, and has heard of no watermark
	become(led(2, 1, 1, 2), leader, follower)
	if view, _ := follower.Bounds(Consumer, AnyEpoch); view.WatermarkCurrent || view.Limit != 0 {
		t.Fatalf("before the first fetch of the epoch consumers see %+v", view)
	}
	must(t, leader.fetch(follower))
	if view, _ := follower.Bounds(Consumer, AnyEpoch); !view.WatermarkCurrent || view.Limit != 1 {
		t.Fatalf("after it they see %+v", view)
	}
}

func TestReplicasThatLedInTurnEndIdentical(t *testing.T) {
	a, b := pair(t, unflushed())
	for epoch := range int32(4) {
		leader := []*replica{a, b}[epoch%2]
		become(led(leader.nodeID, epoch, leader.nodeID), a, b)
		leader.produce(record(string('a'+epoch), nil), AcksLeader)
	}
	for range 4 {
		must(t, a.fetch(b))
	}
	if !bytes.Equal(a.bytesFrom(0), b.bytesFrom(0)) || a.log.EndOffset() != 2 {
		t.Fatalf("the logs differ: %q and %q", a.bytesFrom(0), b.bytesFrom(0))
	}
}

func TestFetchOfAnotherEpochMovesNothing(t *testing.T) {
	leader, follower := pair(t, unflushed())
	leader.produce(record("a", nil), AcksLeader)
	must(t, follower.fetch(leader))
	become(led(1, 1, 1, 2), leader)
	want(t, follower.fetch(leader), kerr.FencedLeaderEpoch)
	become(led(1, 2, 1, 2), follower)
	want(t, follower.fetch(leader), kerr.UnknownLeaderEpoch)
	want(t, leader.Fetched(2, 1, Position{LeaderEpoch: AnyEpoch, Offset: 1}, start), kerr.FencedLeaderEpoch)
	if leader.watermark != 0 || len(leader.proposals) != 0 {
		t.Fatalf("watermark %d, proposals %v", leader.watermark, leader.proposals)
	}
}

func TestFollowerRefusesDamageAnywhereInABatch(t *testing.T) {
	leader, follower := pair(t, unflushed())
	leader.produce(record("a", nil), AcksLeader)
	at, err := follower.FetchPosition(1, nil)
	must(t, err)
	for i := range leader.bytesFrom(0) {
		damaged := leader.bytesFrom(0)
		damaged[i] ^= 0x10
		if follower.Receive(at, Reply{Records: damaged}, start) == nil || follower.log.EndOffset() != 0 {
			t.Fatalf("a batch with byte %d changed was accepted", i)
		}
	}
}

func TestReplyToAnOlderFetchIsDropped(t *testing.T) {
	leader, follower := pair(t, unflushed())
	leader.produce(record("a", nil), AcksLeader)
	at, err := follower.FetchPosition(1, nil)
	must(t, err)
	become(led(1, 1, 1, 2), follower)
	want(t, follower.Receive(at, Reply{Records: leader.bytesFrom(0)}, start), ErrNotFollowing)
}

func TestFlushMessagesOneAcknowledgesOnlyWhatEveryReplicaHasSynced(t *testing.T) {
	c := unflushed()
	c.FlushMessages = 1
	leader, follower := pair(t, c)
	_, one := leader.produce(record("a", nil), AcksLeader)
	_, all := leader.produce(record("b", nil), AcksAll)
	must(t, follower.fetch(leader))
	want(t, *one, errWaiting)
	if leader.flushes != 1 {
		t.Fatalf("two appends asked for %d syncs, want one for both", leader.flushes)
	}
	leader.Flush(start)
	want(t, *one, nil)

	_, err := follower.FetchPosition(1, &Watch{Waker: follower})
	want(t, err, ErrFlushing)
	want(t, *all, errWaiting)
	follower.Flush(start)
	if follower.wakeups != 1 {
		t.Fatal("the fetcher was not woken by the sync")
	}
	must(t, follower.fetch(leader))
	want(t, *all, nil)
}

func TestFailedSyncAcknowledgesNothing(t *testing.T) {
	c := unflushed()
	c.FlushMessages = 1
	leader := newReplica(t, 1, c)
	_, outcome := leader.produce(record("a", nil), AcksLeader)
	leader.syncErr = syscall.EIO
	leader.Flush(start)
	leader.syncErr = nil
	leader.Flush(start)
	want(t, *outcome, errWaiting)
}

func TestSyncThatLacksADescriptorIsTriedAgain(t *testing.T) {
	c := unflushed()
	c.FlushMessages = 1
	leader := newReplica(t, 1, c)
	_, outcome := leader.produce(record("a", nil), AcksLeader)
	leader.openErr = syscall.EMFILE
	leader.Flush(start)
	want(t, *outcome, errWaiting)
	leader.openErr = nil
	if leader.Tick(start.Add(flushBackoff)); leader.flushes != 2 {
		t.Fatalf("%d syncs were asked for, want 2", leader.flushes)
	}
	leader.Flush(start)
	want(t, *outcome, nil)
}

func TestCutLeavesThePartitionFreeForEventLoops(t *testing.T) {
	a, b := pair(t, unflushed())
	a.produce(record("a", nil), AcksLeader)
	become(led(2, 1, 1, 2), a, b)
	syncs := 0
	a.onSync = func() {
		if syncs++; !a.mu.TryLock() {
			t.Fatal("the partition's lock is held across a sync")
		}
		a.mu.Unlock()
	}
	if must(t, a.fetch(b)); syncs == 0 || a.log.EndOffset() != 0 {
		t.Fatalf("after %d syncs the log ends at %d", syncs, a.log.EndOffset())
	}
}

func TestFlushMsSyncsInTheBackground(t *testing.T) {
	c := unflushed()
	c.FlushInterval = time.Second
	leader := newReplica(t, 1, c)
	_, outcome := leader.produce(record("a", nil), AcksLeader)
	want(t, *outcome, nil)
	leader.Tick(start.Add(time.Second - 1))
	early := leader.flushes
	leader.Tick(start.Add(time.Second))
	if early != 0 || leader.flushes != 1 {
		t.Fatalf("%d syncs before flush.ms and %d at it, want 0 and 1", early, leader.flushes)
	}
}

func TestConsumersAreWokenByCommitsAndFollowersByAppends(t *testing.T) {
	leader, follower := pair(t, unflushed())
	var consumer, gone replica
	here := Position{LeaderEpoch: AnyEpoch, LastEpoch: -1}
	cancelled := &Watch{Waker: &gone}
	for watch, reader := range map[*Watch]Reader{
		cancelled: Consumer, {Waker: &consumer}: Consumer, {Waker: follower}: Follower,
	} {
		_, err := leader.Look(reader, here, watch)
		must(t, err)
	}
	leader.Unwatch(cancelled)

	leader.produce(record("a", nil), AcksLeader)
	if follower.wakeups != 1 || consumer.wakeups != 0 {
		t.Fatalf("the append woke the follower %d times and the consumer %d", follower.wakeups, consumer.wakeups)
	}
	must(t, follower.fetch(leader))
	must(t, follower.fetch(leader))
	if follower.wakeups != 1 || consumer.wakeups != 1 || gone.wakeups != 0 {
		t.Fatalf("after the commit: %d, %d, %d, want 1, 1, 0", follower.wakeups, consumer.wakeups, gone.wakeups)
	}
}

func TestLedgerEndsWithItsEpoch(t *testing.T) {
	leader := newReplica(t, 1, unflushed())
	ledger := leader.Ledger(func() time.Time { return start })
	end, err := ledger.Append(record("a", nil))
	must(t, err)
	become(led(1, 1, 1, 2), leader)
	_, err = ledger.Append(record("b", nil))
	want(t, err, kerr.NotLeaderForPartition)
	_, err = ledger.ReadBatches(0, 100)
	want(t, err, kerr.NotLeaderForPartition)
	err = errWaiting
	ledger.AwaitCommit(end, timeout, func(result error) { err = result })
	want(t, err, kerr.NotLeaderForPartition)
}

func TestLedgerIsWitnessedOnlyIfAWriteWouldWaitForAFollower(t *testing.T) {
	for _, c := range []struct {
		isr    []int32
		minISR int32
		want   bool
	}{{[]int32{1, 2}, 1, true}, {[]int32{1, 2}, 2, true}, {[]int32{1}, 1, false}, {[]int32{1, 2}, 3, false}} {
		leader, state := newReplica(t, 1, unflushed()), led(1, 1, c.isr...)
		state.Replicas, state.MinISR = []int32{1, 2, 3}, c.minISR
		become(state, leader)
		if got := leader.Ledger(func() time.Time { return start }).Witnessed(); got != c.want {
			t.Errorf("with the ISR %v and a minimum of %d: %v", c.isr, c.minISR, got)
		}
	}
}

func TestWaitingProduceOutlastsANewEpochOfTheSameLeader(t *testing.T) {
	leader, follower := pair(t, unflushed())
	_, outcome := leader.produce(record("a", nil), AcksAll)
	must(t, follower.fetch(leader))
	become(led(1, 1, 1, 2), leader, follower)
	want(t, *outcome, errWaiting)
	must(t, follower.fetch(leader))
	want(t, *outcome, nil)
}

func TestAppendTimesFollowOffsetsUnlessTheClockIsSetBack(t *testing.T) {
	leader := newReplica(t, 1, unflushed())
	const nowMs, setBackMs = 5_000_000, 1_000_000
	for _, step := range []struct{ validatedMs, wantMs int64 }{
		{nowMs, nowMs},
		{nowMs - 3, nowMs}, // overtaken by the batch of another event loop
		{nowMs + 1, nowMs + 1},
		{setBackMs, setBackMs},
		{setBackMs - 1, setBackMs},
	} {
		b, err := batch.Validate(record("a", nil), batch.Rules{MaxBytes: 1000, LogAppendTime: true, NowMs: step.validatedMs})
		must(t, err)
		at, err := leader.Append(b, AcksLeader, AnyEpoch, start)
		must(t, err)
		stored := batch.Batch(leader.bytesFrom(at.BaseOffset))
		must(t, stored.CheckCRC())
		if at.Timestamp != step.wantMs || stored.MaxTimestamp() != step.wantMs {
			t.Errorf("validated at %d, it is stored with %d and answered with %d, want %d",
				step.validatedMs, stored.MaxTimestamp(), at.Timestamp, step.wantMs)
		}
	}
}
