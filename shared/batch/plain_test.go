package batch

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"
)

func TestSkipPlainPassesWholeOrdinaryBatches(t *testing.T) {
	for _, key := range [][]byte{nil, {}, make([]byte, 200)} {
		var builder Builder
		const count = 9000 // offsets of one, two and three bytes
		for i := range count {
			builder.Append(nowMs+int64(i), key, make([]byte, 20+i%200))
		}
		var s scanner
		s.open(builder.Finish())
		if delta := s.skipPlain(plainRules{maxDelta: count}); delta != count-1 || s.index != count-1 || s.pos != len(s.buf) {
			t.Errorf("with a key of %d bytes it stopped after record %d, at the delta %d", len(key), s.index, delta)
		}
	}
}

func TestSkipPlainPassesOnlyWhatParseAccepts(t *testing.T) {
	rng, passed := rand.New(rand.NewPCG(9, 0)), 0
	field := func() []byte {
		return [][]byte{nil, {}, {0}, make([]byte, 63), make([]byte, 64), make([]byte, 8192)}[rng.IntN(6)]
	}
	for range 5000 {
		var builder Builder
		for range 4 {
			builder.Append(nowMs+rng.Int64N(2<<rng.IntN(23))-rng.Int64N(100), field(), field())
		}
		b := builder.Finish()
		var fast, slow scanner
		// Spoil the numbers at the start or the end of a record.
		for at := HeaderSize; at < len(b); {
			size, n := binary.Varint(b[at:])
			end := at + n + int(size)
			if rng.IntN(4) == 0 {
				spoilt := []int{min(at+rng.IntN(10), end-1), end - 1, end - 2}[rng.IntN(3)]
				b[spoilt] = []byte{0, 1, 2, 3, 0x80, 0xff, b[spoilt] + 1, b[spoilt] ^ 0x80}[rng.IntN(8)]
			}
			at = end
		}
		rules := plainRules{minDelta: -rng.Int64N(1 << 21), maxDelta: rng.Int64N(1 << 21), needsKey: rng.IntN(4) == 0}
		fast.open(b)
		slow.open(b)
		got, want := fast.skipPlain(rules), int64(math.MinInt64)
		for ; slow.index < fast.index; passed++ {
			slow.index++
			if !slow.parse() || slow.offsetDelta != int(slow.index) || rules.needsKey && !slow.hasKey ||
				slow.timestampDelta < rules.minDelta || slow.timestampDelta > rules.maxDelta {
				t.Fatalf("passed record %d under %+v: %v", slow.index, rules, slow.err)
			}
			want = max(want, slow.timestampDelta)
		}
		if got != want || fast.pos != slow.pos {
			t.Fatalf("stopped at byte %d with the delta %d, want %d and %d", fast.pos, got, slow.pos, want)
		}
	}
	if passed < 1000 {
		t.Errorf("only %d records were passed, so this test sees little", passed)
	}
}
