package partition

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

// BeginVerification comes before a transactional batch is appended. It returns producer.NoGuard if the
// transaction is open here. Otherwise the caller asks the coordinator whether the partition belongs to the
// transaction, and then appends with the guard.
func (p *Partition) BeginVerification(c producer.Claim, leaderEpoch int32) (producer.Guard, error) {
	if err := p.lockAsLeader(leaderEpoch); err != nil {
		return producer.NoGuard, err
	}
	defer p.mu.Unlock()
	guard, err := p.log.Guard(c, p.state.Load().LeaderEpoch)
	if guard != producer.NoGuard {
		guard.TopicID = p.id.TopicID
	}
	return guard, err
}

// checkGuard refuses a guard from an earlier leadership, since when the log may have been cut, and one from
// a deleted topic of the same name.
func (p *Partition) checkGuard(guard producer.Guard) error {
	if guard != producer.NoGuard && (guard.LeaderEpoch != p.state.Load().LeaderEpoch || guard.TopicID != p.id.TopicID) {
		return fmt.Errorf("the leader of %s changed while the transaction was verified: %w",
			p, kerr.NotLeaderForPartition)
	}
	return nil
}

// AppendMarker ends a producer's transaction, if it has one here, as Append would with acks=all.
func (p *Partition) AppendMarker(
	m batch.Marker, transactionVersion int8, leaderEpoch int32, now time.Time,
) (Appended, error) {
	return p.append(m.Batch(now.UnixMilli()), AcksAll, leaderEpoch, now, func(Appended) {},
		func() (*producer.Appended, error) { return nil, p.log.CheckMarker(m, transactionVersion) })
}

// Producers lists the producers that this replica remembers, whether or not it leads.
func (p *Partition) Producers() ([]producer.Active, error) {
	if err := p.stopReason(); err != nil {
		return nil, err
	}
	return p.log.Producers(), nil
}
