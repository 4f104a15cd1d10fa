package log

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/klamm-mq/klamm/shared/vfs"
)

const (
	boundsVersion = 1
	// abortsFromVersion has abortsFrom before the segments. It is written only if that is not 0.
	abortsFromVersion = 2
)

// bounds is a folder's log-bounds file, whose atomic replacement commits every change to the old end of a
// log: the files are brought in line afterwards, by recovery if need be. A log without one has zero bounds.
type bounds struct {
	boundsHeader
	settled []closedSegment // every segment below SettledEnd; any other file there is a leftover
	// abortsFrom lies after the last abort marker that compaction removed.
	abortsFrom int64
}

type boundsHeader struct {
	Start      int64
	Cleaned    Cleaned
	SettledEnd int64 // a segment's base offset, and never past that of the recovery point's segment
	Swaps      int64 // counts the rewritten segments; staged files with a higher number are not committed
	// Restarting says that every segment and state is a leftover. The log goes on from Start, after a
	// record of RestartEpoch.
	Restarting   bool
	RestartEpoch int32
}

// first returns the base offset of the first segment.
func (b bounds) first() int64 {
	if len(b.settled) > 0 {
		return b.settled[0].Base
	}
	return b.SettledEnd
}

func (b bounds) lists(base int64) bool {
	_, found := sort.Find(len(b.settled), func(i int) int { return cmp.Compare(base, b.settled[i].Base) })
	return found
}

// from returns the bounds without the segments below base.
func (b bounds) from(base int64) bounds {
	b.settled = slices.DeleteFunc(slices.Clone(b.settled), func(s closedSegment) bool { return s.Base < base })
	b.SettledEnd = max(b.SettledEnd, base)
	return b
}

// upTo returns the bounds of a log whose last segment has the offsets [base, end), apart from the start.
func (b bounds) upTo(base, end int64) bounds {
	b.settled = slices.DeleteFunc(slices.Clone(b.settled), func(s closedSegment) bool { return s.Base >= base })
	b.SettledEnd = min(b.SettledEnd, base)
	b.Cleaned.Offset, b.abortsFrom = min(b.Cleaned.Offset, end), min(b.abortsFrom, end)
	return b
}

func (b bounds) encode() []byte {
	if b.abortsFrom == 0 {
		return seal(appendFixed(unsealed(boundsVersion), b.boundsHeader, uint32(len(b.settled)), b.settled))
	}
	return seal(appendFixed(unsealed(abortsFromVersion),
		b.boundsHeader, uint32(len(b.settled)), b.abortsFrom, b.settled))
}

// decodeBounds returns errNewerFormat or, for anything else that it cannot read, errMismatch.
func decodeBounds(data []byte) (b bounds, err error) {
	sealed := data
	if data, err = unseal(sealed, abortsFromVersion); err != nil {
		return bounds{}, err
	}
	var count uint32
	if data, err = decodeFixed(data, &b.boundsHeader, &count); err != nil {
		return bounds{}, err
	}
	if versionOf(sealed) == abortsFromVersion {
		if data, err = decodeFixed(data, &b.abortsFrom); err != nil {
			return bounds{}, err
		}
	}
	if int64(len(data)) != int64(count)*int64(binary.Size(closedSegment{})) {
		return bounds{}, errMismatch
	}
	b.settled = make([]closedSegment, count)
	_, err = decodeFixed(data, b.settled)
	return b, err
}

// writeBounds changes the file but not l.bounds. The caller holds l.slow.
func (l *Log) writeBounds(b bounds) error {
	err := vfs.WriteFileAtomic(l.store.fs, l.path(boundsName), b.encode())
	l.boundsInDoubt = err != nil
	return err
}

// storeBounds is for a change that leaves the segments alone. The caller holds l.slow.
func (l *Log) storeBounds(b bounds) error {
	if b.boundsHeader == l.bounds.boundsHeader && b.abortsFrom == l.bounds.abortsFrom && !l.boundsInDoubt {
		return nil
	}
	if err := l.writeBounds(b); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bounds = b
	return nil
}

// fitBounds brings the bounds within a log that has become shorter. The caller holds l.slow.
func (l *Log) fitBounds(end int64) error {
	b := l.bounds.upTo(l.point.segment, end)
	b.Start = min(b.Start, end)
	return l.storeBounds(b)
}
