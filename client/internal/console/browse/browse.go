// Package browse reads a topic's messages a page at a time, without a group and without keeping anything between
// pages.
//
// Every page is a bounded piece of work and ends with a cursor. A long search is a series of pages, which the caller
// cancels by not asking for the next, and a tail is the newest page since the last. A Browser may be used from any
// goroutine.
package browse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
)

const (
	// MaxLimit is the most messages in a page.
	MaxLimit = 500
	// pageTime is when a page stops looking for more.
	pageTime = 200 * time.Millisecond
	// maxScans is how many pages are read at once. Others wait.
	maxScans = 3
)

// AllPartitions selects every partition.
const AllPartitions = -1

// ErrNoMessage means that an offset holds no message.
var ErrNoMessage = errors.New("there is no message at this offset; retention or compaction may have removed it")

var errLeftOut = errors.New("reading failed on an earlier page; search again")

// From is where reading begins.
type From string

// Newest reads backwards, and the others forwards.
const (
	Newest From = "newest"
	Oldest From = "oldest"
	Offset From = "offset"
	Time   From = "time"
)

// Query asks for a page.
type Query struct {
	Topic     string
	Partition int32 // or AllPartitions
	From      From
	At        int64 // the offset, or the time in Unix milliseconds
	Filter    Filter
	Committed bool // leave out the messages of open and aborted transactions
	Limit     int
	// Cursor is the Next of the page before, and Since the Tail of an earlier one.
	Cursor, Since string
}

// Page is a part of the answer to a query. It may have fewer messages than the limit although more follow.
type Page struct {
	Messages []Message `json:"messages"`
	// Scanned counts the offsets that this page has passed, and Remaining those that are left.
	Scanned   int64 `json:"scanned"`
	Remaining int64 `json:"remaining"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
	// Tail marks where the partitions end. Only a first page has it.
	Tail       string `json:"tail,omitempty"`
	Partitions int    `json:"partitions"`
	// Unreadable lists the partitions that were left out, and Reason says why one of them was.
	Unreadable []int32 `json:"unreadable,omitempty"`
	Reason     string  `json:"reason,omitempty"`
}

// Browser reads from one cluster.
type Browser struct {
	conn  *ask.Conn
	slots chan struct{}
}

// New returns a Browser.
func New(conn *ask.Conn) *Browser { return &Browser{conn, make(chan struct{}, maxScans)} }

// open takes a slot, and finds the partitions of a query and their offsets.
func (b *Browser) open(ctx context.Context, q Query, use func(brokers, []*lane, int) error) error {
	select {
	case b.slots <- struct{}{}:
		defer func() { <-b.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	topic, err := b.conn.Topic(ctx, q.Topic)
	if err != nil {
		return err
	}
	count := len(topic.Partitions)
	if int(q.Partition) >= count {
		return ask.Worded(kerr.UnknownTopicOrPartition, fmt.Sprintf("the topic has no partition %d", q.Partition))
	} else if q.Partition != AllPartitions {
		topic.Partitions = topic.Partitions[q.Partition : q.Partition+1]
	}
	topics := []ask.Topic{topic}
	starts, startErr := b.conn.Offsets(ctx, topics, ask.Earliest, q.Committed)
	ends, endErr := b.conn.Offsets(ctx, topics, ask.Latest, q.Committed)
	var lanes []*lane
	for _, p := range topic.Partitions {
		l := &lane{partition: p.Partition, leader: p.Leader}
		if l.unread = (span{starts.Of(q.Topic, p.Partition), ends.Of(q.Topic, p.Partition)}); l.unread.low < 0 ||
			l.unread.high < 0 {
			l.unread, l.err = span{}, cmp.Or(startErr, endErr, error(kerr.OffsetNotAvailable))
		}
		lanes = append(lanes, l)
	}
	return use(brokers{b.conn, topic, q.Committed}, lanes, count)
}

// Page answers a query.
func (b *Browser) Page(ctx context.Context, q Query) (page Page, err error) {
	err = b.open(ctx, q, func(source brokers, lanes []*lane, partitions int) error {
		page.Partitions = partitions
		if q.Cursor == "" {
			if page.Tail, err = follow(lanes, q.Since); err != nil {
				return err
			}
		}
		if err := source.narrow(ctx, lanes, q); err != nil {
			return err
		}
		s := scan{source, lanes, q.From == Newest, q.Filter.matcher(), q.Limit}
		err := page.fill(ctx, &s, time.Now().Add(pageTime))
		if q.Since != "" && q.Cursor == "" {
			page.holdTail(lanes)
		}
		return err
	})
	return page, err
}

// follow leaves out what lies before since, and returns the mark for the next time.
func follow(lanes []*lane, since string) (tail string, err error) {
	before, err := parseCursor(since)
	ends := spans{}
	for _, l := range lanes {
		end, marked := before[l.partition]
		if l.err == nil {
			ends[l.partition] = span{l.unread.high, l.unread.high}
			l.unread.low = max(l.unread.low, end.low)
		} else if marked {
			ends[l.partition] = end
		}
	}
	return ends.cursor(lanes), err
}

// holdTail has the next page of a tail try again where this one could read nothing.
func (p *Page) holdTail(lanes []*lane) {
	marks, _ := parseCursor(p.Tail) // follow made it
	for _, l := range lanes {
		shown := slices.ContainsFunc(p.Messages, func(m Message) bool { return m.Partition == l.partition })
		if l.err != nil && l.unread.size() > 0 && !shown {
			marks[l.partition] = span{l.unread.low, l.unread.low}
		}
	}
	p.Tail = marks.cursor(lanes)
}

// narrow leaves out what the query's starting point or its cursor excludes.
func (b brokers) narrow(ctx context.Context, lanes []*lane, q Query) error {
	switch {
	case q.Cursor != "":
		left, err := parseCursor(q.Cursor)
		for _, l := range lanes {
			rest, unfinished := left[l.partition]
			l.unread = span{max(l.unread.low, rest.low), min(l.unread.high, rest.high)}
			if !unfinished {
				l.err = nil
			} else if rest.size() == 0 {
				l.err = cmp.Or(l.err, errLeftOut)
			}
		}
		return err
	case q.From == Offset:
		for _, l := range lanes {
			l.unread.low = max(l.unread.low, q.At)
		}
	case q.From == Time:
		firsts, err := b.conn.Offsets(ctx, []ask.Topic{b.topic}, q.At, q.Committed)
		for _, l := range lanes {
			first, told := firsts[ask.PartitionID{Topic: q.Topic, Index: l.partition}]
			if !told {
				l.err = cmp.Or(l.err, err)
			}
			if l.unread.low = max(l.unread.low, first); !told || first < 0 {
				l.unread = span{}
			}
		}
	}
	return nil
}

func (p *Page) fill(ctx context.Context, s *scan, deadline time.Time) (err error) {
	for _, l := range s.lanes {
		p.Scanned += l.unread.size()
	}
	if p.Messages, err = s.run(ctx, deadline); err != nil {
		return err
	}
	rest := spans{}
	for _, l := range s.lanes {
		left := l.left(s.backward)
		p.Scanned -= left.size()
		if ask.Denied(l.err) {
			return l.err
		} else if l.err != nil {
			p.Unreadable, p.Reason = append(p.Unreadable, l.partition), ask.Explain(l.err)
			rest[l.partition] = span{} // so that the last page of a search still says what it lacks
		} else if left.size() > 0 {
			rest[l.partition], p.Remaining = left, p.Remaining+left.size()
		}
	}
	if p.Remaining > 0 {
		p.Next = rest.cursor(s.lanes)
	}
	return nil
}

// Message returns a whole message.
func (b *Browser) Message(ctx context.Context, topic string, partition int32, offset int64) (Message, error) {
	var found *Message
	err := b.open(ctx, Query{Topic: topic, Partition: partition}, func(source brokers, lanes []*lane, _ int) error {
		l := lanes[0]
		if l.err != nil || offset < l.unread.low || offset >= l.unread.high {
			return l.err
		}
		r := &reading{partition: partition, span: span{offset, offset + 1}, visit: func(r *kgo.Record) bool {
			found = new(newMessage(r, math.MaxInt, math.MaxInt, math.MaxInt))
			return false
		}}
		if err := source.read(ctx, l.leader, []*reading{r}); err != nil {
			return err
		}
		return r.err
	})
	if found == nil {
		return Message{}, cmp.Or(err, ErrNoMessage)
	}
	return *found, nil
}
