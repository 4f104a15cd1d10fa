package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func mustApply(t *testing.T, im *Image, records ...Record) *Image {
	t.Helper()
	next, err := im.Apply(im.Index()+1, records)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func healthy(replicas ...int32) Partition {
	return Partition{Leader: replicas[0], MinISR: 1, Replicas: replicas, ISR: replicas}
}

// randomRecord returns a record that can be applied to the image.
func randomRecord(rng *rand.Rand, im *Image) Record {
	name := fmt.Sprint("topic.", rng.IntN(12))
	topic := im.TopicByName(name)
	switch roll := rng.IntN(20); {
	case roll == 0:
		return ProducerIDsRecord{im.NextProducerID() + 1000}
	case roll < 3:
		return BrokerRecord{Broker{
			ID: rng.Int32N(5), Epoch: im.NextBrokerEpoch(), CleanEpoch: NoEpoch, Fenced: roll == 1,
			Endpoints: []Endpoint{{"IN", "localhost", rng.Int32()}}, Dirs: [][16]byte{{byte(roll)}},
		}}
	case roll == 5:
		id := rng.Int32N(6) - 1
		if im.Broker(id) != nil && rng.IntN(2) == 0 {
			return RemoveBrokerRecord{id}
		}
		return BrokerConfigsRecord{id, []map[string]string{nil, {"a": "0"}, {"a": "1"}}[rng.IntN(3)]}
	case topic == nil:
		return TopicRecord{ID: [16]byte{byte(rng.Int()), byte(im.Index()), byte(im.Index() >> 8)}, Name: name}
	case roll == 3:
		return RemoveTopicRecord{topic.ID}
	case roll == 4:
		return TopicRecord{topic.ID, name, map[string]string{"a": fmt.Sprint(rng.IntN(2)), "b": ""}, rng.IntN(2) == 0}
	}
	first := rng.Int32N(5)
	p := healthy([]int32{first, (first + 1 + rng.Int32N(4)) % 5}[:1+rng.IntN(2)]...)
	if rng.IntN(2) == 0 {
		p.Leader, p.ISR, p.ELR, p.LastKnown, p.Offline = NoLeader, nil, p.ISR[:1], p.ISR[1:], p.ISR[1:]
	} else if rng.IntN(2) == 0 {
		p.Adding, p.Removing = p.Replicas[1:], p.Replicas[1:]
	}
	return PartitionRecord{PartitionID{topic.ID, rng.Int32N(topic.NumPartitions() + 1)}, p}
}

// history is a sequence of images, each one record after the last.
func history(t *testing.T, rng *rand.Rand) []*Image {
	images := []*Image{Empty(), mustApply(t, Empty(), ClusterRecord{"cluster"})}
	for range 600 {
		last := images[len(images)-1]
		images = append(images, mustApply(t, last, randomRecord(rng, last)))
	}
	return images
}

// describe spells out everything that the accessors give.
func describe(im *Image) string {
	var out strings.Builder
	fmt.Fprintln(&out, im.Index(), im.ClusterID(), im.NextBrokerEpoch(), im.NextProducerID())
	for id := int32(AllBrokers); id < 5; id++ {
		fmt.Fprintln(&out, im.BrokerConfigs(id))
	}
	for b := range im.Brokers() {
		fmt.Fprintln(&out, *b, im.ReplicaCount(b.ID), im.PreferredCount(b.ID), im.SuccessorCount(b.ID, 0))
	}
	for topic := range im.Topics() {
		fmt.Fprintln(&out, topic.ID, im.CollidingTopic(topic.Name), topic.Record(), topic.NumPartitions())
		for index := range topic.Partitions() {
			fmt.Fprintln(&out, *im.Partition(PartitionID{topic.ID, index}))
		}
	}
	return out.String()
}

func reloaded(t *testing.T, im *Image) *Image {
	t.Helper()
	loaded, err := DecodeSnapshot(EncodeSnapshot(im))
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestASnapshotRestoresTheWholeImage(t *testing.T) {
	for _, im := range history(t, rand.New(rand.NewPCG(1, 2))) {
		if got, want := describe(reloaded(t, im)), describe(im); got != want {
			t.Fatalf("restored\n%s\nwant\n%s", got, want)
		}
	}
}

// slowDiff is Diff by looking at everything.
func slowDiff(before, after *Image) Delta {
	var delta Delta
	byID := func(a, b *Topic) int { return bytes.Compare(a.ID[:], b.ID[:]) }
	for id := int32(AllBrokers); id < 5; id++ {
		if !reflect.DeepEqual(after.Broker(id), before.Broker(id)) {
			delta.Brokers = append(delta.Brokers, id)
		}
		if !maps.Equal(after.BrokerConfigs(id), before.BrokerConfigs(id)) {
			delta.BrokersReconfigured = true
		}
	}
	for _, topic := range slices.SortedFunc(before.Topics(), byID) {
		if after.TopicByID(topic.ID) == nil {
			delta.Deleted = append(delta.Deleted, topic)
		}
	}
	for _, topic := range slices.SortedFunc(after.Topics(), byID) {
		if was := before.TopicByID(topic.ID); was != nil && !maps.Equal(was.Configs, topic.Configs) {
			delta.Reconfigured = append(delta.Reconfigured, topic.ID)
		}
		for index, partition := range topic.Partitions() {
			if id := (PartitionID{topic.ID, index}); !reflect.DeepEqual(partition, before.Partition(id)) {
				delta.Changed = append(delta.Changed, id)
			}
		}
	}
	return delta
}

func TestDiffFindsExactlyWhatChangedAlsoAcrossASnapshot(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	images := history(t, rng)
	for i, after := range images {
		for _, before := range []*Image{images[max(i-1, 0)], images[rng.IntN(i+1)]} {
			want := slowDiff(before, after)
			for _, got := range []Delta{Diff(before, after), Diff(before, reloaded(t, after))} {
				if !reflect.DeepEqual(got, want) {
					t.Fatalf("from index %d to %d: got %+v, want %+v", before.Index(), i, got, want)
				}
			}
		}
	}
}

func TestOneChangeInAHugeTopicAllocatesLittle(t *testing.T) {
	id := [16]byte{1}
	records := []Record{TopicRecord{ID: id, Name: "t"}}
	for index := range int32(100_000) {
		records = append(records, PartitionRecord{PartitionID{id, index}, healthy(1)})
	}
	im := mustApply(t, Empty(), records...)
	change := PartitionRecord{PartitionID{id, 77_777}, healthy(1)}
	change.Partition.PartitionEpoch++
	var delta Delta
	allocations := testing.AllocsPerRun(10, func() { delta = Diff(im, mustApply(t, im, change)) })
	if allocations > 60 || !slices.Equal(delta.Changed, []PartitionID{change.ID}) {
		t.Errorf("it took %v allocations and changed %v", allocations, delta.Changed)
	}
}

func TestAnImageSharesNoMemoryWithItsRecords(t *testing.T) {
	broker := BrokerRecord{Broker{Endpoints: []Endpoint{{}}, Dirs: [][16]byte{{}}}}
	topic := TopicRecord{Name: "t", Configs: map[string]string{"a": "1"}}
	partition := PartitionRecord{Partition: healthy(1, 2)}
	im := mustApply(t, Empty(), broker, topic, partition)
	before := describe(im)
	broker.Broker.Endpoints[0].Port, broker.Broker.Dirs[0][0] = 1, 1
	topic.Configs["a"], partition.Partition.ISR[1] = "2", 3
	if after := describe(im); after != before {
		t.Errorf("the image went from\n%s\nto\n%s", before, after)
	}
}

func TestRecordsThatDoNotFitAreRefusedAndChangeNothing(t *testing.T) {
	id := [16]byte{1}
	im := mustApply(t, Empty(), ClusterRecord{"c"}, BrokerRecord{Broker{Epoch: 5}}, ProducerIDsRecord{10},
		TopicRecord{ID: id, Name: "a.b"})
	before := describe(im)
	for name, record := range map[string]Record{
		"another cluster":       ClusterRecord{"d"},
		"an older broker epoch": BrokerRecord{Broker{Epoch: 4}},
		"used producer ids":     ProducerIDsRecord{9},
		"a path as a name":      TopicRecord{Name: "../x"},
		"a taken name":          TopicRecord{Name: "a.b"},
		"a taken id":            TopicRecord{ID: id, Name: "c"},
		"deleting nothing":      RemoveTopicRecord{},
		"removing nobody":       RemoveBrokerRecord{9},
		"an empty target": PartitionRecord{PartitionID{id, 0},
			Partition{Leader: NoLeader, Replicas: []int32{1}, Removing: []int32{1}}},
		"no topic":             PartitionRecord{PartitionID{}, healthy(1)},
		"a gap":                PartitionRecord{PartitionID{id, 2}, healthy(1)},
		"a negative index":     PartitionRecord{PartitionID{id, -1}, healthy(1)},
		"no replicas":          PartitionRecord{PartitionID{id, 0}, Partition{Leader: NoLeader}},
		"a leader out of sync": PartitionRecord{PartitionID{id, 0}, Partition{Replicas: []int32{0}}},
		"a stranger in sync":   PartitionRecord{PartitionID{id, 0}, Partition{Replicas: []int32{1}, ISR: []int32{0}}},
	} {
		_, err := im.Apply(2, []Record{PartitionRecord{PartitionID{id, 0}, healthy(0)}, record})
		if err == nil || describe(im) != before {
			t.Errorf("%s: got %v and the image\n%s", name, err, describe(im))
		}
	}
}

func TestTopicNames(t *testing.T) {
	for _, name := range []string{"a", "...", "A-z_0.9", OffsetsTopic, strings.Repeat("a", 249)} {
		if err := ValidateTopicName(name); err != nil {
			t.Errorf("%q: %v", name, err)
		}
	}
	for _, name := range []string{
		"", ".", "..", "a/b", `a\b`, "a b", "é", "a\x00", "\xff", strings.Repeat("a", 250),
	} {
		if err := ValidateTopicName(name); !errors.Is(err, kerr.InvalidTopicException) {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestRecordsAppliedTogetherEqualThoseAppliedSingly(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	singly := mustApply(t, Empty(), ClusterRecord{"cluster"})
	for together := singly; singly.Index() < 5000; {
		var records []Record
		for range 1 + rng.IntN(200) {
			record := randomRecord(rng, singly)
			for more := true; more; {
				records, singly = append(records, record), mustApply(t, singly, record)
				r, isPartition := record.(PartitionRecord)
				r.ID.Index, r.Partition.LeaderEpoch = max(r.ID.Index+1-rng.Int32N(5)/3, 0), rng.Int32N(2)
				record, more = r, isPartition && rng.IntN(4) > 0
			}
		}
		var err error
		if together, err = together.Apply(singly.Index(), records); err != nil {
			t.Fatal(err)
		} else if got, want := describe(together), describe(singly); got != want {
			t.Fatalf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestChangingEveryPartitionAllocatesAboutOnceForEach(t *testing.T) {
	const partitions = 10_000
	id := [16]byte{1}
	records := []Record{TopicRecord{ID: id, Name: "t"}}
	for index := range int32(partitions) {
		records = append(records, PartitionRecord{PartitionID{id, index}, healthy(index%3, 3)})
	}
	im := mustApply(t, Empty(), records...)
	if allocations := testing.AllocsPerRun(1, func() { mustApply(t, im, records...) }); allocations > 1.1*partitions {
		t.Errorf("it took %v allocations", allocations)
	}
}
