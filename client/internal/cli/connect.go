package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client"
	"github.com/klamm-mq/klamm/client/internal/refusal"
	"github.com/klamm-mq/klamm/client/internal/settings"
)

const (
	bootstrapVariable = "KLAMM_BOOTSTRAP_SERVER"
	defaultBootstrap  = "127.0.0.1:9092"
	clientID          = "klamm"
	reachTimeout      = 5 * time.Second
)

var errUnreachable = errors.New("cannot reach the cluster")

// target is the cluster that the command line points at.
type target struct {
	bootstrap  string
	timeout    patience
	json       choice[bool]
	configFile string

	settings settings.Settings // from configFile
	seed     string            // the bootstrap server that answered
}

func (t *target) addFlags(root *cobra.Command) {
	t.timeout = patience(30 * time.Second)
	flags := root.PersistentFlags()
	flags.StringVar(&t.bootstrap, "bootstrap-server", cmp.Or(os.Getenv(bootstrapVariable), defaultBootstrap),
		"brokers to ask first, as `host:port,...`; also $"+bootstrapVariable)
	flags.Var(&t.timeout, "timeout", "how long to keep trying a request or a record")
	flags.StringVar(&t.configFile, "command-config", "", "a client.properties `file`, as for Kafka's tools")
	t.json = choice[bool]{"table", map[string]bool{"table": false, "json": true}}
	t.json.addTo(root, "output", "o", "print results as a table or as json")
}

// configure reads the --command-config. A flag beats the file, which beats the environment.
func (t *target) configure(cmd *cobra.Command) error {
	if !cmd.Flags().Changed("command-config") {
		return nil
	}
	if err := t.settings.ReadFile(t.configFile); err != nil {
		return err
	}
	if len(t.settings.Brokers) > 0 && !cmd.Flags().Changed("bootstrap-server") {
		t.bootstrap = strings.Join(t.settings.Brokers, ",")
	}
	return adoptTracingKeys(&t.settings)
}

// addresses splits the bootstrap servers. One without a port has Kafka's usual one.
func (t *target) addresses() []string {
	addrs := strings.Split(t.bootstrap, ",")
	for i, addr := range addrs {
		if addrs[i] = strings.TrimSpace(addr); addrs[i] != "" && !strings.Contains(addr, ":") {
			addrs[i] += ":9092"
		}
	}
	return addrs
}

// patience is a duration flag of at least a second, the least that franz-go accepts for a record.
type patience time.Duration

func (p *patience) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < time.Second {
		return errors.New("expected a duration of at least 1s, such as 10s or 2m")
	}
	*p = patience(duration)
	return nil
}

func (p *patience) String() string { return time.Duration(*p).String() }
func (*patience) Type() string     { return "duration" }

func (t *target) franzOptions(more ...kgo.Opt) []kgo.Opt {
	return slices.Concat([]kgo.Opt{
		kgo.ClientID(clientID),
		kgo.DialTimeout(reachTimeout),
		kgo.RetryTimeout(time.Duration(t.timeout)),
		kgo.MetadataMinAge(250 * time.Millisecond), // follow a new topic or leader promptly
		kgo.DisableClientMetrics(),
	}, t.settings.Common, more)
}

// client returns a client of the cluster. Call withAdmin first, which chooses the seed.
func (t *target) client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(t.franzOptions(options...), kgo.SeedBrokers(t.seed))...)
}

// libraryOptions is client for the types of package client. Commands report failures themselves.
func (t *target) libraryOptions(options ...kgo.Opt) []client.Option {
	return []client.Option{
		client.WithBrokers(t.seed),
		client.WithLogger(slog.New(slog.DiscardHandler)),
		client.WithFranzOptions(t.franzOptions(options...)...),
	}
}

// bounded checks that the cluster answers and calls do, with a context bounded by the --timeout.
func (t *target) bounded(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(t.timeout))
	defer cancel()
	if err := t.chooseSeed(ctx); err != nil {
		return err
	}
	err := do(ctx)
	if _, ok := errors.AsType[*refusal.Error](err); ok {
		return err
	}
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%w\n%s answered, but another address that the cluster gave did not; "+
			"'klamm doctor' checks them", err, t.seed)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: the cluster did not finish within --timeout %s; 'klamm doctor' may say why",
			err, &t.timeout)
	}
	return err
}

func (t *target) withLibraryAdmin(ctx context.Context, do func(context.Context, *client.Admin) error) error {
	return t.bounded(ctx, func(ctx context.Context) error {
		refusals := new(refusal.Watch)
		admin, err := client.NewAdmin(t.libraryOptions(kgo.WithHooks(refusals))...)
		if err != nil {
			return err
		}
		defer admin.Close(ctx)
		return refusals.Guard(ctx, func(ctx context.Context) error { return do(ctx, admin) })
	})
}

func (t *target) withAdmin(ctx context.Context, do func(context.Context, *kadm.Client) error) error {
	return t.withLibraryAdmin(ctx, func(ctx context.Context, admin *client.Admin) error {
		return do(ctx, admin.Franz())
	})
}

// withClient is withAdmin for requests that kadm has no plain way to make.
func (t *target) withClient(ctx context.Context, do func(context.Context, *kgo.Client) error) error {
	return t.bounded(ctx, func(ctx context.Context) error {
		refusals := new(refusal.Watch)
		client, err := t.client(kgo.WithContext(ctx), kgo.WithHooks(refusals))
		if err != nil {
			return err
		}
		defer client.Close()
		return refusals.Guard(ctx, func(ctx context.Context) error { return do(ctx, client) })
	})
}

// adminAction is the body of a command that needs only an admin client.
type adminAction func(ctx context.Context, admin *kadm.Client, out output) error

func (t *target) run(action adminAction) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		return t.withAdmin(cmd.Context(), func(ctx context.Context, admin *kadm.Client) error {
			return action(ctx, admin, t.output(cmd))
		})
	}
}

// chooseSeed asks every bootstrap server at once and keeps the first that answers. Given them all, the
// client would stall on a silent one, retry for long, and then report only its last attempt.
func (t *target) chooseSeed(ctx context.Context) error {
	if t.seed != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	type result struct {
		addr string
		err  error
	}
	addrs := t.addresses()
	results := make(chan result, len(addrs))
	for _, addr := range addrs {
		go func() { results <- result{addr, t.probe(ctx, addr)} }()
	}
	var tried strings.Builder
	var refused error
	for range addrs {
		r := <-results
		if r.err == nil {
			t.seed = r.addr
			return nil
		}
		fmt.Fprintf(&tried, "\n  %s: %v", r.addr, r.err)
		if _, ok := errors.AsType[*refusal.Error](r.err); ok {
			refused = r.err
		}
	}
	if refused != nil && t.configFile == "" {
		return fmt.Errorf("%w\nSuch keys go in a client.properties file; name it with --command-config", refused)
	} else if refused != nil {
		return refused
	}
	return fmt.Errorf("%w; tried:%s\nName a broker with --bootstrap-server or %s, or start a local cluster "+
		"with 'klamm dev'", errUnreachable, &tried, bootstrapVariable)
}

func (t *target) probe(ctx context.Context, addr string) error {
	if addr == "" || strings.Contains(addr, "/") {
		return errors.New("expected host:port")
	}
	refusals := new(refusal.Watch)
	client, err := kgo.NewClient(
		t.franzOptions(kgo.SeedBrokers(addr), kgo.WithContext(ctx), kgo.WithHooks(refusals))...)
	if err != nil {
		return err
	}
	defer client.Close()
	err = refusals.Guard(ctx, client.Ping)
	if err != nil && ctx.Err() != nil {
		return errors.New("no answer in time")
	}
	return err
}

// withMessage replaces the stock description of a Kafka error with what the broker said, if it said anything.
func withMessage(err error, message string) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok && message != "" {
		return fmt.Errorf("%s (%s)", message, code.Message)
	}
	return err
}
