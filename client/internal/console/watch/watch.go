// Package watch keeps a recent picture of a cluster and a bounded history, so that a page costs the cluster
// little or nothing and answers while the cluster does not.
//
// One goroutine calls Run. The other methods may be called from any.
package watch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
	"github.com/klamm-mq/klamm/client/internal/doctor"
)

const (
	// examineInterval is how often the doctor runs while the cluster's problems stay the same.
	examineInterval = time.Minute
	// minPause separates the looks that pages ask for.
	minPause = 50 * time.Millisecond
)

type conns struct {
	conn *ask.Conn
	// A broker holds a question about the quorum while it has no controller, and what follows on that connection.
	quorumConn *ask.Conn
}

// Examination is the doctor's latest report.
type Examination struct {
	Taken    time.Time        `json:"taken"`
	Findings []doctor.Finding `json:"findings"`
}

// Watcher watches one cluster.
type Watcher struct {
	History History

	conns
	bootstrap []string
	options   []kgo.Opt
	interval  time.Duration
	wanted    chan struct{} // a page waits for a new look
	changed   chan struct{} // the problems are others than before
	examined  atomic.Pointer[Examination]

	mu        sync.Mutex
	latest    *Snapshot
	published chan struct{} // closed when latest is replaced
}

// New returns a Watcher that will look every interval.
func New(bootstrap []string, options []kgo.Opt, interval time.Duration) (*Watcher, error) {
	conn, err := ask.New(bootstrap, options...)
	if err != nil {
		return nil, err
	}
	quorumConn, err := ask.New(bootstrap, options...)
	if err != nil {
		conn.Client.Close()
		return nil, err
	}
	return &Watcher{
		conns: conns{conn, quorumConn}, bootstrap: bootstrap, options: options, interval: interval,
		wanted: make(chan struct{}, 1), changed: make(chan struct{}, 1),
		latest: new(Snapshot), published: make(chan struct{}),
	}, nil
}

// Close disconnects, and interrupts a look that is under way.
func (w *Watcher) Close() {
	w.conn.Client.Close()
	w.quorumConn.Client.Close()
}

// Run looks until ctx ends, and gives each snapshot to observe before any page sees it.
func (w *Watcher) Run(ctx context.Context, observe func(*Snapshot)) {
	var examining sync.WaitGroup
	defer examining.Wait()
	examining.Go(func() { w.examine(ctx) })

	var sampled *Snapshot // the last that went into the history
	var problems []Problem
	for due := time.Now(); ; {
		begun := time.Now()
		s, err := takeSnapshot(ctx, w.conns)
		if ctx.Err() != nil {
			return
		}
		if s != nil && sampled != nil {
			s.rateSince(sampled)
		}
		took := time.Since(begun)
		if !begun.Before(due) {
			w.History.record(begun, s)
			// A cluster that is slow to answer gets as long a rest.
			sampled, due = s, begun.Add(max(w.interval, 2*min(took, ask.Timeout)))
		}
		if err != nil {
			stale := *w.Latest()
			s, stale.Unreachable, stale.begun = &stale, ask.Explain(err), begun
		}
		observe(s)
		w.publish(s)
		if now := s.Problems(); problems == nil || !slices.EqualFunc(now, problems, sameProblem) {
			problems = now
			signal(w.changed)
		}
		time.Sleep(minPause)
		select {
		case <-time.After(time.Until(due)):
		case <-w.wanted:
		case <-ctx.Done():
			return
		}
	}
}

func sameProblem(a, b Problem) bool { return a.Kind == b.Kind && a.Subject == b.Subject }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *Watcher) examine(ctx context.Context) {
	for {
		select {
		case <-w.changed:
		case <-time.After(examineInterval):
		case <-ctx.Done():
			return
		}
		report := doctor.Examine(ctx, w.bootstrap, w.options...)
		w.examined.Store(&Examination{time.Now(), report.Findings})
	}
}

// Examination returns nil until the doctor has run once.
func (w *Watcher) Examination() *Examination { return w.examined.Load() }

func (w *Watcher) publish(s *Snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.published)
	w.latest, w.published = s, make(chan struct{})
}

// Latest returns the latest snapshot, which is empty before the first look has ended.
func (w *Watcher) Latest() *Snapshot {
	s, _ := w.current()
	return s
}

func (w *Watcher) current() (*Snapshot, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest, w.published
}

// Await returns a snapshot that was begun after the call and, unless shows is nil, satisfies it. If none comes
// within patience, or the cluster is unreachable, it returns the latest.
func (w *Watcher) Await(ctx context.Context, patience time.Duration, shows func(*Snapshot) bool) *Snapshot {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for called := time.Now(); ; {
		s, published := w.current()
		if s.begun.After(called) && (shows == nil || s.Unreachable != "" || shows(s)) {
			return s
		}
		signal(w.wanted)
		select {
		case <-published:
		case <-ctx.Done():
			return s
		}
	}
}
