// Package server assembles a broker from its parts, and owns every goroutine that is not a
// connection's or a fetcher's. The methods of Server may be called from any goroutine.
package server

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/api"
	"github.com/klamm-mq/klamm/broker/internal/cleaner"
	"github.com/klamm-mq/klamm/broker/internal/control"
	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/coordinator/transactions"
	"github.com/klamm-mq/klamm/broker/internal/follower"
	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/replicas"
	"github.com/klamm-mq/klamm/broker/internal/tracing"
	"github.com/klamm-mq/klamm/broker/internal/transport"
	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/authn"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/datadir"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/telemetry"
	"github.com/klamm-mq/klamm/shared/vfs"
)

// handoverTimeout bounds a controlled shutdown's wait for the controller.
const handoverTimeout = 10 * time.Second

// Server is a running broker.
type Server struct {
	config   *config.Config
	logger   *slog.Logger
	tracer   *telemetry.Tracer
	security *authn.Node

	dirs      []*datadir.Dir
	store     *log.Store
	listeners []transport.Listener
	endpoints []metadata.Endpoint

	replicas     *replicas.Set
	followers    *follower.Manager
	groups       *coordinator.Coordinator
	transactions *transactions.Coordinator
	control      *control.Client
	assembled    chan struct{} // closed once the parts are set, which control's first callback may come before
	api          *api.Server
	acls         *auth.ACLs // nil if they are off
	transport    *transport.Server

	ticks        *queue[*partition.Partition]
	flushes      *queue[*partition.Partition]
	dirFailures  *queue[dirFailure]
	reconfigured chan struct{} // holds a token once the run-time settings have changed

	admin                       *telemetry.Admin
	serving, caughtUp, stopping atomic.Bool
	cleaning                    cleaner.Stats
	cleanedBytes                atomic.Int64

	choring    context.Context
	stopChores context.CancelFunc
	chores     sync.WaitGroup

	failed context.Context // its cause is why the broker cannot go on
	fail   context.CancelCauseFunc
	close  func() error
}

// Start returns once the broker is unfenced and serving.
func Start(ctx context.Context, cfg *config.Config, fsys vfs.FS, logger *slog.Logger) (*Server, error) {
	s := &Server{
		config: cfg, logger: logger, assembled: make(chan struct{}),
		ticks:        newQueue[*partition.Partition](),
		flushes:      newQueue[*partition.Partition](),
		dirFailures:  newQueue[dirFailure](),
		reconfigured: make(chan struct{}, 1),
	}
	s.failed, s.fail = context.WithCancelCause(context.Background())
	s.close = sync.OnceValue(s.stop)

	// The probes answer during recovery, which may take long.
	var err error
	if s.admin, err = telemetry.OpenAdmin(ctx, cfg, logger); err != nil {
		return nil, err
	}
	// Ports come before logs: opening those uses up the clean-shutdown marker.
	if err := s.claim(fsys); err != nil {
		s.admin.Close()
		s.closeListeners()
		s.tracer.Close()
		return nil, errors.Join(err, s.closeDirs())
	}
	s.assemble()
	s.admin.SetReadiness(s.checkReady)
	s.exposeMetrics()
	if err = s.control.WaitReady(ctx); err == nil {
		err = s.serve()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.startChore(s.watchControl)
	s.startChore(s.followConnectionLimits)
	s.serving.Store(true)
	logger.Info("broker ready", "cluster", s.replicas.Image().ClusterID(), "listeners", s.describeListeners())
	return s, nil
}

func (s *Server) claim(fsys vfs.FS) (err error) {
	if s.tracer, err = telemetry.NewTracer(s.config, "broker", s.logger); err != nil {
		return err
	}
	if err := s.openSecurity(); err != nil {
		return err
	}
	if err := s.openDirs(fsys); err != nil {
		return err
	}
	if err := s.listen(); err != nil {
		return err
	}
	return s.openStore(fsys)
}

func (s *Server) assemble() {
	cfg := s.config
	s.replicas = replicas.NewSet(replicas.Options{
		NodeID: cfg.NodeID, MaxLag: cfg.ReplicaLagTimeMax, Config: cfg, TopicConfig: (*config.Config).Topic,
		Store: s.store, Host: replicaHost{s}, Logger: s.logger,
	})
	_, followerThrottle := s.replicas.Throttles()
	records := tracing.New(s.tracer, cfg.Tracing.RecordsPerSecond)
	s.followers = follower.NewManager(follower.Options{
		NodeID: cfg.NodeID, Listener: cfg.InterBrokerListener, Security: s.security.ToBrokers, Image: s.replicas.Newest,
		PartitionMaxBytes: cfg.ReplicaFetchMaxBytes, ResponseMaxBytes: cfg.ReplicaFetchResponseMaxBytes,
		MaxWait: cfg.ReplicaFetchWaitMax, MaxBackoff: cfg.ReplicaFetchBackoff, Throttle: followerThrottle,
		Records: records, Logger: s.logger,
	})
	s.groups = coordinator.New(coordinator.Options{
		Config: group.Config{
			MinSessionTimeout: cfg.GroupMinSessionTimeout, MaxSessionTimeout: cfg.GroupMaxSessionTimeout,
			InitialRebalanceDelay: cfg.GroupInitialRebalanceDelay, MaxSize: cfg.GroupMaxSize,
			MaxOffsetMetadataBytes: cfg.OffsetMetadataMaxBytes,
			OffsetsRetention:       cfg.OffsetsRetention, ExpiryInterval: cfg.OffsetsRetentionCheckInterval,
			Consumer: group.ConsumerConfig(cfg.ConsumerProtocol),
		},
		CommitTimeout: cfg.OffsetsCommitTimeout, Image: s.replicas.Newest, Logger: s.logger, Tracer: s.tracer,
	})
	s.transactions = s.newTransactions()
	s.control = control.Start(s.registration(), controlHost{s})
	s.api = api.NewServer(api.Options{
		Config: cfg, Replicas: s.replicas, Controller: s.control, Groups: s.groups,
		Transactions: s.transactions, Verifier: s.transactions,
		Store: s.store, Authorizer: s.newAuthorizer(), Logger: s.logger, Tracer: s.tracer, Records: records,
	})
	close(s.assembled)
	s.startChores()
}

// Close stops the broker cleanly. Later calls return the first one's result.
func (s *Server) Close() error { return s.close() }

// Done is closed if the broker cannot go on.
func (s *Server) Done() <-chan struct{} { return s.failed.Done() }

// Err says why Done was closed.
func (s *Server) Err() error { return context.Cause(s.failed) }

func (s *Server) stop() error {
	defer s.tracer.Close() // last, so that a slow collector holds up nothing that matters
	defer s.admin.Close()
	defer s.security.Close()
	s.stopping.Store(true)
	if s.config.ControlledShutdown && s.transport != nil {
		s.handOver()
	}
	s.control.Close()
	s.followers.Close()
	// Waiting requests are answered while their connections are still open.
	s.transactions.Close()
	s.groups.Close()
	s.replicas.Stop()
	if s.transport != nil {
		s.transport.Close()
	}
	s.closeListeners()
	s.api.Close()
	s.stopChores()
	s.chores.Wait()
	return errors.Join(s.store.Close(s.control.MarkerEpoch()), s.closeDirs())
}

// handOver moves this broker's leaderships to others while it still serves.
func (s *Server) handOver() {
	ctx, cancel := context.WithTimeout(context.Background(), handoverTimeout)
	defer cancel()
	s.api.Leave()
	if _, err := s.control.Shutdown(ctx); err != nil {
		s.logger.Warn("stopping without handing over leadership", "cause", err)
	}
}
