package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

const (
	voterCount = 3
	// steadyTime is how long a trial writes before its fault.
	steadyTime = 500 * time.Millisecond
	// recordsAfterFault must all be acknowledged, which shows up a second stall as well.
	recordsAfterFault = 200
	// backOff is Java's default retry.backoff.ms.
	backOff = 100 * time.Millisecond
	// requestTimeout is how long the client waits for a silent broker; for a produce, twice that.
	requestTimeout = 500 * time.Millisecond
)

// fault is one way for a partition to lose its leader.
type fault struct {
	name, title  string
	leadsQuorum  bool // otherwise the victim is only a broker
	inject, heal func(*cluster.Node, context.Context) error
	goalGapMs    float64
}

// The clean shutdown comes late, when a JVM has loaded the code for elections. The quorum's leader comes
// last, because only that fault restarts, and so cools, the nodes that take over.
var faults = []fault{
	{"kill", "kill -9", false, kill, (*cluster.Node).Start, 1000},
	{"stop", "SIGSTOP", false, pause, resume, 5000},
	{"term", "SIGTERM", false, (*cluster.Node).Stop, (*cluster.Node).Start, 300},
	{"kill-quorum", "kill -9 of the quorum's leader", true, kill, (*cluster.Node).Start, 2000},
}

func kill(n *cluster.Node, _ context.Context) error   { return n.Kill() }
func pause(n *cluster.Node, _ context.Context) error  { return n.Pause() }
func resume(n *cluster.Node, _ context.Context) error { return n.Resume() }

func faultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

func benchFailover(ctx context.Context, o options, systems []system) ([]*table, error) {
	t := &table{title: "Longest gap between acknowledgements when a leader is lost"}
	var errs []error
	for _, s := range systems {
		errs = append(errs, s.failOver(ctx, o, t))
	}
	return []*table{t}, errors.Join(errs...)
}

func (s system) failOver(ctx context.Context, o options, t *table) error {
	d, err := s.deploy(ctx, voterCount, 1)
	if err != nil {
		return err
	}
	defer d.Close()
	trials := o.trials
	if s.isKafka() {
		trials = o.kafkaTrials
	}
	for _, f := range faults {
		if !slices.Contains(o.faults, f.name) {
			continue
		}
		for range trials {
			var gap time.Duration
			err := d.step(ctx, f.title, func(ctx context.Context) (err error) {
				gap, err = d.trial(ctx, f)
				return err
			})
			if err != nil {
				return err
			}
			t.add(s.name, sample{f.title + ", ms", milliseconds(gap), atMost(f.goalGapMs)})
		}
	}
	return nil
}

// trial gives the victim a new partition to lead, and leaves the cluster as it found it.
func (d *deployment) trial(ctx context.Context, f fault) (gap time.Duration, err error) {
	quorum, err := d.quorum(ctx)
	if err != nil {
		return 0, err
	}
	victim := d.Nodes[voterCount]
	if f.leadsQuorum {
		victim = d.Nodes[quorum.LeaderID]
	}
	followers := ring(quorum.LeaderID+1, 2, voterCount)
	topic, err := d.createTopic(ctx, append([]int32{victim.ID}, followers...))
	if err != nil {
		return 0, err
	}
	// A write takes over a millisecond, so the time runs out before the stream does.
	w, err := d.newWriter(ctx, newStream(topic, 1, int(stepTimeout.Milliseconds())),
		kgo.RetryBackoffFn(func(int) time.Duration { return backOff }), kgo.MetadataMinAge(backOff),
		kgo.ProduceRequestTimeout(requestTimeout), kgo.RequestTimeoutOverhead(requestTimeout),
		kgo.DialTimeout(requestTimeout))
	if err != nil {
		return 0, err
	}
	defer w.client.Close()

	witness := d.Nodes[followers[0]]
	gap, err = w.writeThrough(ctx, func() error {
		if leader, err := leaderOf(ctx, witness, topic); err != nil || leader != victim.ID {
			return errors.Join(err, fmt.Errorf("%s does not lead the partition before the fault", victim))
		}
		if now, err := d.quorum(ctx); err != nil || now.LeaderEpoch != quorum.LeaderEpoch {
			return errors.Join(err, errors.New("the quorum lost its leader before the fault"))
		}
		return f.inject(victim, ctx)
	})
	if err != nil {
		return 0, err
	}
	// Reading before the victim is back shows that the survivors have every acknowledged record.
	if err := d.read(ctx, w.stream, w.sent, nil, kgo.SeedBrokers(witness.Addr())); err != nil {
		return 0, err
	}
	if err := f.heal(victim, ctx); err != nil {
		return 0, err
	}
	if err := d.awaitHealthy(ctx); err != nil {
		return 0, err
	}
	return gap, d.deleteTopic(ctx, topic)
}

// writeThrough writes before, during and after a fault, and returns the longest gap between
// acknowledgements. On success every record sent has been acknowledged.
//
// One record is in flight at a time. The client times pipelined requests out one after the other, so with
// five in flight it would stay with a stopped broker for five time-outs, whatever the cluster did.
func (w *writer) writeThrough(ctx context.Context, inject func() error) (time.Duration, error) {
	var faultAt time.Time
	injected := make(chan error, 1)
	go func() {
		err := sleep(ctx, steadyTime)
		if faultAt = time.Now(); err == nil {
			err = inject()
		}
		injected <- err
	}()
	var acks []time.Time
	write := func() error {
		w.send(new(kgo.Record), time.Now(), w.noteFailure)
		err := w.flush(ctx)
		acks = append(acks, time.Now())
		return errors.Join(err, sleep(ctx, time.Millisecond))
	}
	var err error
	for err == nil && len(injected) == 0 {
		err = write()
	}
	err = errors.Join(err, <-injected)
	for i := 0; err == nil && i < recordsAfterFault; i++ {
		err = write()
	}
	return longestGap(acks, faultAt), err
}

// longestGap returns the longest time between two neighbouring acknowledgements, the later of which came
// after the fault.
func longestGap(acks []time.Time, faultAt time.Time) (longest time.Duration) {
	for i, at := range acks {
		if at.After(faultAt) {
			previous := faultAt
			if i > 0 {
				previous = acks[i-1]
			}
			longest = max(longest, at.Sub(previous))
		}
	}
	return longest
}
