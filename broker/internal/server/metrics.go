package server

import (
	"context"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/replicas"
	"github.com/klamm-mq/klamm/shared/telemetry"
)

var (
	ready         = telemetry.Gauge("klamm_broker_ready", "1 if /readyz says that the broker is ready.")
	metadataIndex = telemetry.Gauge("klamm_broker_metadata_index", "The last metadata entry applied here.")
	denials       = telemetry.Counter("klamm_broker_denials_total", "Actions that this broker's authorizer refused.")

	replicaCount    = telemetry.Gauge("klamm_broker_replicas", "Replicas assigned to this broker.")
	offlineReplicas = telemetry.Gauge("klamm_broker_offline_replicas", "Replicas here whose log cannot be used.")
	leaders         = telemetry.Gauge("klamm_broker_leaders", "Partitions that this broker leads.")
	underReplicated = telemetry.Gauge("klamm_broker_under_replicated_partitions",
		"Partitions led here that have a replica out of sync.")
	atMinISR = telemetry.Gauge("klamm_broker_at_min_isr_partitions",
		"Partitions led here that have exactly min.insync.replicas in sync.")
	underMinISR = telemetry.Gauge("klamm_broker_under_min_isr_partitions",
		"Partitions led here that have fewer than min.insync.replicas in sync.")
	isrShrinks = telemetry.Counter("klamm_broker_isr_shrinks_total", "Replicas that left the ISR of a partition led here.")
	isrExpands = telemetry.Counter("klamm_broker_isr_expands_total", "Replicas that joined one.")

	producerIDs      = telemetry.Gauge("klamm_broker_producer_ids", "Producers that replicas remember, once for each.")
	openOnPartitions = telemetry.Gauge("klamm_broker_open_transactions",
		"Transactions open on partitions led here, once for each partition.")
	lateOnPartitions = telemetry.Gauge("klamm_broker_late_transactions",
		"Those that have written nothing for five minutes longer than transaction.max.timeout.ms.")
	stableLag = telemetry.Gauge("klamm_broker_last_stable_offset_max_lag",
		"The most offsets that an open transaction holds back on a partition led here.")

	recordsIn = telemetry.Counter("klamm_topic_produced_records_total", "Records appended as the leader.", "topic")
	bytesIn   = telemetry.Counter("klamm_topic_produced_bytes_total", "Bytes appended as the leader.", "topic")
	bytesOut  = telemetry.Counter("klamm_topic_consumed_bytes_total", "Bytes of records sent to consumers.", "topic")
	topicSize = telemetry.Gauge("klamm_topic_size_bytes", "Size of a topic's replicas on this broker.", "topic")
	copiedIn  = telemetry.Counter("klamm_topic_replication_received_bytes_total", "Bytes copied from leaders.", "topic")
	copiedOut = telemetry.Counter("klamm_topic_replication_sent_bytes_total", "Bytes sent to other replicas.", "topic")

	dirSize    = telemetry.Gauge("klamm_log_dir_size_bytes", "Size of the records in a log directory.", "dir")
	dirOffline = telemetry.Gauge("klamm_log_dir_offline", "1 if a log directory has failed.", "dir")
	damaged    = telemetry.Gauge("klamm_log_damaged_ranges", "Runs of damaged batches that are not repaired yet.")

	cleanerPending = telemetry.Gauge("klamm_cleaner_pending_partitions", "Partitions that are due for compaction.")
	cleanerFailing = telemetry.Gauge("klamm_cleaner_failing_partitions", "Partitions whose last compaction failed.")
	compactions    = telemetry.Counter("klamm_cleaner_compactions_total", "Completed compactions of a partition.")
	cleanerBytes   = telemetry.Counter("klamm_cleaner_io_bytes_total", "Bytes that the cleaner has read and written.")
)

// lateMargin is the time that a coordinator gets to end a transaction that has timed out.
const lateMargin = 5 * time.Minute

// exposeMetrics keeps what may wait for a disk or another broker apart from the rest.
func (s *Server) exposeMetrics() {
	s.admin.Collect("broker", s.collect)
	s.admin.Collect("quotas", s.collectQuotas)
	s.admin.Collect("broker_disk", s.collectDisks)
	s.admin.Collect("groups", s.groupCollector())
	s.admin.Collect("transactions", s.collectTransactions)
}

func (s *Server) collect(_ context.Context, samples *telemetry.Samples) {
	samples.AddBool(ready, s.checkReady() == nil)
	samples.Add(metadataIndex, int64(s.replicas.Image().Index()))
	samples.Add(denials, s.acls.Denials())

	stats := s.replicas.Stats()
	samples.Add(replicaCount, stats.Replicas)
	samples.Add(offlineReplicas, stats.OfflineReplicas)
	samples.Add(leaders, stats.Leaders)
	samples.Add(underReplicated, stats.UnderReplicated)
	samples.Add(atMinISR, stats.AtMinISR)
	samples.Add(underMinISR, stats.UnderMinISR)
	samples.Add(isrShrinks, stats.ISRShrinks)
	samples.Add(isrExpands, stats.ISRExpands)

	transactions := s.replicas.Transactions(time.Now().Add(-s.config.Transactions.MaxTimeout - lateMargin))
	samples.Add(producerIDs, s.store.Producers())
	samples.Add(openOnPartitions, transactions.Open)
	samples.Add(lateOnPartitions, transactions.Late)
	samples.Add(stableLag, transactions.MaxStableLag)

	for topic, traffic := range s.replicas.Traffic() {
		samples.Add(recordsIn, traffic.RecordsIn.Load(), topic)
		samples.Add(bytesIn, traffic.BytesIn.Load(), topic)
		samples.Add(bytesOut, traffic.BytesOut.Load(), topic)
		samples.Add(copiedIn, traffic.ReplicationBytesIn.Load(), topic)
		samples.Add(copiedOut, traffic.ReplicationBytesOut.Load(), topic)
	}

	samples.Add(cleanerPending, s.cleaning.Pending.Load())
	samples.Add(cleanerFailing, s.cleaning.Failing.Load())
	samples.Add(compactions, s.cleaning.Compactions.Load())
	samples.Add(cleanerBytes, s.cleanedBytes.Load())
}

func (s *Server) collectDisks(_ context.Context, samples *telemetry.Samples) {
	online := map[string]log.DirInfo{}
	for _, dir := range s.store.Dirs() {
		if !dir.Offline {
			online[dir.Path] = dir
		}
	}
	named, topicBytes := s.replicas.Traffic(), map[string]int64{}
	for _, path := range s.config.LogDirs { // the store lacks those that had failed before it opened
		dir, ok := online[path]
		samples.AddBool(dirOffline, !ok, path)
		if !ok {
			continue
		}
		var dirBytes int64
		for _, l := range dir.Logs {
			dirBytes += l.SizeBytes
			if named[l.ID.Topic] != nil {
				topicBytes[l.ID.Topic] += l.SizeBytes
			} else {
				topicBytes[replicas.OtherTopics] += l.SizeBytes
			}
		}
		samples.Add(dirSize, dirBytes, path)
		if dir.TotalBytes >= 0 {
			samples.AddDisk("broker", path, dir.TotalBytes, dir.UsableBytes)
		}
	}
	for topic, sizeBytes := range topicBytes {
		samples.Add(topicSize, sizeBytes, topic)
	}
	samples.Add(damaged, int64(len(s.store.Damaged())))
}
