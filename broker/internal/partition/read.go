package partition

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/replication"
)

// Reader is a kind of reader, which decides what it may see.
type Reader int8

const (
	// Consumer reads committed records from the leader.
	Consumer Reader = iota
	// Follower reads from the leader, up to the end of its log.
	Follower
	// Inspector reads committed records from any replica, to repair its own copy.
	Inspector
	// RoamingConsumer reads committed records from any replica, as far as that one knows them to be (KIP-392).
	RoamingConsumer
)

// interestMoves is how often a follower's watermark moves without a consumer looking before the follower
// stops asking its leader to report each move at once.
const interestMoves = 64

// Position is where a reader stands.
type Position struct {
	LeaderEpoch int32 // that it takes to be current, or AnyEpoch
	LastEpoch   int32 // of the last batch it has, or -1
	Offset      int64 // of the next record it wants

	// Only a follower gives these. It wants to hear at once of a start or a watermark beyond its own. Unless
	// consumers read from it, it gives the greatest offset as its watermark (KIP-1166).
	StartOffset, Watermark int64
}

// View is the log's extent at one moment.
type View struct {
	LeaderEpoch   int32
	StartOffset   int64
	HighWatermark int64
	// StableOffset is where a reader that wants no open transaction must stop. It is at most HighWatermark.
	StableOffset int64
	// Limit is the offset at which this reader must stop.
	Limit int64
	// WatermarkCurrent is false while a new leader's watermark may be below its predecessor's.
	WatermarkCurrent bool
	// Diverged is set if the reader's log is not a prefix of this one; it gets Divergence and no records.
	Diverged   bool
	Divergence replication.Divergence
}

// Bounds returns what a reader may see of the leader's log.
func (p *Partition) Bounds(reader Reader, leaderEpoch int32) (View, error) {
	if err := p.lockFor(reader, leaderEpoch); err != nil {
		return View{}, err
	}
	defer p.mu.Unlock()
	return p.view(reader), nil
}

// Look checks a reader's position and returns what it may see. It arms the watch, if there is one,
// under the same lock, so no change after the view is missed. Beside OFFSET_OUT_OF_RANGE a follower gets a
// view whose Divergence is the log's start and the epoch that ends there.
func (p *Partition) Look(reader Reader, at Position, watch *Watch) (View, error) {
	if err := p.lockFor(reader, at.LeaderEpoch); err != nil {
		return View{}, err
	}
	defer p.mu.Unlock()
	view := p.view(reader)
	// What a follower holds beyond its watermark may yet be cut, so it cannot judge a reader there.
	if at.Offset >= view.StartOffset && (p.leader != nil || at.Offset <= p.watermark) {
		if reader != Follower && at.LastEpoch > view.LeaderEpoch {
			return View{}, kerr.OffsetOutOfRange
		}
		if view.Divergence, view.Diverged = replication.Diverges(p.log, at.LastEpoch, at.Offset); view.Diverged {
			return view, nil
		}
	}
	switch {
	case at.Offset >= view.StartOffset && at.Offset <= p.log.EndOffset():
	case reader == Follower:
		epoch := p.log.EpochAt(view.StartOffset - 1)
		view.Diverged, view.Divergence = true, replication.Divergence{Epoch: epoch, EndOffset: view.StartOffset}
		return view, kerr.OffsetOutOfRange
	default:
		return View{}, kerr.OffsetOutOfRange
	}
	if reader == RoamingConsumer && p.leader == nil {
		p.interest = interestMoves
	}
	switch {
	case watch == nil:
	case reader == Follower:
		p.watchingEnd.add(watch)
	default:
		p.watchingCommit.add(watch)
	}
	return view, nil
}

// Fetched takes a follower's fetch as word that it holds everything before its position. A position
// that Look would refuse or find diverged counts for nothing.
func (p *Partition) Fetched(brokerID int32, brokerEpoch int64, at Position, now time.Time) error {
	if err := p.lockAsLeader(at.LeaderEpoch); err != nil {
		return err
	}
	var woken wakeups
	defer woken.run()
	defer p.mu.Unlock()
	switch assigned := slices.Contains(p.state.Load().Replicas, brokerID); {
	case at.LeaderEpoch < 0 && assigned:
		return kerr.FencedLeaderEpoch // without an epoch it could be a fetch meant for any earlier leader
	case at.LeaderEpoch < 0:
		return kerr.NotLeaderForPartition
	case !assigned:
		return kerr.UnknownLeaderEpoch // it may have heard of a reassignment before this broker has
	}
	if _, diverged := replication.Diverges(p.log, at.LastEpoch, at.Offset); diverged || !p.inRange(at.Offset) {
		return nil
	}
	if !p.leader.Fetched(brokerID, brokerEpoch, at.Offset, now) {
		return kerr.NotLeaderForPartition
	}
	p.leader.Starts(brokerID, at.StartOffset)
	p.settle(now, &woken)
	return nil
}

// EpochEnd answers OffsetForLeaderEpoch: the greatest epoch at most the given one, and where it ends.
// Both are -1 for an epoch that has not begun.
func (p *Partition) EpochEnd(leaderEpoch, epoch int32) (found int32, endOffset int64, err error) {
	if err := p.lockAsLeader(leaderEpoch); err != nil {
		return -1, -1, err
	}
	defer p.mu.Unlock()
	switch current := p.state.Load().LeaderEpoch; {
	case epoch == -1 || epoch > current:
		return -1, -1, nil
	case epoch == current:
		return epoch, p.log.EndOffset(), nil
	}
	found, endOffset = p.log.EpochEnd(epoch)
	if start := p.log.StartOffset(); found < 0 || endOffset <= start {
		return epoch, max(endOffset, start), nil
	}
	return found, endOffset, nil
}

// Nearest returns the in-sync follower that should serve a consumer at offset, among those that near accepts.
// There is none unless this replica leads. near runs under the partition's lock.
func (p *Partition) Nearest(offset int64, near func(brokerID int32) bool) (brokerID int32, ok bool) {
	if p.lockAsLeader(AnyEpoch) != nil {
		return 0, false
	}
	defer p.mu.Unlock()
	return p.leader.Furthest(offset, near)
}

func (p *Partition) lockFor(reader Reader, leaderEpoch int32) error {
	if reader == Inspector {
		leaderEpoch = AnyEpoch
	}
	return p.lockIn(leaderEpoch, reader == Consumer || reader == Follower)
}

func (p *Partition) view(reader Reader) View {
	view := View{
		LeaderEpoch:      p.state.Load().LeaderEpoch,
		StartOffset:      p.log.StartOffset(),
		HighWatermark:    p.watermark,
		StableOffset:     p.log.StableOffset(p.watermark),
		Limit:            p.watermark,
		WatermarkCurrent: p.leader == nil || p.leader.WatermarkCurrent(),
	}
	if reader == Follower {
		view.Limit = p.log.EndOffset()
	}
	return view
}

func (p *Partition) inRange(offset int64) bool {
	return offset >= p.log.StartOffset() && offset <= p.log.EndOffset()
}
