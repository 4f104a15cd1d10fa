package decide

import (
	"slices"

	"github.com/klamm-mq/klamm/shared/metadata"
)

// internalReplicas is what an internal topic gets by default, brokers permitting.
const internalReplicas = 3

// GrowInternalTopics adds replicas to an internal topic that was created in a cluster too small for it, unless
// an operator chose its replication factor. The new replicas come last, so no coordinator moves. It waits
// until ready accepts every active broker: of those that start together, the first may be in the wrong rack.
func (c Cluster) GrowInternalTopics(ready func(brokerID int32) bool) Decision {
	topics := slices.DeleteFunc(
		[]*metadata.Topic{c.Image.TopicByName(metadata.OffsetsTopic), c.Image.TopicByName(metadata.TransactionsTopic)},
		func(topic *metadata.Topic) bool { return topic == nil || !topic.AutoReplicas })
	if len(topics) == 0 {
		return Decision{}
	}
	p, pl := c.plan(CauseReassigned), newPlacer(c.Image)
	pl.hosts = slices.DeleteFunc(pl.hosts, func(h *host) bool { return !h.Active() })
	if slices.ContainsFunc(pl.hosts, func(h *host) bool { return !ready(h.ID) }) {
		return Decision{}
	}
	for _, topic := range topics {
		p.grow(topic, pl)
	}
	return p.Decision
}

func (p *plan) grow(topic *metadata.Topic, pl *placer) {
	pl.startTopic(topic)
	wanted := p.wantedInternalReplicas(topic.Name)
	for index, partition := range topic.Partitions() {
		if len(partition.Replicas) < wanted && !partition.Reassigning() && partition.Leader != metadata.NoLeader {
			edit := p.edit(metadata.PartitionID{TopicID: topic.ID, Index: index})
			edit.reassign(pl.extend(partition.Replicas, wanted))
			edit.settle()
		}
	}
}

// wantedInternalReplicas respects a factor that was set on any node after the topic was created.
func (p *plan) wantedInternalReplicas(topic string) int {
	wanted := internalReplicas
	limit := func(offsets, transactions int16) {
		setting := offsets
		if topic == metadata.TransactionsTopic {
			setting = transactions
		}
		if setting > 0 {
			wanted = min(wanted, int(setting))
		}
	}
	limit(p.Settings.OffsetsReplicas, p.Settings.TransactionsReplicas)
	for _, broker := range p.brokers {
		limit(broker.Settings.OffsetsReplicas, broker.Settings.TransactionsReplicas)
	}
	return wanted
}

// respectFewerReplicas ends a topic's growth for good when an operator's change asks for fewer replicas than
// it would bring. Giving up on a new replica whose broker is down does not say that.
func (c *change) respectFewerReplicas() {
	factor := len(c.Target())
	if !c.topic.AutoReplicas || factor >= min(len(c.was.Target()), internalReplicas) ||
		factor >= len(c.was.Origin()) && slices.ContainsFunc(c.was.Adding, c.unusable) {
		return
	}
	topic := *c.topic
	topic.AutoReplicas = false
	c.plan.topics[topic.ID] = &topic
	c.plan.emit(topic.Record()) // before the partition's record, so that no controller sees that without this
}
