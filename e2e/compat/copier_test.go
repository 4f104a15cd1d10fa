package compat

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Java uses transaction.version 2 and librdkafka the classic protocol. Each also reads past the other's aborts.
func TestJavaAndConfluentCommitAndAbortInGroupsOfTheConsumerProtocol(t *testing.T) {
	f := start(t, replicated())
	const partitions, each = 3, 100
	java := func(args ...string) *exec.Cmd { return f.java("Copier", args...) }
	confluent := func(args ...string) *exec.Cmd {
		return exec.Command(filepath.Join(installed, "venv", "bin", "python"), append([]string{"clients/copier.py"}, args...)...)
	}

	source := "topic0"
	f.createTopic(source, partitions)
	var records []*kgo.Record
	for i := range int32(partitions * each) {
		records = append(records, &kgo.Record{Topic: source, Partition: i % partitions, Value: fmt.Append(nil, i)})
	}
	f.produce(records)
	want := f.readCommitted(source)

	for i, copier := range []func(...string) *exec.Cmd{java, confluent, java} {
		target := fmt.Sprint("topic", i+1)
		f.createTopic(target, partitions)
		f.run(copier(f.bootstrap(), source, target, strconv.Itoa(partitions*each)))

		var read map[int32][]*kgo.Record
		f.eventually(func() error { // A commit is answered before its markers are written.
			read = f.readCommitted(target)
			for partition := range int32(partitions) {
				if len(read[partition]) < each {
					return fmt.Errorf("%s-%d has %d committed records", target, partition, len(read[partition]))
				}
			}
			return nil
		})
		sources := f.readCommitted(source)
		offsets, err := f.admin.FetchOffsets(kadm.RequireStable(f.ctx), target)
		f.must(err)
		for partition, got := range read {
			if !slices.EqualFunc(got, want[partition], func(a, b *kgo.Record) bool { return slices.Equal(a.Value, b.Value) }) {
				t.Errorf("%s-%d is no exact copy", target, partition)
			}
			if last := got[len(got)-1].Offset; last < 2*each {
				t.Errorf("%s-%d ends at offset %d, so the aborted copies were not written", target, partition, last)
			}
			if offset, _ := offsets.Lookup(source, partition); offset.At <= sources[partition][each-1].Offset {
				t.Errorf("the group %s stands at offset %d of partition %d", target, offset.At, partition)
			}
		}
		f.wantConsumerProtocol(target)
		source = target
	}
}

func (f *fixture) wantConsumerProtocol(group string) {
	f.t.Helper()
	request := kmsg.NewPtrListGroupsRequest()
	request.TypesFilter = []string{"consumer"}
	listed, err := request.RequestWith(f.ctx, f.client())
	f.must(err)
	if !slices.ContainsFunc(listed.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return g.Group == group }) {
		f.t.Errorf("%s is not among the groups of the consumer protocol: %+v", group, listed.Groups)
	}
}
