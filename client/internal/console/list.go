package console

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/klamm-mq/klamm/client/internal/console/view"
)

const (
	rowsPerPage    = 100
	maxRowsPerPage = 1000
)

// list is one page of a table.
type list[T any] struct {
	Items []T `json:"items"`
	view.Pager
}

// table says how rows are searched and sorted. Both are optional.
type table[T any] struct {
	text   func(T) string
	orders map[string]func(a, b T) int
}

func by[T any, K cmp.Ordered](key func(T) K) func(a, b T) int {
	return func(a, b T) int { return cmp.Compare(key(a), key(b)) }
}

// search keeps the rows that have every word of the query's q.
func (t table[T]) search(f *form, rows []T) []T {
	if terms := strings.Fields(strings.ToLower(f.text("q"))); len(terms) > 0 && t.text != nil {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row T) bool {
			text := strings.ToLower(t.text(row))
			return slices.ContainsFunc(terms, func(term string) bool { return !strings.Contains(text, term) })
		})
	}
	return rows
}

// page applies the query's q, sort, page and limit. It does not change rows.
func (t table[T]) page(f *form, rows []T) list[T] {
	all := len(rows)
	rows = t.search(f, rows)
	if key, descending := strings.CutPrefix(f.text("sort"), "-"); t.orders[key] != nil {
		order := t.orders[key]
		if descending {
			order = func(a, b T) int { return t.orders[key](b, a) }
		}
		rows = slices.SortedStableFunc(slices.Values(rows), order)
	} else if key != "" && t.orders != nil {
		f.mistake("this table is sorted by one of %s", strings.Join(slices.Sorted(maps.Keys(t.orders)), ", "))
	}
	limit := int(f.number("limit", 1, maxRowsPerPage, rowsPerPage))
	pager := view.Pager{All: all, Total: len(rows), Limit: limit, Pages: max((len(rows)+limit-1)/limit, 1)}
	pager.Page = min(int(f.number("page", 1, math.MaxInt32, 1)), pager.Pages)
	return list[T]{append([]T{}, rows[pager.First()-1:pager.Last()]...), pager}
}

// head returns at most a page of rows, for a table that has no pager.
func head[T any](rows []T) []T { return append([]T{}, rows[:min(len(rows), rowsPerPage)]...) }
