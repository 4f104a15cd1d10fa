package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	partitionCount = 6
	// floodLinger is long enough for batches to fill, so that a faster server does not get smaller ones.
	floodLinger = 100 * time.Millisecond
	// latencyLeadIn is sent but not counted, while the consumer connects.
	latencyLeadIn = 500 * time.Millisecond
)

// flood measures throughput and its cost with the client library.
type flood struct {
	maxBatchBytes int32
	// A burst of a latency run is far below either limit on batches, so one run serves each cluster size.
	latency           bool
	rateGoal, cpuGoal goal
}

func (f flood) run(ctx context.Context, c *contest, d *deployment) ([]sample, error) {
	samples, err := c.throughput(ctx, d, f)
	if err != nil || !f.latency {
		return samples, err
	}
	latencies, err := c.latency(ctx, d)
	return append(samples, latencies...), err
}

// spreadTopic makes a topic with a replica of each partition on every node, and the leaders dealt out.
func (d *deployment) spreadTopic(ctx context.Context, partitions int) (string, error) {
	var replicas [][]int32
	for partition := range int32(partitions) {
		replicas = append(replicas, ring(partition, len(d.Nodes), len(d.Nodes)))
	}
	return d.createTopic(ctx, replicas...)
}

// prepare makes a topic for count records beyond the writer's first ones, and waits for a quiet machine.
func (c *contest) prepare(ctx context.Context, d *deployment, count int, extra ...kgo.Opt) (*writer, error) {
	partitions := partitionCount
	if c.onePartition {
		partitions = 1
	}
	topic, err := d.spreadTopic(ctx, partitions)
	if err != nil {
		return nil, err
	}
	w, err := d.newWriter(ctx, newStream(topic, partitions, partitions+count), extra...)
	if err != nil {
		return nil, err
	}
	if err := settle(ctx, c.deployments...); err != nil {
		w.client.Close()
		return nil, err
	}
	return w, nil
}

// batchCounter is a client hook.
type batchCounter struct{ atomic.Int64 }

func (b *batchCounter) OnProduceBatchWritten(kgo.BrokerMetadata, string, int32, kgo.ProduceBatchMetrics) {
	b.Add(1)
}

func (c *contest) throughput(ctx context.Context, d *deployment, load flood) ([]sample, error) {
	var batches batchCounter
	w, err := c.prepare(ctx, d, c.records,
		kgo.ProducerBatchMaxBytes(load.maxBatchBytes), kgo.ProducerLinger(floodLinger), kgo.WithHooks(&batches))
	if err != nil {
		return nil, err
	}
	defer w.client.Close()
	if err := touchMemory(2 * len(d.Nodes) * c.records * recordBytes); err != nil {
		return nil, err
	}
	in, err := d.measure(func() error { return w.flood(ctx) })
	if err != nil {
		return nil, err
	}
	out, err := d.measure(func() error { return d.read(ctx, w.stream, w.sent, nil) })
	if err != nil {
		return nil, err
	}
	records := float64(c.records)
	gigabytes := records * recordBytes / 1e9
	return []sample{
		{"Produced, records/s", records / in.elapsed.Seconds(), load.rateGoal},
		{"Consumed, records/s", records / out.elapsed.Seconds(), load.rateGoal},
		{"Server CPU producing, s/GB", in.serverCPU.Seconds() / gigabytes, load.cpuGoal},
		{"Server CPU consuming, s/GB", out.serverCPU.Seconds() / gigabytes, load.cpuGoal},
		{"Memory under load, MB", megabytes(max(in.peakRSSBytes, out.peakRSSBytes)), atMostOfKafka(0.2)},
		{"Records in a batch", float64(w.sent) / float64(batches.Load()), goal{}},
	}, d.deleteTopic(ctx, w.topic)
}

func (c *contest) latency(ctx context.Context, d *deployment) ([]sample, error) {
	perMillisecond := c.ratePerSecond / 1000
	counted := int(c.endToEndTime.Milliseconds()) * perMillisecond
	w, err := c.prepare(ctx, d, int(latencyLeadIn.Milliseconds())*perMillisecond+counted)
	if err != nil {
		return nil, err
	}
	defer w.client.Close()

	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	plan := schedule{time.Now(), w.sent, perMillisecond}
	var sender sync.WaitGroup
	sender.Go(func() {
		if err := w.pace(reading, plan); err != nil {
			stop(err)
		}
	})
	latenciesMs := make([]float64, 0, counted)
	err = d.read(reading, w.stream, w.maxCount(), func(number int, at time.Time) {
		if number >= w.maxCount()-counted {
			latenciesMs = append(latenciesMs, milliseconds(at.Sub(plan.due(number))))
		}
	})
	if err != nil {
		stop(err)
	}
	sender.Wait()
	if err := context.Cause(reading); err != nil {
		return nil, err
	}
	name := fmt.Sprintf("End to end at %s records/s", formatNumber(float64(c.ratePerSecond)))
	return []sample{
		{name + ", p50, ms", quantile(latenciesMs, 0.5), goal{}},
		{name + ", p99, ms", quantile(latenciesMs, 0.99), atMostOfKafka(0.5)},
		{name + ", p99.9, ms", quantile(latenciesMs, 0.999), atMostOfKafka(0.5)},
	}, d.deleteTopic(ctx, w.topic)
}
