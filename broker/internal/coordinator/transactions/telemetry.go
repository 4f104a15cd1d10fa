package transactions

import (
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/telemetry"
)

type totals struct {
	committed, aborted, timedOut, fenced, markerRetries atomic.Int64
}

// Stats is what this broker coordinates now, and has finished since it started.
type Stats struct {
	txn.Census
	// Each finished transaction counts in one of these.
	Committed, Aborted, TimedOut, Fenced int64
	// MarkerRetries counts a partition each time that its marker has to be sent again.
	MarkerRetries int64
}

// Stats visits every id of the loaded partitions.
func (c *Coordinator) Stats() Stats {
	t := &c.totals
	stats := Stats{
		Committed: t.committed.Load(), Aborted: t.aborted.Load(), TimedOut: t.timedOut.Load(), Fenced: t.fenced.Load(),
		MarkerRetries: t.markerRetries.Load(),
	}
	c.shards.Notify(func(s *txn.State) { s.Count(&stats.Census) })
	return stats
}

func (c *Coordinator) noteEnd(e txn.Ended) {
	outcome, total := "aborted", &c.totals.aborted
	switch {
	case e.Commit:
		outcome, total = "committed", &c.totals.committed
	case e.Cause == txn.CauseFenced:
		total = &c.totals.fenced
	case e.Cause == txn.CauseTimeout:
		total = &c.totals.timedOut
		c.timeoutWarning.Do(func() {
			c.options.Logger.Warn("aborted a transaction that outlived its producer's transaction.timeout.ms",
				"transactional_id", e.TransactionalID, "open_for", e.Decided.Sub(e.Began).Round(time.Millisecond))
		})
	}
	total.Add(1)
	if c.options.Tracer != nil {
		c.trace(e, outcome)
	}
}

func (c *Coordinator) trace(e txn.Ended, outcome string) {
	span := c.options.Tracer.StartTransaction(string(e.Cause), e.Began)
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(semconv.MessagingSystemKafka, telemetry.Text("klamm.transaction.id", e.TransactionalID),
		attribute.String("klamm.transaction.outcome", outcome),
		attribute.Int("klamm.transaction.partitions", len(e.Partitions)),
		attribute.Int64("klamm.producer.id", e.Producer.ID),
		attribute.Int("klamm.producer.epoch", int(e.Producer.Epoch)))
	span.AddEvent("decided", trace.WithTimestamp(e.Decided))
	span.End()
}
