package compat

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/cluster/clustertest"
	"github.com/klamm-mq/klamm/e2e/internal/kafkadist"
)

// installed is the folder that holds venv/, node_modules/ and classes/.
var installed = os.Getenv("KLAMM_COMPAT")

// patience is generous because it only ever ends a test that has already failed.
const patience = 8 * time.Minute

// replicated is three controllers and three brokers, set up like the cluster templates.
func replicated() cluster.Options {
	return cluster.Options{Controllers: 3, Brokers: 3, Settings: map[string]string{
		"default.replication.factor":       "3",
		"offsets.topic.replication.factor": "3",
		"min.insync.replicas":              "2",
		"group.initial.rebalance.delay.ms": "0",
	}}
}

func combined() cluster.Options {
	return cluster.Options{Combined: 1, Settings: map[string]string{"group.initial.rebalance.delay.ms": "0"}}
}

func skipInSmoke(t *testing.T) {
	if testing.Short() {
		t.Skip("not in the smoke subset")
	}
}

// fixture is one test's view of a running cluster.
type fixture struct {
	*cluster.Cluster
	t         *testing.T
	ctx       context.Context
	admin     *kadm.Client
	classpath string
}

// start makes the test parallel and gives it a cluster of its own.
func start(t *testing.T, options cluster.Options) *fixture {
	if installed == "" {
		t.Skip("run `make test-compat`, which installs the clients")
	}
	t.Parallel()
	return startBeside(t, options)
}

// startBeside gives a test another cluster.
func startBeside(t *testing.T, options cluster.Options) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	kafka, err := kafkadist.Classpath(ctx)
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{Cluster: clustertest.Start(t, options), t: t, ctx: ctx}
	f.classpath = kafka + ":" + filepath.Join(installed, "classes")
	f.admin = kadm.NewClient(f.client())
	// A broker is ready a moment before the others have heard that it is.
	f.awaitMetadata(func(m *kmsg.MetadataResponse) bool { return len(m.Brokers) == len(f.Brokers()) })
	return f
}

// subtest runs a step that reports under its own name, and tells whether it passed.
func (f *fixture) subtest(name string, step func(*fixture)) bool {
	return f.t.Run(name, func(t *testing.T) {
		sub := *f
		sub.t = t
		step(&sub)
	})
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) bootstrap() string { return strings.Join(f.Bootstrap(), ",") }

// client returns a franz-go client that ends with the test.
func (f *fixture) client(options ...kgo.Opt) *kgo.Client {
	f.t.Helper()
	client, err := kgo.NewClient(append(slices.Concat(f.ClientOptions(cluster.Admin), options),
		kgo.SeedBrokers(f.Bootstrap()...), kgo.MetadataMinAge(50*time.Millisecond))...)
	f.must(err)
	f.t.Cleanup(client.Close)
	return client
}

// eventually waits until check passes, and fails the test with its last error if patience runs out.
func (f *fixture) eventually(check func() error) {
	f.t.Helper()
	for retry := time.Tick(50 * time.Millisecond); ; {
		err := check()
		if err == nil {
			return
		}
		select {
		case <-retry:
		case <-f.ctx.Done():
			f.t.Fatalf("gave up waiting: %v", err)
		}
	}
}

// awaitMetadata waits until the metadata of every broker, with all topics, is as wanted.
func (f *fixture) awaitMetadata(wanted func(*kmsg.MetadataResponse) bool) {
	f.t.Helper()
	for _, broker := range f.client().SeedBrokers() {
		f.eventually(func() error {
			metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(f.ctx, broker)
			if err == nil && !wanted(metadata) {
				return fmt.Errorf("the metadata is %+v", metadata)
			}
			return err
		})
	}
}

// awaitInSync waits until a topic has that many partitions, each with a leader and all replicas in sync.
func (f *fixture) awaitInSync(topic string, partitions int) {
	f.t.Helper()
	lags := func(p kmsg.MetadataResponseTopicPartition) bool {
		return p.Leader < 0 || len(p.ISR) < len(p.Replicas)
	}
	f.awaitMetadata(func(m *kmsg.MetadataResponse) bool {
		return slices.ContainsFunc(m.Topics, func(t kmsg.MetadataResponseTopic) bool {
			return *t.Topic == topic && len(t.Partitions) == partitions &&
				!slices.ContainsFunc(t.Partitions, lags)
		})
	})
}

// createTopic makes a topic with a replica on every broker. Settings are keys and values in turn.
func (f *fixture) createTopic(topic string, partitions int, settings ...string) {
	f.t.Helper()
	configs := map[string]*string{}
	for setting := range slices.Chunk(settings, 2) {
		configs[setting[0]] = &setting[1]
	}
	_, err := f.admin.CreateTopic(f.ctx, int32(partitions), int16(len(f.Brokers())), configs, topic)
	f.must(err)
	f.awaitInSync(topic, partitions)
}

// partitions describes a topic's partitions, in order.
func (f *fixture) partitions(topic string) []kadm.PartitionDetail {
	f.t.Helper()
	topics, err := kadm.NewClient(f.client()).ListTopics(f.ctx, topic) // a new client has nothing cached
	f.must(err)
	f.must(topics.Error())
	return topics[topic].Partitions.Sorted()
}

// offsetLister is one of kadm's ways to list offsets.
type offsetLister func(context.Context, ...string) (kadm.ListedOffsets, error)

// wantOffsets waits until a topic's first partitions have these offsets.
func (f *fixture) wantOffsets(list offsetLister, topic string, want ...int64) {
	f.t.Helper()
	f.eventually(func() error {
		listed, err := list(f.ctx, topic)
		for partition, offset := range want {
			if got, ok := listed.Lookup(topic, int32(partition)); err == nil && (!ok || got.Offset != offset) {
				err = fmt.Errorf("got %+v, want the offset %d", got, offset)
			}
		}
		return err
	})
}

// produce writes records to the partitions that they name.
func (f *fixture) produce(records []*kgo.Record, options ...kgo.Opt) {
	f.t.Helper()
	client := f.client(append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	f.must(client.ProduceSync(f.ctx, records...).FirstErr())
}

// java returns a command that runs a class, with the JVM tuned for a short life.
func (f *fixture) java(class string, args ...string) *exec.Cmd {
	flags := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", kafkadist.Quiet}
	return exec.Command("java", slices.Concat(flags, []string{"-cp", f.classpath, class}, args)...)
}

// spawn starts a program that ends with the test at the latest.
func (f *fixture) spawn(cmd *exec.Cmd) *cluster.Process {
	f.t.Helper()
	process, err := cluster.Spawn(cmd, nil)
	f.must(err)
	f.t.Cleanup(func() { f.must(process.Kill()) })
	return process
}

// attempt runs a program to its end.
func (f *fixture) attempt(cmd *exec.Cmd) (stdout, stderr string, status int) {
	f.t.Helper()
	var out strings.Builder
	cmd.Stdout = &out
	process := f.spawn(cmd)
	status, err := process.Wait(f.ctx)
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", cmd, err, process.Output())
	}
	return out.String(), process.Output(), status
}

// run returns the standard output of a program that must succeed. Its warnings go to the test's log.
func (f *fixture) run(cmd *exec.Cmd) string {
	f.t.Helper()
	stdout, stderr, status := f.attempt(cmd)
	if status != 0 {
		f.t.Fatalf("%s: exit status %d\n%.2000s\n%s", cmd, status, stdout, stderr)
	}
	if stderr != "" {
		f.t.Logf("%s:\n%s", cmd, stderr)
	}
	return stdout
}

// inputFile returns the path of a new file for a tool to read.
func (f *fixture) inputFile(text string) string {
	path := filepath.Join(f.t.TempDir(), "input.json")
	f.must(os.WriteFile(path, []byte(text), 0o644))
	return path
}

// textLines returns about 4,000 lines of real text that every Go installation has.
func (f *fixture) textLines() []string {
	f.t.Helper()
	goroot := strings.TrimSpace(f.run(exec.Command("go", "env", "GOROOT")))
	text, err := os.ReadFile(filepath.Join(goroot, "src", "net", "http", "server.go"))
	f.must(err)
	return lines(string(text))
}

func lines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}
