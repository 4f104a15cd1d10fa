package group

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

// Replay applies one batch of the log; after Resume, only a marker. Records of unknown types are skipped, as
// Kafka skips them. After an error the State is unusable.
func (s *State) Replay(b batch.Batch) error {
	if b.IsControl() {
		if marker, ok := b.Marker(); ok {
			s.complete(marker)
		}
		return nil
	}
	producerID := int64(noTransaction)
	if b.IsTransactional() {
		producerID = b.ProducerID()
	}
	for record, err := range b.Records() {
		if err != nil {
			return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
		}
		if err := s.replayRecord(record, producerID); err != nil {
			return fmt.Errorf("the record at offset %d: %w", record.Offset, err)
		}
	}
	return nil
}

func (s *State) replayRecord(record batch.Record, producerID int64) error {
	key, value := record.Key, record.Value
	if len(key) < 2 {
		return errors.New("its key has no type")
	}
	switch binary.BigEndian.Uint16(key) {
	case legacyOffsetRecord, offsetRecord:
		return s.replayOffset(key, value, producerID)
	case groupRecord:
		return s.replayGroup(key, value)
	case epochRecord, profileRecord, targetEpochRecord, targetRecord, holdingRecord, regexRecord:
		return s.replayConsumers(record)
	}
	return nil
}

func (s *State) replayOffset(rawKey, rawValue []byte, producerID int64) error {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(rawKey); err != nil {
		return fmt.Errorf("its key is damaged: %w", err)
	}
	tp := TopicPartition{key.Topic, key.Partition}
	if rawValue == nil {
		if g := s.groups[key.Group]; g != nil {
			g.deleteOffset(tp)
		}
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := decodeValue(rawValue, maxValueVersion, value.ReadFrom); err != nil {
		return err
	}
	if value.Version < 3 {
		value.LeaderEpoch = NoOffset.LeaderEpoch // kmsg leaves the missing field zero
	}
	c := commit{
		Offset: Offset{
			TopicID: value.TopicID, Offset: value.Offset, LeaderEpoch: value.LeaderEpoch, Metadata: value.Metadata,
		},
		atMs: value.CommitTimestamp, expiresMs: chosenExpiry(&value),
	}
	s.apply(s.ensureGroup(key.Group), tp, c, producerID)
	return nil
}

func chosenExpiry(value *kmsg.OffsetCommitValue) int64 {
	expiresMs := int64(noExpiry)
	if value.Version == 1 {
		expiresMs = value.ExpireTimestamp
	}
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == expiryTag && len(field) == 8 {
			expiresMs = int64(binary.BigEndian.Uint64(field))
		}
	})
	return expiresMs
}

// replayGroup only keeps the record; members are made from the last one, in Resume.
func (s *State) replayGroup(rawKey, rawValue []byte) error {
	var key kmsg.GroupMetadataKey
	if err := key.ReadFrom(rawKey); err != nil {
		return fmt.Errorf("its key is damaged: %w", err)
	}
	g := s.ensureGroup(key.Group)
	if rawValue == nil {
		g.stored, g.logged = nil, g.hasOffsets()
		s.forgetIfUnused(g)
		return nil
	}
	var value kmsg.GroupMetadataValue
	if err := decodeValue(bytes.Clone(rawValue), maxValueVersion, value.ReadFrom); err != nil {
		return err
	}
	g.stored, g.logged = &value, true
	return checkMembers(&value)
}

func decodeValue(raw []byte, maxVersion uint16, read func([]byte) error) error {
	if len(raw) >= 2 {
		if version := binary.BigEndian.Uint16(raw); version > maxVersion {
			return fmt.Errorf("its value has version %d and this release reads up to %d; run the newer "+
				"release that wrote it", version, maxVersion)
		}
	}
	if err := read(raw); err != nil {
		return fmt.Errorf("its value is damaged: %w", err)
	}
	return nil
}

// checkMembers refuses a record that would break a group's invariants.
func checkMembers(value *kmsg.GroupMetadataValue) error {
	ids, instances := map[string]bool{}, map[string]bool{}
	for _, m := range value.Members {
		if value.Protocol == nil {
			return errors.New("its group has members but no protocol")
		}
		if m.MemberID == "" || ids[m.MemberID] || m.InstanceID != nil && instances[*m.InstanceID] {
			return fmt.Errorf("member %q has no id of its own", m.MemberID)
		}
		ids[m.MemberID] = true
		if m.InstanceID != nil {
			instances[*m.InstanceID] = true
		}
	}
	return nil
}

// restoreMembers puts the group back in its stored generation, so that members carry on as they were.
func (s *State) restoreMembers(g *group) {
	if g.stored == nil {
		return
	}
	g.protocolType, g.generation = g.stored.ProtocolType, g.stored.Generation
	for _, stored := range g.stored.Members {
		g.phase, g.protocol = stable, *g.stored.Protocol
		m := &member{
			id: stored.MemberID, instanceID: stored.InstanceID, assignment: stored.Assignment,
			client: Client{ID: stored.ClientID, Host: stored.ClientHost},
		}
		m.setTimeouts(stored.SessionTimeoutMillis, stored.RebalanceTimeoutMillis)
		s.add(g, m)
		s.setProtocols(g, m, []kmsg.JoinGroupRequestProtocol{{Name: g.protocol, Metadata: stored.Subscription}})
		if g.stored.Leader != nil && *g.stored.Leader == m.id {
			g.leader = m
		}
		s.touch(g, m)
	}
}
