package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/cluster/clustertest"
)

// layOut makes the test parallel and returns a cluster that has not been started.
func layOut(t *testing.T, options cluster.Options) *cluster.Cluster {
	skipOnKafka(t)
	t.Parallel()
	return clustertest.New(t, options)
}

// wantRefusal runs a server with a node's settings and checks that it gives up with one line that has
// each of the texts.
func wantRefusal(t *testing.T, server string, n *cluster.Node, texts ...string) {
	t.Helper()
	properties, err := n.WriteProperties()
	if err != nil {
		t.Fatal(err)
	}
	p := spawn(t, command(t, server, properties))
	p.wantExit(1)
	printed := lines(p.Output())
	wantTexts(t, printed[len(printed)-1], texts...)
	if strings.Contains(p.Output(), "broker ready") || strings.Contains(p.Output(), "goroutine ") {
		t.Errorf("it got ready or crashed:\n%s", p.Output())
	}
}

func occupy(t *testing.T, addr string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestATakenPortStopsStartUp(t *testing.T) {
	c := layOut(t, cluster.Options{Controllers: 1, Combined: 2, Brokers: 1})
	for _, test := range []struct {
		server, listener string
		node             int
	}{
		{"klamm-controller", cluster.ControllerListener, 0},
		{"klamm-broker", cluster.ControllerListener, 1},
		{"klamm-broker", "PLAINTEXT", 2},
		{"klamm-broker", "PLAINTEXT", 3},
	} {
		addr := c.Nodes[test.node].ListenerAddr(test.listener)
		occupy(t, addr)
		wantRefusal(t, test.server, c.Nodes[test.node], addr, "in use")
	}
}

func TestALockedDirectoryStopsStartUpAndLeavesItsOwnerAlone(t *testing.T) {
	skipOnKafka(t)
	f := own(t, combined())
	topic := f.createTopic(1)
	f.produce(topic, 0, 10)
	dir := f.Nodes[0].Settings["log.dirs"]

	for server, options := range map[string]cluster.Options{
		"klamm-broker": {Combined: 1}, "klamm-controller": {Controllers: 1},
	} {
		intruder := clustertest.New(t, options).Nodes[0]
		intruder.Settings["log.dirs"] = dir
		wantRefusal(t, server, intruder, dir, "another process")
	}
	f.produce(topic, 10, 20)
	wantNumbers(t, f.read(topic, 20), 0, 20)
}

func TestABrokerRefusesToJoinAnotherClusterAndKeepsItsData(t *testing.T) {
	skipOnKafka(t)
	f := own(t, cluster.Options{Controllers: 1, Brokers: 1})
	topic := f.createTopic(1)
	f.produce(topic, 0, 10)
	broker := f.Nodes[1]
	clusterID := *f.metadataFrom(broker.Addr()).ClusterID
	f.must(broker.Stop(f.ctx))

	stranger := clustertest.Start(t, cluster.Options{Controllers: 1})
	broker.RouteVoter(0, stranger.Nodes[0].Addr())
	wantRefusal(t, "klamm-broker", broker, "cluster", clusterID)

	broker.RouteVoter(0, f.Nodes[0].Addr())
	f.must(broker.Start(f.ctx))
	wantNumbers(t, f.read(topic, 10), 0, 10)
}

func TestTheWrongProgramForARoleNamesTheRightOne(t *testing.T) {
	c := layOut(t, cluster.Options{Controllers: 1, Combined: 2, Brokers: 1})
	wantRefusal(t, "klamm-broker", c.Nodes[0], "klamm-controller")
	wantRefusal(t, "klamm-controller", c.Nodes[1], "klamm-broker")
	wantRefusal(t, "klamm-controller", c.Nodes[3], "klamm-broker")
}

func TestAnSSLListenerWithoutACertificateIsRefusedRatherThanServedInPlainText(t *testing.T) {
	node := layOut(t, cluster.Options{Combined: 1, Listeners: []string{"SECURE"}}).Nodes[0]
	node.Settings["listener.security.protocol.map"] = "CONTROLLER:PLAINTEXT,SECURE:SSL"
	wantRefusal(t, "klamm-broker", node, "SECURE", "ssl.keystore.location")
}

func TestABrokerWaitsForAQuorumThatStartsLater(t *testing.T) {
	c := layOut(t, cluster.Options{Controllers: 3, Brokers: 1})
	ctx, broker := clustertest.Context(t), c.Nodes[3]
	if err := broker.Launch(ctx); err != nil {
		t.Fatal(err)
	}
	eventually(ctx, t, "the broker has opened its directory", func() error {
		_, err := os.Stat(filepath.Join(broker.DataDirs[0], "meta.properties"))
		return err
	})
	for _, step := range []func() error{
		func() error { return c.Start(ctx) },
		func() error { return broker.WaitReady(ctx) },
		func() error { return c.Stop(ctx) },
	} {
		if err := step(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestSIGTERMEndsANodeCleanlyWhileItWaitsForAQuorum(t *testing.T) {
	c := layOut(t, cluster.Options{Controllers: 2, Combined: 1, Brokers: 1})
	ctx := clustertest.Context(t)
	for _, node := range c.Nodes[1:] {
		if err := node.Launch(ctx); err != nil {
			t.Fatal(err)
		}
		eventually(ctx, t, "the node has opened its directory", func() error {
			_, err := os.Stat(node.DataDirs[0])
			return err
		})
		if err := node.Stop(ctx); err != nil {
			t.Error(err)
		}
	}
}
