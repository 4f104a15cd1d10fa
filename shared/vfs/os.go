package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
)

// OS is the real file system.
var OS FS = osFS{}

// The umask narrows these, as it does for Kafka.
const (
	fileMode fs.FileMode = 0o644
	dirMode  fs.FileMode = 0o755
)

type osFS struct{}

func (osFS) OpenFile(name string, flag int) (File, error) {
	f, err := os.OpenFile(name, flag, fileMode)
	if err != nil {
		return nil, err
	}
	return &osFile{File: f, fd: f.Fd()}, nil
}

func (osFS) ReadDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(name) }
func (osFS) Stat(name string) (fs.FileInfo, error)      { return os.Stat(name) }
func (osFS) MkdirAll(name string) error                 { return os.MkdirAll(name, dirMode) }
func (osFS) Rename(from, to string) error               { return os.Rename(from, to) }
func (osFS) Remove(name string) error                   { return os.Remove(name) }
func (osFS) RemoveAll(name string) error                { return os.RemoveAll(name) }

func (osFS) SyncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (osFS) Lock(name string) (io.Closer, error) {
	lock := flock.New(name)
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, &fs.PathError{Op: "lock", Path: name, Err: ErrLocked}
	}
	return lock, nil
}

// osFile takes ReadAt, WriteAt and Truncate from os.File, and the rest from the platform's file.
type osFile struct {
	*os.File
	fd     uintptr
	closed atomic.Bool
	// inUse is read-locked around system calls on fd, so that Close cannot hand the number to another file
	// in the middle of one. os.File.SyscallConn would do the same, but allocates.
	inUse sync.RWMutex
}

func (f *osFile) Fd() (uintptr, bool) { return f.fd, !f.closed.Load() }

// Size seeks because Stat allocates; nothing else uses the file position.
func (f *osFile) Size() (int64, error) { return f.Seek(0, io.SeekEnd) }

func (f *osFile) Close() error {
	f.inUse.Lock()
	defer f.inUse.Unlock()
	f.closed.Store(true)
	return f.File.Close()
}
