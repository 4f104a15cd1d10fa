package watch

import (
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
)

const (
	// historyPoints is an hour at the default interval.
	historyPoints = 720
	// maxSeries bounds each measure, at about 3 kB a series.
	maxSeries = 2000
)

// Measure is something whose history is kept.
type Measure int

// The measures. Those of the whole cluster have an empty subject.
const (
	Written Measure = iota
	Consumed
	TotalLag
	BrokerSize // the subject is the broker's id
	TopicWritten
	TopicSize
	GroupLag
	GroupConsumed
	measures
)

// ring holds NaN where nothing was known.
type ring struct {
	values  [historyPoints]float32
	updated int // the number of the last sample that had the subject
}

// History is the latest samples of every measure. It may be used from any goroutine.
type History struct {
	mu      sync.Mutex
	samples int
	times   [historyPoints]time.Time
	series  [measures]map[string]*ring
}

// record adds a sample. A nil snapshot leaves a gap.
func (h *History) record(at time.Time, s *Snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	slot := h.samples % historyPoints
	h.samples++
	h.times[slot] = at
	for _, subjects := range h.series {
		for _, r := range subjects {
			r.values[slot] = float32(math.NaN())
		}
	}
	if s == nil {
		return
	}
	h.put(Written, "", s.Totals.WrittenPerSecond)
	h.put(Consumed, "", s.Totals.ConsumedPerSecond)
	// A sum that lacks a group would look like a recovery.
	totalLag := float64(s.Totals.Lag)
	if s.Gaps[PartGroups] != "" || slices.ContainsFunc(s.Groups, func(g *Group) bool { return g.Incomplete }) {
		totalLag = ask.Unknown
	}
	h.put(TotalLag, "", totalLag)
	for _, b := range s.Brokers {
		h.put(BrokerSize, strconv.Itoa(int(b.ID)), float64(b.SizeBytes))
	}
	for _, t := range s.Topics {
		h.put(TopicWritten, t.Name, t.WrittenPerSecond)
		h.put(TopicSize, t.Name, float64(t.SizeBytes))
	}
	for _, g := range s.Groups {
		lag := float64(g.Lag)
		if g.Incomplete {
			lag = ask.Unknown
		}
		h.put(GroupLag, g.ID, lag)
		h.put(GroupConsumed, g.ID, g.ConsumedPerSecond)
	}
	h.forget()
}

func (h *History) put(measure Measure, subject string, value float64) {
	r := h.series[measure][subject]
	if r == nil {
		if len(h.series[measure]) >= maxSeries {
			return
		} else if h.series[measure] == nil {
			h.series[measure] = map[string]*ring{}
		}
		r = new(ring)
		for i := range r.values {
			r.values[i] = float32(math.NaN())
		}
		h.series[measure][subject] = r
	}
	r.updated = h.samples
	if value >= 0 {
		r.values[(h.samples-1)%historyPoints] = float32(value)
	}
}

// forget drops the subjects that are gone, but not at once: a group vanishes while its coordinator moves.
func (h *History) forget() {
	const grace = 24
	for _, subjects := range h.series {
		for subject, r := range subjects {
			if h.samples-r.updated > grace {
				delete(subjects, subject)
			}
		}
	}
}

// Values is a series of samples, with NaN for gaps. In JSON those are null.
type Values []float32

// MarshalJSON implements json.Marshaler.
func (v Values) MarshalJSON() ([]byte, error) {
	out := []byte{'['}
	for i, value := range v {
		if i > 0 {
			out = append(out, ',')
		}
		if math.IsNaN(float64(value)) {
			out = append(out, "null"...)
		} else {
			out = strconv.AppendFloat(out, float64(value), 'f', -1, 32)
		}
	}
	return append(out, ']'), nil
}

// Series names the history of one subject.
type Series struct {
	Measure Measure
	Subject string
}

// Read returns the latest samples, oldest first and at most limit: their times in Unix milliseconds, and the
// values of each series.
func (h *History) Read(limit int, series ...Series) (timesMs []int64, values []Values) {
	h.mu.Lock()
	defer h.mu.Unlock()
	count := min(limit, h.samples, historyPoints)
	slot := func(i int) int { return (h.samples - count + i) % historyPoints }
	timesMs = make([]int64, count)
	for i := range timesMs {
		timesMs[i] = h.times[slot(i)].UnixMilli()
	}
	for _, s := range series {
		r, read := h.series[s.Measure][s.Subject], make(Values, count)
		for i := range read {
			if read[i] = float32(math.NaN()); r != nil {
				read[i] = r.values[slot(i)]
			}
		}
		values = append(values, read)
	}
	return timesMs, values
}
