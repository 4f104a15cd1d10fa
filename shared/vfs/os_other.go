//go:build !linux

package vfs

import (
	"errors"
	"io"
)

func (osFS) Space(name string) (totalBytes, usableBytes int64, err error) {
	return 0, 0, pathError("statfs", name, errors.ErrUnsupported)
}

// WriteBack leaves everything to Sync, because only Linux can write out a part of a file.
func (f *osFile) WriteBack(int64, int64) error { return nil }

// Prefetch reads the range, the portable way to wait for its pages.
func (f *osFile) Prefetch(off, n int64) error {
	_, err := io.Copy(io.Discard, io.NewSectionReader(f.File, off, n))
	return err
}
