package metadata

import (
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Stored form. Integers are zigzag varints; strings and lists are Kafka's compact ones.
//
//	records:  'R' version record... CRC-32C
//	snapshot: 'S' version index lastBrokerEpoch record... CRC-32C
//	record:   type fields...
//
// Any change to it, a new record type included, needs a new formatVersion. Data is marked with the lowest version
// that has all of its record types, so that nodes can be upgraded one at a time.
const (
	firstVersion  = 1
	formatVersion = 2 // added the types from typeACL on

	kindRecords  = 'R'
	kindSnapshot = 'S'

	typeCluster       = 1
	typeBroker        = 2
	typeTopic         = 3
	typeRemoveTopic   = 4
	typePartition     = 5
	typeProducerIDs   = 6
	typeRemoveBroker  = 7
	typeBrokerConfigs = 8
	typeACL           = 9
	typeRemoveACL     = 10
	typeScramUser     = 11
	typeScramBegun    = 12
	typeClientQuota   = 13
	typeLongBroker    = 14 // typeBroker followed by TransactionsReplicas
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// EncodeRecords returns the stored form of one log entry's records.
func EncodeRecords(records []Record) []byte {
	dst := []byte{kindRecords, firstVersion}
	for _, record := range records {
		start := len(dst)
		if dst = record.appendTo(dst); dst[start] >= typeACL {
			dst[1] = formatVersion
		}
	}
	return seal(dst)
}

// EncodeSnapshot returns the stored form of an image. Equal images give equal bytes.
func EncodeSnapshot(im *Image) []byte {
	dst := []byte{kindSnapshot, firstVersion}
	dst = kbin.AppendVarlong(dst, int64(im.index))
	dst = kbin.AppendVarlong(dst, im.lastBrokerEpoch)
	dst = ClusterRecord{im.clusterID}.appendTo(dst)
	dst = ProducerIDsRecord{im.nextProducerID}.appendTo(dst)
	for broker := range im.Brokers() {
		start := len(dst)
		if dst = (BrokerRecord{*broker}).appendTo(dst); dst[start] == typeLongBroker {
			dst[1] = formatVersion
		}
	}
	for configs := range im.brokerConfigs.values() {
		dst = configs.appendTo(dst)
	}
	for topic := range im.Topics() {
		dst = topic.Record().appendTo(dst)
		for index, partition := range topic.Partitions() {
			dst = PartitionRecord{PartitionID{topic.ID, index}, *partition}.appendTo(dst)
		}
	}
	start := len(dst)
	if dst = appendSecurity(dst, im); len(dst) > start {
		dst[1] = formatVersion
	}
	return seal(dst)
}

func seal(data []byte) []byte { return kbin.AppendUint32(data, crc32.Checksum(data, castagnoli)) }

func (r ClusterRecord) appendTo(dst []byte) []byte {
	return kbin.AppendCompactString(append(dst, typeCluster), r.ID)
}

func (r BrokerRecord) appendTo(dst []byte) []byte {
	b, start := r.Broker, len(dst)
	dst = kbin.AppendVarint(append(dst, typeBroker), b.ID)
	dst = kbin.AppendVarlong(dst, b.Epoch)
	dst = kbin.AppendVarlong(dst, b.CleanEpoch)
	dst = kbin.AppendUuid(dst, b.Incarnation)
	dst = kbin.AppendCompactString(dst, b.Rack)
	dst = kbin.AppendVarint(dst, b.Settings.MinISR)
	dst = kbin.AppendBool(dst, b.Settings.UncleanElection)
	dst = kbin.AppendVarint(dst, int32(b.Settings.OffsetsReplicas))
	dst = kbin.AppendBool(dst, b.Fenced)
	dst = kbin.AppendBool(dst, b.ShuttingDown)
	dst = kbin.AppendCompactArrayLen(dst, len(b.Endpoints))
	for _, endpoint := range b.Endpoints {
		dst = kbin.AppendCompactString(dst, endpoint.Listener)
		dst = kbin.AppendCompactString(dst, endpoint.Host)
		dst = kbin.AppendVarint(dst, endpoint.Port)
	}
	dst = kbin.AppendCompactArrayLen(dst, len(b.Dirs))
	for _, dir := range b.Dirs {
		dst = kbin.AppendUuid(dst, dir)
	}
	if b.Settings.TransactionsReplicas != 0 {
		dst[start] = typeLongBroker
		dst = kbin.AppendVarint(dst, int32(b.Settings.TransactionsReplicas))
	}
	return dst
}

func (r RemoveBrokerRecord) appendTo(dst []byte) []byte {
	return kbin.AppendVarint(append(dst, typeRemoveBroker), r.ID)
}

func (r BrokerConfigsRecord) appendTo(dst []byte) []byte {
	return appendConfigs(kbin.AppendVarint(append(dst, typeBrokerConfigs), r.ID), r.Configs)
}

func (r TopicRecord) appendTo(dst []byte) []byte {
	dst = kbin.AppendUuid(append(dst, typeTopic), r.ID)
	dst = kbin.AppendCompactString(dst, r.Name)
	return kbin.AppendBool(appendConfigs(dst, r.Configs), r.AutoReplicas)
}

func appendConfigs(dst []byte, configs map[string]string) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(configs))
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		dst = kbin.AppendCompactString(dst, key)
		dst = kbin.AppendCompactString(dst, configs[key])
	}
	return dst
}

func (r RemoveTopicRecord) appendTo(dst []byte) []byte {
	return kbin.AppendUuid(append(dst, typeRemoveTopic), r.ID)
}

func (r PartitionRecord) appendTo(dst []byte) []byte {
	p := &r.Partition
	dst = kbin.AppendUuid(append(dst, typePartition), r.ID.TopicID)
	for _, n := range [...]int32{r.ID.Index, p.Leader, p.LeaderEpoch, p.PartitionEpoch, p.MinISR} {
		dst = kbin.AppendVarint(dst, n)
	}
	for _, list := range p.lists() {
		dst = kbin.AppendCompactArrayLen(dst, len(*list))
		for _, id := range *list {
			dst = kbin.AppendVarint(dst, id)
		}
	}
	return dst
}

func (r ProducerIDsRecord) appendTo(dst []byte) []byte {
	return kbin.AppendVarlong(append(dst, typeProducerIDs), r.Next)
}
