package watch

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"
)

func TestTrendOfLag(t *testing.T) {
	for _, c := range []struct {
		lags []int64 // ten seconds apart
		want Trend
	}{
		{[]int64{5, 0}, Trend{Direction: CaughtUp}},
		{[]int64{5, 6}, Trend{Direction: Undecided}},
		{[]int64{100, 200, 300}, Trend{Direction: Growing, PerSecond: 10}},
		{[]int64{900, 800, -1, 600}, Trend{Shrinking, -10, 60_000}},
		{[]int64{7, 7, 7}, Trend{Direction: Steady}},
		{[]int64{10, 500, 20, 510, 30, 520}, Trend{Direction: Steady}},
	} {
		history, group := new(History), &Group{ID: "g"}
		for i, lag := range c.lags {
			group.Lag = lag
			history.record(time.Unix(int64(10*i), 0), &Snapshot{Groups: []*Group{group}})
		}
		if got := history.Trend(group); got != c.want {
			t.Errorf("%v: got %+v, want %+v", c.lags, got, c.want)
		}
	}
}

func TestHistoryIsBoundedAndShowsGaps(t *testing.T) {
	history, crowd := new(History), new(Snapshot)
	for i := range maxSeries + 1 {
		crowd.Groups = append(crowd.Groups, &Group{ID: fmt.Sprint(i)})
	}
	if history.record(time.Time{}, crowd); len(history.series[GroupLag]) != maxSeries {
		t.Errorf("%d series, want %d", len(history.series[GroupLag]), maxSeries)
	}
	for i := range int64(historyPoints + 5) {
		history.record(time.UnixMilli(i), &Snapshot{Groups: []*Group{{ID: "late", Lag: i}}})
	}
	history.record(time.UnixMilli(historyPoints+5), nil)
	timesMs, values := history.Read(2*historyPoints, Series{GroupLag, "late"})
	tail, err := json.Marshal(values[0][historyPoints-3:])
	if len(timesMs) != historyPoints || timesMs[0] != 6 || string(tail) != "[723,724,null]" || err != nil ||
		len(history.series[GroupLag]) != 1 {
		t.Errorf("%d points from %d, ending in %s (%v)", len(timesMs), timesMs[0], tail, err)
	}
}

func TestRatesIgnoreWhatIsNewUnknownOrRewound(t *testing.T) {
	snapshot := func(second int64, id byte, ends ...int64) *Snapshot {
		topic := &Topic{Name: "t", id: [16]byte{id}}
		for _, end := range ends {
			topic.Partitions = append(topic.Partitions, Partition{End: end})
		}
		return &Snapshot{Taken: time.Unix(second, 0), Topics: []*Topic{topic}}
	}
	for want, after := range map[float64]*Snapshot{5: snapshot(2, 1, 20, 900, 3, 900), 0: snapshot(2, 2, 900)} {
		if after.rateSince(snapshot(0, 1, 10, -1, 50)); after.Totals.WrittenPerSecond != want {
			t.Errorf("got %v a second, want %v", after.Totals.WrittenPerSecond, want)
		}
	}
}
