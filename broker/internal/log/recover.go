package log

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/vfs"
)

// recovery loads one log at start, before anything else can reach it. It takes no lock for its own use.
type recovery struct {
	*Log
	sizes     map[int64]int64 // of the .log files, by base offset
	bases     []int64         // every offset that a segment's file is named for, ascending
	gapped    map[int64]bool  // the segments with a marker
	staged    []stagedFile
	hasBounds bool
	cutting   bool // a cut was interrupted, or one is needed
	// surprised says that the log is not exactly what its recovery point promised.
	surprised bool
}

// load restores the log from its folder and reports whether it is exactly what was promised.
func (l *Log) load(p promise, cleanShutdown bool) (asPromised bool, err error) {
	l.point, l.nowMs = p.point, l.store.nowMs.Load()
	l.onDisk, l.rooted, l.recovering = true, p.point.offset > 0, true
	l.segments[0], l.indexesInDoubt = l.newSegment(0), !cleanShutdown
	l.highWatermark.Store(p.highWatermark)
	r := &recovery{Log: l}
	if err := r.list(); err != nil {
		return false, err
	}
	if err := r.restoreBounds(cleanShutdown); err != nil {
		return false, err
	}
	if err := r.restoreDurable(); err != nil {
		return false, err
	}
	l.synced.Store(l.point.offset)
	if err := r.restoreTail(); err != nil {
		return false, err
	}
	l.recovering, l.epochsEnd = false, math.MaxInt64
	if err := l.fitBounds(l.active().end); err != nil {
		return false, err
	}
	l.epochs = l.epochs.since(l.bounds.first() - 1)
	l.highWatermark.Store(min(max(l.HighWatermark(), l.bounds.Start), l.active().end))
	l.record()

	text, err := vfs.ReadFile(l.store.fs, l.path(epochsName))
	if visible := l.epochs.visible(l.bounds.Start); err == nil && bytes.Equal(text, visible.kafkaText()) {
		l.epochsOnDisk = visible
	}
	if l.epochsOnDisk == nil || l.active().end > l.point.offset || l.abortsChanged {
		l.store.enqueue(l)
	}
	return !r.surprised, nil
}

func (r *recovery) list() error {
	entries, err := r.store.fs.ReadDir(r.folder)
	if err != nil {
		return err
	}
	r.sizes, r.gapped, r.bases, r.states, r.staged = map[int64]int64{}, map[int64]bool{}, nil, nil, nil
	r.abortFiles = nil
	for _, e := range entries {
		if f, ok := parseStaged(e.Name()); ok {
			r.staged = append(r.staged, f)
		}
		r.hasBounds = r.hasBounds || e.Name() == boundsName
		r.cutting = r.cutting || e.Name() == cutMarkerName
		switch offset, suffix, ok := parseNumbered(e.Name()); {
		case !ok || e.IsDir():
		case suffix == stateSuffix || suffix == producersSuffix:
			r.states = append(r.states, offset)
		case suffix == offsetsSuffix || suffix == timesSuffix:
			r.bases = append(r.bases, offset)
		case suffix == abortsSuffix:
			r.abortFiles, r.abortsChanged = append(r.abortFiles, offset), true
		case suffix == gapsSuffix:
			r.bases, r.gapped[offset] = append(r.bases, offset), true
		case suffix == dataSuffix:
			info, err := r.store.fs.Stat(r.path(e.Name()))
			if err != nil {
				return err
			}
			r.bases, r.sizes[offset] = append(r.bases, offset), info.Size()
		}
	}
	r.states, r.bases = slices.Compact(r.states), slices.Compact(r.bases)
	return nil
}

// restoreDurable restores the log up to its recovery point, reading next to nothing of an intact one.
func (r *recovery) restoreDurable() error {
	s, err := r.readState(r.point.offset)
	if err != nil {
		return err
	}
	r.epochs, r.epochsEnd = s.epochs, s.offset
	r.layOut(s)
	if r.sizes[r.point.segment] >= r.point.pos && (r.point.pos > 0 || !r.endsShort()) {
		err = r.resumeActive()
	} else if err = r.shorten(); err == nil {
		s, err = r.readState(r.point.offset)
	}
	if err != nil {
		return err
	}
	for _, closed := range r.segments[:len(r.segments)-1] {
		if size := r.sizes[closed.base]; size == 0 || size < closed.sizeBytes {
			r.surprised = true
			if err := r.examineLocked(r.viewLocked(closed)); err != nil {
				return err
			}
		}
	}
	if err := r.removeStates(r.statesUpTo(r.point.offset), len(r.states)); err != nil {
		return err
	}
	if err := r.replay(&s, r.point.offset, r.nowMs); err != nil {
		return err
	}
	if r.boundsInDoubt && !s.aborts.isEmpty() {
		s.aborts.doubt = doubt{Exists: true} // only the bounds knew which entries had lost their markers
	}
	r.epochs = s.epochs
	r.adoptLocked(s)
	return nil
}

// layOut lists the segments up to the recovery point as they ought to be.
func (r *recovery) layOut(known state) {
	sizes := maps.Clone(r.sizes)
	sizes[r.bounds.SettledEnd] = r.sizes[r.bounds.SettledEnd]
	for _, closed := range known.closed {
		if known.swaps == r.bounds.Swaps && closed.Base >= r.bounds.SettledEnd {
			sizes[closed.Base] = closed.SizeBytes
		}
	}
	for _, closed := range r.bounds.settled {
		sizes[closed.Base] = closed.SizeBytes
	}
	sizes[r.point.segment] = r.point.pos
	r.segments = nil
	for _, base := range slices.Sorted(maps.Keys(sizes)) {
		if base > r.point.segment {
			break
		}
		if len(r.segments) > 0 {
			r.active().end = base
		}
		s := r.newSegment(base)
		s.end, s.sizeBytes, s.gapped, s.loaded = r.point.offset, sizes[base], r.gapped[base], false
		r.segments = append(r.segments, s)
	}
	r.active().startedMs = r.point.startedMs
}

// endsShort reports whether the segment before the active one has lost bytes.
func (r *recovery) endsShort() bool {
	if len(r.segments) < 2 {
		return false
	}
	s := r.segments[len(r.segments)-2]
	return r.sizes[s.base] < max(s.sizeBytes, 1)
}

// resumeActive takes the active segment's indexes back to the recovery point.
func (r *recovery) resumeActive() error {
	s := r.active()
	v := r.viewLocked(s)
	v.index.offsets.stored, v.index.times.stored = r.point.offsetEntries, r.point.timeEntries
	for _, path := range s.paths() {
		if _, err := r.store.fs.Stat(path); errors.Is(err, fs.ErrNotExist) {
			if err := writeFile(r.store.fs, path, nil); err != nil {
				return err
			}
		}
	}
	if err := v.resume(); errors.Is(err, errMismatch) {
		return r.examineLocked(v)
	} else if err != nil {
		return err
	}
	s.index, s.loaded = v.index, true
	return s.index.cutFiles()
}

// shorten handles a log that ends before its recovery point. The log goes on from its last whole batch,
// so that it can follow a leader again, and the bytes after that batch are kept in .damaged files.
func (r *recovery) shorten() error {
	r.surprised, r.cutting = true, true
	for len(r.segments) > 1 && r.sizes[r.active().base] == 0 {
		r.segments = r.segments[:len(r.segments)-1]
	}
	v := r.viewLocked(r.active())
	v.sizeBytes = min(v.sizeBytes, r.sizes[v.base])
	if err := r.survey(v); err != nil {
		return err
	}
	if n := len(v.damage); n > 0 && v.damage[n-1].to == v.limit() {
		v.end, v.sizeBytes, v.damage = v.damage[n-1].from.offset, v.damage[n-1].from.pos, v.damage[:n-1]
	}
	r.store.logger.Error("log is shorter than what had been synced; another replica may have the rest",
		"folder", r.folder, "endOffset", v.end, "syncedOffset", r.point.offset)
	for _, base := range r.bases {
		from := int64(0)
		if base == v.base {
			from = v.sizeBytes
		}
		if base >= v.base && r.sizes[base] > from {
			if err := r.preserve(base, from); err != nil {
				return err
			}
		}
	}
	r.point.segment = v.base
	return r.adoptSurvey(v)
}

// preserve moves a segment's bytes from pos on to a file that nothing reads or removes.
func (r *recovery) preserve(base, pos int64) error {
	fsys, source := r.store.fs, r.numbered(base, dataSuffix)
	target := fmt.Sprintf("%s.%d%s", source, pos, damagedSuffix)
	if pos == 0 {
		delete(r.sizes, base)
		return fsys.Rename(source, target)
	}
	return withFile(fsys, source, 0, func(from vfs.File) error {
		return withFile(fsys, target, os.O_CREATE|os.O_TRUNC, func(to vfs.File) error {
			return copyBytes(to, 0, from, pos, r.sizes[base]-pos)
		})
	})
}

// restoreTail keeps the batches after the recovery point up to the first bad one.
func (r *recovery) restoreTail() error {
	for {
		if err := r.scanActive(); err != nil {
			return err
		}
		s := r.active()
		if s.sizeBytes < r.sizes[s.base] {
			r.cutting = true
			break
		}
		if _, continues := r.sizes[s.end]; !continues || s.sizeBytes == 0 {
			break
		}
		if err := r.adoptNext(); err != nil {
			return err
		}
	}
	var doomed []*segment
	for _, base := range r.bases {
		if base > r.point.segment && r.segmentLocked(base).base != base {
			doomed = append(doomed, r.newSegment(base))
		}
	}
	r.surprised = r.surprised || r.active().end > r.point.offset
	if !r.cutting && len(doomed) == 0 {
		return nil
	}
	r.store.logger.Warn("cutting a log after its last whole batch", "folder", r.folder, "endOffset", r.active().end)
	if err := r.cutFiles(r.active(), doomed); err != nil {
		return err
	}
	return r.finishCut()
}

func (r *recovery) scanActive() error {
	s := r.active()
	if s.sizeBytes >= r.sizes[s.base] {
		return nil
	}
	v := r.viewLocked(s)
	v.end, v.sizeBytes = math.MaxInt64, r.sizes[s.base]
	v.epochsEnd = 0
	w := v.walk(s.limit(), bodyReadBytes)
	err := w.each(func(header batch.Batch) (bool, error) {
		if err := w.checkCRC(); err != nil || header.LeaderEpoch() < r.epochs.last() {
			return false, err
		}
		b, err := w.applicable()
		if err != nil {
			return false, err
		}
		r.applyLocked(b)
		return true, s.index.flushIfLarge()
	})
	if errors.Is(err, errMismatch) {
		return nil
	}
	return err
}

// adoptNext is a roll onto a segment that exists, and whose indexes cannot be trusted.
func (r *recovery) adoptNext() error {
	if err := r.active().seal(); err != nil {
		return err
	}
	next := r.newSegment(r.active().end)
	next.gapped = r.gapped[next.base]
	for _, t := range next.index.tables() {
		if err := writeFile(r.store.fs, t.file.path, nil); err != nil {
			return err
		}
	}
	r.segments = append(r.segments, next)
	return nil
}
