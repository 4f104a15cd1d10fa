package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	waitingConsumers = 5000
	// consumerWaitMs is the default of fetch.max.wait.ms.
	consumerWaitMs = 500
)

// benchNeighbours measures what waiting and catching-up consumers cost the producers of another topic.
func benchNeighbours(ctx context.Context, o options, systems []system) ([]*table, error) {
	if !slices.Contains(o.parts, "neighbours") || systems[0].name != klamm {
		return nil, nil
	}
	d, err := systems[0].deploy(ctx, 1, 0)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	u := upkeep{contest{options: o, deployments: []*deployment{d}}, d}
	beside := fmt.Sprintf(" beside %s records/s", formatNumber(float64(o.ratePerSecond)))
	waiting := &table{title: formatNumber(waitingConsumers) + " waiting consumers" + beside}
	cold := &table{title: "A reader catching up from disk" + beside}
	for run := 0; run < o.runs && err == nil; run++ {
		err = errors.Join(
			d.step(ctx, "waiting consumers", func(ctx context.Context) error { return u.waiting(ctx, waiting) }),
			d.step(ctx, "cold reader", func(ctx context.Context) error { return u.coldReader(ctx, cold) }))
	}
	return []*table{waiting, cold}, err
}

// waiting keeps consumers at the end of an empty topic. Each fetches again when its wait is over.
func (u upkeep) waiting(ctx context.Context, t *table) error {
	quiet, err := u.baseline(ctx, u.latencyTime)
	if err != nil {
		return err
	}
	topic, err := u.d.newRawTopic(ctx, partitionCount)
	if err := errors.Join(err, u.d.awaitHealthy(ctx)); err != nil {
		return err
	}
	busy, err := u.produceDuring(ctx, func(ctx context.Context) (span interval, err error) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		consumers, running := errgroup.WithContext(ctx)
		// Real consumers do not start together, so these start evenly over two waits.
		start := time.Now()
		for i := 0; i < waitingConsumers && err == nil; i++ {
			var conn *rawPartition
			if conn, err = topic.dial(running, i%partitionCount); err != nil {
				break
			}
			consumers.Go(func() (err error) {
				for err == nil {
					_, err = conn.fetch(0, 1<<20, consumerWaitMs)
				}
				if ctx.Err() != nil {
					return nil
				}
				return err
			})
			err = sleep(running, time.Until(start.Add(2*consumerWaitMs*time.Millisecond*time.Duration(i)/waitingConsumers)))
		}
		if span.from = time.Now().Add(latencyLeadIn); err == nil {
			span, err = span.until(running, func() bool { return time.Since(span.from) > u.latencyTime })
		}
		stop()
		return span, errors.Join(err, consumers.Wait())
	})
	if err != nil {
		return err
	}
	t.add(klamm, compare(quiet, busy, "consumers waiting")...)
	return u.d.deleteTopic(ctx, topic.name)
}

func (u upkeep) coldReader(ctx context.Context, t *table) error {
	b, err := newBatches(16<<10, kgo.NoCompression())
	if err != nil {
		return err
	}
	s := store{deployment: u.d, batches: b}
	if err := errors.Join(s.fill(ctx, 2*u.rawBytes), u.d.evict()); err != nil {
		return err
	}
	quiet, err := u.baseline(ctx, u.latencyTime)
	if err != nil {
		return err
	}
	busy, err := u.produceDuring(ctx, func(ctx context.Context) (interval, error) {
		conn, err := s.topic.dial(ctx, 0)
		if err != nil {
			return interval{}, err
		}
		from := time.Now()
		err = conn.verify(b, s.count+1)
		return interval{from, time.Now()}, err
	})
	if err != nil {
		return err
	}
	rate := sample{"The reader's MB/s", megabytes(int64(2*u.rawBytes)) / busy.elapsed.Seconds(), goal{}}
	t.add(klamm, append(compare(quiet, busy, "reading"), rate)...)
	return u.d.deleteTopic(ctx, s.topic.name)
}
