package cleaner

import (
	"cmp"
	"slices"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

// windowOffsets bounds the aborted transactions in memory: each has a marker in the window or is open at its end.
const windowOffsets = 1 << 16

// fates tells which batches below the last stable offset were aborted. It is quickest given them in order.
type fates struct {
	log        *log.Log
	from, to   int64 // the window
	byProducer map[int64][]producer.Aborted
}

func (f *fates) isAborted(b batch.Batch) (bool, error) {
	if !b.IsTransactional() {
		return false, nil
	}
	offset := b.LastOffset() // the batch may begin before the log does
	if offset < f.from || offset >= f.to {
		aborted, err := f.log.Aborted(offset, offset+windowOffsets, true)
		if err != nil {
			return false, err
		}
		f.from, f.to, f.byProducer = offset, offset+windowOffsets, map[int64][]producer.Aborted{}
		for _, a := range aborted {
			f.byProducer[a.ProducerID] = append(f.byProducer[a.ProducerID], a)
		}
	}
	own := f.byProducer[b.ProducerID()]
	i, _ := slices.BinarySearchFunc(own, offset, func(a producer.Aborted, offset int64) int {
		return cmp.Compare(a.MarkerOffset, offset)
	})
	return i < len(own) && own[i].FirstOffset <= offset, nil
}
