package log_test

import (
	"errors"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/shared/vfs"
)

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAnUnwrittenLogCostsLittleMemoryAndNoWork(t *testing.T) {
	const logs, maxBytesEach = 10_000, 1400
	m := newMachine(t).start()
	before := liveBytes()
	for n := range logs {
		m.open(partition(n), sampleConfig)
	}
	if each := (liveBytes() - before) / logs; each > maxBytesEach {
		t.Errorf("a log takes %d bytes", each)
	}
	if _, passDone := m.store.Scrub(1); !passDone {
		t.Error("the scrubber spent its budget on empty logs")
	}
	operations := 0
	m.fault = func(vfs.Op, string) error {
		operations++
		return nil
	}
	if m.stop(); operations > 20 {
		t.Errorf("closing took %d operations", operations)
	}
}

func TestCloseSyncsTheWrittenLogsTogether(t *testing.T) {
	const logs = 8
	m := newMachine(t)
	m.options.Together = func(n int, do func(int) error) error {
		var calls sync.WaitGroup
		errs := make([]error, n)
		for i := range n {
			calls.Go(func() { errs[i] = do(i) })
		}
		calls.Wait()
		return errors.Join(errs...)
	}
	m.start().open(partition(logs), sampleConfig)
	for n := range logs {
		m.appendSample(m.open(partition(n), sampleConfig), sampleEnd)
	}
	// Each log syncs its partition.metadata once, and here none gets past that before all have reached it.
	var arrivals sync.WaitGroup
	arrivals.Add(logs)
	m.fault = func(op vfs.Op, path string) error {
		if op == vfs.OpSync && filepath.Base(path) == "partition.metadata" {
			arrivals.Done()
			arrivals.Wait()
		}
		return nil
	}
	m.stop()
	m.fault = nil
	m.losePower(0)
	m.start().wantCleanEpoch(brokerEpoch)
	for n := range logs {
		m.wantBatches(m.open(partition(n), sampleConfig), 0, sample(0, sampleEnd))
	}
}

func TestLogsThatOnlyWaitAreVisitedInTurnAndAllGetSynced(t *testing.T) {
	const count, syncsInACall = 640, 64
	m, rests := newMachine(t), 0
	m.options.Rest = func() { rests++ }
	m.start()
	logs := make([]*log.Log, count)
	for n := range logs {
		logs[n] = m.open(partition(n), log.Config{})
		m.must(logs[n].AppendReplicated(sampleBatch(0), m.now))
	}
	m.store.Maintain(m.now)
	// A visit allocates, so this counts them.
	if allocations := testing.AllocsPerRun(5, func() { m.store.Maintain(m.now) }); allocations > 3*256 {
		t.Errorf("a call with nothing to do allocated %v times", allocations)
	}
	m.now = m.now.Add(time.Minute)
	for call := 1; call <= count/syncsInACall; call++ {
		m.store.Maintain(m.now)
		synced := 0
		for _, l := range logs {
			if l.Hot(0) {
				t.Fatal("a log that awaits its turn still counts as cached")
			} else if l.SyncedOffset() == l.EndOffset() {
				synced++
			}
		}
		if synced != call*syncsInACall || rests != synced {
			t.Fatalf("%d logs are synced after %d calls, with %d rests", synced, call, rests)
		}
	}
}

func TestRecordsThatMayHaveBeenEvictedAreNotHot(t *testing.T) {
	m := newMachine(t).start()
	l := m.open(events, log.Config{})
	m.must(l.AppendReplicated(sampleBatch(0), m.now))
	for _, age := range []time.Duration{0, time.Second, 3 * time.Second} {
		if m.store.Maintain(m.now.Add(age)); l.Hot(0) != (age <= time.Second) {
			t.Errorf("after %v the batch is hot: %t", age, l.Hot(0))
		}
	}
}
