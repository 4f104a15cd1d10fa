package group

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/batch"
)

func (c *consumer) stage(producerID int64, positions ...Position) *outcome[[]error] {
	commit := Commit{
		Identity: c.Identity, Version: c.version, Positions: positions,
		Transaction: &Transaction{ProducerID: producerID},
	}
	return call(c.rig, func(reply Reply[[]error]) { c.state.Commit(commit, reply) })
}

func (r *rig) mark(producerID int64, commit bool) {
	marker := batch.Marker{ProducerID: producerID, Commit: commit}.Batch(r.now.UnixMilli())
	r.log = append(r.log, marker)
	if err := r.state.Replay(marker); err != nil {
		r.t.Fatalf("marker: %v", err)
	}
}

func (r *rig) fetchStable() Offset {
	return call(r, func(reply Reply[[]Offset]) {
		r.state.Fetch(Query{Group: testGroup, MemberEpoch: -1, RequireStable: true}, []TopicPartition{{"a", 0}}, reply)
	}).ok()[0]
}

func TestNoOpChangesNothing(t *testing.T) {
	r := newRig(t)
	r.consumer("c").commit(r.at("a", 0, 1)).ok()
	r.log = append(r.log, NoOp(time.Time{}))
	r.move()
	equal(t, "offset", r.fetchStable().Offset, 1)
	equal(t, "groups", len(r.state.groups), 1)
}

func TestTheLatestRecordThatIsNotAbortedCounts(t *testing.T) {
	type step func(*consumer)
	plain := func(offset int64) step { return func(c *consumer) { c.commit(c.at("a", 0, offset)).ok() } }
	stage := func(id, offset int64) step { return func(c *consumer) { c.stage(id, c.at("a", 0, offset)).ok() } }
	commit := func(id int64) step { return func(c *consumer) { c.mark(id, true) } }
	abort := func(id int64) step { return func(c *consumer) { c.mark(id, false) } }
	deleteOffset := func(c *consumer) { c.deleteOffsets(TopicPartition{"a", 0}).ok() }
	deleteGroup := func(c *consumer) { c.delete().ok() }
	recreateTopic := func(c *consumer) {
		c.topics["a"] = [16]byte{9}
		c.state.DropDeletedTopics()
		c.flush()
	}
	for name, test := range map[string]struct {
		steps    []step
		want     int64
		unstable bool
	}{
		"open":                   {[]step{plain(1), stage(7, 2)}, 1, true},
		"open without an offset": {[]step{stage(0, 2)}, -1, true},
		"committed":              {[]step{plain(1), stage(7, 2), stage(7, 3), commit(7)}, 3, false},
		"aborted":                {[]step{plain(1), stage(7, 2), abort(7), commit(7)}, 1, false},
		"another's marker":       {[]step{stage(7, 2), commit(8)}, -1, true},
		"a later plain commit":   {[]step{stage(7, 2), plain(1), commit(7)}, 1, false},
		"markers out of order":   {[]step{stage(7, 2), stage(8, 3), commit(8), commit(7)}, 3, false},
		"the later is aborted":   {[]step{stage(7, 2), stage(8, 3), abort(8), commit(7)}, 2, false},
		"offset deleted":         {[]step{stage(7, 2), deleteOffset, commit(7)}, -1, false},
		"group deleted":          {[]step{stage(7, 2), deleteGroup, commit(7)}, -1, false},
		"group deleted and back": {[]step{stage(7, 2), deleteGroup, stage(7, 3), commit(7)}, 3, false},
		"topic deleted":          {[]step{stage(7, 2), recreateTopic}, -1, false},
	} {
		t.Run(name, func(t *testing.T) {
			for moveAfter := range test.steps {
				r := newRig(t)
				for i, step := range test.steps {
					if step(r.consumer("c")); i == moveAfter {
						r.move()
					}
				}
				equal(t, "offset", r.fetch("a", 0).Offset, test.want)
				equal(t, "unstable", r.fetchStable().Unstable, test.unstable)
			}
		})
	}
}

func TestAnOpenTransactionKeepsItsOffsetAndGroupFromExpiring(t *testing.T) {
	r := newRig(t)
	r.config.OffsetsRetention, r.config.ExpiryInterval = time.Minute, time.Second
	r.move()
	c := r.consumer("c")
	c.commit(r.at("a", 0, 1)).ok()
	c.stage(7, r.at("a", 0, 2)).ok()
	r.wait(2 * time.Minute)
	equal(t, "offset", r.fetch("a", 0).Offset, 1)
	r.mark(7, false)
	r.wait(time.Second)
	r.describe().is(kerr.GroupIDNotFound)
}

func TestATransactionIsFencedByTheGenerationThatItNames(t *testing.T) {
	r := newRig(t)
	a, stranger, position := r.consumer("a"), r.consumer("stranger"), r.at("a", 0, 1)
	stranger.Generation = 1
	stranger.stage(7, position).is(kerr.IllegalGeneration)
	stranger.version = firstTxnCommitWithEpochs
	stranger.stage(7, position).is(kerr.GroupIDNotFound)

	a.join()
	r.wait(testDelay)
	stranger.stage(7, position).is(kerr.UnknownMemberID)
	a.Generation++
	a.stage(7, position).is(kerr.IllegalGeneration)
	equal(t, "unstable after refusals", r.fetchStable().Unstable, false)
	a.Generation--
	a.commit(position).is(kerr.RebalanceInProgress)
	a.stage(7, position).ok()
	r.consumer("nameless").stage(8, position).ok()
}
