package group

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

func TestAMemberWhoseExpressionIsBeingMatchedIsHurried(t *testing.T) {
	r := newRig(t)
	m := r.modern("m")
	m.names, m.regex = nil, "a"
	equal(t, "interval before the match", m.beat().ok().Interval, hurriedInterval)
	r.settle(m)
	r.wait(testInterval)
	equal(t, "interval afterwards", m.step().Interval, testInterval)
}

func TestAGroupWhoseAssignorHasDataCannotMoveDuringARebalanceEither(t *testing.T) {
	r := newRig(t)
	c := r.consumer("streams")
	c.join().parked()
	r.wait(testDelay)
	req := c.syncRequest()
	req.GroupAssignment[0].MemberAssignment = (&kmsg.ConsumerMemberAssignment{UserData: []byte("tasks")}).AppendTo(nil)
	c.syncWith(req).ok()
	r.modern("m").beat().is(kerr.GroupIDNotFound)

	c.join().ok()
	r.expect(completing, 1)
	r.modern("m").beat().is(kerr.GroupIDNotFound)
	c.sync().ok()
}

func TestAClassicJoinThatComesToNothingDoesNotShortenRetention(t *testing.T) {
	for want, prepare := range map[error]func(*consumer){
		kerr.MemberIDRequired:          func(c *consumer) { c.version = 9 },
		kerr.InconsistentGroupProtocol: func(c *consumer) { c.protocols = nil },
		kerr.UnknownMemberID:           func(c *consumer) { c.MemberID = "gone" },
	} {
		r := newRig(t)
		r.config.OffsetsRetention, r.config.ExpiryInterval = 5*time.Second, time.Second
		r.move()
		m := r.modern("m")
		r.settle(m)
		m.commit(m.epoch, m.owned[0]).ok()
		r.wait(6 * time.Second)
		m.leave(leaveEpoch).ok()

		c := r.consumer("c")
		prepare(c)
		c.join().is(want)
		r.move()
		r.wait(4 * time.Second)
		equal(t, "offset within its retention", r.fetch("a", 0).Offset, 1)
		r.wait(time.Second)
		equal(t, "records left", len(liveKeys(t, r.log)), 0)
	}
}

func TestEveryPartitionIsReadWhereverTheLogEndsInAStaticMembersRestart(t *testing.T) {
	for cut, whole := 0, false; !whole; cut++ {
		r := newRig(t)
		a, b, next := r.modern("a"), r.modern("b"), r.modern("next")
		a.instanceID, next.instanceID = new("one"), new("one")
		r.settle(a, b)
		a.leave(awayEpoch).ok()
		before := len(r.log)
		next.beat().ok()
		var records []batch.Batch
		for record, err := range r.log[before].Records() {
			equal(t, "error", err, nil)
			records = append(records, batchOf(record.Key, record.Value))
		}
		r.log, whole = append(r.log[:before], records[:cut]...), cut == len(records)
		r.move()

		// The successor never comes back.
		for range 2 * testSession / time.Second {
			b.step()
			r.wait(time.Second)
		}
		if len(b.owned) != 4 {
			t.Errorf("after %d of %d records, only %d of 4 partitions are read", cut, len(records), len(b.owned))
		}
	}
}
