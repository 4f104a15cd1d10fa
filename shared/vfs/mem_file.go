package vfs

import (
	"io"
	"io/fs"
	"os"
	"syscall"
)

// maxMemFileBytes turns a wild offset into an error rather than an allocation.
const maxMemFileBytes = 1 << 30

// An edit is a write of data at off, or a truncation to off.
type edit struct {
	truncate bool
	off      int
	data     []byte
}

func (e edit) applyTo(content []byte) []byte {
	if e.truncate && e.off < len(content) {
		return content[:e.off]
	}
	content = extend(content, e.off)
	overwritten := copy(content[e.off:], e.data)
	return append(content, e.data[overwritten:]...)
}

// extend pads content with zeros to at least size bytes.
func extend(content []byte, size int) []byte {
	return append(content, make([]byte, max(size-len(content), 0))...)
}

// edit changes what callers see and remembers the change until the file is synced.
func (n *node) edit(e edit) {
	n.data = e.applyTo(n.data)
	start := len(n.editBytes)
	n.editBytes = append(n.editBytes, e.data...)
	n.edits = append(n.edits, edit{truncate: e.truncate, off: e.off, data: n.editBytes[start:]})
}

func (n *node) dropEdits() {
	clear(n.edits)
	n.edits, n.editBytes = n.edits[:0], n.editBytes[:0]
}

type memFile struct {
	fs     *Mem
	node   *node
	name   string
	access int
	life   int // 0 once closed
}

// anyAccess is no access mode, so a check that forbids it forbids nothing.
const anyAccess = -1

// check fails if the handle is dead, was opened with the forbidden access mode, or off is negative.
func (f *memFile) check(op string, forbiddenAccess int, off int64) error {
	var err error
	switch {
	case f.life != f.fs.life:
		err = fs.ErrClosed
	case f.access == forbiddenAccess:
		err = syscall.EBADF
	case off < 0:
		err = syscall.EINVAL
	}
	return pathError(op, f.name, err)
}

func (f *memFile) ReadAt(p []byte, off int64) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.check("read", os.O_WRONLY, off); err != nil {
		return 0, err
	}
	n := copy(p, f.node.data[min(off, int64(len(f.node.data))):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *memFile) WriteAt(p []byte, off int64) (int, error) {
	if err := f.change("write", edit{off: int(off), data: p}); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *memFile) Truncate(sizeBytes int64) error {
	return f.change("truncate", edit{truncate: true, off: int(sizeBytes)})
}

func (f *memFile) change(op string, e edit) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.check(op, os.O_RDONLY, int64(e.off)); err != nil {
		return err
	}
	if e.off > maxMemFileBytes-len(e.data) {
		return pathError(op, f.name, syscall.EFBIG)
	}
	if e.truncate || len(e.data) > 0 {
		f.node.edit(e)
	}
	return nil
}

func (f *memFile) Size() (int64, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.check("size", anyAccess, 0); err != nil {
		return 0, err
	}
	return int64(len(f.node.data)), nil
}

func (f *memFile) Sync() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.check("sync", anyAccess, 0); err != nil {
		return err
	}
	for _, e := range f.node.edits {
		f.node.durableData = e.applyTo(f.node.durableData)
	}
	f.node.dropEdits()
	return nil
}

func (f *memFile) WriteBack(off, _ int64) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return f.check("write back", anyAccess, off)
}

func (f *memFile) Prefetch(off, _ int64) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return f.check("prefetch", os.O_WRONLY, off)
}

func (f *memFile) Fd() (uintptr, bool) { return 0, false }

func (f *memFile) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	err := f.check("close", anyAccess, 0)
	f.life = 0
	return err
}
