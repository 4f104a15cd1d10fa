package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/klamm-mq/klamm/client/internal/spans"
)

// A Producer writes records. Its methods may be called from any goroutine, and the messages that one
// goroutine sends to a partition are stored in that order.
type Producer struct {
	engine engine
	tracer spans.Tracer
	noAcks bool

	// franz-go has a limit of its own, but a context that ends the wait for it also fails, later, every other
	// sender's records in the same partition. So the wait happens here, and no sender's context reaches it.
	buffer      *semaphore.Weighted
	bufferBytes int

	// admitted ends, and is replaced, when a broker refuses the producer's TLS or SASL. That fails the queued
	// messages, which franz-go would keep until their time-out.
	admitted atomic.Pointer[admission]

	closed atomic.Bool
	close  sync.Once

	mu           sync.Mutex
	unheard      int // failed messages that had no callback, since the last Flush
	firstUnheard error
}

type admission struct {
	context.Context
	refuse context.CancelCauseFunc
}

func newAdmission() *admission {
	ctx, refuse := context.WithCancelCause(context.Background())
	return &admission{ctx, refuse}
}

// queuedContext has the values of a sender's context, and ends with an admission.
type queuedContext struct {
	*admission
	values context.Context
}

func (c queuedContext) Value(key any) any { return c.values.Value(key) }

// NewProducer returns a producer, which connects when it is first used.
func NewProducer(options ...Option) (*Producer, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	if c.TransactionalID != "" {
		return nil, errors.New("transactional.id: a Producer has no transactions; use Transform, or remove the key")
	}
	return newProducer(c)
}

func newProducer(c *config, fixed ...kgo.Opt) (*Producer, error) {
	acks, err := c.AckOptions()
	if err != nil {
		return nil, err
	}
	p := &Producer{bufferBytes: cmp.Or(c.BufferBytes, 32<<20)}
	p.buffer = semaphore.NewWeighted(int64(p.bufferBytes))
	defaults := slices.Concat([]kgo.Opt{
		kgo.AllowAutoTopicCreation(), // As in Java, the broker decides.
		kgo.ProducerLinger(0),
		kgo.RecordDeliveryTimeout(2 * time.Minute),
		kgo.MaxBufferedRecords(p.bufferBytes/recordOverheadBytes + 2),
	}, c.Producer, acks)
	fixed = append(fixed, kgo.RecordPartitioner(newPartitioner(c.RoundRobin)))
	// Without cancellation a request that was never answered has no time-out. franz-go refuses it together with
	// a transactional id, which can be hidden among its own options; a transaction has a time-out of its own.
	if p.engine, err = c.connect(append(defaults, kgo.AllowIdempotentProduceCancellation()), fixed...); err != nil {
		p.engine, err = c.connect(defaults, fixed...)
	}
	if err != nil {
		return nil, err
	}
	p.admitted.Store(newAdmission())
	p.engine.refusals.Notify(func(cause error) { p.admitted.Swap(newAdmission()).refuse(cause) })
	p.tracer = spans.NewTracer(c.tracing, p.engine.Client)
	p.noAcks = p.engine.OptValue(kgo.RequiredAcks) == kgo.NoAck()
	return p, nil
}

// Send writes a message and waits for its acknowledgement. The producer retries for up to two minutes
// (delivery.timeout.ms).
//
// If ctx ends first, Send returns, but the producer may still hold the message's slices and deliver it.
// After any time-out the message may or may not be stored.
func (p *Producer) Send(ctx context.Context, m Message) (Record, error) {
	var record Record
	result := make(chan error, 1)
	p.SendAsync(ctx, m, func(r Record, err error) {
		record = r
		result <- err
	})
	select {
	case err := <-result:
		return record, err
	case <-ctx.Done():
		return Record{}, fmt.Errorf("sending to %q: no acknowledgement yet: %w", m.Topic, ctx.Err())
	}
}

// SendAsync queues a message. It waits only while 32 MiB are queued (buffer.memory), and ctx bounds that wait;
// a message that is in the queue is delivered even if ctx ends.
//
// done is called exactly once, and until then the message's slices must not change. It must neither block nor
// call the producer. If done is nil, a failure is reported by the next [Producer.Flush] or [Producer.Close].
func (p *Producer) SendAsync(ctx context.Context, m Message, done func(Record, error)) {
	if done == nil {
		done = p.remember
	}
	r := m.toFranz()
	span := p.tracer.StartSend(ctx, r)
	finish := func(r *kgo.Record, err error) {
		if p.noAcks {
			r.Offset = -1 // in place of franz-go's count within the batch
		}
		err = ownError(err)
		spans.EndSend(span, r, err)
		if err != nil {
			done(Record{}, fmt.Errorf("sending to %q: %w", r.Topic, err))
			return
		}
		done(fromFranz(r), nil)
	}

	size := int64(min(memoryBytes(r), p.bufferBytes))
	if err := p.admit(ctx, size); err != nil {
		finish(r, err)
		return
	}
	admitted := p.admitted.Load()
	ctx = queuedContext{admitted, context.WithoutCancel(ctx)}
	if m.Partition != nil {
		r.Partition, ctx = *m.Partition, context.WithValue(ctx, explicitPartition{}, true)
	}
	p.engine.Produce(ctx, r, func(r *kgo.Record, err error) {
		defer p.buffer.Release(size)
		if err != nil {
			err = cmp.Or(context.Cause(admitted), err)
		}
		finish(r, err)
	})
}

func (p *Producer) admit(ctx context.Context, size int64) error {
	if p.closed.Load() {
		return ErrClosed
	}
	if err := p.buffer.Acquire(ctx, size); err != nil {
		return fmt.Errorf("not queued: %w", err)
	}
	return nil
}

func (p *Producer) remember(_ Record, err error) {
	if err == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unheard++; p.unheard == 1 {
		p.firstUnheard = err
	}
}

// Flush waits until every message queued so far has been acknowledged or has failed; meanwhile new ones wait
// to be queued. It reports the failures of messages that were sent without a callback.
func (p *Producer) Flush(ctx context.Context) error {
	lingering, stop := context.WithCancel(ctx)
	defer stop()
	go func() { _ = p.engine.Flush(lingering) }() // It only cuts linger.ms short; drain does the waiting.
	if err := p.drain(ctx); err != nil {
		if left := p.engine.BufferedProduceRecords(); left > 0 {
			return fmt.Errorf("messages not acknowledged: %d: %w", left, err)
		}
	}
	return p.takeUnheard()
}

func (p *Producer) takeUnheard() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unheard == 0 {
		return nil
	}
	err := fmt.Errorf("messages failed: %d; the first: %w", p.unheard, p.firstUnheard)
	p.unheard, p.firstUnheard = 0, nil
	return err
}

// drain waits until the callbacks of all queued messages have returned.
func (p *Producer) drain(ctx context.Context) error {
	if err := p.buffer.Acquire(ctx, int64(p.bufferBytes)); err != nil {
		return err
	}
	p.buffer.Release(int64(p.bufferBytes))
	return nil
}

// Close flushes for as long as ctx lasts, fails what is left with [ErrClosed], and disconnects. When it
// returns, the callback of every queued message has been called. Further calls return nil.
func (p *Producer) Close(ctx context.Context) (err error) {
	p.close.Do(func() {
		p.closed.Store(true)
		err = p.Flush(ctx)
		p.engine.close(ctx)
		// A Flush that ran out of time has not reported the earlier failures, and no other will.
		err = errors.Join(err, p.drain(context.WithoutCancel(ctx)), p.takeUnheard())
	})
	return err
}

// Franz returns the franz-go client underneath. Do not close it.
func (p *Producer) Franz() *kgo.Client { return p.engine.Client }
