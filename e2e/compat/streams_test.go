package compat

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

// wordCount feeds clients/WordCount.java and checks each count that it commits.
type wordCount struct {
	*fixture
	app            *cluster.Process
	writer, reader *kgo.Client
	random         *rand.Rand
	written, read  map[string]int
}

// launch starts the application with no local state.
func (w *wordCount) launch() {
	w.app = w.spawn(w.java("WordCount", w.bootstrap(), w.t.TempDir()))
}

func (w *wordCount) write(lines int) {
	var records []*kgo.Record
	for i := range lines {
		words := make([]string, 5)
		for j := range words {
			words[j] = fmt.Sprint("word", w.random.IntN(200))
			w.written[words[j]]++
		}
		records = append(records, &kgo.Record{
			Topic: "lines", Key: fmt.Append(nil, i), Value: []byte(strings.Join(words, " ")),
		})
	}
	w.must(w.writer.ProduceSync(w.ctx, records...).FirstErr())
}

// readUntil reads committed counts until done. A word's count must rise by exactly one each time.
func (w *wordCount) readUntil(done func() bool) {
	w.t.Helper()
	for !done() {
		if !w.app.Running() || w.ctx.Err() != nil {
			w.t.Fatalf("the counts are %v, want %v\n%s", w.read, w.written, w.app.Output())
		}
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		fetches := w.reader.PollFetches(ctx)
		cancel()
		for record := range fetches.RecordsAll() {
			word := string(record.Key)
			if w.read[word]++; string(record.Value) != strconv.Itoa(w.read[word]) || w.read[word] > w.written[word] {
				w.t.Fatalf("count number %d of %s is %s, and it was written %d times\n%s",
					w.read[word], word, record.Value, w.written[word], w.app.Output())
			}
		}
	}
}

func (w *wordCount) catchUp() {
	w.t.Helper()
	w.readUntil(func() bool { return maps.Equal(w.read, w.written) })
}

// busy gives the application a backlog, and returns once it has committed the first part of it.
func (w *wordCount) busy() {
	w.t.Helper()
	before := maps.Clone(w.read)
	w.write(10_000)
	w.readUntil(func() bool { return !maps.Equal(w.read, before) })
}

// coordinator returns the broker that coordinates the application's transactions.
func (w *wordCount) coordinator() *cluster.Node {
	listed, err := w.admin.ListTransactions(w.ctx, nil, nil)
	w.must(err)
	if len(listed) != 1 {
		w.t.Fatalf("the transactions are %+v, want the application's alone", listed)
	}
	return w.Nodes[listed.Sorted()[0].Coordinator]
}

func TestStreamsCountsExactlyOnceThroughKills(t *testing.T) {
	skipInSmoke(t)
	f := start(t, replicated())
	f.createTopic("lines", 3)
	f.createTopic("counts", 3)
	w := &wordCount{
		fixture: f, random: rand.New(rand.NewPCG(1, 2)), written: map[string]int{}, read: map[string]int{},
		writer: f.client(),
		reader: f.client(kgo.ConsumeTopics("counts"), kgo.FetchIsolationLevel(kgo.ReadCommitted())),
	}
	w.launch()
	w.busy()
	victim := w.coordinator()
	f.must(victim.Kill())
	w.write(1000)
	w.catchUp()
	f.must(victim.Start(f.ctx))

	// The killed application leaves a transaction open, which only its time-out ends.
	w.busy()
	f.must(w.app.Kill())
	w.launch()
	w.write(1000)
	w.catchUp()
	restored := member{w.app, f}.events("restored")
	if len(slices.DeleteFunc(restored, func(count string) bool { return count == "0" })) < 3 {
		t.Errorf("the state did not come from the changelog's three partitions:\n%s", w.app.Output())
	}
}
