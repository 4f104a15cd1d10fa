package log

import (
	"math/rand/v2"
	"testing"
)

func TestSearchFindsTheSameEntryWhateverBlockItIsGiven(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for _, entries := range []int64{0, 1, 2, 511, 512, 513, 3000} {
		offsets := table{width: offsetEntryBytes}
		for i := range entries {
			offsets.add(entry{2 * i, 100 * i})
		}
		for range 300 {
			from := rng.Int64N(entries + 1)
			near, err := offsets.block(from, min(from+rng.Int64N(600), entries))
			if err != nil {
				t.Fatal(err)
			}
			for range 2 { // the second search has the block that the first left
				want, wantLast := rng.Int64N(entries+1), entry{}
				if want > 0 {
					wantLast = entry{2 * (want - 1), 100 * (want - 1)}
				}
				count, last, err := offsets.searchNear(&near, func(e entry) bool { return e.offset < 2*want })
				if count != want || last != wantLast || err != nil {
					t.Fatalf("%d entries, block at %d: got %d, %v, %v; want %d, %v",
						entries, from, count, last, err, want, wantLast)
				}
			}
		}
	}
}
