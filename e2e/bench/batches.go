package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Positions in a record batch.
const (
	lengthAt     = 8
	crcAt        = 17
	attributesAt = 21 // the CRC covers everything from here
	producerAt   = 43
	sequenceAt   = 53
	recordsAt    = 61
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// variants is the number of different batches that a producer sends in turn.
const variants = 4

// batches are built once, so that sending costs the client only a sequence number and a checksum.
type batches struct {
	records int // in each
	built   [variants][]byte
}

// newBatches builds batches whose records take about sizeBytes before compression. Values are random bytes, or with
// a codec random words, which compress to about half.
func newBatches(sizeBytes int, codec kgo.CompressionCodec) (*batches, error) {
	const recordOverhead = 10
	b := &batches{records: max(sizeBytes/(recordBytes+recordOverhead), 1)}
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		return nil, err
	}
	source := rand.NewChaCha8([32]byte{})
	random, now := rand.New(source), time.Now().UnixMilli()
	for i := range b.built {
		batch := kmsg.RecordBatch{
			Magic: 2, PartitionLeaderEpoch: -1, FirstTimestamp: now, MaxTimestamp: now,
			LastOffsetDelta: int32(b.records - 1), NumRecords: int32(b.records),
		}
		for delta := range int32(b.records) {
			value := make([]byte, recordBytes)
			if _, _ = source.Read(value); compressor != nil { // never fails
				for value = value[:0]; len(value) < recordBytes; {
					value = fmt.Appendf(value, `"field%d":%d,`, random.IntN(20), random.IntN(10_000))
				}
			}
			record := kmsg.Record{OffsetDelta: delta, Value: value[:recordBytes]}
			record.Length = int32(len(record.AppendTo(nil)) - 1)
			batch.Records = record.AppendTo(batch.Records)
		}
		if compressor != nil {
			compressed, used := compressor.Compress(new(bytes.Buffer), batch.Records)
			batch.Records, batch.Attributes = compressed, int16(used)
		}
		batch.Length = int32(recordsAt - lengthAt - 4 + len(batch.Records))
		b.built[i] = batch.AppendTo(nil)
	}
	return b, nil
}

// stamp makes a copy of a built batch into a producer's batch of that number.
func (b *batches) stamp(batch []byte, producerID int64, number int) {
	binary.BigEndian.PutUint64(batch[producerAt:], uint64(producerID))
	binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(number*b.records))
	binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
}

// producerOf returns the producer of the first batch, or -1 if there is none.
func producerOf(fetched []byte) int64 {
	if len(fetched) < recordsAt {
		return -1
	}
	return int64(binary.BigEndian.Uint64(fetched[producerAt:]))
}

// batchChecker judges what is fetched from one partition.
type batchChecker struct {
	*batches
	offset int64
	seen   map[int64]int // batches, by producer
}

// check takes the whole batches of a fetch. Each must be the next of its producer, byte for byte.
func (c *batchChecker) check(fetched []byte) error {
	for len(fetched) >= recordsAt {
		size := lengthAt + 4 + int(binary.BigEndian.Uint32(fetched[lengthAt:]))
		if size > len(fetched) {
			break
		}
		batch := fetched[:size]
		producerID := producerOf(batch)
		number := c.seen[producerID]
		if int64(binary.BigEndian.Uint64(batch)) != c.offset ||
			int(binary.BigEndian.Uint32(batch[sequenceAt:])) != number*c.records ||
			!bytes.Equal(batch[recordsAt:], c.built[number%variants][recordsAt:]) {
			return fmt.Errorf("at offset %d: %w", c.offset, errWrongBatch)
		}
		c.seen[producerID]++
		c.offset += int64(c.records)
		fetched = fetched[size:]
	}
	return nil
}

var errWrongBatch = errors.New("a batch was lost, repeated or changed")
