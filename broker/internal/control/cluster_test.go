package control_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/klamm-mq/klamm/broker/internal/control"
	"github.com/klamm-mq/klamm/controller"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// cluster is a quorum of real controllers on loopback, with node ids from 100.
type cluster struct {
	t           *testing.T
	ctx         context.Context
	log         *slog.Logger
	voters      []config.Voter
	dirs        []string
	controllers []*controller.Controller
}

func newCluster(t *testing.T, voters int) *cluster {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	c := &cluster{t: t, ctx: ctx, log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	for i := range voters {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		c.voters = append(c.voters, config.Voter{ID: int32(100 + i), Addr: l.Addr().String()})
		c.dirs = append(c.dirs, t.TempDir())
	}
	c.controllers = make([]*controller.Controller, voters)
	return c
}

func startCluster(t *testing.T, voters int) *cluster {
	c := newCluster(t, voters)
	for i := range voters {
		c.startController(i)
	}
	return c
}

func (c *cluster) startController(i int) {
	c.t.Helper()
	var voters []string
	for _, v := range c.voters {
		voters = append(voters, fmt.Sprintf("%d@%s", v.ID, v.Addr))
	}
	self := c.voters[i]
	started, err := controller.Start(c.ctx, controller.Options{
		Logger: c.log.With("controller", self.ID),
		Settings: map[string]string{
			"process.roles": "controller", "node.id": strconv.Itoa(int(self.ID)), "log.dirs": c.dirs[i],
			"listeners": "CONTROLLER://" + self.Addr, "controller.listener.names": "CONTROLLER",
			"controller.quorum.voters":                        strings.Join(voters, ","),
			"metadata.log.max.record.bytes.between.snapshots": "1000",
		},
	})
	c.check(err)
	c.controllers[i] = started
	c.t.Cleanup(func() {
		if err := started.Close(); err != nil || started.Err() != nil {
			c.t.Errorf("controller %d: closing: %v; running: %v", self.ID, err, started.Err())
		}
	})
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// broker is a Host that only remembers what it is given.
type broker struct {
	*control.Client
	c        *cluster
	options  control.Options
	adoptErr error
	gate     sync.Mutex // held by a test to make Apply slow

	mu      sync.Mutex
	image   *metadata.Image
	epoch   int64
	changed chan struct{}
	logEnd  int64
}

func (c *cluster) newBroker(id int32) *broker {
	var dir [16]byte
	rand.Read(dir[:])
	return &broker{c: c, image: metadata.Empty(), changed: make(chan struct{}), options: control.Options{
		NodeID: id, Voters: c.voters, Dirs: [][16]byte{dir}, PreviousEpoch: metadata.NoEpoch,
		Endpoints:         []metadata.Endpoint{{Listener: "PLAINTEXT", Host: "127.0.0.1", Port: 9000 + id}},
		HeartbeatInterval: 250 * time.Millisecond, Logger: c.log.With("broker", id),
	}}
}

func (b *broker) launch() *broker {
	b.Client = control.Start(b.options, b)
	b.c.t.Cleanup(b.Close)
	return b
}

func (b *broker) start() *broker {
	b.c.t.Helper()
	b.c.check(b.launch().WaitReady(b.c.ctx))
	return b
}

// again returns another run of the broker on the same directory.
func (b *broker) again(previousEpoch int64) *broker {
	next := b.c.newBroker(b.options.NodeID)
	next.options = b.options
	next.options.ClusterID, next.options.PreviousEpoch = b.current().ClusterID(), previousEpoch
	return next
}

func (b *broker) AdoptCluster(string) error { return b.adoptErr }

func (b *broker) Apply(image *metadata.Image, _ metadata.Delta, epoch int64) {
	b.gate.Lock()
	defer b.gate.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.changed)
	b.image, b.epoch, b.changed = image, epoch, make(chan struct{})
}

func (b *broker) LogEnds() (ends []control.LogEnd) {
	for topic := range b.current().Topics() {
		for index, p := range topic.Partitions() {
			if p.NeedsRecovery() {
				ends = append(ends, control.LogEnd{
					TopicID: topic.ID, Partition: index, LeaderEpoch: p.LeaderEpoch, EndOffset: b.logEnd,
				})
			}
		}
	}
	return ends
}

func (b *broker) current() *metadata.Image {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.image
}

func (b *broker) await(what string, holds func(*metadata.Image) bool) {
	b.c.t.Helper()
	for {
		b.mu.Lock()
		image, changed := b.image, b.changed
		b.mu.Unlock()
		if holds(image) {
			return
		}
		select {
		case <-changed:
		case <-b.c.ctx.Done():
			b.c.t.Fatalf("broker %d never saw that %s", b.options.NodeID, what)
		}
	}
}

func (b *broker) partition(topic string) *metadata.Partition {
	return b.current().TopicByName(topic).Partition(0)
}

// tryCreate makes a topic of one partition on the given brokers.
func (b *broker) tryCreate(name string, replicas ...int32) error {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version = 7
	req.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}}
	resp, err := b.Forward(b.c.ctx, "User:ANONYMOUS", netip.Addr{}, req)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode)
}

func (b *broker) create(name string, replicas ...int32) {
	b.c.t.Helper()
	b.c.check(b.tryCreate(name, replicas...))
}

// quorum asks until a leader answers.
func (b *broker) quorum() kmsg.DescribeQuorumResponseTopicPartition {
	b.c.t.Helper()
	req := kmsg.NewPtrDescribeQuorumRequest()
	req.Version = 2
	req.Topics = []kmsg.DescribeQuorumRequestTopic{{
		Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}},
	}}
	for {
		if resp, err := b.Forward(b.c.ctx, "User:ANONYMOUS", netip.Addr{}, req); err == nil {
			return resp.(*kmsg.DescribeQuorumResponse).Topics[0].Partitions[0]
		}
		b.c.check(b.c.ctx.Err())
	}
}
