package coordinator

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// memoryLog holds one record a batch. It commits at once, or never if it is stalled.
type memoryLog struct {
	Log
	mu      sync.Mutex
	batches []batch.Batch
	stalled bool
}

func (l *memoryLog) MaxBatchBytes() int { return 1 << 20 }

func (l *memoryLog) Bounds() (start, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return 0, int64(len(l.batches))
}

func (l *memoryLog) ReadBatches(offset int64, _ int) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.batches[offset], nil
}

func (l *memoryLog) Append(b batch.Batch) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b.SetBaseOffset(int64(len(l.batches)))
	l.batches = append(l.batches, b)
	return int64(len(l.batches)), nil
}

func (l *memoryLog) AwaitCommit(_ int64, _ time.Duration, done func(error)) {
	if !l.stalled {
		done(nil)
	}
}

type broker struct {
	*Coordinator
	t     *testing.T
	image atomic.Pointer[metadata.Image]
	lines bytes.Buffer
}

// Group "b" belongs to partition 0 of the two, and group "a" to partition 1.
func newBroker(t *testing.T) *broker {
	b := &broker{t: t}
	b.image.Store(metadata.Empty())
	b.create(metadata.OffsetsTopic, 1)
	b.create("events", 2)
	b.Coordinator = New(Options{
		Config:        group.Config{MaxSessionTimeout: time.Hour, MaxSize: 10},
		CommitTimeout: time.Second, Image: b.image.Load, Logger: slog.New(slog.NewTextHandler(&b.lines, nil)),
	})
	t.Cleanup(b.Close)
	return b
}

func (b *broker) apply(records ...metadata.Record) {
	image, err := b.image.Load().Apply(b.image.Load().Index()+1, records)
	if err != nil {
		b.t.Fatal(err)
	}
	b.image.Store(image)
}

func (b *broker) create(name string, id byte) {
	b.apply(metadata.TopicRecord{ID: [16]byte{id}, Name: name})
	for index := range int32(2) {
		b.apply(metadata.PartitionRecord{
			ID:        metadata.PartitionID{TopicID: [16]byte{id}, Index: index},
			Partition: metadata.Partition{Leader: metadata.NoLeader, MinISR: 1, Replicas: []int32{1}},
		})
	}
}

func (b *broker) lead(partition int32, log Log) {
	b.Lead(partition, log)
	synctest.Wait()
}

// await returns the value of a request that must end with the wanted error.
func await[T any](t *testing.T, want error, request func(group.Reply[T])) T {
	t.Helper()
	var value T
	done := make(chan error, 1)
	request(func(v T, err error) { value = v; done <- err })
	if err := <-done; !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
	return value
}

var events = group.TopicPartition{Topic: "events"}

func (b *broker) commit(id string, want error) {
	b.t.Helper()
	offset := group.Offset{TopicID: b.image.Load().TopicByName(events.Topic).ID, Offset: 7}
	await(b.t, want, func(reply group.Reply[[]error]) {
		b.Commit(group.Commit{
			Identity:  group.Identity{Group: id, Generation: -1},
			Positions: []group.Position{{TopicPartition: events, Offset: offset}},
		}, reply)
	})
}

func (b *broker) list(want error) (ids string) {
	b.t.Helper()
	for _, g := range await(b.t, want, b.List) {
		ids += g.Group
	}
	return ids
}

func TestGroupsHashToKafkasPartitions(t *testing.T) {
	// The hashes are those of java.lang.String.
	for id, want := range map[string]int32{
		"":                   0,
		"hello":              99162322 % 50,
		"hello world!":       217287203 % 50, // a negative hash
		"polygenelubricants": 0,              // the hash without an absolute value
		"😀":                  1772899 % 50,   // two code units
	} {
		if got := PartitionFor(id, 50); got != want {
			t.Errorf("PartitionFor(%q) = %d, want %d", id, got, want)
		}
	}
}

func TestRequestsReachOnlyPartitionsThatAreLedAndLoaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t)
		b.lead(0, new(memoryLog))
		b.commit("b", nil)
		b.commit("a", kerr.NotCoordinator)

		b.lead(1, &memoryLog{stalled: true})
		b.commit("a", kerr.CoordinatorLoadInProgress)
		b.list(kerr.CoordinatorLoadInProgress)
		await(t, nil, func(reply group.Reply[struct{}]) { b.Heartbeat(group.Identity{Group: "a"}, reply) })
		await(t, kerr.RebalanceInProgress, func(reply group.Reply[group.Synced]) {
			b.Sync(&kmsg.SyncGroupRequest{Group: "a"}, reply)
		})

		b.lead(1, new(memoryLog))
		b.commit("a", nil)
		if got := b.list(nil); got != "ba" {
			t.Errorf("listed %q, want both groups", got)
		}
		b.Resign(0)
		if got := b.list(nil); got != "a" {
			t.Errorf("listed %q, want only a", got)
		}
	})
}

func TestMemberAndOffsetMoveWithTheirPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next, log := newBroker(t), newBroker(t), new(memoryLog)
		old.lead(0, log)
		old.commit("b", nil)
		joined := await(t, nil, func(reply group.Reply[group.Joined]) {
			old.Join(&kmsg.JoinGroupRequest{
				Group: "b", SessionTimeoutMillis: 10_000, ProtocolType: "consumer", Reason: new("first\nstart"),
				Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
			}, group.Client{ID: "app"}, reply)
		})
		await(t, nil, func(reply group.Reply[group.Synced]) {
			old.Sync(&kmsg.SyncGroupRequest{Group: "b", MemberID: joined.MemberID, Generation: 1}, reply)
		})
		old.Close()
		line := old.lines.String()
		if strings.Count(line, "\n") != 1 || !strings.Contains(line, "member joined") {
			t.Errorf("logged %q, want one line with the cause", line)
		}

		next.lead(0, log)
		heartbeat := func(reply group.Reply[struct{}]) {
			next.Heartbeat(group.Identity{Group: "b", MemberID: joined.MemberID, Generation: 1}, reply)
		}
		await(t, nil, heartbeat)
		query := group.Query{Group: "b"}
		positions := await(t, nil, func(reply group.Reply[[]group.Position]) { next.FetchAll(query, reply) })
		if len(positions) != 1 || positions[0].Offset.Offset != 7 {
			t.Errorf("positions = %v, want offset 7", positions)
		}
		time.Sleep(10 * time.Second)
		await(t, kerr.UnknownMemberID, heartbeat)
	})
}

func TestDeletingATopicWritesTombstones(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, log := newBroker(t), new(memoryLog)
		b.lead(0, log)
		b.commit("b", nil)
		b.apply(metadata.RemoveTopicRecord{ID: [16]byte{2}})
		b.MetadataChanged(b.options.Image(), metadata.Delta{Deleted: make([]*metadata.Topic, 1)})
		if len(log.batches) != 2 {
			t.Fatalf("the log has %d batches, want a commit and its tombstone", len(log.batches))
		}
		for record, err := range log.batches[1].Records() {
			if err != nil || record.Value != nil {
				t.Errorf("record = %v, %v; want a tombstone", record, err)
			}
		}
	})
}
