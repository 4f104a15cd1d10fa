package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/klamm-mq/klamm/client"
)

// libraryOptions point the Go client at the cluster, with groups that react quickly.
func (f *fixture) libraryOptions(more ...client.Option) []client.Option {
	return append([]client.Option{
		client.WithBrokers(f.Bootstrap()...),
		client.WithLogger(slog.New(slog.NewTextHandler(f.t.Output(), nil))),
		client.WithProperties(map[string]string{"heartbeat.interval.ms": "100", "auto.commit.interval.ms": "100"}),
	}, more...)
}

// closeAtEnd closes a client at the test's end, without waiting for the cluster.
func closeAtEnd[C interface{ Close(context.Context) error }](f *fixture, c C, err error) C {
	f.t.Helper()
	f.must(err)
	f.t.Cleanup(func() { _ = c.Close(f.t.Context()) }) // Tests that care about the result close it themselves.
	return c
}

func (f *fixture) newProducer(options ...client.Option) *client.Producer {
	f.t.Helper()
	producer, err := client.NewProducer(f.libraryOptions(options...)...)
	return closeAtEnd(f, producer, err)
}

func (f *fixture) newAdmin() *client.Admin {
	f.t.Helper()
	admin, err := client.NewAdmin(f.libraryOptions()...)
	return closeAtEnd(f, admin, err)
}

func (f *fixture) newReader(topic string, at client.Position) *client.Reader {
	f.t.Helper()
	reader, err := client.NewReader(f.ctx, topic, 0, at, f.libraryOptions()...)
	return closeAtEnd(f, reader, err)
}

// receive takes a value from a channel, or fails the test when its patience ends.
func receive[T any](f *fixture, what string, from <-chan T) (value T) {
	f.t.Helper()
	select {
	case value = <-from:
	case <-f.ctx.Done():
		f.t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got error %v, want %v", what, got, want)
	}
}

func TestLibraryExamplesRun(t *testing.T) {
	f := own(t, combined())
	examples := exec.CommandContext(t.Context(),
		"go", "test", "-count=1", "-vet=off", "-v", "-run=^Example", "../client")
	examples.Env = append(os.Environ(), "KLAMM_EXAMPLE_BROKERS="+strings.Join(f.Bootstrap(), ","))
	out, err := examples.CombinedOutput()
	for _, kind := range []string{"Producer", "Consumer", "Reader", "Admin", "Transform"} {
		if err != nil || !strings.Contains(string(out), "--- PASS: Example"+kind) {
			t.Fatalf("Example%s: %v\n%s", kind, err, out)
		}
	}
}

func TestLibraryProducerChoosesPartitions(t *testing.T) {
	f := shared(t)
	topic := f.createTopic(4)
	send := func(p *client.Producer, key string, partition *int32) int32 {
		t.Helper()
		record, err := p.Send(f.ctx, client.Message{Topic: topic, Key: []byte(key), Partition: partition})
		f.must(err)
		return record.Partition
	}
	hashing, dealing := f.newProducer(), f.newProducer(client.WithRoundRobin())

	// The hash itself is compared with Java's producer in compat.
	home := send(hashing, "key", nil)
	var dealt []int32
	for p := range int32(4) {
		if got := send(hashing, "key", nil); got != home {
			t.Errorf("a key went to partition %d, then to %d", home, got)
		}
		if a, b := send(hashing, "key", &p), send(dealing, "key", &p); a != p || b != p {
			t.Errorf("records for partition %d went to %d and %d", p, a, b)
		}
		dealt = append(dealt, send(dealing, "key", nil))
	}
	if slices.Sort(dealt); !slices.Equal(dealt, []int32{0, 1, 2, 3}) {
		t.Errorf("round robin used the partitions %v", dealt)
	}
	for _, p := range []int32{-1, 4} {
		if _, err := hashing.Send(f.ctx, client.Message{Topic: topic, Partition: &p}); err == nil {
			t.Errorf("partition %d of 4 was accepted", p)
		}
	}
}

func TestLibraryProducerKeepsOrderThroughASmallBuffer(t *testing.T) {
	f := shared(t)
	for _, acks := range []client.Acks{client.AcksAll, client.AcksLeader, client.AcksNone} {
		topic := f.createTopic(1)
		producer := f.newProducer(client.WithAcks(acks),
			client.WithProperties(map[string]string{"buffer.memory": "30000"}))
		var last client.Record
		for i := range 500 {
			// Ending the context of a queued message fails neither it nor those behind it.
			ctx, cancel := context.WithCancel(f.ctx)
			producer.SendAsync(ctx, client.Message{Topic: topic, Value: []byte(strconv.Itoa(i))},
				func(r client.Record, err error) {
					if last = r; err != nil {
						t.Error(err)
					}
				})
			cancel()
		}
		f.must(producer.Flush(f.ctx))
		if want := map[bool]int64{false: 499, true: -1}[acks == client.AcksNone]; last.Offset != want {
			t.Errorf("acks %d: the last offset is %d, want %d", acks, last.Offset, want)
		}
		wantNumbers(t, f.read(topic, 500), 0, 500)
	}
}

func TestLibraryProducerReportsFailuresThatNobodyHeard(t *testing.T) {
	f := shared(t)
	topic := f.createTopic(1)
	// Close must cut the linger short.
	producer := f.newProducer(client.WithProperties(map[string]string{"linger.ms": "60000"}))
	producer.SendAsync(f.ctx, client.Message{Topic: topic, Value: make([]byte, 2<<20)}, nil)
	producer.SendAsync(f.ctx, client.Message{Topic: topic, Value: []byte("0")}, nil)
	wantError(t, "Close", producer.Close(f.ctx), kerr.MessageTooLarge)
	wantNumbers(t, f.read(topic, 1), 0, 1)
	_, err := producer.Send(f.ctx, client.Message{Topic: topic})
	wantError(t, "Send after Close", err, client.ErrClosed)
}

func TestLibraryReaderSeeks(t *testing.T) {
	f := shared(t)
	topic, producer, epoch := f.createTopic(1), f.newProducer(), time.Now().Truncate(time.Second)
	second := func(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }
	send := func(n int) {
		_, err := producer.Send(f.ctx, client.Message{Topic: topic, Value: fmt.Append(nil, n), Timestamp: second(n)})
		f.must(err)
	}
	for n := range 10 {
		send(n)
	}
	reader := f.newReader(topic, client.AtOffset(7))
	wantNext := func(n int) {
		t.Helper()
		r, err := reader.Read(f.ctx)
		if err != nil || r.Offset != int64(n) || string(r.Value) != strconv.Itoa(n) || !r.Timestamp.Equal(second(n)) {
			t.Fatalf("read %+v, %v; want record %d", r, err, n)
		}
	}
	seek := func(to client.Position, want int64) {
		t.Helper()
		if offset, err := reader.Seek(f.ctx, to); err != nil || offset != want {
			t.Fatalf("Seek(%v) = %d, %v; want %d", to, offset, err, want)
		}
	}
	wantNext(7)
	seek(client.Beginning(), 0)
	wantNext(0)
	seek(client.AtTime(second(4).Add(-time.Millisecond)), 4)
	wantNext(4)
	for _, outside := range []int64{-1, 11} {
		_, err := reader.Seek(f.ctx, client.AtOffset(outside))
		wantError(t, "Seek outside the partition", err, kerr.OffsetOutOfRange)
	}
	wantNext(5)
	seek(client.AtTime(second(99)), 10)
	seek(client.End(), 10)
	send(10)
	wantNext(10)

	waiting := make(chan error)
	go func() { _, err := reader.Read(f.ctx); waiting <- err }()
	f.must(reader.Close(f.ctx))
	wantError(t, "Read during Close", receive(f, "Read", waiting), client.ErrClosed)
}

func TestLibraryReaderSaysWhatIsMissing(t *testing.T) {
	f := shared(t)
	topic := f.createTopic(1)
	var missing sync.WaitGroup
	defer missing.Wait()
	for name, partition := range map[string]int32{topic: 1, f.name(): 0} {
		missing.Go(func() {
			_, err := client.NewReader(f.ctx, name, partition, client.Beginning(), f.libraryOptions()...)
			wantError(t, "NewReader", err, kerr.UnknownTopicOrPartition)
		})
	}

	reader, err := client.NewReader(f.ctx, topic, 0, client.Beginning(), f.libraryOptions(
		client.WithFranzOptions(kgo.MaxConcurrentFetches(0)))...) // It fetches only inside Read.
	closeAtEnd(f, reader, err)
	f.produce(topic, 0, 10)
	ends, err := f.admin.ListEndOffsets(f.ctx, topic)
	f.must(err)
	_, err = f.admin.DeleteRecords(f.ctx, ends.Offsets())
	f.must(err)
	for range 2 {
		_, err = reader.Read(f.ctx)
		wantError(t, "Read of deleted records", err, kerr.OffsetOutOfRange)
	}
	_, err = reader.Seek(f.ctx, client.Beginning())
	f.must(err)
	f.produce(topic, 10, 11)
	if r, err := reader.Read(f.ctx); err != nil || r.Offset != 10 {
		t.Errorf("after Seek: read offset %d, %v; want 10", r.Offset, err)
	}
}

func TestLibraryAdminManagesTopics(t *testing.T) {
	f := shared(t)
	admin, name := f.newAdmin(), f.name()
	err := admin.CreateTopic(f.ctx, client.TopicSpec{Name: name, Settings: map[string]string{"retention.ms": "soon"}})
	if !errors.Is(err, kerr.InvalidConfig) || !strings.Contains(err.Error(), "retention.ms") {
		t.Errorf("a bad setting gave %v", err)
	}
	f.must(admin.CreateTopic(f.ctx, client.TopicSpec{Name: name, Partitions: 2}))
	wantError(t, "creating it again", admin.CreateTopic(f.ctx, client.TopicSpec{Name: name}), kerr.TopicAlreadyExists)
	f.eventually("the topic is listed", func() error {
		topics, err := admin.Topics(f.ctx)
		want := client.Topic{Name: name, Partitions: 2, ReplicationFactor: int16(len(f.Brokers()))}
		if !slices.Contains(topics, want) {
			return fmt.Errorf("got %v, %w", topics, err)
		}
		return nil
	})
	f.must(admin.DeleteTopic(f.ctx, name))
	wantError(t, "deleting it again", admin.DeleteTopic(f.ctx, name), kerr.UnknownTopicOrPartition)
	_, err = admin.Lag(f.ctx, f.name())
	wantError(t, "the lag of an unknown group", err, kerr.GroupIDNotFound)
	f.must(admin.Close(f.ctx))
	wantError(t, "after Close", admin.DeleteTopic(f.ctx, name), client.ErrClosed)
}

func TestLibraryCarriesTheTraceToTheHandler(t *testing.T) {
	f := shared(t)
	topic, spans := f.createTopic(1), tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	ctx, request := provider.Tracer("test").Start(f.ctx, "request")
	const stale = "00-11111111111111111111111111111111-2222222222222222-01"
	headers := []client.Header{{Key: "traceparent", Value: []byte(stale)}}
	_, err := f.newProducer(client.WithTracerProvider(provider)).Send(ctx,
		client.Message{Topic: topic, Key: []byte("secret"), Value: []byte("secret"), Headers: headers})
	f.must(err)
	if string(headers[0].Value) != stale {
		t.Error("Send changed the caller's headers")
	}

	seen := make(chan trace.SpanContext, 1)
	consumer := f.startConsumer(topic, func(ctx context.Context, _ client.Record) error {
		seen <- trace.SpanContextFromContext(ctx)
		return nil
	}, client.WithTracerProvider(provider))
	inHandler := receive(f, "the record", seen)
	f.must(consumer.Close(f.ctx))

	ended := spans.Ended()
	if len(ended) != 2 || !ended[1].SpanContext().Equal(inHandler) {
		t.Fatalf("%d spans ended; want that of Send and that of the handler", len(ended))
	}
	parent := request.SpanContext()
	for i, operation := range []string{"send", "process"} {
		span, attributes := ended[i], map[string]string{}
		for _, a := range span.Attributes() {
			attributes[string(a.Key)] = a.Value.String()
		}
		if span.Name() != operation+" "+topic || span.Parent().SpanID() != parent.SpanID() ||
			span.SpanKind() != []trace.SpanKind{trace.SpanKindProducer, trace.SpanKindConsumer}[i] ||
			attributes["messaging.system"] != "kafka" || attributes["messaging.operation.type"] != operation ||
			attributes["messaging.destination.name"] != topic || attributes["messaging.kafka.offset"] != "0" ||
			strings.Contains(fmt.Sprint(attributes), "secret") {
			t.Errorf("span %q has the parent %s (want %s) and %v", span.Name(), span.Parent().SpanID(),
				parent.SpanID(), attributes)
		}
		parent = span.SpanContext()
	}
}
