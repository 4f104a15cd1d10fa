package vfs

import (
	"os"
	"slices"
	"syscall"
	"testing"
)

func TestEveryOperationCanFailWithoutEffect(tt *testing.T) {
	var failing Op
	mem := NewMem()
	t := tree{tt, NewFaulty(mem, func(op Op, path string) error {
		if op == failing && path == "/f" {
			return syscall.EIO
		}
		return nil
	}), "/"}
	f, p := t.create("f", "x"), []byte("yy")
	t.create("g", "z")
	for _, c := range []struct {
		op   Op
		call func() error
	}{
		{OpOpen, func() error { return second(t.fs.OpenFile("/f", os.O_RDWR|os.O_TRUNC)) }},
		{OpReadDir, func() error { return second(t.fs.ReadDir("/f")) }},
		{OpStat, func() error { return second(t.fs.Stat("/f")) }},
		{OpMkdir, func() error { return t.fs.MkdirAll("/f") }},
		{OpRename, func() error { return t.fs.Rename("/g", "/f") }},
		{OpRemove, func() error { return t.fs.Remove("/f") }},
		{OpRemove, func() error { return t.fs.RemoveAll("/f") }},
		{OpSyncDir, func() error { return t.fs.SyncDir("/f") }},
		{OpLock, func() error { return second(t.fs.Lock("/f")) }},
		{OpRead, func() error { return second(f.ReadAt(p, 0)) }},
		{OpWrite, func() error { return second(f.WriteAt(p, 0)) }},
		{OpSize, func() error { return second(f.Size()) }},
		{OpTruncate, func() error { return f.Truncate(0) }},
		{OpSync, f.Sync},
		{OpWriteBack, func() error { return f.WriteBack(0, 1) }},
		{OpPrefetch, func() error { return f.Prefetch(0, 1) }},
		{OpClose, f.Close},
	} {
		failing = c.op
		t.fails(c.call(), syscall.EIO)
		if got := (tree{tt, mem, "/"}).dump(""); !slices.Equal(got, []string{"f=x", "g=z"}) {
			t.Fatalf("a failed %s left %q", c.op, got)
		}
	}
}

func TestAFullDiskTakesHalfOfAWrite(tt *testing.T) {
	t := tree{tt, NewFaulty(NewMem(), func(op Op, _ string) error {
		if op == OpWrite {
			return syscall.ENOSPC
		}
		return nil
	}), "/"}
	f, err := t.fs.OpenFile("/f", os.O_RDWR|os.O_CREATE)
	t.ok(err)
	t.fails(second(f.WriteAt([]byte("abcd"), 0)), syscall.ENOSPC)
	t.holds("f", "ab")

	t.fails(WriteFileAtomic(t.fs, "/f", []byte("wxyz")), syscall.ENOSPC)
	t.holds("f", "ab")
	t.holds("f"+TempSuffix, missing)
}

func TestWriteFileAtomicLeavesOldOrNewWhereverPowerFails(tt *testing.T) {
	for at, stopped := int64(1), true; stopped; at++ {
		for seed := range 50 {
			mem, stopper := NewMem(), &Stopper{At: at}
			t := tree{tt, mem, "/"}
			t.durable("f", "old")
			err := WriteFileAtomic(NewFaulty(mem, stopper.Hook), "/f", []byte("newer"))
			mem.PowerLoss(seeded(seed))
			if stopped = stopper.Stopped(); stopped {
				t.fails(err, ErrStopped)
			}
			if got := t.read("f"); got != "newer" && (err == nil || got != "old") {
				t.Fatalf("stop at %d, seed %d: got %q after error %v", at, seed, got, err)
			}
		}
	}
}
