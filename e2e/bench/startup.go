package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// idleTime is how long a node rests after its first record before its memory is read.
const idleTime = 3 * time.Second

func benchStartup(ctx context.Context, o options, systems []system) ([]*table, error) {
	t := &table{title: "Start-up of one node on a new directory"}
	for range o.runs {
		for _, s := range systems {
			d, err := s.layOut(1, 0)
			if err != nil {
				return []*table{t}, err
			}
			err = d.step(ctx, "start-up", func(ctx context.Context) error { return d.startUp(ctx, t) })
			d.Close()
			if err != nil {
				return []*table{t}, err
			}
		}
	}
	return []*table{t}, nil
}

func (d *deployment) startUp(ctx context.Context, t *table) error {
	if err := settle(ctx); err != nil {
		return err
	}
	node := d.Nodes[0]
	// Launch formats Kafka's directory before it starts the process.
	if err := node.Launch(ctx); err != nil {
		return err
	}
	started := node.Process().Started()
	// Neither system answers a request before it is ready.
	err := eventually(ctx, 2*time.Millisecond, func() error {
		if !node.Running() {
			return nil // reported below
		}
		_, err := ask[*kmsg.MetadataResponse](ctx, node.Addr(), kmsg.NewPtrMetadataRequest())
		return err
	})
	ready := time.Since(started)
	if err != nil {
		return err
	}
	if err := d.Crashes(); err != nil {
		return err
	}

	topic, err := d.createTopic(ctx, []int32{node.ID})
	if err != nil {
		return err
	}
	w, err := d.newWriter(ctx, newStream(topic, 1, 1))
	if err != nil {
		return err
	}
	acknowledged := time.Since(started)
	w.client.Close()
	if err := d.read(ctx, w.stream, w.sent, nil); err != nil {
		return err
	}

	if err := sleep(ctx, idleTime); err != nil {
		return err
	}
	idle, err := usageOf(d)
	if err != nil {
		return err
	}
	t.add(d.name,
		sample{"Ready, ms", milliseconds(ready), atMost(300)},
		sample{"First acknowledged record, ms", milliseconds(acknowledged), atMostOfKafka(0.05)},
		sample{"Memory when idle, MB", megabytes(idle.rssBytes), atMostOfKafka(0.1)})
	return nil
}
