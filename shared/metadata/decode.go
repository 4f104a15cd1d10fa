package metadata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"
)

var (
	// ErrNewerFormat means that the data is intact but was written by a later release.
	ErrNewerFormat = errors.New("metadata was written by a newer release of Klamm")
	// ErrDamaged means that the data is not what an encoder wrote.
	ErrDamaged = errors.New("metadata is damaged")
)

// DecodeRecords reverses EncodeRecords. The records share no memory with data, and their size is
// bounded by a small multiple of its length.
func DecodeRecords(data []byte) ([]Record, error) {
	in, err := unseal(data, kindRecords)
	if err != nil {
		return nil, err
	}
	var records []Record
	for len(in.Src) > 0 {
		record, err := readRecord(in)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// DecodeSnapshot reverses EncodeSnapshot.
func DecodeSnapshot(data []byte) (*Image, error) {
	in, err := unseal(data, kindSnapshot)
	if err != nil {
		return nil, err
	}
	im := &Image{index: uint64(in.Varlong()), lastBrokerEpoch: in.Varlong()}
	if !in.Ok() {
		return nil, fmt.Errorf("%w: the snapshot's header is cut short", ErrDamaged)
	}
	e := editor{im: im}
	for len(in.Src) > 0 {
		record, err := readRecord(in)
		if err != nil {
			return nil, err
		}
		if err := e.apply(record); err != nil {
			return nil, fmt.Errorf("%w: a record of the snapshot cannot be applied: %w", ErrDamaged, err)
		}
	}
	e.flush()
	return im, nil
}

// unseal checks the envelope, which is the same in every version. The checksum goes first so that a
// damaged version byte is not taken for a newer release.
func unseal(data []byte, kind byte) (*kbin.Reader, error) {
	const headerBytes = 2
	end := len(data) - crc32.Size
	switch {
	case end < headerBytes:
		return nil, fmt.Errorf("%w: it is only %d bytes long", ErrDamaged, len(data))
	case crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]):
		return nil, fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	case data[1] > formatVersion:
		return nil, fmt.Errorf("%w: its format is version %d and this release reads up to %d; upgrade this node",
			ErrNewerFormat, data[1], formatVersion)
	case data[0] != kind || data[1] == 0:
		return nil, fmt.Errorf("%w: it begins with %q, not %q", ErrDamaged,
			data[:headerBytes], []byte{kind, formatVersion})
	}
	return &kbin.Reader{Src: data[headerBytes:end]}, nil
}

func readRecord(in *kbin.Reader) (Record, error) {
	var record Record
	recordType := in.Int8()
	switch recordType {
	case typeCluster:
		record = ClusterRecord{in.CompactString()}
	case typeBroker:
		record = readBroker(in)
	case typeLongBroker:
		broker := readBroker(in)
		broker.Broker.Settings.TransactionsReplicas = int16(in.Varint())
		record = broker
	case typeRemoveBroker:
		record = RemoveBrokerRecord{in.Varint()}
	case typeBrokerConfigs:
		record = BrokerConfigsRecord{in.Varint(), readConfigs(in)}
	case typeTopic:
		record = TopicRecord{in.Uuid(), in.CompactString(), readConfigs(in), in.Bool()}
	case typeRemoveTopic:
		record = RemoveTopicRecord{in.Uuid()}
	case typePartition:
		record = readPartition(in)
	case typeProducerIDs:
		record = ProducerIDsRecord{in.Varlong()}
	case typeACL:
		record = ACLRecord{readACL(in)}
	case typeRemoveACL:
		record = RemoveACLRecord{readACL(in)}
	case typeScramUser:
		record = readScramUser(in)
	case typeScramBegun:
		record = scramBegunRecord{}
	case typeClientQuota:
		record = readClientQuota(in)
	default:
		return nil, fmt.Errorf("%w: there is no record type %d", ErrDamaged, recordType)
	}
	if !in.Ok() {
		return nil, fmt.Errorf("%w: a record of type %d is cut short", ErrDamaged, recordType)
	}
	return record, nil
}

// readList calls read for each element. Nothing is allocated on the word of the count alone.
func readList(in *kbin.Reader, read func()) {
	for n := in.CompactArrayLen(); n > 0 && in.Ok(); n-- {
		read()
	}
}

func readBroker(in *kbin.Reader) BrokerRecord {
	b := Broker{
		ID:           in.Varint(),
		Epoch:        in.Varlong(),
		CleanEpoch:   in.Varlong(),
		Incarnation:  in.Uuid(),
		Rack:         in.CompactString(),
		Settings:     BrokerSettings{in.Varint(), in.Bool(), int16(in.Varint()), 0},
		Fenced:       in.Bool(),
		ShuttingDown: in.Bool(),
	}
	readList(in, func() {
		b.Endpoints = append(b.Endpoints, Endpoint{in.CompactString(), in.CompactString(), in.Varint()})
	})
	readList(in, func() { b.Dirs = append(b.Dirs, in.Uuid()) })
	return BrokerRecord{b}
}

func readConfigs(in *kbin.Reader) (configs map[string]string) {
	readList(in, func() {
		if configs == nil {
			configs = map[string]string{}
		}
		key := in.CompactString()
		configs[key] = in.CompactString()
	})
	return configs
}

func readPartition(in *kbin.Reader) PartitionRecord {
	id := PartitionID{TopicID: in.Uuid(), Index: in.Varint()}
	p := Partition{
		Leader:         in.Varint(),
		LeaderEpoch:    in.Varint(),
		PartitionEpoch: in.Varint(),
		MinISR:         in.Varint(),
	}
	for _, list := range p.lists() {
		readList(in, func() { *list = append(*list, in.Varint()) })
	}
	return PartitionRecord{id, p}
}
