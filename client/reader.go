package client

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A Reader reads one partition in order, from any position. It belongs to no group and commits nothing.
// Use it from one goroutine at a time; only Close may be called from another.
type Reader struct {
	engine    engine
	logger    *slog.Logger
	topic     string
	partition int32

	fetched []*kgo.Record
	failure error // returned after the fetched records, until the next Seek
}

// NewReader returns a reader at a position. ctx bounds finding that position.
func NewReader(ctx context.Context, topic string, partition int32, at Position, options ...Option) (*Reader, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	e, err := c.connect(c.Fetch, kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	if err != nil {
		return nil, err
	}
	r := &Reader{engine: e, logger: c.logger, topic: topic, partition: partition}
	if _, err := r.Seek(ctx, at); err != nil {
		e.close(ctx)
		return nil, err
	}
	return r, nil
}

// Read returns the next record, and at the end of the partition waits for one.
//
// It never skips silently: if retention has removed the next record, it fails with kerr.OffsetOutOfRange
// until the next [Reader.Seek].
func (r *Reader) Read(ctx context.Context) (Record, error) {
	for {
		switch {
		case r.engine.Context().Err() != nil:
			return Record{}, ErrClosed
		case ctx.Err() != nil:
			return Record{}, ctx.Err()
		case len(r.fetched) > 0:
			record := fromFranz(r.fetched[0])
			r.fetched[0], r.fetched = nil, r.fetched[1:]
			return record, nil
		case r.failure != nil:
			return Record{}, r.failure
		}
		err := r.engine.refusals.Guard(ctx, func(ctx context.Context) error {
			fetches := r.engine.PollFetches(ctx)
			r.fetched, r.failure = fetches.Records(), lastingError(fetches, r.logger)
			return ctx.Err()
		})
		if err != nil && len(r.fetched) == 0 {
			return Record{}, err
		}
	}
}

// Seek moves the reader and returns the offset from which it reads next. An offset outside the partition's
// bounds is refused with kerr.OffsetOutOfRange. After an error the reader is where it was.
func (r *Reader) Seek(ctx context.Context, to Position) (offset int64, err error) {
	if to.kind == atOffset {
		offset, err = to.value, r.checkBounds(ctx, to.value)
	} else {
		offset, err = r.engine.resolve(ctx, r.topic, r.partition, to)
	}
	if err != nil {
		return 0, err
	}
	r.engine.RemoveConsumePartitions(map[string][]int32{r.topic: {r.partition}})
	r.engine.PollFetches(nil) //nolint:staticcheck // With nil it does not wait, and drops errors of the old position.
	r.fetched, r.failure = nil, nil
	r.engine.AddConsumePartitions(map[string]map[int32]kgo.Offset{
		r.topic: {r.partition: kgo.NoResetOffset().At(offset)},
	})
	return offset, nil
}

func (r *Reader) checkBounds(ctx context.Context, offset int64) error {
	start, end, err := r.Bounds(ctx)
	if err == nil && (offset < start || offset > end) {
		return fmt.Errorf("offset %d: %q partition %d starts at %d and ends at %d: %w",
			offset, r.topic, r.partition, start, end, kerr.OffsetOutOfRange)
	}
	return err
}

// Bounds returns the offsets of the partition's [Beginning] and [End]. They are equal if it is empty.
func (r *Reader) Bounds(ctx context.Context) (start, end int64, err error) {
	if start, err = r.engine.resolve(ctx, r.topic, r.partition, Beginning()); err != nil {
		return 0, 0, err
	}
	end, err = r.engine.resolve(ctx, r.topic, r.partition, End())
	return start, end, err
}

// Close disconnects, at the latest when ctx ends. A waiting Read returns [ErrClosed].
func (r *Reader) Close(ctx context.Context) error {
	r.engine.close(ctx)
	return nil
}

// Franz returns the franz-go client underneath. Do not poll or close it.
func (r *Reader) Franz() *kgo.Client { return r.engine.Client }
