// Package api is the broker's side of the Kafka protocol, a file for each API. A handler authorizes,
// calls the package that does the work, and replies.
//
// Handlers run on an event loop and never block. Work that may wait for a disk or the controller
// goes through background; work that waits for replicas or records replies from a callback.
package api

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/coordinator/transactions"
	"github.com/klamm-mq/klamm/broker/internal/fetch"
	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/replicas"
	"github.com/klamm-mq/klamm/broker/internal/tracing"
	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/processors"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/telemetry"
)

// maxFetchRequestBytes leaves room for a follower that names a few hundred thousand partitions.
const maxFetchRequestBytes = 16 << 20

// warningInterval spaces the log lines that a client can cause again and again.
const warningInterval = 10 * time.Second

// Controller is the metadata quorum, as handlers need it.
type Controller interface {
	Forward(ctx context.Context, principal string, from netip.Addr, req kmsg.Request) (kmsg.Response, error)
	NextProducerID(ctx context.Context) (int64, error)
}

// Options are the parts of a broker that handlers call.
type Options struct {
	Config       *config.Config
	Replicas     *replicas.Set
	Store        *log.Store
	Controller   Controller
	Groups       *coordinator.Coordinator
	Verifier     Verifier
	Transactions *transactions.Coordinator
	Authorizer   auth.Authorizer
	Logger       *slog.Logger
	Tracer       *telemetry.Tracer // nil if tracing is off, like Records
	Records      *tracing.Records
}

// Server holds the handlers.
type Server struct {
	config       *config.Config
	replicas     *replicas.Set
	store        *log.Store
	controller   Controller
	groups       *coordinator.Coordinator
	verifier     Verifier
	transactions *transactions.Coordinator
	authorizer   auth.Authorizer
	logger       *slog.Logger
	fetches      *fetch.Server
	meters       *meters
	records      *tracing.Records

	autoCreateWarning, dirMoveWarning rate.Sometimes

	longReplies  chan struct{} // holds a token for each long reply that is being built
	slowProduces chan struct{} // holds a token for each Produce that runs off its event loop

	closing context.Context // ends background work
	cancel  context.CancelFunc
	working sync.WaitGroup
}

// NewServer returns handlers for a broker that has applied its first image.
func NewServer(o Options) *Server {
	s := &Server{
		config: o.Config, replicas: o.Replicas, controller: o.Controller, groups: o.Groups,
		transactions: o.Transactions,
		store:        o.Store, authorizer: o.Authorizer, logger: o.Logger, records: o.Records, verifier: o.Verifier,
	}
	s.autoCreateWarning.Interval, s.dirMoveWarning.Interval = warningInterval, warningInterval
	s.closing, s.cancel = context.WithCancel(context.Background())
	s.meters = newMeters(o.Config.QuotaBurst())
	s.longReplies = make(chan struct{}, processors.Count())
	s.slowProduces = make(chan struct{}, processors.Count())
	leaderThrottle, _ := o.Replicas.Throttles()
	s.fetches = fetch.NewServer(fetchSource{s}, fetch.Options{
		MaxBytes: o.Config.FetchMaxBytes, SessionSlots: o.Config.FetchSessionCacheSlots,
		MemoryBytes: o.Config.MemoryLimitBytes,
		FromRack:    o.Config.FetchFromRack, Rack: o.Config.Rack, Throttle: leaderThrottle,
		Tracer: o.Tracer, Records: o.Records,
	})
	return s
}

// Table lists every API that the broker serves. ApiVersions is derived from it.
func (s *Server) Table() *rpc.Table {
	produce := serve(kmsg.NewPtrProduceRequest, 3, 13, s.meteredProduce)
	produce.AdvertiseFromZero, produce.Overlap, produce.Bulk = true, true, true
	produce.MaxBytes = s.config.SocketRequestMaxBytes

	markers := serve(kmsg.NewPtrWriteTxnMarkersRequest, 1, 2, s.writeTxnMarkers)
	markers.Overlap = true

	fetch := serve(kmsg.NewPtrFetchRequest, 4, 18, s.meteredFetch)
	fetch.MaxBytes = maxFetchRequestBytes

	broker := &rpc.Broker{ClusterID: s.image().ClusterID(), NodeID: s.config.NodeID, Features: features}
	return rpc.NewBrokerTable(broker, append(slices.Concat(s.groupAPIs(), s.transactionAPIs(), s.adminAPIs()),
		produce,
		fetch,
		markers,
		serve(kmsg.NewPtrDescribeProducersRequest, 0, 0, s.describeProducers),
		serve(kmsg.NewPtrListOffsetsRequest, 1, 11, s.listOffsets),
		serve(kmsg.NewPtrOffsetForLeaderEpochRequest, 2, 4, s.offsetForLeaderEpoch),
		serve(kmsg.NewPtrInitProducerIDRequest, 0, 5, s.initProducerID),
		serve(kmsg.NewPtrMetadataRequest, 0, 13, s.metadata),
		serve(kmsg.NewPtrFindCoordinatorRequest, 0, 6, s.findCoordinator),
	)...)
}

// Close ends background work and waits for it. No handler may run afterwards.
func (s *Server) Close() {
	s.cancel()
	s.working.Wait()
}

// serve makes a row of the table.
func serve[R kmsg.Request](newRequest func() R, minVersion, maxVersion int16, handle func(*rpc.Call, R)) rpc.API {
	return rpc.API{
		New:        func() kmsg.Request { return newRequest() },
		MinVersion: minVersion,
		MaxVersion: maxVersion,
		Handle: func(call *rpc.Call) {
			req, _ := call.Request.(R) // New made it
			handle(call, req)
		},
	}
}

// background answers a call from a goroutine of its own. A connection has one such call at a time.
func (s *Server) background(call *rpc.Call, answer func(context.Context) kmsg.Response) {
	s.working.Go(func() { call.Reply(answer(s.closing)) })
}

// image is the cluster's metadata as this broker has acted on it.
func (s *Server) image() *metadata.Image { return s.replicas.Image() }
