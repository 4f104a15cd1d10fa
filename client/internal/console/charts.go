package console

import (
	"math"

	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

// sparkPoints is five minutes at the default interval.
const sparkPoints = 60

// chart is what assets/charts.js draws.
type chart struct {
	Title   string  `json:"title"`
	Unit    string  `json:"unit"` // bytes, messages or rate
	TimesMs []int64 `json:"timesMs"`
	Lines   []line  `json:"lines"`
}

type line struct {
	Name   string       `json:"name"`
	Values watch.Values `json:"values"`

	series watch.Series
}

func lineOf(name string, measure watch.Measure, subject string) line {
	return line{Name: name, series: watch.Series{Measure: measure, Subject: subject}}
}

func (r *request) chart(title, unit string, lines ...line) chart {
	var series []watch.Series
	for _, l := range lines {
		series = append(series, l.series)
	}
	timesMs, values := r.watcher.History.Read(math.MaxInt, series...)
	for i := range lines {
		lines[i].Values = values[i]
	}
	return chart{title, unit, timesMs, append([]line{}, lines...)}
}

func (r *request) spark(measure watch.Measure, subject string) watch.Values {
	_, values := r.watcher.History.Read(sparkPoints, watch.Series{Measure: measure, Subject: subject})
	return values[0]
}
