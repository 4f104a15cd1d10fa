package partition

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

// Ledger is a partition as a coordinator uses it: as its leader, for one epoch, writing with acks=all.
// Once the epoch is over its calls fail with NOT_LEADER_OR_FOLLOWER.
type Ledger struct {
	p           *Partition
	leaderEpoch int32
	clock       func() time.Time
}

// Ledger returns the partition's ledger for its current leader epoch.
func (p *Partition) Ledger(clock func() time.Time) Ledger {
	return Ledger{p: p, leaderEpoch: p.State().LeaderEpoch, clock: clock}
}

// Bounds returns the log's first offset and its end, committed or not.
func (l Ledger) Bounds() (start, end int64) { return l.p.log.StartOffset(), l.p.log.EndOffset() }

// MaxBatchBytes is the topic's max.message.bytes.
func (l Ledger) MaxBatchBytes() int { return l.p.Config().Rules.MaxBytes }

// ReadBatches returns at least one batch, unless offset is the log's end.
func (l Ledger) ReadBatches(offset int64, maxBytes int) (data []byte, err error) {
	records, err := l.p.log.Read(offset, l.p.log.EndOffset(), maxBytes, true)
	if records != nil {
		defer records.Release()
		data = make([]byte, records.Len())
		_, err = records.ReadAt(data, 0)
	}
	if ended := l.p.CheckLeader(l.leaderEpoch); ended != nil {
		return nil, unfenced(ended)
	}
	return data, err
}

// Append writes a batch, whose sequence it does not check, and calls back no AwaitCommit. A transactional
// one must have passed Admit since the last AppendMarker.
func (l Ledger) Append(b batch.Batch) (endOffset int64, err error) {
	at, err := l.p.append(b, AcksAll, l.leaderEpoch, l.clock(), func(Appended) {},
		func() (*producer.Appended, error) { return nil, nil })
	return at.EndOffset, unfenced(err)
}

// BeginVerification is the partition's.
func (l Ledger) BeginVerification(c producer.Claim) (producer.Guard, error) {
	guard, err := l.p.BeginVerification(c, l.leaderEpoch)
	return guard, unfenced(err)
}

// Admit returns why a producer may not write a transactional batch now, if it may not.
func (l Ledger) Admit(producerID int64, epoch int16, guard producer.Guard) error {
	if err := l.p.lockAsLeader(l.leaderEpoch); err != nil {
		return unfenced(err)
	}
	defer l.p.mu.Unlock()
	if err := l.p.checkGuard(guard); err != nil {
		return err
	}
	return l.p.log.Admit(producerID, epoch, guard)
}

// AppendMarker is the partition's, and calls back no AwaitCommit.
func (l Ledger) AppendMarker(m batch.Marker, transactionVersion int8) (endOffset int64, err error) {
	at, err := l.p.AppendMarker(m, transactionVersion, l.leaderEpoch, l.clock())
	return at.EndOffset, unfenced(err)
}

// Witnessed reports whether an Append would be accepted, and committed only once a follower has it. It also does
// once the epoch is over, which that Append then reports.
func (l Ledger) Witnessed() bool {
	if l.p.lockAsLeader(l.leaderEpoch) != nil {
		return true
	}
	defer l.p.mu.Unlock()
	return !l.p.leader.UnderMinISR() && slices.ContainsFunc(l.p.State().Replicas, l.p.leader.Awaits)
}

// AwaitCommit is Await with acks=all.
func (l Ledger) AwaitCommit(endOffset int64, timeout time.Duration, done func(error)) {
	l.p.Await(endOffset, AcksAll, l.leaderEpoch, l.clock(), timeout, done)
}

// unfenced is for a caller whose epoch is the partition's own, so that being behind means being deposed.
func unfenced(err error) error {
	if errors.Is(err, kerr.FencedLeaderEpoch) {
		return kerr.NotLeaderForPartition
	}
	return err
}
