package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/trace"

	"github.com/klamm-mq/klamm/client/internal/spans"
)

// Permanent marks a [Handler]'s error as one that no retry will cure, such as a value that does not parse.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// process reports whether the record may be committed. If not, the worker has been retired or the consumer
// stopped, so nothing after the record is handled either.
func (w *worker) process(r *kgo.Record) (settled bool) {
	c := w.consumer
	ctx, span := c.tracer.StartProcess(w.handling, c.group, r)
	var err error
	returned := false
	defer func() {
		spans.End(span, err)
		if !returned { // as by t.Fatal. The worker is gone, and its partition would stall without a word.
			c.stop(errors.New("the handler called runtime.Goexit"))
		}
	}()
	attempts, err := c.config.retry(ctx, w.active, func() *slog.Logger { return w.about(r) }, func() error {
		defer w.isActive() // It ends w.active, if Run's context has ended meanwhile.
		return w.handle(ctx, fromFranz(r))
	})
	// During a shutdown the cause may be the shutdown, so the next owner judges the record.
	if returned = true; err == nil || !w.isActive() {
		return err == nil
	}

	failure := notHandled(r, attempts, err)
	if c.deadLetter == nil {
		c.stop(failure)
		return false
	}
	if refusal := w.sendDeadLetter(ctx, r, attempts, err); refusal != nil {
		if w.isActive() {
			c.stop(fmt.Errorf("%w; nor dead-lettered: %w", failure, refusal))
		}
		return false
	}
	w.about(r).WarnContext(ctx, "the record was dead-lettered", "to", c.config.deadLetter, "error", err)
	return true
}

// retry calls handle until it succeeds, the retries are spent or active ends. ctx holds the record's span.
func (c *config) retry(
	ctx, active context.Context, logger func() *slog.Logger, handle func() error,
) (attempts int, err error) {
	const maxBackoff = 30 * time.Second
	for backoff := c.backoff; ; backoff = max(min(2*backoff, maxBackoff), backoff) {
		attempts++
		err = attempt(ctx, logger, handle)
		_, permanent := errors.AsType[permanentError](err)
		if err == nil || permanent || attempts > c.retries || active.Err() != nil {
			return attempts, err
		}
		logger().WarnContext(ctx, "the handler failed and will be retried", "attempts", attempts, "error", err)
		trace.SpanFromContext(ctx).AddEvent("retry")
		if !wait(active, backoff) {
			return attempts, err
		}
	}
}

// attempt calls handle. A panic is an error, or one bad record would crash every member in turn.
func attempt(ctx context.Context, logger func() *slog.Logger, handle func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v", cause)
			logger().ErrorContext(ctx, "the handler panicked", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	return handle()
}

func notHandled(r *kgo.Record, attempts int, cause error) error {
	return fmt.Errorf("%q partition %d offset %d was not handled (attempts: %d): %w",
		r.Topic, r.Partition, r.Offset, attempts, cause)
}

func (w *worker) about(r *kgo.Record) *slog.Logger { return about(w.consumer.logger, r) }

func about(logger *slog.Logger, r *kgo.Record) *slog.Logger {
	return logger.With("topic", r.Topic, "partition", r.Partition, "offset", r.Offset)
}

// newDeadLetterProducer waits for all replicas whatever the options say, since the copy is followed by a commit.
func newDeadLetterProducer(c config) (*Producer, error) {
	c.Acks, c.RoundRobin = "all", false
	// Whatever size could be consumed is offered to the broker, but one record at a time, so that no batch is
	// refused for the sum of its records.
	c.BufferBytes = 1
	return newProducer(&c, kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchMaxBytes(64<<20), kgo.ProducerLinger(0))
}

func deadLetter(topic, group string, r *kgo.Record, attempts int, cause error) Message {
	const prefix, maxErrorBytes = "dead-letter.", 1024
	m := Message{Topic: topic, Key: r.Key, Value: r.Value}
	// A record that was replayed and failed again keeps only the latest account.
	m.Headers = slices.DeleteFunc(fromFranz(r).Headers, func(h Header) bool { return strings.HasPrefix(h.Key, prefix) })
	add := func(name, value string) { m.Headers = append(m.Headers, Header{prefix + name, []byte(value)}) }
	add("topic", r.Topic)
	add("partition", strconv.Itoa(int(r.Partition)))
	add("offset", strconv.FormatInt(r.Offset, 10))
	add("timestamp", strconv.FormatInt(r.Timestamp.UnixMilli(), 10))
	add("group", group)
	add("attempts", strconv.Itoa(attempts))
	text := cause.Error()
	add("error", strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], ""))
	return m
}

// sendDeadLetter keeps trying while the topic is merely unavailable.
func (w *worker) sendDeadLetter(ctx context.Context, r *kgo.Record, attempts int, cause error) error {
	c := w.consumer
	m := deadLetter(c.config.deadLetter, c.group, r, attempts, cause)
	for {
		_, err := c.deadLetter.Send(ctx, m)
		unavailable := errors.Is(err, kgo.ErrRecordTimeout) || isPassing(err)
		if err == nil || !unavailable || errors.Is(err, kerr.UnknownTopicOrPartition) || !wait(w.active, time.Second) {
			return err
		}
		w.about(r).WarnContext(ctx, "the dead-letter topic is unavailable; trying again", "error", err)
	}
}
