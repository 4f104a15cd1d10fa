package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/history"
)

const (
	producers       = 3
	consumers       = 2
	produceInterval = 40 * time.Millisecond
	// valueBytes makes segments roll, and so recovery points move, several times a minute.
	valueBytes    = 100
	maxComplaints = 100
)

func encode(value history.Value, sizeBytes int) []byte {
	text := fmt.Appendf(make([]byte, 0, sizeBytes), "%s:", value)
	return append(text, bytes.Repeat([]byte{'.'}, sizeBytes-len(text))...)
}

// decode turns anything that encode did not make into a value that nobody sent.
func decode(record *kgo.Record) history.Record {
	decoded := history.Record{Offset: record.Offset, Value: history.Value{Producer: -1}}
	if fields := bytes.Split(record.Value, []byte{':'}); len(fields) == 3 && len(bytes.Trim(fields[2], ".")) == 0 {
		producer, err1 := strconv.ParseInt(string(fields[0]), 10, 32)
		number, err2 := strconv.ParseInt(string(fields[1]), 10, 32)
		if err1 == nil && err2 == nil {
			decoded.Value = history.Value{Producer: int32(producer), Number: int32(number)}
		}
	}
	return decoded
}

// crew is goroutines that stop together.
type crew struct {
	sync.WaitGroup
	ctx    context.Context
	cancel context.CancelFunc
}

func newCrew(parent context.Context) *crew {
	c := new(crew)
	c.ctx, c.cancel = context.WithCancel(parent)
	return c
}

func (c *crew) stop() {
	c.cancel()
	c.Wait()
}

// load is the clients that run throughout a test: franz-go's producers, consumers and group, and one
// writer that never retries.
type load struct {
	*rig
	writing, reading *crew
	clients          []*kgo.Client
	writers          atomic.Int32 // they are numbered after the idempotent producers
	acknowledged     atomic.Int64
	// rebalancing is locked to keep the group's members from joining again.
	rebalancing sync.RWMutex

	mu sync.Mutex
	// complaints are the errors that reached the application of a producer or a plain consumer.
	complaints []error
}

func newLoad(r *rig) *load {
	return &load{rig: r, writing: newCrew(r.ctx), reading: newCrew(r.ctx)}
}

func (l *load) start(recordsPerSecond int) {
	for i := range consumers {
		name := fmt.Sprintf("consumer-%d", i)
		options := []kgo.Opt{kgo.ConsumeTopics(topic)}
		if i == 0 {
			options = append(options, kgo.DisableFetchSessions())
		}
		client := l.client(name, options...)
		l.recorder.With(func(h *history.History) { h.Readers = append(h.Readers, name) })
		l.reading.Go(func() { l.consume(client, name) })
	}
	if recordsPerSecond == 0 {
		return
	}
	for i := range producers {
		client := l.client(producerName(i), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.UnknownTopicRetries(-1),
			kgo.MaxBufferedRecords(100_000), kgo.StopProducerOnDataLossDetected())
		l.writing.Go(func() { l.produce(client, int32(i), float64(recordsPerSecond)/producers) })
	}
	l.writing.Go(l.writeBlindly)
	l.recorder.With(func(h *history.History) { h.Readers = append(h.Readers, group) })
	l.addMember()
	l.addMember()
}

func producerName(i int) string { return fmt.Sprintf("producer-%d", i) }

func (l *load) client(name string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, l.clientOptions(l.ctx, name)...)...)
	l.must(err)
	l.clients = append(l.clients, client)
	return client
}

func (r *rig) clientOptions(ctx context.Context, name string) []kgo.Opt {
	return append(r.ClientOptions(cluster.Admin),
		kgo.ClientID(name),
		kgo.SeedBrokers(r.Bootstrap()...),
		kgo.WithContext(ctx),
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.MetadataMaxAge(5*time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.RequestRetries(1000), // the default count would be spent in two seconds at that pace
		kgo.AlwaysRetryEOF(),     // a broker may die between accepting and answering
		kgo.FetchMaxWait(500*time.Millisecond),
		kgo.DisableClientMetrics(),
	)
}

func (l *load) close() {
	l.writing.stop()
	l.reading.stop()
	for _, client := range l.clients {
		client.CloseAllowingRebalance()
	}
}

// produce is idempotent, asks for acks=all and retries for ever, so every send should be acknowledged.
func (l *load) produce(client *kgo.Client, producer int32, recordsPerSecond float64) {
	value := history.Value{Producer: producer}
	for began := time.Now(); sleep(l.writing.ctx, produceInterval); {
		for ; float64(value.Number) < time.Since(began).Seconds()*recordsPerSecond; value.Number++ {
			record := &kgo.Record{
				Topic: topic, Partition: value.Number % l.partitions, Value: encode(value, valueBytes),
			}
			settle := l.recorder.Send(record.Partition, value)
			client.Produce(l.ctx, record, func(record *kgo.Record, err error) {
				if err != nil {
					l.complain(fmt.Errorf("a send to partition %d failed for good: %w", record.Partition, err))
					return
				}
				settle(history.Acknowledged, record.Offset)
				l.acknowledged.Add(1)
			})
		}
	}
	ctx, cancel := context.WithTimeout(l.ctx, patience)
	defer cancel()
	if err := client.Flush(ctx); err != nil {
		l.complain(fmt.Errorf("%d sends were never answered: %w", client.BufferedProduceRecords(), err))
	}
}

func (l *load) consume(client *kgo.Client, name string) {
	var runs []func(history.Record)
	for partition := range l.partitions {
		runs = append(runs, l.recorder.Run(name, partition))
	}
	for sleep(l.reading.ctx, produceInterval) {
		fetches := client.PollFetches(l.reading.ctx)
		fetches.EachError(func(_ string, partition int32, err error) {
			if !errors.Is(err, context.Canceled) {
				l.complain(fmt.Errorf("%s, partition %d: %w", name, partition, err))
			}
		})
		fetches.EachRecord(func(record *kgo.Record) { runs[record.Partition](decode(record)) })
	}
}

func (l *load) complain(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.complaints) < maxComplaints {
		l.complaints = append(l.complaints, err)
	}
}

func (l *load) takeComplaints() (complaints []error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	complaints, l.complaints = l.complaints, nil
	return complaints
}
