// Package spans traces records for the library and the command line alike. It uses only OpenTelemetry's API,
// and may be called from any goroutine.
package spans

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"
)

// w3c is used whatever the program's global propagator is, because it is the format that brokers read.
var w3c propagation.TraceContext

// Tracer makes the spans of the messaging semantic conventions. They hold no key, value or error text.
type Tracer struct {
	trace.Tracer
	clientID string
}

// NewTracer returns a tracer for the client with that client.id.
func NewTracer(provider trace.TracerProvider, client *kgo.Client) Tracer {
	clientID, _ := client.OptValue(kgo.ClientID).(string)
	return Tracer{provider.Tracer("github.com/klamm-mq/klamm/client", trace.WithSchemaURL(semconv.SchemaURL)), clientID}
}

func (t Tracer) start(
	ctx context.Context, kind trace.SpanKind, operation, topic string, more ...attribute.KeyValue,
) (context.Context, trace.Span) {
	return t.Start(ctx, operation+" "+topic, trace.WithSpanKind(kind), trace.WithAttributes(append(more,
		semconv.MessagingSystemKafka,
		semconv.MessagingOperationName(operation),
		semconv.MessagingOperationTypeKey.String(operation),
		semconv.MessagingDestinationName(topic),
		semconv.MessagingClientID(t.clientID),
	)...))
}

// StartSend starts a span and names it in the record's headers. A record that is passed on from a context
// without a span stays in the trace that its headers name.
func (t Tracer) StartSend(ctx context.Context, r *kgo.Record) trace.Span {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = w3c.Extract(ctx, carrier{r})
	}
	ctx, span := t.start(ctx, trace.SpanKindProducer, "send", r.Topic)
	if span.SpanContext().IsValid() {
		// An old tracestate must not stay beside a new traceparent that has none.
		r.Headers = slices.DeleteFunc(r.Headers, func(h kgo.RecordHeader) bool {
			return h.Key == "traceparent" || h.Key == "tracestate"
		})
		w3c.Inject(ctx, carrier{r})
	}
	return span
}

// EndSend ends the span of StartSend.
func EndSend(span trace.Span, r *kgo.Record, err error) {
	if err == nil && span.IsRecording() {
		span.SetAttributes(place(r)...)
	}
	End(span, err)
}

// StartProcess starts a child of the span that sent the record.
func (t Tracer) StartProcess(ctx context.Context, group string, r *kgo.Record) (context.Context, trace.Span) {
	ctx, span := t.start(w3c.Extract(ctx, carrier{r}), trace.SpanKindConsumer, "process", r.Topic,
		semconv.MessagingConsumerGroupName(group))
	if span.IsRecording() {
		span.SetAttributes(place(r)...)
	}
	return ctx, span
}

// StartCommit starts the span of a transaction, which is linked to the spans that processed its records.
func (t Tracer) StartCommit(ctx context.Context, group string, records int, links []trace.Link) trace.Span {
	_, span := t.Start(ctx, "commit", trace.WithSpanKind(trace.SpanKindClient), trace.WithLinks(links...),
		trace.WithAttributes(
			semconv.MessagingSystemKafka,
			semconv.MessagingOperationName("commit"),
			semconv.MessagingOperationTypeSettle,
			semconv.MessagingConsumerGroupName(group),
			semconv.MessagingBatchMessageCount(records),
			semconv.MessagingClientID(t.clientID),
		))
	return span
}

func place(r *kgo.Record) []attribute.KeyValue {
	attributes := []attribute.KeyValue{semconv.MessagingDestinationPartitionID(strconv.Itoa(int(r.Partition)))}
	if r.Offset >= 0 {
		attributes = append(attributes, semconv.MessagingKafkaOffset(int(r.Offset)))
	}
	return attributes
}

// End ends a span with the kind of its error, if any.
func End(span trace.Span, err error) {
	if err != nil {
		kind := semconv.ErrorType(err)
		if code, ok := errors.AsType[*kerr.Error](err); ok {
			kind = semconv.ErrorTypeKey.String(code.Message)
		}
		span.SetAttributes(kind)
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

// carrier shows a record's headers to a propagator.
type carrier struct{ *kgo.Record }

func (c carrier) Get(key string) string {
	for _, h := range slices.Backward(c.Headers) {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func (c carrier) Set(key, value string) {
	c.Headers = append(c.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
}

func (c carrier) Keys() (keys []string) {
	for _, h := range c.Headers {
		keys = append(keys, h.Key)
	}
	return keys
}
