package vfs

import (
	"errors"
	"io"
	"io/fs"
	"sync/atomic"
	"syscall"
)

// Op is a kind of operation that NewFaulty can fail.
type Op string

// The operations. OpRemove stands for RemoveAll too and OpStat for Space, and OpRename is given the new name.
const (
	OpOpen      Op = "open"
	OpReadDir   Op = "readdir"
	OpStat      Op = "stat"
	OpMkdir     Op = "mkdir"
	OpRename    Op = "rename"
	OpRemove    Op = "remove"
	OpSyncDir   Op = "syncdir"
	OpLock      Op = "lock"
	OpRead      Op = "read"
	OpWrite     Op = "write"
	OpSize      Op = "size"
	OpTruncate  Op = "truncate"
	OpSync      Op = "sync"
	OpWriteBack Op = "writeback"
	OpPrefetch  Op = "prefetch"
	OpClose     Op = "close"
)

// NewFaulty returns inner with a hook, which is called before every operation, on the caller's goroutine,
// and may block. When it returns an error the operation fails with that error and has no effect, with two
// exceptions that real disks share: a write that fails with syscall.ENOSPC stores the first half of its
// bytes, and a Close that fails still closes.
//
// A file's operations are given the name it was opened by. Files have no Fd, so no read bypasses the hook.
func NewFaulty(inner FS, hook func(op Op, path string) error) FS { return &faultyFS{inner, hook} }

// ErrStopped is the error of every operation after a Stopper has stopped.
var ErrStopped = errors.New("the file system has stopped")

// Stopper freezes a file system in the middle of some work, so that a test can crash it at each step in turn.
type Stopper struct {
	// At is the number, from 1, of the first operation that fails.
	At    int64
	calls atomic.Int64
}

// Hook is the hook for NewFaulty.
func (s *Stopper) Hook(Op, string) error {
	if s.calls.Add(1) >= s.At {
		return ErrStopped
	}
	return nil
}

// Stopped reports whether the work got as far as operation At.
func (s *Stopper) Stopped() bool { return s.calls.Load() >= s.At }

type faultyFS struct {
	inner FS
	hook  func(op Op, path string) error
}

func (f *faultyFS) fault(op Op, path string) error {
	return pathError(string(op), path, f.hook(op, path))
}

func (f *faultyFS) OpenFile(name string, flag int) (File, error) {
	if err := f.fault(OpOpen, name); err != nil {
		return nil, err
	}
	file, err := f.inner.OpenFile(name, flag)
	if err != nil {
		return nil, err
	}
	return &faultyFile{fs: f, inner: file, name: name}, nil
}

func (f *faultyFS) ReadDir(name string) ([]fs.DirEntry, error) {
	if err := f.fault(OpReadDir, name); err != nil {
		return nil, err
	}
	return f.inner.ReadDir(name)
}

func (f *faultyFS) Stat(name string) (fs.FileInfo, error) {
	if err := f.fault(OpStat, name); err != nil {
		return nil, err
	}
	return f.inner.Stat(name)
}

func (f *faultyFS) Space(name string) (totalBytes, usableBytes int64, err error) {
	if err := f.fault(OpStat, name); err != nil {
		return 0, 0, err
	}
	return f.inner.Space(name)
}

func (f *faultyFS) Lock(name string) (io.Closer, error) {
	if err := f.fault(OpLock, name); err != nil {
		return nil, err
	}
	return f.inner.Lock(name)
}

func (f *faultyFS) Rename(from, to string) error {
	return f.do(OpRename, to, func(to string) error { return f.inner.Rename(from, to) })
}

func (f *faultyFS) MkdirAll(name string) error  { return f.do(OpMkdir, name, f.inner.MkdirAll) }
func (f *faultyFS) Remove(name string) error    { return f.do(OpRemove, name, f.inner.Remove) }
func (f *faultyFS) RemoveAll(name string) error { return f.do(OpRemove, name, f.inner.RemoveAll) }
func (f *faultyFS) SyncDir(name string) error   { return f.do(OpSyncDir, name, f.inner.SyncDir) }

func (f *faultyFS) do(op Op, name string, call func(name string) error) error {
	if err := f.fault(op, name); err != nil {
		return err
	}
	return call(name)
}

type faultyFile struct {
	fs    *faultyFS
	inner File
	name  string
}

func (f *faultyFile) ReadAt(p []byte, off int64) (int, error) {
	if err := f.fs.fault(OpRead, f.name); err != nil {
		return 0, err
	}
	return f.inner.ReadAt(p, off)
}

func (f *faultyFile) WriteAt(p []byte, off int64) (int, error) {
	err := f.fs.fault(OpWrite, f.name)
	switch {
	case err == nil:
		return f.inner.WriteAt(p, off)
	case errors.Is(err, syscall.ENOSPC):
		n, innerErr := f.inner.WriteAt(p[:len(p)/2], off)
		return n, errors.Join(err, innerErr)
	}
	return 0, err
}

func (f *faultyFile) Size() (int64, error) {
	if err := f.fs.fault(OpSize, f.name); err != nil {
		return 0, err
	}
	return f.inner.Size()
}

func (f *faultyFile) Truncate(sizeBytes int64) error {
	return f.fs.do(OpTruncate, f.name, func(string) error { return f.inner.Truncate(sizeBytes) })
}

func (f *faultyFile) Sync() error {
	return f.fs.do(OpSync, f.name, func(string) error { return f.inner.Sync() })
}

func (f *faultyFile) WriteBack(off, n int64) error {
	return f.fs.do(OpWriteBack, f.name, func(string) error { return f.inner.WriteBack(off, n) })
}

func (f *faultyFile) Prefetch(off, n int64) error {
	return f.fs.do(OpPrefetch, f.name, func(string) error { return f.inner.Prefetch(off, n) })
}

func (f *faultyFile) Fd() (uintptr, bool) { return 0, false }

func (f *faultyFile) Close() error { return errors.Join(f.fs.fault(OpClose, f.name), f.inner.Close()) }
