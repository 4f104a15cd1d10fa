package history

import (
	"slices"
	"testing"
)

// soundBank has a commit, an abort, and an unknown outcome of either kind.
func soundBank() *Bank {
	b := &Bank{Cursors: map[int32]int64{0: 2}, Transfers: []Transfer{
		{Value{0, 0}, 0, 0, 1, 10, Acknowledged},
		{Value{0, 1}, 1, 0, 1, 20, Refused},
		{Value{0, 2}, 1, 0, 1, 30, Unknown},
		{Value{0, 3}, 1, 0, 1, 40, Unknown},
	}}
	show(b, 0, 3)
	return b
}

// show makes some transfers all that the reader got.
func show(b *Bank, transfers ...int) {
	statement := make([][]Entry, 2)
	for _, i := range transfers {
		for _, posting := range b.Transfers[i].Postings() {
			statement[posting.Account] = append(statement[posting.Account], Entry{int64(i), posting})
		}
	}
	b.Statements = map[string][][]Entry{"a": statement}
}

func TestEachWayInWhichABankIsWrongIsFound(t *testing.T) {
	for name, c := range map[string]struct {
		doctor func(*Bank)
		want   []Kind
	}{
		"sound":          {func(*Bank) {}, nil},
		"lost":           {func(b *Bank) { show(b, 3) }, []Kind{Lost, CursorApart}},
		"aborted":        {func(b *Bank) { show(b, 0, 1) }, []Kind{AbortedVisible}},
		"twice":          {func(b *Bank) { show(b, 0, 3, 3) }, []Kind{Duplicate}},
		"an order twice": {func(b *Bank) { show(b, 0, 2, 3) }, []Kind{CursorApart}},
		"twice and skipped": {func(b *Bank) {
			show(b, 0, 2, 3)
			b.Transfers[0].Order, b.Cursors[0] = 2, 3
		}, []Kind{CursorApart}},
		"offset alone":  {func(b *Bank) { show(b, 0) }, []Kind{CursorApart}},
		"records alone": {func(b *Bank) { b.Cursors[0] = 1 }, []Kind{CursorApart}},
		"invented":      {func(b *Bank) { b.Transfers, b.Cursors[0] = b.Transfers[:3], 1 }, []Kind{Invented}},
		"torn": {
			func(b *Bank) { b.Statements["a"][1], b.Cursors[0] = b.Statements["a"][1][:1], 1 },
			[]Kind{Torn, Unbalanced},
		},
		"readers differ": {func(b *Bank) {
			first := b.Statements["a"]
			show(b, 0, 2)
			b.Statements["b"] = first
		}, []Kind{Conflict}},
	} {
		b := soundBank()
		c.doctor(b)
		slices.Sort(c.want)
		if verdict := b.Check(); !slices.Equal(verdict.Kinds(), c.want) {
			t.Errorf("%s: want %q, got\n%s", name, c.want, verdict)
		}
	}
}
