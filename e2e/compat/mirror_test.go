package compat

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/kafkadist"
)

const mirroredPartitions = 2

// mirrorProperties returns the file in docs/migrating.md, for these two clusters of one broker each.
func mirrorProperties(kafka, klamm *fixture, back bool) string {
	page, err := os.ReadFile("../../docs/migrating.md")
	klamm.must(err)
	port, err := klamm.ReservePort()
	klamm.must(err)
	file := regexp.MustCompile("(?s)```properties\n(.*?)```").FindSubmatch(page)[1]
	return klamm.inputFile(strings.NewReplacer(
		"kafka-1:9092", kafka.bootstrap(), "klamm-1:9092", klamm.bootstrap(), "127.0.0.1:8083", port.Addr(),
		"factor = 3", "factor = 1",
		"kafka->klamm.enabled = true", fmt.Sprint("kafka->klamm.enabled = ", !back),
		"klamm->kafka.enabled = false", fmt.Sprint("klamm->kafka.enabled = ", back),
	).Replace(string(file)) + "plugin.discovery = service_load\n")
}

// writeOrders commits one transaction of orders and aborts another.
func (f *fixture) writeOrders(label string) {
	writer := f.client(kgo.TransactionalID(label), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		var records []*kgo.Record
		for i := range 100 {
			records = append(records, &kgo.Record{
				Topic: "orders", Partition: int32(i % mirroredPartitions), Timestamp: time.Now().Add(-time.Hour),
				Key: fmt.Append(nil, i), Value: fmt.Append(nil, label, outcome, i),
				Headers: []kgo.RecordHeader{{Key: "from", Value: []byte(label)}},
			})
		}
		f.must(writer.BeginTransaction())
		f.must(writer.ProduceSync(f.ctx, records...).FirstErr())
		f.must(writer.EndTransaction(f.ctx, outcome))
	}
}

// commitAt makes a group's next record, in each partition, the one with that many records after and including it.
func (f *fixture) commitAt(group string, unread int) {
	var offsets kadm.Offsets
	for partition, records := range f.readCommitted("orders") {
		offsets.AddOffset("orders", partition, records[len(records)-unread-1].Offset+1, -1)
	}
	f.must(f.admin.CommitAllOffsets(f.ctx, group, offsets))
}

// unread returns how many records a group has yet to read in each partition.
func (f *fixture) unread(group string) ([]int, error) {
	offsets, err := f.admin.FetchOffsets(f.ctx, group)
	if err != nil {
		return nil, err
	}
	counts := make([]int, mirroredPartitions)
	for partition, records := range f.readCommitted("orders") {
		offset, ok := offsets.Lookup("orders", partition)
		if !ok {
			return nil, fmt.Errorf("the group %s has no offset in partition %d", group, partition)
		}
		counts[partition] = len(slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Offset < offset.At }))
	}
	return counts, nil
}

// orders describes each committed record by everything that a copy must keep.
func (f *fixture) orders() (described []string) {
	records := f.readCommitted("orders")
	for partition := range int32(mirroredPartitions) {
		for _, r := range records[partition] {
			described = append(described,
				fmt.Sprintf("%d %s %s %s %d", partition, r.Key, r.Value, r.Headers, r.Timestamp.UnixMilli()))
		}
	}
	return described
}

// mirror runs MirrorMaker until the target has the source's orders and groups.
func mirror(source, target *fixture, properties string) {
	const behind = 20
	source.commitAt("finished", 0)
	source.commitAt("behind", behind)
	want := source.orders()

	maker := target.connect("mirror.MirrorMaker", properties)
	target.awaitInSync("orders", mirroredPartitions)
	target.eventually(func() error {
		if got := target.orders(); !slices.Equal(got, want) {
			return fmt.Errorf("the copy has %d records, want these %d: %q", len(got), len(want), want)
		}
		if unread, err := target.unread("finished"); err != nil || slices.Max(unread) > 0 {
			return fmt.Errorf("the finished group would read %v records again (%w)", unread, err)
		}
		return nil
	})
	target.terminate(maker)
	// MirrorMaker gives a group that is behind an earlier offset, or none.
	if unread, err := target.unread("behind"); err == nil && slices.Min(unread) < behind {
		target.t.Errorf("the group that had %d records left would read only %v", behind, unread)
	}

	configs, err := target.admin.DescribeTopicConfigs(target.ctx, "orders")
	target.must(err)
	if !slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool {
		return c.Key == "retention.ms" && c.MaybeValue() == "987654321"
	}) {
		target.t.Errorf("retention.ms was not copied: %+v", configs[0].Configs)
	}
}

func TestMirrorMakerCopiesFromKafkaAndBack(t *testing.T) {
	skipInSmoke(t)
	klamm := start(t, combined())
	options := combined()
	options.Kafka = &cluster.Kafka{
		Classpath: klamm.classpath, Heap: "512m", Flags: []string{"-XX:TieredStopAtLevel=1", kafkadist.Quiet},
	}
	kafka := startBeside(t, options)

	kafka.createTopic("orders", mirroredPartitions, "retention.ms", "987654321")
	kafka.writeOrders("kafka")
	mirror(kafka, klamm, mirrorProperties(kafka, klamm, false))

	klamm.writeOrders("klamm")
	_, err := kafka.admin.DeleteGroups(kafka.ctx, "finished", "behind")
	kafka.must(err)
	_, err = kafka.admin.DeleteTopic(kafka.ctx, "orders")
	kafka.must(err)
	mirror(klamm, kafka, mirrorProperties(kafka, klamm, true))
}
