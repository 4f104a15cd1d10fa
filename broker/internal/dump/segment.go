package dump

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	// maxBatchBytes keeps a damaged length from deciding how much memory is taken.
	maxBatchBytes = 256 << 20
	searchBytes   = 1 << 20
	magicAt       = 16
)

// batchAt returns a batch whose CRC holds, or what is wrong at pos, or why the file cannot be read.
func (f *file) batchAt(pos int64) (b batch.Batch, fault, err error) {
	data, err := f.read(pos, batch.HeaderSize)
	if err != nil {
		return nil, nil, err
	}
	header, fault := batch.ParseHeader(data)
	switch {
	case fault != nil:
		return nil, fault, nil
	case pos+int64(header.SizeBytes()) > f.sizeBytes:
		return nil, fmt.Errorf("the file ends inside a batch of %d bytes", header.SizeBytes()), nil
	case header.SizeBytes() > maxBatchBytes:
		return nil, fmt.Errorf("a batch claims %d bytes, more than this command reads", header.SizeBytes()), nil
	}
	if b, err = f.read(pos, int64(header.SizeBytes())); err != nil {
		return nil, nil, err
	}
	return b, b.CheckCRC(), nil
}

// search returns the position of the first sound batch from pos on, or else the end of the file.
func (f *file) search(pos int64) (int64, error) {
	for ; pos < f.sizeBytes; pos += searchBytes {
		window, err := f.read(pos, searchBytes+batch.HeaderSize-1)
		if err != nil {
			return 0, err
		}
		for i := 0; i+batch.HeaderSize <= len(window); i++ {
			if window[i+magicAt] != 2 {
				continue
			}
			if _, fault, err := f.batchAt(pos + int64(i)); fault == nil {
				return pos + int64(i), err
			}
		}
	}
	return f.sizeBytes, nil
}

// segment takes a gap in the offsets for the work of compaction, but offsets that go back for damage.
func (d *dumper) segment(f *file, next int64) error {
	var batches, records int64
	for pos := int64(0); pos < f.sizeBytes; {
		b, fault, err := f.batchAt(pos)
		if err != nil {
			return err
		}
		if fault != nil {
			resume, err := f.search(pos + 1)
			d.damage(pos, "%v; skipping %d bytes", fault, max(resume-pos, 0))
			if pos = resume; err != nil {
				return err
			}
			continue
		}
		d.detail("batch position=%d bytes=%d offsets=%d-%d records=%d leader-epoch=%d max-timestamp=%d codec=%s "+
			"producer=%d producer-epoch=%d sequence=%d transactional=%t control=%t",
			pos, len(b), b.BaseOffset(), b.LastOffset(), b.Count(), b.LeaderEpoch(), b.MaxTimestamp(), b.Codec(),
			b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.IsTransactional(), b.IsControl())
		if b.BaseOffset() < next {
			d.damage(pos, "the batch starts at offset %d, where at least %d was due", b.BaseOffset(), next)
		}
		if err := d.batchRecords(b); err != nil {
			d.damage(pos, "%v", err)
		}
		batches, records, next, pos = batches+1, records+int64(b.Count()), b.LastOffset()+1, pos+int64(len(b))
	}
	d.printf("Read batches: %d, records: %d, next offset: %d\n", batches, records, next)
	return nil
}

func (d *dumper) batchRecords(b batch.Batch) error {
	if m, ok := b.Marker(); ok {
		outcome := "abort"
		if m.Commit {
			outcome = "commit"
		}
		d.detail("  marker outcome=%s coordinator-epoch=%d", outcome, m.CoordinatorEpoch)
		return nil
	}
	for r, err := range b.Records() {
		if err != nil {
			return errors.New("the records do not decode: " + err.Error())
		}
		if !d.records || d.quiet {
			continue
		}
		d.printf("  record offset=%d timestamp=%d key=%s value=%s", r.Offset, r.Timestamp, quote(r.Key), quote(r.Value))
		for _, h := range r.Headers {
			d.printf(" header=%q:%s", h.Key, quote(h.Value))
		}
		d.printf("\n")
	}
	return nil
}

func quote(data []byte) string {
	if data == nil {
		return "null"
	}
	return strconv.Quote(string(data))
}
