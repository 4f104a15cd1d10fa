package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	waitingCount = 5000
	// consumerWaitMs is the default of fetch.max.wait.ms.
	consumerWaitMs = 500
	coldBatchBytes = 16 << 10
	// gigabitPause is the time that a fetch of 1 MiB takes at 1 Gbit/s.
	gigabitPause = 8 << 20 * time.Nanosecond
)

// neighbour loads a host with consumers, and measures the producer of u meanwhile.
type neighbour func(ctx context.Context, u upkeep, host *deployment) (paced, []sample, error)

// run measures what the neighbour costs the producer of another topic. For Klamm it also sends the neighbour to a
// second broker, which shows how much of that cost comes from sharing the machine.
func (n neighbour) run(ctx context.Context, c *contest, d *deployment) ([]sample, error) {
	u := upkeep{*c, d}
	quiet, err := u.baseline(ctx, u.latencyTime)
	if err != nil {
		return nil, err
	}
	busy, extra, err := n(ctx, u, d)
	if err != nil {
		return nil, err
	}
	samples := append(compare(quiet, busy, "consuming"), extra...)
	if d.name != klamm {
		return samples, nil
	}
	other, err := d.deploy(ctx, 1, 0)
	if err != nil {
		return nil, err
	}
	apart, _, err := n(ctx, u, other)
	if err := errors.Join(err, other.Close()); err != nil {
		return nil, err
	}
	return append(samples, sample{"Produce p99 while consuming from a second broker, ms", apart.p99(), goal{}}), nil
}

// waitingConsumers keeps consumers at the end of an empty topic.
func waitingConsumers(ctx context.Context, u upkeep, host *deployment) (paced, []sample, error) {
	topic, err := host.newRawTopic(ctx, partitionCount)
	if err := errors.Join(err, host.awaitHealthy(ctx)); err != nil {
		return paced{}, nil, err
	}
	busy, err := u.produceDuring(ctx, func(ctx context.Context) (interval, error) {
		consumers, err := startChild(ctx, waitingChild, topic.addrs[0], topic.name)
		if err != nil {
			return interval{}, err
		}
		span := interval{from: time.Now().Add(latencyLeadIn)}
		span, err = span.until(ctx, func() bool { return time.Since(span.from) > u.latencyTime })
		if !consumers.Running() {
			return span, fmt.Errorf("the consumers failed: %s", consumers.Output())
		}
		return span, errors.Join(err, consumers.Kill())
	})
	return busy, nil, errors.Join(err, host.deleteTopic(ctx, topic.name))
}

// waitForRecords takes an address and an empty topic. Each consumer fetches again when its wait is over.
func waitForRecords(args []string) error {
	topic := rawTopic{name: args[1], addrs: args[:1]}
	consumers, ctx := errgroup.WithContext(context.Background())
	// Real consumers do not start together, so these start evenly over two waits.
	start := time.Now()
	for i := range waitingCount {
		conn, err := topic.dial(ctx, i%partitionCount)
		if err != nil {
			return errors.Join(err, context.Cause(ctx))
		}
		consumers.Go(conn.waitForever)
		time.Sleep(time.Until(start.Add(2 * consumerWaitMs * time.Millisecond * time.Duration(i) / waitingCount)))
	}
	fmt.Println("waiting")
	return consumers.Wait()
}

// waitForever makes no garbage, whose collection would take both cores from the server now and then.
func (p *rawPartition) waitForever() error {
	if _, err := p.fetch(0, 1<<20, consumerWaitMs); err != nil {
		return err
	}
	request, first := p.fetchRequest(0, 1<<20, consumerWaitMs), bytes.Clone(p.frame)
	for {
		if _, err := p.Write(request); err != nil {
			return err
		}
		if _, err := p.next(); err != nil {
			return err
		}
		if !bytes.Equal(p.frame, first) {
			return fmt.Errorf("the reply from an empty partition changed from %x to %x", first, p.frame)
		}
	}
}

// coldReader has one consumer read a partition that is not in the page cache: first as fast as it can, which may
// exhaust the machine, and then at the pace of a gigabit network. Last, cat reads the same files without the server.
func coldReader(ctx context.Context, u upkeep, host *deployment) (paced, []sample, error) {
	b, err := newBatches(coldBatchBytes, kgo.NoCompression())
	if err != nil {
		return paced{}, nil, err
	}
	s, sizeBytes := store{deployment: host, batches: b}, 2*u.rawBytes
	if err := s.fill(ctx, sizeBytes); err != nil {
		return paced{}, nil, err
	}
	var busy, steady, bare paced
	for _, read := range []struct {
		result *paced
		work   func(context.Context) (interval, error)
	}{
		{&busy, func(ctx context.Context) (interval, error) { return s.readBeside(ctx, 0) }},
		{&steady, func(ctx context.Context) (interval, error) { return s.readBeside(ctx, gigabitPause) }},
		{&bare, s.catSegments},
	} {
		if err := errors.Join(host.evict(), touchMemory(sizeBytes+sizeBytes/2)); err != nil {
			return paced{}, nil, err
		}
		if *read.result, err = u.produceDuring(ctx, read.work); err != nil {
			return paced{}, nil, err
		}
	}
	return busy, []sample{
		{"The reader's MB/s", megabytes(int64(sizeBytes)) / busy.span.to.Sub(busy.span.from).Seconds(), goal{}},
		{"Produce p99 while consuming at 1 Gbit/s, ms", steady.p99(), goal{}},
		{"Produce p99 while `cat` reads the files instead, ms", bare.p99(), goal{}},
	}, host.deleteTopic(ctx, s.topic.name)
}

func (s *store) catSegments(ctx context.Context) (interval, error) {
	from := time.Now()
	err := exec.CommandContext(ctx, "cat", s.segments(s.topic.name)...).Run()
	return interval{from, time.Now()}, err
}

// readBeside has a child read the store, and returns the time that it took.
func (s *store) readBeside(ctx context.Context, pause time.Duration) (interval, error) {
	count := s.count + 1
	if pause > 0 {
		count /= 4 // which takes about as long
	}
	reader, err := startChild(ctx, readingChild, s.topic.addrs[0], s.topic.name, strconv.Itoa(count), pause.String())
	if err != nil {
		return interval{}, err
	}
	from := time.Now()
	status, err := reader.Wait(ctx)
	if err != nil || status != 0 {
		return interval{}, errors.Join(err, reader.Kill(), fmt.Errorf("the reader failed: %s", reader.Output()))
	}
	return interval{from, time.Now()}, nil
}

// readRecords takes an address, a topic, the least number of batches to read, and the time from one fetch to the next.
func readRecords(args []string) error {
	count, countErr := strconv.Atoi(args[2])
	pause, pauseErr := time.ParseDuration(args[3])
	b, batchesErr := newBatches(coldBatchBytes, kgo.NoCompression())
	conn, dialErr := dialPartition(context.Background(), args[0], args[1], 0)
	if err := errors.Join(countErr, pauseErr, batchesErr, dialErr); err != nil {
		return err
	}
	fmt.Println("reading")
	if pause == 0 {
		return conn.verify(b, count)
	}
	_, err := conn.checkUntil(b, 0, int64(count*b.records), pause) // a part, so the last fetch may go beyond it
	return err
}
