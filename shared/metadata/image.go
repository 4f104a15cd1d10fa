// Package metadata holds the cluster's brokers, topics, partitions, ACLs, users and quotas as an immutable Image, and
// the records that lead from one image to the next. It is not for use outside Klamm.
//
// The package is pure: no I/O, clock, randomness or goroutines, and every iteration has a fixed order.
// Any goroutine may read an image. Nothing reachable from one may be modified, slices and maps
// included, because successive images share whatever did not change.
package metadata

import (
	"iter"
	"slices"
	"strings"
)

// Image is the cluster's metadata as of one index of the quorum's log.
type Image struct {
	index           uint64
	clusterID       string
	lastBrokerEpoch int64
	nextProducerID  int64
	brokers         *tree[int32, *Broker]
	brokerConfigs   *tree[int32, *BrokerConfigsRecord]
	topicsByID      *tree[string, *Topic]
	acls            *aclsByKind
	scramUsers      *tree[string, *ScramUser]
	scramBegun      bool
	quotas          *tree[string, *ClientQuota] // keyed by QuotaEntity.key

	// The rest is derived and never stored.
	topicsByName *tree[string, *Topic]
	collisions   *tree[string, string] // CollisionKey(name) to the names, sorted, between spaces
	load         load

	aclCount, scramUserCount, quotaCount int
}

// Empty returns the image that precedes every record.
func Empty() *Image { return &Image{} }

// Index is the log index given to the latest Apply.
func (im *Image) Index() uint64 { return im.index }

// ClusterID is empty until the cluster is founded.
func (im *Image) ClusterID() string { return im.clusterID }

// NextBrokerEpoch is above the epoch of every registration there has been.
func (im *Image) NextBrokerEpoch() int64 { return im.lastBrokerEpoch + 1 }

// NextProducerID is the lowest producer id that no broker has been given.
func (im *Image) NextProducerID() int64 { return im.nextProducerID }

// Broker returns a registered broker, or nil.
func (im *Image) Broker(id int32) *Broker { return im.brokers.get(id) }

// Brokers yields the registered brokers, fenced or not, in order of id.
func (im *Image) Brokers() iter.Seq[*Broker] { return im.brokers.values() }

// BrokerConfigs returns the settings made at run time for one broker, or for AllBrokers. It is nil when
// there are none.
func (im *Image) BrokerConfigs(id int32) map[string]string { return im.brokerConfigs.get(id).configs() }

// TopicByName returns a topic, or nil.
func (im *Image) TopicByName(name string) *Topic { return im.topicsByName.get(name) }

// TopicByID returns a topic, or nil.
func (im *Image) TopicByID(id [16]byte) *Topic { return im.topicsByID.get(string(id[:])) }

// Topics yields the topics in order of name.
func (im *Image) Topics() iter.Seq[*Topic] { return im.topicsByName.values() }

// Partition returns a partition, or nil.
func (im *Image) Partition(id PartitionID) *Partition {
	if topic := im.TopicByID(id.TopicID); topic != nil {
		return topic.Partition(id.Index)
	}
	return nil
}

// CollidingTopic names a topic with the same CollisionKey as name. It is empty when there is none.
func (im *Image) CollidingTopic(name string) string {
	first, _, _ := strings.Cut(im.collisions.get(CollisionKey(name)), " ")
	return first
}

// indexName adds a topic's name to collisions, or takes it out.
func (im *Image) indexName(name string, exists bool) {
	key := CollisionKey(name)
	names := slices.DeleteFunc(strings.Fields(im.collisions.get(key)), func(other string) bool { return other == name })
	if exists {
		names = append(names, name)
	}
	if slices.Sort(names); len(names) == 0 {
		im.collisions = im.collisions.remove(key)
	} else {
		im.collisions = im.collisions.put(key, strings.Join(names, " "))
	}
}

// CollisionKey takes '.' and '_' as the same character, as metric names do. As in Kafka, only topics that
// were created by one request can share a key.
func CollisionKey(name string) string { return strings.ReplaceAll(name, ".", "_") }
