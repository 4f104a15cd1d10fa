package log

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sort"

	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/vfs"
)

// abortEntryBytes is the size of an entry of a .txnindex file: a version (2 bytes, 0) and a producer.Aborted.
const abortEntryBytes = 34

// ErrWouldBlock reports that a call that must not wait for the disk would have to.
var ErrWouldBlock = errors.New("the answer is not in memory")

func encodeAbortEntries(entries []producer.Aborted) []byte {
	data := make([]byte, 0, len(entries)*abortEntryBytes)
	for _, a := range entries {
		data = append(data, 0, 0)
		for _, field := range [...]int64{a.ProducerID, a.FirstOffset, a.MarkerOffset, a.StableOffset} {
			data = binary.BigEndian.AppendUint64(data, uint64(field))
		}
	}
	return data
}

func decodeAbortEntry(data []byte) producer.Aborted {
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(data[2+8*i:])) }
	return producer.Aborted{ProducerID: field(0), FirstOffset: field(1), MarkerOffset: field(2), StableOffset: field(3)}
}

// abortsFloorLocked is the offset below which no marker's entry counts: its records are gone, and the marker
// may be too. A consumer that got such an entry would drop the producer's later records.
func (l *Log) abortsFloorLocked() int64 { return max(l.bounds.Start, l.bounds.abortsFrom) }

// ReadCommitted calls read, which is to Read from offset on and below the last stable offset. It adds the aborted
// transactions that may have records in the result. Without mayBlock it can fail with ErrWouldBlock.
func (l *Log) ReadCommitted(
	offset int64, mayBlock bool, read func() (*Range, error),
) (*Range, []producer.Aborted, error) {
	for {
		before := l.abortsFloor()
		records, err := read()
		if records == nil {
			return nil, nil, err
		}
		aborted, err := l.Aborted(offset, records.EndsAt(), mayBlock)
		// The records may come from a segment that has just been deleted or compacted, with its entries.
		after := l.abortsFloor()
		if err == nil && (after == before || after <= offset) {
			return records, aborted, nil
		}
		records.Release()
		if err != nil && !errors.Is(err, ErrChanged) {
			return nil, nil, err
		}
	}
}

func (l *Log) abortsFloor() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.abortsFloorLocked()
}

// Aborted lists the aborted transactions that overlap the offsets [from, to), in the order of their markers.
// Without mayBlock it can fail with ErrWouldBlock.
func (l *Log) Aborted(from, to int64, mayBlock bool) (found []producer.Aborted, err error) {
	l.mu.Lock()
	from = max(from, l.abortsFloorLocked())
	x := l.aborts.since(from).until(to)
	l.mu.Unlock()
	if len(x.blocks) > 0 && !mayBlock {
		return nil, ErrWouldBlock
	}
	take := func(entries []producer.Aborted) {
		for _, a := range entries {
			if a.MarkerOffset >= from && a.FirstOffset < to {
				found = append(found, a)
			}
		}
	}
	for _, b := range x.blocks {
		entries, err := l.readAbortBlock(b)
		if errors.Is(err, errMismatch) {
			entries, err = l.rebuildAbortBlock(b)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the aborted transactions of %s: %w", l.id, l.dir.readFailed(err))
		}
		take(entries)
	}
	take(x.tail)
	return found, nil
}

func (l *Log) readAbortBlock(b abortBlock) ([]producer.Aborted, error) {
	f, data := l.store.files.file(l.numbered(b.Base, abortsSuffix)), make([]byte, b.Count*abortEntryBytes)
	defer f.retire()
	if n, err := f.read(data, b.Pos); err != nil {
		return nil, err
	} else if n < len(data) || crc32.Checksum(data, castagnoli) != b.CRC {
		return nil, errMismatch
	}
	entries := make([]producer.Aborted, b.Count)
	for i := range entries {
		entries[i] = decodeAbortEntry(data[i*abortEntryBytes:])
	}
	return entries, nil
}

// rebuildAbortBlock derives a block's entries from the batches, and stores them again.
func (l *Log) rebuildAbortBlock(b abortBlock) ([]producer.Aborted, error) {
	l.slow.Lock()
	defer l.slow.Unlock()
	if !slices.Contains(l.aborts.blocks, b) {
		return nil, ErrChanged
	}
	s := state{offset: max(b.From, l.bounds.Start), producers: new(producer.State)}
	if err := l.replay(&s, b.LastMarker+1, 0); err != nil {
		return nil, err
	} else if s.skippedDamage {
		return nil, ErrDamaged
	}
	// The replay may have let go of blocks. And a repair may have brought records that this replica never had.
	entries, at := s.aborts.since(b.FirstMarker).tail, slices.Index(l.aborts.blocks, b)
	if at < 0 || len(entries) > int(b.Count) {
		return entries, nil
	}
	data := encodeAbortEntries(entries)
	err := withFile(l.store.fs, l.numbered(b.Base, abortsSuffix), os.O_CREATE, func(f vfs.File) error {
		_, err := f.WriteAt(data, b.Pos)
		return err
	})
	if err != nil {
		return nil, l.dir.writeFailed(err)
	}
	l.store.logger.Info("rebuilt a part of an index of aborted transactions", "file", l.numbered(b.Base, abortsSuffix))
	b.Count, b.CRC = uint32(len(entries)), crc32.Checksum(data, castagnoli)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.aborts.blocks = slices.Replace(slices.Clone(l.aborts.blocks), at, at+1, b)
	return entries, nil
}

// writeAborts brings the .txnindex files up to date, and lets go of the entries that make whole blocks. The
// caller holds l.slow.
func (l *Log) writeAborts() error {
	l.mu.Lock()
	if !l.abortsChanged || l.usableLocked() != nil {
		l.mu.Unlock()
		return nil
	}
	l.abortsChanged, l.aborts = false, l.aborts.since(l.abortsFloorLocked())
	x := l.aborts
	l.mu.Unlock()

	blocks, spilled, files, err := l.spill(x)
	if err == nil {
		err = l.keepAbortFiles(files)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.abortsChanged = true
		return l.dir.writeFailed(err)
	}
	l.aborts.blocks, l.aborts.tail = blocks, slices.Clone(l.aborts.tail[spilled:])
	return nil
}

// spill writes the tail, each entry to the file named for its marker's segment. It returns the blocks with the
// new ones, how many entries those took, and every file in use.
func (l *Log) spill(x abortIndex) (blocks []abortBlock, spilled int, files []int64, err error) {
	blocks, segments := slices.Clip(x.blocks), l.Segments()
	for _, b := range blocks {
		files = append(files, b.Base)
	}
	for rest := x.tail; len(rest) > 0; {
		i := sort.Search(len(segments)-1, func(i int) bool { return segments[i].EndOffset > rest[0].MarkerOffset })
		count, whole := len(rest), len(rest)-len(rest)%abortsPerBlock
		if i < len(segments)-1 { // it is closed
			count = sort.Search(len(rest), func(j int) bool { return rest[j].MarkerOffset >= segments[i].EndOffset })
			whole = count
		}
		base, pos := segments[i].BaseOffset, int64(0)
		if n := len(blocks); n > 0 && blocks[n-1].Base >= base { // compaction may have merged segments
			base, pos = blocks[n-1].Base, blocks[n-1].Pos+int64(blocks[n-1].Count)*abortEntryBytes
		}
		files = append(files, base)
		if err := l.writeAbortFile(base, pos, encodeAbortEntries(rest[:count]), whole > 0); err != nil {
			return nil, 0, nil, err
		}
		for entries := range slices.Chunk(rest[:whole], abortsPerBlock) {
			data := encodeAbortEntries(entries)
			blocks = append(blocks, abortBlock{
				Base: base, Pos: pos, Count: uint32(len(entries)), CRC: crc32.Checksum(data, castagnoli),
				From:        earliest(entries[0]),
				FirstMarker: entries[0].MarkerOffset, LastMarker: entries[len(entries)-1].MarkerOffset,
			})
			pos += int64(len(data))
		}
		spilled, rest = spilled+whole, rest[count:]
	}
	return blocks, spilled, slices.Compact(files), nil
}

func (l *Log) writeAbortFile(base, pos int64, data []byte, sync bool) error {
	return withFile(l.store.fs, l.numbered(base, abortsSuffix), os.O_CREATE, func(f vfs.File) error {
		if _, err := f.WriteAt(data, pos); err != nil {
			return err
		}
		if err := f.Truncate(pos + int64(len(data))); err != nil || !sync {
			return err
		}
		return f.Sync()
	})
}

// keepAbortFiles removes the other .txnindex files.
func (l *Log) keepAbortFiles(bases []int64) error {
	for _, base := range l.abortFiles {
		if _, used := slices.BinarySearch(bases, base); !used {
			if err := removeFiles(l.store.fs, l.numbered(base, abortsSuffix)); err != nil {
				return err
			}
		}
	}
	l.abortFiles = bases
	return nil
}
