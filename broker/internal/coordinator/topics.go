package coordinator

import (
	"slices"

	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/broker/internal/group/assign"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// MetadataChanged removes the offsets of deleted topics, and makes consumer groups look at their topics again with
// their next heartbeat. Changes of leaders and replicas concern neither.
func (c *Coordinator) MetadataChanged(image *metadata.Image, delta metadata.Delta) {
	before := c.applied
	c.applied = image
	isNew := func(id metadata.PartitionID) bool {
		topic := before.TopicByID(id.TopicID)
		return topic == nil || topic.Partition(id.Index) == nil
	}
	if before == nil || delta.ACLsChanged || len(delta.Deleted) > 0 || slices.ContainsFunc(delta.Changed, isNew) {
		c.topicsVersion.Add(1)
	}
	if len(delta.Deleted) > 0 {
		c.shards.Notify((*group.State).DropDeletedTopics)
	}
}

func (c *Coordinator) topic(name string) (assign.Topic, bool) {
	if topic := c.options.Image().TopicByName(name); topic != nil {
		return assign.Topic{ID: topic.ID, Partitions: topic.NumPartitions()}, true
	}
	return assign.Topic{}, false
}

func (c *Coordinator) topicName(id [16]byte) (string, bool) {
	if topic := c.options.Image().TopicByID(id); topic != nil {
		return topic.Name, true
	}
	return "", false
}
