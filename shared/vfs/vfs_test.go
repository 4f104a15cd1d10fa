package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

// tree is a directory of some file system, with operations that end the test when they fail.
type tree struct {
	*testing.T
	fs   FS
	root string
}

func (t tree) path(name string) string { return filepath.Join(t.root, name) }

func (t tree) ok(err error) {
	t.Helper()
	t.fails(err, nil)
}

func (t tree) fails(err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// create leaves the file open and unsynced.
func (t tree) create(name, content string) File {
	t.Helper()
	f, err := t.fs.OpenFile(t.path(name), os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	t.ok(err)
	t.Cleanup(func() { _ = f.Close() })
	t.write(f, content, 0)
	return f
}

func (t tree) write(f File, content string, off int64) {
	t.Helper()
	t.ok(second(f.WriteAt([]byte(content), off)))
}

const missing = "<missing>"

func (t tree) read(name string) string {
	t.Helper()
	data, err := ReadFile(t.fs, t.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return missing
	}
	t.ok(err)
	return string(data)
}

func (t tree) holds(name, want string) {
	t.Helper()
	if got := t.read(name); got != want {
		t.Fatalf("%s holds %q, want %q", name, got, want)
	}
}

func second[T any](_ T, err error) error { return err }

// everyFS runs one behaviour against the real file system and its twins.
func everyFS(t *testing.T, behaviour func(t tree)) {
	t.Run("os", func(t *testing.T) { behaviour(tree{t, OS, t.TempDir()}) })
	t.Run("mem", func(t *testing.T) { behaviour(tree{t, NewMem(), "/"}) })
	t.Run("faulty", func(t *testing.T) {
		behaviour(tree{t, NewFaulty(NewMem(), func(Op, string) error { return nil }), "."})
	})
}

func TestWritesOverwriteAndLeaveZerosInGaps(t *testing.T) {
	everyFS(t, func(t tree) {
		f := t.create("f", "abcd")
		t.write(f, "XYZ", 2)
		t.write(f, "!", 7)
		t.write(f, "", 100)
		t.ok(f.Sync())
		t.holds("f", "abXYZ\x00\x00!")
	})
}

func TestTruncatedBytesDoNotReturnWhenTheFileGrows(t *testing.T) {
	everyFS(t, func(t tree) {
		f := t.create("f", "abcdef")
		t.ok(f.Truncate(2))
		t.ok(f.Truncate(4))
		t.holds("f", "ab\x00\x00")
		t.create("f", "")
		t.holds("f", "")
	})
}

func TestReadingPastTheEndIsShortAndPrefetchingOrWritingBackIsHarmless(t *testing.T) {
	everyFS(t, func(t tree) {
		f := t.create("f", "abc")
		for off, want := range map[int64]int{1: 2, 3: 0, 99: 0} {
			if n, err := f.ReadAt(make([]byte, 8), off); n != want || !errors.Is(err, io.EOF) {
				t.Errorf("read at %d: got %d, %v; want %d, EOF", off, n, err, want)
			}
			t.ok(f.Prefetch(off, 1<<20))
			t.ok(f.WriteBack(off, 1<<20))
		}
	})
}

func TestHandlesSurviveRenameAndRemoval(t *testing.T) {
	everyFS(t, func(t tree) {
		moved, replaced := t.create("a", "one"), t.create("b", "two")
		t.ok(t.fs.Rename(t.path("a"), t.path("b")))
		t.write(moved, "!", 3)
		t.write(replaced, "?", 3)
		t.holds("a", missing)
		t.holds("b", "one!")
		t.ok(t.fs.Remove(t.path("b")))
		for want, f := range map[string]File{"one!": moved, "two?": replaced} {
			got := make([]byte, 4)
			t.ok(second(f.ReadAt(got, 0)))
			t.ok(f.Sync())
			if string(got) != want {
				t.Errorf("handle reads %q, want %q", got, want)
			}
		}
	})
}

func TestDirectoriesListMoveAndGoWithTheirContent(t *testing.T) {
	everyFS(t, func(t tree) {
		t.ok(MkdirAllDurable(t.fs, t.path("d/m")))
		t.create("d/z", "123")
		t.create("d/a", "")
		t.ok(t.fs.Rename(t.path("d"), t.path("e")))
		entries, err := t.fs.ReadDir(t.path("e"))
		t.ok(err)
		var got []string
		for _, e := range entries {
			got = append(got, fs.FormatDirEntry(e))
		}
		if want := []string{"- a", "d m/", "- z"}; !slices.Equal(got, want) {
			t.Errorf("got entries %q, want %q", got, want)
		}
		if info, err := t.fs.Stat(t.path("e/z")); err != nil || info.Size() != 3 || info.Name() != "z" {
			t.Errorf("got %v, %v; want z of 3 bytes", info, err)
		}
		t.ok(t.fs.RemoveAll(t.path("e")))
		t.ok(t.fs.RemoveAll(t.path("e/m")))
		t.fails(second(t.fs.Stat(t.path("e"))), fs.ErrNotExist)
	})
}

func TestMisusedNamesGivePOSIXErrors(t *testing.T) {
	everyFS(t, func(t tree) {
		t.ok(t.fs.MkdirAll(t.path("d/sub")))
		t.create("f", "x")
		open := func(name string, flag int) error { return second(t.fs.OpenFile(t.path(name), flag)) }
		t.fails(open("none", os.O_RDONLY), fs.ErrNotExist)
		t.fails(open("none/f", os.O_RDWR|os.O_CREATE), fs.ErrNotExist)
		t.fails(open("f", os.O_RDWR|os.O_CREATE|os.O_EXCL), fs.ErrExist)
		t.fails(open("f/g", os.O_RDONLY), syscall.ENOTDIR)
		t.fails(open("d", os.O_RDWR), syscall.EISDIR)
		t.fails(second(t.fs.ReadDir(t.path("none"))), fs.ErrNotExist)
		t.fails(second(t.fs.ReadDir(t.path("f"))), syscall.ENOTDIR)
		t.fails(t.fs.MkdirAll(t.path("f/g")), syscall.ENOTDIR)
		t.fails(t.fs.SyncDir(t.path("none")), fs.ErrNotExist)
		t.fails(t.fs.Remove(t.path("none")), fs.ErrNotExist)
		t.fails(t.fs.Remove(t.path("d")), syscall.ENOTEMPTY)
		t.fails(t.fs.Rename(t.path("none"), t.path("g")), fs.ErrNotExist)
		t.fails(t.fs.Rename(t.path("f"), t.path("d/sub")), fs.ErrExist)
		t.fails(t.fs.Rename(t.path("d"), t.path("f")), syscall.ENOTDIR)
		t.fails(t.fs.Rename(t.path("d"), t.path("d/sub/d")), syscall.EINVAL)
		t.holds("f", "x")
	})
}

func TestAccessModesAndCloseAreEnforced(t *testing.T) {
	everyFS(t, func(t tree) {
		t.create("f", "x")
		reader, err := t.fs.OpenFile(t.path("f"), os.O_RDONLY)
		t.ok(err)
		f, err := t.fs.OpenFile(t.path("f"), os.O_WRONLY)
		t.ok(err)
		p := []byte("y")
		t.fails(second(reader.WriteAt(p, 0)), syscall.EBADF)
		t.fails(second(f.ReadAt(p, 0)), syscall.EBADF)
		t.ok(errors.Join(reader.Close(), f.Close()))
		for _, err := range []error{
			second(reader.ReadAt(p, 0)), reader.Prefetch(0, 1), second(f.WriteAt(p, 0)), second(f.Size()),
			f.Truncate(0), f.Sync(), f.Close(),
		} {
			t.fails(err, fs.ErrClosed)
		}
		if _, ok := f.Fd(); ok {
			t.Error("a closed file has a descriptor")
		}
		t.holds("f", "x")
	})
}

func TestALockHasOneHolderAtATime(t *testing.T) {
	everyFS(t, func(t tree) {
		first, err := t.fs.Lock(t.path(".lock"))
		t.ok(err)
		t.fails(second(t.fs.Lock(t.path(".lock"))), ErrLocked)
		t.ok(first.Close())
		next, err := t.fs.Lock(t.path(".lock"))
		t.ok(err)
		t.ok(first.Close())
		t.fails(second(t.fs.Lock(t.path(".lock"))), ErrLocked)
		t.ok(next.Close())
	})
}

func TestWriteFileAtomicReplacesContentAndALeftOverTempFile(t *testing.T) {
	everyFS(t, func(t tree) {
		t.create("f", "old and long")
		t.create("f"+TempSuffix, "left by a crash")
		t.ok(WriteFileAtomic(t.fs, t.path("f"), []byte("new")))
		t.holds("f", "new")
		t.holds("f"+TempSuffix, missing)
	})
}

func TestRealFilesAllocateNothing(tt *testing.T) {
	t := tree{tt, OS, tt.TempDir()}
	f, p := t.create("f", ""), make([]byte, 100)
	allocs := testing.AllocsPerRun(10, func() {
		_, hasFd := f.Fd()
		err := errors.Join(second(f.WriteAt(p, 0)), second(f.ReadAt(p, 0)), second(f.Size()), f.Sync())
		if err != nil || !hasFd {
			t.Fatal(err, hasFd)
		}
	})
	if allocs != 0 {
		t.Errorf("got %v allocations, want 0", allocs)
	}
}
