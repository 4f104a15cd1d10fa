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
	transactors = 8
	// A transaction writes one record to each partition of its producer's topic.
	transactionPartitions = 3
	maxTransactions       = 100_000 // of one producer in one run
)

// transactor commits transactions one after another.
type transactor struct {
	*writer
	commitsMs, wholeMs []float64
}

func (t *transactor) transact(ctx context.Context) error {
	begun := time.Now()
	if err := t.client.BeginTransaction(); err != nil {
		return err
	}
	for range t.partitions {
		t.send(new(kgo.Record), begun, t.noteFailure)
	}
	if err := t.flush(ctx); err != nil {
		return err
	}
	written := time.Now()
	if err := t.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("committing: %w", err)
	}
	t.commitsMs = append(t.commitsMs, milliseconds(time.Since(written)))
	t.wholeMs = append(t.wholeMs, milliseconds(time.Since(begun)))
	return nil
}

// verify reads back what was committed. Markers take offsets too, so records are counted instead.
func (t *transactor) verify(ctx context.Context, d *deployment) error {
	reader, err := d.newClient(kgo.ConsumeTopics(t.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer func() { go reader.Close() }()
	for checker := newChecker(t.stream, t.sent); checker.missing() > 0; {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("%d of %d committed records are missing: %w", checker.missing(), t.sent, err)
		}
		for r := range fetches.RecordsAll() {
			r.Offset = checker.next[r.Partition]
			if _, err := checker.check(r); err != nil {
				return err
			}
		}
	}
	return nil
}

func runTransactions(ctx context.Context, c *contest, d *deployment) ([]sample, error) {
	var all []*transactor
	for i := range transactors {
		topic, err := d.spreadTopic(ctx, transactionPartitions)
		if err != nil {
			return nil, err
		}
		client, err := d.newClient(kgo.TransactionalID(fmt.Sprint("bench", i)))
		if err != nil {
			return nil, err
		}
		defer client.Close()
		s := newStream(topic, transactionPartitions, transactionPartitions*maxTransactions)
		t := &transactor{writer: &writer{stream: s, client: client}}
		// The first transaction connects and finds the coordinator.
		if err := t.transact(ctx); err != nil {
			return nil, err
		}
		t.commitsMs, t.wholeMs = nil, nil
		all = append(all, t)
	}
	if err := settle(ctx, c.deployments...); err != nil {
		return nil, err
	}
	cost, err := d.measure(func() error {
		var producers errgroup.Group
		end := time.Now().Add(c.latencyTime)
		for _, t := range all {
			producers.Go(func() (err error) {
				for err == nil && t.sent < t.maxCount() && time.Now().Before(end) {
					err = t.transact(ctx)
				}
				return err
			})
		}
		return producers.Wait()
	})
	if err != nil {
		return nil, err
	}
	var commitsMs, wholeMs []float64
	for _, t := range all {
		commitsMs, wholeMs = slices.Concat(commitsMs, t.commitsMs), slices.Concat(wholeMs, t.wholeMs)
		err = errors.Join(err, t.verify(ctx, d), d.deleteTopic(ctx, t.topic))
	}
	commits := float64(len(commitsMs))
	return []sample{
		{"Commits/s", commits / cost.elapsed.Seconds(), atLeastKafka},
		{"Commit p99, ms", quantile(commitsMs, 0.99), atMostKafka},
		{"Begin to commit p99, ms", quantile(wholeMs, 0.99), atMostKafka},
		{"Server CPU, µs/commit", float64(cost.serverCPU.Microseconds()) / commits, goal{}},
	}, err
}
