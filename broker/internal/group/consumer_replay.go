package group

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
	"github.com/klamm-mq/klamm/shared/batch"
)

// replayedGroup is the latest records of a consumer group. Compaction leaves them in any order, so the group is
// made only when all have been read.
type replayedGroup map[replayedKey]*replayedValue

type replayedKey struct {
	recordType int16
	name       string // a member's id or an expression
}

// replayedValue has the fields of every type.
type replayedValue struct {
	atMs    int64
	epoch   int32
	tagged  int64
	profile profile
	target  []assign.Partition
	holding holding
	topics  []string
}

func (s *State) replayConsumers(record batch.Record) error {
	r := kbin.Reader{Src: record.Key}
	key := replayedKey{recordType: r.Int16()}
	groupID := r.String()
	if key.recordType != epochRecord && key.recordType != targetEpochRecord {
		key.name = r.String()
	}
	if err := r.Complete(); err != nil {
		return fmt.Errorf("its key is damaged: %w", err)
	}
	if record.Value == nil {
		if delete(s.replayed[groupID], key); len(s.replayed[groupID]) == 0 {
			delete(s.replayed, groupID)
		}
		return nil
	}
	value := &replayedValue{atMs: record.Timestamp}
	if s.replayed[groupID] == nil {
		s.replayed[groupID] = replayedGroup{}
	}
	s.replayed[groupID][key] = value
	return decodeValue(record.Value, consumerValueVersion, func(raw []byte) error {
		return value.read(key.recordType, raw)
	})
}

func (v *replayedValue) read(recordType int16, raw []byte) (err error) {
	r := &kbin.Reader{Src: raw}
	r.Int16()
	switch recordType {
	case epochRecord, targetEpochRecord:
		v.epoch = r.Int32()
		v.tagged = readTags(r).Int64()
	case profileRecord:
		v.profile, err = readProfile(r)
	case targetRecord:
		v.target = readTopics(r, 0).sorted()
		readTags(r)
	case holdingRecord:
		h := &v.holding
		h.epoch, h.previousEpoch, h.progress = r.Int32(), r.Int32(), progress(r.Int8())
		h.assigned, h.revoking = readTopics(r, h.epoch), readTopics(r, h.epoch)
		if readTags(r); h.progress < settled || h.progress > unreleased {
			err = fmt.Errorf("the member's state is %d", h.progress)
		}
	case regexRecord:
		v.topics = readNames(r)
		r.Span(16) // when it was matched; a new coordinator matches again
		readTags(r)
	}
	return errors.Join(err, r.Complete())
}

// readTags returns the tagged field 0, which is empty if absent.
func readTags(r *kbin.Reader) *kbin.Reader {
	field := new(kbin.Reader)
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		if tag, data := r.Uvarint(), r.Span(int(r.Uvarint())); tag == 0 {
			field.Src = data
		}
	}
	return field
}

func readNames(r *kbin.Reader) (names []string) {
	for range r.CompactArrayLen() {
		names = append(names, r.CompactString())
	}
	return distinct(names)
}

func readNumbers(r *kbin.Reader) (numbers []int32) {
	for range r.CompactArrayLen() {
		numbers = append(numbers, r.Int32())
	}
	return numbers
}

// readTopics gives the member's epoch to partitions without one of their own.
func readTopics(r *kbin.Reader, memberEpoch int32) partitionEpochs {
	partitions := partitionEpochs{}
	for range r.CompactArrayLen() {
		id, indexes, epochs := r.Uuid(), readNumbers(r), readNumbers(readTags(r))
		for i, p := range appendPartitions(nil, id, indexes) {
			if partitions[p] = memberEpoch; i < len(epochs) {
				partitions[p] = epochs[i]
			}
		}
	}
	return partitions
}

func readProfile(r *kbin.Reader) (p profile, err error) {
	text := func() string {
		if text := r.CompactNullableString(); text != nil {
			return *text
		}
		return ""
	}
	p.instanceID, p.rackID = r.CompactNullableString(), r.CompactNullableString()
	p.client = Client{ID: r.CompactString(), Host: r.CompactString()}
	p.topics, p.regex, p.rebalanceTimeoutMs, p.assignor = readNames(r), text(), r.Int32(), text()
	classic := readTags(r)
	if classic.Int8() <= 0 {
		return p, nil
	}
	p.sessionTimeoutMs = classic.Int32()
	for range classic.CompactArrayLen() {
		p.protocols = append(p.protocols, kmsg.JoinGroupRequestProtocol{
			Name: classic.CompactString(), Metadata: bytes.Clone(classic.CompactBytes()),
		})
		readTags(classic)
	}
	p.protocols = copyProtocols(p.protocols)
	return p, classic.Complete()
}

// restoreConsumers makes a consumer group from its records, and erases those that are not part of one.
//
// A change too large for one batch may have reached this log only in part. A change of protocol writes the classic
// record's tombstone last and the classic record first, so that one counts if both kinds are there.
func (s *State) restoreConsumers(g *group, records replayedGroup) {
	keys := slices.SortedFunc(maps.Keys(records), compareReplayed)
	if g.stored == nil {
		s.restoreEpochs(g, records)
		for _, key := range keys {
			if key.recordType == profileRecord {
				s.restoreConsumer(g, key.name, records)
			} else if r := g.consumers.regexes[key.name]; r != nil && key.recordType == regexRecord {
				s.setMatches(g.consumers, r, records[key].topics) // its users' records sort before it
			}
		}
	}
	for _, key := range keys {
		switch c := g.consumers; {
		case key.recordType == epochRecord || key.recordType == targetEpochRecord:
			if c == nil {
				s.write(consumerKey(key.recordType, g.id), nil)
			}
		case c != nil && key.recordType == regexRecord && c.regexes[key.name] != nil: // in use
		case c == nil || key.recordType == regexRecord || c.members[key.name] == nil:
			if c != nil && key.recordType == targetRecord {
				s.raiseEpoch(g, Rebalance{Cause: "a member left", Member: key.name}) // to hand out its share
			}
			s.write(consumerKey(key.recordType, g.id, key.name), nil)
		}
	}
}

func compareReplayed(a, b replayedKey) int {
	return cmp.Or(cmp.Compare(a.recordType, b.recordType), cmp.Compare(a.name, b.name))
}

func (s *State) restoreEpochs(g *group, records replayedGroup) {
	c := newConsumerGroup(firstEpoch)
	if v := records[replayedKey{recordType: epochRecord}]; v != nil {
		c.epoch, c.topicsHash, c.changedAt = max(v.epoch, firstEpoch), v.tagged, time.UnixMilli(v.atMs)
	}
	if v := records[replayedKey{recordType: targetEpochRecord}]; v != nil {
		c.targetEpoch, c.assignedAt = min(max(v.epoch, firstEpoch), c.epoch), time.UnixMilli(v.tagged)
	}
	g.consumers, g.logged = c, true
}

func (s *State) restoreConsumer(g *group, id string, records replayedGroup) {
	m := s.addConsumer(g, id)
	s.setProfile(g, m, records[replayedKey{profileRecord, id}].profile)
	if v := records[replayedKey{targetRecord, id}]; v != nil {
		m.target = v.target
	}
	if v := records[replayedKey{holdingRecord, id}]; v != nil {
		g.consumers.hold(m, v.holding)
	}
	s.touchConsumer(g, m)
	s.awaitRevocation(g, m)
}
