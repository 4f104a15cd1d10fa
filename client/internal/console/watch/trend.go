package watch

import (
	"math"
	"time"
)

const (
	// trendPoints is two minutes at the default interval, which spans many of a consumer's commits.
	trendPoints    = 24
	minTrendPoints = 3
	// commitSeconds is how much of its own work a group may be behind only because it has yet to commit it.
	commitSeconds = 5
	// horizon is the longest estimate worth making.
	horizon = 7 * 24 * time.Hour
)

// Direction is where a group's lag is going.
type Direction string

// The directions.
const (
	Undecided Direction = "unknown"
	CaughtUp  Direction = "caught-up"
	KeepingUp Direction = "keeping-up"
	Shrinking Direction = "shrinking"
	Steady    Direction = "steady"
	Growing   Direction = "growing"
)

// Trend is a straight line through a group's latest lag.
type Trend struct {
	Direction Direction `json:"direction"`
	PerSecond float64   `json:"perSecond"`
	// ClearsInMs is set while the lag shrinks.
	ClearsInMs int64 `json:"clearsInMs,omitempty"`
}

// Trend estimates when a group will have caught up.
func (h *History) Trend(g *Group) Trend {
	if g.Lag < 0 || g.Incomplete {
		return Trend{Direction: Undecided}
	} else if g.Lag > 0 && g.MemberCount > 0 && float64(g.Lag) <= commitSeconds*g.ConsumedPerSecond {
		return Trend{Direction: KeepingUp}
	}
	timesMs, lags := h.Read(trendPoints, Series{GroupLag, g.ID})
	return fit(timesMs, lags[0], g.Lag)
}

// fit uses least squares, because lag is a sawtooth: it rises between commits and falls at each.
func fit(timesMs []int64, lags Values, lag int64) Trend {
	if lag == 0 {
		return Trend{Direction: CaughtUp}
	}
	var n, sumT, sumL, sumTT, sumTL, sumLL float64
	for i, sample := range lags {
		if !math.IsNaN(float64(sample)) {
			t, l := float64(timesMs[i]-timesMs[0])/1000, float64(sample)-float64(lag)
			n, sumT, sumL, sumTT, sumTL, sumLL = n+1, sumT+t, sumL+l, sumTT+t*t, sumTL+t*l, sumLL+l*l
		}
	}
	spreadT, spreadL, together := n*sumTT-sumT*sumT, n*sumLL-sumL*sumL, n*sumTL-sumT*sumL
	if n < minTrendPoints || spreadT <= 0 {
		return Trend{Direction: Undecided}
	}
	slope := together / spreadT
	seconds := float64(lag) / math.Abs(slope)
	switch {
	// A line that explains less than half of the variation is the sawtooth itself.
	case seconds > horizon.Seconds() || together*together < spreadT*spreadL/2:
		return Trend{Direction: Steady}
	case slope > 0:
		return Trend{Direction: Growing, PerSecond: slope}
	}
	return Trend{Shrinking, slope, max(int64(seconds*1000), 1000)}
}
