package cleaner

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/shared/batch"
)

// recordsPerPace keeps the work between two calls of Pace to about a tenth of a millisecond.
const recordsPerPace = 128

// errEnough ends a scan early.
var errEnough = errors.New("enough was read")

// pass is the part of a job that one map of keys covers.
type pass struct {
	*Options
	*job
	sieve   sieve
	records int // seen so far
}

// run cleans from a dirty offset on, and returns the offset that it reached.
func (p *pass) run(ctx context.Context, from, mapBytes int64) (end int64, err error) {
	keys, err := newKeyMap(p.Secret, from, p.to, mapBytes)
	if err != nil {
		return 0, err
	}
	defer keys.release()
	if end, err = p.mapKeys(ctx, keys, from); err != nil {
		return 0, err
	}
	runs, err := p.runs(end)
	if err != nil {
		return 0, err
	}
	p.sieve = sieve{
		keys: keys, end: end, isRemembered: p.Log.RemembersBatch, onRecord: func() { p.countRecord(ctx) },
		endsEpoch: p.endsEpoch, isAborted: (&fates{log: p.Log}).isAborted,
		tally: tally{leaderEpoch: noEpoch, unfinished: map[int64]bool{}},
	}
	for _, r := range runs {
		if p.reconfigured() {
			return 0, errReconfigured
		}
		p.sieve.setTime(p.Now(), p.topic.DeleteRetention)
		if err := p.cleanRun(ctx, r); err != nil {
			return 0, err
		}
	}
	p.removedRecords += p.sieve.removedRecords
	return end, p.cleaning.Finish(log.Cleaned{Offset: end, DueMs: p.sieve.lastHorizonMs})
}

// mapKeys fills the map, and returns the first offset that it does not cover. That may lie inside a batch,
// since one batch can have more keys than the map has room for.
func (p *pass) mapKeys(ctx context.Context, keys *keyMap, from int64) (end int64, err error) {
	if end = p.to; from == end {
		return end, nil
	}
	fates := fates{log: p.Log}
	err = p.cleaning.Scan(from, p.to, func(b batch.Batch) error {
		if err := p.pace(ctx, b); err != nil || b.IsControl() {
			return err
		}
		if aborted, err := fates.isAborted(b); err != nil || aborted {
			return err
		}
		for e, err := range b.Entries() {
			if err != nil {
				return unreadable(b, err)
			}
			p.countRecord(ctx)
			if e.Offset >= from && e.Key != nil && !keys.put(e.Key, e.Offset) {
				end = e.Offset
				return errEnough
			}
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return end, err
}

func (p *pass) cleanRun(ctx context.Context, r run) error {
	if !r.merges {
		if changes, err := p.changes(ctx, r); err != nil || !changes {
			return err
		}
	}
	return p.cleaning.Rewrite(r.BaseOffset, r.EndOffset, func(b batch.Batch) (batch.Batch, error) {
		if err := p.pace(ctx, b); err != nil {
			return nil, err
		}
		kept, _, err := p.sieve.sift(b)
		if err != nil {
			return nil, err
		}
		return kept, p.pace(ctx, kept)
	})
}

// changes reads up to the first batch that cleaning would change, so that a segment whose keys are all
// current is not written again.
func (p *pass) changes(ctx context.Context, r run) (bool, error) {
	before := p.sieve.tally
	before.unfinished = maps.Clone(before.unfinished)
	err := p.cleaning.Scan(r.BaseOffset, r.EndOffset, func(b batch.Batch) error {
		if err := p.pace(ctx, b); err != nil {
			return err
		}
		_, changed, err := p.sieve.sift(b)
		if err == nil && changed {
			return errEnough
		}
		return err
	})
	if errors.Is(err, errEnough) {
		p.sieve.tally = before
		return true, nil
	}
	return false, err
}

// endsEpoch picks a batch without which a copy of the log would end its epoch early, and would tell a consumer
// that has read further that the log was truncated.
func (p *pass) endsEpoch(b batch.Batch) bool {
	_, end := p.Log.EpochEnd(b.LeaderEpoch())
	return end == b.LastOffset()+1
}

func (p *pass) pace(ctx context.Context, b batch.Batch) error {
	if p.Pace != nil {
		p.Pace(ctx, len(b))
	}
	return ctx.Err()
}

func (p *pass) countRecord(ctx context.Context) {
	if p.records++; p.records%recordsPerPace == 0 && p.Pace != nil {
		p.Pace(ctx, 0)
	}
}

func unreadable(b batch.Batch, err error) error {
	return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
}
