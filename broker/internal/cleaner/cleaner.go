// Package cleaner compacts logs: it removes each record whose key has a later one, and tombstones that have
// had their time. Every replica cleans its own copy. docs/retention.md describes what operators see.
//
// It starts no goroutine and is given its clock. A Cleaner is for one goroutine at a time.
//
// A pass maps the keys of a dirty range to their last offsets, then rewrites the segments from the log's
// start to the end of that range, oldest first. The log replaces each run of segments atomically, so these
// invariants hold wherever a pass stops:
//   - A record goes only if its transaction was aborted, or for a later record of its key that is below the
//     last stable offset and was not aborted.
//   - A marker goes only after every batch of its transaction, and no sooner than delete.retention.ms after the
//     pass that removed the last.
//   - A tombstone goes only after every earlier record of its key, and no sooner than delete.retention.ms
//     after the pass that removed those.
//   - Below the log's cleaned offset no key occurs twice.
//   - A record that stays keeps its offset, timestamp, key, value and headers.
package cleaner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/config"
)

// A log that could not be cleaned is tried again, since its damage may be repaired or its disk relieved.
const (
	minRetryDelay = 30 * time.Second
	maxRetryDelay = time.Hour
)

var errReconfigured = errors.New("the topic's settings changed")

// Options configure a Cleaner.
type Options struct {
	// Secret keys the hash that stands for a record's key. Clients must not be able to guess it.
	Secret [16]byte
	Now    func() time.Time
	// Pace, unless nil, is told the size of each batch that is read or written, and may wait. Within a large
	// batch it is also called with 0 every so often.
	Pace   func(ctx context.Context, sizeBytes int)
	Logger *slog.Logger
	// Stats, unless nil, is kept up to date.
	Stats *Stats
}

// Stats says how a Cleaner is doing. Any goroutine may read it.
type Stats struct {
	Pending     atomic.Int64 // logs that are due in this round, with the one being cleaned
	Failing     atomic.Int64 // logs whose last attempt failed
	Compactions atomic.Int64
}

// Target is a log of a compacted topic.
type Target struct {
	ID  log.ID
	Log *log.Log
	// Topic returns the topic's present settings.
	Topic func() config.Topic
}

// Targets picks the partitions of compacted topics.
func Targets(partitions []*partition.Partition) []Target {
	var targets []Target
	for _, p := range partitions {
		if p.Config().Compact {
			targets = append(targets, Target{p.ID(), p.Log(), func() config.Topic { return p.Config().Topic }})
		}
	}
	return targets
}

// Cleaner compacts the logs of one broker.
type Cleaner struct {
	options Options
	notes   map[*log.Log]note // of the last round's targets; none is zero
}

// note is what is remembered of a log between rounds.
type note struct {
	// dirtySinceMs is when a round first found a committed record at or after dirtyOffset, or 0.
	dirtyOffset, dirtySinceMs int64

	retryDelay time.Duration
	retryAtMs  int64
}

// New returns a Cleaner, which holds no buffers between rounds.
func New(o Options) *Cleaner {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Stats = cmp.Or(o.Stats, new(Stats))
	return &Cleaner{options: o}
}

// Round cleans every target that is due, the dirtiest first, with at most mapBytes for the map of keys. It
// reports whether it cleaned any. A log that fails is reported and left alone for a while.
func (c *Cleaner) Round(ctx context.Context, targets []Target, mapBytes int64) (worked bool) {
	previous, began := c.notes, c.options.Now()
	c.notes = map[*log.Log]note{}
	var due []*job
	for _, t := range targets {
		c.remember(t.Log, previous[t.Log])
		if j := c.assess(ctx, t); j != nil {
			due = append(due, j)
		}
	}
	slices.SortStableFunc(due, func(a, b *job) int { return cmp.Compare(b.urgency, a.urgency) })
	for i, stale := range due {
		c.options.Stats.Pending.Store(int64(len(due) - i))
		if j := c.assess(ctx, stale.Target); j != nil {
			worked = c.clean(ctx, j, mapBytes) || worked
		}
	}
	c.options.Stats.Pending.Store(0)
	c.options.Stats.Failing.Store(c.countFailing(began))
	return worked
}

// countFailing relies on a round retrying every log whose wait was over when it began.
func (c *Cleaner) countFailing(roundBegan time.Time) (count int64) {
	for _, n := range c.notes {
		if n.retryAtMs > roundBegan.UnixMilli() {
			count++
		}
	}
	return count
}

// assess returns the work that is due on a log, if any.
func (c *Cleaner) assess(ctx context.Context, t Target) *job {
	n, now := c.notes[t.Log], c.options.Now()
	if ctx.Err() != nil || now.UnixMilli() < n.retryAtMs {
		return nil
	}
	j, err := plan(t, &n, now)
	c.remember(t.Log, n)
	if err != nil {
		c.setBack(ctx, t, err)
	}
	return j
}

func (c *Cleaner) clean(ctx context.Context, j *job, mapBytes int64) (done bool) {
	began := c.options.Now()
	passes := 0
	for from := j.from; passes == 0 || from < j.to; passes++ {
		p := pass{Options: &c.options, job: j}
		var err error
		if from, err = p.run(ctx, from, mapBytes); err != nil {
			c.setBack(ctx, j.Target, err)
			return false
		}
	}
	delete(c.notes, j.Log)
	c.options.Stats.Compactions.Add(1)
	c.options.Logger.Info("compacted a partition", "partition", j.ID, "endOffset", j.to,
		"removedRecords", j.removedRecords, "passes", passes, "took", c.options.Now().Sub(began))
	return true
}

func (c *Cleaner) setBack(ctx context.Context, t Target, err error) {
	overtaken := errors.Is(err, log.ErrChanged) || errors.Is(err, errReconfigured)
	if overtaken || ctx.Err() != nil || errors.Is(err, log.ErrClosed) || errors.Is(err, log.ErrOffline) {
		return
	}
	n := c.notes[t.Log]
	n.retryDelay = min(max(2*n.retryDelay, minRetryDelay), maxRetryDelay)
	n.retryAtMs = c.options.Now().Add(n.retryDelay).UnixMilli()
	c.remember(t.Log, n)
	c.options.Logger.Error("cannot compact a partition, so it grows", "partition", t.ID,
		"retryIn", n.retryDelay, "cause", err)
}

func (c *Cleaner) remember(l *log.Log, n note) {
	if n != (note{}) {
		c.notes[l] = n
	}
}
