package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/klamm-mq/klamm/e2e/internal/otlp"
)

const (
	// sampledPerSecond is above the 1,000 of the goal, because nothing is sent while a run drains.
	sampledPerSecond = 1250
	// sampledStride is the least distance between sampled records. It deals them to all partitions, and keeps a full
	// batch within the 64 that a broker traces.
	sampledStride = 157
	// exportDelay is the default of otel.bsp.schedule.delay: the last spans of a run leave within it.
	exportDelay = time.Second
)

// benchTracing gives the same load to a cluster with tracing off and one with it on, in turn.
func benchTracing(ctx context.Context, o options, subject system, nodes int) ([]*table, error) {
	collector := otlp.New()
	collector.Start()
	defer collector.Close()
	c := contest{options: o}
	for _, endpoint := range []string{"", collector.URL} {
		s := subject
		s.options.Settings = maps.Clone(s.options.Settings)
		s.options.Settings["otel.exporter.otlp.endpoint"] = endpoint
		d, err := s.deploy(ctx, nodes, 0)
		if err != nil {
			return nil, err
		}
		defer d.Close()
		c.deployments = append(c.deployments, d)
	}

	t := &table{title: fmt.Sprintf("Tracing, replication factor %d, producing and consuming at once", nodes)}
	collectors, order := []*otlp.Receiver{nil, collector}, []int{0, 1}
	// Runs differ by more than tracing costs, so this takes twice as many as the other parts.
	for run := range 2*o.runs + 1 {
		var results [2]tracedRun
		for _, i := range order {
			err := c.deployments[i].step(ctx, "tracing", func(ctx context.Context) (err error) {
				results[i], err = c.tracedRun(ctx, c.deployments[i], collectors[i])
				return err
			})
			if err != nil {
				return []*table{t}, err
			}
		}
		slices.Reverse(order)
		if off, on := results[0], results[1]; run > 0 { // the first warms up
			seconds := on.elapsed.Seconds()
			t.add(klamm,
				sample{"Server CPU with tracing off, ns/record", off.cpuNs, goal{}},
				sample{"Server CPU with tracing on, ns/record", on.cpuNs, goal{}},
				sample{"On ÷ off", on.cpuNs / off.cpuNs, atMost(1.1)},
				sample{"Records/s with tracing on", float64(o.records) / seconds, goal{}},
				sample{"Sampled records/s, every span delivered", float64(on.sampled) / seconds, atLeast(1000)})
		}
	}
	return []*table{t}, nil
}

type tracedRun struct {
	cpuNs   float64 // for each record
	elapsed time.Duration
	sampled int
}

// tracedRun counts the servers' CPU until the collector, unless it is nil, has every span.
func (c *contest) tracedRun(ctx context.Context, d *deployment, collector *otlp.Receiver) (run tracedRun, err error) {
	w, err := c.prepare(ctx, d, c.records, kgo.ProducerBatchMaxBytes(1_000_000), kgo.ProducerLinger(floodLinger))
	if err != nil {
		return run, err
	}
	defer w.client.Close()
	if err := touchMemory(2 * len(d.Nodes) * c.records * recordBytes); err != nil {
		return run, err
	}
	began := time.Now()
	w.headers = func(number int, now time.Time) []kgo.RecordHeader {
		if number%sampledStride != 0 || float64(run.sampled) > now.Sub(began).Seconds()*sampledPerSecond {
			return nil
		}
		run.sampled++
		return []kgo.RecordHeader{{Key: "traceparent", Value: fmt.Appendf(nil, "00-%032x-%016[1]x-01", number)}}
	}
	spent, err := d.measure(func() error {
		load, loading := errgroup.WithContext(ctx)
		load.Go(func() error { return w.flood(loading) })
		load.Go(func() error { return d.read(loading, w.stream, w.maxCount(), nil) })
		err := load.Wait()
		run.elapsed = time.Since(began)
		// Both clusters are charged for this wait, in which they also sync what they were sent.
		if err = errors.Join(err, sleep(ctx, exportDelay)); err != nil || collector == nil {
			return err
		}
		defer collector.Reset()
		return awaitSpans(ctx, collector, w.topic, run.sampled, len(d.Nodes)-1)
	})
	if err != nil {
		return run, err
	}
	run.cpuNs = float64(spent.serverCPU) / float64(c.records)
	return run, d.deleteTopic(ctx, w.topic)
}

func awaitSpans(ctx context.Context, collector *otlp.Receiver, topic string, records, followers int) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	want := map[string]int{"append": records, "replicate": records, "copy": followers * records, "deliver": records}
	return eventually(ctx, 100*time.Millisecond, func() error {
		for operation, count := range want {
			if got := len(collector.Spans().Named(operation + " " + topic)); got < count {
				return fmt.Errorf("%d of %d %s spans have come", got, count, operation)
			}
		}
		return nil
	})
}
