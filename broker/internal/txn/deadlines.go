package txn

import (
	"container/heap"
	"time"
)

// deadlines is a heap of all entries, with the earliest due first. What is due depends on the entry's phase.
type deadlines []*entry

func (h deadlines) Len() int           { return len(h) }
func (h deadlines) Less(i, j int) bool { return h[i].due.Before(h[j].due) }

func (h deadlines) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i, j
}

func (h *deadlines) Push(x any) {
	e := x.(*entry)
	e.slot = len(*h)
	*h = append(*h, e)
}

func (h *deadlines) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return e
}

func (h *deadlines) add(e *entry) { heap.Push(h, e) }

func (h *deadlines) move(e *entry, due time.Time) {
	e.due = due
	heap.Fix(h, e.slot)
}

// Advance sets the time and acts on every deadline that has passed.
func (s *State) Advance(now time.Time) {
	s.now = now
	for len(s.deadlines) > 0 && !s.deadlines[0].due.After(now) {
		switch e := s.deadlines[0]; {
		case e.ongoing():
			s.fence(e, CauseTimeout, true)
		case e.prepared():
			s.markingIsSlow(e)
		default:
			heap.Pop(&s.deadlines)
			delete(s.entries, e.id)
			s.idUnits -= idUnits(e.id)
			s.write(e.id, nil)
		}
	}
}

// Deadline is when Advance next has work to do, if ever.
func (s *State) Deadline() (time.Time, bool) {
	if len(s.deadlines) == 0 {
		return time.Time{}, false
	}
	return s.deadlines[0].due, true
}

// scheduleRest sets the deadline of an entry that awaits no markers: its transaction's time-out, or its own expiry.
func (s *State) scheduleRest(e *entry) {
	sinceMs, allowed := e.updatedMs, s.config.IDExpiration
	if e.ongoing() {
		sinceMs, allowed = e.startedMs, time.Duration(e.timeoutMs)*time.Millisecond
	}
	// An earlier coordinator's clock may have been ahead.
	spent := max(s.now.Sub(time.UnixMilli(sinceMs)), 0)
	s.deadlines.move(e, s.now.Add(allowed-spent))
}
