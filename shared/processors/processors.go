// Package processors says how many cores a server may keep busy, and gives Go's scheduler a few processors beyond
// those. It is safe for concurrent use, and not for use outside Klamm.
package processors

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
)

// spares covers the goroutines that commonly wait in the kernel together, beside the event loops: the syncs of the
// logs and of the controller, and a cold read.
const spares = 3

var (
	once  sync.Once
	added atomic.Int32
)

// AddSpares raises GOMAXPROCS, unless the environment sets it. Only a program's main function may call it.
//
// A goroutine in a system call, such as an event loop's wait or an fsync, keeps its processor. While no other is
// idle, ready goroutines wait up to 20 ms for the runtime to take that one back, and having done so it looks for
// the next every 20 µs.
func AddSpares() {
	once.Do(func() {
		if os.Getenv("GOMAXPROCS") == "" {
			runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spares)
			added.Store(spares)
		}
	})
}

// Count is GOMAXPROCS without the spares.
func Count() int { return max(runtime.GOMAXPROCS(0)-int(added.Load()), 1) }
