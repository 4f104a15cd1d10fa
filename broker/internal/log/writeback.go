package log

import (
	"math"
	"slices"

	"github.com/klamm-mq/klamm/shared/vfs"
)

// writeBackBytes is what writeBack queues on a disk at once. A sync alone would queue hundreds of times as much,
// and the syncs of flush.messages and of a controller on that disk would wait behind all of it.
const writeBackBytes = 1 << 20

// writeBack hands the disk most of what lies after the recovery point, a piece at a time. The caller holds l.slow.
func (l *Log) writeBack() error {
	l.mu.Lock()
	behind := slices.Clone(l.segments[l.segmentIndexLocked(l.point.segment):])
	l.mu.Unlock()
	for _, s := range behind {
		var pos int64
		if s.base == l.point.segment {
			pos = l.point.pos
		}
		if err := l.writeBackFrom(s, pos); err != nil {
			return l.dir.writeFailed(err)
		}
	}
	return nil
}

// writeBackFrom goes on to what is appended meanwhile, for as long as each round is at most half the one before.
func (l *Log) writeBackFrom(s *segment, pos int64) error {
	for limitBytes := int64(math.MaxInt64); ; {
		l.mu.Lock()
		end := s.sizeBytes
		l.mu.Unlock()
		if end-pos < writeBackBytes || end-pos > limitBytes {
			return nil
		}
		limitBytes = (end - pos) / 2
		for ; pos+writeBackBytes <= end; pos += writeBackBytes {
			if err := s.data.with(func(h vfs.File) error { return h.WriteBack(pos, writeBackBytes) }); err != nil {
				return err
			}
		}
	}
}
