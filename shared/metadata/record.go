package metadata

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Record is one change to an image. A record carries the whole new state of the thing it names.
type Record interface {
	// applyTo changes a private copy of an image's root.
	applyTo(im *Image) error
	appendTo(dst []byte) []byte
}

// ClusterRecord founds the cluster.
type ClusterRecord struct{ ID string }

// BrokerRecord registers a broker or changes its registration.
type BrokerRecord struct{ Broker Broker }

// RemoveBrokerRecord forgets a broker's registration and its settings. Partitions may go on listing it.
type RemoveBrokerRecord struct{ ID int32 }

// BrokerConfigsRecord replaces the settings made at run time for one broker, or for AllBrokers.
type BrokerConfigsRecord struct {
	ID      int32
	Configs map[string]string
}

// TopicRecord creates a topic without partitions, or replaces all but the partitions of one that exists.
type TopicRecord struct {
	ID           [16]byte
	Name         string
	Configs      map[string]string
	AutoReplicas bool
}

// RemoveTopicRecord deletes a topic and its partitions.
type RemoveTopicRecord struct{ ID [16]byte }

// PartitionRecord replaces a partition, or adds the next one to its topic.
type PartitionRecord struct {
	ID        PartitionID
	Partition Partition
}

// ProducerIDsRecord notes that every producer id below Next has been given out.
type ProducerIDsRecord struct{ Next int64 }

// Apply returns the image that follows from the records at a log index. The receiver is unchanged, and
// the result shares no memory with the records. An error means that they do not belong to this image.
func (im *Image) Apply(index uint64, records []Record) (*Image, error) {
	next := *im
	next.index = index
	e := editor{im: &next}
	for i, record := range records {
		if err := e.apply(record); err != nil {
			return nil, fmt.Errorf("metadata record %d at index %d cannot be applied: %w", i, index, err)
		}
	}
	e.flush()
	return &next, nil
}

func (r ClusterRecord) applyTo(im *Image) error {
	if im.clusterID != "" && im.clusterID != r.ID {
		return fmt.Errorf("it founds cluster %q, but this is cluster %q", r.ID, im.clusterID)
	}
	im.clusterID = r.ID
	return nil
}

func (r BrokerRecord) applyTo(im *Image) error {
	broker := r.Broker
	if old := im.Broker(broker.ID); old != nil && broker.Epoch < old.Epoch {
		return fmt.Errorf("it takes broker %d from epoch %d back to %d", broker.ID, old.Epoch, broker.Epoch)
	}
	broker.Endpoints = slices.Clone(broker.Endpoints)
	broker.Dirs = slices.Clone(broker.Dirs)
	im.brokers = im.brokers.put(broker.ID, &broker)
	im.lastBrokerEpoch = max(im.lastBrokerEpoch, broker.Epoch)
	return nil
}

func (r RemoveBrokerRecord) applyTo(im *Image) error {
	if im.Broker(r.ID) == nil {
		return fmt.Errorf("it removes broker %d, which is not registered", r.ID)
	}
	im.brokers, im.brokerConfigs = im.brokers.remove(r.ID), im.brokerConfigs.remove(r.ID)
	return nil
}

func (r BrokerConfigsRecord) applyTo(im *Image) error {
	if len(r.Configs) == 0 {
		im.brokerConfigs = im.brokerConfigs.remove(r.ID)
	} else {
		im.brokerConfigs = im.brokerConfigs.put(r.ID, &BrokerConfigsRecord{r.ID, maps.Clone(r.Configs)})
	}
	return nil
}

func (r *BrokerConfigsRecord) configs() map[string]string {
	if r == nil {
		return nil
	}
	return r.Configs
}

// Record returns the record that leaves the topic as it is.
func (t *Topic) Record() TopicRecord { return TopicRecord{t.ID, t.Name, t.Configs, t.AutoReplicas} }

func (r TopicRecord) applyTo(im *Image) error {
	// Brokers make directory names from topic names, so none gets into an image unchecked.
	if err := ValidateTopicName(r.Name); err != nil {
		return err
	}
	topic := Topic{ID: r.ID, Name: r.Name}
	switch old := im.TopicByID(r.ID); {
	case old != nil && old.Name == r.Name:
		topic = *old
	case old != nil:
		return fmt.Errorf("it gives topic %q the id of topic %q", r.Name, old.Name)
	case im.TopicByName(r.Name) != nil:
		return fmt.Errorf("it creates topic %q, which exists", r.Name)
	default:
		im.indexName(r.Name, true)
	}
	topic.Configs, topic.AutoReplicas = nil, r.AutoReplicas
	if len(r.Configs) > 0 {
		topic.Configs = maps.Clone(r.Configs)
	}
	im.putTopic(&topic)
	return nil
}

func (r RemoveTopicRecord) applyTo(im *Image) error {
	topic := im.TopicByID(r.ID)
	if topic == nil {
		return errors.New("it deletes a topic that does not exist")
	}
	for _, partition := range topic.Partitions() {
		im.load.add(partition.Replicas, -1)
	}
	im.topicsByID = im.topicsByID.remove(string(r.ID[:]))
	im.topicsByName = im.topicsByName.remove(topic.Name)
	im.indexName(topic.Name, false)
	return nil
}

func (r PartitionRecord) applyTo(im *Image) error {
	e := editor{im: im}
	defer e.flush()
	return e.setPartition(&r)
}

func (r ProducerIDsRecord) applyTo(im *Image) error {
	if r.Next < im.nextProducerID {
		return fmt.Errorf("it takes the next producer id from %d back to %d", im.nextProducerID, r.Next)
	}
	im.nextProducerID = r.Next
	return nil
}

func (im *Image) putTopic(topic *Topic) {
	im.topicsByID = im.topicsByID.put(string(topic.ID[:]), topic)
	im.topicsByName = im.topicsByName.put(topic.Name, topic)
}
