package e2e

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (f *fixture) awaitGroupType(group, want string) {
	f.t.Helper()
	admin := kadm.NewClient(f.client())
	f.eventually("the group is stable and of type "+want, func() error {
		groups, err := admin.ListGroupsByType(f.ctx, []string{want}, "Stable")
		if _, ok := groups[group]; err == nil && !ok {
			return fmt.Errorf("those are %v", groups.Groups())
		}
		return err
	})
}

func TestALiveGroupMovesToTheConsumerProtocolAndBack(t *testing.T) {
	f := shared(t)
	topic, group := f.createTopic(4), f.name()
	classic := f.join(topic, group)
	f.awaitShares(4, classic)
	modern := f.join(topic, group, kgo.ServerSideBalancer())
	f.awaitShares(4, classic, modern)
	f.awaitGroupType(group, "consumer")

	f.produce(topic, 0, 100)
	wantNumbers(t, append(f.poll(classic.Client, 50), f.poll(modern.Client, 50)...), 0, 100)
	f.must(classic.CommitUncommittedOffsets(f.ctx))
	f.must(modern.CommitUncommittedOffsets(f.ctx))

	modern.Close()
	f.awaitShares(4, classic)
	f.awaitGroupType(group, "classic")
	f.produce(topic, 100, 200)
	wantNumbers(t, f.poll(classic.Client, 100), 100, 200)
}

func TestMembersOfTheConsumerProtocolShareTheTopicsThatMatch(t *testing.T) {
	f := shared(t)
	topic, group := f.createTopic(2), f.name()
	join := func() *member {
		return f.join(regexp.QuoteMeta(topic), group, kgo.ServerSideBalancer(), kgo.ConsumeRegex())
	}
	first, second := join(), join()
	f.awaitShares(2, first, second)

	admin := kadm.NewClient(f.client())
	grown, err := admin.UpdatePartitions(f.ctx, 4, topic)
	f.must(err)
	f.must(grown.Error())
	f.awaitShares(4, first, second)
	described, err := admin.DescribeConsumerGroups(f.ctx, group)
	f.must(err)
	if d := described[group]; d.Err != nil || len(d.Members) != 2 || d.AssignorName != "uniform" {
		t.Fatalf("the group is described as %+v", d)
	}
}

func TestAnOffsetSentInATransactionCountsOnlyOnceThatCommits(t *testing.T) {
	f := shared(t)
	topic, group := f.createTopic(1), f.name()
	f.produce(topic, 0, 1)
	client := f.client(kgo.TransactionalID(group))
	fetch := func() kmsg.OffsetFetchResponseTopicPartition {
		req := kmsg.NewPtrOffsetFetchRequest()
		req.Group, req.RequireStable = group, true
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}}
		resp, err := req.RequestWith(f.ctx, client)
		f.must(err)
		f.must(kerr.ErrorForCode(resp.ErrorCode))
		return resp.Topics[0].Partitions[0]
	}
	for _, step := range []struct {
		end        kgo.TransactionEndTry
		sent, want int64
	}{{kgo.TryCommit, 1, 1}, {kgo.TryAbort, 2, 1}, {kgo.TryCommit, 3, 3}} {
		f.must(client.BeginTransaction())
		f.must(client.ProduceSync(f.ctx, &kgo.Record{Topic: topic}).FirstErr())
		req := kmsg.NewPtrTxnOffsetCommitRequest()
		var err error
		req.ProducerID, req.ProducerEpoch, err = client.ProducerID(f.ctx)
		f.must(err)
		req.TransactionalID, req.Group = group, group
		req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: topic, TopicID: f.describe(topic).TopicID,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: step.sent, LeaderEpoch: -1}},
		}}
		send := func() error {
			resp, err := req.RequestWith(f.ctx, client)
			f.must(err)
			return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
		}
		f.eventually("the offset is accepted", send)
		wantCode(t, "OffsetFetch", fetch().ErrorCode, kerr.UnstableOffsetCommit)
		f.must(client.EndTransaction(f.ctx, step.end))
		f.eventually("the marker has arrived", func() error { return kerr.ErrorForCode(fetch().ErrorCode) })
		if send() == nil {
			t.Fatal("a commit that came after its transaction was accepted")
		}
		if got := fetch(); got.Offset != step.want {
			t.Fatalf("after sending %d the offset is %+v, want %d", step.sent, got, step.want)
		}
	}
}
