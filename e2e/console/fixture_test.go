package console

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/cluster/clustertest"
	"github.com/klamm-mq/klamm/e2e/internal/webconsole"
)

// fixture is a cluster, its console and a browser.
type fixture struct {
	*browser
	cluster *cluster.Cluster
	console *webconsole.Console
	client  *kgo.Client
	admin   *kadm.Client
}

func single() cluster.Options {
	return cluster.Options{Combined: 1, Settings: map[string]string{"group.initial.rebalance.delay.ms": "0"}}
}

func start(t *testing.T, options cluster.Options, args ...string) *fixture {
	chromium(t)
	c := clustertest.Start(t, options)
	console, err := webconsole.Start(t.Context(),
		append([]string{"--bootstrap-server", strings.Join(c.Bootstrap(), ","), "--refresh", "250ms"}, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{browser: newBrowser(t, console.URL), cluster: c, console: console}
	t.Cleanup(func() { f.must(console.Kill()) })
	f.client = f.newClient()
	f.admin = kadm.NewClient(f.client)
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) newClient(options ...kgo.Opt) *kgo.Client {
	f.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(f.cluster.Bootstrap()...),
		kgo.WithContext(f.t.Context()),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.UnknownTopicRetries(-1), kgo.DisableClientMetrics())...)
	f.must(err)
	f.t.Cleanup(client.Close)
	return client
}

// persist repeats a step for as long as the cluster says that it is not ready for it.
func (f *fixture) persist(step func(context.Context) error) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	err := step(ctx)
	for retry := time.Tick(50 * time.Millisecond); kerr.IsRetriable(err) && ctx.Err() == nil; err = step(ctx) {
		<-retry
	}
	f.must(err)
}

func (f *fixture) createTopic(name string, partitions int32) {
	f.t.Helper()
	_, err := f.admin.CreateTopic(f.t.Context(), partitions, int16(min(len(f.cluster.Brokers()), 3)), nil, name)
	f.must(err)
}

func (f *fixture) produce(topic string, records ...*kgo.Record) {
	f.t.Helper()
	for _, r := range records {
		r.Topic = topic
	}
	f.persist(func(ctx context.Context) error { return f.client.ProduceSync(ctx, records...).FirstErr() })
}

func repeated(count int, value string) (records []*kgo.Record) {
	for range count {
		records = append(records, kgo.StringRecord(value))
	}
	return records
}

func (f *fixture) commit(group, topic string, offset int64) {
	f.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	f.persist(func(ctx context.Context) error { return f.admin.CommitAllOffsets(ctx, group, offsets) })
}

// leaveOpen writes a record in a transaction that never ends.
func (f *fixture) leaveOpen(id, topic string) {
	f.t.Helper()
	producer := f.newClient(kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute))
	f.must(producer.BeginTransaction())
	f.must(producer.ProduceSync(f.t.Context(), &kgo.Record{Topic: topic, Value: []byte("pending")}).FirstErr())
}

// freeze stops the console's process while it calls during.
func (f *fixture) freeze(during func()) {
	f.must(f.console.Signal(syscall.SIGSTOP))
	during()
	f.must(f.console.Signal(syscall.SIGCONT))
}
