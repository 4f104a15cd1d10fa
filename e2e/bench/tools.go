package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/klamm-mq/klamm/e2e/internal/kafkadist"
)

const latencyToolRecords = 10_000

// tool runs one of Kafka's tools, and returns the numbers that the pattern's groups find in its output.
func (d *deployment) tool(ctx context.Context, class, args, pattern string) (numbers []float64, c cost, err error) {
	classpath, err := kafkadist.Classpath(ctx)
	if err != nil {
		return nil, c, err
	}
	cmd := exec.CommandContext(ctx, "java", slices.Concat(
		[]string{"-Xmx512m", kafkadist.Quiet, "-cp", classpath, "org.apache.kafka.tools." + class},
		[]string{"--bootstrap-server", strings.Join(d.Bootstrap(), ",")}, strings.Fields(args))...)
	cmd.Stderr = os.Stderr
	var output []byte
	c, err = d.measure(func() (err error) {
		output, err = cmd.Output()
		return err
	})
	found := regexp.MustCompile(pattern).FindSubmatch(output)
	if err != nil || found == nil {
		return nil, c, errors.Join(err, fmt.Errorf("%s printed:\n%s", class, output))
	}
	for _, text := range found[1:] {
		number, parseErr := strconv.ParseFloat(string(text), 64)
		numbers, err = append(numbers, number), errors.Join(err, parseErr)
	}
	return numbers, c, err
}

// runTools measures with Kafka's own programs at their defaults. They count records, but do not compare them.
func runTools(ctx context.Context, c *contest, d *deployment) ([]sample, error) {
	topic, err := d.spreadTopic(ctx, partitionCount)
	if err := errors.Join(err, settle(ctx, c.deployments...), touchMemory(2*c.records*recordBytes)); err != nil {
		return nil, err
	}
	produced, in, err := d.tool(ctx, "ProducerPerformance",
		fmt.Sprintf("--topic %s --num-records %d --record-size %d --throughput -1", topic, c.records, recordBytes),
		fmt.Sprintf(`%d records sent, ([\d.]+) records/sec .*99\.9th`, c.records))
	if err != nil {
		return nil, err
	}
	// The last column is the rate without the time taken to join the group.
	consumed, out, err := d.tool(ctx, "ConsumerPerformance",
		fmt.Sprintf("--topic %s --group %[1]s --num-records %d", topic, c.records),
		fmt.Sprintf(`, %d, .*, ([\d.]+)\n`, c.records))
	if err != nil {
		return nil, err
	}
	latency, _, err := d.tool(ctx, "EndToEndLatency",
		fmt.Sprintf("--topic %s --num-records %d --producer-acks all --record-size %d",
			topic, latencyToolRecords, recordBytes),
		`Avg latency: ([\d.]+) ms`)
	if err != nil {
		return nil, err
	}
	gigabytes := float64(c.records) * recordBytes / 1e9
	return []sample{
		{"ProducerPerformance, records/s", produced[0], atLeastKafka},
		{"ConsumerPerformance, records/s", consumed[0], atLeastKafka},
		{"EndToEndLatency, mean, ms", latency[0], atMostKafka},
		{"Server CPU producing, s/GB", in.serverCPU.Seconds() / gigabytes, atMostKafka},
		{"Server CPU consuming, s/GB", out.serverCPU.Seconds() / gigabytes, atMostKafka},
	}, d.deleteTopic(ctx, topic)
}
