package auth

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A client can be denied as often as it likes, and chooses the names, so both are limited in the log.
const (
	denialBurst     = 20
	denialInterval  = time.Second
	maxLoggedLength = 256
)

// denials counts every denial and logs some.
type denials struct {
	logger          *slog.Logger
	limiter         *rate.Limiter
	total, unlogged atomic.Int64
}

func newDenials(logger *slog.Logger) denials {
	return denials{logger: logger, limiter: rate.NewLimiter(rate.Every(denialInterval), denialBurst)}
}

func (d *denials) record(a *Action, why verdict) {
	d.total.Add(1)
	if !d.limiter.Allow() {
		d.unlogged.Add(1)
		return
	}
	fields := []any{
		"principal", clipped(a.Principal), "host", IP(a.From).String(),
		"operation", a.Operation.String(), "resource", a.Resource.String(),
	}
	if !a.AnyName {
		fields = append(fields, "name", clipped(a.Name))
	}
	fields = append(fields, "cause", string(why))
	if n := d.unlogged.Swap(0); n > 0 {
		fields = append(fields, "earlier_not_logged", n)
	}
	d.logger.Warn("denied a request", fields...)
}

func clipped(text string) string {
	if len(text) > maxLoggedLength {
		return text[:maxLoggedLength] + "..."
	}
	return text
}
