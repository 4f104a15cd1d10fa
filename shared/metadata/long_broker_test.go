package metadata

import (
	"reflect"
	"testing"
)

func TestOnlyABrokerThatSetsTransactionsReplicasNeedsTheNewerFormat(t *testing.T) {
	for replicas, version := range map[int16]byte{0: firstVersion, 2: formatVersion} {
		record := BrokerRecord{Broker{ID: 1, Epoch: 1, Settings: BrokerSettings{TransactionsReplicas: replicas}}}
		data := EncodeRecords([]Record{record})
		got, err := DecodeRecords(data)
		if err != nil || data[1] != version || !reflect.DeepEqual(got, []Record{record}) {
			t.Errorf("version %d decodes to %+v, %v", data[1], got, err)
		}
		im := &Image{}
		if err := record.applyTo(im); err != nil {
			t.Fatal(err)
		}
		data = EncodeSnapshot(im)
		if got, err := DecodeSnapshot(data); err != nil || data[1] != version ||
			got.Broker(1).Settings != record.Broker.Settings {
			t.Errorf("a snapshot of version %d decodes to %+v, %v", data[1], got, err)
		}
	}
}
