package server_test

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/servertest"
	"github.com/klamm-mq/klamm/shared/vfs"
	"github.com/klamm-mq/klamm/shared/wire"
)

// allocations returns how many the whole process makes while a broker answers req, and the last answer. It takes
// the least of several rounds, because heartbeats and chores allocate too.
func allocations[R kmsg.Response](t *testing.T, b *servertest.Broker, req kmsg.Request) (uint64, R) {
	t.Helper()
	socket, err := net.Dial("tcp", b.Addr("PLAINTEXT"))
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	request, reply := new(kmsg.RequestFormatter).AppendRequest(nil, req, 1), make([]byte, 1<<20)
	const rounds, requests = 10, 20
	least := uint64(math.MaxUint64)
	var before, after runtime.MemStats
	for range rounds {
		runtime.ReadMemStats(&before)
		for range requests {
			if _, err = socket.Write(request); err == nil {
				_, err = io.ReadFull(socket, reply[:wire.SizePrefixBytes])
			}
			if err == nil {
				reply = reply[:binary.BigEndian.Uint32(reply)]
				_, err = io.ReadFull(socket, reply)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		runtime.ReadMemStats(&after)
		least = min(least, (after.Mallocs-before.Mallocs)/requests)
	}
	resp, err := wire.DecodeResponse(req, 1, reply)
	if err != nil {
		t.Fatal(err)
	}
	return least, resp.(R)
}

func TestProduceAndFetchAllocateLittleAndNothingPerRecord(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok &&
		slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools drop buffers")
	}
	cluster := servertest.Start(t)
	leader, follower := cluster.Broker(1, vfs.OS, nil), cluster.Broker(2, vfs.OS, nil)
	records := servertest.Batch(1, make([]string, 200)...)
	for _, c := range []struct {
		topic    string
		replicas []int32
		want     uint64
	}{
		// The call, kmsg's request with its topics and partitions, and the production.
		{"alone", []int32{leader.ID}, 5},
		// Besides, a fetch on both its sides, which allocates more if it has to wait.
		{"copied", []int32{leader.ID, follower.ID}, 24},
	} {
		topic := leader.CreateTopic(c.topic, nil, c.replicas)
		got, produced := allocations[*kmsg.ProduceResponse](t, leader, servertest.ProduceRequest(topic, 0, records))
		stored := produced.Topics[0].Partitions[0]
		if got > c.want || stored.ErrorCode != 0 {
			t.Errorf("%s: %d allocations for a Produce, want %d; error code %d", c.topic, got, c.want, stored.ErrorCode)
		}

		const want = 12 // half of them for a session that ends with the request
		got, fetched := allocations[*kmsg.FetchResponse](t, leader, servertest.FetchRequest(topic, stored.BaseOffset))
		if sizeBytes := len(fetched.Topics[0].Partitions[0].RecordBatches); got > want || sizeBytes != len(records) {
			t.Errorf("%s: %d allocations for a Fetch of %d bytes, want %d for %d", c.topic, got, sizeBytes, want, len(records))
		}
	}
}
