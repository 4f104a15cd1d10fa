package client

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/klamm-mq/klamm/client/internal/settings"
)

// An Option configures a client. A later option beats an earlier one, and one that is meant for another
// kind of client has no effect, so one list can serve a whole program.
type Option struct {
	apply func(*config) error
}

type config struct {
	settings.Settings
	logger     *slog.Logger
	tracing    trace.TracerProvider
	franz      []kgo.Opt
	start      Position
	retries    int
	backoff    time.Duration
	deadLetter string

	transformID string // unlike the property transactional.id, it is meant for Transform alone
	open        func(...kgo.Opt) (*kgo.Client, error)
}

func newConfig(options []Option) (*config, error) {
	c := &config{retries: 3, backoff: 100 * time.Millisecond, open: kgo.NewClient}
	for _, option := range options {
		if option.apply == nil {
			continue
		}
		if err := option.apply(c); err != nil {
			return nil, err
		}
	}
	if len(c.Brokers) == 0 {
		return nil, errors.New("no brokers are named; use WithBrokers or the property bootstrap.servers")
	}
	if err := c.Secure(); err != nil {
		return nil, err
	}
	c.logger = cmp.Or(c.logger, slog.Default())
	if c.tracing == nil {
		c.tracing = otel.GetTracerProvider()
	}
	if len(c.Ignored) > 0 {
		c.logger.Warn("these client properties have no effect", "keys", c.Ignored)
	}
	return c, nil
}

// WithBrokers names the brokers to ask first, each as host:port or a list of those with commas.
func WithBrokers(addrs ...string) Option {
	return Option{func(c *config) error {
		if err := c.SetBrokers(strings.Join(addrs, ",")); err != nil {
			return fmt.Errorf("WithBrokers: %w", err)
		}
		return nil
	}}
}

// WithProperties applies settings under the names that Kafka's Java clients give them, such as client.id or
// compression.type; docs/client.md lists them. A bad value is an error, and so is an unknown key about
// TLS or SASL. Other keys without effect are logged.
func WithProperties(properties map[string]string) Option {
	return Option{func(c *config) error { return c.Apply(properties) }}
}

// WithPropertiesFile is [WithProperties] for a client.properties file.
func WithPropertiesFile(path string) Option {
	return Option{func(c *config) error { return c.ApplyFile(path) }}
}

// WithLogger replaces [slog.Default] as the place for trouble that the client works around, such as an
// unreachable broker or a retried record. A healthy client logs only at the debug level.
func WithLogger(logger *slog.Logger) Option {
	return Option{func(c *config) error { c.logger = logger; return nil }}
}

// WithTracerProvider replaces OpenTelemetry's global provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return Option{func(c *config) error { c.tracing = provider; return nil }}
}

// WithFranzOptions passes options to franz-go. They beat this package's defaults and all properties, wherever
// they stand in the list. The client overrules those for the context, the partitioner, the group's start and
// the rebalance callbacks. Do not use them to choose what is consumed or how it is committed.
func WithFranzOptions(options ...kgo.Opt) Option {
	return Option{func(c *config) error { c.franz = slices.Concat(c.franz, options); return nil }}
}

// Acks says when a record counts as written.
type Acks int

const (
	// AcksAll waits for every in-sync replica, and the producer's retries make no duplicates. It is the default.
	AcksAll Acks = iota
	// AcksLeader waits for the leader alone. A failover can lose the record, and a retry can repeat it.
	AcksLeader
	// AcksNone waits for nothing. The producer does not learn of a loss, and reports every offset as -1.
	AcksNone
)

// WithAcks sets what a [Producer] waits for.
func WithAcks(acks Acks) Option {
	return Option{func(c *config) error {
		if c.Acks = map[Acks]string{AcksAll: "all", AcksLeader: "1", AcksNone: "0"}[acks]; c.Acks == "" {
			return fmt.Errorf("WithAcks(%d): expected AcksAll, AcksLeader or AcksNone", acks)
		}
		return nil
	}}
}

// WithRoundRobin makes a [Producer] deal messages to the partitions in turn, whatever their keys.
func WithRoundRobin() Option {
	return Option{func(c *config) error { c.RoundRobin = true; return nil }}
}

// WithStart says where a [Consumer] starts in a partition for which its group has no committed offset.
// The default is the [Beginning].
func WithStart(position Position) Option {
	return Option{func(c *config) error {
		if position.kind == atOffset {
			return errors.New("WithStart: an offset belongs to one partition; use Beginning, End or AtTime")
		}
		c.start, c.OffsetReset = position, ""
		return nil
	}}
}

// WithRetries says how often a [Consumer] calls its handler again for a record that failed. It waits backoff
// before the first retry and twice as long before each further one, up to 30 seconds or backoff if that is
// more. The default is 3 retries from 100 ms.
func WithRetries(retries int, backoff time.Duration) Option {
	return Option{func(c *config) error {
		if retries < 0 || backoff < 0 {
			return fmt.Errorf("WithRetries(%d, %s): neither may be negative", retries, backoff)
		}
		c.retries, c.backoff = retries, backoff
		return nil
	}}
}

// WithDeadLetterTopic makes a [Consumer] copy a record to this topic when its retries are spent, and go on.
// Without it [Consumer.Run] stops at that record.
//
// The copy has the record's key, value and headers, and these headers too: dead-letter.topic,
// dead-letter.partition, dead-letter.offset, dead-letter.timestamp (in Unix milliseconds), dead-letter.group,
// dead-letter.attempts and dead-letter.error.
func WithDeadLetterTopic(topic string) Option {
	return Option{func(c *config) error { c.deadLetter = topic; return nil }}
}

// WithReadCommitted makes a [Consumer] or a [Reader] pass over the records of aborted transactions, and wait
// for those of open ones. The [End] of a partition is then the start of its oldest open transaction.
func WithReadCommitted() Option {
	return WithProperties(map[string]string{"isolation.level": "read_committed"})
}

// WithConsumerProtocol makes a [Consumer] or [Transform] join its group by the protocol of KIP-848, in which the
// broker assigns the partitions and a rebalance stops only those that move. A group can change its protocol one
// member at a time. With a cluster that lacks the protocol, the classic one is used.
func WithConsumerProtocol() Option {
	return Option{func(c *config) error { c.ConsumerProtocol = true; return nil }}
}

// WithTransactionalID gives [Transform] a name that it keeps across restarts, so that it can end at once the
// transaction that a crash left open; otherwise its group waits ten seconds for that (transaction.timeout.ms).
// Each process needs its own. The default is the group's name, a hyphen and a random text.
func WithTransactionalID(id string) Option {
	return Option{func(c *config) error {
		if id == "" {
			return errors.New("WithTransactionalID: the id is empty")
		}
		c.transformID = id
		return nil
	}}
}
