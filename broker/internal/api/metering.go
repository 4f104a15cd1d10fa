package api

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/klamm-mq/klamm/broker/internal/quota"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// meters measure clients against their quotas.
type meters struct {
	produce, fetch *quota.Meter
	notice         rate.Sometimes
}

func newMeters(burst time.Duration) *meters {
	return &meters{
		produce: quota.NewMeter(metadata.ProducerByteRate, burst),
		fetch:   quota.NewMeter(metadata.ConsumerByteRate, burst),
		notice:  rate.Sometimes{Interval: warningInterval},
	}
}

// QuotaStats says what enforcing each quota has taken, by its key.
func (s *Server) QuotaStats(now time.Time) map[string]quota.Stats {
	return map[string]quota.Stats{
		metadata.ProducerByteRate: s.meters.produce.Stats(now), metadata.ConsumerByteRate: s.meters.fetch.Stats(now),
	}
}

// meteredProduce stores a request that passes the quota all the same, as Kafka does. The client pays by waiting.
func (s *Server) meteredProduce(call *rpc.Call, req *kmsg.ProduceRequest) {
	if account, ok := s.meters.produce.Account(s.image(), call.Session.Principal, call.ClientID); ok {
		now := time.Now()
		account.Spend(call.SizeBytes(), now)
		if _, delay := account.Check(now); delay > 0 {
			s.throttle(call, metadata.ProducerByteRate, delay)
		}
	}
	s.produce(call, req)
}

// meteredFetch gives a consumer in debt no records. Any other gets what it has left, or a second's worth.
// Followers are exempt, and a client that poses as one is refused every partition.
func (s *Server) meteredFetch(call *rpc.Call, req *kmsg.FetchRequest) {
	replicaID := req.ReplicaID
	if req.Version >= 15 {
		replicaID = req.ReplicaState.ID
	}
	if replicaID < 0 {
		s.meterConsumer(call, req)
	}
	s.fetches.Handle(call, req)
}

func (s *Server) meterConsumer(call *rpc.Call, req *kmsg.FetchRequest) {
	account, ok := s.meters.fetch.Account(s.image(), call.Session.Principal, call.ClientID)
	if !ok {
		return
	}
	leftBytes, delay := account.Check(time.Now())
	if delay > 0 {
		s.throttle(call, metadata.ConsumerByteRate, delay)
		return
	}
	req.MaxBytes = min(req.MaxBytes, int32(min(max(leftBytes, account.BytesPerSecond), math.MaxInt32)))
	call.Meter = func(sizeBytes int) { account.Spend(sizeBytes, time.Now()) }
}

func (s *Server) throttle(call *rpc.Call, key string, delay time.Duration) {
	call.Throttle(delay)
	s.meters.notice.Do(func() {
		s.logger.Info("throttling a client that is over its quota", "quota", key, "principal", call.Session.Principal,
			"client", call.ClientID[:min(len(call.ClientID), 200)], "delay", delay.Round(time.Millisecond))
	})
}
