package cleaner

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/vfs"
)

const noProducer = -1

// transact appends records to a producer's transaction.
func (r *rig) transact(id int64, records string) {
	r.t.Helper()
	r.append(r.fill(batch.Builder{Producer: &batch.Producer{ID: id, Transactional: true}}, records))
}

func (r *rig) end(id int64, commit bool) {
	r.t.Helper()
	r.append(batch.Marker{ProducerID: id, Commit: commit}.Batch(r.now.UnixMilli()))
}

// consume reads as a read_committed client does, with replies of about maxBytes.
func (r *rig) consume(l *log.Log, from int64, maxBytes int) (seen []record) {
	r.t.Helper()
	for stable := l.StableOffset(l.HighWatermark()); from < stable; {
		found, aborted, err := l.ReadCommitted(from, true, func() (*log.Range, error) {
			return l.Read(from, stable, maxBytes, true)
		})
		if found == nil {
			r.t.Fatalf("nothing at offset %d of %d: %v", from, stable, err)
		}
		data := make([]byte, found.Len())
		_, err = found.ReadAt(data, 0)
		found.Release()
		r.must(err)
		slices.SortFunc(aborted, func(a, b producer.Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
		dropping := map[int64]bool{}
		for len(data) > 0 {
			var b batch.Batch
			b, data, err = batch.Next(data)
			r.must(err)
			for ; len(aborted) > 0 && aborted[0].FirstOffset <= b.LastOffset(); aborted = aborted[1:] {
				dropping[aborted[0].ProducerID] = true
			}
			if m, ok := b.Marker(); ok && !m.Commit {
				delete(dropping, m.ProducerID)
			} else if !ok && (!b.IsTransactional() || !dropping[b.ProducerID()]) {
				seen = append(seen, r.recordsOf(b)...)
			}
			from = b.LastOffset() + 1
		}
	}
	return seen
}

func (r *rig) wantCommitted(want string) {
	r.t.Helper()
	var got []string
	for _, seen := range r.consume(r.Log, r.StartOffset(), 1<<20) {
		got = append(got, seen.text)
	}
	if fmt.Sprint(got) != "["+want+"]" {
		r.t.Fatalf("a consumer reads %v, want [%s]", got, want)
	}
}

func (r *rig) wantMarkers(want ...int64) {
	r.t.Helper()
	var got []int64
	for _, b := range r.batches() {
		if b.IsControl() {
			got = append(got, b.BaseOffset())
		}
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the markers are at %v, want %v", got, want)
	}
}

func TestNothingIsCleanedFromAnOpenTransactionOn(t *testing.T) {
	r := newRig(t)
	r.segment("a=1", "a=2")
	r.transact(1, "a=3")
	r.segment("b=1", "b=2")
	r.wantRound(true)
	r.want("1:a=2 2:a=3 3:b=1 4:b=2")
	r.end(1, false)
	r.segment()
	r.wantRound(true)
	r.wantCommitted("a=2 b=2")
}

func TestAMarkerOutlivesItsTransactionByTheDeleteRetention(t *testing.T) {
	r := newRig(t)
	r.write("first=1")
	r.transact(1, "a=aborted")
	r.end(1, false) // 2
	r.transact(1, "a=replaced")
	r.end(1, true)     // 4
	for i := range 5 { // these push the first two out of the producer's memory
		r.transact(1, fmt.Sprint("a=", i))
	}
	r.end(1, true) // 10
	r.segment("last=1")
	r.wantRound(true)
	r.wantMarkers(2, 4, 10)
	r.wait(r.topic.DeleteRetention - time.Millisecond)
	r.wantRound(false)
	r.wait(time.Millisecond)
	r.wantRound(true)
	r.wantMarkers(10)
	// An entry for the first transaction, whose marker is gone, would hide the last.
	r.wantCommitted("first=1 a=4 last=1")
	r.restart()
	r.wantCommitted("first=1 a=4 last=1")
	r.wantRound(false)
}

// ledger writes random transactions, a record to a batch, and knows what a consumer may read of them.
type ledger struct {
	*rig
	random    *rand.Rand
	lines     []line // by offset
	committed int64
}

type line struct {
	producer       int64
	key            string
	marker, commit bool
}

// outcomes returns the last stable offset, and which records below it belong to no aborted transaction.
func (m *ledger) outcomes() (stable int64, visible map[int64]bool) {
	stable, visible = m.committed, map[int64]bool{}
	ahead := map[int64]line{} // each producer's next marker
	for offset, l := range slices.Backward(m.lines[:m.committed]) {
		switch marker, ended := ahead[l.producer]; {
		case l.marker:
			ahead[l.producer] = l
		case l.producer == noProducer || marker.commit:
			visible[int64(offset)] = true
		case !ended:
			stable = int64(offset)
		}
	}
	return max(stable, m.StartOffset()), visible
}

func (m *ledger) check(l *log.Log) {
	m.t.Helper()
	stable, visible := m.outcomes()
	// A copy knows nothing of a transaction whose records were all deleted.
	if got := l.StableOffset(m.committed); got != stable && (got < stable || stable != m.StartOffset()) {
		m.t.Fatalf("the last stable offset is %d, want %d", got, stable)
	}
	from, seen := m.StartOffset()+m.random.Int64N(2)*m.random.Int64N(stable-m.StartOffset()+1), map[int64]bool{}
	for _, r := range m.consume(l, from, m.random.IntN(600)) {
		if seen[r.offset] = true; !visible[r.offset] {
			m.t.Fatalf("a consumer from offset %d reads %v of producer %d", from, r, m.lines[r.offset].producer)
		}
	}
	replaced := map[string]bool{}
	for offset := l.StableOffset(m.committed) - 1; offset >= from; offset-- {
		if key := m.lines[offset].key; visible[offset] && !seen[offset] && !replaced[key] {
			m.t.Fatalf("a consumer from offset %d misses offset %d", from, offset)
		} else if visible[offset] {
			replaced[key] = true
		}
	}
}

func (m *ledger) add() {
	l := line{producer: m.random.Int64N(4) - 1, key: fmt.Sprint("k", m.random.IntN(8))}
	switch {
	case l.producer == noProducer:
		m.append(m.fill(batch.Builder{}, l.key+"=v"))
	case m.random.IntN(2) == 0:
		m.transact(l.producer, l.key+"=v")
	default:
		l.marker, l.commit = true, m.random.IntN(2) == 0
		m.end(l.producer, l.commit)
	}
	m.lines = append(m.lines, l)
}

func (m *ledger) commit(offset int64) {
	m.must(m.Sync())
	m.committed = offset
	m.SetHighWatermark(offset)
}

func (m *ledger) recover() {
	m.start()
	m.lines = m.lines[:m.EndOffset()]
	m.SetHighWatermark(m.committed)
}

// spoil damages or removes one of the files that the batches can stand in for.
func (m *ledger) spoil() {
	const folder = "/data/t-0"
	entries, _ := m.disk.ReadDir(folder)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) != ".txnindex" })
	if len(entries) == 0 {
		return
	}
	path := filepath.Join(folder, entries[m.random.IntN(len(entries))].Name())
	data, err := vfs.ReadFile(m.disk, path)
	m.must(err)
	if len(data) == 0 || m.random.IntN(2) == 0 {
		m.must(m.disk.Remove(path))
		return
	}
	data[m.random.IntN(len(data))] ^= 1
	m.must(vfs.WriteFileAtomic(m.disk, path, data))
}

// slowWork is what a crash may interrupt. Its errors are those of the crash.
func (m *ledger) slowWork() {
	switch m.random.IntN(8) {
	case 0:
		_ = m.Truncate(m.committed + m.random.Int64N(m.EndOffset()-m.committed+1))
	case 1:
		_ = m.AdvanceStart(min(m.StartOffset()+m.random.Int64N(8), m.committed))
	case 2, 3, 4:
		m.wait(m.topic.DeleteRetention / 2)
		m.store.Maintain(m.now)
	default:
		m.round()
	}
	m.lines = m.lines[:m.EndOffset()]
}

func (m *ledger) step() {
	switch choice := m.random.IntN(30); {
	case choice < 18:
		m.add()
	case choice < 22:
		m.commit(m.committed + m.random.Int64N(m.EndOffset()-m.committed+1))
	case choice < 27:
		m.slowWork()
	case choice < 28:
		m.spoil()
	default:
		lines, stopper := m.lines, &vfs.Stopper{At: 1 + m.random.Int64N(60)}
		m.hook = stopper.Hook
		if m.slowWork(); stopper.Stopped() {
			m.lines = lines
		}
		if m.random.IntN(2) == 0 {
			m.disk.PowerLoss(m.random)
		} else {
			m.disk.Kill()
		}
		m.recover()
	}
}

// checkCopy fills another log as a new follower does.
func (m *ledger) checkCopy() {
	l := m.logs[1]
	m.must(l.Restart(m.StartOffset(), -1))
	for _, b := range m.batches() {
		m.must(l.AppendReplicated(b, m.now))
	}
	l.SetHighWatermark(m.committed)
	m.check(l)
}

func TestConsumersReadExactlyTheCommittedRecordsThroughCleaningCutsAndCrashes(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &ledger{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0))}
			m.topic.SegmentBytes, m.mapBytes = 300+m.random.Int64N(1000), 100<<m.random.IntN(8)
			m.restart()
			for range 300 {
				m.step()
				m.check(m.Log)
			}
			m.checkCopy()

			for id := range int64(3) {
				m.end(id, false)
				m.lines = append(m.lines, line{producer: id, marker: true})
			}
			m.commit(m.EndOffset())
			m.must(m.Roll())
			for range 3 {
				m.wait(m.topic.DeleteRetention)
				m.round()
			}
			m.check(m.Log)
			_, visible := m.outcomes()
			for _, r := range m.recordsOf(slices.DeleteFunc(m.batches(), batch.Batch.IsControl)...) {
				if !visible[r.offset] {
					t.Fatalf("the aborted %v was not removed", r)
				}
			}
		})
	}
}
