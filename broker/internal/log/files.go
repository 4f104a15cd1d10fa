package log

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/klamm-mq/klamm/shared/vfs"
)

// fileCache keeps at most limit descriptors open, apart from those that a call in progress is using.
type fileCache struct {
	fs    vfs.FS
	limit int

	mu   sync.Mutex
	open int
	pins int  // references held by Ranges; at most half the limit
	idle file // head of the ring of open files without references; idle.next is the least recently used
	none file // never opens; it stands for the files of a log that is not on disk

	lingering []lingering
}

// file is one inode, opened on demand.
type file struct {
	cache *fileCache
	path  string

	// Guarded by cache.mu.
	handle     vfs.File
	refs       int
	retired    bool // path may now name another inode, so it is never opened again
	prev, next *file
}

func newFileCache(fsys vfs.FS, limit int) *fileCache {
	c := &fileCache{fs: fsys, limit: limit}
	c.idle.prev, c.idle.next = &c.idle, &c.idle
	c.none = file{cache: c, retired: true}
	return c
}

func (c *fileCache) file(path string) *file { return &file{cache: c, path: path} }

func (f *file) unlink() {
	f.prev.next, f.next.prev = f.next, f.prev
	f.prev, f.next = nil, nil
}

// refLocked returns nil unless the file is open.
func (f *file) refLocked() vfs.File {
	if f.handle != nil {
		if f.next != nil {
			f.unlink()
		}
		f.refs++
	}
	return f.handle
}

// acquire returns a handle that stays open until release.
func (f *file) acquire() (vfs.File, error) {
	c := f.cache
	c.mu.Lock()
	handle := f.refLocked()
	c.mu.Unlock()
	if handle != nil {
		return handle, nil
	}
	opened, err := c.fs.OpenFile(f.path, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	if f.handle == nil && !f.retired {
		f.handle, opened = opened, nil
		c.open++
	}
	handle = f.refLocked()
	c.mu.Unlock()
	if opened != nil {
		opened.Close()
	}
	if handle == nil {
		return nil, &fs.PathError{Op: "open", Path: f.path, Err: fs.ErrNotExist}
	}
	return handle, nil
}

func (f *file) release() {
	c := f.cache
	c.mu.Lock()
	var surplus vfs.File
	if f.refs--; f.refs == 0 {
		f.prev, f.next = c.idle.prev, &c.idle
		f.prev.next, f.next.prev = f, f
		if f.retired {
			surplus = f.evictLocked()
		} else if c.open > c.limit {
			surplus = c.idle.next.evictLocked()
		}
	}
	c.mu.Unlock()
	if surplus != nil {
		surplus.Close()
	}
}

// evictLocked takes the handle of an idle file, for the caller to close outside the lock.
func (f *file) evictLocked() vfs.File {
	handle := f.handle
	f.unlink()
	f.handle = nil
	f.cache.open--
	return handle
}

// retire must precede the removal or renaming of the file. Handles in use stay valid.
func (f *file) retire() {
	f.cache.mu.Lock()
	f.retired = true
	handle := f.refLocked()
	f.cache.mu.Unlock()
	if handle != nil {
		f.release()
	}
}

// pin is acquire for a holder that may be slow. It returns no handle when too many are pinned.
func (f *file) pin() (vfs.File, error) {
	if !f.cache.addPins(1) {
		return nil, nil
	}
	handle, err := f.acquire()
	if err != nil {
		f.cache.addPins(-1)
	}
	return handle, err
}

func (f *file) unpin() {
	f.release()
	f.cache.addPins(-1)
}

func (c *fileCache) addPins(n int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pins+n > c.limit/2 {
		return false
	}
	c.pins += n
	return true
}

func (f *file) with(use func(vfs.File) error) error {
	handle, err := f.acquire()
	if err != nil {
		return err
	}
	defer f.release()
	return use(handle)
}

func (f *file) write(p []byte, pos int64) error {
	return f.with(func(h vfs.File) error {
		_, err := h.WriteAt(p, pos)
		return err
	})
}

// read returns fewer bytes than asked, and no error, when the file is short or missing.
func (f *file) read(p []byte, pos int64) (n int, err error) {
	err = f.with(func(h vfs.File) error {
		n, err = h.ReadAt(p, pos)
		return err
	})
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return n, err
}

func (f *file) prefetch(fromPos, toPos int64) error {
	return f.with(func(h vfs.File) error { return h.Prefetch(fromPos, toPos-fromPos) })
}

func (f *file) sync() error { return f.with(vfs.File.Sync) }

func (f *file) truncate(sizeBytes int64) error {
	return f.with(func(h vfs.File) error { return h.Truncate(sizeBytes) })
}

// size returns -1 for a missing file.
func (f *file) size() (int64, error) {
	info, err := f.cache.fs.Stat(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return -1, nil
	} else if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// withFile opens a file outside the cache.
func withFile(fsys vfs.FS, path string, flag int, use func(vfs.File) error) error {
	handle, err := fsys.OpenFile(path, os.O_RDWR|flag)
	if err != nil {
		return err
	}
	return errors.Join(use(handle), handle.Close())
}

// writeFile replaces a file's content, neither atomically nor durably.
func writeFile(fsys vfs.FS, path string, data []byte) error {
	return withFile(fsys, path, os.O_CREATE|os.O_TRUNC, func(h vfs.File) error {
		_, err := h.WriteAt(data, 0)
		return err
	})
}

func syncFile(fsys vfs.FS, path string) error { return withFile(fsys, path, 0, vfs.File.Sync) }

// removeFiles accepts that a file is already gone.
func removeFiles(fsys vfs.FS, paths ...string) error {
	for _, path := range paths {
		if err := fsys.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// copyBytes copies sizeBytes between two files and syncs the target.
func copyBytes(to vfs.File, toPos int64, from vfs.File, fromPos, sizeBytes int64) error {
	_, err := io.CopyN(io.NewOffsetWriter(to, toPos), io.NewSectionReader(from, fromPos, sizeBytes), sizeBytes)
	if err != nil {
		return err
	}
	return to.Sync()
}
