package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/klamm-mq/klamm/shared/batch"
)

func TestCLIProducesAllLinesOrNone(t *testing.T) {
	f := shared(t)
	k, topic, id := f.klamm(), f.createTopic(1), f.name()
	produce := []string{"produce", topic, "--key-separator", "=", "--transactional-id", id}
	k.start("a=failed\nb\n", produce...).wantExit(1, "line 2", "No record was committed")

	cmd := k.command(produce...)
	input, err := cmd.StdinPipe()
	f.must(err)
	interrupted := spawn(t, cmd)
	_, err = input.Write([]byte("a=interrupted\n"))
	f.must(err)
	k.want("failed\ninterrupted\n", "consume", topic, "--from-beginning", "--max-messages", "2")
	consumeCommitted := []string{"consume", topic, "--from-beginning", "--isolation-level", "read_committed"}
	k.want("", append(consumeCommitted, "--until-end")...)
	f.must(interrupted.Signal(os.Interrupt))
	interrupted.wantExit(130, "No record was committed")

	k.run("a=1\nb=2\n", produce...)
	k.want("1\n2\n", append(consumeCommitted, "--max-messages", "2")...)
	k.want("1\n2\n", append(consumeCommitted, "--until-end", "--group", f.name())...)
}

func TestCLIListsDescribesAndAbortsALiveTransaction(t *testing.T) {
	f := shared(t)
	k, topic, id := f.klamm(), f.createTopic(1), f.name()
	producer := f.beginTransaction(id, topic, "doomed")
	f.awaitText(id+" Ongoing", "transactions", "list", "--state", "ongoing")
	if strings.Contains(k.run("", "transactions", "list", "--state", "committed"), id) {
		t.Error("an open transaction is listed as committed")
	}
	wantTexts(t, squeezed(k.run("", "transactions", "describe", id)), "Time-out: 10m0s", "Partitions: "+topic+"-0\n")
	f.awaitText(id+"\n:4\n", "__complete", "transactions", "abort", id)
	k.start("", "transactions", "describe", f.name()).wantExit(1, "does not exist")

	k.want("No transaction hangs there.\n", "transactions", "abort", "--topic", topic, "--yes")
	k.start("", "transactions", "abort", "--topic", topic, "--partition", "0", "--start-offset", "0", "--yes").
		wantExit(1, "aborted by its id")
	k.start("n\n", "transactions", "abort", id).wantExit(1, "will be fenced", "--yes")
	k.run("y\n", "transactions", "abort", id)
	if err := producer.EndTransaction(f.ctx, kgo.TryCommit); err == nil {
		t.Error("the fenced producer committed")
	}
	wantNumbers(t, f.committedIn(topic), 0, 0)
	wantTexts(t, k.run("", "transactions", "abort", id), "no open transaction")
}

func TestCLIFindsAndAbortsAHangingTransaction(t *testing.T) {
	options := combined()
	options.Settings["transaction.partition.verification.enable"] = "false"
	f := own(t, options)
	k, topic := f.klamm(), f.createTopic(1)

	// Unverified, an old client's late batch opens a transaction that its coordinator has never heard of.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	late := f.client(kgo.TransactionalID("late"), kgo.MaxVersions(versions))
	id, epoch, err := late.ProducerID(f.ctx)
	f.must(err)
	builder := batch.Builder{Producer: &batch.Producer{ID: id, Epoch: epoch, Transactional: true}}
	builder.Append(time.Now().UnixMilli(), nil, []byte("hangs"))
	request := kmsg.NewPtrProduceRequest()
	request.TransactionID, request.Acks = new("late"), -1
	request.Topics = []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Finish()}}},
	}
	response, err := request.RequestWith(f.ctx, late.SeedBrokers()[0])
	f.must(err)
	f.must(kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
	alive := f.beginTransaction("alive", topic, "0")

	k.awaitFindings("transactions-hanging")
	var hanging []struct{ ProducerID, StartOffset int64 }
	if k.decode(&hanging, "transactions", "list", "--hanging"); len(hanging) != 1 || hanging[0].ProducerID != id {
		t.Fatalf("got %+v, want only producer %d", hanging, id)
	}
	k.run("", "transactions", "abort", "--topic", topic, "--dry-run")
	wantTexts(t, k.run("", "transactions", "abort", "--topic", topic, "--yes"), "Aborted 1 transaction.")
	k.awaitFindings()
	f.must(alive.EndTransaction(f.ctx, kgo.TryCommit))
	wantNumbers(t, f.committedIn(topic), 0, 1)
}

func TestCLIHandlesAGroupOfTheConsumerProtocol(t *testing.T) {
	f := shared(t)
	k, topic, group := f.klamm(), f.createTopic(1), f.name()
	f.produce(topic, 0, 5)
	consume := []string{"consume", topic, "--group", group, "--group-protocol", "consumer", "--from-beginning"}
	k.want("0\n1\n", append(consume, "--max-messages", "2")...)
	wantTexts(t, squeezed(k.run("", "groups", "describe", group)), "Protocol: consumer", topic+" 0 2 5 3 -\n")
	k.run("", "groups", "reset-offsets", group, "--shift-by", "2", "--yes")

	member := k.start("", consume...)
	member.awaitOutput("4\n")
	var described struct {
		Members, Partitions []struct{ Member, Protocol string }
	}
	k.decode(&described, "groups", "describe", group)
	m := described.Members
	if len(m) != 1 || m[0].Protocol != "consumer" || described.Partitions[0].Member != m[0].Member {
		t.Errorf("got %+v", described)
	}
	var listed []struct{ Group, Protocol string }
	k.decode(&listed, "groups", "list")
	if !slices.Contains(listed, struct{ Group, Protocol string }{group, "consumer"}) {
		t.Errorf("got %+v", listed)
	}
	k.start("", "groups", "reset-offsets", group, "--to-earliest", "--yes").wantExit(1, "has members")
	k.start("", "groups", "delete", group).wantExit(1, "has members")
	f.must(member.Signal(os.Interrupt))
	if member.wantExit(0); member.Output() != "4\n" {
		t.Errorf("the member printed %q", member.Output())
	}
	k.run("", "groups", "delete", group)
	k.start("", "groups", "describe", group).wantExit(1, "does not exist")
}
