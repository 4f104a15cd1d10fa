package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

func TestMetricsMoveWhenBrokersAreKilled(t *testing.T) {
	options := replicated()
	options.Controllers = 1
	f := monitored(t, options)
	topic := f.createTopic(3)
	single := f.name()
	_, err := f.admin.CreateTopic(f.ctx, 1, 1, nil, single)
	f.must(err)
	f.awaitInSync(single, 1)
	first := f.Nodes[f.describe(single).Partitions[0].Leader]
	second := slices.DeleteFunc(f.Brokers(), func(n *cluster.Node) bool { return n == first })[0]
	f.produce(topic, 0, 30)
	healthy := series{
		"klamm_controller_active": 1, "klamm_cluster_active_brokers": 3, "klamm_cluster_fenced_brokers": 0,
		"klamm_cluster_partitions": 4, "klamm_cluster_offline_partitions": 0, "klamm_broker_ready": 3,
		"klamm_broker_replicas": 10, "klamm_broker_leaders": 4,
		"klamm_broker_under_replicated_partitions": 0, "klamm_broker_under_min_isr_partitions": 0,
	}
	f.awaitSeries(healthy)

	f.must(first.Kill())
	f.awaitSeries(series{
		"klamm_cluster_fenced_brokers": 1, "klamm_cluster_offline_partitions": 1, "klamm_broker_leaders": 3,
		"klamm_broker_under_replicated_partitions": 3, "klamm_broker_at_min_isr_partitions": 3,
		"klamm_broker_under_min_isr_partitions": 0, "klamm_cluster_non_preferred_leaders": 1,
	})
	f.must(second.Kill())
	f.awaitSeries(series{"klamm_cluster_fenced_brokers": 2, "klamm_broker_under_min_isr_partitions": 3})

	f.must(f.Start(f.ctx))
	f.awaitSeries(healthy)
	all := f.scrapeAll()
	for name, least := range (series{
		"klamm_broker_isr_shrinks_total": 3, "klamm_broker_isr_expands_total": 3,
		"klamm_controller_partition_elections_total": 3,
	}) {
		if all[name] < least {
			t.Errorf("%s is %v, want at least %v", name, all[name], least)
		}
	}
}

func TestAnUncleanElectionIsCounted(t *testing.T) {
	f := monitored(t, cluster.Options{Controllers: 1, Brokers: 2})
	topic := f.createTopic(1, "unclean.leader.election.enable", "true")
	stale, last := f.Brokers()[0], f.Brokers()[1]
	f.must(stale.Stop(f.ctx))
	f.awaitInSync(topic, 1)
	f.must(last.Kill())
	f.awaitSeries(series{"klamm_cluster_offline_partitions": 1, "klamm_controller_unclean_elections_total": 0})
	f.must(stale.Start(f.ctx))
	f.awaitSeries(series{"klamm_cluster_offline_partitions": 0, "klamm_controller_unclean_elections_total": 1})
}

func TestLagShowsWithNoConsumerAndWithALeaderGone(t *testing.T) {
	options := cluster.Options{Controllers: 1, Brokers: 2, Settings: quickGroups()}
	options.Settings["offsets.topic.num.partitions"], options.Settings["offsets.topic.replication.factor"] = "1", "1"
	f := monitored(t, options)
	topic := f.name()
	_, err := f.admin.CreateTopic(f.ctx, 2, 1, nil, topic) // one on the coordinator, one on the other broker
	f.must(err)
	f.awaitInSync(topic, 1)
	lag := fmt.Sprintf(`klamm_group_lag_records{group="a \"b\"\n",topic=%q}`, topic)
	const group, members = "a \"b\"\n", `klamm_group_members{group="a \"b\"\n"}`

	f.produce(topic, 0, 10)
	consumer := f.client(kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group), kgo.DisableAutoCommit())
	f.must(consumer.CommitRecords(f.ctx, f.poll(consumer, 10)...))
	f.awaitSeries(series{lag: 0, members: 1})
	consumer.Close()
	f.produce(topic, 10, 50)
	f.awaitSeries(series{
		lag: 40, members: 0, "klamm_group_lag_stale_partitions": 0,
		strings.Replace(lag, "lag_records", "committed_offsets", 1): 10,
	})

	coordinator := f.describe("__consumer_offsets").Partitions[0].Leader
	other := slices.DeleteFunc(f.Brokers(), func(n *cluster.Node) bool { return n.ID == coordinator })[0]
	f.must(other.Kill())
	f.awaitSeries(series{lag: 40, "klamm_group_lag_stale_partitions": 1})

	f.ask(f.Nodes[coordinator].Addr(), &kmsg.DeleteGroupsRequest{Groups: []string{group}})
	if _, shown := f.scrapeAll()[lag]; shown {
		t.Error("a deleted group still has lag")
	}
}

func TestTrafficRequestsAndErrorsAreCounted(t *testing.T) {
	f := monitored(t, cluster.Options{Combined: 1, Brokers: 1})
	topic := f.createTopic(1)
	ofTopic := func(name string) string { return fmt.Sprintf("klamm_topic_%s{topic=%q}", name, topic) }
	f.produce(topic, 0, 100)
	_, err := f.admin.AlterTopicConfigs(f.ctx, setting("retention.ms", "-1"), topic) // must not reset the counts
	f.must(err)
	f.read(topic, 100)
	stored := f.scrapeAll()[ofTopic("produced_bytes_total")]
	if stored < 100 {
		t.Fatalf("100 records took %v bytes", stored)
	}

	leader := f.Nodes[f.describe(topic).Partitions[0].Leader]
	f.metadataFrom(leader.Addr(), "missing-1", "missing-2")
	fetch := kmsg.NewPtrFetchRequest()
	beyond := kmsg.NewFetchRequestTopicPartition()
	beyond.FetchOffset = 1000
	fetch.Topics = []kmsg.FetchRequestTopic{
		{TopicID: f.describe(topic).TopicID, Partitions: []kmsg.FetchRequestTopicPartition{beyond}},
	}
	f.ask(leader.Addr(), fetch)
	f.awaitSeries(series{
		ofTopic("produced_records_total"): 100, ofTopic("consumed_bytes_total"): stored,
		ofTopic("replication_received_bytes_total"): stored, ofTopic("size_bytes"): 2 * stored,
		`klamm_request_duration_seconds_count{api="IncrementalAlterConfigs",role="broker"}`: 1,
		`klamm_request_errors_total{api="Fetch",error="OFFSET_OUT_OF_RANGE",role="broker"}`: 1,
	})
	all := f.scrapeAll()
	if all[`klamm_request_errors_total{api="Metadata",error="UNKNOWN_TOPIC_OR_PARTITION",role="broker"}`] < 2 ||
		all[`klamm_request_duration_seconds_sum{api="Envelope",role="controller"}`] == 0 ||
		all[ofTopic("replication_sent_bytes_total")] < stored {
		t.Errorf("errors, the controller's requests or replication are missing:\n%v", all)
	}
}

// Names are promised for ever, so the manual, the rules and the servers must agree on them.
func TestTheManualListsEveryMetricAndTheRulesUseOnlyThose(t *testing.T) {
	f := monitored(t, combined())
	topic := f.createTopic(1)
	f.produce(topic, 0, 1)
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, 0, -1)
	f.eventually("an offset is committed", func() error { return f.admin.CommitAllOffsets(f.ctx, "group", offsets) })
	f.metadataFrom(f.Nodes[0].Addr(), "missing")
	conn, err := net.Dial("tcp", f.Nodes[0].Addr())
	f.must(err)
	defer conn.Close()
	_, err = conn.Write([]byte{0x7f, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0}) // a Produce of 2 GB, to be refused
	f.must(err)

	manual, rules := metricsNamedIn(t, "docs/monitoring.md"), metricsNamedIn(t, "deploy/prometheus/alerts.yml")
	f.eventually("the names agree", func() (err error) {
		_, page := f.get(f.Nodes[0], "/metrics")
		served := map[string]bool{}
		for _, match := range regexp.MustCompile(`(?m)^(# TYPE )?(\w+)`).FindAllStringSubmatch(page, -1) {
			name := match[2]
			served[name] = true
			if match[1] != "" && strings.HasPrefix(name, "klamm_") && !slices.Contains(manual, name) {
				err = errors.Join(err, fmt.Errorf("the manual lacks %s", name))
			}
		}
		for _, name := range slices.Concat(manual, rules) {
			if !served[name] {
				err = errors.Join(err, fmt.Errorf("%s is not served", name))
			}
		}
		return err
	})
}

func metricsNamedIn(t *testing.T, path string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", path))
	names := regexp.MustCompile(`\b(klamm|go|process)_\w+`).FindAllString(string(text), -1)
	if err != nil || len(names) == 0 {
		t.Fatalf("%s names no metric: %v", path, err)
	}
	return names
}

func TestProbesFollowANodeFromStartToALostQuorum(t *testing.T) {
	c := layOut(t, cluster.Options{Controllers: 3, Brokers: 1})
	f := unstarted(t, c)
	broker, voters := c.Brokers()[0], c.Controllers()
	for _, n := range []*cluster.Node{broker, voters[0]} {
		f.must(n.Launch(f.ctx))
		f.awaitProbe(n, "/healthz", http.StatusOK, "ok")
		f.awaitProbe(n, "/readyz", http.StatusServiceUnavailable, "waiting")
	}
	f.checkReady("klamm-broker", broker).wantExit(1, "not ready", "waiting to join")

	f.must(c.Start(f.ctx))
	for _, n := range c.Nodes {
		f.awaitProbe(n, "/readyz", http.StatusOK, "ok")
	}
	f.checkReady("klamm-controller", voters[0]).wantExit(0, "ready")
	f.awaitSeries(series{"klamm_controller_active": 1, "klamm_controller_has_leader": 3})

	f.must(errors.Join(voters[1].Kill(), voters[2].Kill()))
	f.awaitProbe(voters[0], "/readyz", http.StatusServiceUnavailable, "no leader")
	f.awaitSeries(series{"klamm_controller_active": 0})
	f.checkReady("klamm-broker", broker).wantExit(0, "ready")
	f.checkReady("klamm-controller", voters[1]).wantExit(1, "no answer")
}

func TestARestartedBrokerIsReadyOnceItHasCaughtUp(t *testing.T) {
	f := monitored(t, cluster.Options{Controllers: 1, Brokers: 2})
	topic := f.createTopic(1)
	follower := f.Nodes[f.describe(topic).Partitions[0].Replicas[1]]
	f.must(follower.Stop(f.ctx))
	f.produce(topic, 0, 1000)
	f.produce(topic, 1000, 2000)
	follower.Settings["follower.replication.throttled.rate"] = "0"
	_, err := f.admin.AlterTopicConfigs(f.ctx, setting("follower.replication.throttled.replicas", "*"), topic)
	f.must(err)

	f.must(follower.Start(f.ctx))
	f.awaitProbe(follower, "/readyz", http.StatusServiceUnavailable, "catching up")
	_, err = f.admin.AlterTopicConfigs(f.ctx, setting("follower.replication.throttled.replicas", ""), topic)
	f.must(err)
	f.awaitProbe(follower, "/readyz", http.StatusOK, "ok")
}

func TestATakenAdminPortStopsStartUpButNotACheck(t *testing.T) {
	c := layOut(t, cluster.Options{Controllers: 1, Combined: 2, Brokers: 1})
	f := unstarted(t, c)
	for _, n := range []*cluster.Node{c.Nodes[0], c.Nodes[1], c.Nodes[3]} {
		server := map[bool]string{true: "klamm-broker", false: "klamm-controller"}[n.IsBroker]
		occupy(t, n.Settings[adminKey])
		wantRefusal(t, server, n, n.Settings[adminKey], "address already in use", adminKey)
		properties, err := n.WriteProperties()
		f.must(err)
		spawn(t, command(t, server, properties, "--check-config")).wantExit(0, "HTTP on "+n.Settings[adminKey])
	}
}
