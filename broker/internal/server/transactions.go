package server

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator/transactions"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/telemetry"
)

var (
	transactionalIDs = telemetry.Gauge("klamm_transactional_ids", "Transactional ids coordinated here.")
	openTransactions = telemetry.Gauge("klamm_transactions",
		"Unfinished transactions coordinated here: open, or ending while their markers are written.", "state")
	oldestTransaction = telemetry.Gauge("klamm_transaction_oldest_age_seconds",
		"How long ago the oldest of them began.")
	endedTransactions = telemetry.Counter("klamm_transactions_ended_total",
		"Transactions whose markers are all written.", "outcome")
	markerRetries = telemetry.Counter("klamm_transaction_marker_retries_total", "Markers that had to be sent again.")
)

// newTransactions comes before the parts that it calls, none of which is needed until a partition is led.
func (s *Server) newTransactions() *transactions.Coordinator {
	cfg := s.config.Transactions
	return transactions.New(transactions.Options{
		NodeID: s.config.NodeID, MaxTimeout: cfg.MaxTimeout,
		Config: txn.Config{IDExpiration: cfg.IDExpiration, MaxIDs: cfg.MaxIDsPerPartition},
		Image:  s.replicas.Newest, Dial: s.followers.Dial, Logger: s.logger, Tracer: s.tracer,
		NextProducerID: func(ctx context.Context) (int64, error) { return s.control.NextProducerID(ctx) },
		WriteMarkers: func(req *kmsg.WriteTxnMarkersRequest, done func(*kmsg.WriteTxnMarkersResponse)) {
			s.api.WriteMarkers(req, done)
		},
	})
}

func (s *Server) coordinateTransactions(p *partition.Partition) {
	if p.CheckLeader(partition.AnyEpoch) == nil {
		s.transactions.Lead(p.ID().Partition, p.State().LeaderEpoch, p.Ledger(time.Now))
	} else {
		s.transactions.Resign(p.ID().Partition)
	}
}

func (s *Server) collectTransactions(_ context.Context, samples *telemetry.Samples) {
	stats := s.transactions.Stats()
	samples.Add(transactionalIDs, int64(stats.IDs))
	samples.Add(openTransactions, int64(stats.Open), "open")
	samples.Add(openTransactions, int64(stats.Ending), "ending")
	samples.Add(oldestTransaction, int64(stats.Oldest.Seconds()))
	samples.Add(endedTransactions, stats.Committed, "committed")
	samples.Add(endedTransactions, stats.Aborted, "aborted")
	samples.Add(endedTransactions, stats.TimedOut, "timed_out")
	samples.Add(endedTransactions, stats.Fenced, "fenced")
	samples.Add(markerRetries, stats.MarkerRetries)
}
