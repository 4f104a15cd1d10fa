package differential

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/cluster/clustertest"
	"github.com/klamm-mq/klamm/e2e/internal/kafkadist"
)

var (
	kafkaFile   = flag.String("kafka", "", "use the Kafka that this file describes, instead of starting one")
	keepFor     = flag.Duration("keep", 0, "start a Kafka, describe it in the file of -kafka, and keep it this long")
	keepGuarded = flag.Bool("guarded", false, "with -keep, start the Kafka of the guarded cases")
)

const (
	follower   int32 = 1 // the second live broker
	stopped    int32 = 2
	noSuchNode int32 = 7

	offsetsTopic = "__consumer_offsets"
	txnTopic     = "__transaction_state"
	offlineTopic = "offline" // its only replica is on the stopped broker
	maxGroupSize = 3
)

// settings are those of both clusters.
var settings = map[string]string{
	"offsets.topic.num.partitions":     "2",
	"offsets.topic.replication.factor": "1",
	"group.initial.rebalance.delay.ms": "0",
	"group.min.session.timeout.ms":     "100",
	"group.max.size":                   fmt.Sprint(maxGroupSize),
	"log.cleaner.dedupe.buffer.size":   "2097152",
	"replica.fetch.backoff.ms":         "20",
	"replica.fetch.wait.max.ms":        "100",

	"transaction.state.log.num.partitions":                        "2",
	"transaction.state.log.replication.factor":                    "1",
	"transaction.state.log.min.isr":                               "1",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",

	"group.consumer.max.size":               fmt.Sprint(maxGroupSize),
	"group.consumer.session.timeout.ms":     "120000",
	"group.consumer.max.session.timeout.ms": "120000",
	// A heartbeat's own reply has the assignment that it caused.
	"group.consumer.assignment.interval.ms":  "0",
	"group.consumer.assignor.offload.enable": "false",

	// Nothing may happen by itself, however slow the machine is.
	"auto.leader.rebalance.enable":        "false",
	"broker.session.timeout.ms":           "120000",
	"replica.lag.time.max.ms":             "120000",
	"log.initial.task.delay.ms":           "3600000",
	"log.retention.check.interval.ms":     "3600000",
	"offsets.retention.check.interval.ms": "3600000",
}

// side is one of the two clusters. The exported fields are what a later run needs to use it.
type side struct {
	Name    string
	Brokers []string          // addresses, by node id
	Ports   map[string]string // what each port is for
	Dir     string
	SASL    string // the address of that listener, if it has one

	cluster  *cluster.Cluster // nil if another process owns it
	versions map[kmsg.Key]versionRange
	id       string
	offline  topic
	live     []int32 // the brokers that settle waits for; none until the cluster is complete
	barriers int
}

var threeNodes = cluster.Options{Combined: 1, Brokers: 2, Racks: []string{"a", "b", "c"}, Settings: settings}

func newSide(t *testing.T, name string, layout cluster.Options) *side {
	c, err := cluster.New(layout)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	clustertest.Watch(t, c)
	s := &side{Name: name, Brokers: c.Bootstrap(), Ports: map[string]string{}, Dir: c.Dir, cluster: c}
	s.SASL = c.Nodes[0].ListenerAddr(saslListener)
	for _, n := range c.Nodes {
		for _, listener := range []string{"PLAINTEXT", saslListener, cluster.ControllerListener} {
			if _, port, err := net.SplitHostPort(n.ListenerAddr(listener)); err == nil {
				s.Ports[port] = fmt.Sprintf("<%s port of node %d>", listener, n.ID)
			}
		}
	}
	return s
}

func kafkaSide(t *testing.T, layout cluster.Options) *side {
	if *kafkaFile != "" && *keepFor == 0 {
		var s side
		text, err := os.ReadFile(*kafkaFile)
		if err == nil {
			err = json.Unmarshal(text, &s)
		}
		if err != nil {
			t.Fatal(err)
		}
		return &s
	}
	classpath, err := kafkadist.Classpath(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	layout.Kafka = &cluster.Kafka{
		Classpath: classpath, Heap: "384m",
		Flags: []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", kafkadist.Quiet},
	}
	return newSide(t, "Kafka", layout)
}

func TestKeepKafkaRunning(t *testing.T) {
	if *keepFor == 0 || *kafkaFile == "" {
		t.Skip("a tool for writing cases, which needs -keep and -kafka")
	}
	interrupted, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	layout, complete := threeNodes, (*session).completeCluster
	if *keepGuarded {
		layout, complete = guardedLayout(), (*session).startCoordinators
	}
	s := newSession(t, &comparison{id: "keep"}, kafkaSide(t, layout), apiVersion{api: -1})
	defer s.close()
	s.startFirstNode()
	s.run.advertised = s.side.versions
	complete(s)
	text, err := json.Marshal(s.side)
	s.check(err)
	s.check(os.WriteFile(*kafkaFile, text, 0o644))
	defer os.Remove(*kafkaFile)
	select {
	case <-time.After(*keepFor):
	case <-interrupted.Done():
	}
}

// startFirstNode leaves node 0 alone for now, so that the coordinators' topics can land on no other.
func (s *session) startFirstNode() {
	if c := s.side.cluster; c != nil {
		s.check(c.Nodes[0].Start(s.context()))
	}
	s.side.versions = map[kmsg.Key]versionRange{}
	for _, api := range as[*kmsg.ApiVersionsResponse](s, s.exchange(0, kmsg.NewPtrApiVersionsRequest())).ApiKeys {
		s.side.versions[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
	}
	s.side.id = as[*kmsg.DescribeClusterResponse](s, s.exchange(0, kmsg.NewPtrDescribeClusterRequest())).ClusterID
}

func (s *session) completeCluster() {
	s.eventually("the coordinators' topics", func() bool {
		return succeeded(s.call(0, findCoordinator(0, "any"))) && succeeded(s.call(0, findCoordinator(1, "any")))
	})
	s.eventually("the coordinators", func() bool {
		return succeeded(s.call(0, kmsg.NewPtrListGroupsRequest())) &&
			succeeded(s.call(0, offsetFetch("a"))) && succeeded(s.call(0, offsetFetch("b"))) && // one on each partition
			succeeded(s.call(0, firstEpoch(new("a")))) && succeeded(s.call(0, firstEpoch(new("b"))))
	})
	if c := s.side.cluster; c != nil {
		s.check(c.Start(s.context()))
		s.awaitBrokers(3)
		s.must(0, createTopics(assigned(offlineTopic, layout{{stopped}})))
		s.check(c.Nodes[stopped].Stop(s.context()))
		s.awaitBrokers(2)
	}
	s.must(0, createTopics(assigned(s.barrierTopic(), single)))
	s.side.offline, s.side.live = s.find(offlineTopic), []int32{0, follower}
}

func (s *session) awaitBrokers(count int) {
	for _, node := range []int32{0, follower} {
		s.eventually(fmt.Sprint(count, " brokers"), func() bool {
			return len(as[*kmsg.MetadataResponse](s, s.call(node, metadata())).Brokers) == count
		})
	}
}

func (s *session) barrierTopic() string { return scopeMark + s.run.id + "-barrier" }

// settle waits until the live brokers have acted on what the controller has decided so far. Kafka answers before
// they have, and shows a change a moment before it acts on it, so it takes a second change to prove the first.
func (s *session) settle() {
	s.unsettled = false
	marker := configResource{kmsg.ConfigResourceTypeTopic, s.barrierTopic()}
	for range 2 {
		s.side.barriers++
		value := fmt.Sprint(1_000_000 + s.side.barriers)
		s.must(0, alterIncrementally(marker, set("segment.ms", value)))
		s.unsettled = false
		for _, node := range s.side.live {
			s.eventually("the brokers to follow the controller", func() bool {
				reply := as[*kmsg.DescribeConfigsResponse](s, s.call(node, describeConfigs(marker, "segment.ms")))
				return succeeded(reply) && *reply.Resources[0].Configs[0].Value == value
			})
		}
	}
}
