package transport

import (
	"slices"
	"testing"
	"time"
)

// settle runs connections that each take a steady percentage of a loop, all starting on the first. It returns the
// loops' percentages at the end, sorted, and how many moves there were.
func settle(loops int, percents []int) (loads []int, moves int) {
	const windows, turnsPerWindow = 50, 10
	b, meters, placed := newBalancer(loops), make([]connMeter, len(percents)), make([]int, len(percents))
	for now := time.Duration(0); now < windows*window; now += window / turnsPerWindow {
		for i, percent := range percents {
			busy := window / turnsPerWindow * time.Duration(percent) / 100
			b.charge(placed[i], &meters[i], now, now+busy)
			if next := b.place(placed[i], &meters[i], now+busy); next != placed[i] {
				placed[i] = next
				moves++
			}
		}
	}
	loads = make([]int, loops)
	for i, loop := range placed {
		loads[loop] += percents[i]
	}
	slices.Sort(loads)
	return loads, moves
}

func TestBusyConnectionsSpreadOverTheLoopsAndThenStay(t *testing.T) {
	for _, c := range []struct {
		name      string
		percents  []int
		wantLoads []int
		wantMoves int
	}{
		{"two busy ones", []int{45, 45}, []int{45, 45}, 1},
		{"six busy ones", slices.Repeat([]int{15}, 6), []int{45, 45}, 3},
		{"three on two loops", []int{30, 30, 30}, []int{30, 60}, 1},
		{"more loops than connections", []int{45, 45}, []int{0, 0, 45, 45}, 1},
		{"one alone gains nothing by moving", []int{90}, []int{0, 90}, 0},
		{"a loop with time to spare", []int{15, 15}, []int{0, 30}, 0},
		{"idle ones are not worth a move", []int{0, 0, 90, 0}, []int{0, 90}, 0},
	} {
		if loads, moves := settle(len(c.wantLoads), c.percents); !slices.Equal(loads, c.wantLoads) || moves != c.wantMoves {
			t.Errorf("%s: loads %v after %d moves, want %v after %d", c.name, loads, moves, c.wantLoads, c.wantMoves)
		}
	}
}

func TestABurstLongAgoMovesNothing(t *testing.T) {
	b := newBalancer(2)
	var first, second connMeter
	b.charge(0, &first, 0, window*2/5)
	b.charge(0, &second, window*2/5, window*4/5)
	b.charge(0, &first, 2*window, 2*window)
	if next := b.place(0, &first, 2*window); next != 0 {
		t.Errorf("the connection moves to loop %d", next)
	}
}
