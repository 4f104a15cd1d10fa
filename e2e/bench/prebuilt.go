package main

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	// idempotentInFlight is the most requests that an idempotent producer may have unanswered.
	idempotentInFlight = 5
	// fetchPasses makes fetching last about as long as producing.
	fetchPasses = 3
)

// serverBound is the goal for producing built batches, where the server takes most of the CPU time.
var serverBound = atLeastOfKafka(1.5)

// rawTopic is a topic on a cluster or on the floor. Partitions are led by the addresses in turn.
type rawTopic struct {
	name       string
	partitions int
	addrs      []string
	servers    processes
	producerID func(context.Context) (int64, error)
}

func (d *deployment) newRawTopic(ctx context.Context, partitions int) (rawTopic, error) {
	name, err := d.spreadTopic(ctx, partitions)
	return rawTopic{name, partitions, d.Bootstrap(), processesOf(d), d.newProducerID}, err
}

func (d *deployment) newProducerID(ctx context.Context) (id int64, err error) {
	err = eventually(ctx, pollPause, func() error {
		response, err := ask[*kmsg.InitProducerIDResponse](ctx, d.Nodes[0].Addr(), kmsg.NewPtrInitProducerIDRequest())
		if err != nil {
			return err
		}
		id = response.ProducerID
		return kerr.ErrorForCode(response.ErrorCode)
	})
	return id, err
}

func (t rawTopic) dial(ctx context.Context, partition int) (*rawPartition, error) {
	return dialPartition(ctx, t.addrs[partition%len(t.addrs)], t.name, int32(partition))
}

// newProducer returns once the partition has acknowledged the producer's first batch.
func (t rawTopic) newProducer(ctx context.Context, partition int, b *batches) (*rawProducer, error) {
	id, err := t.producerID(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := t.dial(ctx, partition)
	if err != nil {
		return nil, err
	}
	producer := newRawProducer(conn, b, id)
	return producer, eventually(ctx, pollPause, func() error { return producer.send(1, 1) })
}

// prebuilt measures a server with a client that costs little: it sends built batches and compares fetched bytes.
type prebuilt struct {
	batchBytes int // before compression; 0 for one record
	codec      kgo.CompressionCodec
	// Each connection is one producer, dealt to the partitions in turn. The default is one for each partition.
	connections int
	withFloor   bool
	cpuGoal     goal
}

// rawCosts is what producing and fetching a number of batches took.
type rawCosts struct {
	batches int
	in, out cost
}

func (p prebuilt) load(ctx context.Context, c *contest, t rawTopic, b *batches) (costs rawCosts, err error) {
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	producers := make([]*rawProducer, max(p.connections, t.partitions))
	each, inFlight := c.rawBytes/(b.records*recordBytes*len(producers))+1, idempotentInFlight
	if b.records == 1 {
		each, inFlight = c.requests/len(producers)+1, 1
	}
	costs.batches = each * len(producers)
	stored := make([]int, t.partitions)
	for i := range producers {
		if producers[i], err = t.newProducer(ctx, i%t.partitions, b); err != nil {
			return costs, err
		}
		stored[i%t.partitions] += 1 + each
	}
	storedBytes := len(t.addrs) * costs.batches * len(b.built[0])
	if err := errors.Join(settle(ctx, c.deployments...), touchMemory(storedBytes+storedBytes/2)); err != nil {
		return costs, err
	}
	costs.in, err = t.servers.measure(func() error {
		var group errgroup.Group
		for _, producer := range producers {
			group.Go(func() error { return producer.send(each, inFlight) })
		}
		return group.Wait()
	})
	if err != nil {
		return costs, err
	}
	costs.out, err = t.servers.measure(func() error {
		var group errgroup.Group
		for partition, count := range stored {
			group.Go(func() (err error) {
				for pass := 0; pass < fetchPasses && err == nil; pass++ {
					err = producers[partition].verify(b, count)
				}
				return err
			})
		}
		return group.Wait()
	})
	return costs, err
}

func (p prebuilt) run(ctx context.Context, c *contest, d *deployment) ([]sample, error) {
	b, err := newBatches(p.batchBytes, p.codec)
	if err != nil {
		return nil, err
	}
	t, err := d.newRawTopic(ctx, partitionCount)
	if err != nil {
		return nil, err
	}
	costs, err := p.load(ctx, c, t, b)
	if err := errors.Join(err, d.deleteTopic(ctx, t.name)); err != nil {
		return nil, err
	}
	if requests := float64(costs.batches); b.records == 1 {
		return []sample{
			{"Requests/s", requests / costs.in.elapsed.Seconds(), serverBound},
			{"Server CPU, µs/request", float64(costs.in.serverCPU.Microseconds()) / requests, p.cpuGoal},
			{"Server's share of all CPU", costs.in.serverShare(), goal{}},
		}, nil
	}
	gigabytes := float64(costs.batches*b.records*recordBytes) / 1e9
	in, out := costs.in.serverCPU.Seconds()/gigabytes, costs.out.serverCPU.Seconds()/fetchPasses/gigabytes
	samples := []sample{
		{"Produced, MB/s", 1000 * gigabytes / costs.in.elapsed.Seconds(), serverBound},
		{"Fetched, MB/s", 1000 * fetchPasses * gigabytes / costs.out.elapsed.Seconds(), atLeastKafka},
		{"Server CPU producing, s/GB", in, p.cpuGoal},
		{"Server CPU fetching, s/GB", out, atMostKafka},
		{"Server's share of all CPU, producing", costs.in.serverShare(), goal{}},
		{"Server's share of all CPU, fetching", costs.out.serverShare(), goal{}},
	}
	if !p.withFloor || d.isKafka() {
		return samples, nil
	}
	floor, err := p.loadFloor(ctx, c, b)
	floorIn, floorOut := floor.in.serverCPU.Seconds()/gigabytes, floor.out.serverCPU.Seconds()/fetchPasses/gigabytes
	return append(samples,
		sample{"Produced to the floor, MB/s", 1000 * gigabytes / floor.in.elapsed.Seconds(), goal{}},
		sample{"Fetched from the floor, MB/s", 1000 * fetchPasses * gigabytes / floor.out.elapsed.Seconds(), goal{}},
		sample{"The floor's CPU producing, s/GB", floorIn, goal{}},
		sample{"The floor's CPU fetching, s/GB", floorOut, goal{}},
		sample{"Producing ÷ the floor", in / floorIn, atMost(1.5)},
		sample{"Fetching ÷ the floor", out / floorOut, atMost(1.5)},
	), err
}

func (p prebuilt) loadFloor(ctx context.Context, c *contest, b *batches) (rawCosts, error) {
	floor, err := startFloor(ctx, c.dir)
	if err != nil {
		return rawCosts{}, err
	}
	anyID := func(context.Context) (int64, error) { return 0, nil }
	costs, err := p.load(ctx, c, rawTopic{"floor", partitionCount, []string{floor.addr}, processes{floor.PID()}, anyID}, b)
	return costs, errors.Join(err, floor.close())
}
