package fetch

import (
	"container/heap"
	"sync"
	"time"
)

// alarmGrain is the least time between two firings, so that thousands of waiting consumers are answered in groups.
const alarmGrain = time.Millisecond

// alarms ends the waits of parked requests. A timer for each would start a goroutine, and wake a thread, for each.
type alarms struct {
	mu    sync.Mutex
	queue alarmQueue
	timer *time.Timer
	next  time.Time // when the timer fires; zero unless it is set
}

// alarm is a request's place in the queue, guarded by alarms.mu.
type alarm struct {
	at    time.Time
	place int // one more than its index, or 0 outside the queue
}

// set has the request expire at a time, in place of any other.
func (a *alarms) set(r *request, at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.alarm.at = at; r.alarm.place == 0 {
		heap.Push(&a.queue, r)
	} else {
		heap.Fix(&a.queue, r.alarm.place-1)
	}
	if a.next.IsZero() || at.Before(a.next) {
		a.armLocked(at)
	}
}

// stop leaves the timer as it is: most waits end early, and firing for nothing is cheaper than moving it each time.
func (a *alarms) stop(r *request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.alarm.place > 0 {
		heap.Remove(&a.queue, r.alarm.place-1)
	}
}

func (a *alarms) armLocked(at time.Time) {
	if a.next = at; a.timer == nil {
		a.timer = time.AfterFunc(time.Until(at), a.fire)
	} else {
		a.timer.Reset(time.Until(at))
	}
}

// fire sets the timer before it replies, so a slow group does not hold up the next.
func (a *alarms) fire() {
	due := make([]*request, 0, 32)
	a.mu.Lock()
	now := time.Now()
	for len(a.queue) > 0 && !a.queue[0].alarm.at.After(now) {
		due = append(due, a.queue[0])
		heap.Pop(&a.queue)
	}
	if a.next = (time.Time{}); len(a.queue) > 0 {
		a.armLocked(now.Add(max(a.queue[0].alarm.at.Sub(now), alarmGrain)))
	}
	a.mu.Unlock()
	for _, r := range due {
		r.expire()
	}
}

// alarmQueue is a heap, earliest first.
type alarmQueue []*request

func (q alarmQueue) Len() int           { return len(q) }
func (q alarmQueue) Less(i, j int) bool { return q[i].alarm.at.Before(q[j].alarm.at) }

func (q alarmQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].alarm.place, q[j].alarm.place = i+1, j+1
}

func (q *alarmQueue) Push(item any) {
	r, _ := item.(*request)
	*q = append(*q, r)
	r.alarm.place = len(*q)
}

func (q *alarmQueue) Pop() any {
	last := len(*q) - 1
	r := (*q)[last]
	(*q)[last], *q, r.alarm.place = nil, (*q)[:last], 0
	return r
}
