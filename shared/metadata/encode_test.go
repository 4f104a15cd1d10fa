package metadata

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"testing"
)

// everyRecord sets every field of every record type.
var everyRecord = []Record{
	ClusterRecord{"c"},
	BrokerRecord{Broker{
		ID: 1, Epoch: 7, CleanEpoch: 3, Incarnation: [16]byte{0xaa}, Rack: "r",
		Endpoints: []Endpoint{{"IN", "h", 9092}}, Dirs: [][16]byte{{0xdd}},
		Settings: BrokerSettings{MinISR: 2, UncleanElection: true, OffsetsReplicas: 3},
		Fenced:   true, ShuttingDown: true,
	}},
	TopicRecord{[16]byte{0xbb}, "t", map[string]string{"y": "2", "x": "1"}, true},
	PartitionRecord{PartitionID{[16]byte{0xbb}, 0}, Partition{
		Leader: 1, LeaderEpoch: 5, PartitionEpoch: 300, MinISR: 2,
		Replicas: []int32{3, 1, 2}, ISR: []int32{1}, ELR: []int32{2}, LastKnown: []int32{3}, Offline: []int32{3},
		Adding: []int32{3}, Removing: []int32{2},
	}},
	TopicRecord{ID: [16]byte{0xcc}, Name: "u"},
	RemoveTopicRecord{[16]byte{0xcc}},
	ProducerIDsRecord{1000},
	BrokerConfigsRecord{AllBrokers, map[string]string{"x": "1"}},
}

// Version 1 as it is on users' disks. A format that differs needs a new version, not new constants.
const (
	goldenCluster = "01" + "0263"
	goldenBroker  = "02" + "020e06" + "aa000000000000000000000000000000" + "0272" + "0401060101" +
		"02" + "03494e" + "0268" + "888e01" + "02" + "dd000000000000000000000000000000"
	goldenTopic     = "03" + "bb000000000000000000000000000000" + "0274" + "03" + "02780231" + "02790232" + "01"
	goldenPartition = "05" + "bb000000000000000000000000000000" + "00020ad80404" +
		"04060204" + "0202" + "0204" + "0206" + "0206" + "0206" + "0204"
	goldenProducerIDs = "06" + "d00f"
	goldenConfigs     = "08" + "01" + "02" + "02780231"

	goldenRecords = "5201" + goldenCluster + goldenBroker + goldenTopic + goldenPartition +
		"03" + "cc000000000000000000000000000000" + "0275" + "01" + "00" +
		"04" + "cc000000000000000000000000000000" + goldenProducerIDs + goldenConfigs + "70a690aa"
	goldenSnapshot = "5301" + "020e" + goldenCluster + goldenProducerIDs + goldenBroker + goldenConfigs +
		goldenTopic + goldenPartition + "bf6e7c40"
)

func TestTheStoredFormatDoesNotChange(t *testing.T) {
	data := EncodeRecords(everyRecord)
	if got := hex.EncodeToString(data); got != goldenRecords {
		t.Errorf("records are\n%s, want\n%s", got, goldenRecords)
	}
	if records, err := DecodeRecords(data); err != nil || !reflect.DeepEqual(records, everyRecord) {
		t.Errorf("decoded %+v, %v", records, err)
	}
	if got := hex.EncodeToString(EncodeSnapshot(mustApply(t, Empty(), everyRecord...))); got != goldenSnapshot {
		t.Errorf("the snapshot is\n%s, want\n%s", got, goldenSnapshot)
	}
}

func TestABrokersRemovalHasAStoredForm(t *testing.T) {
	want := []Record{RemoveBrokerRecord{2}}
	data := EncodeRecords(want)
	records, err := DecodeRecords(data)
	if err != nil || !slices.Equal(records, want) || hex.EncodeToString(unsealed(data)) != "5201"+"07"+"04" {
		t.Errorf("%x came back as %+v, %v", data, records, err)
	}
}

func unsealed(data []byte) []byte { return slices.Clone(data[:len(data)-crc32.Size]) }

func TestDamageAndNewerFormatsAreToldApart(t *testing.T) {
	records, snapshot := EncodeRecords(everyRecord), EncodeSnapshot(mustApply(t, Empty(), everyRecord...))
	for name, c := range map[string]struct {
		data, otherKind []byte
		decode          func([]byte) error
	}{
		"records":  {records, snapshot, func(b []byte) error { _, err := DecodeRecords(b); return err }},
		"snapshot": {snapshot, records, func(b []byte) error { _, err := DecodeSnapshot(b); return err }},
	} {
		body := unsealed(c.data)
		damaged := [][]byte{c.otherKind, seal(slices.Clone(body[:len(body)-1])), seal(append(body, 99))}
		for i := range c.data {
			flipped := slices.Clone(c.data)
			flipped[i] ^= 2
			damaged = append(damaged, flipped, c.data[:i])
		}
		for _, data := range damaged {
			if err := c.decode(data); !errors.Is(err, ErrDamaged) {
				t.Errorf("%s %x: got %v", name, data, err)
			}
		}
		newer := unsealed(c.data)
		newer[1] = formatVersion + 1
		if err := c.decode(seal(newer)); !errors.Is(err, ErrNewerFormat) {
			t.Errorf("%s of a newer version: got %v", name, err)
		}
	}
}

// The fuzz targets add the checksum themselves, or hardly any input would get past it.

func FuzzDecodeRecords(f *testing.F) {
	f.Add(unsealed(EncodeRecords(everyRecord)))
	f.Fuzz(func(t *testing.T, body []byte) {
		records, err := DecodeRecords(seal(slices.Clone(body)))
		if err != nil {
			return
		}
		if again, err := DecodeRecords(EncodeRecords(records)); err != nil || !reflect.DeepEqual(again, records) {
			t.Fatalf("%+v came back as %+v, %v", records, again, err)
		}
		if im, err := Empty().Apply(1, records); err == nil && describe(reloaded(t, im)) != describe(im) {
			t.Fatalf("the image of %+v does not survive a snapshot", records)
		}
	})
}

func FuzzDecodeSnapshot(f *testing.F) {
	im, err := Empty().Apply(1, everyRecord)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(unsealed(EncodeSnapshot(im)))
	f.Fuzz(func(t *testing.T, body []byte) {
		im, err := DecodeSnapshot(seal(slices.Clone(body)))
		if err == nil && !bytes.Equal(EncodeSnapshot(reloaded(t, im)), EncodeSnapshot(im)) {
			t.Fatalf("this image does not survive a snapshot:\n%s", describe(im))
		}
	})
}
