package move

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klamm-mq/klamm/client/internal/placement"
)

// world is a queue of moves from brokers 1,2 to 1,3, and the cluster that it looks at.
type world struct {
	*queue
	State
	t   *testing.T
	now time.Time
}

func newWorld(t *testing.T, partitions int32, parallel int) *world {
	w := &world{t: t, now: time.Unix(1, 0)}
	w.Brokers = []placement.Broker{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 4}}
	var moves []Move
	for index := range partitions {
		id, from := placement.ID{Topic: "t", Index: index}, []int32{1, 2}
		w.Partitions = append(w.Partitions, Partition{ID: id, Leader: 1, ISR: from, Replicas: from})
		moves = append(moves, Move{Move: placement.Move{ID: id, From: from, To: []int32{1, 3}}, seen: from})
	}
	w.queue = newQueue(moves, parallel)
	return w
}

func (w *world) set(index int32, replicas ...int32) {
	p := &w.Partitions[index]
	p.Replicas, p.Adding, p.Removing = replicas, nil, nil
}

func (w *world) begin(m placement.Move) {
	p := &w.Partitions[m.Index]
	p.Replicas, p.Adding, p.Removing = m.To, m.Added(), without(m.From, m.To)
}

func (w *world) wantStarts(want ...int32) {
	w.t.Helper()
	var got []int32
	for _, t := range w.observe(w.State, w.now) {
		got = append(got, t.Index)
		w.started(t)
		w.begin(t.Move.Move)
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("partitions %v start, want %v", got, want)
	}
}

func TestAMoveStartsOnlyWhenASlotIsFree(t *testing.T) {
	w := newWorld(t, 3, 2)
	w.wantStarts(0, 1)
	w.wantStarts()
	w.set(1, 1, 3)
	w.wantStarts(2)
	w.set(0, 1, 3)
	w.set(2, 1, 3)
	if w.wantStarts(); !w.empty() || w.tally.Done != 3 {
		t.Errorf("got %+v", w.tally)
	}
}

func TestAMoveWhoseAnswerWasLostTakesItsSlotOnce(t *testing.T) {
	w := newWorld(t, 2, 1)
	w.begin(w.observe(w.State, w.now)[0].Move.Move)
	w.wantStarts()
	w.set(0, 1, 3)
	w.wantStarts(1)
}

func TestPartitionsThatChangedOrWentSinceThePlanAreLeftOut(t *testing.T) {
	w := newWorld(t, 3, 5)
	w.set(0, 1, 2, 4)
	w.Partitions = w.Partitions[:2]
	if w.wantStarts(1); w.tally.Total != 1 {
		t.Errorf("got %+v", w.tally)
	}
}

func TestAnObstructedMoveWaitsAndLetsOthersPass(t *testing.T) {
	w := newWorld(t, 2, 1)
	w.Brokers[2].Down = true
	if w.wantStarts(); !strings.Contains(w.tally.Obstacle, "broker 3, which is down") {
		t.Errorf("got %+v", w.tally)
	}
	w.Brokers[2].Down, w.Partitions[0].Leader = false, noLeader
	if w.wantStarts(1); w.tally.Obstacle != "t-0 waits for a leader" {
		t.Errorf("got %+v", w.tally)
	}
}

func TestOldReplicasMeanLagAtFirstAndThenACancellation(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.wantStarts(0)
	w.set(0, 1, 2)
	if w.wantStarts(); !w.inDoubt() || w.undone != nil {
		t.Fatal("lag is not allowed for")
	}
	w.now = w.now.Add(time.Hour)
	w.begin(w.active[0].Move.Move)
	if w.wantStarts(); w.inDoubt() || w.undone != nil {
		t.Fatal("the doubt outlives its cause")
	}
	w.set(0, 1, 2)
	w.wantStarts()
	w.now = w.now.Add(2 * lagAllowance)
	if w.wantStarts(); w.undone == nil {
		t.Error("the cancellation goes unnoticed")
	}
}

func TestADrainRedirectsAMoveToADeadBrokerThoughEverySlotIsTaken(t *testing.T) {
	w := newWorld(t, 2, 2)
	w.wantStarts(0, 1)
	w.Brokers[2].Down = true
	plan, err := NewPlan(w.State, []int32{3})
	if err != nil {
		t.Fatal(err)
	}
	w.queue = newQueue(plan.Moves, 1)
	if w.wantStarts(0, 1); slices.Contains(slices.Concat(w.Partitions[0].Replicas, w.Partitions[1].Replicas), 3) {
		t.Errorf("got %v", w.Partitions)
	}
}
