package decide

import (
	"testing"

	"github.com/klamm-mq/klamm/shared/metadata"
)

func TestEachInternalTopicGrowsUpToItsOwnSetting(t *testing.T) {
	for settings, want := range map[metadata.BrokerSettings][2]int{
		{}:                        {2, 2},
		{OffsetsReplicas: 1}:      {1, 2},
		{TransactionsReplicas: 1}: {2, 1},
	} {
		w := offsetsWorld(t, useDefault)
		w.mustCreate(sized(metadata.TransactionsTopic, 1, useDefault))
		d, _ := w.Register(w.registration(2, metadata.NoEpoch), settings, false)
		w.commit(d)
		w.commit(w.Unfence(2))
		w.commit(w.GrowInternalTopics(func(int32) bool { return true }))
		for i, name := range []string{metadata.OffsetsTopic, metadata.TransactionsTopic} {
			if got := w.Image.TopicByName(name).Partition(0).Target(); len(got) != want[i] {
				t.Errorf("with %+v, %s has the replicas %v", settings, name, got)
			}
		}
	}
}
