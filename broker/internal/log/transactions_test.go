package log_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/shared/batch"
)

func (m *machine) produceAs(l *log.Log, p batch.Producer) {
	m.t.Helper()
	b := batch.Builder{Producer: &p}
	b.Append(1, nil, []byte("value"))
	_, err := l.Append(b.Finish(), 0, m.now)
	m.must(err)
}

// transact appends a batch for each upper-case letter, and for each lower-case one that producer's abort marker.
func (m *machine) transact(l *log.Log, script string) {
	m.t.Helper()
	for _, letter := range script {
		if letter < 'a' {
			m.produceAs(l, batch.Producer{ID: int64(letter - 'A'), Transactional: true})
			continue
		}
		_, err := l.Append(batch.Marker{ProducerID: int64(letter - 'a')}.Batch(1), 0, m.now)
		m.must(err)
	}
	l.SetHighWatermark(l.EndOffset())
}

func (m *machine) wantAborted(l *log.Log, from, to int64, want string) {
	m.t.Helper()
	if got, err := l.Aborted(from, to, true); err != nil || fmt.Sprint(got) != want {
		m.t.Fatalf("offsets %d to %d have the aborted %v, %v; want %s\n%s", from, to, got, err, want, &m.messages)
	}
}

func TestTxnIndexHasKafkasFormatAndGoesWithItsRecords(t *testing.T) {
	m := newMachine(t).start()
	l := m.open(events, log.Config{})
	m.transact(l, "BCcb")
	m.store.Maintain(m.now)
	const want = "0000" + "0000000000000002" + "0000000000000001" + "0000000000000002" + "0000000000000000" +
		"0000" + "0000000000000001" + "0000000000000000" + "0000000000000003" + "0000000000000004"
	if got := fmt.Sprintf("%x", m.read(numbered(0, ".txnindex"))); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	m.wantAborted(l, 0, 1, "[{1 0 3 4}]")
	m.wantAborted(l, 1, 2, "[{2 1 2 0} {1 0 3 4}]")
	m.wantAborted(l, 3, 4, "[{1 0 3 4}]")
	m.must(l.AdvanceStart(4))
	m.store.Maintain(m.now)
	if left := m.names(folder, ".txnindex"); left != nil {
		t.Fatalf("%v outlived the records", left)
	}
}

func TestOldAbortsLeaveMemoryAndAreRebuiltIfTheirFileRots(t *testing.T) {
	const count = 1200
	m := newMachine(t).start()
	l := m.open(events, log.Config{})
	for range count {
		m.transact(l, "Aa")
	}
	m.stop()
	path := numbered(0, ".txnindex")
	sound := m.read(path)
	m.flip(path, 20)
	l = m.start().open(events, log.Config{})
	if _, err := l.Aborted(0, 2, false); !errors.Is(err, log.ErrWouldBlock) {
		t.Fatalf("the oldest entry: got %v, want it on disk only", err)
	}
	if got, err := l.Aborted(2*count-2, 2*count, false); len(got) != 1 {
		t.Fatalf("the newest entry: got %v, %v", got, err)
	}
	if all, err := l.Aborted(0, 2*count, true); len(all) != count || !slices.Equal(m.read(path), sound) {
		t.Fatalf("got %d entries and %v, and the file has %d bytes", len(all), err, len(m.read(path)))
	}
}

func TestNothingIsStablePastDamageThatMayHideAMarkerUntilItIsRepaired(t *testing.T) {
	m := newMachine(t).start()
	l := m.open(events, log.Config{})
	m.transact(l, "BbAaAa")
	sound, err := readFrom(l, 0)
	m.must(err)
	m.stop()
	m.flip(numbered(0, ".log"), len(join(sound[:4]))-2) // the marker at offset 3
	m.remove(numbered(6, ".state"))
	m.start().checkpoint()
	m.stop()
	l = m.start().open(events, log.Config{})
	m.store.Maintain(m.now)
	if got := l.StableOffset(6); got != 2 || !l.InDoubt() {
		t.Fatalf("the last stable offset is %d, want 2", got)
	}
	m.must(l.Repair(m.store.Damaged()[0], func(offset int64) ([]byte, error) { return join(sound[offset:]), nil }))
	m.store.Maintain(m.now)
	if got := l.StableOffset(6); got != 6 || l.InDoubt() {
		t.Fatalf("after the repair the last stable offset is %d, want 6", got)
	}
	m.wantAborted(l, 0, 6, "[{1 0 1 2} {0 2 3 4} {0 4 5 6}]")
}

func TestProducersExpireUnlessTheirTransactionIsOpen(t *testing.T) {
	m := newMachine(t)
	m.options.ProducerExpiry = time.Hour
	l := m.start().open(events, log.Config{})
	m.transact(l, "AaB")
	m.store.Maintain(m.now.Add(2 * time.Hour))
	if l.KnowsProducer(0) || !l.KnowsProducer(1) || l.StableOffset(3) != 2 || m.store.Producers() != 1 {
		t.Fatalf("the log remembers %+v, and the store counts %d", l.Producers(), m.store.Producers())
	}
}

func TestTooManyProducersCostOnlyThePartitionThatHasTheMost(t *testing.T) {
	m := newMachine(t)
	m.options.MaxProducers = 100
	flooded, quiet := m.start().open(events, log.Config{}), m.open(log.ID{Topic: "quiet"}, log.Config{})
	m.transact(flooded, "A")
	for id := range int64(200) {
		if m.produceAs(flooded, batch.Producer{ID: 1 + id}); id < 10 {
			m.produceAs(quiet, batch.Producer{ID: id})
		}
	}
	m.store.Maintain(m.now)
	if m.store.Producers() != 90 || len(quiet.Producers()) != 10 || !flooded.KnowsProducer(0) ||
		flooded.KnowsProducer(1) || !flooded.KnowsProducer(200) {
		t.Fatalf("%d producers are left, %d of them quiet", m.store.Producers(), len(quiet.Producers()))
	}
}
