package main

import (
	"context"
	"log"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

// setup is a kind of cluster. Each node holds a replica of every partition.
type setup struct {
	nodes int
	// tls sends records over a second listener, with TLS and client certificates.
	tls bool
}

const tlsListener = "SSL"

// workload is one table, whose columns are filled by runs that alternate between the systems.
type workload struct {
	part, title string
	setup
	run func(context.Context, *contest, *deployment) ([]sample, error)
}

var workloads = []workload{
	{"single", "One node, batches of up to 1 MB", setup{nodes: 1},
		flood{maxBatchBytes: 1_000_000, latency: true, rateGoal: atLeast(1e6), cpuGoal: atMostKafka}.run},
	{"small-batches", "One node, batches of up to 16 KB", setup{nodes: 1},
		flood{maxBatchBytes: 16 << 10, rateGoal: atLeast(1e6), cpuGoal: atMostKafka}.run},
	{"requests", "One record a request, 64 connections", setup{nodes: 1},
		prebuilt{connections: 64, cpuGoal: atMostOfKafka(0.5)}.run},
	{"built-16k", "Built batches of 16 KB, one replica", setup{nodes: 1},
		prebuilt{batchBytes: 16 << 10, cpuGoal: atMostOfKafka(0.6)}.run},
	{"built-1m", "Built batches of 1 MB, one replica", setup{nodes: 1},
		prebuilt{batchBytes: 1_000_000, withFloor: true, cpuGoal: atMostKafka}.run},
	{"lz4", "Built batches of 64 KB before lz4", setup{nodes: 1},
		prebuilt{batchBytes: 64 << 10, codec: kgo.Lz4Compression(), cpuGoal: atMostKafka}.run},
	{"zstd", "Built batches of 64 KB before zstd", setup{nodes: 1},
		prebuilt{batchBytes: 64 << 10, codec: kgo.ZstdCompression(), cpuGoal: atMostKafka}.run},
	{"sustained", "100 MB/s into one partition, past the end of a segment", setup{nodes: 1}, runSustained},
	{"waiting", "5,000 waiting consumers beside a producer", setup{nodes: 1}, neighbour(waitingConsumers).run},
	{"cold-reader", "A reader catching up from disk beside a producer", setup{nodes: 1}, neighbour(coldReader).run},
	{"tools", "Kafka's own tools, one node", setup{nodes: 1}, runTools},
	{"transactions", "Transactions, one node", setup{nodes: 1}, runTransactions},
	{"rebalance", "200 members over 2,000 partitions, with group.protocol=consumer", setup{nodes: 1},
		runRebalance},
	{"tls", "One node over TLS, batches of up to 1 MB", setup{nodes: 1, tls: true},
		flood{maxBatchBytes: 1_000_000, rateGoal: atLeastKafka, cpuGoal: atMostKafka}.run},
	{"replicated", "Three nodes, three replicas, batches of up to 1 MB", setup{nodes: 3},
		flood{maxBatchBytes: 1_000_000, latency: true, rateGoal: atLeast(1e6)}.run},
	{"built-replicated", "Built batches of 16 KB, three replicas", setup{nodes: 3},
		prebuilt{batchBytes: 16 << 10, cpuGoal: atMostOfKafka(0.6)}.run},
	{"transactions", "Transactions, three nodes, three replicas", setup{nodes: 3}, runTransactions},
}

// contest runs the workloads of one setup. All systems stay up throughout, so that the JVM stays
// warm while the runs alternate.
type contest struct {
	options
	workloads    []workload
	onePartition bool // prepare makes topics of one partition
	deployments  []*deployment
}

func benchWorkloads(ctx context.Context, o options, systems []system, kind setup) ([]*table, error) {
	c := contest{options: o}
	var tables []*table
	for _, w := range workloads {
		if w.setup == kind && slices.Contains(o.parts, w.part) {
			c.workloads = append(c.workloads, w)
			tables = append(tables, &table{title: w.title})
		}
	}
	for _, s := range systems {
		if kind.tls {
			// Left alone, Java would pick the dearer AES-256.
			s.options.Settings = maps.Clone(s.options.Settings)
			s.options.Settings["ssl.cipher.suites"] = "TLS_AES_128_GCM_SHA256"
			s.options.Listeners = []string{"PLAINTEXT", tlsListener}
			s.options.Security = &cluster.Security{Protocols: map[string]string{cluster.ControllerListener: "PLAINTEXT"}}
		}
		d, err := s.deploy(ctx, kind.nodes, 0)
		if err != nil {
			return nil, err
		}
		defer d.Close()
		c.deployments = append(c.deployments, d)
	}
	for i, w := range c.workloads {
		for _, d := range c.deployments {
			if err := c.warm(ctx, d, w); err != nil {
				return tables[:i], err
			}
		}
		for range o.runs {
			for _, d := range c.deployments {
				samples, err := c.run(ctx, d, w)
				if err != nil {
					return tables[:i+1], err
				}
				tables[i].add(d.name, samples...)
			}
			slices.Reverse(c.deployments) // so that no system always follows the same run
		}
	}
	return tables, nil
}

// warm runs a workload once, and for JVMs again until each has had the warm-up time, since they share the cores.
func (c *contest) warm(ctx context.Context, d *deployment, w workload) error {
	brief := *c
	brief.endToEndTime = min(c.endToEndTime, c.latencyTime) // which leaves most of the time to the full load
	for start := time.Now(); ; {
		samples, err := brief.run(ctx, d, w)
		if err != nil {
			return err
		}
		log.Printf("%s, warming up: %s: %v", d.name, w.title, samples)
		if !d.isKafka() || time.Since(start) >= c.warmUp*time.Duration(w.nodes) {
			return nil
		}
	}
}

func (c *contest) run(ctx context.Context, d *deployment, w workload) (samples []sample, err error) {
	err = d.step(ctx, w.part, func(ctx context.Context) error {
		samples, err = w.run(ctx, c, d)
		return err
	})
	return samples, err
}
