package replicas

import (
	"maps"
	"slices"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/metadata"
)

const (
	// maxCountedTopics bounds the series that clients can cause by creating topics.
	maxCountedTopics = 1000
	// OtherTopics stands for the topics beyond that limit. No topic can have this name.
	OtherTopics = "(other)"
)

// Stats describes this broker's replicas. The counts of partitions are of those that it leads.
type Stats struct {
	Replicas, OfflineReplicas                       int64
	Leaders, UnderReplicated, AtMinISR, UnderMinISR int64
	// ISRShrinks and ISRExpands count replicas that have left and joined.
	ISRShrinks, ISRExpands int64
}

// Stats visits every replica, and takes no partition's lock.
func (s *Set) Stats() Stats {
	stats := Stats{ISRShrinks: s.isrShrinks.Load(), ISRExpands: s.isrExpands.Load()}
	s.mu.RLock()
	assigned, list := len(s.local), online(s.local)
	s.mu.RUnlock()
	stats.Replicas, stats.OfflineReplicas = int64(assigned), int64(assigned-len(list))
	for _, p := range list {
		state := p.State()
		if state.Leader != s.opts.NodeID {
			continue
		}
		stats.Leaders++
		// As in Kafka, replicas that a reassignment is still adding are not missed.
		if len(state.ISR) < len(state.Replicas)-len(state.Adding) {
			stats.UnderReplicated++
		}
		if spare := len(state.ISR) - int(state.MinISR); spare < 0 {
			stats.UnderMinISR++
		} else if spare == 0 {
			stats.AtMinISR++
		}
	}
	return stats
}

// TransactionStats describes the open transactions of the partitions that this broker leads.
type TransactionStats struct {
	// Open and Late count a transaction once for each partition.
	Open, Late int64
	// MaxStableLag is the greatest distance from a last stable offset to its high watermark.
	MaxStableLag int64
}

// Transactions calls a transaction late if it has written nothing since lateBefore. It locks only the logs that
// have one open.
func (s *Set) Transactions(lateBefore time.Time) (stats TransactionStats) {
	s.mu.RLock()
	list := online(s.local)
	s.mu.RUnlock()
	for _, p := range list {
		if p.State().Leader != s.opts.NodeID {
			continue
		}
		open, late := p.Log().OpenTransactions(lateBefore.UnixMilli())
		watermark := p.Log().HighWatermark()
		stats.Open, stats.Late = stats.Open+int64(open), stats.Late+int64(late)
		stats.MaxStableLag = max(stats.MaxStableLag, watermark-p.Log().StableOffset(watermark))
	}
	return stats
}

// Traffic returns the counters of each topic that has had a replica here, and of OtherTopics if there are any.
func (s *Set) Traffic() map[string]*partition.Traffic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.traffic)
}

// trafficOf returns counters that outlast the topic's settings and its replicas here.
func (s *Set) trafficOf(topic string) *partition.Traffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.traffic[topic] == nil && len(s.traffic) >= maxCountedTopics && topic != metadata.OffsetsTopic {
		topic = OtherTopics
	}
	if s.traffic[topic] == nil {
		s.traffic[topic] = new(partition.Traffic)
	}
	return s.traffic[topic]
}

func (s *Set) forgetTraffic(topic string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.traffic, topic)
}

// countISRChange leaves out the replicas that a reassignment drops, which says nothing of their health.
func (s *Set) countISRChange(before, after *metadata.Partition) {
	if after.Leader != s.opts.NodeID {
		return
	}
	for _, id := range after.Replicas {
		switch was, is := slices.Contains(before.ISR, id), slices.Contains(after.ISR, id); {
		case was && !is:
			s.isrShrinks.Add(1)
		case is && !was:
			s.isrExpands.Add(1)
		}
	}
}
