package browse

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
)

// ErrCursor means that a cursor was not made by this package.
var ErrCursor = errors.New("the cursor is damaged; start from the first page")

// span is the offsets of a partition from low up to, but without, high.
type span struct{ low, high int64 }

func (s span) size() int64 { return max(s.high-s.low, 0) }

// spans holds what is left to read of each partition. In a page's Next, an empty span marks one that was left out.
type spans map[int32]span

func (s spans) cursor(lanes []*lane) string {
	var packed []byte
	for _, l := range lanes {
		if left, ok := s[l.partition]; ok {
			packed = binary.AppendUvarint(packed, uint64(l.partition))
			packed = binary.AppendUvarint(packed, uint64(left.low))
			packed = binary.AppendUvarint(packed, uint64(left.size()))
		}
	}
	return base64.RawURLEncoding.EncodeToString(packed)
}

func parseCursor(cursor string) (spans, error) {
	packed, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil {
		return nil, ErrCursor
	}
	parsed := spans{}
	for len(packed) > 0 {
		var fields [3]uint64
		for i := range fields {
			value, size := binary.Uvarint(packed)
			if size <= 0 || value > math.MaxInt64/2 || i == 0 && value > math.MaxInt32 {
				return nil, ErrCursor
			}
			fields[i], packed = value, packed[size:]
		}
		parsed[int32(fields[0])] = span{int64(fields[1]), int64(fields[1] + fields[2])}
	}
	return parsed, nil
}
