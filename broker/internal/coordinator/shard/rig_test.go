package shard

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/batch"
)

const commitTimeout = 5 * time.Second

var errUnanswered = errors.New("not answered")

// fakeLog holds one record a batch, and commits only when told to.
type fakeLog struct {
	TransactionalLog

	mu        sync.Mutex
	batches   []batch.Batch
	watermark int64
	waiters   []*waiter
	appendErr error
	alone     bool
	readGate  chan struct{} // when set, each read takes a turn from it
	reads     int
}

type waiter struct {
	endOffset int64
	done      func(error)
}

func (l *fakeLog) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *fakeLog) Bounds() (start, end int64) {
	l.locked(func() { end = int64(len(l.batches)) })
	return 0, end
}

func (l *fakeLog) MaxBatchBytes() int { return 1 << 20 }
func (l *fakeLog) Witnessed() bool    { return !l.alone }

func (l *fakeLog) ReadBatches(offset int64, _ int) (data []byte, err error) {
	l.locked(func() {
		l.reads++
		for ; len(data) == 0 && int(offset) < len(l.batches); offset += 2 { // a nil batch is a gap
			data = slices.Concat(l.batches[offset:min(int(offset)+2, len(l.batches))]...)
		}
	})
	if l.readGate != nil {
		<-l.readGate
	}
	return data, nil
}

func (l *fakeLog) Append(b batch.Batch) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.appendErr != nil {
		return 0, l.appendErr
	}
	b.SetBaseOffset(int64(len(l.batches)))
	l.batches = append(l.batches, b)
	return int64(len(l.batches)), nil
}

func (l *fakeLog) AwaitCommit(endOffset int64, timeout time.Duration, done func(error)) {
	w := &waiter{endOffset, done}
	l.locked(func() { l.waiters = append(l.waiters, w) })
	time.AfterFunc(timeout, func() {
		l.end(kerr.RequestTimedOut, func(other *waiter) bool { return other == w })
	})
	l.end(nil, l.isCommitted)
}

func (l *fakeLog) isCommitted(w *waiter) bool { return w.endOffset <= l.watermark }

func (l *fakeLog) end(err error, match func(*waiter) bool) {
	var ended []*waiter
	l.locked(func() {
		l.waiters = slices.DeleteFunc(l.waiters, func(w *waiter) bool {
			if match(w) {
				ended = append(ended, w)
			}
			return match(w)
		})
	})
	for _, w := range ended {
		w.done(err)
	}
}

func (l *fakeLog) commit(endOffset int64) {
	l.locked(func() { l.watermark = endOffset })
	l.end(nil, l.isCommitted)
	synctest.Wait()
}

// logOf is a committed log.
func logOf(words ...string) *fakeLog {
	l := &fakeLog{watermark: int64(len(words))}
	for i, word := range words {
		l.batches = append(l.batches, batchOf(word))
		l.batches[i].SetBaseOffset(int64(i))
	}
	return l
}

func batchOf(word string) batch.Batch {
	var b batch.Builder
	b.Append(0, nil, []byte(word))
	return b.Finish()
}

// journal is a machine that keeps words, and parks replies until a deadline.
type journal struct {
	words           []string
	batches         []batch.Batch
	replies, parked []func(error)
	deadline        time.Time
	advances        int
}

func (j *journal) Replay(b batch.Batch) error {
	for record, err := range b.Records() {
		if err != nil || string(record.Value) == "newer" {
			return errors.New("unreadable")
		}
		j.words = append(j.words, string(record.Value))
	}
	return nil
}

func (j *journal) Resume(time.Time)            {}
func (j *journal) Deadline() (time.Time, bool) { return j.deadline, len(j.parked) > 0 }
func (j *journal) Abort()                      { j.replies, j.parked = append(j.replies, j.parked...), nil }

func (j *journal) Advance(now time.Time) {
	if j.advances++; !now.Before(j.deadline) {
		j.Abort()
	}
}

func (j *journal) Flush() (batches []batch.Batch, replies []func(error)) {
	batches, replies, j.batches, j.replies = j.batches, j.replies, nil, nil
	return batches, replies
}

type rig struct {
	*Runtime[*journal]
	t *testing.T
}

// bubble runs a test whose runtime leads partition 0 and is idle.
func bubble(t *testing.T, log *fakeLog, test func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{t: t, Runtime: NewRuntime(Options[*journal]{
			NewMachine: func(Log) *journal { return new(journal) }, CommitTimeout: commitTimeout,
			NoOp: func(time.Time) batch.Batch { return batchOf("") }, Logger: slog.New(slog.DiscardHandler),
		})}
		defer r.Close()
		r.Lead(0, log)
		synctest.Wait()
		test(r)
	})
}

// request receives one reply, and the words that its operation saw.
type request struct {
	t     *testing.T
	saw   string
	reply chan error
}

func (r rig) send(operation func(j *journal, reply func(error))) *request {
	q := &request{t: r.t, reply: make(chan error, 2)}
	if err := r.Do(0, func(j *journal) {
		operation(j, func(err error) { q.reply <- err })
		q.saw = strings.Join(j.words, " ")
	}); err != nil {
		q.reply <- err
	}
	return q
}

func (r rig) read() *request {
	return r.send(func(j *journal, reply func(error)) { j.replies = append(j.replies, reply) })
}

func (r rig) write(word string) *request {
	return r.send(func(j *journal, reply func(error)) {
		j.words, j.batches = append(j.words, word), append(j.batches, batchOf(word))
		j.replies = append(j.replies, reply)
	})
}

func (r rig) park(d time.Duration) *request {
	return r.send(func(j *journal, reply func(error)) {
		j.parked, j.deadline = append(j.parked, reply), time.Now().Add(d)
	})
}

// gets takes the next reply, so a second call checks that there was only one.
func (q *request) gets(want error) *request {
	q.t.Helper()
	synctest.Wait()
	got := errUnanswered
	if len(q.reply) > 0 {
		got = <-q.reply
	}
	if !errors.Is(got, want) {
		q.t.Fatalf("got %v, want %v", got, want)
	}
	return q
}

func (q *request) shows(want string) {
	q.t.Helper()
	if q.gets(nil); q.saw != want {
		q.t.Fatalf("saw %q, want %q", q.saw, want)
	}
}
