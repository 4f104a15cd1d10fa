package browse

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	// maxWaiting is how many matches all partitions together hold while they wait for their turn.
	maxWaiting = 2000
	// roundBytes is about how much one round reads of all partitions together.
	roundBytes    = 16 << 20
	minLaneBytes  = 64 << 10
	brokersAtOnce = 3
)

// lane is one partition in a scan.
type lane struct {
	partition, leader int32
	unread            span
	// window is how many offsets the next backward round covers. A log can only be read forwards.
	window  int64
	waiting []Message // matches, in the order of the scan
	// frontierMs is the timestamp of the last record read. It stands for those that are still unread.
	frontierMs int64
	begun      bool
	err        error
}

// left returns the offsets that are unread or whose messages still wait.
func (l *lane) left(backward bool) span {
	left := l.unread
	if len(l.waiting) > 0 && backward {
		left.high = l.waiting[0].Offset + 1
	} else if len(l.waiting) > 0 {
		left.low = l.waiting[0].Offset
	}
	return left
}

// scan merges partitions by timestamp, and keeps each in the order of its offsets.
type scan struct {
	source   source
	lanes    []*lane
	backward bool
	matches  func(*kgo.Record) bool
	limit    int
}

// before compares timestamps in the order of the scan.
func (s *scan) before(aMs, bMs int64) bool {
	return s.backward && aMs > bMs || !s.backward && aMs < bMs
}

// run returns up to limit messages. Once the deadline has passed and every partition has been read from, it returns
// what it has, although a partition that is behind the others may yet hold a message that belongs among those.
func (s *scan) run(ctx context.Context, deadline time.Time) ([]Message, error) {
	messages := []Message{}
	for _, l := range s.lanes {
		l.window, l.frontierMs = int64(s.limit/len(s.lanes)+1), math.MinInt64
		if s.backward {
			l.frontierMs = math.MaxInt64
		}
	}
	for len(messages) < s.limit {
		next, needed := s.survey()
		late := time.Now().After(deadline) && !slices.ContainsFunc(needed, func(l *lane) bool { return !l.begun })
		switch {
		case len(needed) > 0 && !late:
			if err := s.round(ctx, needed); err != nil {
				return nil, err
			}
		case next == nil:
			return messages, nil
		default:
			messages, next.waiting = append(messages, next.waiting[0]), next.waiting[1:]
		}
	}
	return messages, nil
}

// survey returns the lane with the first waiting message, and the lanes that may have an unread one before that.
func (s *scan) survey() (next *lane, needed []*lane) {
	for _, l := range s.lanes {
		if len(l.waiting) > 0 && (next == nil || s.before(l.waiting[0].TimestampMs, next.waiting[0].TimestampMs)) {
			next = l
		}
	}
	for _, l := range s.lanes {
		if len(l.waiting) == 0 && l.unread.size() > 0 && l.err == nil &&
			(next == nil || s.before(l.frontierMs, next.waiting[0].TimestampMs)) {
			needed = append(needed, l)
		}
	}
	return next, needed
}

// round reads a piece of each lane.
func (s *scan) round(ctx context.Context, lanes []*lane) error {
	room, laneBytes := min(max(maxWaiting/len(s.lanes), 1), s.limit), max(roundBytes/len(lanes), minLaneBytes)
	byLeader := map[int32][]*reading{}
	pieces := make([]piece, len(lanes))
	for i, l := range lanes {
		pieces[i] = piece{scan: s, lane: l, room: room, maxBytes: laneBytes}
		byLeader[l.leader] = append(byLeader[l.leader], pieces[i].begin())
	}
	var reads errgroup.Group
	reads.SetLimit(brokersAtOnce)
	for leader, readings := range byLeader {
		reads.Go(func() error {
			for len(readings) > 0 {
				if err := s.source.read(ctx, leader, readings); err != nil {
					for _, r := range readings {
						r.err = cmp.Or(r.err, err)
					}
				}
				readings = slices.DeleteFunc(readings, func(r *reading) bool { return !r.open() })
			}
			return ctx.Err()
		})
	}
	err := reads.Wait()
	for i := range pieces {
		pieces[i].end()
	}
	return err
}

// piece is one lane's part in a round.
type piece struct {
	reading
	scan     *scan
	lane     *lane
	room     int // for matches
	maxBytes int

	from            int64
	records         int
	firstMs, lastMs int64
	found           []Message
	overflowed      bool
}

func (p *piece) begin() *reading {
	p.reading = reading{partition: p.lane.partition, span: p.lane.unread, visit: p.see}
	if p.scan.backward {
		p.low = max(p.low, p.high-p.lane.window)
	}
	p.from = p.low
	return &p.reading
}

func (p *piece) see(r *kgo.Record) (more bool) {
	if p.lastMs = r.Timestamp.UnixMilli(); p.records == 0 {
		p.firstMs = p.lastMs
	}
	p.records++
	if p.scan.matches(r) {
		if len(p.found) == p.room {
			p.found, p.overflowed = p.found[1:], true
		}
		p.found = append(p.found, newMessage(r, previewKeyBytes, previewValueBytes, previewHeaders))
	}
	return p.readBytes < p.maxBytes && (p.scan.backward || len(p.found) < p.room)
}

func (p *piece) end() {
	l := p.lane
	switch l.err = p.err; {
	case !p.scan.backward:
		l.unread.low, l.waiting, l.begun = p.low, p.found, true
		if p.records > 0 {
			l.frontierMs = p.lastMs
		}
	case p.size() > 0:
		// The window was too large to finish, and what was read of it is not the newest.
		l.window = max(min(p.low-p.from, l.window)/2, 1)
	default:
		slices.Reverse(p.found)
		l.unread.high, l.waiting = p.from, p.found
		// A gap that compaction left does not count, or each page would start to cross it with a small window.
		if p.records > 0 {
			l.frontierMs, l.begun = p.firstMs, true
		}
		if p.overflowed {
			oldest := p.found[len(p.found)-1]
			l.unread.high, l.frontierMs = oldest.Offset, oldest.TimestampMs
		} else if p.readBytes < p.maxBytes/8 {
			l.window = min(l.window*4, math.MaxInt64/8)
		}
	}
}
