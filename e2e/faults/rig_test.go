package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/cluster/clustertest"
	"github.com/klamm-mq/klamm/e2e/internal/history"
	"github.com/klamm-mq/klamm/e2e/internal/proxy"
)

const (
	topic               = "events"
	replicas            = 3
	clientListener      = "CLIENT"
	replicationListener = "REPLICATION"
)

// setup is what differs between tests.
type setup struct {
	cluster.Options
	partitions int32
	// recordsPerSecond is the background load. With none there are only the plain consumers, and the
	// test makes every write itself.
	recordsPerSecond int
	proxyClients     bool
	spares           int // how many of the brokers, the last ones, are not started
}

// usual is three controllers and three brokers under a light load. Settings are keys and values in turn.
// The time-outs that detect a dead node are the defaults.
func usual(settings ...string) setup {
	s := setup{partitions: 3, recordsPerSecond: 300}
	s.Controllers, s.Brokers, s.Listeners = 3, 3, []string{clientListener, replicationListener}
	s.Settings = map[string]string{
		"min.insync.replicas":                      "2",
		"replica.lag.time.max.ms":                  "2000",
		"log.segment.bytes":                        "1048576",
		"offsets.topic.num.partitions":             "2",
		"offsets.topic.replication.factor":         "3",
		"transaction.state.log.num.partitions":     "2",
		"transaction.state.log.replication.factor": "3",
		"group.initial.rebalance.delay.ms":         "0",
	}
	if *secured {
		s.secure()
	}
	for i := 0; i < len(settings); i += 2 {
		s.Settings[settings[i]] = settings[i+1]
	}
	return s
}

// idle takes the background load away.
func (s setup) idle() setup {
	s.recordsPerSecond = 0
	return s
}

// combined has three nodes with both roles.
func (s setup) combined() setup {
	s.Controllers, s.Combined, s.Brokers = 0, 3, 0
	return s
}

// rig is a cluster whose nodes reach each other through proxies, with one topic and clients on it.
// Methods that return an error may be called from any goroutine, the others only from the test's.
type rig struct {
	*cluster.Cluster
	t          *testing.T
	ctx        context.Context
	partitions int32
	topicID    [16]byte
	network    *proxy.Network
	recorder   *history.Recorder
	load       *load
	bank       *bank           // nil unless the test opens one
	writer     *writer         // for the test's own writes
	absent     []*cluster.Node // brokers that have not joined yet, or have left for good
}

func start(t *testing.T, s setup) *rig {
	r := &rig{
		Cluster: clustertest.New(t, s.Options), t: t, ctx: t.Context(), partitions: s.partitions,
		network: proxy.NewNetwork(), recorder: history.NewRecorder(s.partitions),
	}
	t.Cleanup(r.network.Close)
	t.Cleanup(r.keepLogsOfFailure)
	if s.Security != nil {
		r.useSecurity()
	}
	r.route(s.proxyClients)
	r.absent = slices.Clone(r.Nodes[len(r.Nodes)-s.spares:])
	r.startNodes(except(r.Nodes, r.absent...)...)
	r.eventually("the topic is created", func() error { return r.createTopic(topic) })
	r.awaitHealthy()
	view, err := r.view()
	r.must(err)
	r.topicID = view.topicID

	r.load = newLoad(r)
	t.Cleanup(r.load.close)
	r.writer = r.load.newWriter()
	r.load.start(s.recordsPerSecond)
	r.awaitRecovery()
	if s.recordsPerSecond > 0 {
		r.awaitCommit()
		r.awaitHealthy() // now with the offsets topic
	}
	return r
}

// members returns the brokers that belong to the cluster now.
func (r *rig) members() []*cluster.Node { return except(r.Brokers(), r.absent...) }

// The proxy knows a node's roles by the client ids that they dial with.
func brokerName(n *cluster.Node) string     { return fmt.Sprintf("broker-%d", n.ID) }
func controllerName(n *cluster.Node) string { return fmt.Sprintf("controller-%d", n.ID) }

func names(name func(*cluster.Node) string, nodes ...*cluster.Node) (all []string) {
	for _, n := range nodes {
		all = append(all, name(n))
	}
	return all
}

func (r *rig) route(proxyClients bool) {
	listen := func(name string, n *cluster.Node, listener string) string {
		addr, err := r.network.Listen(name, n.ListenerAddr(listener))
		r.must(err)
		return addr
	}
	for _, n := range r.Brokers() {
		n.Advertise(replicationListener, listen(brokerName(n), n, replicationListener))
		if proxyClients {
			n.Advertise(clientListener, listen(brokerName(n), n, clientListener))
		}
	}
	for _, voter := range r.Controllers() {
		addr := listen(controllerName(voter), voter, cluster.ControllerListener)
		for _, n := range except(r.Nodes, voter) {
			n.RouteVoter(voter.ID, addr)
		}
	}
}

// launch starts nodes together, since one may be unable to get ready without another.
func (r *rig) launch(nodes ...*cluster.Node) error {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	for _, n := range nodes {
		if err := n.Launch(ctx); err != nil {
			return err
		}
	}
	for _, n := range nodes {
		if err := n.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) shutDown(n *cluster.Node) error {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	return n.Stop(ctx)
}

func (r *rig) startNodes(nodes ...*cluster.Node) {
	r.t.Helper()
	r.must(r.launch(nodes...))
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) eventually(what string, check func() error) {
	r.t.Helper()
	r.must(await(r.ctx, what, check))
}

// awaitLog waits until one of the nodes has logged a line with all the texts.
func (r *rig) awaitLog(nodes []*cluster.Node, texts ...string) {
	r.t.Helper()
	r.eventually(fmt.Sprintf("one of %v logs %q", nodes, texts), func() error {
		if len(logLines(nodes, texts...)) == 0 {
			return errors.New("no such line")
		}
		return nil
	})
}

// wantNoLog fails the test if any node has ever logged one of the texts.
func (r *rig) wantNoLog(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if lines := logLines(r.Nodes, text); len(lines) > 0 {
			r.t.Errorf("unexpected in the logs:\n%s", strings.Join(lines, ""))
		}
	}
}

func logLines(nodes []*cluster.Node, texts ...string) (lines []string) {
	for _, n := range nodes {
		for line := range strings.Lines(n.Log()) {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
				lines = append(lines, fmt.Sprintf("node %d: %s", n.ID, line))
			}
		}
	}
	return lines
}

// keepLogsOfFailure saves the whole logs, because the cause may lie minutes before their last lines.
func (r *rig) keepLogsOfFailure() {
	if !r.t.Failed() && r.Crashes() == nil {
		return
	}
	dir, err := os.MkdirTemp("", "klamm-faults-")
	r.must(err)
	for _, n := range r.Nodes {
		path := filepath.Join(dir, fmt.Sprintf("node-%d.log", n.ID))
		r.must(os.WriteFile(path, []byte(n.Log()), 0o644))
	}
	r.t.Logf("the nodes' whole logs are in %s", dir)
}

func except(nodes []*cluster.Node, unwanted ...*cluster.Node) []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *cluster.Node) bool { return slices.Contains(unwanted, n) })
}

func running(nodes []*cluster.Node) []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *cluster.Node) bool { return !n.Running() })
}
