package compat

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// openTransaction writes one record to partition 0 in a transaction that lasts as long as the test may.
func (f *fixture) openTransaction(id, topic string) *kgo.Client {
	f.t.Helper()
	client := f.client(kgo.TransactionalID(id), kgo.TransactionTimeout(patience),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	f.must(client.BeginTransaction())
	f.must(client.ProduceSync(f.ctx, &kgo.Record{Topic: topic, Value: []byte(id)}).FirstErr())
	return client
}

func TestTransactionsCommandShowsAndEndsTransactions(t *testing.T) {
	skipInSmoke(t)
	f := start(t, replicated())
	f.createTopic("orders", 1)
	transactions := func(args string) *exec.Cmd { return f.tool("TransactionsCommand", args) }
	f.openTransaction("first", "orders")
	f.openTransaction("second", "orders")

	f.wantOutput(transactions("list"), 0, `^first [345] \d+ Ongoing`, `^second [345] \d+ Ongoing`)
	f.wantOutput(transactions("describe --transactional-id first"), 0,
		fmt.Sprintf(`^[345] first \d+ 0 Ongoing %d \d+ \d+ orders-0`, patience.Milliseconds()))
	f.wantOutput(transactions("describe-producers --topic orders --partition 0"), 0,
		`^\d+ 0 -1 0 \d+ 0\s*$`, `^\d+ 0 -1 0 \d+ 1\s*$`)
	f.wantOutput(transactions("find-hanging --topic orders --max-transaction-timeout 0"), 0, `\ATopic .*\n\z`)

	f.wantOutput(transactions("abort --topic orders --partition 0 --start-offset 0"), 0)
	f.wantOffsets(f.admin.ListCommittedOffsets, "orders", 1)
	f.wantOutput(transactions("forceTerminateTransaction --transactionalId second"), 0)
	f.wantOffsets(f.admin.ListCommittedOffsets, "orders", 4)
	if read := f.readCommitted("orders"); len(read) > 0 {
		t.Errorf("aborted records were read: %v", read)
	}
}

// joinByConsumerProtocol returns a member of billing that has read and committed the first record of orders.
func (f *fixture) joinByConsumerProtocol(subscription ...kgo.Opt) *kgo.Client {
	f.t.Helper()
	reader := f.client(append(subscription, kgo.ConsumerGroup("billing"), kgo.ClientID("reader"),
		kgo.DisableAutoCommit(), kgo.ServerSideBalancer(), kgo.Balancers(kgo.RangeBalancer()))...)
	fetches := reader.PollRecords(f.ctx, 1)
	f.must(fetches.Err())
	f.must(reader.CommitRecords(f.ctx, fetches.Records()...))
	f.wantConsumerProtocol("billing")
	return reader
}

func TestConsumerGroupCommandManagesAGroupOfTheConsumerProtocol(t *testing.T) {
	skipInSmoke(t)
	f := start(t, replicated())
	f.fillOrders()
	groups := func(args string) *exec.Cmd { return f.tool("consumer.group.ConsumerGroupCommand", args) }

	reader := f.joinByConsumerProtocol(kgo.ConsumeTopics("orders"))
	f.wantOutput(groups("--list --type consumer --state"), 0, `^billing Consumer Stable`)
	f.wantOutput(groups("--describe --group billing"), 0, `^billing orders 0 1 10 9 \S+ /127.0.0.1 reader`)
	f.wantOutput(groups("--describe --group billing --members --verbose"), 0, `reader 2 2 orders:0,1 2 orders:0,1`)
	f.wantOutput(groups("--describe --group billing --state --verbose"), 0,
		`^billing 127.0.0.1:\d+ \(\d\) range Stable 2 2 1`)
	reader.Close()

	f.wantOutput(groups("--reset-offsets --group billing --topic orders:0 --to-offset 6 --execute"), 0,
		`^billing orders 0 6`)
	f.wantOutput(groups("--describe --group billing"), 0, "has no active members", `^billing orders 0 6 10 4`)
	f.wantOutput(groups("--delete --group billing"), 0, "was successful")
	f.wantOutput(groups("--list"), 0, `\A\z`)
}

func TestTransactionalMessageCopierCopiesExactlyThroughItsAborts(t *testing.T) {
	skipInSmoke(t)
	f := start(t, replicated())
	f.createTopic("source", 1)
	var records []*kgo.Record
	for i := range 200 {
		records = append(records, &kgo.Record{Topic: "source", Value: fmt.Append(nil, i)})
	}
	f.produce(records)
	for _, mode := range [][]string{{"assigned"}, {"subscribed", "--group-mode", "--use-group-metadata"}} {
		target := mode[0]
		f.createTopic(target, 1)
		f.run(f.java("org.apache.kafka.tools.TransactionalMessageCopier", append([]string{
			"--broker-list", f.bootstrap(), "--input-topic", "source", "--input-partition", "0",
			"--output-topic", target, "--consumer-group", target, "--transactional-id", target,
			"--transaction-size", "10", "--enable-random-aborts",
		}, mode[1:]...)...))
		f.eventually(func() error { // A commit is answered before its markers are written.
			got := f.readCommitted(target)[0]
			if !slices.EqualFunc(got, records, func(a, b *kgo.Record) bool { return slices.Equal(a.Value, b.Value) }) {
				return fmt.Errorf("the %d records of %s are no exact copy", len(got), target)
			}
			return nil
		})
	}
}

func TestDumpLogSegmentsDecodesTransactionsAndTheConsumerProtocol(t *testing.T) {
	skipInSmoke(t)
	f := start(t, combined())
	f.fillOrders()
	f.createTopic("copies", 1)
	f.joinByConsumerProtocol(kgo.ConsumeTopics("ord.*"), kgo.ConsumeRegex()).Close()
	f.must(f.openTransaction("aborter", "copies").EndTransaction(f.ctx, kgo.TryAbort))
	f.wantOffsets(f.admin.ListCommittedOffsets, "copies", 2)
	f.run(f.java("org.apache.kafka.tools.TransactionalMessageCopier", "--broker-list", f.bootstrap(),
		"--input-topic", "orders", "--input-partition", "0", "--output-topic", "copies",
		"--consumer-group", "copiers", "--transactional-id", "copier"))
	f.eventually(func() error {
		ids, err := f.admin.DescribeTransactions(f.ctx, "aborter", "copier")
		if err == nil && (ids["aborter"].State != "CompleteAbort" || ids["copier"].State != "CompleteCommit") {
			err = fmt.Errorf("the transactions are %+v", ids)
		}
		return err
	})
	f.must(f.Stop(f.ctx))
	files := func(pattern string) []string { return f.files(filepath.Join(f.Nodes[0].DataDirs[0], pattern), 1) }

	output := f.dumpSound("--deep-iteration",
		slices.Concat(files("copies-0/*.log"), files("copies-0/*.txnindex"), files("copies-0/*.snapshot"))...)
	f.wantCount(output, `^\| offset: 1 .* endTxnMarker: ABORT coordinatorEpoch: 0`, 1, 1)
	f.wantCount(output, `^\| offset: 12 .* endTxnMarker: COMMIT coordinatorEpoch: 0`, 1, 1)
	f.wantCount(output, `^version: 0 producerId: \d+ firstOffset: 0 lastOffset: 1 lastStableOffset: 2`, 1, 1)

	output = f.dumpSound("--transaction-log-decoder", files("__transaction_state-*/*.log")...)
	for id, statuses := range map[string][]string{
		"aborter": {"Empty", "Ongoing", "PrepareAbort", "CompleteAbort"}, "copier": {"PrepareCommit", "CompleteCommit"},
	} {
		for _, status := range statuses {
			f.wantCount(output, fmt.Sprintf(`"transactionalId":"%s".*"transactionStatus":"%s"`, id, status), 1, 1)
		}
	}
	f.wantCount(output, `"PrepareAbort","transactionPartitions":\[\{"topic":"copies","partitionIds":\[0\]`, 1, 1)
	f.wantCount(output, `(?i)error|unknown`, 0, 0)

	output = f.dumpSound("--offsets-decoder", files("__consumer_offsets-*/*.log")...)
	for keyType, value := range map[int]string{
		3: `"epoch":2`, 5: `"clientId":"reader".*"subscribedTopicRegex":"[^"]*ord`, 6: `"assignmentEpoch":2`,
		7: `"partitions":\[0,1\]`, 8: `"assignedPartitions":.*"partitions":\[0,1\]`, 16: `"topics":\["orders"\]`,
	} {
		f.wantCount(output, fmt.Sprintf(`key: \{"type":"%d","data":\{"groupId":"billing".* payload: .*%s`, keyType, value),
			1, 3)
	}
	f.wantCount(output, `"group":"copiers".* payload: .*"offset":10,`, 1, 1)
	f.wantCount(output, `endTxnMarker: COMMIT`, 1, 1)
	f.wantCount(output, `(?i)error|unknown`, 0, 0)
}
