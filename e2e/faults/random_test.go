package faults

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

var (
	seed       = flag.Uint64("faults.seed", 1, "seed of the random run's schedule; 0 picks one")
	minFaults  = flag.Int("faults.count", 20, "the random run ends after this many faults")
	minWrites  = flag.Int64("faults.writes", 0, "but not before this many writes are acknowledged")
	timeLimit  = flag.Duration("faults.time", 20*time.Minute, "the random run fails if it takes longer")
	recordRate = flag.Int("faults.rate", 3000, "records a second in the random run")
)

// tally counts what a random run did.
type tally struct {
	faults, onLeader, onPartitionLeader, onQuorumLeader int
	byKind                                              map[kind]int
	overlapping, hasty                                  int
	lostBytes, acknowledged                             int64
}

func (t *tally) count(s strike) {
	t.faults++
	t.byKind[s.kind]++
	if s.ledPartition {
		t.onPartitionLeader++
	}
	if s.ledQuorum {
		t.onQuorumLeader++
	}
	if s.ledPartition || s.ledQuorum {
		t.onLeader++
	}
}

func (t *tally) add(other *tally) {
	for _, k := range kinds {
		t.byKind[k] += other.byKind[k]
	}
	t.faults += other.faults
	t.onLeader += other.onLeader
	t.onPartitionLeader += other.onPartitionLeader
	t.onQuorumLeader += other.onQuorumLeader
	t.overlapping += other.overlapping
	t.hasty += other.hasty
	t.lostBytes += other.lostBytes
	t.acknowledged += other.acknowledged
}

func (t *tally) String() string {
	var text strings.Builder
	row := func(name string, count any) { fmt.Fprintf(&text, "\n%-34s %9d", name, count) }
	row("acknowledged writes", t.acknowledged)
	row("faults", t.faults)
	for _, k := range kinds {
		row("  "+string(k), t.byKind[k])
	}
	row("  on a leader", t.onLeader)
	row("    of a partition", t.onPartitionLeader)
	row("    of the quorum", t.onQuorumLeader)
	row("  begun during another", t.overlapping)
	row("  begun without awaiting recovery", t.hasty)
	row("bytes cut from logs", t.lostBytes)
	return text.String()
}

// Two clusters run side by side, each with half of the faults and of the load.
func TestRandomFaultsLoseNothing(t *testing.T) {
	if *suite != smoke && *suite != full {
		t.Skip("needs -faults=smoke")
	}
	for *seed == 0 {
		*seed = rand.Uint64()
	}
	separate := usual()
	separate.Brokers = 4
	total := &tally{byKind: map[kind]int{}}
	var runs sync.WaitGroup
	var tallies [2]tally
	for i, s := range []setup{separate, usual().combined()} {
		s.partitions, s.LogDirs, s.recordsPerSecond = 6, 2, max(*recordRate/2, 1)
		tallies[i].byKind = map[kind]int{}
		runs.Go(func() {
			t.Run([]string{"separate", "combined"}[i], func(t *testing.T) {
				r := start(t, s)
				r.openBank(2)
				r.endure(newSchedule(*seed, uint64(i)), &tallies[i])
			})
		})
	}
	runs.Wait()
	for i := range tallies {
		total.add(&tallies[i])
	}
	t.Logf("-faults.seed=%d%s", *seed, total)
}

// endure injects faults until the cluster has had its share, half of them on a leader.
func (r *rig) endure(s *schedule, t *tally) {
	defer func() { t.acknowledged = r.load.acknowledged.Load() }()
	deadline := time.Now().Add(*timeLimit)
	for 2*t.faults < *minFaults || 2*t.onLeader < t.faults || 2*r.load.acknowledged.Load() < *minWrites {
		if time.Now().After(deadline) {
			r.t.Errorf("-faults.time=%v ran out before -faults.count and -faults.writes were reached", *timeLimit)
			break
		}
		next := s.next()
		if next.hasty {
			t.hasty++
		} else {
			r.awaitRecovery()
		}
		r.must(errors.Join(r.play(next, t), r.Crashes()))
	}
	r.finish()
	r.wantNoLog("stored records are damaged", "is offline", "may lack acknowledged records")
}

// play returns when the round's faults are healed and its nodes run again.
func (r *rig) play(next round, t *tally) error {
	var busy []*cluster.Node
	var injections sync.WaitGroup
	errs, lostBytes := make([]error, len(next.faults)), make([]int64, len(next.faults))
	var active atomic.Int32
	for i, f := range next.faults {
		sleep(r.ctx, f.delay)
		s := r.takeAim(f, busy)
		busy = append(busy, s.node)
		t.count(s)
		if active.Add(1) > 1 {
			t.overlapping++
		}
		r.t.Logf("%s fault %d: %s", time.Now().Format("15:04:05.000"), t.faults, s)
		injections.Go(func() {
			defer active.Add(-1)
			lostBytes[i], errs[i] = r.inject(s)
		})
	}
	injections.Wait()
	for _, count := range lostBytes {
		t.lostBytes += count
	}
	return errors.Join(errs...)
}
