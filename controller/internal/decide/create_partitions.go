package decide

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

// CreatePartitions raises topics' partition counts.
func (c Cluster) CreatePartitions(req *kmsg.CreatePartitionsRequest) (Decision, *kmsg.CreatePartitionsResponse) {
	topics, repeated := distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	var total int64
	for _, wanted := range topics {
		if topic := c.Image.TopicByName(wanted.Topic); topic != nil && wanted.Count > topic.NumPartitions() {
			total += int64(wanted.Count - topic.NumPartitions())
		}
	}
	resp, cr := kmsg.NewPtrCreatePartitionsResponse(), c.creation()
	for _, wanted := range topics {
		var err error
		switch {
		case repeated[wanted.Topic]:
			err = errRepeated
		case total > maxNewPartitions:
			err = errTooManyPartitions
		default:
			err = cr.growTopic(wanted)
		}
		result := kmsg.NewCreatePartitionsResponseTopic()
		result.Topic, result.ErrorCode, result.ErrorMessage = wanted.Topic, wire.ErrorCode(err), errorMessage(err)
		resp.Topics = append(resp.Topics, result)
	}
	if req.ValidateOnly {
		return Decision{}, resp
	}
	return cr.Decision, resp
}

func (cr *creation) growTopic(wanted kmsg.CreatePartitionsRequestTopic) error {
	topic := cr.Image.TopicByName(wanted.Topic)
	switch {
	case topic == nil:
		return errUnknownTopic
	case wanted.Count <= topic.NumPartitions():
		return refuse(kerr.InvalidPartitions, "topic %q already has %d partitions; ask for more than that",
			topic.Name, topic.NumPartitions())
	case topic.Name == metadata.OffsetsTopic:
		return refuse(kerr.InvalidRequest,
			"topic %q cannot grow: groups would move to partitions that lack their offsets", topic.Name)
	case topic.Name == metadata.TransactionsTopic:
		return refuse(kerr.InvalidRequest,
			"topic %q cannot grow: transactional ids would move to partitions that lack their state", topic.Name)
	}
	assignments, err := cr.assignAdded(topic, wanted)
	if err != nil {
		return err
	}
	cr.emit(cr.newPartitions(topic.ID, topic.Configs, topic.NumPartitions(), assignments)...)
	return nil
}

func (cr *creation) assignAdded(
	topic *metadata.Topic, wanted kmsg.CreatePartitionsRequestTopic,
) ([][]int32, error) {
	added, first := wanted.Count-topic.NumPartitions(), topic.Partition(0)
	if wanted.Assignment == nil {
		return cr.placer.place(topic, added, len(first.Target()))
	}
	if len(wanted.Assignment) != int(added) {
		return nil, refuse(kerr.InvalidReplicaAssignment,
			"the request adds %d partitions but assigns %d; assign exactly the new ones",
			added, len(wanted.Assignment))
	}
	assignments := make([][]int32, added)
	for i, assigned := range wanted.Assignment {
		assignments[i] = assigned.Replicas
	}
	return assignments, cr.placer.accept(assignments, len(first.Replicas)) // as in Kafka, even while it moves
}
