package group

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
)

// The types of Kafka's records for the consumer protocol, which kmsg lacks. Their values are at version 0, in the
// flexible encoding.
const (
	epochRecord       = 3
	profileRecord     = 5
	targetEpochRecord = 6
	targetRecord      = 7
	holdingRecord     = 8
	regexRecord       = 16

	consumerValueVersion = 0
)

// Upper bounds on the parts of a holding's value. A topic may be both among the assigned and the revoking.
const (
	holdingFixedBytes     = 32
	holdingTopicBytes     = 2 * 36
	holdingPartitionBytes = 8
)

// consumerKey takes the group's id, and a member's id or an expression where the type has one.
func consumerKey(recordType int16, names ...string) []byte {
	key := kbin.AppendInt16(nil, recordType)
	for _, name := range names {
		key = kbin.AppendString(key, name)
	}
	return key
}

func newValue() []byte { return kbin.AppendInt16(nil, consumerValueVersion) }

// appendTags ends a structure. None of these has another tagged field than number 0, which nil leaves out.
func appendTags(dst, field []byte) []byte {
	if field == nil {
		return append(dst, 0)
	}
	return append(kbin.AppendUvarint(append(dst, 1, 0), uint32(len(field))), field...)
}

func appendNames(dst []byte, names []string) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(names))
	for _, name := range names {
		dst = kbin.AppendCompactString(dst, name)
	}
	return dst
}

func appendNumbers(dst []byte, numbers []int32) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(numbers))
	for _, n := range numbers {
		dst = kbin.AppendInt32(dst, n)
	}
	return dst
}

// appendTopics tags each topic with its partitions' epochs, unless epochs is nil.
func appendTopics(dst []byte, sorted []assign.Partition, epochs partitionEpochs) []byte {
	var topics []byte
	count := 0
	for id, indexes := range byTopic(sorted) {
		topics = appendNumbers(append(topics, id[:]...), indexes)
		var field []byte
		if epochs != nil {
			field = kbin.AppendCompactArrayLen(nil, len(indexes))
			for _, index := range indexes {
				field = kbin.AppendInt32(field, epochs[assign.Partition{Topic: id, Index: index}])
			}
		}
		topics = appendTags(topics, field)
		count++
	}
	return append(kbin.AppendCompactArrayLen(dst, count), topics...)
}

// epochValue serves the group's epoch, with its topics' hash, and the target's, with its time.
func epochValue(epoch int32, tagged int64) []byte {
	return appendTags(kbin.AppendInt32(newValue(), epoch), kbin.AppendInt64(nil, tagged))
}

func profileValue(p *profile) []byte {
	value := kbin.AppendCompactNullableString(newValue(), p.instanceID)
	value = kbin.AppendCompactNullableString(value, p.rackID)
	value = kbin.AppendCompactString(kbin.AppendCompactString(value, p.client.ID), p.client.Host)
	value = kbin.AppendCompactString(appendNames(value, p.topics), p.regex)
	value = kbin.AppendInt32(value, p.rebalanceTimeoutMs)
	var assignor *string
	if p.assignor != "" {
		assignor = &p.assignor
	}
	value = kbin.AppendCompactNullableString(value, assignor)
	if !p.isClassic() {
		return appendTags(value, []byte{0}) // a null structure, since the field's default is an empty one
	}
	classic := kbin.AppendCompactArrayLen(kbin.AppendInt32([]byte{1}, p.sessionTimeoutMs), len(p.protocols))
	for _, protocol := range p.protocols {
		classic = kbin.AppendCompactBytes(kbin.AppendCompactString(classic, protocol.Name), protocol.Metadata)
		classic = appendTags(classic, nil)
	}
	return appendTags(value, appendTags(classic, nil))
}

func targetValue(target []assign.Partition) []byte {
	return appendTags(appendTopics(newValue(), target, nil), nil)
}

func holdingValue(h *holding) []byte {
	value := kbin.AppendInt32(kbin.AppendInt32(newValue(), h.epoch), h.previousEpoch)
	value = appendTopics(kbin.AppendInt8(value, int8(h.progress)), h.assigned.sorted(), h.assigned)
	return appendTags(appendTopics(value, h.revoking.sorted(), h.revoking), nil)
}

func regexValue(topics []string, version, atMs int64) []byte {
	return appendTags(kbin.AppendInt64(kbin.AppendInt64(appendNames(newValue(), topics), version), atMs), nil)
}

func (s *State) eraseMember(groupID, memberID string) {
	for _, recordType := range []int16{holdingRecord, targetRecord, profileRecord} {
		s.write(consumerKey(recordType, groupID, memberID), nil)
	}
}

// eraseEpochs removes the last records of a consumer group.
func (s *State) eraseEpochs(groupID string) {
	s.write(consumerKey(targetEpochRecord, groupID), nil)
	s.write(consumerKey(epochRecord, groupID), nil)
}
