package fetch

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

func TestAlarmsRingOnTimeWhateverIsSetMovedOrStopped(t *testing.T) {
	const tick = alarmGrain / 4
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			var a alarms
			rng, requests := rand.New(rand.NewPCG(seed, 0)), make([]*request, 20)
			for i := range requests {
				requests[i] = &request{session: new(session)}
			}
			due := map[*request]time.Time{}
			for range 1000 {
				switch r := requests[rng.IntN(len(requests))]; rng.IntN(8) {
				case 0:
					a.stop(r)
					delete(due, r)
				case 1, 2, 3:
					due[r] = time.Now().Add(time.Duration(rng.IntN(100)-5) * tick)
					a.set(r, due[r])
					if due[r].Before(time.Now()) {
						due[r] = time.Now()
					}
				}
				time.Sleep(tick)
				synctest.Wait()
				for i, r := range requests {
					r.session.mu.Lock()
					rang := r.expired
					r.expired = false
					r.session.mu.Unlock()
					at, set := due[r]
					if late := time.Since(at); rang && (!set || late < 0) || !rang && set && late >= alarmGrain {
						t.Fatalf("seed %d, request %d: rang %t, set %t, due %v ago", seed, i, rang, set, late)
					}
					if rang {
						delete(due, r)
					}
				}
				a.mu.Lock()
				queued := len(a.queue)
				a.mu.Unlock()
				if queued != len(due) {
					t.Fatalf("seed %d: the queue holds %d requests, want %d", seed, queued, len(due))
				}
			}
		})
	}
}
