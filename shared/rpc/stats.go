package rpc

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// DurationBounds are the upper bounds, inclusive, of the buckets that calls are counted in.
var DurationBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 10 * time.Second, 30 * time.Second,
}

// errorCodeLimit is above every error code of Kafka's.
const errorCodeLimit = 192

// Stats counts what the servers of one table do. Any goroutine may read it.
type Stats struct {
	Connections atomic.Int64
	APIs        map[kmsg.Key]*APIStats

	refusals refusalCounts
}

// APIStats counts the calls of one API.
type APIStats struct {
	// Calls has the ended calls by the time since their handler started. The last bucket has no bound.
	Calls      [len(DurationBounds) + 1]atomic.Uint64
	DurationUs atomic.Int64 // nanoseconds would overflow within days of many parked fetches
	// Errors has the error codes in replies, by code. UNKNOWN_SERVER_ERROR, which is negative, is at 0.
	Errors [errorCodeLimit]atomic.Int64
	// Disconnects counts the calls that failed by closing their connection.
	Disconnects atomic.Int64
}

// Measure starts to count the calls of Kafka's APIs. It is for a table that is not yet served.
func (t *Table) Measure() *Stats {
	t.stats = &Stats{APIs: map[kmsg.Key]*APIStats{}}
	for key, api := range t.apis {
		if key <= kmsg.MaxKey {
			api.stats = new(APIStats)
			t.stats.APIs[kmsg.Key(key)] = api.stats
		}
	}
	return t.stats
}

// CountError is for a handler that answers with ReplyBody. Reply finds the error codes by itself.
func (call *Call) CountError(code int16) {
	stats := call.api.stats
	if code == 0 || stats == nil {
		return
	}
	if code < 0 || code >= errorCodeLimit {
		code = 0
	}
	stats.Errors[code].Add(1)
}

func (s *APIStats) countCall(took time.Duration) {
	bucket, _ := slices.BinarySearch(DurationBounds[:], took)
	s.Calls[bucket].Add(1)
	s.DurationUs.Add(took.Round(time.Microsecond).Microseconds())
}

func (s *APIStats) countDisconnect() {
	if s != nil {
		s.Disconnects.Add(1)
	}
}

func (s *Stats) countConnection(change int64) {
	if s != nil {
		s.Connections.Add(change)
	}
}
