// Package manage makes the changes that the console offers, and reads the settings and security state that they
// change.
//
// A method that changes something returns once the change shows, or after a few seconds without it showing, so that
// the next page has it. A Manager may be used from any goroutine.
package manage

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

// showTime is how long a change may take to reach the broker that the console asks.
const showTime = 10 * time.Second

// Mistake is a request that cannot be right, whatever the cluster says.
type Mistake string

func (m Mistake) Error() string { return string(m) }

// Mistakef formats a Mistake.
func Mistakef(format string, args ...any) error { return Mistake(fmt.Sprintf(format, args...)) }

// Manager changes one cluster.
type Manager struct {
	conn    *ask.Conn
	watcher *watch.Watcher
	// planning allows one preview at a time, since each takes memory in proportion to the cluster.
	planning sync.Mutex

	mu     sync.Mutex
	job    *Job
	stop   context.CancelFunc // ends the job
	jobEnd chan struct{}
}

// New returns a Manager.
func New(conn *ask.Conn, watcher *watch.Watcher) *Manager {
	return &Manager{conn: conn, watcher: watcher}
}

// shown waits for a snapshot with the change, unless there is an error to pass on.
func (m *Manager) shown(ctx context.Context, err error, shows func(*watch.Snapshot) bool) error {
	if err == nil {
		m.watcher.Await(ctx, showTime, shows)
	}
	return err
}

// settled is shown for what is in no snapshot. A broker may give a value back in another spelling, so it gives up
// sooner.
func settled(ctx context.Context, err error, shows func() bool) error {
	const step, attempts = 50 * time.Millisecond, 20
	for i := 0; err == nil && i < attempts && ctx.Err() == nil && !shows(); i++ {
		time.Sleep(step)
	}
	return err
}
