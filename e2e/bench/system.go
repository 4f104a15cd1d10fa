package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/kafkadist"
)

const (
	klamm      = "klamm"
	before     = "klamm-before"
	kafka      = "kafka"
	kafkaTuned = "kafka-tuned"
)

// stepTimeout ends a start, a run or a trial that hangs.
const stepTimeout = 5 * time.Minute

var (
	// The operating system sizes every socket buffer, the client's too.
	commonSettings = map[string]string{
		"socket.send.buffer.bytes":    "-1",
		"socket.receive.buffer.bytes": "-1",
	}
	kafkaSettings = map[string]string{
		// Klamm's followers always leave this buffer to the operating system.
		"replica.socket.receive.buffer.bytes": "-1",
		// By default a deleted topic stays on disk for a minute, well into the next runs.
		"log.segment.delete.delay.ms": "100",
		"log.initial.task.delay.ms":   "100",
	}
	// These are Klamm's defaults, or the nearest that Kafka has.
	tunedSettings = map[string]string{
		"broker.heartbeat.interval.ms":              "250",
		"broker.session.timeout.ms":                 "3000",
		"replica.fetch.backoff.ms":                  "100",
		"controller.quorum.fetch.timeout.ms":        "1500",
		"controller.quorum.election.timeout.ms":     "250",
		"controller.quorum.election.backoff.max.ms": "250",
	}
)

// system is a server with its settings.
type system struct {
	name    string
	options cluster.Options // without nodes
}

func (s system) isKafka() bool { return s.options.Kafka != nil }

func chooseSystems(ctx context.Context, o options) ([]system, error) {
	var systems []system
	for _, name := range columns {
		if name == before && o.beforeDir == "" || name != before && !slices.Contains(o.systems, name) {
			continue
		}
		s := system{name, cluster.Options{Dir: o.dir, Settings: maps.Clone(commonSettings)}}
		if name == before {
			s.options.BinDir = o.beforeDir
		} else if name != klamm {
			classpath, err := kafkadist.Classpath(ctx)
			if err != nil {
				return nil, err
			}
			s.options.Kafka = &cluster.Kafka{Classpath: classpath}
			maps.Copy(s.options.Settings, kafkaSettings)
		}
		if name == kafkaTuned {
			maps.Copy(s.options.Settings, tunedSettings)
		}
		maps.Copy(s.options.Settings, o.settings)
		systems = append(systems, s)
	}
	return systems, nil
}

// deployment is a cluster of one system.
type deployment struct {
	system
	*cluster.Cluster
	topicCount int
}

func (s system) layOut(combined, brokers int) (*deployment, error) {
	s.options.Combined, s.options.Brokers = combined, brokers
	c, err := cluster.New(s.options)
	return &deployment{system: s, Cluster: c}, err
}

// deploy starts a cluster. The caller closes it.
func (s system) deploy(ctx context.Context, combined, brokers int) (*deployment, error) {
	d, err := s.layOut(combined, brokers)
	if err != nil {
		return nil, err
	}
	err = d.step(ctx, "start", func(ctx context.Context) error {
		if err := d.Start(ctx); err != nil {
			return err
		}
		return d.awaitHealthy(ctx)
	})
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// step bounds do in time, and shows the servers' logs if it fails other than by an interrupt.
func (d *deployment) step(ctx context.Context, what string, do func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err := do(bounded)
	if err == nil {
		err = d.Crashes()
	}
	if err == nil {
		return nil
	}
	if ctx.Err() == nil {
		d.WriteLogs(os.Stderr, 30)
	}
	return fmt.Errorf("%s, %s: %w", d.name, what, err)
}

// eventually calls check, with pauses, until it passes.
func eventually(ctx context.Context, pause time.Duration, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		if cause := sleep(ctx, pause); cause != nil {
			return fmt.Errorf("%w: %w", cause, err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
