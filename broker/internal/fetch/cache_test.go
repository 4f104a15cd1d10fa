package fetch

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestSessionsMakeRoomInTheLimitOnPartitions(t *testing.T) {
	const consumer, follower = -1, 2
	c, now := newCache(100, 10*memoryBytesPerEntry), time.Unix(1000, 0)
	for _, step := range []struct {
		what       string
		replicaID  int32
		partitions int32
		after      time.Duration
		kept       bool
		sessions   int
	}{
		{"the first", consumer, 5, 0, true, 1},
		{"the second", consumer, 5, 0, true, 2},
		{"a consumer among live sessions", consumer, 5, 0, false, 2},
		{"one that can never fit", follower, 11, 0, false, 2},
		{"a follower among consumers", follower, 5, 0, true, 2},
		{"a follower among live followers", follower, 6, 0, false, 1},
		{"a consumer among abandoned sessions", consumer, 10, staleAfter + 1, true, 1},
	} {
		now = now.Add(step.after)
		s, _, err := c.acquire(&kmsg.FetchRequest{}, owner{replicaID: step.replicaID}, now)
		if err != nil {
			t.Fatal(err)
		}
		for i := range step.partitions {
			s.update(&kmsg.FetchRequestTopic{}, &kmsg.FetchRequestTopicPartition{Partition: i})
		}
		kept := c.keep(s) != 0
		if c.release(s); kept != step.kept || len(c.byID) != step.sessions {
			t.Fatalf("%s: kept %v among %d sessions, want %v and %d",
				step.what, kept, len(c.byID), step.kept, step.sessions)
		}
	}
}

func TestSessionWithAnImpossiblyLongNameIsNotKept(t *testing.T) {
	c := newCache(100, 0)
	for _, nameBytes := range []int{maxTopicBytes, maxTopicBytes + 1} {
		s, _, _ := c.acquire(&kmsg.FetchRequest{}, owner{}, time.Unix(1000, 0))
		s.update(&kmsg.FetchRequestTopic{Topic: strings.Repeat("t", nameBytes)}, &kmsg.FetchRequestTopicPartition{})
		if kept := c.keep(s) != 0; kept != (nameBytes == maxTopicBytes) || c.entries != 1 {
			t.Errorf("a name of %d bytes: kept %v, with %d entries in all", nameBytes, kept, c.entries)
		}
	}
}
