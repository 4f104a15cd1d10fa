package controller

import (
	"context"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/telemetry"
	"github.com/klamm-mq/klamm/shared/vfs"
)

var (
	active    = telemetry.Gauge("klamm_controller_active", "1 if this controller leads the quorum.")
	hasLeader = telemetry.Gauge("klamm_controller_has_leader", "1 if this controller knows who leads the quorum.")
	term      = telemetry.Gauge("klamm_controller_term", "The quorum's term, which rises with each of its elections.")
	index     = telemetry.Gauge("klamm_controller_metadata_index", "The last committed metadata entry applied here.")
	elections = telemetry.Counter("klamm_controller_partition_elections_total",
		"Partition leaders that this controller has elected.")
	uncleanElections = telemetry.Counter("klamm_controller_unclean_elections_total",
		"Those of them that may lack acknowledged records.")
	denials = telemetry.Counter("klamm_controller_denials_total", "Actions that this controller's authorizer refused.")

	activeBrokers = telemetry.Gauge("klamm_cluster_active_brokers", "Registered brokers that are not fenced.")
	fencedBrokers = telemetry.Gauge("klamm_cluster_fenced_brokers", "Registered brokers that are down or starting.")
	topics        = telemetry.Gauge("klamm_cluster_topics", "Topics.")
	partitions    = telemetry.Gauge("klamm_cluster_partitions", "Partitions.")
	offline       = telemetry.Gauge("klamm_cluster_offline_partitions", "Partitions without a leader.")
	reassigning   = telemetry.Gauge("klamm_cluster_reassigning_partitions", "Partitions whose replicas are moving.")
	notPreferred  = telemetry.Gauge("klamm_cluster_non_preferred_leaders",
		"Partitions that are led by another replica than their first.")
)

func (c *Controller) exposeMetrics(cfg *config.Config) {
	c.admin.Collect("controller", func(_ context.Context, s *telemetry.Samples) {
		status := c.status.Load()
		leads := status.Leader == cfg.NodeID
		s.AddBool(active, leads)
		s.AddBool(hasLeader, status.Leader != metadata.NoLeader)
		s.Add(term, int64(status.Term))
		s.Add(index, int64(status.Image.Index()))
		s.Add(elections, status.Elections)
		s.Add(uncleanElections, status.UncleanElections)
		s.Add(denials, c.acls.Denials())
		if leads { // another voter's image may be old, and a sum over all of them would be wrong
			sampleCluster(status.Image, s)
		}
	})
	c.admin.Collect("controller_disk", func(_ context.Context, s *telemetry.Samples) {
		if sizeBytes, availableBytes, err := vfs.OS.Space(cfg.MetadataDir); err == nil {
			s.AddDisk("controller", cfg.MetadataDir, sizeBytes, availableBytes)
		}
	})
}

func sampleCluster(image *metadata.Image, s *telemetry.Samples) {
	var n struct{ active, fenced, topics, partitions, offline, reassigning, notPreferred int64 }
	for broker := range image.Brokers() {
		if broker.Fenced {
			n.fenced++
		} else {
			n.active++
		}
	}
	for topic := range image.Topics() {
		n.topics++
		for _, p := range topic.Partitions() {
			n.partitions++
			if p.Leader == metadata.NoLeader {
				n.offline++
			} else if p.Leader != p.Replicas[0] {
				n.notPreferred++
			}
			if p.Reassigning() {
				n.reassigning++
			}
		}
	}
	s.Add(activeBrokers, n.active)
	s.Add(fencedBrokers, n.fenced)
	s.Add(topics, n.topics)
	s.Add(partitions, n.partitions)
	s.Add(offline, n.offline)
	s.Add(reassigning, n.reassigning)
	s.Add(notPreferred, n.notPreferred)
}
