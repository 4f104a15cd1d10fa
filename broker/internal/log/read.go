package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/vfs"
)

type readLimits struct {
	endOffset  int64
	maxBytes   int64
	atLeastOne bool
}

// allow reports whether a read may return the batches between two places; single says that is one batch.
func (r readLimits) allow(from, to place, single bool) bool {
	return to.offset <= r.endOffset && (to.pos-from.pos <= r.maxBytes || single && r.atLeastOne)
}

// Read returns whole batches of one segment, from the one that holds offset or follows its gap, below
// endOffset and within maxBytes; with atLeastOne the first may be larger. It returns nil when there is no
// such batch. It checks no CRC, but stops before known damage and fails with ErrDamaged inside it.
func (l *Log) Read(offset, endOffset int64, maxBytes int, atLeastOne bool) (*Range, error) {
	want := readLimits{endOffset, int64(maxBytes), atLeastOne}
	var r *Range
	data, found, err := l.readRecent(offset, want)
	if data != nil {
		r, err = l.newRange(data, found)
	}
	if data == nil && err == nil || errors.Is(err, errMismatch) {
		r, err = l.readStored(offset, want)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s at offset %d: %w", l.id, offset, storageError(err))
	}
	return r, nil
}

func (l *Log) readStored(offset int64, want readLimits) (r *Range, err error) {
	drop := func() {
		if r != nil {
			r.Release()
			r = nil
		}
	}
	err = l.inspect(offset, l.examine, func(v *view) error {
		drop()
		if offset < v.logStart {
			return kerr.OffsetOutOfRange
		}
		w := v.walk(v.start(), headerReadBytes)
		found, err := w.locate(offset, want, &l.lastRead)
		if err == nil {
			r, err = l.newRange(v.data, found)
		}
		if r != nil {
			r.cachedPos = w.cachedPos
		}
		return err
	})
	if err != nil {
		drop()
	}
	return r, err
}

// newRange returns nil for an empty span, and errMismatch if the file has been deleted or replaced.
func (l *Log) newRange(data *file, found span) (*Range, error) {
	if found.from.pos == found.to.pos {
		return nil, nil
	}
	pinned, err := data.pin()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errMismatch
	} else if err != nil {
		return nil, err
	}
	return &Range{dir: l.dir, file: data, pinned: pinned, span: found}, nil
}

// readRecent answers from memory, or returns no file.
func (l *Log) readRecent(offset int64, want readLimits) (*file, span, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usableLocked(); err != nil {
		return nil, span{}, err
	}
	s := l.active()
	if offset < min(l.bounds.Start, s.end) || offset > s.end {
		return nil, span{}, kerr.OffsetOutOfRange
	}
	if offset >= min(s.end, want.endOffset) {
		return s.data, span{}, nil
	}
	if first := l.recent.holding(offset); first >= 0 {
		return s.data, l.recentSpanLocked(first, want), nil
	}
	return nil, span{}, nil
}

// bookmark is where a log's last stored read ended. The next usually begins there, and then needs one read of the
// index. It is only a guess, so its parts need not agree.
type bookmark struct{ offset, indexed atomic.Int64 }

// locate answers a read from the index and the headers near its two ends.
func (w *walker) locate(offset int64, want readLimits, mark *bookmark) (span, error) {
	v := w.view
	if d, ok := v.damageFrom(offset); ok {
		if d.from.offset <= offset {
			return span{}, ErrDamaged
		}
		want.endOffset = min(want.endOffset, d.from.offset)
	}
	var err error
	if offsets := &v.index.offsets; mark.offset.Load() == offset {
		// The last entry passed may be that of the batch wanted now, and the seek needs the one before.
		first := max(min(mark.indexed.Load(), offsets.len())-2, 0)
		w.near, err = offsets.block(first, min(first+maxPendingBytes/offsetEntryBytes, offsets.len()))
	}
	if err == nil {
		err = w.seek(offset, offset)
	}
	if err != nil {
		return span{}, err
	}
	from := w.at
	if want.allow(from, v.limit(), false) {
		return span{from, v.limit()}, nil
	}
	w.prefetching = true
	err = w.skip(func(e entry) bool { return e.offset < want.endOffset && e.value-from.pos <= want.maxBytes })
	if err != nil {
		return span{}, err
	}
	to := w.at
	err = w.each(func(header batch.Batch) (bool, error) {
		next := w.at.after(header)
		if !want.allow(from, next, w.at == from) {
			return false, nil
		}
		to = next
		return to.offset < want.endOffset, nil
	})
	mark.offset.Store(to.offset)
	mark.indexed.Store(w.indexed)
	return span{from, to}, err
}

// Range is the bytes of some whole batches in a segment file. It has one user at a time, who must call
// Release. If the log is truncated meanwhile, it comes up short, and so it may once its segment has been
// deleted or rewritten. It never yields other batches.
type Range struct {
	dir    *directory
	file   *file
	pinned vfs.File // nil when Ranges hold too many descriptors; each use then borrows one
	span   span
	// Read has itself prefetched the bytes before this position.
	cachedPos int64
}

// Len returns the size in bytes.
func (r *Range) Len() int { return int(r.span.to.pos - r.span.from.pos) }

// EndsAt returns the offset after the last batch.
func (r *Range) EndsAt() int64 { return r.span.to.offset }

// ReadAt copies bytes from off, which counts from the start of the range.
func (r *Range) ReadAt(p []byte, off int64) (n int, err error) {
	err = r.file.with(func(h vfs.File) error {
		n, err = io.NewSectionReader(h, r.span.from.pos, int64(r.Len())).ReadAt(p, off)
		return err
	})
	if errors.Is(err, syscall.EIO) {
		err = r.dir.readFailed(err)
	}
	return n, err
}

// Sendfile returns the descriptor and position of the bytes. Without ok, they must be copied with ReadAt.
func (r *Range) Sendfile() (fd uintptr, off int64, ok bool) {
	if r.pinned != nil {
		fd, ok = r.pinned.Fd()
	}
	return fd, r.span.from.pos, ok
}

// Prefetch waits until the bytes are in the page cache.
func (r *Range) Prefetch() error {
	return r.dir.readFailed(r.file.prefetch(min(max(r.span.from.pos, r.cachedPos), r.span.to.pos), r.span.to.pos))
}

// Release lets the descriptor be closed.
func (r *Range) Release() {
	if r.pinned != nil {
		r.pinned = nil
		r.file.unpin()
	}
}
