package vfs

import (
	"errors"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Sync uses fdatasync, which skips the journal commit that a changed modification time alone would need.
func (f *osFile) Sync() error { return f.control("sync", unix.Fdatasync) }

func (f *osFile) WriteBack(off, n int64) error {
	err := f.control("write back", func(fd int) error {
		return unix.SyncFileRange(fd, off, n, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	})
	if errors.Is(err, errors.ErrUnsupported) { // in some sandboxes, and no fault of the disk
		return nil
	}
	return err
}

func (osFS) Space(name string) (totalBytes, usableBytes int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(name, &stat); err != nil {
		return 0, 0, pathError("statfs", name, err)
	}
	return int64(stat.Blocks * uint64(stat.Frsize)), int64(stat.Bavail * uint64(stat.Frsize)), nil
}

var devNull = sync.OnceValues(func() (int, error) {
	return unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0)
})

// Prefetch sends the range to the null device: unlike readahead and fadvise that waits for every page, and
// unlike pread it copies none.
func (f *osFile) Prefetch(off, n int64) error {
	null, err := devNull()
	if err != nil {
		return &fs.PathError{Op: "open", Path: os.DevNull, Err: err}
	}
	end := off + n
	return f.control("prefetch", func(fd int) error {
		if allCached(fd, off, n) {
			off = end - 1 // reading ahead may still be filling the pages, and ends with the last
		}
		for off < end {
			if sent, err := unix.Sendfile(null, fd, &off, int(end-off)); err != nil || sent == 0 {
				return err
			}
		}
		return nil
	})
}

// allCached is several times cheaper than sending small pages nowhere. Before Linux 6.5 it is always false.
func allCached(fd int, off, n int64) bool {
	var stat unix.Cachestat_t
	pageBytes := int64(os.Getpagesize())
	return n > 0 && unix.Cachestat(uint(fd), &unix.CachestatRange{Off: uint64(off), Len: uint64(n)}, &stat, 0) == nil &&
		int64(stat.Cache) == (off+n-1)/pageBytes-off/pageBytes+1
}

// control runs call on the descriptor, again if a signal interrupts it.
func (f *osFile) control(op string, call func(fd int) error) error {
	f.inUse.RLock()
	defer f.inUse.RUnlock()
	if f.closed.Load() {
		return &fs.PathError{Op: op, Path: f.Name(), Err: fs.ErrClosed}
	}
	for {
		err := call(int(f.fd))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: op, Path: f.Name(), Err: err}
		}
	}
}
