package group

import (
	"container/heap"
	"time"
)

// timer is one deadline. The zero timer is stopped.
type timer struct {
	at   time.Time
	fire func()
	slot int // position in the heap plus one; zero while stopped
}

func (t *timer) running() bool { return t.slot != 0 }

// timers is a heap with the earliest deadline first.
type timers []*timer

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].at.Before(h[j].at) }

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i+1, j+1
}

func (h *timers) Push(x any) {
	t := x.(*timer)
	*h = append(*h, t)
	t.slot = len(*h)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.slot = nil, 0
	*h = (*h)[:last]
	return t
}

// Advance sets the time and acts on every deadline that has passed.
func (s *State) Advance(now time.Time) {
	s.now = now
	for len(s.timers) > 0 && !s.timers[0].at.After(now) {
		heap.Pop(&s.timers).(*timer).fire()
	}
}

// Deadline is when Advance next has work to do, if ever.
func (s *State) Deadline() (time.Time, bool) {
	if len(s.timers) == 0 {
		return time.Time{}, false
	}
	return s.timers[0].at, true
}

// schedule starts a timer, or moves it if it is running.
func (s *State) schedule(t *timer, after time.Duration, fire func()) {
	s.cancel(t)
	t.at, t.fire = s.now.Add(after), fire
	heap.Push(&s.timers, t)
}

func (s *State) cancel(t *timer) {
	if t.running() {
		heap.Remove(&s.timers, t.slot-1)
	}
}
