package log

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/klamm-mq/klamm/broker/internal/producer"
)

// abortIndex is a log's aborted transactions in the order of their markers. The older ones are only in
// .txnindex files. Kafka's format has no checksum, and an entry that went missing would show aborted records,
// so the index keeps one for each block of them, and is itself stored in the log's states.
//
// Its slices are appended to or replaced, never changed in place.
type abortIndex struct {
	blocks []abortBlock
	tail   []producer.Aborted // those after the last block
	doubt  doubt
}

// doubt says that a replay had to skip damage, which may hide a marker or the start of a transaction. Nothing
// from its offset on is stable until the damage is gone and the log has been replayed again. It is stored as it is.
type doubt struct {
	Exists bool
	From   int64
}

// abortBlock is neighbouring entries of one .txnindex file. It is stored as it is.
type abortBlock struct {
	Base, Pos               int64 // the offset that the file is named for, and the place in it
	From                    int64 // the earliest that any of its entries gives
	FirstMarker, LastMarker int64
	Count, CRC              uint32
}

// earliest returns the first offset of the earliest transaction that was open just before an entry's marker.
// It never falls from one entry to the next.
func earliest(a producer.Aborted) int64 { return min(a.FirstOffset, a.StableOffset) }

func (x abortIndex) isEmpty() bool { return len(x.blocks)+len(x.tail) == 0 && !x.doubt.Exists }

// since leaves out the entries, and the whole blocks, whose markers lie below offset.
func (x abortIndex) since(offset int64) abortIndex {
	x.blocks = x.blocks[sort.Search(len(x.blocks), func(i int) bool { return x.blocks[i].LastMarker >= offset }):]
	x.tail = x.tail[sort.Search(len(x.tail), func(i int) bool { return x.tail[i].MarkerOffset >= offset }):]
	return x
}

// until leaves out what can only concern records from offset on.
func (x abortIndex) until(offset int64) abortIndex {
	x.blocks = x.blocks[:sort.Search(len(x.blocks), func(i int) bool { return x.blocks[i].From >= offset })]
	x.tail = x.tail[:sort.Search(len(x.tail), func(i int) bool { return earliest(x.tail[i]) >= offset })]
	return x
}

func (x abortIndex) appendTo(data []byte) []byte {
	return appendFixed(data, x.doubt, uint32(len(x.blocks)), uint32(len(x.tail)), x.blocks, x.tail)
}

func decodeAborts(data []byte) (x abortIndex, rest []byte, err error) {
	var blocks, tail uint32
	data, err = decodeFixed(data, &x.doubt, &blocks, &tail)
	if err != nil || (int64(blocks)+int64(tail))*int64(binary.Size(producer.Aborted{})) > int64(len(data)) {
		return abortIndex{}, nil, errMismatch
	}
	x.blocks, x.tail = make([]abortBlock, blocks), make([]producer.Aborted, tail)
	if rest, err = decodeFixed(data, x.blocks, x.tail); err != nil {
		return abortIndex{}, nil, err
	}
	if slices.ContainsFunc(x.blocks, func(b abortBlock) bool { return b.Count > abortsPerBlock || b.Pos < 0 }) {
		return abortIndex{}, nil, errMismatch
	}
	return x, rest, nil
}

// abortsPerBlock is how many entries one read of a .txnindex brings in.
const abortsPerBlock = 512
