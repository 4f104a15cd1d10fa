package group

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

func batchOf(key, value []byte) batch.Batch {
	var b batch.Builder
	b.Append(0, key, value)
	return b.Finish()
}

func TestEveryVersionOfKafkasRecordsIsRead(t *testing.T) {
	for version := range int16(maxValueVersion + 1) {
		r := newRig(t)
		key := kmsg.OffsetCommitKey{Version: min(version, offsetRecord), Group: testGroup, Topic: "a"}
		offset := kmsg.OffsetCommitValue{Version: version, Offset: 5, LeaderEpoch: 2}
		group := kmsg.GroupMetadataValue{
			Version: version, ProtocolType: "consumer", Generation: 4, Protocol: new("range"), Leader: new("m"),
			Members: []kmsg.GroupMetadataValueMember{{MemberID: "m", SessionTimeoutMillis: 10_000}},
		}
		r.log = []batch.Batch{
			batchOf(key.AppendTo(nil), offset.AppendTo(nil)),
			batchOf([]byte{0, 99, 1}, []byte{0, 99}), // a type from the future
			batchOf(groupKey(testGroup), group.AppendTo(nil)),
		}
		r.move()
		want := Offset{Offset: 5, LeaderEpoch: -1}
		if version >= 3 {
			want.LeaderEpoch = 2
		}
		equal(t, "offset", r.fetch("a", 0), want)
		all := call(r, func(reply Reply[[]Position]) { r.state.FetchAll(Query{Group: testGroup}, reply) }).ok()
		equal(t, "topic id", all[0].TopicID, r.topics["a"])
		c := r.consumer("c")
		c.MemberID, c.Generation = "m", 4
		c.heartbeat().ok()
	}
}

func TestUnreadableRecordsAreRefusedWithTheReason(t *testing.T) {
	offset := offsetKey(testGroup, TopicPartition{"a", 0})
	twins := kmsg.GroupMetadataValue{
		Protocol: new("range"), Members: []kmsg.GroupMetadataValueMember{{MemberID: "m"}, {MemberID: "m"}},
	}
	for _, test := range []struct {
		key, value []byte
		want       string
	}{
		{offset, []byte{0, 5}, "version 5 and this release reads up to 4"},
		{groupKey(testGroup), []byte{0, 5}, "version 5 and this release reads up to 4"},
		{consumerKey(epochRecord, testGroup), []byte{0, 1}, "version 1 and this release reads up to 0"},
		{consumerKey(holdingRecord, testGroup, "m"), []byte{0, 0, 1}, "value is damaged"},
		{consumerKey(holdingRecord, testGroup), nil, "key is damaged"},
		{offset, []byte{0, 4, 0}, "value is damaged"},
		{offset[:4], nil, "key is damaged"},
		{nil, nil, "key has no type"},
		{groupKey(testGroup), twins.AppendTo(nil), "no id of its own"},
	} {
		err := newRig(t).newState().Replay(batchOf(test.key, test.value))
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("Replay(%x, %x) = %v, want %q", test.key, test.value, err, test.want)
		}
	}
}

// Whatever is accepted must make a group that can be served and that runs out.
func FuzzReplay(f *testing.F) {
	r := newRig(f)
	a := r.static("a")
	r.form(a, r.consumer("b"))
	a.commit(r.at("a", 0, 1)).ok()
	other := newRig(f)
	m := other.modern("m")
	m.regex = "b"
	other.settle(m)
	other.consumer("c").join().ok()
	for _, b := range append(r.log, other.log...) {
		for record, err := range b.Records() {
			equal(f, "error", err, nil)
			f.Add([]byte(string(record.Key)), []byte(string(record.Value)))
		}
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		r, b := newRig(t), batchOf(key, value)
		if r.newState().Replay(b) != nil {
			return
		}
		r.log = []batch.Batch{b}
		r.move()
		r.deleteOffsets(TopicPartition{"a", 0})
		r.static("a").join()
		r.modern("m").beat()
		r.wait(100 * 24 * time.Hour)
		equal(t, "members", r.state.memberCount, 0)
		r.move()
	})
}
