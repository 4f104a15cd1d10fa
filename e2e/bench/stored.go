package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	storedFactor = 10
	seeks        = 200
	appendBytes  = 50_000_000
)

// store is one node with one large partition.
type store struct {
	*deployment
	topic   rawTopic
	batches *batches
	count   int // of the batches that the first producer wrote
	total   int // of all batches
}

// storeTimes is one run on a store. Each step begins with nothing in the page cache.
type storeTimes struct{ restart, seek, append time.Duration }

func (s *store) fill(ctx context.Context, sizeBytes int) (err error) {
	if s.topic, err = s.newRawTopic(ctx, 1); err != nil {
		return err
	}
	producer, err := s.topic.newProducer(ctx, 0, s.batches)
	if err != nil {
		return err
	}
	s.count = sizeBytes / len(s.batches.built[0])
	if err := producer.send(s.count, idempotentInFlight); err != nil {
		return err
	}
	return s.verify(producer)
}

// verify reads back what the latest producer wrote.
func (s *store) verify(producer *rawProducer) error {
	earlier := s.total
	s.total += producer.sent
	return producer.verifyAfter(s.batches, earlier, producer.sent)
}

// evict drops the cluster's files from the page cache.
func (d *deployment) evict() error {
	syscall.Sync()
	return filepath.WalkDir(d.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var file *os.File
			if file, err = os.Open(path); err == nil {
				err = errors.Join(dropCached(file), file.Close())
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// seek fetches and checks the batch of that number.
func (s *store) seek(conn *rawPartition, number int) error {
	offset := int64(number * s.batches.records)
	fetched, err := conn.fetch(offset, 1, 0)
	if err != nil {
		return err
	}
	checker := batchChecker{batches: s.batches, offset: offset, seen: map[int64]int{producerOf(fetched): number}}
	if err := checker.check(fetched); err != nil || checker.offset > offset {
		return err
	}
	return fmt.Errorf("nothing came for offset %d", offset)
}

func (s *store) run(ctx context.Context, random *rand.Rand) (times storeTimes, err error) {
	if err := errors.Join(s.Stop(ctx), s.evict(), s.Start(ctx)); err != nil {
		return times, err
	}
	conn, err := s.topic.dial(ctx, 0)
	if err != nil {
		return times, err
	}
	if err := eventually(ctx, time.Millisecond, func() error { return s.seek(conn, 0) }); err != nil {
		return times, err
	}
	times.restart = time.Since(s.Nodes[0].Process().Started())

	for range seeks {
		if err := s.evict(); err != nil {
			return times, err
		}
		start := time.Now()
		if err := s.seek(conn, random.IntN(s.count)); err != nil {
			return times, err
		}
		times.seek += time.Since(start) / seeks
	}

	producer, err := s.topic.newProducer(ctx, 0, s.batches)
	if err := errors.Join(err, s.evict(), touchMemory(2*appendBytes)); err != nil {
		return times, err
	}
	start := time.Now()
	err = producer.send(appendBytes/len(s.batches.built[0]), idempotentInFlight)
	if times.append = time.Since(start); err != nil {
		return times, err
	}
	return times, s.verify(producer)
}

// benchStored compares a node that stores -bytes with one that stores ten times as much.
func benchStored(ctx context.Context, o options, subject system) ([]*table, error) {
	b, err := newBatches(16<<10, kgo.NoCompression())
	if err != nil {
		return nil, err
	}
	var stores [2]store
	var sizes [2]string
	for i, sizeBytes := range []int{o.rawBytes, storedFactor * o.rawBytes} {
		d, err := subject.deploy(ctx, 1, 0)
		if err != nil {
			return nil, err
		}
		defer d.Close()
		stores[i], sizes[i] = store{deployment: d, batches: b}, formatNumber(float64(sizeBytes)/1e9)+" GB"
		if err := d.step(ctx, "filling", func(ctx context.Context) error { return stores[i].fill(ctx, sizeBytes) }); err != nil {
			return nil, err
		}
	}
	t := &table{title: fmt.Sprintf("%s stored against %s, outside the page cache", sizes[1], sizes[0])}
	random := rand.New(rand.NewPCG(1, 1))
	for run := range o.runs {
		var times [2]storeTimes
		for _, i := range []int{run % 2, 1 - run%2} {
			err := stores[i].step(ctx, "stored", func(ctx context.Context) (err error) {
				times[i], err = stores[i].run(ctx, random)
				return err
			})
			if err != nil {
				return []*table{t}, err
			}
		}
		pair := func(name string, small, large time.Duration) []sample {
			return []sample{
				{fmt.Sprintf("%s with %s, ms", name, sizes[0]), milliseconds(small), goal{}},
				{fmt.Sprintf("%s, %s ÷ %s", name, sizes[1], sizes[0]), float64(large) / float64(small), atMost(1.2)},
			}
		}
		t.add(klamm, slices.Concat(
			pair("Appending 50 MB", times[0].append, times[1].append),
			pair("A random seek", times[0].seek, times[1].seek),
			pair("A clean restart", times[0].restart, times[1].restart))...)
	}
	return []*table{t}, nil
}
