package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// maxPacedTime is the longest that a produce latency run can last.
const maxPacedTime = 3 * time.Minute

// benchUpkeep measures what compaction and retention cost the producers of another topic on the same node.
func benchUpkeep(ctx context.Context, o options, subject system) ([]*table, error) {
	s := subject
	s.options.Settings = maps.Clone(s.options.Settings)
	// Only so that the work starts when it is asked for.
	s.options.Settings["log.cleaner.backoff.ms"] = "50"
	s.options.Settings["log.retention.check.interval.ms"] = "50"
	d, err := s.deploy(ctx, 1, 0)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	u := upkeep{contest{options: o, deployments: []*deployment{d}}, d}
	rate, keys := formatNumber(float64(o.ratePerSecond)), formatNumber(float64(o.keys))
	compaction := &table{title: fmt.Sprintf("Compacting %s keys beside %s records/s", keys, rate)}
	retention := &table{title: fmt.Sprintf("Deleting segments beside %s records/s", rate)}
	err = d.step(ctx, "compaction", func(ctx context.Context) error { return u.compaction(ctx, compaction) })
	for run := 0; run < o.runs && err == nil; run++ {
		err = d.step(ctx, "retention", func(ctx context.Context) error { return u.retention(ctx, retention) })
	}
	return []*table{compaction, retention}, err
}

type upkeep struct {
	contest
	d *deployment
}

func (u upkeep) compaction(ctx context.Context, t *table) error {
	s, err := u.load(ctx, 128<<20, u.keys+u.keys/2, u.keys)
	if err != nil {
		return err
	}
	// A new process has no spare heap from the load in which the cleaner's memory could hide.
	if err := errors.Join(u.d.Restart(ctx), u.d.awaitHealthy(ctx)); err != nil {
		return err
	}
	quiet, err := u.baseline(ctx, 3*u.latencyTime)
	if err != nil {
		return err
	}
	busy, err := u.produceDuring(ctx, func(ctx context.Context) (span interval, err error) {
		// The lag makes the cleaner take the active segment too.
		err = u.d.alterTopic(ctx, s.topic, "cleanup.policy", "compact", "max.compaction.lag.ms", "1")
		if err != nil {
			return span, err
		}
		span.from = time.Now()
		return span.until(ctx, func() bool {
			return strings.Contains(u.d.Nodes[0].Log(), fmt.Sprintf(" endOffset=%d ", s.maxCount()))
		})
	})
	if err != nil {
		return err
	}
	if err := u.d.readCompacted(ctx, s); err != nil {
		return err
	}
	t.add(u.d.name, append(compare(quiet, busy, "cleaning"),
		sample{"Extra server memory, MB", megabytes(busy.peakRSSBytes - quiet.peakRSSBytes), atMost(256)})...)
	return u.d.deleteTopic(ctx, s.topic)
}

// retention lets the segments of a topic expire at the pace at which a flood wrote them.
func (u upkeep) retention(ctx context.Context, t *table) error {
	began := time.Now()
	s, err := u.load(ctx, int64(max(u.records*recordBytes/16, 1<<20)), u.records, 0)
	if err != nil {
		return err
	}
	quiet, err := u.baseline(ctx, u.latencyTime)
	if err != nil {
		return err
	}
	loadedBytes := u.d.storedBytes(s.topic)
	busy, err := u.produceDuring(ctx, func(ctx context.Context) (span interval, err error) {
		// The change of the setting, which the controller syncs, is over before the first segment expires.
		age := time.Since(began) + latencyLeadIn
		if err := u.d.alterTopic(ctx, s.topic, "retention.ms", strconv.FormatInt(age.Milliseconds(), 10)); err != nil {
			return span, err
		}
		if span, err = span.until(ctx, func() bool { return u.d.storedBytes(s.topic) < loadedBytes }); err != nil {
			return span, err
		}
		return interval{from: span.to}.until(ctx, func() bool { return u.d.storedBytes(s.topic) == 0 })
	})
	if err != nil {
		return err
	}
	t.add(u.d.name, append(compare(quiet, busy, "deleting"), sample{"Deleted, MB", megabytes(loadedBytes), goal{}})...)
	return u.d.deleteTopic(ctx, s.topic)
}

// load floods a new topic of one partition.
func (u upkeep) load(ctx context.Context, segmentBytes int64, count, keys int) (stream, error) {
	topic, err := u.d.createTopic(ctx, []int32{u.d.Nodes[0].ID})
	if err == nil {
		err = u.d.alterTopic(ctx, topic, "segment.bytes", strconv.FormatInt(segmentBytes, 10))
	}
	if err != nil {
		return stream{}, err
	}
	w, err := u.d.newWriter(ctx, newStream(topic, 1, count).withKeys(keys), kgo.ProducerLinger(floodLinger))
	if err != nil {
		return stream{}, err
	}
	defer w.client.Close()
	return w.stream, w.flood(ctx)
}

// interval is the time that a latency run counts.
type interval struct{ from, to time.Time }

// until waits for done, and ends the interval at the last look that found it false.
func (span interval) until(ctx context.Context, done func() bool) (interval, error) {
	for look := time.Now(); !done(); look = time.Now() {
		span.to = look
		if err := sleep(ctx, pollPause/4); err != nil {
			return span, err
		}
	}
	return span, nil
}

// paced is the outcome of a produce latency run.
type paced struct {
	cost
	span        interval
	latenciesMs []float64
}

func (p paced) p99() float64 { return quantile(p.latenciesMs, 0.99) }

func compare(quiet, busy paced, work string) []sample {
	without, with := quiet.p99(), busy.p99()
	return []sample{
		{"Produce p99 without " + work + ", ms", without, goal{}},
		{"Produce p99 while " + work + ", ms", with, goal{}},
		{"Ratio of the two", with / without, atMost(2)},
		{"Time measured while " + work + ", s", busy.span.to.Sub(busy.span.from).Seconds(), goal{}},
	}
}

// baseline looks at the clock as often as the other runs look at the server.
func (u upkeep) baseline(ctx context.Context, length time.Duration) (paced, error) {
	return u.produceDuring(ctx, func(ctx context.Context) (interval, error) {
		span := interval{from: time.Now()}
		return span.until(ctx, func() bool { return time.Since(span.from) > length })
	})
}

// produceDuring sends on schedule to a new topic while work runs, and counts the records that were due in the
// interval that work returns. A latency runs from a record's due time to its acknowledgement.
func (u upkeep) produceDuring(
	ctx context.Context, work func(context.Context) (interval, error),
) (run paced, err error) {
	perMillisecond := u.ratePerSecond / 1000
	w, err := u.prepare(ctx, u.d, int(maxPacedTime.Milliseconds())*perMillisecond)
	if err != nil {
		return run, err
	}
	defer w.client.Close()
	acknowledged := make([]time.Duration, w.maxCount())
	plan := schedule{time.Now(), w.sent, perMillisecond}
	w.acknowledged = func(number int) { acknowledged[number] = time.Since(plan.start) }

	sending, stop := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() { _ = w.pace(sending, plan) }) // the flush below reports a failure
	if err = sleep(ctx, latencyLeadIn); err == nil {
		run.cost, err = u.d.measure(func() (err error) {
			run.span, err = work(sending)
			return err
		})
	}
	stop()
	sender.Wait()
	if err := errors.Join(err, w.flush(ctx)); err != nil {
		return run, err
	}
	for number := plan.first; number < w.sent; number++ {
		if due := plan.due(number); !due.Before(run.span.from) && due.Before(run.span.to) {
			run.latenciesMs = append(run.latenciesMs, milliseconds(acknowledged[number]-due.Sub(plan.start)))
		}
	}
	switch {
	case w.sent == w.maxCount():
		return run, fmt.Errorf("the work took longer than %v", maxPacedTime)
	case len(run.latenciesMs) == 0:
		return run, errors.New("the work ended before anything was measured; raise -keys or -records")
	}
	if err := u.d.read(ctx, w.stream, w.sent, nil); err != nil {
		return run, err
	}
	return run, u.d.deleteTopic(ctx, w.topic)
}

func (d *deployment) segments(topic string) []string {
	paths, _ := filepath.Glob(filepath.Join(d.Dir, "*", "*", topic+"-*", "*.log")) // the pattern is sound
	return paths
}

// storedBytes adds up a topic's segments. One that goes meanwhile counts as gone.
func (d *deployment) storedBytes(topic string) (total int64) {
	for _, path := range d.segments(topic) {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}
