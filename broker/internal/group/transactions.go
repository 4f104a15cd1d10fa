package group

import (
	"slices"

	"github.com/klamm-mq/klamm/shared/batch"
)

// Transaction names the producer whose transaction a commit belongs to.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
}

// staged is a commit that waits for the marker of its transaction.
type staged struct {
	commit
	producerID int64
}

// stagedKey says where a transaction has staged a commit.
type stagedKey struct {
	group *group
	TopicPartition
}

// noTransaction stands for the producer of a plain commit.
const noTransaction = -1

// apply takes in an offset's record, written just now or replayed.
func (s *State) apply(g *group, tp TopicPartition, c commit, producerID int64) {
	s.commitCount++
	c.order, g.logged = s.commitCount, true
	if producerID == noTransaction {
		g.setOffset(tp, c)
		return
	}
	g.unstage(tp, producerID)
	if g.staged == nil {
		g.staged = map[TopicPartition][]staged{}
	}
	g.staged[tp] = append(g.staged[tp], staged{c, producerID})
	if s.transactions[producerID] == nil {
		s.transactions[producerID] = map[stagedKey]struct{}{}
	}
	s.transactions[producerID][stagedKey{g, tp}] = struct{}{}
}

// complete acts on a marker. Of two commits to one partition, the one whose record is later in the log counts,
// whichever marker came last: that is also the record that compaction keeps.
func (s *State) complete(marker batch.Marker) {
	for key := range s.transactions[marker.ProducerID] {
		g, tp := key.group, key.TopicPartition
		c, ok := g.unstage(tp, marker.ProducerID)
		if ok && marker.Commit && c.order > g.offsets[tp.Topic][tp.Partition].order {
			g.setOffset(tp, c)
		}
	}
	delete(s.transactions, marker.ProducerID)
}

// unstage takes out what a producer has staged for a partition, if anything is left of it.
func (g *group) unstage(tp TopicPartition, producerID int64) (commit, bool) {
	all := g.staged[tp]
	i := slices.IndexFunc(all, func(c staged) bool { return c.producerID == producerID })
	if i < 0 {
		return commit{}, false
	}
	c := all[i].commit
	if g.staged[tp] = slices.Delete(all, i, i+1); len(all) == 1 {
		delete(g.staged, tp)
	}
	return c, true
}

// hasOffsets counts staged ones too.
func (g *group) hasOffsets() bool { return len(g.offsets) > 0 || len(g.staged) > 0 }
