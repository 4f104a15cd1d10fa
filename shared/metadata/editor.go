package metadata

import (
	"errors"
	"fmt"
	"slices"
)

// editor applies records to a private copy of an image's root. Snapshots, new topics and a broker's death all list
// a topic's partitions in ascending order. It gathers such a run, so that the trees are copied once for all of it.
type editor struct {
	im    *Image
	topic *Topic // a private copy that lacks the run, or nil
	run   []pair[int32, *Partition]
	// recent lets partitions in the same state share it, as most of those with the same replicas do.
	recent [127]*Partition
}

func (e *editor) apply(record Record) error {
	if r, ok := record.(PartitionRecord); ok {
		return e.setPartition(&r)
	}
	e.flush()
	return record.applyTo(e.im)
}

// flush completes the image.
func (e *editor) flush() {
	if e.topic != nil {
		e.topic.partitions = e.topic.partitions.putAll(e.run)
		e.im.putTopic(e.topic)
		e.topic, e.run = nil, e.run[:0]
	}
}

func (e *editor) setPartition(r *PartitionRecord) error {
	index := r.ID.Index
	if len(e.run) == 0 || e.topic.ID != r.ID.TopicID || index <= e.run[len(e.run)-1].key {
		e.flush()
		old := e.im.TopicByID(r.ID.TopicID)
		if old == nil {
			return errors.New("it changes a partition of a topic that does not exist")
		}
		e.topic = new(*old)
	}
	topic := e.topic
	if index < 0 || index > topic.numPartitions {
		return fmt.Errorf("it sets partition %d of topic %q, which has %d", index, topic.Name, topic.numPartitions)
	}
	if err := r.Partition.check(); err != nil {
		return fmt.Errorf("partition %d of topic %q: %w", index, topic.Name, err)
	}
	partition := e.share(&r.Partition)
	if previous := topic.Partition(index); previous == nil {
		topic.numPartitions++
		e.im.load.add(partition.Replicas, 1)
	} else if !slices.Equal(previous.Replicas, partition.Replicas) {
		e.im.load.add(previous.Replicas, -1)
		e.im.load.add(partition.Replicas, 1)
	}
	e.run = append(e.run, pair[int32, *Partition]{index, partition})
	return nil
}

// share returns a compact copy of p, which other partitions may have too.
func (e *editor) share(p *Partition) *Partition {
	hash := uint32(p.PartitionEpoch)
	for _, id := range p.Replicas {
		hash = 31*hash + uint32(id)
	}
	slot := &e.recent[hash%uint32(len(e.recent))]
	if *slot == nil || !(*slot).Equal(p) {
		*slot = p.compact()
	}
	return *slot
}
