package follower

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/fetch"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/replication"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

// maxReusedPartitions keeps a request that named every partition from holding on to its memory.
const maxReusedPartitions = 64

// session is the follower's side of a fetch session. A request names only the partitions whose
// position changed.
type session struct {
	id    int32
	epoch int32 // of the next request; 0 starts afresh, and closes the session with this id
	size  int

	// Changes that no request has carried yet.
	moved     []*copying
	forgotten []metadata.PartitionID
}

// restartSession makes the next request name every partition.
func (f *fetcher) restartSession() {
	f.session = session{id: f.session.id}
	for _, c := range f.copies {
		c.inSession = false
		f.revisit(c)
	}
}

// round is what one pass over the pending copies finds.
type round struct {
	now        time.Time
	untilRetry time.Duration
	flushing   bool // a copy in the session awaits a sync, so the leader would send its records again

	// What the throttle still allows, and if that was nothing, for how long.
	allowanceBytes int
	untilAllowed   time.Duration
}

// place brings a copy's part in the session up to date, and reports whether it needs another look without
// the leader saying anything of it.
func (f *fetcher) place(c *copying, r *round) (again bool) {
	at, err := c.FetchPosition(f.leaderID, &c.watch)
	rest := func(d time.Duration) bool {
		f.session.leave(c)
		r.untilRetry = min(r.untilRetry, d)
		return true
	}
	if errors.Is(err, partition.ErrFlushing) {
		if c.flushingSince.IsZero() {
			c.flushingSince = r.now
		}
		left := flushPatience - r.now.Sub(c.flushingSince)
		if left <= 0 {
			return rest(diskPoll)
		}
		r.flushing, r.untilRetry = true, min(r.untilRetry, left)
		return true
	}
	c.flushingSince = time.Time{}
	switch {
	case err != nil:
		f.drop(c)
		return false
	case r.now.Before(c.retryAt):
		return rest(c.retryAt.Sub(r.now))
	}

	maxBytes := f.opts.PartitionMaxBytes
	if c.throttled = c.Throttled(); c.throttled {
		if r.allowanceBytes == 0 {
			return rest(cmp.Or(r.untilAllowed, replication.ThrottleStep))
		}
		maxBytes = min(maxBytes, r.allowanceBytes)
		r.allowanceBytes -= maxBytes
	}
	f.session.move(c, at, maxBytes)
	if at.StartOffset < c.leaderStart {
		r.untilRetry = min(r.untilRetry, diskPoll)
		return true
	}
	return c.throttled
}

// nextRequest returns the request to send, or else how long there is none.
func (f *fetcher) nextRequest(now time.Time) (*kmsg.FetchRequest, time.Duration) {
	r := round{now: now, untilRetry: config.Never}
	r.allowanceBytes, r.untilAllowed = f.opts.Throttle.Allowance(now)
	f.pending = slices.DeleteFunc(f.pending, func(c *copying) bool {
		c.pending = f.place(c, &r)
		return !c.pending
	})
	switch {
	case len(f.copies) == 0:
		f.disconnect()
		f.restartSession()
		return nil, r.untilRetry
	case r.flushing || f.session.size == 0:
		return nil, r.untilRetry
	}

	req := &f.request
	topics := req.Topics[:0]
	if f.named > maxReusedPartitions {
		topics = nil
	}
	*req, f.named = kmsg.FetchRequest{Topics: topics}, len(f.session.moved)
	req.Default()
	req.ReplicaState.ID, req.ReplicaState.Epoch = f.opts.NodeID, f.opts.Image().Broker(f.opts.NodeID).Epoch
	req.MaxWaitMillis = int32(min(f.opts.MaxWait, r.untilRetry).Milliseconds() + 1)
	req.MinBytes, req.MaxBytes = 1, int32(f.opts.ResponseMaxBytes)
	f.session.fill(req)
	return req, 0
}

func (s *session) move(c *copying, to partition.Position, maxBytes int) {
	if !c.inSession {
		s.size++
	} else if c.position == to && c.maxBytes == maxBytes {
		return
	}
	c.inSession, c.position, c.maxBytes = true, to, maxBytes
	s.moved = append(s.moved, c)
}

func (s *session) leave(c *copying) {
	if c.inSession {
		c.inSession = false
		s.size--
		s.forgotten = append(s.forgotten, c.id)
	}
}

// fill puts the changes into a request. A partition may be both forgotten and named: the leader
// forgets first.
func (s *session) fill(req *kmsg.FetchRequest) {
	req.SessionID, req.SessionEpoch = s.id, s.epoch
	for _, id := range s.forgotten {
		req.ForgottenTopics = append(req.ForgottenTopics,
			kmsg.FetchRequestForgottenTopic{TopicID: id.TopicID, Partitions: []int32{id.Index}})
	}
	for _, c := range s.moved {
		if !c.inSession {
			continue
		}
		if n := len(req.Topics); n == 0 || req.Topics[n-1].TopicID != c.id.TopicID {
			req.Topics = slices.Grow(req.Topics, 1)[:n+1]
			req.Topics[n].TopicID, req.Topics[n].Partitions = c.id.TopicID, req.Topics[n].Partitions[:0]
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.PartitionMaxBytes, p.FetchOffset = c.id.Index, int32(c.maxBytes), c.position.Offset
		p.CurrentLeaderEpoch, p.LastFetchedEpoch = c.position.LeaderEpoch, c.position.LastEpoch
		p.LogStartOffset, p.HighWatermark = c.position.StartOffset, c.position.Watermark
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	s.moved, s.forgotten = s.moved[:0], s.forgotten[:0]
}

// receive acts on a reply. An error means that the session is lost.
func (f *fetcher) receive(resp *kmsg.FetchResponse, now time.Time) error {
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			fetched := &topic.Partitions[i]
			c := f.copies[metadata.PartitionID{TopicID: topic.TopicID, Index: fetched.Partition}]
			if c == nil || !c.inSession {
				continue
			}
			f.revisit(c)
			if c.throttled {
				f.opts.Throttle.Spend(len(fetched.RecordBatches))
			}
			if err := f.store(c, fetched, now); err != nil {
				f.fail(c, err, now)
			} else {
				c.backoff = 0
			}
		}
	}
	f.session.id, f.session.epoch = resp.SessionID, fetch.NextEpoch(f.session.epoch)
	if resp.SessionID == 0 { // the leader has no room for one
		f.restartSession()
	}
	return nil
}

func (f *fetcher) store(c *copying, fetched *kmsg.FetchResponseTopicPartition, now time.Time) error {
	if f.opts.Records == nil || fetched.UnknownTags.Len() == 0 {
		return c.store(fetched, now)
	}
	listing := wire.TagTracedRecords.Bytes(&fetched.UnknownTags)
	return f.opts.Records.Copy(c.ID(), listing, f.leaderID, func() error { return c.store(fetched, now) })
}

func (c *copying) store(fetched *kmsg.FetchResponseTopicPartition, now time.Time) error {
	d := fetched.DivergingEpoch
	c.leaderStart = fetched.LogStartOffset
	return c.Receive(c.position, partition.Reply{
		Err: kerr.ErrorForCode(fetched.ErrorCode), Records: fetched.RecordBatches,
		View: partition.View{
			StartOffset: fetched.LogStartOffset, HighWatermark: fetched.HighWatermark,
			Diverged: d.EndOffset >= 0, Divergence: replication.Divergence{Epoch: d.Epoch, EndOffset: d.EndOffset},
		},
	}, now)
}

// fail rests a partition outside the session, where its error would end every fetch at once.
func (f *fetcher) fail(c *copying, err error, now time.Time) {
	f.session.leave(c)
	c.backoff = f.nextBackoff(c.backoff)
	c.retryAt = now.Add(c.backoff)
	if c.backoff >= f.opts.MaxBackoff {
		f.warning.Do(func() {
			f.opts.Logger.Warn("cannot copy a partition", "partition", c.Partition, "leader", f.leaderID, "cause", err)
		})
	}
}
