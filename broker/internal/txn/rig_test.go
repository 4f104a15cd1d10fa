package txn

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

const (
	timeoutMs  = 60_000
	timeout    = timeoutMs * time.Millisecond
	expiration = time.Hour
)

var (
	errUnanswered = errors.New("not answered")

	a0, a1, b0 = TopicPartition{"a", 0}, TopicPartition{"a", 1}, TopicPartition{"b", 0}
)

// rig drives a State as its runtime does, over a log that commits at once unless commitErr is set.
type rig struct {
	*testing.T
	state  *State
	config Config
	now    time.Time

	log           []batch.Batch
	commitErr     error
	maxBatchBytes int
	nextID        int64
	noIDs         bool
	decided       []*Decision // whose markers are not written yet
	ended         []Ended
}

func newRig(t *testing.T) *rig {
	r := &rig{
		T: t, config: Config{IDExpiration: expiration, MaxIDs: 100}, now: time.UnixMilli(1_700_000_000_000),
		maxBatchBytes: 1 << 20, nextID: 1000,
	}
	r.reload()
	return r
}

func (r *rig) replayed() *State {
	s := New(r.config, Env{
		NewProducerID: func() (int64, bool) { r.nextID++; return r.nextID, !r.noIDs },
		MaxBatchBytes: func() int { return r.maxBatchBytes },
		Decided:       func(d *Decision) { r.decided = append(r.decided, d) },
		Ended:         func(e Ended) { r.ended = append(r.ended, e) },
	})
	for _, b := range r.log {
		r.is(s.Replay(b), nil)
	}
	return s
}

// reload moves the coordinator.
func (r *rig) reload() {
	if r.state != nil {
		r.state.Abort()
		r.flush()
	}
	r.state, r.decided = r.replayed(), nil
	r.state.Resume(r.now)
	r.flush()
}

func (r *rig) flush() {
	batches, replies := r.state.Flush()
	for _, b := range batches {
		if len(b) > r.maxBatchBytes {
			r.Fatalf("a batch has %d bytes, and the limit is %d", len(b), r.maxBatchBytes)
		}
	}
	r.log = append(r.log, batches...)
	for _, reply := range replies {
		reply(r.commitErr)
	}
}

func (r *rig) do(operation func(*State)) {
	r.state.Advance(r.now)
	operation(r.state)
	r.flush()
}

// pass moves the clock, stopping at each deadline.
func (r *rig) pass(d time.Duration) {
	end := r.now.Add(d)
	for at, ok := r.state.Deadline(); ok && !at.After(end); at, ok = r.state.Deadline() {
		if at.After(r.now) {
			r.now = at
		}
		r.do(func(*State) {})
	}
	r.now = end
}

// mark writes the markers of the oldest decision, which it returns.
func (r *rig) mark() *Decision {
	r.Helper()
	if len(r.decided) == 0 {
		r.Fatal("no markers were asked for")
	}
	d := r.decided[0]
	r.decided = r.decided[1:]
	r.do(func(s *State) { s.Marked(d) })
	return d
}

// outcome is a reply, once it has come.
type outcome struct {
	Producer
	err error
}

func (r *rig) expect() (*outcome, Reply[Producer]) {
	o := &outcome{err: errUnanswered}
	return o, func(p Producer, err error) {
		if !errors.Is(o.err, errUnanswered) {
			r.Fatal("a reply ran twice")
		}
		o.Producer, o.err = p, err
	}
}

func (r *rig) init(id string, was Producer) *outcome {
	o, reply := r.expect()
	r.do(func(s *State) { s.Init(id, was, timeoutMs, reply) })
	return o
}

func (r *rig) add(id string, p Producer, partitions ...TopicPartition) *outcome {
	o, reply := r.expect()
	r.do(func(s *State) { s.Add(id, p, partitions, Classic, func(err error) { reply(p, err) }) })
	return o
}

func (r *rig) end(id string, p Producer, commit bool, version Version) *outcome {
	o, reply := r.expect()
	r.do(func(s *State) { s.End(id, p, commit, version, reply) })
	return o
}

func (r *rig) verify(id string, p Producer, partitions ...TopicPartition) (verdicts []error, err error) {
	r.do(func(s *State) { s.Verify(id, p, partitions, func(v []error, e error) { verdicts, err = v, e }) })
	return verdicts, err
}

func (r *rig) describe(id string) (d Description, err error) {
	r.do(func(s *State) { s.Describe(id, func(got Description, e error) { d, err = got, e }) })
	return d, err
}

// open gives "id" to a new producer, and begins a transaction on a0.
func (r *rig) open() Producer {
	r.Helper()
	return r.ok(r.add("id", r.ok(r.init("id", NoProducer)), a0))
}

// openAtLastEpoch is open for a producer whose id has no further epoch.
func (r *rig) openAtLastEpoch() Producer {
	r.Helper()
	p := r.ok(r.init("id", NoProducer))
	p.Epoch = lastEpoch
	r.state.entries["id"].producer = p
	return r.ok(r.add("id", p, a0))
}

func (r *rig) ok(o *outcome) Producer {
	r.Helper()
	r.is(o.err, nil)
	return o.Producer
}

func (r *rig) is(got, want error) {
	r.Helper()
	if !errors.Is(got, want) {
		r.Fatalf("got error %v, want %v", got, want)
	}
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("got %+v, want %+v", got, want)
	}
}

func (r *rig) inPhase(want kmsg.TransactionState) {
	r.Helper()
	d, err := r.describe("id")
	r.is(err, nil)
	r.equal(d.Phase, want)
}

// refuses checks that a request gets an error and changes nothing.
func (r *rig) refuses(want error, request func() *outcome) {
	r.Helper()
	before, _ := r.describe("id")
	batches := len(r.log)
	r.is(request().err, want)
	after, _ := r.describe("id")
	r.equal(after, before)
	r.equal(len(r.log), batches)
}

func bumped(p Producer) Producer { return Producer{p.ID, p.Epoch + 1} }
