package decide

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// maxNewPartitions is Kafka's limit on one request. It bounds a log entry.
	maxNewPartitions = 10_000
	// quorumTopic names the controller's store, which may share a directory with a broker's logs.
	quorumTopic = "__cluster_metadata"
	// useDefault asks for the configured partition count or replication factor.
	useDefault = -1
)

var errTooManyPartitions = refuse(kerr.PolicyViolation,
	"one request may create at most %d partitions; add the rest with further requests", maxNewPartitions)

// creation is a plan that adds partitions.
type creation struct {
	*plan
	placer *placer
}

func (c Cluster) creation() *creation {
	return &creation{plan: c.plan(""), placer: newPlacer(c.Image)}
}

// CreateTopics creates each topic that is valid. newID returns ids that no topic has had.
// The reply lists only the settings made on a topic: the defaults in force are the brokers'.
func (c Cluster) CreateTopics(
	req *kmsg.CreateTopicsRequest, newID func() [16]byte,
) (Decision, *kmsg.CreateTopicsResponse) {
	topics, repeated := distinct(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	var total int64
	for _, topic := range topics {
		total += int64(max(c.partitionCount(topic), 0))
	}
	resp, cr := kmsg.NewPtrCreateTopicsResponse(), c.creation()
	for _, topic := range topics {
		result := kmsg.NewCreateTopicsResponseTopic()
		result.Topic = topic.Topic
		result.Configs = []kmsg.CreateTopicsResponseTopicConfig{} // null would mean "not allowed to see them"
		var err error
		switch {
		case repeated[topic.Topic]:
			err = errRepeated
		case total > maxNewPartitions:
			err = errTooManyPartitions
		default:
			err = cr.createTopic(topic, newID, &result)
		}
		result.ErrorCode, result.ErrorMessage = wire.ErrorCode(err), errorMessage(err)
		resp.Topics = append(resp.Topics, result)
	}
	if req.ValidateOnly {
		return Decision{}, resp
	}
	return cr.Decision, resp
}

func (c Cluster) partitionCount(topic kmsg.CreateTopicsRequestTopic) int32 {
	switch {
	case len(topic.ReplicaAssignment) > 0:
		return int32(len(topic.ReplicaAssignment))
	case topic.NumPartitions == useDefault:
		return c.Settings.NumPartitions
	}
	return topic.NumPartitions
}

func (cr *creation) createTopic(
	topic kmsg.CreateTopicsRequestTopic, newID func() [16]byte, result *kmsg.CreateTopicsResponseTopic,
) error {
	if err := cr.checkName(topic.Topic); err != nil {
		return err
	}
	configs, err := topicConfigs(topic.Configs)
	if err != nil {
		return err
	}
	assign := cr.assignAutomatically
	if len(topic.ReplicaAssignment) > 0 {
		assign = cr.assignManually
	}
	assignments, err := assign(topic)
	if err != nil {
		return err
	}
	record := metadata.TopicRecord{ID: newID(), Name: topic.Topic, Configs: configs}
	record.AutoReplicas = metadata.IsInternal(topic.Topic) && topic.ReplicationFactor == useDefault &&
		len(topic.ReplicaAssignment) == 0
	cr.emit(append([]metadata.Record{record}, cr.newPartitions(record.ID, configs, 0, assignments)...)...)

	result.TopicID = record.ID
	result.NumPartitions, result.ReplicationFactor = int32(len(assignments)), int16(len(assignments[0]))
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		entry := kmsg.NewCreateTopicsResponseTopicConfig()
		entry.Name, entry.Value = name, new(configs[name])
		entry.Source = int8(kmsg.ConfigSourceDynamicTopicConfig)
		result.Configs = append(result.Configs, entry)
	}
	return nil
}

func (cr *creation) checkName(name string) error {
	if err := metadata.ValidateTopicName(name); err != nil {
		return err
	}
	other := cr.Image.CollidingTopic(name)
	switch {
	case name == quorumTopic:
		return refuse(kerr.InvalidRequest, "the name %q is reserved for the controllers; choose another", name)
	case cr.Image.TopicByName(name) != nil:
		return refuse(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name) // scripts look for this text
	case other != "":
		return refuse(kerr.InvalidTopicException,
			"topic %q collides with topic %q, because '.' and '_' count as the same; choose another name",
			name, other)
	}
	return nil
}

func topicConfigs(entries []kmsg.CreateTopicsRequestTopicConfig) (map[string]string, error) {
	configs := map[string]string{}
	for _, entry := range entries {
		if entry.Value == nil {
			return nil, refuse(kerr.InvalidConfig, "topic setting %q is null; give it a value or leave it out",
				entry.Name)
		}
		configs[entry.Name] = *entry.Value
	}
	if err := config.ValidateTopic(configs); err != nil {
		return nil, refuse(kerr.InvalidConfig, "%v", err)
	}
	return configs, nil
}

func (cr *creation) assignAutomatically(topic kmsg.CreateTopicsRequestTopic) ([][]int32, error) {
	count, replicas := cr.partitionCount(topic), int(topic.ReplicationFactor)
	switch {
	case replicas == useDefault && metadata.IsInternal(topic.Topic):
		replicas = max(min(cr.wantedInternalReplicas(topic.Topic), len(cr.brokers)), 1)
	case replicas == useDefault:
		replicas = int(cr.Settings.ReplicationFactor)
	}
	switch {
	case replicas < 1:
		return nil, refuse(kerr.InvalidReplicationFactor,
			"the replication factor is %d; give at least 1, or -1 for the default", replicas)
	case count < 1:
		return nil, refuse(kerr.InvalidPartitions,
			"the number of partitions is %d; give at least 1, or -1 for the default", count)
	}
	return cr.placer.place(nil, count, replicas)
}

func (cr *creation) assignManually(topic kmsg.CreateTopicsRequestTopic) ([][]int32, error) {
	if topic.NumPartitions != useDefault || topic.ReplicationFactor != useDefault {
		return nil, refuse(kerr.InvalidRequest,
			"with a manual assignment, the number of partitions and the replication factor must be -1")
	}
	assignments := make([][]int32, len(topic.ReplicaAssignment))
	seen := make([]bool, len(assignments))
	for _, assigned := range topic.ReplicaAssignment {
		index := int(assigned.Partition)
		if index < 0 || index >= len(assignments) || seen[index] {
			return nil, refuse(kerr.InvalidReplicaAssignment,
				"the assignment has partition %d out of place; number them 0 to %d, once each",
				index, len(seen)-1)
		}
		assignments[index], seen[index] = assigned.Replicas, true
	}
	return assignments, cr.placer.accept(assignments, len(assignments[0]))
}

// newPartitions returns the records of partitions first and up. Each has an active replica.
func (p *plan) newPartitions(
	topicID [16]byte, configs map[string]string, first int32, assignments [][]int32,
) []metadata.Record {
	records := make([]metadata.Record, len(assignments))
	for i, replicas := range assignments {
		isr := only(replicas, func(id int32) bool { return p.brokers[id].Active() })
		records[i] = metadata.PartitionRecord{
			ID: metadata.PartitionID{TopicID: topicID, Index: first + int32(i)},
			Partition: metadata.Partition{
				Leader: isr[0], MinISR: p.minISR(configs, replicas), Replicas: replicas, ISR: isr,
			},
		}
	}
	return records
}

var errRepeated = refuse(kerr.InvalidRequest, "the request names this topic more than once")

// distinct keeps the first item with each key, and tells which keys came more than once.
func distinct[T any, K comparable](items []T, key func(T) K) (firsts []T, repeated map[K]bool) {
	repeated = map[K]bool{}
	for _, item := range items {
		_, seen := repeated[key(item)]
		repeated[key(item)] = seen
		if !seen {
			firsts = append(firsts, item)
		}
	}
	return firsts, repeated
}
