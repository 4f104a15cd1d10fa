package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	"golang.org/x/time/rate"

	"github.com/klamm-mq/klamm/shared/config"
)

const (
	scopeName = "github.com/klamm-mq/klamm"
	// maxTextBytes bounds what a client can put into one attribute.
	maxTextBytes = 256

	// Spans a second. Each kind has a limit of its own, so that a busy broker still shows a CreateTopics.
	dataRequestsPerSecond  = 50
	otherRequestsPerSecond = 500
	transactionsPerSecond  = 200
	eventsPerSecond        = 200
)

// Tracer makes the spans of one role of a node and sends them to its collector. It sets no global, so a process
// may have several. Its methods may be called from any goroutine, and only Close ever waits.
//
// A nil Tracer is tracing switched off. Close and TraceRequests then do nothing, and no other method may be called.
type Tracer struct {
	always, sampled trace.Tracer
	queue           *spanQueue

	dataRequests, otherRequests, transactions, events *rate.Limiter
}

// NewTracer returns nil if tracing is off. The role is "broker" or "controller". It does not wait for the collector.
func NewTracer(cfg *config.Config, role string, logger *slog.Logger) (*Tracer, error) {
	c := &cfg.Tracing
	if c.Endpoint == "" {
		return nil, nil
	}
	client, err := newOTLPClient(c)
	if err != nil {
		return nil, err
	}
	if err := client.Start(context.Background()); err != nil {
		return nil, fmt.Errorf("cannot set up otel.exporter.otlp.endpoint: %w", err)
	}
	queue := newSpanQueue(c, client, describeNode(cfg, role), logger)
	tracer := func(sampler sdktrace.Sampler) trace.Tracer {
		return sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler), sdktrace.WithSpanProcessor(sdkSpans{queue})).
			Tracer(scopeName)
	}
	sampler := sdktrace.TraceIDRatioBased(c.SampleRatio)
	if c.FollowParent {
		sampler = sdktrace.ParentBased(sampler)
	}
	logger.Info("tracing is on", "role", role, "endpoint", c.Endpoint)
	return &Tracer{
		always: tracer(sdktrace.AlwaysSample()), sampled: tracer(sampler), queue: queue,
		dataRequests: PerSecond(dataRequestsPerSecond), transactions: PerSecond(transactionsPerSecond),
		otherRequests: PerSecond(otherRequestsPerSecond), events: PerSecond(eventsPerSecond),
	}, nil
}

func describeNode(cfg *config.Config, role string) map[string]*commonpb.AnyValue {
	resource := map[string]*commonpb.AnyValue{}
	set := func(name attribute.Key, text string) {
		text = strings.ToValidUTF8(text, "\uFFFD")
		resource[string(name)] = &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: text}}
	}
	set(semconv.ServiceInstanceIDKey, fmt.Sprint(role, "-", cfg.NodeID))
	for name, text := range cfg.Tracing.Resource {
		set(attribute.Key(name), text)
	}
	set(semconv.ServiceNameKey, cmp.Or(cfg.Tracing.ServiceName, "klamm-"+role))
	set("klamm.node.id", fmt.Sprint(cfg.NodeID))
	set("klamm.node.role", role)
	return resource
}

// PerSecond returns a limit that lets a second's worth come at once.
func PerSecond(n int) *rate.Limiter { return rate.NewLimiter(rate.Limit(n), n) }

// Close, which is called once, sends the spans that wait. It gives up on them after two seconds.
func (t *Tracer) Close() {
	if t != nil {
		t.queue.close()
	}
}

// Record queues a span whatever the sampler says, and keeps nothing of it. The caller limits their number.
func (t *Tracer) Record(span *Span) { t.queue.add(span) }

// Start begins a span whatever the sampler says. The caller limits their number.
func (t *Tracer) Start(
	parent trace.SpanContext, name string, kind trace.SpanKind, began time.Time, attributes ...attribute.KeyValue,
) trace.Span {
	_, span := t.always.Start(trace.ContextWithSpanContext(context.Background(), parent), name,
		trace.WithSpanKind(kind), trace.WithTimestamp(began), trace.WithAttributes(attributes...))
	return span
}

// StartEvent begins the span of something that the cluster did, such as an election. It is a trace of its own
// unless the parent is sampled. Beyond the limit the span records nothing.
func (t *Tracer) StartEvent(
	parent trace.SpanContext, name, cause string, began time.Time, attributes ...attribute.KeyValue,
) trace.Span {
	if !t.events.Allow() {
		return trace.SpanFromContext(context.Background())
	}
	if !parent.IsSampled() {
		parent = trace.SpanContext{}
	}
	return t.Start(parent, name, trace.SpanKindInternal, began, append(attributes, Text("klamm.cause", cause))...)
}

// StartTransaction begins a transaction's span, which records nothing unless the sampler and the limit allow.
func (t *Tracer) StartTransaction(cause string, began time.Time) trace.Span {
	_, span := t.sampled.Start(context.Background(), "transaction", trace.WithTimestamp(began),
		trace.WithAttributes(Text("klamm.cause", cause)))
	if span.IsRecording() && !t.transactions.Allow() {
		return trace.SpanFromContext(context.Background()) // the other never ends, so it is never sent
	}
	return span
}

// Text is the attribute for text that a client chose. One byte that is not UTF-8 would spoil a whole export.
func Text(key attribute.Key, text string) attribute.KeyValue {
	if len(text) > maxTextBytes {
		text = strings.Clone(text[:maxTextBytes])
	}
	return key.String(strings.ToValidUTF8(text, "\uFFFD"))
}

// AppendErrorCode adds a span's outcome. An error's message is left out, because it may quote the request.
func AppendErrorCode(attributes []attribute.KeyValue, code int16) []attribute.KeyValue {
	if code != 0 {
		attributes = append(attributes, semconv.ErrorTypeKey.String(kerr.TypedErrorForCode(code).Message))
	}
	return append(attributes, attribute.Int("klamm.error.code", int(code)))
}
