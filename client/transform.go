package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/trace"

	"github.com/klamm-mq/klamm/client/internal/refusal"
	"github.com/klamm-mq/klamm/client/internal/spans"
)

// A Transformer returns the messages that a record gives rise to, which may be none. It can be called for the
// same record again, after an error, a rebalance or a restart, and the messages of just one call are committed.
// So what it does besides returning them can happen twice. It must not change their slices afterwards.
//
// ctx is the context given to [Transform], with a span in the sender's trace.
type Transformer func(ctx context.Context, record Record) ([]Message, error)

// Transform consumes topics as a member of a group, and writes what transform makes of each record exactly once:
// the messages and the group's offsets are committed in one transaction. It reads only committed records, and
// so must whoever reads its output; see [WithReadCommitted]. An empty group stands for the property group.id.
//
// transform is called for one record at a time, in order within a partition. Its errors are treated as a
// [Handler]'s are, and a dead letter is part of the transaction.
//
// Transform waits through outages. When ctx ends, it finishes a commit that is under way, leaves the group and
// returns nil. It returns an error if a record has failed for good and there is no dead-letter topic, or if the
// cluster refuses the client or a message. Whatever was not committed is left for the group's next member.
func Transform(ctx context.Context, group string, topics []string, transform Transformer, options ...Option) error {
	cfg, err := newConfig(options)
	if err != nil {
		return err
	}
	if group, err = cfg.checkSubscription(group, topics); err != nil {
		return err
	}
	switch {
	case transform == nil:
		return errors.New("Transform needs a transformer, not nil")
	case cfg.Acks != "" && cfg.Acks != "all", cfg.Idempotence != nil && !*cfg.Idempotence:
		return errors.New("transactions need acks=all and enable.idempotence=true")
	}
	p := &pipeline{config: *cfg, logger: cfg.logger.With("group", group),
		group: group, topics: topics, transform: transform}
	givenID := cmp.Or(cfg.transformID, cfg.TransactionalID)
	p.id = cmp.Or(givenID, group+"-"+rand.Text())
	for {
		// After a failure nobody here can know whether the last commit happened. A new session has the
		// coordinator settle it, and goes on from the offsets that the group then has.
		err := p.runSession(ctx)
		_, final := errors.AsType[finalError](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case givenID != "" && isFencing(err):
			return fmt.Errorf("group %q: another process has taken the transactional id %q, or a transaction "+
				"outlasted transaction.timeout.ms: %w", group, givenID, err)
		case final || !isCuredByNewSession(err):
			return fmt.Errorf("group %q: %w", group, err)
		}
		p.logger.Warn("the transaction failed; going on from the last commit", "error", err)
		if !wait(ctx, time.Second) {
			return nil
		}
	}
}

// finalError ends Transform whatever it wraps, such as a transformer's own network error.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func isFencing(err error) bool {
	_, final := errors.AsType[finalError](err)
	return !final && (errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch))
}

func isCuredByNewSession(err error) bool {
	if _, refused := errors.AsType[*refusal.Error](err); refused || errors.Is(err, kerr.UnknownTopicOrPartition) {
		return false
	}
	return isPassing(err) || isFencing(err) || isInterruption(err) || kgo.IsRetryableBrokerErr(err) ||
		slices.ContainsFunc([]error{
			kgo.ErrRecordTimeout, kerr.TransactionAbortable, kerr.InvalidTxnState, kerr.InvalidProducerIDMapping,
			kerr.UnknownProducerID, kerr.OutOfOrderSequenceNumber, kerr.OperationNotAttempted,
			kerr.ConcurrentTransactions,
		}, func(cured error) bool { return errors.Is(err, cured) })
}

type pipeline struct {
	config    config
	logger    *slog.Logger
	group, id string
	topics    []string
	transform Transformer

	// These belong to the present session.
	session  *kgo.GroupTransactSession
	producer *Producer
	timeout  time.Duration // of a transaction
}

func (p *pipeline) connect(stop context.CancelCauseFunc) (err error) {
	c := p.config
	c.open = func(options ...kgo.Opt) (_ *kgo.Client, err error) {
		if p.session, err = kgo.NewGroupTransactSession(options...); err != nil {
			return nil, err
		}
		return p.session.Client(), nil
	}
	// A process that dies holds up its group, and the readers of its output, for the time-out.
	c.Producer = slices.Concat([]kgo.Opt{kgo.TransactionTimeout(10 * time.Second)},
		c.Producer, c.Fetch, c.GroupOptions())
	p.producer, err = newProducer(&c,
		kgo.TransactionalID(p.id),
		kgo.ConsumerGroup(p.group),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.AdjustFetchOffsetsFn(func(ctx context.Context, offsets groupOffsets) (groupOffsets, error) {
			return c.fixStarts(ctx, p.producer.engine, offsets, func(err error) { stop(finalError{err}) })
		}),
	)
	if err != nil {
		return finalError{err}
	}
	p.timeout, _ = p.producer.engine.OptValue(kgo.TransactionTimeout).(time.Duration)
	return nil
}

// runSession returns when ctx ends or something fails.
func (p *pipeline) runSession(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if err := p.connect(stop); err != nil {
		return err
	}
	engine := p.producer.engine
	defer func() {
		goodbye, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.timeout)
		defer cancel()
		engine.close(goodbye)
	}()
	defer engine.refusals.Notify(stop)()
	// This ends what the id's last owner left open, which the group's offsets would otherwise wait for.
	if _, _, err := engine.ProducerID(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("taking the transactional id %q: %w", p.id, err))
	}
	engine.AddConsumeTopics(p.topics...)
	engine.warnOfMissingTopics(ctx, p.logger, p.topics)

	for limit := 1; ; {
		fetches := p.session.PollRecords(ctx, limit)
		if err := cmp.Or(context.Cause(ctx), lastingError(fetches, p.logger)); err != nil {
			return err
		}
		began := time.Now()
		results, err := p.transformAll(ctx, fetches)
		limit = nextLimit(limit, len(results), time.Since(began))
		if err == nil && len(results) > 0 {
			err = p.commit(ctx, results)
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
}

// nextLimit sizes transactions so that their cost is shared widely, and a slow transformer still commits often.
func nextLimit(limit, records int, took time.Duration) int {
	const aim, mostRecords = 100 * time.Millisecond, 4096
	switch {
	case took > 2*aim:
		return max(int(time.Duration(records)*aim/took), 1)
	case took < aim && records == limit:
		return min(2*limit, mostRecords)
	}
	return limit
}

// result is what became of one record.
type result struct {
	ctx      context.Context // with the record's span
	messages []Message
}

// transformAll runs before the transaction begins, so that neither a slow transformer nor its retries can
// make that time out.
func (p *pipeline) transformAll(ctx context.Context, fetches kgo.Fetches) (results []result, _ error) {
	for r := range fetches.RecordsAll() {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		logger := func() *slog.Logger { return about(p.logger, r) }
		ctx, span := p.producer.tracer.StartProcess(ctx, p.group, r)
		var messages []Message
		attempts, err := p.config.retry(ctx, ctx, logger, func() (err error) {
			messages, err = p.transform(ctx, fromFranz(r))
			return err
		})
		spans.End(span, err)
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case p.config.deadLetter == "":
			return nil, finalError{notHandled(r, attempts, err)}
		default:
			logger().WarnContext(ctx, "the record will be dead-lettered", "to", p.config.deadLetter, "error", err)
			messages = []Message{deadLetter(p.config.deadLetter, p.group, r, attempts, err)}
		}
		results = append(results, result{ctx, messages})
	}
	return results, nil
}

var errRebalanced = errors.New("the group rebalanced")

// commit writes the results with the offsets of everything polled. If the group has rebalanced meanwhile, the
// session aborts instead and goes back to the last commit, which is no error.
func (p *pipeline) commit(ctx context.Context, results []result) error {
	// Once begun, a transaction is ended even during a shutdown, or it would hold up readers until its time-out.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.timeout)
	defer cancel()
	var links []trace.Link
	for _, r := range results {
		if link := trace.LinkFromContext(r.ctx); link.SpanContext.IsSampled() {
			links = append(links, link)
		}
	}
	span := p.producer.tracer.StartCommit(ctx, p.group, len(results), links)
	// The client cannot be interrupted in Begin, and need not be usable after a time-out.
	defer context.AfterFunc(ctx, p.producer.engine.abort)()
	committed, err := p.write(ctx, results)
	if err == nil && !committed {
		p.logger.Debug("a rebalance aborted the transaction; its records will be transformed again")
		spans.End(span, errRebalanced)
		return nil
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("no commit within transaction.timeout.ms: %w", ctx.Err())
	}
	spans.End(span, err)
	return err
}

func (p *pipeline) write(ctx context.Context, results []result) (committed bool, _ error) {
	if err := p.session.Begin(); err != nil {
		return false, err
	}
	for _, r := range results {
		for _, m := range r.messages {
			p.producer.SendAsync(trace.ContextWithSpan(ctx, trace.SpanFromContext(r.ctx)), m, nil)
		}
	}
	if err := p.producer.Flush(ctx); err != nil {
		_, _ = p.session.End(ctx, kgo.TryAbort) // Should that fail too, the next session or the time-out aborts.
		return false, err
	}
	return p.session.End(ctx, kgo.TryCommit)
}
