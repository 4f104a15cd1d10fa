package sim

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"
)

var (
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many seeds to run")
	firstSeed = flag.Uint64("first", 1, "the first seed")
	tracing   = flag.Bool("narrate", false, "print what happens")
)

func TestMain(m *testing.M) {
	// A run keeps little alive, so by default the collector would run all the time.
	debug.SetGCPercent(1600)
	os.Exit(m.Run())
}

func TestSeeds(t *testing.T) {
	var trace io.Writer
	workers := runtime.GOMAXPROCS(0)
	if *tracing {
		trace, workers = os.Stdout, 1
	}
	results := make([]Result, *seeds)
	var taken atomic.Uint64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for i := taken.Add(1) - 1; i < *seeds && !t.Failed(); i = taken.Add(1) - 1 {
				var err error
				if results[i], err = Run(*firstSeed+i, trace); err != nil {
					t.Errorf("seed %d: %v\nreplay it with: make sim FIRST=%[1]d SEEDS=1 TRACE=1", *firstSeed+i, err)
				}
			}
		})
	}
	if wg.Wait(); !t.Failed() && len(results) > 0 {
		judgeCoverage(t, results)
	}
}

// judgeCoverage fails a simulation that has stopped reaching the states that it is meant to test.
func judgeCoverage(t *testing.T, results []Result) {
	var report strings.Builder
	table := tabwriter.NewWriter(&report, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d seeds\ttotal\tleast in a seed\tseeds with any\n", len(results))
	for _, figure := range []struct {
		name    string
		of      func(Result) int
		least   int // in every seed
		percent int // of the seeds must have any
	}{
		{"acknowledged batches", func(r Result) int { return r.Acknowledged }, minAcknowledged, 25},
		{"leader changes", func(r Result) int { return r.LeaderChanges }, minLeaderChanges, 25},
		{"  from the ELR", func(r Result) int { return r.FromELR }, 0, 25},
		{"  from the longest log", func(r Result) int { return r.FromRecovery }, 0, 25},
		{"quorum leaders", func(r Result) int { return r.QuorumLeaders }, 1, 25},
		{"faults", func(r Result) int { return r.Faults }, minRounds, 25},
		{"logs shortened by a crash", func(r Result) int { return r.Losses }, 0, 25},
		{"logs truncated", func(r Result) int { return r.Truncations }, 0, 25},
		{"retries deduplicated", func(r Result) int { return r.Deduplications }, 0, 25},
		{"batches refused", func(r Result) int { return r.Refusals }, 0, 25},
		{"reassignments completed", func(r Result) int { return r.MovesCompleted }, 0, 10},
		{"  replaced", func(r Result) int { return r.MovesReplaced }, 0, 10},
		{"  cancelled", func(r Result) int { return r.MovesCancelled }, 0, 10},
		{"minimum ISR changed", func(r Result) int { return r.MinISRChanges }, 0, 10},
		{"brokers unregistered", func(r Result) int { return r.Unregistered }, 0, 10},
		{"DeleteRecords answered", func(r Result) int { return r.Deletions }, 0, 10},
		{"logs begun at the leader's start", func(r Result) int { return r.Restarts }, 0, 10},
		{"retries of deleted batches deduplicated", func(r Result) int { return r.DeletedRetries }, 0, 3},
		{"  withheld", func(r Result) int { return r.Forgotten }, 0, 0},
		{"compactions", func(r Result) int { return r.Compactions }, 0, 10},
		{"transactions committed", func(r Result) int { return r.Commits }, 0, 20},
		{"  timed out", func(r Result) int { return r.TimedOut }, 0, 10},
		{"  aborted by a new producer", func(r Result) int { return r.Fenced }, 0, 10},
		{"  finished by a new coordinator", func(r Result) int { return r.Resumed }, 0, 10},
		{"aborted batches filtered", func(r Result) int { return r.Filtered }, 0, 20},
		{"transactional batches refused", func(r Result) int { return r.LateBatches }, 0, 10},
		{"late EndTxn requests", func(r Result) int { return r.LateEnds }, 0, 2},
		{"markers retried", func(r Result) int { return r.MarkerRetries }, 0, 10},
		{"  refused as stale", func(r Result) int { return r.StaleMarkers }, 0, 2},
		{"simulated seconds", func(r Result) int { return int(r.Elapsed / time.Second) }, 0, 25},
	} {
		total, least, reached := 0, figure.of(results[0]), 0
		for _, r := range results {
			n := figure.of(r)
			total, least, reached = total+n, min(least, n), reached+min(n, 1)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", figure.name, total, least, reached)
		if least < figure.least || len(results) >= 100 && 100*reached < figure.percent*len(results) {
			t.Errorf("too few: %s", strings.TrimSpace(figure.name))
		}
	}
	table.Flush()
	t.Log("\n" + report.String())
}

func TestASeedReplaysExactlyWithOrWithoutATrace(t *testing.T) {
	t.Parallel()
	for seed := range uint64(defaultSeeds / 20) {
		var traces [2]bytes.Buffer
		first, _ := Run(seed, &traces[0])
		second, _ := Run(seed, &traces[1])
		untraced, _ := Run(seed, nil)
		if first != second || first != untraced {
			t.Fatalf("seed %d gave %+v, then %+v, then %+v", seed, first, second, untraced)
		}
		if traces[0].Len() == 0 || !bytes.Equal(traces[0].Bytes(), traces[1].Bytes()) {
			t.Fatalf("seed %d gave two different traces", seed)
		}
	}
}
