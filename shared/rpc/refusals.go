package rpc

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/klamm-mq/klamm/shared/wire"
)

// Refused peers try again in a loop. So in each interval one line is logged about each limit, and
// maxFaultLines about all other faults of peers.
const (
	refusalLogInterval = 10 * time.Second
	maxFaultLines      = 100
)

// logWindows counts the lines about each limit, and under "" the others.
type logWindows struct {
	mu      sync.Mutex
	byLimit map[string]logWindow
}

type logWindow struct {
	began time.Time
	lines int
}

func (w *logWindows) allow(limit string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	window := w.byLimit[limit]
	if time.Since(window.began) >= refusalLogInterval {
		window = logWindow{began: time.Now()}
	}
	window.lines++
	w.byLimit[limit] = window
	return window.lines == 1 || limit == "" && window.lines <= maxFaultLines
}

// Refused counts and logs a cause made by wire.Exceeded, for a handler that answers a limit with an error code.
func (call *Call) Refused(cause error) {
	call.conn.hub.log(slog.LevelWarn, "refusing a request", call.Session, cause)
}

// log also counts a cause that names a limit.
func (h *Hub) log(level slog.Level, message string, s *Session, cause error) {
	attrs := []slog.Attr{slog.String("listener", s.Listener)}
	if s.RemoteAddr != nil {
		attrs = append(attrs, slog.String("peer", s.RemoteAddr.String()))
	}
	limit := ""
	if exceeded, ok := errors.AsType[*wire.LimitError](cause); ok {
		limit = exceeded.Limit
		attrs = append(attrs, slog.String("limit", limit))
		h.table.stats.countRefusal(limit)
	}
	if level == slog.LevelDebug || level == slog.LevelError || h.logged.allow(limit) {
		h.options.Logger.LogAttrs(context.Background(), level, message, append(attrs, slog.Any("cause", cause))...)
	}
}

// refusalCounts is the part of Stats that counts by the name of a limit.
type refusalCounts struct {
	mu      sync.Mutex
	byLimit map[string]int64
}

func (s *Stats) countRefusal(limit string) {
	if s == nil {
		return
	}
	s.refusals.mu.Lock()
	defer s.refusals.mu.Unlock()
	if s.refusals.byLimit == nil {
		s.refusals.byLimit = map[string]int64{}
	}
	s.refusals.byLimit[limit]++
}

// Refusals says how often each limit has refused a request or closed a connection.
func (s *Stats) Refusals() map[string]int64 {
	s.refusals.mu.Lock()
	defer s.refusals.mu.Unlock()
	return maps.Clone(s.refusals.byLimit)
}
