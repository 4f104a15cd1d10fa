package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

// A flood keeps up to 28 MB unacknowledged, about what Java's producer buffers by default.
const (
	chunkRecords = 1024
	windowChunks = 256
)

// newClient keeps back-offs short, so that a topic which is still being created delays nobody.
func (d *deployment) newClient(extra ...kgo.Opt) (*kgo.Client, error) {
	if addr := d.Brokers()[0].ListenerAddr(tlsListener); addr != "" {
		extra = append(extra, kgo.SeedBrokers(addr), kgo.DialTLSConfig(d.TLS(cluster.Admin)))
	}
	return kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(d.Bootstrap()...),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.MaxBufferedRecords(2 * windowChunks * chunkRecords),
		kgo.UnknownTopicRetries(-1),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 2 * time.Millisecond }),
	}, extra)...)
}

// writer produces a stream in order, idempotently. One goroutine sends.
type writer struct {
	stream
	client *kgo.Client
	sent   int
	failed atomic.Pointer[error]
	// acknowledged, unless nil, gets the number of each record that pace has had stored.
	acknowledged func(number int)
	// headers, unless nil, gives each record its headers.
	headers func(number int, now time.Time) []kgo.RecordHeader
}

// newWriter returns once each partition has acknowledged its first record, which keeps connecting, the
// producer id and the followers' first fetch out of every measurement.
func (d *deployment) newWriter(ctx context.Context, s stream, extra ...kgo.Opt) (*writer, error) {
	client, err := d.newClient(extra...)
	if err != nil {
		return nil, err
	}
	w := &writer{stream: s, client: client}
	for range s.partitions {
		w.send(new(kgo.Record), time.Now(), w.noteFailure)
	}
	if err := w.flush(ctx); err != nil {
		client.Close()
		return nil, err
	}
	return w, nil
}

func (w *writer) send(r *kgo.Record, now time.Time, promise func(*kgo.Record, error)) {
	*r = w.record(w.sent)
	r.Timestamp = now
	if w.headers != nil {
		r.Headers = w.headers(w.sent, now)
	}
	w.sent++
	w.client.Produce(context.Background(), r, promise)
}

func (w *writer) noteFailure(_ *kgo.Record, err error) {
	if err != nil {
		w.failed.CompareAndSwap(nil, new(fmt.Errorf("producing: %w", err)))
	}
}

// flush fails unless every record sent has been acknowledged.
func (w *writer) flush(ctx context.Context) error {
	err := w.client.Flush(ctx)
	if failure := w.failed.Load(); failure != nil {
		return *failure
	}
	return err
}

// chunk is a group of records that is used again once all are acknowledged.
type chunk struct {
	records [chunkRecords]kgo.Record
	promise func(*kgo.Record, error)
}

// flood sends the rest of the stream as fast as it is taken.
func (w *writer) flood(ctx context.Context) error {
	free := make(chan *chunk, windowChunks)
	for range windowChunks {
		c, answered := new(chunk), 0
		// The client calls promises one at a time.
		c.promise = func(r *kgo.Record, err error) {
			w.noteFailure(r, err)
			if answered++; answered%chunkRecords == 0 {
				free <- c
			}
		}
		free <- c
	}
	for w.sent < w.maxCount() {
		select {
		case c := <-free:
			now := time.Now()
			for i := range min(chunkRecords, w.maxCount()-w.sent) {
				w.send(&c.records[i], now, c.promise)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return w.flush(ctx)
}

// schedule gives records their send times: a burst every millisecond, whatever the server does.
type schedule struct {
	start          time.Time
	first          int // the number of the record due at start
	perMillisecond int
}

func (s schedule) due(number int) time.Time {
	return s.start.Add(time.Duration((number-s.first)/s.perMillisecond) * time.Millisecond)
}

// pace sends on schedule until the stream or the context ends.
func (w *writer) pace(ctx context.Context, s schedule) error {
	promise := func(r *kgo.Record, err error) {
		if w.noteFailure(r, err); err == nil && w.acknowledged != nil {
			w.acknowledged(int(r.Offset)*w.partitions + int(r.Partition))
		}
	}
	for w.sent < w.maxCount() && ctx.Err() == nil {
		due := s.due(w.sent)
		waitUntil(due)
		burst := make([]kgo.Record, min(s.perMillisecond, w.maxCount()-w.sent))
		for i := range burst {
			w.send(&burst[i], due, promise)
		}
	}
	return w.flush(ctx)
}

// waitUntil avoids time.Sleep, from which an idle Go program wakes up to a millisecond late.
func waitUntil(due time.Time) {
	for wait := time.Until(due); wait > 0; wait = time.Until(due) {
		_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(wait.Nanoseconds()))) // EINTR loops
	}
}

// read consumes and checks the first count records of a stream. Unless it is nil, arrived gets each
// record's number and the time at which the client handed it over.
func (d *deployment) read(
	ctx context.Context, s stream, count int, arrived func(int, time.Time), extra ...kgo.Opt,
) error {
	starts := map[int32]kgo.Offset{}
	for partition := range int32(s.partitions) {
		starts[partition] = kgo.NewOffset().AtStart()
	}
	client, err := d.newClient(append(extra, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.topic: starts}))...)
	if err != nil {
		return err
	}
	// Closing can wait for a parked fetch, which is no part of the time that reading takes.
	defer func() { go client.Close() }()
	for checker := newChecker(s, count); checker.missing() > 0; {
		fetches := client.PollFetches(ctx)
		now := time.Now()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("%d of %d records are missing: %w", checker.missing(), count, err)
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			err = errors.Join(err, checker.checkEnd(p.Partition, p.HighWatermark))
		})
		if err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			number, err := checker.check(r)
			if err != nil {
				return err
			}
			if arrived != nil {
				arrived(number, now)
			}
		}
	}
	return nil
}
