package liveness

import (
	"slices"
	"testing"
	"time"
)

const (
	timeout = 3 * time.Second
	step    = 50 * time.Millisecond
)

// lossTimes returns when each of five brokers is first lost, or 0. Broker i speaks on connection i+1.
// Those in closed and silent go that way at time zero.
func lossTimes(closed, silent []int32) [5]time.Duration {
	tracker, ids := NewTracker(timeout), []int32{0, 1, 2, 3, 4}
	var times [5]time.Duration
	for now := time.Duration(0); now < time.Minute; now += step {
		for _, id := range ids {
			tracker.Track(id, 1, now)
			if now == 0 || !slices.Contains(closed, id) && !slices.Contains(silent, id) {
				tracker.Heard(id, 1, uint64(id+1), now)
			}
			if slices.Contains(closed, id) {
				tracker.Closed(uint64(id+1), now)
			}
		}
		for _, loss := range tracker.Lost(ids, now) {
			times[loss.ID] = now
			ids = slices.DeleteFunc(ids, func(id int32) bool { return id == loss.ID })
		}
	}
	return times
}

func TestTimeAllowedDependsOnHowManyVanishAndHow(t *testing.T) {
	const quick, long = RedialGrace, patienceFactor * timeout
	for name, c := range map[string]struct {
		closed, silent []int32
		want           [5]time.Duration
	}{
		"one of each":  {[]int32{0}, []int32{1}, [5]time.Duration{quick, timeout}},
		"most silent":  {nil, []int32{0, 1, 2}, [5]time.Duration{long, long, long}},
		"most closed":  {[]int32{0, 1, 2, 3}, nil, [5]time.Duration{quick, quick, quick, quick}},
		"all closed":   {[]int32{0, 1, 2, 3, 4}, nil, [5]time.Duration{long, long, long, long, long}},
		"none missing": {},
	} {
		if got := lossTimes(c.closed, c.silent); got != c.want {
			t.Errorf("%s: lost at %v, want %v", name, got, c.want)
		}
	}
}

func TestLateNewsOfAnOldConnectionOrEpochChangesNothing(t *testing.T) {
	tracker := NewTracker(timeout)
	tracker.Track(1, 7, 0)
	tracker.Heard(1, 7, 9, 0)
	tracker.Heard(1, 7, 5, 0)
	tracker.Closed(5, 0)
	if lost := tracker.Lost([]int32{1}, time.Second); len(lost) > 0 {
		t.Errorf("after an old connection closed: %v", lost)
	}
	tracker.Heard(1, 6, 10, timeout)
	if lost := tracker.Lost([]int32{1}, timeout); !slices.Equal(lost, []Loss{{1, Silent}}) {
		t.Errorf("after a heartbeat of an old epoch: %v", lost)
	}
}

func TestProbationDoublesUpToALimitAndIsForgiven(t *testing.T) {
	var p Probation
	var now time.Duration
	for i, c := range []struct {
		upFor       time.Duration
		wantSeconds float64
	}{
		{0, 3}, {time.Minute, 6}, {time.Minute, 12}, {time.Minute, 24}, {time.Minute, 48}, {time.Minute, 48},
		{forgiveAfter, 3},
	} {
		now += c.upFor
		p.Failed(1, now)
		p.Returned(1, now)
		if got := p.EndsAt(1) - now; got.Seconds() != c.wantSeconds {
			t.Errorf("failure %d: delay %v, want %v s", i+1, got, c.wantSeconds)
		}
	}
}

// agedTracker has heard the first of three brokers at time zero and the others a step later, just before a long sync.
func agedTracker(by time.Duration) (*Tracker, []int32) {
	tracker, ids := NewTracker(timeout), []int32{0, 1, 2}
	for _, id := range ids {
		tracker.Track(id, 1, 0)
		tracker.Heard(id, 1, uint64(id+1), step*time.Duration(min(id, 1)))
	}
	tracker.Age(by, step)
	return tracker, ids
}

func TestAgedBrokerIsLostOnceTheHeldOnesAreHeard(t *testing.T) {
	tracker, ids := agedTracker(timeout)
	if lost := tracker.Lost(ids, 2*step); lost != nil {
		t.Errorf("lost %v, although all may be cut off", lost)
	}
	if presence, _ := tracker.Presence(0, 2*step); presence != Present {
		t.Error("its id is free, although its heartbeat may be queued")
	}
	tracker.Heard(1, 1, 2, 3*step)
	tracker.Heard(2, 1, 3, 3*step)
	if got, want := tracker.Lost(ids, 3*step), []Loss{{0, Silent}}; !slices.Equal(got, want) {
		t.Errorf("lost %v, want %v", got, want)
	}
}

func TestAgeCountsTowardsTheLongTimeout(t *testing.T) {
	tracker, ids := agedTracker(timeout)
	for i, want := range []int{0, 1, 3} {
		now := step * time.Duration(2+i)
		tracker.Age(timeout, now)
		if lost := tracker.Lost(ids, now); len(lost) != want {
			t.Errorf("after %d time-outs lost %v, want %d", 2+i, lost, want)
		}
	}
}
