package main

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	// Consumers get less than producers, so that there is always more for them to read.
	produceQuotaBytes = 10_000_000
	fetchQuotaBytes   = 5_000_000
	quotaValueBytes   = 1000
	// In quotaWarmUp the clients spend what a quiet client may bank.
	quotaWarmUp = 3 * time.Second
	quotaTime   = 15 * time.Second
)

var withinTenPercent = goal{text: "0.9 to 1.1", least: 0.9, most: 1.1}

// benchQuota has clients that would go as fast as they can produce and consume under a quota.
func benchQuota(ctx context.Context, o options, subject system) ([]*table, error) {
	d, err := subject.deploy(ctx, 1, 0)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	t := &table{title: fmt.Sprintf("Quotas of %d MB/s to produce and %d MB/s to fetch",
		produceQuotaBytes/1_000_000, fetchQuotaBytes/1_000_000)}
	for run := range min(o.runs, 2) {
		for _, clients := range []int{1, 4} {
			err := d.step(ctx, "quota", func(ctx context.Context) error {
				produced, fetched, err := d.runUnderQuota(ctx, fmt.Sprintf("quota-%d-%d", run, clients), clients)
				if err == nil {
					t.add(klamm,
						sample{fmt.Sprintf("Produced ÷ quota, clients sharing it: %d", clients),
							produced / produceQuotaBytes, withinTenPercent},
						sample{fmt.Sprintf("Consumed ÷ quota, clients sharing it: %d", clients),
							fetched / fetchQuotaBytes, withinTenPercent})
				}
				return err
			})
			if err != nil {
				return []*table{t}, err
			}
		}
	}
	return []*table{t}, nil
}

// runUnderQuota returns the bytes of values a second that were acknowledged, and that were read.
func (d *deployment) runUnderQuota(
	ctx context.Context, clientID string, clients int,
) (produced, fetched float64, err error) {
	topic, err := d.createTopic(ctx, []int32{0})
	if err == nil {
		err = d.setQuotas(ctx, clientID)
	}
	if err != nil {
		return 0, 0, err
	}
	var producedBytes, fetchedBytes atomic.Int64
	running, stop := context.WithCancel(ctx)
	defer stop()
	var load errgroup.Group
	for range clients {
		load.Go(func() error { return d.produceFlatOut(running, clientID, topic, &producedBytes) })
		load.Go(func() error { return d.consumeFlatOut(running, clientID, topic, &fetchedBytes) })
	}
	_ = sleep(ctx, quotaWarmUp) // an interrupt shows in the next
	began, producedBefore, fetchedBefore := time.Now(), producedBytes.Load(), fetchedBytes.Load()
	interrupted := sleep(ctx, quotaTime)
	seconds := time.Since(began).Seconds()
	produced = float64(producedBytes.Load()-producedBefore) / seconds
	fetched = float64(fetchedBytes.Load()-fetchedBefore) / seconds
	stop()
	if err := cmp.Or(load.Wait(), interrupted); err != nil {
		return 0, 0, err
	}
	return produced, fetched, d.deleteTopic(ctx, topic)
}

func (d *deployment) setQuotas(ctx context.Context, clientID string) error {
	client, err := d.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	results, err := kadm.NewClient(client).AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &clientID}},
		Ops: []kadm.AlterClientQuotaOp{
			{Key: "producer_byte_rate", Value: produceQuotaBytes}, {Key: "consumer_byte_rate", Value: fetchQuotaBytes},
		},
	}})
	if err != nil {
		return err
	}
	return results[0].Err
}

func (d *deployment) produceFlatOut(ctx context.Context, clientID, topic string, sizeBytes *atomic.Int64) error {
	client, err := d.newClient(kgo.ClientID(clientID), kgo.MaxBufferedRecords(5000), kgo.ProducerBatchMaxBytes(250_000))
	if err != nil {
		return err
	}
	defer client.Close()
	sending, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for value := make([]byte, quotaValueBytes); sending.Err() == nil; {
		client.Produce(sending, &kgo.Record{Topic: topic, Value: value}, func(r *kgo.Record, err error) {
			if err != nil {
				fail(err)
				return
			}
			sizeBytes.Add(int64(len(r.Value)))
		})
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(sending)
}

func (d *deployment) consumeFlatOut(ctx context.Context, clientID, topic string, sizeBytes *atomic.Int64) error {
	client, err := d.newClient(kgo.ClientID(clientID), kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) { sizeBytes.Add(int64(len(r.Value))) })
	}
}
