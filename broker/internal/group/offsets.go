package group

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

// From these versions of OffsetCommit and TxnOffsetCommit on, clients know the errors of KIP-848. Older ones are
// told of a wrong generation instead.
const (
	firstCommitWithEpochs    = 9
	firstTxnCommitWithEpochs = 6
)

// Offset is a group's position in one partition.
type Offset struct {
	// TopicID tells a topic from an earlier one of its name. It is zero in records that do not have it.
	TopicID     [16]byte
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	// Unstable is set, in place of the rest, for a Query that must wait for an open transaction.
	Unstable bool
}

// commit is an offset with the times that decide when it expires.
type commit struct {
	Offset
	atMs      int64
	expiresMs int64 // noExpiry unless the client chose a retention
	order     int64 // greater for a later record
}

// NoOffset stands for a partition without a commit.
var NoOffset = Offset{Offset: -1, LeaderEpoch: -1}

var unstableOffset = Offset{Offset: -1, LeaderEpoch: -1, Unstable: true}

// TopicPartition names a partition as offset records do.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Position is an offset with the partition that it belongs to.
type Position struct {
	TopicPartition
	Offset
}

// Commit is an OffsetCommit or TxnOffsetCommit whose topics the caller has resolved.
type Commit struct {
	Identity
	Version   int16
	Positions []Position
	// RetentionMs replaces the broker's retention for these offsets. It is nil unless the client chose one.
	RetentionMs *int64
	// Transaction is nil for a plain commit. The driver has checked that the log will accept its producer.
	Transaction *Transaction
}

// isAnonymousTransaction is true of a producer from before KIP-447, which only its own epoch fences.
func (c *Commit) isAnonymousTransaction() bool {
	return c.Transaction != nil && c.Generation < 0 && c.MemberID == "" && c.InstanceID == nil
}

func (c *Commit) knowsEpochs() bool {
	if c.Transaction != nil {
		return c.Version >= firstTxnCommitWithEpochs
	}
	return c.Version >= firstCommitWithEpochs
}

// Commit stores positions in one batch and gives an outcome for each.
func (s *State) Commit(c Commit, reply Reply[[]error]) {
	if err := s.checkCommitter(c); err != nil {
		refuse(s, reply, err)
		return
	}
	outcomes := make([]error, len(c.Positions))
	nowMs, maxBytes := s.now.UnixMilli(), s.env.MaxBatchBytes()
	expiresMs := int64(noExpiry)
	if c.RetentionMs != nil {
		expiresMs = nowMs + min(max(*c.RetentionMs, 0), math.MaxInt64-nowMs)
	}
	var records batch.Builder
	producerID := int64(noTransaction)
	if t := c.Transaction; t != nil {
		producerID = t.ProducerID
		records.Producer = &batch.Producer{ID: t.ProducerID, Epoch: t.ProducerEpoch, Transactional: true}
	}
	commitOf := func(p Position) commit { return commit{Offset: p.Offset, atMs: nowMs, expiresMs: expiresMs} }
	for i, p := range c.Positions {
		if s.tooLong(p.Metadata) {
			outcomes[i] = kerr.OffsetMetadataTooLarge
			continue
		}
		records.Append(nowMs, offsetKey(c.Group, p.TopicPartition), offsetValue(commitOf(p)))
		if records.SizeBytes() > maxBytes {
			refuse(s, reply, kerr.InvalidCommitOffsetSize)
			return
		}
	}
	for i, p := range c.Positions {
		if outcomes[i] == nil {
			g := s.ensureGroup(c.Group)
			if old, ok := g.offsets[p.Topic][p.Partition]; ok && c.Transaction != nil && !old.belongsTo(p.TopicID) {
				s.eraseOffset(g, p.TopicPartition) // later, its tombstone would take this commit too
			}
			s.apply(g, p.TopicPartition, commitOf(p), producerID)
		}
	}
	s.emit(&records)
	answer(s, reply, outcomes, nil)
}

func (s *State) checkCommitter(c Commit) error {
	g := s.groups[c.Group]
	switch {
	case len(c.Group) > maxNameBytes:
		return kerr.InvalidGroupID
	case g != nil && g.consumers != nil:
		return g.consumers.checkCommitter(&c)
	case c.Generation < 0 && (g == nil || g.phase == empty):
		return s.checkLoad(c.Group, 0, 0) // a consumer that assigns partitions itself, or an admin tool
	case g == nil && c.knowsEpochs():
		return kerr.GroupIDNotFound
	case g == nil:
		return kerr.IllegalGeneration
	case c.isAnonymousTransaction():
		return nil
	}
	g, m, err := s.identify(c.Identity)
	if err != nil || c.Transaction != nil {
		return err
	}
	if g.phase == completing {
		return kerr.RebalanceInProgress // it has the new generation but not yet its partitions
	}
	s.touch(g, m)
	return nil
}

// Query says who asks for a group's offsets.
type Query struct {
	Group string
	// MemberID is nil, and MemberEpoch negative, unless a member of a consumer group asks.
	MemberID    *string
	MemberEpoch int32
	// RequireStable withholds the offsets that an open transaction may still replace.
	RequireStable bool
}

// Fetch gives the offset of each partition, or NoOffset.
func (s *State) Fetch(q Query, partitions []TopicPartition, reply Reply[[]Offset]) {
	g := cmp.Or(s.groups[q.Group], &group{})
	if err := g.checkReader(q); err != nil {
		refuse(s, reply, err)
		return
	}
	offsets := make([]Offset, len(partitions))
	for i, tp := range partitions {
		offsets[i] = NoOffset
		if q.RequireStable && g.staged[tp] != nil {
			offsets[i] = unstableOffset
		} else if c, ok := g.offsets[tp.Topic][tp.Partition]; ok && !s.topicDeleted(Position{tp, c.Offset}) {
			offsets[i] = c.Offset
		}
	}
	answer(s, reply, offsets, nil)
}

// FetchAll gives every position of a group, sorted by topic and partition. Each has its topic's id.
func (s *State) FetchAll(q Query, reply Reply[[]Position]) {
	g := cmp.Or(s.groups[q.Group], &group{})
	if err := g.checkReader(q); err != nil {
		refuse(s, reply, err)
		return
	}
	positions := slices.DeleteFunc(g.positions(), s.topicDeleted)
	for i := range positions {
		p := &positions[i]
		if q.RequireStable && g.staged[p.TopicPartition] != nil {
			p.Offset = unstableOffset
		}
		if p.TopicID == [16]byte{} {
			topic, _ := s.env.Topic(p.Topic)
			p.TopicID = topic.ID
		}
	}
	answer(s, reply, positions, nil)
}

// DeleteOffsets removes offsets of topics that no member subscribes to, and gives an outcome for each.
func (s *State) DeleteOffsets(groupID string, partitions []TopicPartition, reply Reply[[]error]) {
	g := s.groups[groupID]
	if g == nil {
		refuse(s, reply, kerr.GroupIDNotFound)
		return
	}
	if g.phase != empty && g.protocolType != consumerProtocolType {
		refuse(s, reply, kerr.NonEmptyGroup)
		return
	}
	subscribed, known := g.subscribedTopics()
	outcomes := make([]error, len(partitions))
	for i, tp := range partitions {
		if !known || subscribed[tp.Topic] {
			outcomes[i] = kerr.GroupSubscribedToTopic
		} else {
			s.eraseOffset(g, tp)
		}
	}
	answer(s, reply, outcomes, nil)
}

// DropDeletedTopics removes the offsets of topics that are gone or have been created anew.
func (s *State) DropDeletedTopics() {
	for _, g := range s.sortedGroups() {
		s.eraseOffsets(g, func(tp TopicPartition, c commit) bool {
			return s.topicDeleted(Position{tp, c.Offset})
		})
	}
}

// eraseOffsets removes all that the group has of each partition with a stale commit, staged or not.
func (s *State) eraseOffsets(g *group, isStale func(TopicPartition, commit) bool) {
	var stale []TopicPartition
	for topic, offsets := range g.offsets {
		for partition, c := range offsets {
			if tp := (TopicPartition{topic, partition}); isStale(tp, c) {
				stale = append(stale, tp)
			}
		}
	}
	for tp, commits := range g.staged {
		if slices.ContainsFunc(commits, func(c staged) bool { return isStale(tp, c.commit) }) {
			stale = append(stale, tp)
		}
	}
	slices.SortFunc(stale, func(a, b TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	for _, tp := range stale {
		s.eraseOffset(g, tp)
	}
}

// topicDeleted hides an offset between its topic's deletion and DropDeletedTopics.
func (s *State) topicDeleted(p Position) bool {
	topic, exists := s.env.Topic(p.Topic)
	return !exists || !p.belongsTo(topic.ID)
}

func (o Offset) belongsTo(topicID [16]byte) bool {
	return o.TopicID == topicID || o.TopicID == [16]byte{}
}

func (s *State) eraseOffset(g *group, tp TopicPartition) {
	if _, ok := g.offsets[tp.Topic][tp.Partition]; ok || g.staged[tp] != nil {
		s.write(offsetKey(g.id, tp), nil)
		g.deleteOffset(tp)
	}
}

func (g *group) setOffset(tp TopicPartition, c commit) {
	if g.offsets[tp.Topic] == nil {
		g.offsets[tp.Topic] = map[int32]commit{}
	}
	g.offsets[tp.Topic][tp.Partition] = c
}

// deleteOffset acts on a tombstone, which supersedes the staged records before it too.
func (g *group) deleteOffset(tp TopicPartition) {
	delete(g.staged, tp)
	delete(g.offsets[tp.Topic], tp.Partition)
	if len(g.offsets[tp.Topic]) == 0 {
		delete(g.offsets, tp.Topic)
	}
}

func (g *group) positions() []Position {
	var positions []Position
	for _, topic := range slices.Sorted(maps.Keys(g.offsets)) {
		offsets := g.offsets[topic]
		for _, partition := range slices.Sorted(maps.Keys(offsets)) {
			positions = append(positions, Position{TopicPartition{topic, partition}, offsets[partition].Offset})
		}
	}
	return positions
}

// tooLong applies offset.metadata.max.bytes, which in Kafka counts UTF-16 code units despite its name.
func (s *State) tooLong(metadata string) bool {
	limit := s.config.MaxOffsetMetadataBytes
	return len(metadata) > maxNameBytes || len(metadata) > limit && len(utf16.Encode([]rune(metadata))) > limit
}

// consumerProtocolType marks the groups whose metadata is a subscription to topics.
const consumerProtocolType = "consumer"

// subscribedTopics reads every subscription that a member has offered. known is false if one is unreadable.
func (g *group) subscribedTopics() (topics map[string]bool, known bool) {
	if g.consumers != nil {
		return g.consumers.subscribedTopics()
	}
	topics = map[string]bool{}
	for _, m := range g.members {
		for _, p := range m.protocols {
			// Every version starts like version 0, so reading it as that also covers future ones.
			asVersion0 := append([]byte{0, 0}, p.Metadata[min(2, len(p.Metadata)):]...)
			var subscription kmsg.ConsumerMemberMetadata
			if subscription.ReadFrom(asVersion0) != nil {
				return nil, false
			}
			for _, topic := range subscription.Topics {
				topics[topic] = true
			}
		}
	}
	return topics, true
}
