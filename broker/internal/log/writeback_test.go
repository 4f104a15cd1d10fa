package log_test

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/vfs"
)

// appendMiB appends batches of a little over 1 MiB.
func (m *machine) appendMiB(l *log.Log, count int) {
	for range count {
		var builder batch.Builder
		builder.Append(0, nil, make([]byte, 1<<20))
		_, err := l.Append(builder.Finish(), 0, m.now)
		m.must(err)
	}
}

// writtenBackFS notes the MiB at which each piece starts.
type writtenBackFS struct {
	vfs.FS
	pieces []int64
}

type writtenBackFile struct {
	vfs.File
	fs *writtenBackFS
}

func (w *writtenBackFS) OpenFile(name string, flag int) (vfs.File, error) {
	f, err := w.FS.OpenFile(name, flag)
	return writtenBackFile{f, w}, err
}

func (f writtenBackFile) WriteBack(off, n int64) error {
	f.fs.pieces = append(f.fs.pieces, off>>20)
	return f.File.WriteBack(off, n)
}

func TestUpkeepWritesBackInPiecesWhatIsNotSynced(t *testing.T) {
	m := newMachine(t)
	disk := &writtenBackFS{FS: m.disk}
	m.options.FS = disk
	l := m.start().open(events, log.Config{SegmentBytes: 6 << 20})
	for _, step := range []struct {
		mib  int
		want []int64
	}{{3, []int64{0, 1, 2}}, {4, []int64{3, 4, 0, 1}}} {
		disk.pieces = nil
		m.appendMiB(l, step.mib)
		if m.checkpoint(); !slices.Equal(disk.pieces, step.want) || l.SyncedOffset() != l.EndOffset() {
			t.Errorf("wrote back %v, want %v; synced to %d of %d", disk.pieces, step.want, l.SyncedOffset(), l.EndOffset())
		}
	}
}

func TestWriteBackFollowsAProducerOnlyWhileItGains(t *testing.T) {
	// The producer appends 1 MiB for every so many that the disk takes.
	for every, want := range map[int]int{1: 9, 3: 9 + 3 + 1} {
		m := newMachine(t).start()
		l, pieces := m.open(events, log.Config{}), 0
		m.appendMiB(l, 9)
		m.fault = func(op vfs.Op, _ string) error {
			if op == vfs.OpWriteBack {
				if pieces++; pieces%every == 0 {
					m.appendMiB(l, 1)
				}
			}
			return nil
		}
		if m.checkpoint(); pieces != want || l.SyncedOffset() != l.EndOffset() {
			t.Errorf("wrote back %d pieces, want %d; synced to %d of %d", pieces, want, l.SyncedOffset(), l.EndOffset())
		}
	}
}

func TestFailedWriteBackCountsAsAFailedSync(t *testing.T) {
	m := newMachine(t).start()
	l := m.open(events, log.Config{})
	m.appendMiB(l, 1)
	m.failBelow("/a", vfs.OpWriteBack, syscall.EIO)
	m.checkpoint()
	if err := l.Sync(); !errors.Is(err, log.ErrOffline) || l.SyncedOffset() != 0 {
		t.Errorf("a later sync gives %v, up to %d", err, l.SyncedOffset())
	}
}
