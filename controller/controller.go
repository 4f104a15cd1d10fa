// Package controller runs one voter of a Klamm cluster's metadata quorum.
//
// All decisions are made in package core. This package gives it a disk, sockets and time: one goroutine
// steps the core, syncs what it wrote, and only then lets its messages out. The methods of a Controller
// are safe for concurrent use.
package controller

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klamm-mq/klamm/controller/core"
	"github.com/klamm-mq/klamm/controller/internal/api"
	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/authn"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/telemetry"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// handOverTimeout bounds how long Close waits for another voter to take over the quorum.
	handOverTimeout = time.Second
	slowSync        = time.Second
)

// Options configure a controller.
type Options struct {
	// Settings use Kafka's keys. process.roles must include controller.
	Settings map[string]string
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// Controller is a running voter.
type Controller struct {
	log       *slog.Logger
	tracer    *telemetry.Tracer
	security  *authn.Node
	disk      *disk
	core      *core.Core
	inbox     *api.Inbox
	peers     *api.Peers
	listeners []net.Listener
	servers   []*rpc.Server

	admin  *telemetry.Admin
	status atomic.Pointer[core.Status] // as of the last step
	acls   *auth.ACLs                  // nil if they are off
	loaded atomic.Bool                 // whether the ACLs apply yet

	stop     chan struct{}
	stopOnce sync.Once
	done     chan struct{}
	err      error // set before done closes, like closeErr
	closeErr error
}

// Start opens the metadata store and returns once the controller listens. It does not wait for the other
// voters, so nodes can start in any order. ctx governs start-up only.
func Start(ctx context.Context, o Options) (*Controller, error) {
	cfg, err := config.FromMap(o.Settings)
	if err != nil {
		return nil, err
	}
	if !cfg.IsController {
		return nil, errors.New("process.roles does not include controller")
	}
	c := &Controller{
		log: cmp.Or(o.Logger, slog.Default()), inbox: api.NewInbox(),
		stop: make(chan struct{}), done: make(chan struct{}),
	}
	if c.admin, err = telemetry.OpenAdmin(ctx, cfg, c.log); err != nil {
		return nil, err
	}
	if err := c.open(ctx, cfg); err != nil {
		for _, l := range c.listeners {
			l.Close()
		}
		return nil, errors.Join(err, c.release())
	}
	c.serve(ctx, cfg)
	c.exposeMetrics(cfg)
	if !cfg.IsBroker { // a combined node is ready when its broker is
		c.admin.SetReadiness(c.checkReady)
	}
	c.log.Info("controller ready", "node", cfg.NodeID, "address", c.Addr())
	go c.run()
	return c, nil
}

func (c *Controller) open(ctx context.Context, cfg *config.Config) error {
	c.disk = &disk{}
	stored, err := c.disk.open(cfg, c.log)
	if err != nil {
		return err
	}
	if c.tracer, err = telemetry.NewTracer(cfg, "controller", c.log); err != nil {
		return err
	}
	credentials := func(user string, mechanism metadata.ScramMechanism) *metadata.ScramCredential {
		return cfg.ScramCredential(c.image(), user, mechanism)
	}
	if c.security, err = authn.Open(cfg, cfg.ControllerListeners, credentials, c.log); err != nil {
		return err
	}
	for _, l := range cfg.ControllerListeners {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", l.Addr)
		if err != nil {
			return fmt.Errorf("cannot open listener %s: %w; free the address or change listeners", l.Name, err)
		}
		c.listeners = append(c.listeners, listener)
	}
	c.acls = c.newACLs(cfg)
	if c.core, err = core.New(c.coreOptions(cfg), stored); err != nil {
		return c.disk.describe(err)
	}
	c.peers = api.NewPeers(cfg.NodeID, cfg.Voters, c.security.ToControllers, c.log)
	// The first step replays the log, so a store that cannot be used stops the start.
	return c.step()
}

func (c *Controller) coreOptions(cfg *config.Config) core.Options {
	voters := slices.Clone(cfg.Voters)
	if strings.HasSuffix(voters[0].Addr, ":0") { // only a sole voter may leave its port to the system
		voters[0].Addr = c.Addr()
	}
	return core.Options{
		NodeID: cfg.NodeID, Voters: voters, ListenerName: cfg.ControllerListeners[0].Name,
		ClusterID: c.disk.clusterID,
		Settings: core.Settings{
			NumPartitions: cfg.NumPartitions, ReplicationFactor: cfg.DefaultReplicationFactor,
			MinISR: cfg.MinInsyncReplicas, UncleanElection: cfg.UncleanLeaderElection,
			DeleteTopics: cfg.DeleteTopicEnable, OffsetsReplicas: cfg.OffsetsTopicReplicationFactor,
			TransactionsReplicas: cfg.Transactions.ReplicationFactor,
		},
		SessionTimeout: cfg.BrokerSessionTimeout, ReturnLeaders: cfg.AutoLeaderRebalance,
		SnapshotBytes: cfg.MetadataSnapshotBytes,
		NewID:         newID, Logger: c.log,
		Authorizer: c.authorizer(), InitialScramUsers: cfg.InitialScramUsers,
	}
}

func newID() (id [16]byte) {
	rand.Read(id[:])
	return id
}

func (c *Controller) serve(ctx context.Context, cfg *config.Config) {
	limits, err := cfg.ControllerConnections(ctx)
	if err != nil {
		c.log.Warn("a host's connection limit is not applied", "cause", err)
	}
	options := rpc.ServerOptions{
		// Connections between voters may idle for good, and their end means a death.
		MaxIdle: cfg.ConnectionsMaxIdle, KeepIdle: true,
		Connections: rpc.ConnectionLimits(limits),
		MemoryBytes: cfg.MemoryLimitBytes, QueuedMaxBytes: int(cfg.QueuedMaxRequestBytes),
		Logger: c.log, MaxRequestBytes: wire.MaxPrivateFrameBytes, Security: c.security.Listeners,
		SendBufferBytes: cfg.SocketSendBufferBytes, ReceiveBufferBytes: cfg.SocketReceiveBufferBytes,
	}
	table := c.inbox.Table(cfg.SocketRequestMaxBytes, c.gate())
	c.tracer.TraceRequests(table)
	c.admin.MeasureRequests("controller", table)
	c.admin.MeasureSecurity("controller", c.security)
	for i, l := range c.listeners {
		c.servers = append(c.servers, rpc.Serve(l, cfg.ControllerListeners[i].Name, table, options))
	}
}

func (c *Controller) run() {
	defer close(c.done)
	c.err = c.loop()
	c.closeErr = c.release()
}

func (c *Controller) loop() error {
	ticker := time.NewTicker(core.TickInterval)
	defer ticker.Stop()
	stop := c.stop
	var giveUp <-chan time.Time
	for giveUp == nil || !c.core.Resigned() {
		select {
		case <-c.inbox.Filled():
		case <-ticker.C:
		case <-stop:
			stop, giveUp = nil, time.After(handOverTimeout)
			c.core.Resign()
		case <-giveUp:
			return nil
		}
		if err := c.step(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Controller) step() error {
	out, err := c.core.Step(time.Now(), c.inbox.Take()...)
	if err != nil {
		return c.disk.describe(err)
	}
	if out.Write != nil {
		if err := c.store(out.Write); err != nil {
			return err
		}
	}
	c.publish()
	for _, send := range out.Sends {
		c.peers.Send(send)
	}
	if c.tracer != nil {
		c.trace(&out)
	}
	for _, reply := range out.Replies {
		api.Answer(reply)
	}
	return nil
}

// store tells the other voters that this one lives, for as long as the disk takes.
func (c *Controller) store(w *core.Write) error {
	took, err := pulseDuring(func() error { return c.disk.write(w) }, func(storing time.Duration) {
		for _, send := range c.core.Pulses(storing) {
			c.peers.Send(send)
		}
	})
	if took >= slowSync {
		c.log.Warn("the metadata store was slow to sync, which delays every change; give metadata.log.dir a disk "+
			"of its own", "store", c.disk.path, "took", took.Round(time.Millisecond))
	}
	return err
}

func (c *Controller) release() error {
	defer c.tracer.Close()
	defer c.admin.Close()
	defer c.security.Close()
	if c.peers != nil {
		c.peers.Close()
	}
	for _, server := range c.servers {
		server.Close()
	}
	c.inbox.Wait()
	return c.disk.close()
}

// Addr is the host and port to which the first controller listener is bound.
func (c *Controller) Addr() string { return c.listeners[0].Addr().String() }

// Close hands the quorum's leadership to another voter, if this one has it, and stops.
func (c *Controller) Close() error {
	c.stopOnce.Do(func() { close(c.stop) })
	<-c.done
	return c.closeErr
}

// Done is closed once the controller has stopped, after Close or by itself.
func (c *Controller) Done() <-chan struct{} { return c.done }

// Err says why the controller stopped by itself. It is nil while it runs, and after a clean Close.
func (c *Controller) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}
