package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/webconsole"
)

const (
	consolePartitions = 10 // of each topic
	topicsPerGroup    = 5
	consoleRecords    = 10 // in each partition
	// A run lasts longer than the console's interval, so that some requests meet its work in the background.
	consoleRunTime = 6 * time.Second
)

// benchConsole times every page of a console that watches a large cluster, and measures its memory.
func benchConsole(ctx context.Context, o options, subject system) ([]*table, error) {
	d, err := subject.deploy(ctx, 1, 3) // A fourth broker gives a drain somewhere to go.
	if err != nil {
		return nil, err
	}
	defer d.Close()
	groups := (o.topics + topicsPerGroup - 1) / topicsPerGroup
	t := &table{title: fmt.Sprintf("The console with %s topics, %s partitions of three replicas and %d groups",
		formatNumber(float64(o.topics)), formatNumber(float64(o.topics*consolePartitions)), groups)}
	err = d.step(ctx, "filling", func(ctx context.Context) error { return d.fillForConsole(ctx, o.topics) })
	if err != nil {
		return nil, err
	}
	return []*table{t}, d.step(ctx, "console", func(ctx context.Context) error {
		console, err := webconsole.Start(ctx,
			"--bootstrap-server", strings.Join(d.Bootstrap(), ","), "--alert-lag", "10")
		if err != nil {
			return err
		}
		defer console.Kill() //nolint:errcheck // it has nothing to save
		err = eventually(ctx, 100*time.Millisecond, func() error { return seesAll(ctx, console, o.topics, groups) })
		for run := 0; run < o.runs && err == nil; run++ {
			var samples []sample
			if samples, err = browse(ctx, console); err == nil {
				t.add(klamm, samples...)
			}
		}
		return err
	})
}

// fillForConsole makes topics with records in every partition, and groups that have read one record of each.
func (d *deployment) fillForConsole(ctx context.Context, topics int) error {
	client, err := d.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	admin, value := kadm.NewClient(client), []byte(strings.Repeat("value ", 20))
	var names []string
	for i := range topics {
		names = append(names, fmt.Sprint("topic-", i))
	}
	for some := range slices.Chunk(names, 100) {
		created, err := admin.CreateTopics(ctx, consolePartitions, 3, nil, some...)
		if err := errors.Join(err, created.Error()); err != nil {
			return err
		}
		var records []*kgo.Record
		for _, name := range some {
			for i := range int32(consolePartitions * consoleRecords) {
				records = append(records, &kgo.Record{Topic: name, Partition: i % consolePartitions, Value: value})
			}
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
	}
	for i, some := range slices.Collect(slices.Chunk(names, topicsPerGroup)) {
		var offsets kadm.Offsets
		for _, name := range some {
			for partition := range int32(consolePartitions) {
				offsets.AddOffset(name, partition, 1, -1)
			}
		}
		err := eventually(ctx, 100*time.Millisecond, func() error {
			return admin.CommitAllOffsets(ctx, fmt.Sprint("group-", i), offsets)
		})
		if err != nil {
			return err
		}
	}
	return settle(ctx, d)
}

// seesAll makes sure that the pages to be timed are not quick for being empty.
func seesAll(ctx context.Context, console *webconsole.Console, topics, groups int) error {
	type totals struct{ Topics, Groups, Lag int }
	var overview struct{ Totals totals }
	if err := console.Twin(ctx, "/", &overview); err != nil {
		return err
	}
	want := totals{topics, groups, topics * consolePartitions * (consoleRecords - 1)}
	if overview.Totals != want {
		return fmt.Errorf("the console sees %+v, want %+v", overview.Totals, want)
	}
	return nil
}

// browse asks for each page and its twin in turn, again and again, and keeps the slowest answers.
func browse(ctx context.Context, console *webconsole.Console) (samples []sample, err error) {
	paths := append(webconsole.Pages("topic-0", "group-0", 1), "/topics?sort=-size&q=1", "/groups?sort=-lag")
	slowest := make([]time.Duration, len(paths))
	for began := time.Now(); time.Since(began) < consoleRunTime; {
		for i, path := range paths {
			for _, prefix := range []string{"", "/api/v1"} {
				asked := time.Now()
				if _, err := console.Get(ctx, prefix+path); err != nil {
					return nil, err
				}
				slowest[i] = max(slowest[i], time.Since(asked))
			}
		}
	}
	for i, path := range paths {
		samples = append(samples, sample{"`" + path + "`, slowest ms", slowest[i].Seconds() * 1000, atMost(500)})
	}
	peakBytes, err := peakResidentBytes(console.PID())
	return append(samples, sample{"Peak memory of the console, MB", float64(peakBytes) / 1e6, atMost(100)}), err
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func peakResidentBytes(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := highWaterMark.FindSubmatch(status)
	if match == nil {
		return 0, errors.Join(errors.New("the process's status has no VmHWM"), err)
	}
	kilobytes, err := strconv.ParseInt(string(match[1]), 10, 64)
	return kilobytes << 10, err
}
