package processors

import (
	"runtime"
	"sync"
	"testing"
)

func TestSparesAreAddedOnceUnlessTheEnvironmentDecidesAndAreNotCounted(t *testing.T) {
	for environment, want := range map[string]int{"": 2 + spares, "2": 2} {
		t.Setenv("GOMAXPROCS", environment)
		before := runtime.GOMAXPROCS(2)
		AddSpares()
		AddSpares()
		if got := runtime.GOMAXPROCS(0); got != want || Count() != 2 {
			t.Errorf("with GOMAXPROCS=%q: %d processors of which %d count, want %d and 2", environment, got, Count(), want)
		}
		runtime.GOMAXPROCS(before)
		once = sync.Once{}
		added.Store(0)
	}
}
