package faults

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

const (
	compactedTopic = "table"
	// unfinishedSegments matches the files that exist only while a broker is rewriting a segment.
	unfinishedSegments = "*.cleaned"
)

func TestKillsDuringCompactionAndAWipedDiskLeaveEveryKeyItsLastValue(t *testing.T) {
	runIn(t, smoke, full)
	// The limit stretches a cleaning so that it can be hit, and the small map makes it take several passes.
	r := start(t, usual("log.cleaner.backoff.ms", "50", "log.cleaner.io.max.bytes.per.second", "8000000",
		"log.cleaner.dedupe.buffer.size", "40000").idle().combined())
	k := newKeyValues(r)
	for range 2 {
		for _, n := range r.Brokers() {
			k.killWhileCleaning(n)
			k.write()
			r.startNodes(n)
			r.awaitHealthy()
		}
	}
	k.awaitCompacted()

	// In the end every byte has been copied from a log with gaps and empty batches.
	for _, n := range r.Brokers() {
		r.must(errors.Join(n.Kill(), wipe(n)))
		r.startNodes(n)
		r.awaitHealthy()
		k.awaitCompacted()
	}
	k.write() // the producer's sequence has survived the copying
	k.awaitCompacted()
	r.finish()
	r.wantNoLog("cannot compact", "damaged")
}

// keyValues is a compacted topic of one partition, and what it must hold.
type keyValues struct {
	*rig
	client *kgo.Client
	id     [16]byte
	random *rand.Rand
	last   map[string]string // the offset and value of each key
	end    int64
}

func newKeyValues(r *rig) *keyValues {
	client, err := kgo.NewClient(append(r.ClientOptions(cluster.Admin),
		kgo.SeedBrokers(r.Bootstrap()...), kgo.DefaultProduceTopic(compactedTopic),
		kgo.ProducerBatchMaxBytes(16<<10), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.UnknownTopicRetries(-1), kgo.RecordDeliveryTimeout(patience), kgo.MetadataMinAge(askTimeout/10),
		kgo.StopProducerOnDataLossDetected(), kgo.DisableClientMetrics())...)
	r.must(err)
	r.t.Cleanup(client.Close)
	created, err := kadm.NewClient(client).CreateTopic(r.ctx, 1, replicas, map[string]*string{
		"cleanup.policy": new("compact"), "max.compaction.lag.ms": new("200"),
		// A replica that is away for longer than this would miss deletions.
		"delete.retention.ms": new("3600000"),
	}, compactedTopic)
	r.must(err)
	return &keyValues{
		rig: r, client: client, id: created.ID, random: rand.New(rand.NewPCG(1, 0)), last: map[string]string{},
	}
}

// write replaces or deletes some thousands of keys.
func (k *keyValues) write() {
	var records []*kgo.Record
	for range 4000 {
		record := &kgo.Record{Key: fmt.Append(nil, k.random.IntN(5000))}
		if k.random.IntN(10) > 0 {
			record.Value = []byte(strings.Repeat(fmt.Sprint(k.random.Uint32()), 20))
		}
		records = append(records, record)
	}
	k.must(k.client.ProduceSync(k.ctx, records...).FirstErr())
	for _, record := range records {
		k.last[string(record.Key)], k.end = describeValue(record), record.Offset+1
	}
}

func describeValue(r *kgo.Record) string {
	return fmt.Sprint(r.Offset, r.Timestamp.UnixMilli(), r.Value == nil, string(r.Value))
}

// killWhileCleaning tries until the dead broker's disk proves that it was in the middle of a segment.
func (k *keyValues) killWhileCleaning(n *cluster.Node) {
	isCleaning := func() bool {
		paths, err := filepath.Glob(filepath.Join(n.Dir, "*", compactedTopic+"-0", unfinishedSegments))
		k.must(err)
		return len(paths) > 0
	}
	k.eventually(n.String()+" dies while it compacts", func() error {
		if k.write(); !isCleaning() {
			return errors.New("it is not compacting")
		}
		if k.must(n.Kill()); !isCleaning() {
			k.startNodes(n)
			k.awaitHealthy()
			return errors.New("it had just finished")
		}
		return nil
	})
}

// awaitCompacted waits until no replica has a key twice. None may ever lack a key's last value.
func (k *keyValues) awaitCompacted() {
	k.t.Helper()
	for _, n := range k.Brokers() {
		k.eventually(n.String()+" has compacted its replica", func() error {
			last, count, err := k.readReplica(n)
			switch {
			case err != nil:
				return err
			case !maps.Equal(last, k.last):
				k.t.Fatalf("%s has %d keys of %d, or not their last values", n, len(last), len(k.last))
			case count > len(last):
				return fmt.Errorf("it has %d records for %d keys", count, len(last))
			}
			return nil
		})
	}
}

func (k *keyValues) readReplica(n *cluster.Node) (last map[string]string, count int, _ error) {
	last = map[string]string{}
	for offset := int64(0); offset < k.end; {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.FetchOffset, asked.PartitionMaxBytes = offset, 1<<20
		req := kmsg.NewPtrFetchRequest()
		req.ReplicaState.ID = anyReplica
		req.Topics = []kmsg.FetchRequestTopic{{TopicID: k.id, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		resp, err := ask[*kmsg.FetchResponse](k.ctx, n.Addr(), req)
		if err != nil {
			return nil, 0, err
		}
		fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset},
			&resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil || next <= offset {
			return nil, 0, errors.Join(fmt.Errorf("nothing at offset %d", offset), fetched.Err)
		}
		for _, record := range fetched.Records {
			last[string(record.Key)] = describeValue(record)
		}
		offset, count = next, count+len(fetched.Records)
	}
	return last, count, nil
}
