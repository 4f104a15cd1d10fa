package manage

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

// ClusterDefault leaves a number of partitions or replicas, or the choice of a partition, to others.
const ClusterDefault = -1

// CreateTopic creates a topic.
func (m *Manager) CreateTopic(
	ctx context.Context, name string, partitions int32, replicas int16, settings map[string]*string,
) error {
	created, err := m.conn.Admin.CreateTopic(ctx, partitions, replicas, settings, name)
	return m.shown(ctx, ask.Worded(err, created.ErrMessage), func(s *watch.Snapshot) bool {
		return serves(s.Topic(name), 1)
	})
}

// serves reports whether a topic has that many partitions, and their leaders have taken them up.
func serves(t *watch.Topic, partitions int) bool {
	return t != nil && len(t.Partitions) >= partitions &&
		!slices.ContainsFunc(t.Partitions, func(p watch.Partition) bool { return p.Leader >= 0 && p.Messages() < 0 })
}

// DeleteTopic deletes a topic.
func (m *Manager) DeleteTopic(ctx context.Context, name string) error {
	if _, err := m.ordinaryTopic(ctx, name); err != nil {
		return err
	}
	deleted, err := m.conn.Admin.DeleteTopic(ctx, name)
	return m.shown(ctx, ask.Worded(err, deleted.ErrMessage), func(s *watch.Snapshot) bool {
		return s.Topic(name) == nil
	})
}

func (m *Manager) ordinaryTopic(ctx context.Context, name string) (ask.Topic, error) {
	topic, err := m.conn.Topic(ctx, name)
	if err == nil && topic.IsInternal {
		err = Mistakef("%s belongs to the cluster, and the console does not change it", name)
	}
	return topic, err
}

// GrowTopic adds partitions until the topic has count.
func (m *Manager) GrowTopic(ctx context.Context, name string, count int) error {
	if _, err := m.ordinaryTopic(ctx, name); err != nil {
		return err
	}
	grown, err := m.conn.Admin.UpdatePartitions(ctx, count, name)
	err = cmp.Or(err, ask.Worded(grown[name].Err, grown[name].ErrMessage))
	return m.shown(ctx, err, func(s *watch.Snapshot) bool { return serves(s.Topic(name), count) })
}

// EmptyTopic deletes every message that a topic has now.
func (m *Manager) EmptyTopic(ctx context.Context, name string) error {
	topic, err := m.ordinaryTopic(ctx, name)
	if err != nil {
		return err
	}
	ends, err := m.conn.Offsets(ctx, []ask.Topic{topic}, ask.Latest, false)
	if err != nil {
		return fmt.Errorf("nothing was deleted: %w", err)
	}
	var cuts kadm.Offsets
	for id, end := range ends {
		cuts.AddOffset(name, id.Index, end, -1)
	}
	deleted, err := m.conn.Admin.DeleteRecords(ctx, cuts)
	for _, p := range deleted.Sorted() {
		if p.Err != nil && err == nil {
			err = fmt.Errorf("partition %d kept its messages; a topic that is only compacted always does: %w",
				p.Partition, p.Err)
		}
	}
	return m.shown(ctx, err, nil)
}

// Produce writes a record, whose Partition may be ClusterDefault, and sets its partition and offset.
func (m *Manager) Produce(ctx context.Context, record *kgo.Record) error {
	topic, err := m.ordinaryTopic(ctx, record.Topic)
	if err != nil {
		return err
	} else if int(record.Partition) >= len(topic.Partitions) {
		return Mistakef("the topic has no partition %d", record.Partition)
	}
	// A client of its own knows nothing outdated of the topic, and leaves nothing queued behind.
	partitioner := kgo.StickyKeyPartitioner(nil) // as Java's client hashes
	if record.Partition != ClusterDefault {
		partitioner = kgo.ManualPartitioner()
	}
	producer, err := m.conn.NewClient(kgo.WithContext(ctx),
		kgo.RecordPartitioner(partitioner), kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(maxRecordBytes),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableIdempotentWrite(), kgo.RecordRetries(0))
	if err != nil {
		return err
	}
	defer producer.Close()
	return m.shown(ctx, producer.ProduceSync(ctx, record).FirstErr(), nil)
}

// maxRecordBytes is above what a form can carry, so that it is the topic's own limit that counts.
const maxRecordBytes = 16 << 20
