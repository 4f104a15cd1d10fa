package batch

import "math"

// plainRules is what skipPlain demands of a record beyond its form.
type plainRules struct {
	minDelta, maxDelta int64 // of its timestamp
	needsKey           bool
}

// skipPlain moves past the records that most batches consist of, several times faster than next: they lie wholly in
// buf, have no headers and no large numbers, count their offsets up from 0, and meet the rules. It stops before any
// other record, so next alone decides what is a fault. It returns the greatest timestamp delta that it passed, or
// math.MinInt64.
func (s *scanner) skipPlain(rules plainRules) (greatestDelta int64) {
	greatestDelta = math.MinInt64
	if s.err != nil {
		return greatestDelta
	}
	rest, index := s.buf[s.pos:], uint(s.index+1)
	for ; index < uint(s.count) && len(rest) >= len(window{}); index++ {
		w := (*window)(rest)
		size, at := w.zigzag(0)
		last := at + size>>1 - 1 // where the number of headers must be
		if size&1 != 0 || last >= uint(len(rest)) || rest[last] != 0 {
			break
		}
		timestamp, at := w.zigzag(at + 1)
		delta := int64(timestamp>>1) ^ -int64(timestamp&1)
		if timestamp == tooLong || delta < rules.minDelta || delta > rules.maxDelta {
			break
		}
		offset, at := w.zigzag(at)
		if offset != 2*index {
			break
		}
		key, at := w.zigzag(at)
		var windowAt uint
		if key != null || rules.needsKey {
			if windowAt = at + key>>1; key&1 != 0 || windowAt+uint(len(w)) > uint(len(rest)) {
				break
			}
			w, at = (*window)(rest[windowAt:]), 0
		}
		value, at := w.zigzag(at)
		if value&1 != 0 && value != null || windowAt+at+value>>1 != last {
			break
		}
		rest, greatestDelta = rest[last+1:], max(greatestDelta, delta)
	}
	s.pos, s.index = len(s.buf)-len(rest), int32(index)-1
	return greatestDelta
}

// window is long enough for a record's attributes and five numbers of three bytes, and spares them bounds checks.
type window [16]byte

// Numbers in zigzag form are twice their value, or odd if that is negative.
const (
	null    = 1
	tooLong = 1<<21 - 1 // stands for any number that needs more bytes
)

// zigzag reads a varint of up to three bytes and leaves it in zigzag form. It must stay small enough to be inlined.
func (w *window) zigzag(at uint) (v, next uint) {
	if v = uint(w[at%16]); v < 0x80 {
		return v, at + 1
	}
	if v += uint(w[(at+1)%16])<<7 - 1<<7; v < 1<<14 {
		return v, at + 2
	}
	return min(v+uint(w[(at+2)%16])<<14-1<<14, tooLong), at + 3
}
