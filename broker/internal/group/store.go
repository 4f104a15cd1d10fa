package group

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

// A record's key starts with its type, and its value with its version.
const (
	legacyOffsetRecord = 0
	offsetRecord       = 1
	groupRecord        = 2

	offsetValueVersion = 4 // the first with a topic id
	groupValueVersion  = 3 // what Kafka writes; 4 adds only tagged fields
	maxValueVersion    = 4

	// expiryTag is Klamm's own field of an offset's value, for the expiry that a client chose. Kafka falls
	// back to version 1 for that, which has no room for the topic id.
	expiryTag = 10_000

	// maxFramingBytes bounds what a batch adds to a record's key and value.
	maxFramingBytes = 32
)

func offsetKey(groupID string, tp TopicPartition) []byte {
	key := kmsg.OffsetCommitKey{Version: offsetRecord, Group: groupID, Topic: tp.Topic, Partition: tp.Partition}
	return key.AppendTo(nil)
}

// NoOp returns a batch that changes nothing: it deletes an offset that cannot exist.
func NoOp(now time.Time) batch.Batch {
	var b batch.Builder
	b.Append(now.UnixMilli(), offsetKey("", TopicPartition{Partition: -1}), nil)
	return b.Finish()
}

func offsetValue(c commit) []byte {
	value := kmsg.OffsetCommitValue{
		Version: offsetValueVersion, Offset: c.Offset.Offset, LeaderEpoch: c.LeaderEpoch, Metadata: c.Metadata,
		CommitTimestamp: c.atMs, TopicID: c.TopicID,
	}
	if c.expiresMs != noExpiry {
		value.UnknownTags.Set(expiryTag, binary.BigEndian.AppendUint64(nil, uint64(c.expiresMs)))
	}
	return value.AppendTo(nil)
}

func groupKey(groupID string) []byte {
	key := kmsg.GroupMetadataKey{Version: groupRecord, Group: groupID}
	return key.AppendTo(nil)
}

func (g *group) record() kmsg.GroupMetadataValue {
	value := kmsg.GroupMetadataValue{ProtocolType: g.protocolType, Generation: g.generation}
	if g.leader != nil {
		value.Protocol, value.Leader = new(g.protocol), new(g.leader.id)
	}
	for _, m := range g.members {
		value.Members = append(value.Members, m.record(g.protocol))
	}
	return value
}

func (m *member) record(protocol string) kmsg.GroupMetadataValueMember {
	return kmsg.GroupMetadataValueMember{
		MemberID: m.id, InstanceID: m.instanceID, ClientID: m.client.ID, ClientHost: m.client.Host,
		RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
		SessionTimeoutMillis:   int32(m.sessionTimeout.Milliseconds()),
		Subscription:           m.metadata(protocol), Assignment: m.assignment,
	}
}

// store writes the group's record, unless it is too large for the log.
func (s *State) store(g *group, value kmsg.GroupMetadataValue) bool {
	value.Version, value.CurrentStateTimestamp = groupValueVersion, s.now.UnixMilli()
	var records batch.Builder
	records.Append(s.now.UnixMilli(), groupKey(g.id), value.AppendTo(nil))
	if records.SizeBytes() > s.env.MaxBatchBytes() {
		return false
	}
	s.emit(&records)
	g.stored, g.logged = &value, true
	return true
}

// storeEmpty records that the last member has gone. If even that is too large, no record of the group's
// members ever fitted either, so there is nothing to overwrite.
func (s *State) storeEmpty(g *group) {
	s.store(g, g.record())
	s.forgetIfUnused(g)
}

// storeSuccessor rewrites the stored generation with a static member's new id. It does so during a
// rebalance too: a coordinator that started from the old id would fence the only live instance.
func (s *State) storeSuccessor(g *group, successor *member, offered []kmsg.JoinGroupRequestProtocol) bool {
	if g.stored == nil {
		return true
	}
	value := *g.stored
	i := slices.IndexFunc(value.Members, func(m kmsg.GroupMetadataValueMember) bool {
		return m.InstanceID != nil && *m.InstanceID == *successor.instanceID
	})
	if i < 0 {
		return true
	}
	old, replacement := value.Members[i], successor.record(*value.Protocol)
	replacement.Subscription, replacement.Assignment = old.Subscription, old.Assignment
	for _, p := range offered {
		// During a rebalance the old subscription stays, so that the next coordinator sees the change.
		if g.phase == stable && p.Name == *value.Protocol {
			replacement.Subscription = p.Metadata
		}
	}
	if value.Leader != nil && *value.Leader == old.MemberID {
		value.Leader = new(successor.id)
	}
	value.Members = slices.Clone(value.Members)
	value.Members[i] = replacement
	return s.store(g, value)
}

// write adds a record, with a nil value a tombstone, to the step's batch. It starts another when that is full, so
// the log must make sense if it ends after any such record.
func (s *State) write(key, value []byte) {
	if s.records.SizeBytes()+len(key)+len(value)+maxFramingBytes > s.env.MaxBatchBytes() {
		s.emit(&s.records)
	}
	s.records.Append(s.now.UnixMilli(), key, value)
}

// emit queues a batch behind all that has been written.
func (s *State) emit(records *batch.Builder) {
	for _, b := range []*batch.Builder{&s.records, records} {
		if b.Count() > 0 {
			s.batches = append(s.batches, b.Finish())
		}
	}
}
