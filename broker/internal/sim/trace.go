package sim

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
)

func (w *world) tracef(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%10.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) traceState() {
	for _, h := range w.histories {
		w.tracef("%s is %+v, with %d committed and %d consumed", h.name, *h.state, h.end(), h.consumer.offset)
		for _, leg := range h.open {
			w.tracef("  %s as %v is open at %d", leg.transfer.teller.id, leg.transfer.producer, leg.offset)
		}
		for _, r := range h.replicas {
			w.tracef("  %s has %d to %d, open: %v", r.b.name, r.start, r.end, r.partition != nil)
		}
	}
}

// logHandler shows a server's log lines to the oracle and copies them to the trace.
type logHandler struct {
	w       *world
	process *process
	inspect func(slog.Record)
}

func (w *world) logger(p *process, inspect func(slog.Record)) *slog.Logger {
	return slog.New(logHandler{w, p, inspect})
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo && !h.process.dead
}

func (h logHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h logHandler) WithGroup(string) slog.Handler      { return h }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	if h.w.trace != nil {
		h.w.tracef("%s %s %s", h.process.host, record.Level, describe(record))
	}
	h.inspect(record)
	return nil
}

func describe(record slog.Record) string {
	var text strings.Builder
	text.WriteString(record.Message)
	for attr := range record.Attrs {
		text.WriteString(" " + attr.String())
	}
	return text.String()
}

// countDecision reads a controller's log, because images do not say where a leader came from or how a
// reassignment ended.
func (w *world) countDecision(record slog.Record) {
	switch record.Message {
	case "completed a reassignment":
		w.result.MovesCompleted++
	case "cancelled a reassignment":
		w.result.MovesCancelled++
	}
	if !strings.HasPrefix(record.Message, "elected a partition leader") {
		return
	}
	w.result.LeaderChanges++
	for attr := range record.Attrs {
		switch attr.String() {
		case "from=eligible leader replicas":
			w.result.FromELR++
		case "from=longest surviving log":
			w.result.FromRecovery++
		}
	}
}

// checkLogged fails the run when a broker with a sound disk reports an error, such as damaged records.
func (r *brokerRun) checkLogged(record slog.Record) {
	if record.Level >= slog.LevelError && !r.degraded {
		r.w.failf("a server failed: %s logged: %s", r.b.name, describe(record))
	}
}
