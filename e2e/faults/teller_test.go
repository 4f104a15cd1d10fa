package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/klamm-mq/klamm/e2e/internal/history"
)

const (
	tellerTimeout = 5 * time.Second
	// longestShift is how long a teller's client may live.
	longestShift = 8 * time.Second
)

// keepTelling runs one franz-go client after another under a teller's transactional id. Each is killed wherever it
// happens to be, with no abort. Some live on beside their successor, and some have none until they have timed out.
func (b *bank) keepTelling(teller int32) {
	rng := rand.New(rand.NewPCG(*seed, uint64(teller)))
	for b.telling.ctx.Err() == nil {
		ctx, kill := context.WithCancel(b.telling.ctx)
		own := rand.New(rand.NewPCG(rng.Uint64(), 0))
		b.telling.Go(func() {
			defer kill()
			// The history has the outcomes, and awaitTransfers notices a teller that never works.
			_ = b.tell(ctx, teller, own)
		})
		sleep(ctx, time.Duration(rng.Int64N(int64(longestShift))))
		switch rng.IntN(8) {
		case 0, 1:
			time.AfterFunc(time.Second, kill)
		case 2:
			kill()
			sleep(b.telling.ctx, tellerTimeout)
		default:
			kill()
		}
		b.locked(func() { b.restarts++ })
		sleep(b.telling.ctx, produceInterval)
	}
}

// tell makes transfers until the first error.
func (b *bank) tell(ctx context.Context, teller int32, rng *rand.Rand) error {
	options := append(b.clientOptions(ctx, tellerName(teller)),
		kgo.TransactionalID(tellerName(teller)), kgo.TransactionTimeout(tellerTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	if isClassic(teller) {
		options = append(options, kgo.MaxVersions(kversion.V3_7_0()))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()
	// Its predecessor is fenced before the offset is read, so that offset is final.
	if _, _, err := client.ProducerID(ctx); err != nil {
		return err
	}
	var order int64
	err = await(ctx, "the offset is stable", func() (err error) {
		order, err = b.cursor(teller)
		return err
	})
	for err == nil && sleep(ctx, produceInterval/2) {
		from, commit := rng.Int32N(accounts), rng.IntN(5) > 0
		t, settle := b.begin(teller, order, from, (from+1+rng.Int32N(accounts-1))%accounts)
		if err = b.transfer(ctx, client, t, commit, settle); commit {
			order++
		}
	}
	return err
}

func (b *bank) transfer(
	ctx context.Context, client *kgo.Client, t history.Transfer, commit bool, settle func(history.Outcome),
) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	postings := t.Postings()
	if err := client.ProduceSync(ctx, b.record(postings[0]), b.record(postings[1])).FirstErr(); err != nil {
		return err
	}
	id, epoch, err := client.ProducerID(ctx)
	if err != nil {
		return err
	}
	teller := t.ID.Producer
	if isClassic(teller) {
		resp, err := addOffsetsRequest(teller, id, epoch).RequestWith(ctx, client)
		if err != nil || resp.ErrorCode != 0 {
			return fmt.Errorf("adding offsets: %+v, %w", resp, err)
		}
	}
	resp, err := client.Request(ctx, b.cursorRequest(t, id, epoch))
	if err == nil {
		err = kerr.ErrorForCode(resp.(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode)
	}
	if err != nil {
		return err
	}
	if !commit {
		return client.EndTransaction(ctx, kgo.TryAbort)
	}
	settle(history.Unknown)
	if err := client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return err
	}
	settle(history.Acknowledged)
	if nextID, nextEpoch, err := client.ProducerID(ctx); err == nil &&
		(nextID == id && nextEpoch == epoch) != isClassic(teller) {
		b.load.complain(fmt.Errorf("teller %d uses the other protocol: epoch %d, then %d", teller, epoch, nextEpoch))
	}
	return nil
}

func addOffsetsRequest(teller int32, id int64, epoch int16) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{
		TransactionalID: tellerName(teller), Group: tellerName(teller), ProducerID: id, ProducerEpoch: epoch,
	}
}

func (b *bank) cursorRequest(t history.Transfer, id int64, epoch int16) *kmsg.TxnOffsetCommitRequest {
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.Group = tellerName(t.ID.Producer), tellerName(t.ID.Producer)
	req.ProducerID, req.ProducerEpoch = id, epoch
	req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{
		Topic: topic, TopicID: b.topicID,
		Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: t.Order + 1, LeaderEpoch: -1}},
	}}
	return req
}
