package log_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/shared/datadir"
	"github.com/klamm-mq/klamm/shared/vfs"
)

// count returns how often work did each operation.
func (m *machine) count(work func()) map[vfs.Op]int {
	counts := map[vfs.Op]int{}
	m.fault = func(op vfs.Op, _ string) error {
		counts[op]++
		return nil
	}
	work()
	m.fault = nil
	return counts
}

// countingFS knows how many files are open.
type countingFS struct {
	vfs.FS
	open int
}

type countedFile struct {
	vfs.File
	fs *countingFS
}

func (c *countingFS) OpenFile(name string, flag int) (vfs.File, error) {
	f, err := c.FS.OpenFile(name, flag)
	if err != nil {
		return nil, err
	}
	c.open++
	return countedFile{f, c}, nil
}

func (f countedFile) Close() error {
	f.fs.open--
	return f.File.Close()
}

func TestOpenFilesStayWithinTheirLimit(t *testing.T) {
	const limit = 6
	m := newMachine(t)
	files := &countingFS{FS: m.disk}
	m.options.FS, m.options.MaxOpenFiles = files, limit
	m.start()
	var held []*log.Range // by readers that are slow to take their replies
	for i := range 20 {
		l := m.open(partition(i), sampleConfig)
		m.appendSample(l, sampleEnd)
		m.must(l.Truncate(20))
		r, err := l.Read(0, sampleEnd, noLimit, true)
		m.must(err)
		held = append(held, r)
		if m.checkpoint(); files.open > limit {
			t.Fatalf("%d files are open with %d logs", files.open, i+1)
		}
	}
	for _, r := range held {
		_, err := r.ReadAt(make([]byte, r.Len()), 0)
		m.must(err)
		r.Release()
	}
	if m.must(m.store.Close(brokerEpoch)); files.open != 0 {
		t.Fatalf("%d files are still open", files.open)
	}
}

func TestEmptyAndIdleLogsCostNoFileOperation(t *testing.T) {
	m := stoppedSample(t)
	m.startSample()
	m.checkpoint()
	counts := m.count(func() {
		empty := m.open(partition(1), sampleConfig)
		m.wantBatches(empty, 0, nil)
		m.must(empty.Sync())
		m.checkpoint()
	})
	if len(counts) > 0 {
		t.Fatalf("got %v", counts)
	}
}

func TestStartReadsNoClosedSegment(t *testing.T) {
	reads := func(end int64) int {
		m := newMachine(t)
		m.appendSample(m.startSample(), end)
		m.stop()
		return m.count(func() { m.start() })[vfs.OpRead]
	}
	if few, many := reads(sampleEnd), reads(10*sampleEnd); many != few {
		t.Fatalf("a start reads %d times with 3 segments, and %d times with 30", few, many)
	}
}

func TestAppendIsOneWriteAndAHotReadTouchesNoFile(t *testing.T) {
	m := newMachine(t).start()
	l := m.open(events, log.Config{})
	m.appendSample(l, 2)
	counts := m.count(func() {
		m.appendSample(l, 10)
		r, err := l.Read(4, 8, noLimit, true)
		m.must(err)
		r.Release()
	})
	if len(counts) != 1 || counts[vfs.OpWrite] != 1 || !l.Hot(4) {
		t.Fatalf("got %v; hot: %t", counts, l.Hot(4))
	}
	if m.store.Maintain(m.now.Add(time.Minute)); l.Hot(4) || !l.Hot(10) {
		t.Fatalf("a minute later, offset 4 is hot: %t; the end: %t", l.Hot(4), l.Hot(10))
	}
}

func TestCatchingUpReadsTheIndexOnceAndTheRecordsInOrder(t *testing.T) {
	const end, batchesPerRead = 6000, 200
	config := log.Config{IndexIntervalBytes: 1}
	m := newMachine(t).start()
	m.appendSample(m.open(events, config), end)
	m.stop()
	l := m.start().open(events, config)
	for offset := int64(0); offset < end-2*batchesPerRead; offset += 2 * batchesPerRead {
		var done []string
		m.fault = func(op vfs.Op, path string) error {
			done = append(done, string(op)+" "+filepath.Ext(path))
			return nil
		}
		r, err := l.Read(offset, end, batchesPerRead*batchBytes, true)
		m.must(err)
		m.must(r.Prefetch())
		r.Release()
		if r.EndsAt() != offset+2*batchesPerRead {
			t.Fatalf("a read at %d ends at %d", offset, r.EndsAt())
		}
		want := []string{"read .index", "read .log", "prefetch .log", "read .log", "prefetch .log"}
		if offset > 0 && !slices.Equal(done, want) {
			t.Fatalf("a read at %d does %q, want %q", offset, done, want)
		}
	}
}

func TestAppendDoesNotAllocate(t *testing.T) {
	store, err := log.OpenStore(log.StoreOptions{FS: vfs.OS, Dirs: []*datadir.Dir{{Path: t.TempDir()}}})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close(unclean)
	l, err := store.Open(events, log.Config{})
	if err != nil {
		t.Fatal(err)
	}
	b, now := sampleBatch(0), time.Now()
	// The first run, which is not counted, grows the buffers. The second refills each several times.
	allocations := testing.AllocsPerRun(1, func() {
		for range 3000 {
			if _, err := l.Append(b, 0, now); err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocations > 10 { // the count is the whole process's
		t.Fatalf("3000 appends allocated %v times", allocations)
	}
}

func TestUpkeepFilesDoNotGrowWithoutBound(t *testing.T) {
	m := newMachine(t).start()
	l := m.open(events, log.Config{})
	for end := int64(2); end < 60; end += 2 { // while the high watermark stands still
		m.appendSample(l, end)
		m.checkpoint()
	}
	if states := m.names(folder, ".state"); len(states) > 8 {
		t.Errorf("there are %d state files", len(states))
	}
	largest := 0
	for i := range int64(3000) {
		l.SetHighWatermark(i % 2)
		if m.store.Maintain(m.now); i%100 == 0 {
			largest = max(largest, len(m.read(checkpointFile)))
		}
	}
	if largest > 128<<10 {
		t.Errorf("the checkpoint of one log reached %d bytes", largest)
	}
}
