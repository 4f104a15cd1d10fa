package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/klamm-mq/klamm/client"
)

type runningTransform struct {
	stop  context.CancelFunc
	ended chan error
}

// startTransform runs a member of the group that has the topic's name.
func (f *fixture) startTransform(topic string, fn client.Transformer, options ...client.Option) runningTransform {
	ctx, stop := context.WithCancel(f.ctx)
	r := runningTransform{stop, make(chan error, 1)}
	var running sync.WaitGroup
	running.Go(func() { r.ended <- client.Transform(ctx, topic, []string{topic}, fn, f.libraryOptions(options...)...) })
	f.t.Cleanup(running.Wait)
	return r
}

// copyTo keeps each record's partition.
func copyTo(topic string) client.Transformer {
	return func(_ context.Context, r client.Record) ([]client.Message, error) {
		return []client.Message{{Topic: topic, Partition: &r.Partition, Value: r.Value}}, nil
	}
}

// committedIn returns everything that has been committed in a topic, once no transaction is open there.
func (f *fixture) committedIn(topic string) (records []*kgo.Record) {
	f.t.Helper()
	ends := map[int32]int64{}
	f.eventually("no transaction is open in "+topic, func() error {
		stable, stableErr := f.admin.ListCommittedOffsets(f.ctx, topic)
		last, lastErr := f.admin.ListEndOffsets(f.ctx, topic)
		err := errors.Join(stableErr, lastErr, stable.Error(), last.Error())
		last.Each(func(end kadm.ListedOffset) {
			if at := stable[topic][end.Partition].Offset; at != end.Offset {
				err = fmt.Errorf("partition %d is stable up to %d of %d", end.Partition, at, end.Offset)
			} else if at > 0 {
				ends[end.Partition] = at
			}
		})
		return err
	})
	reader := f.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	for len(ends) > 0 {
		r := f.poll(reader, 1)[0]
		if !r.Attrs.IsControl() {
			records = append(records, r)
		}
		if r.Offset+1 >= ends[r.Partition] {
			delete(ends, r.Partition)
		}
	}
	return records
}

// beginTransaction leaves values in an open transaction that will not time out during the test.
func (f *fixture) beginTransaction(id, topic string, values ...string) *kgo.Client {
	f.t.Helper()
	producer := f.client(kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute),
		kgo.DefaultProduceTopic(topic))
	f.must(producer.BeginTransaction())
	for _, value := range values {
		f.must(producer.ProduceSync(f.ctx, kgo.StringRecord(value)).FirstErr())
	}
	return producer
}

func TestTransformWritesEachRecordOnceThroughRebalancesAndABrokersDeath(t *testing.T) {
	skipOnKafka(t)
	options := replicated()
	options.Controllers = 1
	options.Settings["offsets.topic.num.partitions"] = "3"
	options.Settings["transaction.state.log.num.partitions"] = "3"
	options.Settings["group.consumer.heartbeat.interval.ms"] = "100"
	options.Settings["group.consumer.min.heartbeat.interval.ms"] = "100"
	f := own(t, options)
	in, out := f.createTopic(3), f.createTopic(3)
	const step = 300
	// The first member holds its records while the second joins, so it finds some of them taken away.
	entered, joined := make(chan bool, 1), make(chan bool)
	first := f.startTransform(in, func(ctx context.Context, r client.Record) ([]client.Message, error) {
		if r.Offset == step/3/2 {
			select {
			case entered <- true:
			default:
			}
			select {
			case <-joined:
			case <-ctx.Done():
			}
		}
		return copyTo(out)(ctx, r)
	})
	f.produce(in, 0, step)
	receive(f, "the first member's record", entered)
	join := sync.OnceFunc(func() { close(joined) })
	second := f.startTransform(in, func(ctx context.Context, r client.Record) ([]client.Message, error) {
		join()
		return copyTo(out)(ctx, r)
	}, client.WithConsumerProtocol())
	f.produce(in, step, 2*step)
	receive(f, "the second member's record", joined)
	f.produce(in, 2*step, 3*step)
	coordinator := f.admin.FindGroupCoordinators(f.ctx, in)[in]
	f.must(coordinator.Err)
	f.must(f.Nodes[coordinator.NodeID].Kill())
	f.produce(in, 3*step, 4*step)
	f.awaitCommits(in, 400, 400, 400)
	for _, member := range []runningTransform{first, second} {
		member.stop()
		f.must(receive(f, "the end", member.ended))
	}
	wantNumbers(t, f.committedIn(out), 0, 4*step)
}

func TestTransformEndsItsPredecessorsTransactionAndIsFencedInTurn(t *testing.T) {
	f := shared(t)
	in, out, id := f.createTopic(1), f.createTopic(1), f.name()
	f.must(f.beginTransaction(f.name(), in, "aborted input").EndTransaction(f.ctx, kgo.TryAbort))
	f.beginTransaction(id, out, "left by a crash")
	f.produce(in, 0, 3)
	member := f.startTransform(in, copyTo(out), client.WithTransactionalID(id))
	f.awaitCommits(in, 5)

	f.beginTransaction(id, out)
	f.produce(in, 3, 4)
	if err := receive(f, "the end", member.ended); err == nil || !strings.Contains(err.Error(), "has taken the") {
		t.Errorf("Transform returned %v", err)
	}
	wantNumbers(t, f.committedIn(out), 0, 3)
}

func TestTransformGoesOnAfterItsTransactionWasAborted(t *testing.T) {
	f := shared(t)
	in, out := f.createTopic(1), f.createTopic(1)
	f.produce(in, 0, 2)
	f.startTransform(in, copyTo(out))
	f.awaitCommits(in, 2)
	listed, err := f.admin.ListTransactions(f.ctx, nil, nil)
	f.must(err)
	ids := slices.DeleteFunc(listed.TransactionalIDs(), func(id string) bool { return !strings.HasPrefix(id, in+"-") })
	if len(ids) != 1 {
		t.Fatalf("the group's transactional ids are %q", ids)
	}
	f.beginTransaction(ids[0], out) // It raises the epoch, as a time-out does.
	f.produce(in, 2, 5)
	f.awaitCommits(in, 5)
	wantNumbers(t, f.committedIn(out), 0, 5)
}

func TestTransformStopsAtAFailureOrDeadLettersIt(t *testing.T) {
	f := shared(t)
	in, out, dead := f.createTopic(1), f.createTopic(1, "max.message.bytes", "1000"), f.createTopic(1)
	f.produce(in, 0, 3)
	var calls atomic.Int32
	failAtLast := func(ctx context.Context, r client.Record) ([]client.Message, error) {
		messages, _ := copyTo(out)(ctx, r)
		if r.Offset == 2 {
			calls.Add(1)
			return messages, kerr.NotLeaderForPartition // An error of its own must not pass for an outage.
		}
		return messages, nil
	}
	err := receive(f, "the failure", f.startTransform(in, failAtLast, client.WithRetries(1, 0)).ended)
	if wantError(t, "Transform", err, kerr.NotLeaderForPartition); calls.Load() != 2 {
		t.Errorf("the record was tried %d times, want 2", calls.Load())
	}
	tooLarge := f.startTransform(in, func(ctx context.Context, r client.Record) ([]client.Message, error) {
		messages, _ := copyTo(out)(ctx, r)
		return append(messages, client.Message{Topic: out, Value: make([]byte, 2000)}), nil
	}, client.WithProperties(map[string]string{"compression.type": "none"}))
	wantError(t, "Transform", receive(f, "the refusal", tooLarge.ended), kerr.MessageTooLarge)

	f.startTransform(in, failAtLast, client.WithRetries(0, 0), client.WithDeadLetterTopic(dead))
	f.awaitCommits(in, 3)
	wantNumbers(t, f.committedIn(out), 0, 2)
	wantNumbers(t, f.committedIn(dead), 2, 3)
}

func TestTransformKeepsItsOutputInTheInputsTrace(t *testing.T) {
	f := shared(t)
	in, out, spans := f.createTopic(1), f.createTopic(1), tracetest.NewSpanRecorder()
	traced := client.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	_, err := f.newProducer(traced).Send(f.ctx, client.Message{Topic: in})
	f.must(err)
	member := f.startTransform(in, copyTo(out), traced)
	f.awaitCommits(in, 1)
	member.stop()
	f.must(receive(f, "the end", member.ended))
	byName := map[string]sdktrace.ReadOnlySpan{}
	for _, span := range spans.Ended() {
		byName[span.Name()] = span
	}
	sent, processed, written, commit := byName["send "+in], byName["process "+in], byName["send "+out], byName["commit"]
	if len(byName) != 4 || processed.Parent().SpanID() != sent.SpanContext().SpanID() ||
		written.Parent().SpanID() != processed.SpanContext().SpanID() ||
		!commit.Links()[0].SpanContext.Equal(processed.SpanContext()) {
		t.Errorf("got %+v", tracetest.SpanStubsFromReadOnlySpans(spans.Ended()))
	}
}

func TestLibraryReadsOnlyCommittedRecordsInEitherProtocol(t *testing.T) {
	f := shared(t)
	topic := f.createTopic(1)
	f.must(f.beginTransaction(f.name(), topic, "aborted").EndTransaction(f.ctx, kgo.TryAbort))
	open := f.beginTransaction(f.name(), topic, "committed")
	reader, err := client.NewReader(f.ctx, topic, 0, client.Beginning(),
		f.libraryOptions(client.WithReadCommitted())...)
	closeAtEnd(f, reader, err)
	seen := make(chan client.Record, 2)
	f.startConsumer(topic, func(_ context.Context, r client.Record) error {
		seen <- r
		return nil
	}, client.WithReadCommitted(), client.WithConsumerProtocol())
	f.must(open.EndTransaction(f.ctx, kgo.TryCommit))
	read, err := reader.Read(f.ctx)
	f.must(err)
	handled := receive(f, "the record", seen)
	if string(read.Value) != "committed" || string(handled.Value) != "committed" {
		t.Errorf("the reader got %q and the consumer %q", read.Value, handled.Value)
	}
	if lags := f.awaitCommits(topic, handled.Offset+1); lags[0].Member == "" {
		t.Errorf("the partition has no owner: %+v", lags)
	}
	f.awaitText("Protocol: consumer\nAssignor: uniform", "groups", "describe", topic)
}
