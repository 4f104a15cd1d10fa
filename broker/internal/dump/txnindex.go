package dump

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
)

// abortedEntry is a row of a .txnindex file.
type abortedEntry struct {
	Version                                             int16
	ProducerID, FirstOffset, MarkerOffset, StableOffset int64
}

// txnIndex checks that each entry is possible, and that they are in order.
func (d *dumper) txnIndex(f *file, base int64) error {
	var e abortedEntry
	width, rows, next := int64(binary.Size(e)), bufio.NewReader(io.NewSectionReader(f, 0, f.sizeBytes)), base
	for pos := int64(0); pos+width <= f.sizeBytes; pos += width {
		if err := binary.Read(rows, binary.BigEndian, &e); err != nil {
			return fmt.Errorf("%s: %w", f.Name(), err)
		}
		d.detail("aborted producer=%d first-offset=%d marker-offset=%d last-stable-offset=%d",
			e.ProducerID, e.FirstOffset, e.MarkerOffset, e.StableOffset)
		switch {
		case e.Version != 0:
			d.damage(pos, "the entry has the unknown version %d", e.Version)
		case min(e.ProducerID, e.FirstOffset, e.StableOffset) < 0 || e.FirstOffset >= e.MarkerOffset ||
			e.StableOffset-1 > e.MarkerOffset:
			d.damage(pos, "no transaction can have the entry for offset %d", e.MarkerOffset)
		case e.MarkerOffset < next:
			d.damage(pos, "the entry for offset %d is out of order", e.MarkerOffset)
		default:
			next = e.MarkerOffset + 1
		}
	}
	if rest := f.sizeBytes % width; rest > 0 {
		d.damage(f.sizeBytes-rest, "the file ends inside an entry")
	}
	d.printf("Read entries: %d\n", f.sizeBytes/width)
	return nil
}
