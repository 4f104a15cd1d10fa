package log

import (
	"errors"
	"math"
	"slices"

	"github.com/klamm-mq/klamm/shared/batch"
)

// segment is one .log file and its indexes. Log.mu guards it.
type segment struct {
	data      *file
	base, end int64 // it holds the offsets [base, end)
	sizeBytes int64
	startedMs int64 // when its first batch was appended; 0 if unknown
	firstMs   int64 // the max timestamp of that batch; 0 if unknown
	index     index
	loaded    bool   // index is filled in; a closed segment found at start waits for its first read
	damage    []span // ascending; replaced, never changed in place
	// gapped says that compaction, here or on the replica that was copied, may have left offsets out before
	// a batch. A marker file records it. Even so, the last batch ends where the segment does.
	gapped     bool
	generation uint64 // rises when views of the segment become void
}

// place is a boundary between two batches of a segment. At a gap, offset lies anywhere from the end of
// the one to the base of the other.
type place struct{ offset, pos int64 }

// span is a run of whole batches.
type span struct{ from, to place }

func (l *Log) newSegment(base int64) *segment {
	data := l.store.files.file(l.numbered(base, dataSuffix))
	return &segment{data: data, base: base, end: base, index: l.newIndex(base), loaded: true}
}

func (s *segment) start() place { return place{s.base, 0} }
func (s *segment) limit() place { return place{s.end, s.sizeBytes} }

// addressable reports whether an index entry can describe the batch if it is put at pos.
func (s *segment) addressable(header batch.Batch, pos int64) bool {
	return header.LastOffset()-s.base <= math.MaxInt32 && pos+int64(header.SizeBytes()) <= math.MaxInt32
}

func (s *segment) retire() {
	s.data.retire()
	s.index.retire()
}

// paths lists the segment's files. The .log comes last, since it is what makes a segment exist.
func (s *segment) paths() []string {
	return []string{s.index.offsets.file.path, s.index.times.file.path, s.data.path}
}

func (s *segment) files() []*file { return []*file{s.index.offsets.file, s.index.times.file, s.data} }

func (l *Log) removeSegment(s *segment) error {
	return removeFiles(l.store.fs, append(s.paths(), l.numbered(s.base, gapsSuffix))...)
}

// voidLocked voids the views of segments, and returns a copy of the list.
func voidLocked(segments []*segment) []*segment {
	for _, s := range segments {
		s.generation++
	}
	return slices.Clone(segments)
}

// view is a copy of a segment's state, for reading the disk without holding Log.mu. What it tells is
// void if the segment's generation changes meanwhile.
type view struct {
	segment
	source    *segment
	logStart  int64
	epochs    epochList
	epochsEnd int64 // epochs is complete below this offset
}

func (l *Log) viewLocked(s *segment) *view {
	v := &view{segment: *s, source: s, logStart: l.bounds.Start, epochs: l.epochs, epochsEnd: l.epochsEnd}
	for _, t := range v.index.tables() {
		t.pending = slices.Clone(t.pending)
	}
	return v
}

// load fills in the index of a closed segment from its files.
func (v *view) load() error {
	for _, t := range v.index.tables() {
		size, err := t.file.size()
		if err != nil {
			return err
		}
		if size < 0 || size%t.width != 0 {
			return errMismatch
		}
		t.stored = size / t.width
	}
	return v.resume()
}

// resume derives the rest of the index from its last entries and the batches after them.
func (v *view) resume() error {
	x := &v.index
	x.newest, x.indexedPos = entry{value: batch.NoTimestamp}, 0
	if n := x.times.len(); n > 0 {
		var err error
		if x.newest, err = x.times.at(n - 1); err != nil {
			return err
		}
		if _, err := v.seekTimeEntry(x.newest); err != nil {
			return err
		}
	}
	x.indexedTimeMs = x.newest.value
	w := v.walk(v.start(), headerReadBytes)
	if n := x.offsets.len(); n > 0 {
		last, err := x.offsets.at(n - 1)
		if err != nil {
			return err
		}
		if err := w.jump(last); err != nil {
			return err
		}
		if x.indexedPos = last.value; w.header().MaxTimestamp() > x.indexedTimeMs {
			return errMismatch
		}
	}
	return w.each(func(header batch.Batch) (bool, error) {
		x.observeTime(header)
		return true, nil
	})
}

// seek returns a walker at the batch that holds offset, or past the gap or damage that does.
func (v *view) seek(offset int64) (*walker, error) { return v.seekVia(offset, offset) }

// seekVia is seek by way of the last index entry at or below via.
func (v *view) seekVia(via, offset int64) (*walker, error) {
	w := v.walk(v.start(), headerReadBytes)
	return w, w.seek(via, offset)
}

func (w *walker) seek(via, offset int64) error {
	if err := w.skip(func(e entry) bool { return e.offset <= via }); err != nil {
		return err
	}
	return w.each(func(header batch.Batch) (bool, error) { return header.LastOffset() < offset, nil })
}

// seekTimeEntry is seek for an entry of the time index, which it checks against the batch.
func (v *view) seekTimeEntry(e entry) (*walker, error) {
	w, err := v.seek(e.offset)
	if err == nil && (w.at.offset == v.end || e != entry{w.header().LastOffset(), w.header().MaxTimestamp()}) {
		err = errMismatch
	}
	return w, err
}

// damageFrom returns the first damage that ends after offset.
func (v *view) damageFrom(offset int64) (span, bool) {
	for _, d := range v.damage {
		if d.to.offset > offset {
			return d, true
		}
	}
	return span{}, false
}

// trim shrinks the view to the batches wholly below offset, which must lie in the segment.
func (v *view) trim(offset int64) error {
	// Walking up to the cut, rather than jumping there, finds where the last kept batch ends.
	w, err := v.seekVia(offset-1, offset)
	if err != nil {
		return err
	}
	cut := w.at
	if d, ok := v.damageFrom(offset); ok && d.from.offset <= offset {
		cut = d.from
	}
	for _, t := range v.index.tables() {
		count, _, err := t.search(func(e entry) bool { return e.offset < cut.offset })
		if err != nil {
			return err
		}
		t.keep(count)
	}
	v.end, v.sizeBytes = cut.offset, cut.pos
	v.damage = slices.DeleteFunc(slices.Clone(v.damage), func(d span) bool { return d.from.offset >= cut.offset })
	return v.resume()
}

// inspect runs read on a view of the segment that holds offset, again if it changes meanwhile. When
// read meets a mismatch, examine gets one chance to explain it. Callers that hold l.slow pass
// l.examineLocked, and the others l.examine.
func (l *Log) inspect(offset int64, examine func(*view) error, read func(*view) error) error {
	for examined := (*segment)(nil); ; {
		l.mu.Lock()
		v, err := l.viewLocked(l.segmentLocked(offset)), l.usableLocked()
		l.mu.Unlock()
		if err != nil {
			return err
		}
		if !v.loaded {
			err = l.loadSegment(v)
		}
		if err == nil {
			err = read(v)
		}
		switch {
		case !l.current(v):
			continue
		case examined == v.source || !errors.Is(err, errMismatch):
			return l.dir.readFailed(err)
		}
		if err := examine(v); err != nil {
			return l.dir.readFailed(err)
		}
		examined = v.source
	}
}

func (l *Log) loadSegment(v *view) error {
	if err := v.load(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if v.source.generation == v.generation {
		v.source.index, v.source.loaded = v.index, true
	}
	v.loaded = true
	return nil
}

func (l *Log) current(v *view) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return v.source.generation == v.generation
}
