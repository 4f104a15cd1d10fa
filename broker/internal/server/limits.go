package server

import (
	"context"
	"time"

	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/telemetry"
)

// lookupTimeout bounds the search for the hosts in max.connections.per.ip.overrides.
const lookupTimeout = 10 * time.Second

var (
	quotaThrottles = telemetry.Counter("klamm_quota_throttled_requests_total",
		"Requests whose client was over its quota.", "quota")
	quotaDelay = telemetry.Counter("klamm_quota_throttle_milliseconds_total",
		"The time that those clients were told to wait.", "quota")
	quotaAccounts  = telemetry.Gauge("klamm_quota_accounts", "Users and client ids that are using a quota.", "quota")
	quotaOverflows = telemetry.Counter("klamm_quota_overflows_total",
		"Times that a client had to share an account because there were too many.", "quota")
)

// connectionLimits follows the settings that were made at run time.
func (s *Server) connectionLimits(ctx context.Context) rpc.ConnectionLimits {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	limits, err := s.replicas.Config().BrokerConnections(ctx)
	if err != nil {
		s.logger.Warn("a host's connection limit is not applied", "cause", err)
	}
	return rpc.ConnectionLimits(limits)
}

// followConnectionLimits is a chore, since looking up a host must not hold up the metadata.
func (s *Server) followConnectionLimits(ctx context.Context) {
	for {
		select {
		case <-s.reconfigured:
			s.transport.SetConnectionLimits(s.connectionLimits(ctx))
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) noteReconfigured() {
	select {
	case s.reconfigured <- struct{}{}:
	default:
	}
}

func (s *Server) collectQuotas(_ context.Context, samples *telemetry.Samples) {
	for key, stats := range s.api.QuotaStats(time.Now()) {
		samples.Add(quotaThrottles, stats.Throttles, key)
		samples.Add(quotaDelay, stats.Delay.Milliseconds(), key)
		samples.Add(quotaAccounts, int64(stats.Accounts), key)
		samples.Add(quotaOverflows, stats.Overflows, key)
	}
}
