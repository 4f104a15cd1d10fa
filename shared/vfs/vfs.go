// Package vfs is the file system that everything Klamm stores goes through, so that the same storage code
// runs on a real disk (OS), in memory with simulated crashes (Mem) and with injected errors (NewFaulty).
//
// Every FS and File is safe for concurrent use. Durability follows POSIX at its weakest: a file's bytes and
// length are durable after File.Sync, and a name (created, renamed or removed; a file's or a directory's)
// is durable after SyncDir on the directory that holds it. Neither implies the other.
//
// The package is not for use outside Klamm.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrLocked is wrapped by the error of FS.Lock when the lock is already held.
var ErrLocked = errors.New("locked by another process")

// FS is a tree of directories and regular files. Its errors match fs.ErrNotExist and the like.
type FS interface {
	// OpenFile takes an access mode and any of os.O_CREATE, os.O_EXCL and os.O_TRUNC.
	OpenFile(name string, flag int) (File, error)
	// ReadDir returns the entries sorted by name.
	ReadDir(name string) ([]fs.DirEntry, error)
	Stat(name string) (fs.FileInfo, error)
	// MkdirAll syncs nothing; MkdirAllDurable does.
	MkdirAll(name string) error
	// Rename atomically replaces a file at to. It never replaces a directory.
	Rename(from, to string) error
	Remove(name string) error
	RemoveAll(name string) error
	// SyncDir makes the directory's list of entries durable.
	SyncDir(name string) error
	// Space returns the size of the file system that holds name, and how much of it this user may still fill.
	Space(name string) (totalBytes, usableBytes int64, err error)
	// Lock creates the named file if needed and locks it, without waiting, until Close or process death.
	Lock(name string) (io.Closer, error)
}

// File is an open file. It stays usable after its name is removed or renamed.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(sizeBytes int64) error
	// Sync makes the bytes and the length durable.
	Sync() error
	// WriteBack waits until the disk has taken the range, or does nothing. It makes nothing durable, but leaves
	// less for Sync. Its error is one that Sync may not report again.
	WriteBack(off, n int64) error
	// Fd returns the descriptor, if there is one. It is valid until Close.
	Fd() (uintptr, bool)
	// Prefetch blocks until the part of the range that exists is in the page cache.
	Prefetch(off, n int64) error
}

// TempSuffix ends the name of the file that WriteFileAtomic writes first. A crash can leave one behind;
// the next write to the same name reuses it.
const TempSuffix = ".tmp"

// ReadFile returns the whole content of a file.
func ReadFile(fsys FS, name string) ([]byte, error) {
	f, err := fsys.OpenFile(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // Nothing was written, so nothing can be lost.
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := f.ReadAt(data, 0); err != nil {
		return nil, err
	}
	return data, nil
}

// WriteFileAtomic replaces a file's content. A crash leaves the old content or the new; after a nil return
// it leaves the new. Calls for one name must not overlap.
func WriteFileAtomic(fsys FS, name string, data []byte) error {
	temp := name + TempSuffix
	f, err := fsys.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(temp, name)
	}
	if err != nil {
		_ = fsys.Remove(temp) // Only frees space; the first error is the one to report.
		return err
	}
	return fsys.SyncDir(filepath.Dir(name))
}

// MkdirAllDurable creates a directory and its missing parents so that they survive power loss. It syncs
// every ancestor, since one that exists may come from a process that died before syncing it.
func MkdirAllDurable(fsys FS, name string) error {
	if err := fsys.MkdirAll(name); err != nil {
		return err
	}
	for dir := filepath.Clean(name); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		// An ancestor that this user may not list was not created by this user.
		if err := fsys.SyncDir(filepath.Dir(dir)); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}
