package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	sustainedBatchBytes = 1_000_000
	// sustainedPause lies between two such batches, which makes 100 MB/s.
	sustainedPause = 10 * time.Millisecond
)

// runSustained writes more than a segment to one partition, so that the servers' own syncs fall into the run.
func runSustained(ctx context.Context, c *contest, d *deployment) ([]sample, error) {
	count := c.rawBytes*3/2/sustainedBatchBytes + 1
	heavy := steady{batchBytes: sustainedBatchBytes, pause: sustainedPause}
	// A slightly shorter pause lets its requests fall anywhere between the others.
	flushing := steady{settings: []string{"flush.messages", "1"}, pause: sustainedPause * 99 / 100}
	alone, err := c.sendSteadily(ctx, d, count, &heavy)
	if err != nil {
		return nil, err
	}
	gigabytes := float64(count*heavy.batches.records*recordBytes) / 1e9
	samples := []sample{
		{"Produce p50, ms", quantile(heavy.latenciesMs, 0.5), goal{}},
		{"Produce p99, ms", quantile(heavy.latenciesMs, 0.99), atMostKafka},
		{"Slowest produce, ms", slices.Max(heavy.latenciesMs), goal{}},
		{"Server CPU, s/GB", alone.serverCPU.Seconds() / gigabytes, atMostKafka},
	}
	if _, err := c.sendSteadily(ctx, d, count, &heavy, &flushing); err != nil {
		return nil, err
	}
	return append(samples,
		sample{"Produce p99 beside a topic with flush.messages=1, ms", quantile(heavy.latenciesMs, 0.99), atMostKafka},
		sample{"That topic's p90, ms", quantile(flushing.latenciesMs, 0.9), atMostKafka},
		sample{"That topic's p99, ms", quantile(flushing.latenciesMs, 0.99), atMostKafka},
	), nil
}

// steady is a producer with a topic of its own, and one request in flight.
type steady struct {
	batchBytes int      // 0 for one record
	settings   []string // of the topic, as keys and values
	pause      time.Duration

	*rawProducer
	latenciesMs []float64
}

// sendSteadily has each producer send that many batches, and reads them back.
func (c *contest) sendSteadily(ctx context.Context, d *deployment, count int, all ...*steady) (cost, error) {
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	for _, s := range all {
		if err := s.connect(ctx, d); err != nil {
			return cost{}, err
		}
	}
	if err := errors.Join(settle(ctx, c.deployments...), touchMemory(2*count*sustainedBatchBytes)); err != nil {
		return cost{}, err
	}
	spent, err := d.measure(func() error {
		var senders errgroup.Group
		for _, s := range all {
			senders.Go(func() error { return s.pace(count) })
		}
		return senders.Wait()
	})
	for _, s := range all {
		if err == nil {
			err = errors.Join(s.verify(s.batches, s.sent), d.deleteTopic(ctx, s.topic))
		}
	}
	return spent, err
}

func (s *steady) connect(ctx context.Context, d *deployment) error {
	b, err := newBatches(s.batchBytes, kgo.NoCompression())
	if err != nil {
		return err
	}
	topic, err := d.newRawTopic(ctx, 1)
	if err == nil && s.settings != nil {
		err = d.alterTopic(ctx, topic.name, s.settings...)
	}
	if err != nil {
		return err
	}
	s.latenciesMs = nil
	s.rawProducer, err = topic.newProducer(ctx, 0, b)
	return err
}

// pace measures from the time when each batch was due, so one stall counts for all that it holds up.
func (s *steady) pace(count int) error {
	for due := time.Now(); len(s.latenciesMs) < count; due = due.Add(s.pause) {
		waitUntil(due)
		if err := s.send(1, 1); err != nil {
			return err
		}
		s.latenciesMs = append(s.latenciesMs, milliseconds(time.Since(due)))
	}
	return nil
}
