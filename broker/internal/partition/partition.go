// Package partition is one replica: a log, its role, and the requests that wait on it.
//
// A Partition is a struct with a mutex. It has no goroutine, timer or clock; whatever is slow or
// timed it asks of its Host. Every method may be called from any goroutine. Batches are validated
// before the lock, written under it, and waiters are woken after it, so a callback may call back in.
package partition

import (
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/replication"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// AnyEpoch stands for a leader epoch in a request that names none.
const AnyEpoch int32 = -1

// Host does for a partition what it cannot do itself. Its methods run under the partition's lock,
// so they only queue the work.
type Host interface {
	// ProposeISR sends the proposal to the controller, and calls ProposalFailed unless it succeeds.
	ProposeISR(*Partition, replication.Proposal)
	// ScheduleTick asks for one call of Tick soon.
	ScheduleTick(*Partition)
	// ScheduleFlush asks for one call of Flush at once, on a goroutine that may block.
	ScheduleFlush(*Partition)
}

// Options are the same for every partition of a broker.
type Options struct {
	Replication replication.Options
	Host        Host
	Logger      *slog.Logger
}

// Partition is this broker's replica of one partition.
type Partition struct {
	id   log.ID
	opts *Options
	log  *log.Log

	// These are written under mu and also read without it, to turn a request away cheaply.
	config  atomic.Pointer[Config]
	state   atomic.Pointer[metadata.Partition]
	stopped atomic.Pointer[error]

	// Whether the topic's throttled.replicas lists name this replica.
	leaderThrottled, followerThrottled atomic.Bool

	// These two are held across syncs, so no event loop takes them. They come in this order, before mu.
	trimming sync.Mutex // the log's start moves, or its end is cut
	cutting  sync.Mutex // its end is cut, or something relies on it not being

	mu        sync.Mutex
	leader    *replication.Leader // nil unless this replica leads
	watermark int64
	flush     flushState
	ticking   bool // a Tick is scheduled
	inDoubt   bool // what the log last said; readers are woken when that ends

	appendTimeMs int64 // of the last batch with LogAppendTime that it wrote as the leader

	// These two belong to a follower.
	leaderWatermark int64 // as last heard; the greatest offset before that
	interest        int   // for how many more moves of the watermark a consumer is taken to be waiting here

	awaitingLeader waitQueue // for flush.held
	awaitingISR    waitQueue // for the watermark
	awaitingStart  waitQueue // for the low watermark
	watchingEnd    watchList
	watchingCommit watchList
}

// New makes a replica with the given role.
func New(id log.ID, l *log.Log, opts *Options, config *Config, state *metadata.Partition, now time.Time) *Partition {
	p := &Partition{id: id, opts: opts, log: l, watermark: l.HighWatermark(), leaderWatermark: math.MaxInt64}
	p.flush.synced = l.SyncedOffset()
	p.flush.held = p.flush.synced
	p.state.Store(&metadata.Partition{Leader: metadata.NoLeader, LeaderEpoch: -1, PartitionEpoch: -1})
	p.Update(config, state, now)
	return p
}

// ID names the partition.
func (p *Partition) ID() log.ID { return p.id }

// Config returns the topic's settings.
func (p *Partition) Config() *Config { return p.config.Load() }

// State returns the metadata that the partition last acted on.
func (p *Partition) State() *metadata.Partition { return p.state.Load() }

// Update acts on the controller's view of the partition. A leader also needs it when only brokers
// changed, because a follower may have become fit to join the ISR. It waits for a cut under way.
func (p *Partition) Update(config *Config, state *metadata.Partition, now time.Time) {
	var woken wakeups
	defer woken.run()
	p.cutting.Lock()
	defer p.cutting.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped.Load() != nil {
		return
	}

	if p.config.Swap(config) != config {
		p.log.SetConfig(config.Log)
		p.leaderThrottled.Store(config.LeaderThrottled.Includes(p.id.Partition, p.opts.Replication.NodeID))
		p.followerThrottled.Store(config.FollowerThrottled.Includes(p.id.Partition, p.opts.Replication.NodeID))
	}
	old := p.state.Swap(state)
	switch {
	case state.LeaderEpoch == old.LeaderEpoch:
		if p.leader != nil {
			p.leader.Update(state)
		}
	case state.Leader == p.opts.Replication.NodeID:
		// If it led before, as when a reassignment ends, it has cut nothing since, and writes go on waiting.
		p.leader = replication.NewLeader(&p.opts.Replication, state, p.log.EndOffset(), p.flush.held, p.watermark, now)
		p.wakeReaders(&woken)
	default:
		p.endEpoch(kerr.NotLeaderForPartition, &woken)
	}
	if p.leader != nil && p.leader.UnderMinISR() {
		woken.fail(&p.awaitingISR, kerr.NotEnoughReplicasAfterAppend)
	}
	p.settle(now, &woken)
}

// Stop ends the replica for good. Waiting and later requests get the reason, which wraps a Kafka error.
func (p *Partition) Stop(reason error) {
	var woken wakeups
	defer woken.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped.CompareAndSwap(nil, &reason) {
		p.endEpoch(reason, &woken)
	}
}

// Tick lets time pass: requests time out, lagging followers leave the ISR, and old records are synced.
func (p *Partition) Tick(now time.Time) {
	var woken wakeups
	defer woken.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ticking = false
	if p.stopped.Load() != nil {
		return
	}
	if p.leader != nil {
		p.leader.Tick(now)
	}
	p.settle(now, &woken)
	woken.expire(&p.awaitingLeader, now)
	woken.expire(&p.awaitingISR, now)
	woken.expire(&p.awaitingStart, now)
}

// ProposalFailed reports that the controller refused or did not answer a proposal.
func (p *Partition) ProposalFailed(proposal replication.Proposal, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader != nil {
		p.leader.ProposalFailed(proposal, now)
	}
}

// LogEnd returns the epoch of the last batch and the end of the log.
func (p *Partition) LogEnd() (lastEpoch int32, endOffset int64, err error) {
	p.cutting.Lock()
	defer p.cutting.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.LastEpoch(), p.log.EndOffset(), p.stopReason()
}

// Log returns the stored records, for reading at offsets that a View has shown to be there.
func (p *Partition) Log() *log.Log { return p.log }

// CheckLeader returns the error for a request that expects this broker to lead in the given epoch.
// It takes no lock.
func (p *Partition) CheckLeader(leaderEpoch int32) error { return p.check(leaderEpoch, true) }

func (p *Partition) check(leaderEpoch int32, mustLead bool) error {
	if err := p.stopReason(); err != nil {
		return err
	}
	switch state := p.state.Load(); {
	case leaderEpoch >= 0 && leaderEpoch < state.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case leaderEpoch > state.LeaderEpoch:
		return kerr.UnknownLeaderEpoch
	case state.Leader != p.opts.Replication.NodeID && mustLead:
		return kerr.NotLeaderForPartition
	}
	return nil
}

// lockAsLeader takes the lock unless it returns an error.
func (p *Partition) lockAsLeader(leaderEpoch int32) error { return p.lockIn(leaderEpoch, true) }

func (p *Partition) lockIn(leaderEpoch int32, mustLead bool) error {
	if err := p.check(leaderEpoch, mustLead); err != nil {
		return err
	}
	p.mu.Lock()
	err := p.check(leaderEpoch, mustLead)
	if err != nil {
		p.mu.Unlock()
	}
	return err
}

func (p *Partition) stopReason() error {
	if reason := p.stopped.Load(); reason != nil {
		return *reason
	}
	return nil
}

func (p *Partition) endEpoch(reason error, woken *wakeups) {
	p.leader = nil
	woken.fail(&p.awaitingLeader, reason)
	woken.fail(&p.awaitingISR, reason)
	woken.fail(&p.awaitingStart, reason)
	p.wakeReaders(woken)
}

func (p *Partition) wakeReaders(woken *wakeups) {
	woken.take(&p.watchingCommit)
	woken.take(&p.watchingEnd)
}

// settle draws every consequence of a change made under the lock.
func (p *Partition) settle(now time.Time, woken *wakeups) {
	wasInDoubt := p.inDoubt
	if p.inDoubt = p.log.InDoubt(); wasInDoubt && !p.inDoubt {
		woken.take(&p.watchingCommit)
	}
	busy := p.settleFlush(now) || p.inDoubt
	if p.leader != nil {
		p.leader.Hold(p.flush.held)
		if watermark := p.leader.HighWatermark(); watermark > p.watermark {
			p.setWatermark(watermark)
			p.wakeReaders(woken)
		}
		woken.reach(&p.awaitingLeader, p.flush.held)
		woken.reach(&p.awaitingISR, p.watermark)
		if len(p.awaitingStart) > 0 {
			woken.reach(&p.awaitingStart, p.leader.LowWatermark(p.log.StartOffset()))
		}
		if proposal, ok := p.leader.Propose(now); ok {
			p.opts.Host.ProposeISR(p, proposal)
		}
		busy = busy || !p.leader.Idle() || len(p.awaitingLeader)+len(p.awaitingISR)+len(p.awaitingStart) > 0
	}
	if busy && !p.ticking {
		p.ticking = true
		p.opts.Host.ScheduleTick(p)
	}
}

func (p *Partition) setWatermark(watermark int64) {
	p.watermark = watermark
	p.log.SetHighWatermark(watermark)
}

// String is the partition's name as Kafka's tools print it.
func (p *Partition) String() string { return fmt.Sprintf("%s-%d", p.id.Topic, p.id.Partition) }
