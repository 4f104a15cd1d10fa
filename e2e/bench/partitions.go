package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Partitions come in topics of this size.
	topicPartitions = 1000
	idleWindow      = 10 * time.Second
	// An active partition gets a record in each round.
	activeRounds = 300
	activePause  = 100 * time.Millisecond
	// syncDelay is how long after a write Klamm is sure to want a log synced. It syncs 64 a second.
	syncDelay = 61 * time.Second
)

// spreadTopics makes that many partitions.
func (d *deployment) spreadTopics(ctx context.Context, partitions int) (topics []string, err error) {
	for ; partitions > 0 && err == nil; partitions -= topicPartitions {
		var topic string
		topic, err = d.spreadTopic(ctx, min(partitions, topicPartitions))
		topics = append(topics, topic)
	}
	return topics, err
}

// touch writes a record to each of a topic's first partitions.
func (d *deployment) touch(ctx context.Context, topic string, partitions int) (stream, error) {
	w, err := d.newWriter(ctx, newStream(topic, partitions, partitions))
	if err != nil {
		return stream{}, err
	}
	w.client.Close()
	return w.stream, nil
}

// keepActive writes to 1% of each topic's partitions, with a client for each topic. It counts the node's descriptors
// while those are still connected.
func (d *deployment) keepActive(ctx context.Context, topics []string) (_ []stream, descriptors int, _ error) {
	const partitions = topicPartitions / 100
	var writers []*writer
	for _, topic := range topics {
		w, err := d.newWriter(ctx, newStream(topic, partitions, activeRounds*partitions))
		if err != nil {
			return nil, 0, err
		}
		defer w.client.Close()
		writers = append(writers, w)
	}
	for range activeRounds - 1 {
		time.Sleep(activePause)
		for _, w := range writers {
			for range partitions {
				w.send(new(kgo.Record), time.Now(), w.noteFailure)
			}
		}
	}
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", d.Nodes[0].PID()))
	var streams []stream
	for _, w := range writers {
		streams, err = append(streams, w.stream), errors.Join(err, w.flush(ctx))
	}
	return streams, len(open), err
}

func benchWide(ctx context.Context, o options, subject system) ([]*table, error) {
	title := formatNumber(float64(o.partitions)) + " partitions on one node, 1% of them active"
	return onNewClusters(ctx, o, subject, 1, title, runWide)
}

func benchCrowded(ctx context.Context, o options, subject system) ([]*table, error) {
	title := formatNumber(float64(o.partitions/10)) + " partitions with three replicas"
	return onNewClusters(ctx, o, subject, 3, title, runCrowded)
}

// onNewClusters gives each of up to three runs a cluster of its own.
func onNewClusters(
	ctx context.Context, o options, subject system, nodes int, title string,
	run func(context.Context, options, *deployment) ([]sample, error),
) ([]*table, error) {
	t := &table{title: title}
	for range min(o.runs, 3) {
		d, err := subject.deploy(ctx, nodes, 0)
		if err != nil {
			return []*table{t}, err
		}
		err = d.step(ctx, title, func(ctx context.Context) error {
			samples, err := run(ctx, o, d)
			if err == nil {
				t.add(klamm, samples...)
			}
			return err
		})
		if err := errors.Join(err, d.Close()); err != nil {
			return []*table{t}, err
		}
	}
	return []*table{t}, nil
}

func runWide(ctx context.Context, o options, d *deployment) ([]sample, error) {
	var topics []string
	creating, err := d.measure(func() (err error) {
		topics, err = d.spreadTopics(ctx, o.partitions)
		return errors.Join(err, d.awaitHealthy(ctx))
	})
	if err != nil {
		return nil, err
	}
	active, descriptors, err := d.keepActive(ctx, topics)
	if err := errors.Join(err, settle(ctx, d)); err != nil {
		return nil, err
	}
	idle, err := d.measure(func() error { return sleep(ctx, idleWindow) })
	firstPeak, peakErr := peakRSSBytes(d.Nodes[0].PID())
	if err := errors.Join(err, peakErr); err != nil {
		return nil, err
	}

	start := time.Now()
	last := active[len(active)-1]
	if err := errors.Join(d.Restart(ctx), d.read(ctx, last, last.maxCount(), nil)); err != nil {
		return nil, err
	}
	restart := time.Since(start)
	for _, s := range active {
		if err := d.read(ctx, s, s.maxCount(), nil); err != nil {
			return nil, err
		}
	}
	restartedPeak, err := peakRSSBytes(d.Nodes[0].PID())
	return []sample{
		{"Created in, s", creating.elapsed.Seconds(), atMost(30)},
		{"Peak memory, MB", megabytes(max(firstPeak, restartedPeak)), atMost(500)},
		{"Idle CPU, % of a core", 100 * idle.serverCPU.Seconds() / idle.elapsed.Seconds(), atMost(2)},
		{"Descriptors", float64(descriptors), atMost(20_000)},
		{"Stop, start and read, s", restart.Seconds(), atMost(5)},
	}, err
}

func runCrowded(ctx context.Context, o options, d *deployment) ([]sample, error) {
	u := upkeep{contest{options: o, deployments: []*deployment{d}}, d}
	u.onePartition = true
	empty, err := u.baseline(ctx, 3*o.latencyTime)
	if err != nil {
		return nil, err
	}
	topics, err := d.spreadTopics(ctx, o.partitions/10)
	if err := errors.Join(err, d.awaitHealthy(ctx)); err != nil {
		return nil, err
	}
	var written []stream
	for _, topic := range topics {
		s, err := d.touch(ctx, topic, min(topicPartitions, o.partitions/10))
		if written = append(written, s); err != nil {
			return nil, err
		}
	}
	syncsDue := time.Now().Add(syncDelay)
	crowded, err := u.baseline(ctx, 3*o.latencyTime)
	if err == nil {
		err = sleep(ctx, time.Until(syncsDue))
	}
	if err != nil {
		return nil, err
	}
	syncing, err := u.baseline(ctx, 3*o.latencyTime)
	if err != nil {
		return nil, err
	}

	victim, start := d.Nodes[0], time.Now()
	if err := victim.Kill(); err != nil {
		return nil, err
	}
	for _, n := range d.Nodes[1:] {
		if err := awaitLeadersOtherThan(ctx, n.Addr(), victim.ID); err != nil {
			return nil, err
		}
	}
	moved := time.Since(start)
	for _, s := range written {
		err = errors.Join(err, d.read(ctx, s, s.partitions, nil))
	}
	without, with := quantile(empty.latenciesMs, 0.99), quantile(crowded.latenciesMs, 0.99)
	return []sample{
		{"One partition's produce p99 in an empty cluster, ms", without, goal{}},
		{"The same among the others, ms", with, goal{}},
		{"Ratio of the two", with / without, atMost(2)},
		{"The same a minute later, while the others are synced, ms", syncing.p99(), goal{}},
		{"Its ratio to the empty cluster's", syncing.p99() / without, atMost(2)},
		{"From kill -9 until all have leaders, s", moved.Seconds(), atMost(3)},
	}, err
}

func awaitLeadersOtherThan(ctx context.Context, addr string, dead int32) error {
	return eventually(ctx, pollPause, func() error {
		metadata, err := ask[*kmsg.MetadataResponse](ctx, addr, kmsg.NewPtrMetadataRequest())
		if err != nil {
			return err
		}
		for _, t := range metadata.Topics {
			for _, p := range t.Partitions {
				if p.Leader < 0 || p.Leader == dead {
					return fmt.Errorf("%s-%d has the leader %d", *t.Topic, p.Partition, p.Leader)
				}
			}
		}
		return nil
	})
}
