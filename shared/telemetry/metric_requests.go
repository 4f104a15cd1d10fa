package telemetry

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/klamm-mq/klamm/shared/rpc"
)

var (
	connections     = Gauge("klamm_connections", "Connections that are open to this node.", "role")
	requestDuration = &Metric{
		name: "klamm_request_duration_seconds", labels: []string{"role", "api"},
		help: "Time from the start of a request's handling until its reply was ready.",
	}
	limitRefusals = Counter("klamm_limit_refusals_total",
		"Requests refused and connections closed because of a limit.", "role", "limit")
	requestErrors = Counter("klamm_request_errors_total",
		"Error codes in replies, one for each partition or other item that has one.", "role", "api", "error")
)

// MeasureRequests counts the requests of a table that is not yet served.
func (a *Admin) MeasureRequests(role string, table *rpc.Table) {
	if a == nil {
		return
	}
	stats := table.Measure()
	var bounds []float64
	for _, bound := range rpc.DurationBounds {
		bounds = append(bounds, bound.Seconds())
	}
	a.Collect(role+"_requests", func(_ context.Context, s *Samples) {
		s.Add(connections, stats.Connections.Load(), role)
		for limit, count := range stats.Refusals() {
			s.Add(limitRefusals, count, role, limit)
		}
		for key, api := range stats.APIs {
			s.addDurations(api, bounds, role, key.Name())
			s.addErrors(api, role, key.Name())
		}
	})
}

// addDurations leaves out an API that was never called, as most are not.
func (s *Samples) addDurations(api *rpc.APIStats, bounds []float64, labelValues ...string) {
	point := metricdata.HistogramDataPoint[float64]{
		Attributes: requestDuration.labelled(labelValues), Bounds: bounds,
		BucketCounts: make([]uint64, len(api.Calls)),
		Sum:          float64(api.DurationUs.Load()) * time.Microsecond.Seconds(),
	}
	for i := range api.Calls {
		point.BucketCounts[i] = api.Calls[i].Load()
		point.Count += point.BucketCounts[i]
	}
	if point.Count > 0 {
		s.histograms[requestDuration] = append(s.histograms[requestDuration], point)
	}
}

func (s *Samples) addErrors(api *rpc.APIStats, role, name string) {
	counts := map[string]int64{"DISCONNECTED": api.Disconnects.Load()}
	for code := range api.Errors {
		known := kerr.TypedErrorForCode(int16(code)) // several codes may be unknown
		if code == 0 {
			known = kerr.UnknownServerError
		}
		if count := api.Errors[code].Load(); count > 0 {
			counts[known.Message] += count
		}
	}
	for errorName, count := range counts {
		if count > 0 {
			s.Add(requestErrors, count, role, name, errorName)
		}
	}
}
