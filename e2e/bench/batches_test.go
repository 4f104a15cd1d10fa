package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestFetchedBatchesMustBeThoseSent(t *testing.T) {
	b, err := newBatches(1000, kgo.Lz4Compression())
	if err != nil {
		t.Fatal(err)
	}
	stored := func(position int, producerID int64, number int) []byte {
		batch := bytes.Clone(b.built[number%variants])
		b.stamp(batch, producerID, number)
		binary.BigEndian.PutUint64(batch, uint64(position*b.records))
		return batch
	}
	changed := stored(1, 7, 1)
	changed[len(changed)-1]++
	for name, c := range map[string]struct {
		second []byte
		taken  int
		want   error
	}{
		"next":             {stored(1, 7, 1), 2, nil},
		"another producer": {stored(1, 8, 0), 2, nil},
		"cut short":        {stored(1, 7, 1)[:recordsAt+1], 1, nil},
		"repeated":         {stored(1, 7, 0), 1, errWrongBatch},
		"some lost":        {stored(1, 7, 1+variants), 1, errWrongBatch},
		"a gap":            {stored(2, 7, 1), 1, errWrongBatch},
		"changed":          {changed, 1, errWrongBatch},
	} {
		checker := batchChecker{batches: b, seen: map[int64]int{}}
		err := checker.check(slices.Concat(stored(0, 7, 0), c.second))
		if !errors.Is(err, c.want) || checker.offset != int64(c.taken*b.records) {
			t.Errorf("%s: got %v at offset %d, want %v after %d batches", name, err, checker.offset, c.want, c.taken)
		}
	}
}
