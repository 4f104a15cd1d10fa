package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client/internal/spans"
)

// A Handler processes one record, and returns nil once the record need never be delivered again. After an
// error or a panic it is called again; see [WithRetries] and [Permanent]. It may keep the record's slices
// but must not change them.
//
// ctx holds the values of the context given to [Consumer.Run], and a span in the sender's trace. It ends
// when the consumer can wait no longer: it no longer owns the partition, or the context given to
// [Consumer.Close] has ended. An error returned after that does not count against the record.
type Handler func(ctx context.Context, record Record) error

// A Consumer is a member of a consumer group. It delivers each record at least once: it commits an offset
// only when the records before it have been handled or dead-lettered.
type Consumer struct {
	engine     engine
	tracer     spans.Tracer
	config     *config
	logger     *slog.Logger
	group      string
	topics     []string
	deadLetter *Producer // nil without a dead-letter topic
	close      sync.Once

	// running ends when no further record is to be started; its cause is what Run returns.
	running context.Context
	stop    context.CancelCauseFunc

	mu       sync.Mutex
	started  bool
	assigned int // partitions
	// workers holds the latest worker of each partition, a retired one until its handler has returned.
	workers map[topicPartition]*worker
}

type topicPartition struct {
	topic     string
	partition int32
}

// NewConsumer returns a consumer of topics, which joins its group in [Consumer.Run]. An empty group stands
// for the property group.id.
func NewConsumer(group string, topics []string, options ...Option) (*Consumer, error) {
	cfg, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	if group, err = cfg.checkSubscription(group, topics); err != nil {
		return nil, err
	}
	c := &Consumer{
		config: cfg, logger: cfg.logger.With("group", group), group: group, topics: slices.Clone(topics),
		workers: map[topicPartition]*worker{},
	}
	c.running, c.stop = context.WithCancelCause(context.Background())
	c.engine, err = cfg.connect(slices.Concat([]kgo.Opt{
		kgo.AutoCommitInterval(time.Second),
		// A partition that is resumed joins the next fetch, so the one under way must not last long.
		kgo.FetchMaxWait(250 * time.Millisecond),
	}, cfg.Fetch, cfg.GroupOptions()),
		kgo.ConsumerGroup(group),
		kgo.AutoCommitMarks(),
		// Otherwise records polled before a rebalance could reach a worker made after it, out of order.
		kgo.BlockRebalanceOnPoll(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.AdjustFetchOffsetsFn(func(ctx context.Context, offsets groupOffsets) (groupOffsets, error) {
			return cfg.fixStarts(ctx, c.engine, offsets, c.stop)
		}),
		kgo.OnPartitionsAssigned(c.onAssigned),
		kgo.OnPartitionsRevoked(c.onRevoked),
		kgo.OnPartitionsLost(c.onLost),
	)
	if err != nil {
		return nil, err
	}
	c.engine.refusals.Notify(c.stop)
	c.tracer = spans.NewTracer(cfg.tracing, c.engine.Client)
	if cfg.deadLetter != "" {
		if c.deadLetter, err = newDeadLetterProducer(*cfg); err != nil {
			c.engine.close(context.Background())
			return nil, err
		}
	}
	return c, nil
}

// checkSubscription returns the group to join.
func (c *config) checkSubscription(group string, topics []string) (string, error) {
	switch group = cmp.Or(group, c.GroupID); {
	case group == "":
		return "", errors.New("the consumer has no group; name one, or set the property group.id")
	case len(topics) == 0 || slices.Contains(topics, ""):
		return "", fmt.Errorf("the consumer needs the names of one or more topics, not %q", topics)
	case slices.Contains(topics, c.deadLetter):
		return "", fmt.Errorf("the consumer would read its own dead letters in %q for ever; "+
			"choose another dead-letter topic", c.deadLetter)
	}
	return group, nil
}

// Run joins the group and calls handle for each record: one at a time and in order within a partition, and in
// parallel across partitions. It waits for brokers that are away and topics that do not exist yet.
//
// It returns nil when ctx ends or Close is called. It returns an error if a record has failed for good and
// cannot be dead-lettered, or if the cluster refuses the consumer. Either way no further record is started,
// but handlers may still be running: call [Consumer.Close] next. Run can be called once.
func (c *Consumer) Run(ctx context.Context, handle Handler) error {
	c.mu.Lock()
	again := c.started
	c.started = true
	c.mu.Unlock()
	switch {
	case handle == nil:
		return errors.New("the consumer needs a handler, not nil")
	case again:
		return errors.New("the consumer has run already; make a new one")
	}
	defer context.AfterFunc(ctx, func() { c.stop(ErrClosed) })()

	if c.running.Err() == nil {
		c.engine.AddConsumeTopics(c.topics...)
		var check sync.WaitGroup
		check.Go(func() { c.engine.warnOfMissingTopics(c.running, c.logger, c.topics) })
		defer check.Wait()
	}
	for c.running.Err() == nil {
		fetches := c.engine.PollFetches(c.running)
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if len(p.Records) > 0 {
				c.dispatch(ctx, handle, topicPartition{p.Topic, p.Partition}, p.Records)
			}
		})
		if err := lastingError(fetches, c.logger); err != nil {
			c.stop(err)
		} else if fetches.IsClientClosed() {
			c.stop(ErrClosed)
		}
		c.engine.AllowRebalance()
	}
	if err := context.Cause(c.running); err != ErrClosed { //nolint:errorlint // A handler's error may wrap it.
		return fmt.Errorf("group %q: %w", c.group, err)
	}
	return nil
}

// warnOfMissingTopics tells a misspelt name from a quiet topic.
func (e engine) warnOfMissingTopics(ctx context.Context, logger *slog.Logger, names []string) {
	topics, _ := kadm.NewClient(e.Client).ListTopics(ctx, names...) // franz-go logs its failures.
	for _, t := range topics.Sorted() {
		if t.Err != nil {
			logger.Warn("waiting for a topic", "topic", t.Topic, "error", t.Err)
		}
	}
}

// dispatch queues records for their partition's worker. It never waits, so a slow partition holds up no other.
func (c *Consumer) dispatch(ctx context.Context, handle Handler, p topicPartition, records []*kgo.Record) {
	const bufferBytes = 32 << 20
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running.Err() != nil { // Close may have listed the workers already.
		return
	}
	w := c.workers[p]
	if w == nil || w.active.Err() != nil {
		w = c.startWorker(ctx, handle, p, w)
		c.workers[p] = w
	}
	w.enqueue(records, bufferBytes/max(c.assigned, 1))
}

// Close starts no further record, waits for the running handlers, commits what was handled and leaves the
// group. When ctx ends it ends the handlers' contexts and returns without them; the error then says what was
// left undone, and records that were not committed will be delivered again. Further calls return nil.
//
// A handler that wants to stop the consumer ends Run's context; Close would wait for that very handler.
func (c *Consumer) Close(ctx context.Context) (err error) {
	c.close.Do(func() {
		defer context.AfterFunc(ctx, c.engine.abort)()
		c.stop(ErrClosed)
		workers := c.retire(func(topicPartition) bool { return true })
		// A handler that outlasts ctx must not cost the commit of all that came before. Failures show below.
		_ = c.engine.CommitMarkedOffsets(ctx)
		err = awaitWorkers(ctx, workers)
		if failure := c.engine.CommitMarkedOffsets(ctx); failure != nil {
			err = errors.Join(err, fmt.Errorf("handled records were not committed: %w", cmp.Or(ctx.Err(), failure)))
		}
		c.engine.close(ctx)
		if c.deadLetter != nil {
			// A dead letter that is still queued belongs to a record that was not committed.
			c.deadLetter.engine.close(ctx)
		}
	})
	return err
}

// Franz returns the franz-go client underneath. Do not poll, commit with or close it.
func (c *Consumer) Franz() *kgo.Client { return c.engine.Client }
