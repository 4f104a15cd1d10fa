package browse

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A search that lost a partition on the way must not end as if it had read everything.
func TestAPartitionThatWasLeftOutIsNamedOnEveryLaterPage(t *testing.T) {
	m := &model{ends: []int64{1, 3}, broken: 0, logs: [][]*kgo.Record{
		{{Partition: 0}}, {{Partition: 1}, {Partition: 1, Offset: 1}, {Partition: 1, Offset: 2}},
	}}
	q := Query{From: Newest, Limit: 1}
	for i := range 3 {
		page := m.page(t, q, time.Now().Add(time.Hour))
		if !slices.Equal(page.Unreadable, []int32{0}) || page.Reason == "" || (page.Next == "") != (i == 2) {
			t.Fatalf("page %d: got %+v", i, page)
		}
		q.Cursor, m.broken = page.Next, -1
	}
}

func TestTheTailTriesAgainWhereAFetchFailed(t *testing.T) {
	m := &model{ends: []int64{2, 2}, broken: 0, logs: [][]*kgo.Record{
		{{Partition: 0}, {Partition: 0, Offset: 1}}, {{Partition: 1}, {Partition: 1, Offset: 1}},
	}}
	lanes := []*lane{{partition: 0, leader: 0, unread: span{0, 2}}, {partition: 1, leader: 1, unread: span{0, 2}}}
	tail, err := follow(lanes, spans{0: {1, 1}, 1: {1, 1}}.cursor(lanes))
	if err != nil {
		t.Fatal(err)
	}
	page := Page{Tail: tail}
	err = page.fill(t.Context(), &scan{m, lanes, true, Filter{}.matcher(), 10}, time.Now().Add(time.Hour))
	if page.holdTail(lanes); err != nil || page.Tail != (spans{0: {1, 1}, 1: {2, 2}}).cursor(lanes) {
		t.Errorf("got %+v (%v)", page, err)
	}
}

func TestAReplyThatAQuotaEmptiedLosesNoPartition(t *testing.T) {
	for throttleMs, wantOpen := range map[int32]bool{0: false, 100: true} {
		r := &reading{span: span{0, 1}}
		if distribute(&kmsg.FetchResponse{ThrottleMillis: throttleMs}, []*reading{r}, nil); r.open() != wantOpen {
			t.Errorf("throttled for %d ms: got %+v", throttleMs, r)
		}
	}
}
