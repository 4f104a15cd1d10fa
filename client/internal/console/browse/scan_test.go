package browse

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// model is a topic whose leaders answer with a few records at a time.
type model struct {
	logs      [][]*kgo.Record
	ends      []int64
	broken    int32 // a leader that fails, or -1
	readBytes atomic.Int64
}

func (m *model) read(_ context.Context, leader int32, readings []*reading) error {
	if leader == m.broken {
		return errors.New("connection refused")
	}
	for _, r := range readings {
		log := m.logs[r.partition]
		first, _ := slices.BinarySearchFunc(log, r.low, func(r *kgo.Record, offset int64) int {
			return int(r.Offset - offset)
		})
		for i := first; i < first+7 && r.open(); i++ {
			if i == len(log) || log[i].Offset >= r.high {
				r.low = r.high
				break
			}
			r.readBytes += len(log[i].Value) + recordOverheadBytes
			m.readBytes.Add(int64(len(log[i].Value)))
			r.low, r.stopped = log[i].Offset+1, !r.visit(log[i])
		}
	}
	return nil
}

var large = bytes.Repeat([]byte("x"), 1<<20)

// randomModel has gaps as compaction leaves them, large values, and timestamps that are all different.
func randomModel(random *rand.Rand) *model {
	partitions := 1 + random.IntN(8)
	m := &model{logs: make([][]*kgo.Record, partitions), ends: make([]int64, partitions), broken: -1}
	for ms := range int64(random.IntN(400)) {
		p := min(random.IntN(partitions), random.IntN(partitions))
		if random.IntN(20) == 0 {
			m.ends[p] += 1 << random.IntN(40)
		}
		m.logs[p] = append(m.logs[p], &kgo.Record{
			Partition: int32(p), Offset: m.ends[p], Timestamp: time.UnixMilli(ms),
			Key: []byte{byte('a' + random.IntN(10))}, Value: large[:1<<(random.IntN(3)*10)],
		})
		m.ends[p]++
	}
	return m
}

func (m *model) page(t *testing.T, q Query, deadline time.Time) (page Page) {
	var lanes []*lane
	for p, end := range m.ends {
		lanes = append(lanes, &lane{partition: int32(p), leader: int32(p % 3), unread: span{0, end}})
	}
	err := brokers{}.narrow(t.Context(), lanes, q)
	if err == nil {
		err = page.fill(t.Context(), &scan{m, lanes, q.From == Newest, q.Filter.matcher(), q.Limit}, deadline)
	}
	if err != nil {
		t.Fatal(err)
	}
	return page
}

func TestPagesHoldEveryMatchOnceAndInOrder(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		m, hurried := randomModel(random), seed%3 == 0
		q := Query{From: []From{Newest, Oldest}[seed%2], Limit: 1 + random.IntN(60)}
		q.Filter.Key = []string{"", "a", "none"}[random.IntN(3)]
		var want, got []int64
		var offsets, scanned int64
		for p, log := range m.logs {
			offsets += m.ends[p]
			for _, r := range log {
				if bytes.Contains(r.Key, []byte(q.Filter.Key)) {
					want = append(want, r.Timestamp.UnixMilli())
				}
			}
		}
		deadline := time.Now().Add(time.Hour)
		if hurried {
			deadline = time.Time{}
		}
		for pages := 0; pages == 0 || q.Cursor != ""; pages++ {
			page := m.page(t, q, deadline)
			scanned += page.Scanned
			if len(page.Messages) > q.Limit || scanned+page.Remaining != offsets || pages > 5000 {
				t.Fatalf("seed %d, page %d: %d messages, %d + %d of %d offsets",
					seed, pages, len(page.Messages), scanned, page.Remaining, offsets)
			}
			for _, message := range page.Messages {
				got = append(got, message.TimestampMs)
			}
			q.Cursor = page.Next
		}
		if slices.Sort(want); hurried {
			slices.Sort(got) // Out of time, a page does not wait for the other partitions.
		} else if q.From == Newest {
			slices.Reverse(want)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d, %+v:\n got %v\nwant %v", seed, q, got, want)
		}
	}
}

func TestAPageOutOfTimeReadsABoundedAmount(t *testing.T) {
	m := &model{logs: make([][]*kgo.Record, 1), ends: []int64{10_000}, broken: -1}
	for offset := range m.ends[0] {
		m.logs[0] = append(m.logs[0], &kgo.Record{Offset: offset, Value: large})
	}
	page := m.page(t, Query{From: Newest, Limit: MaxLimit}, time.Time{})
	if read := m.readBytes.Load(); read > 2*roundBytes || len(page.Messages) == 0 || page.Messages[0].Offset != 9999 ||
		len(page.Messages[0].Value.Bytes) != previewValueBytes {
		t.Errorf("read %d bytes for %d messages", read, len(page.Messages))
	}
}

func TestAPageNamesThePartitionsThatItLeavesOut(t *testing.T) {
	m := &model{logs: [][]*kgo.Record{{{Partition: 0}}, {{Partition: 1}}}, ends: []int64{1, 1}, broken: 0}
	page := m.page(t, Query{From: Newest, Limit: 10}, time.Now().Add(time.Hour))
	if len(page.Messages) != 1 || !slices.Equal(page.Unreadable, []int32{0}) || page.Reason == "" || page.Next != "" {
		t.Errorf("got %+v", page)
	}
}

func TestTheTailKeepsItsPlaceInAPartitionThatIsAway(t *testing.T) {
	tail, _ := follow([]*lane{{partition: 0, unread: span{0, 5}}, {partition: 1, unread: span{0, 7}}}, "")
	tail, _ = follow([]*lane{{partition: 0, unread: span{0, 6}}, {partition: 1, err: errStalled}}, tail)
	all := span{0, 9}
	lanes := []*lane{{partition: 0, unread: all}, {partition: 1, unread: all}, {partition: 2, unread: all}}
	if _, err := follow(lanes, tail); err != nil ||
		!reflect.DeepEqual([]span{lanes[0].unread, lanes[1].unread, lanes[2].unread}, []span{{6, 9}, {7, 9}, {0, 9}}) {
		t.Errorf("got %v, %v, %v (%v)", lanes[0].unread, lanes[1].unread, lanes[2].unread, err)
	}
}
