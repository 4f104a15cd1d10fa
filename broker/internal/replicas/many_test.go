package replicas

import (
	"runtime"
	"slices"
	"testing"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/metadata"
)

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The collector doubles this, so 100,000 partitions fit into 500 MB.
func TestAnIdlePartitionTakesUnderTwoKilobytes(t *testing.T) {
	const count = 10_000
	r := newRig(t)
	before := liveBytes()
	var records []metadata.Record
	for index := range int32(count) {
		records = append(records, metadata.PartitionRecord{
			ID:        metadata.PartitionID{TopicID: topicID, Index: index},
			Partition: metadata.Partition{Leader: 1, MinISR: 1, Replicas: []int32{1}, ISR: []int32{1}},
		})
	}
	r.commit(records...)
	r.apply()
	if each := (liveBytes() - before) / count; each > 2000 {
		t.Errorf("a partition takes %d bytes", each)
	} else {
		t.Log(each)
	}
	var kept []int32
	for _, p := range r.PartitionsWhere(func(p *partition.Partition) bool { return p.ID().Partition%3000 == 0 }) {
		kept = append(kept, p.ID().Partition)
	}
	if !slices.Equal(kept, []int32{0, 3000, 6000, 9000}) {
		t.Errorf("the chosen partitions are %v", kept)
	}
}
