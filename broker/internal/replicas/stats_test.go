package replicas

import (
	"fmt"
	"testing"
	"time"

	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/metadata"
)

func TestTopicsBeyondTheLimitShareTheirCounters(t *testing.T) {
	r := newRig(t)
	for i := range 2 * maxCountedTopics {
		r.trafficOf(fmt.Sprint(i)).BytesIn.Add(1)
	}
	r.trafficOf(metadata.OffsetsTopic)
	all := r.Traffic()
	if len(all) != maxCountedTopics+2 || all[OtherTopics].BytesIn.Load() != maxCountedTopics+1 ||
		all["t"].RecordsIn.Load() != 1 {
		t.Errorf("%d topics are named, and the others have %d bytes", len(all), all[OtherTopics].BytesIn.Load())
	}
	r.commit(metadata.RemoveTopicRecord{ID: topicID})
	r.apply()
	if r.Traffic()["t"] != nil {
		t.Error("a deleted topic is still counted")
	}
}

func TestAReassignmentIsNeitherUnderReplicationNorAShrink(t *testing.T) {
	r := newRig(t)
	for _, step := range []struct {
		state metadata.Partition
		want  Stats
	}{
		{metadata.Partition{Replicas: []int32{1, 2}, Adding: []int32{2}, ISR: []int32{1}}, Stats{AtMinISR: 1}},
		{metadata.Partition{Replicas: []int32{1, 2, 3}, ISR: []int32{1, 2, 3}}, Stats{ISRExpands: 2}},
		{metadata.Partition{Replicas: []int32{1, 2}, ISR: []int32{1, 2}}, Stats{ISRExpands: 2}},
		{
			metadata.Partition{Replicas: []int32{1, 2}, ISR: []int32{1}},
			Stats{UnderReplicated: 1, AtMinISR: 1, ISRExpands: 2, ISRShrinks: 1},
		},
	} {
		state, epoch := step.state, int32(r.image.Index())
		state.Leader, state.MinISR, state.LeaderEpoch, state.PartitionEpoch = 1, 1, epoch, epoch
		r.commit(metadata.PartitionRecord{ID: metadata.PartitionID{TopicID: topicID}, Partition: state})
		r.apply()
		step.want.Replicas, step.want.Leaders = 1, 1
		if got := r.Stats(); got != step.want {
			t.Errorf("%+v: got %+v, want %+v", state, got, step.want)
		}
	}
}

func TestOpenTransactionsAreCountedAndBecomeLate(t *testing.T) {
	r, now := newRig(t), time.UnixMilli(1_000_000)
	l := r.Partitions()[0].Log()
	before := l.EndOffset()
	b := batch.Builder{Producer: &batch.Producer{ID: 1, Transactional: true}}
	b.Append(0, nil, nil)
	if _, err := l.Append(b.Finish(), l.LastEpoch(), now); err != nil {
		t.Fatal(err)
	}
	l.SetHighWatermark(before + 1)
	for late, lateBefore := range []time.Time{now, now.Add(time.Millisecond)} {
		if got, want := r.Transactions(lateBefore), (TransactionStats{1, int64(late), 1}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
