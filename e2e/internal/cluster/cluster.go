// Package cluster runs Klamm or Apache Kafka as child processes on loopback, for end-to-end tests, the
// compatibility suite, the fault runner and the benchmark.
//
// New lays a cluster out without starting it, so that the caller can edit each node's Settings or put a
// proxy in front of its addresses. A node keeps its ports and directories until Close, across restarts.
// Methods may be called from any goroutine, but one node's life cycle (Start, Stop, Kill and the rest)
// belongs to one goroutine at a time. On Linux no node outlives the process that started it.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/klamm-mq/klamm/shared/authn/authntest"
)

// Options describes a cluster. Node ids count from 0: controllers, then combined nodes, then brokers.
type Options struct {
	Controllers int // nodes with process.roles=controller
	Combined    int // nodes with process.roles=broker,controller
	Brokers     int // nodes with process.roles=broker

	// Settings go to every node, over the generated ones.
	Settings map[string]string
	// Listeners names each broker's listeners. Clients use the first and replication uses the last.
	// The default is one named PLAINTEXT.
	Listeners []string
	// Racks are dealt to the brokers in turn.
	Racks []string
	// LogDirs is the number of log directories of each broker. The default is one.
	LogDirs int
	// Dir is where the cluster's temporary folder is made. The default is the system's.
	Dir string
	// BinDir, when set, holds another build of Klamm's programs.
	BinDir string
	// Kafka, when set, runs Apache Kafka in place of Klamm.
	Kafka *Kafka
	// Security, when set, secures the listeners. The default one is then named SASL_SSL.
	Security *Security
}

// Cluster is a set of nodes that share a quorum.
type Cluster struct {
	Nodes []*Node // indexed by node id
	Dir   string  // holds a folder for each node; Close removes it
	// Authority signs the certificates and tokens of a cluster with Security.
	Authority *authntest.Authority

	options Options
	server  server
	ports   []*Port
}

// New reserves ports and prepares each node's folder and settings. It starts nothing.
func New(options Options) (*Cluster, error) {
	if options.Controllers+options.Combined == 0 {
		return nil, errors.New("a cluster needs at least one controller or combined node")
	}
	if len(options.Listeners) == 0 {
		options.Listeners = []string{"PLAINTEXT"}
		if options.Security != nil {
			options.Listeners = []string{"SASL_SSL"}
		}
	}
	options.LogDirs = max(options.LogDirs, 1)
	server, err := newServer(options)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(options.Dir, "klamm-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, options: options, server: server}
	if err := c.layOut(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Start starts every node that is not running, all at once, and waits until each is ready.
func (c *Cluster) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var starts sync.WaitGroup
	for _, n := range c.filter(func(n *Node) bool { return !n.Running() }) {
		starts.Go(func() {
			// The others may be waiting for this node, so the first failure ends every wait.
			if err := n.Start(ctx); err != nil {
				cancel(err)
			}
		})
	}
	starts.Wait()
	return context.Cause(ctx)
}

// Stop shuts the running nodes down cleanly: brokers first, while a quorum can still hear them leave.
func (c *Cluster) Stop(ctx context.Context) error {
	stop := func(n *Node) error { return n.Stop(ctx) }
	return errors.Join(
		each(c.filter(func(n *Node) bool { return n.Running() && !n.IsController }), stop),
		each(c.filter((*Node).Running), stop),
	)
}

// Restart stops the whole cluster cleanly and starts it again.
func (c *Cluster) Restart(ctx context.Context) error {
	if err := c.Stop(ctx); err != nil {
		return err
	}
	return c.Start(ctx)
}

// Kill ends every running node with SIGKILL.
func (c *Cluster) Kill() error {
	return each(c.filter((*Node).Running), (*Node).Kill)
}

// Crashes reports the nodes whose latest run ended without Stop, Kill or Wait having been called.
func (c *Cluster) Crashes() error {
	return each(c.Nodes, (*Node).crash)
}

// Close kills what still runs, frees the ports and removes the cluster's folder.
func (c *Cluster) Close() error {
	errs := []error{c.Kill()}
	for _, port := range c.ports {
		errs = append(errs, port.Close())
	}
	c.ports = nil
	return errors.Join(append(errs, os.RemoveAll(c.Dir))...)
}

// Brokers returns the nodes that have the broker role, running or not.
func (c *Cluster) Brokers() []*Node {
	return c.filter(func(n *Node) bool { return n.IsBroker })
}

// Controllers returns the nodes that have the controller role, running or not.
func (c *Cluster) Controllers() []*Node {
	return c.filter(func(n *Node) bool { return n.IsController })
}

// Bootstrap returns the address on which each broker listens for clients.
func (c *Cluster) Bootstrap() []string {
	var addrs []string
	for _, n := range c.Brokers() {
		addrs = append(addrs, n.Addr())
	}
	return addrs
}

// WriteLogs writes the last maxLines lines of every node's log to w.
func (c *Cluster) WriteLogs(w io.Writer, maxLines int) {
	for _, n := range c.Nodes {
		fmt.Fprintf(w, "--- %s ---\n%s\n", n, lastLines(n.Log(), maxLines))
	}
}

func (c *Cluster) filter(keep func(*Node) bool) []*Node {
	var nodes []*Node
	for _, n := range c.Nodes {
		if keep(n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// each calls do on all nodes at once and joins the errors.
func each(nodes []*Node, do func(*Node) error) error {
	errs := make([]error, len(nodes))
	var calls sync.WaitGroup
	for i, n := range nodes {
		calls.Go(func() { errs[i] = do(n) })
	}
	calls.Wait()
	return errors.Join(errs...)
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(lines[max(len(lines)-count, 0):], "\n")
}
