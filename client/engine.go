package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client/internal/refusal"
)

// ErrClosed is the error of work that was begun after Close, or cut short by it.
var ErrClosed = errors.New("the client is closed")

// engine is a franz-go client that can be closed by a deadline.
type engine struct {
	*kgo.Client
	abort    context.CancelFunc // fails every request, those of Close too
	refusals *refusal.Watch
}

// connect makes an engine, which dials when it is first used. The user's own franz-go options beat the
// defaults, but not the fixed options, on which this package's promises rest.
func (c *config) connect(defaults []kgo.Opt, fixed ...kgo.Opt) (engine, error) {
	life, abort := context.WithCancel(context.Background())
	refusals := new(refusal.Watch)
	client, err := c.open(slices.Concat([]kgo.Opt{
		kgo.WithHooks(refusals),
		kgo.SeedBrokers(c.Brokers...),
		kgo.ClientID("klamm-go"),
		kgo.WithLogger(franzLogger{c.logger}),
		kgo.MetadataMinAge(250 * time.Millisecond), // The default of 5 s would be most of a failover.
		kgo.DisableClientMetrics(),
	}, c.Common, defaults, c.franz, fixed, []kgo.Opt{kgo.WithContext(life)})...)
	if err != nil {
		abort()
		return engine{}, err
	}
	return engine{client, abort, refusals}, nil
}

// close says goodbye to the brokers for as long as ctx lasts.
func (e engine) close(ctx context.Context) {
	defer e.abort()
	defer context.AfterFunc(ctx, e.abort)()
	e.CloseAllowingRebalance()
}

// ask makes a request that ends as soon as a broker refuses the client's TLS or SASL, with that as its error.
func ask[T any](ctx context.Context, e engine, request func(context.Context) (T, error)) (answer T, _ error) {
	err := e.refusals.Guard(ctx, func(ctx context.Context) (err error) {
		answer, err = request(ctx)
		return err
	})
	return answer, err
}

// ownError gives franz-go's error for a closed client this package's name.
func ownError(err error) error {
	if errors.Is(err, kgo.ErrClientClosed) {
		return ErrClosed
	}
	return err
}

// persist repeats a question through an election, and through the moment in which a broker has not yet heard
// of a new topic. franz-go gives up on requests that it splits among brokers after very few tries.
func persist[T any](ctx context.Context, e engine, request func(context.Context) (T, error)) (T, error) {
	const unknownPatience, electionPatience = 2 * time.Second, 30 * time.Second
	for began := time.Now(); ; {
		answer, err := ask(ctx, e, request)
		patience := electionPatience
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			patience = unknownPatience
		}
		if !kerr.IsRetriable(err) || time.Since(began) > patience {
			return answer, err
		}
		if !wait(ctx, 100*time.Millisecond) {
			return answer, fmt.Errorf("%w; before that: %w", ctx.Err(), err)
		}
	}
}

// wait reports whether the time passed before ctx ended.
func wait(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// franzLogger passes on franz-go's warnings and errors as warnings, since it recovers from them or returns
// them, and its account of normal life at the debug level.
type franzLogger struct{ logger *slog.Logger }

func (l franzLogger) Level() kgo.LogLevel {
	if l.logger.Enabled(context.Background(), slog.LevelDebug) {
		return kgo.LogLevelInfo
	}
	return kgo.LogLevelWarn
}

func (l franzLogger) Log(level kgo.LogLevel, message string, attributes ...any) {
	if level <= kgo.LogLevelWarn {
		l.logger.Warn(message, attributes...)
	} else {
		l.logger.Debug(message, attributes...)
	}
}
