package server

import (
	"time"

	"github.com/klamm-mq/klamm/broker/internal/control"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/replication"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// registration is what the broker tells the controllers about itself.
func (s *Server) registration() control.Options {
	cfg := s.config
	o := control.Options{
		NodeID: cfg.NodeID, Voters: cfg.Voters, Endpoints: s.endpoints, Rack: cfg.Rack,
		ClusterID:         s.storedClusterID(),
		PreviousEpoch:     s.store.CleanShutdownEpoch(),
		Settings:          metadata.BrokerSettings{UncleanElection: cfg.UncleanLeaderElection},
		HeartbeatInterval: cfg.BrokerHeartbeatInterval, Security: s.security.ToControllers, Logger: s.logger,
	}
	if cfg.IsSet("min.insync.replicas") {
		o.Settings.MinISR = cfg.MinInsyncReplicas
	}
	if cfg.IsSet("offsets.topic.replication.factor") {
		o.Settings.OffsetsReplicas = max(cfg.OffsetsTopicReplicationFactor, 0)
	}
	o.Settings.TransactionsReplicas = max(cfg.Transactions.ReplicationFactor, 0)
	for _, dir := range s.dirs {
		o.Dirs = append(o.Dirs, dir.ID)
	}
	return o
}

// controlHost is the broker as the link to the controllers sees it.
type controlHost struct{ *Server }

func (s controlHost) AdoptCluster(clusterID string) error {
	<-s.assembled
	for _, dir := range s.dirs {
		if err := dir.Adopt(clusterID); err != nil {
			return err
		}
	}
	return nil
}

func (s controlHost) Apply(image *metadata.Image, delta metadata.Delta, _ int64) {
	s.replicas.Apply(image, delta, time.Now())
	if len(delta.Brokers) > 0 {
		s.transactions.BrokersChanged()
	}
	if delta.BrokersReconfigured {
		s.noteReconfigured()
	}
	s.groups.MetadataChanged(image, delta)
}

func (s controlHost) LogEnds() []control.LogEnd { return s.replicas.LogEnds() }

// replicaHost is the broker as its partitions see it.
type replicaHost struct{ *Server }

func (s replicaHost) ScheduleTick(p *partition.Partition) { s.ticks.put(p) }

func (s replicaHost) ScheduleFlush(p *partition.Partition) { s.flushes.put(p) }

func (s replicaHost) ReportOffline(ids []metadata.PartitionID) { s.control.ReportOffline(ids) }

func (s replicaHost) ProposeISR(p *partition.Partition, proposal replication.Proposal) {
	request := control.ISRProposal{
		TopicID: p.ID().TopicID, Partition: p.ID().Partition,
		LeaderEpoch: proposal.LeaderEpoch, PartitionEpoch: proposal.PartitionEpoch,
	}
	for _, member := range proposal.ISR {
		request.ISR = append(request.ISR, control.Member(member))
	}
	s.control.AlterISR(request, func(err error) {
		if err != nil {
			s.logger.Debug("an ISR change failed", "partition", p, "cause", err)
			p.ProposalFailed(proposal, time.Now())
		}
	})
}

func (s replicaHost) RolesChanged(partitions []*partition.Partition) {
	s.followers.Follow(partitions)
	for _, p := range partitions {
		switch {
		case p.ID().Topic == metadata.TransactionsTopic:
			s.coordinateTransactions(p)
		case p.ID().Topic != metadata.OffsetsTopic:
		case p.CheckLeader(partition.AnyEpoch) == nil:
			s.groups.Lead(p.ID().Partition, p.Ledger(time.Now))
		default:
			s.groups.Resign(p.ID().Partition)
		}
	}
}
