package cli

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client"
)

const (
	defaultBatchBytes  = 1<<20 + 12           // Kafka's message.max.bytes
	leastBatchBytes    = 512                  // the least that franz-go accepts
	mostBatchBytes     = 96 << 20             // leaves room in a request of Kafka's socket.request.max.bytes
	linger             = 5 * time.Millisecond // Java's default
	requestTimeout     = 10 * time.Second
	transactionTimeout = time.Minute // Java's default
)

// sending is what produce and perf produce share.
type sending struct {
	target      *target
	topic       string
	acks        choice[string]
	compression choice[kgo.CompressionCodec]

	transactionalID string
}

func (s *sending) addFlags(cmd *cobra.Command) {
	s.acks = choice[string]{"all", map[string]string{"0": "0", "1": "1", "all": "all", "-1": "all"}}
	s.compression = choice[kgo.CompressionCodec]{"none", map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}}
	s.acks.addTo(cmd, "acks", "", "who must have a record before it counts as written: 0, 1 or all")
	s.compression.addTo(cmd, "compression", "", "none, gzip, snappy, lz4 or zstd")
}

// withProducer calls send with a context that Ctrl-C cancels, and the size of the largest batch.
func (s *sending) withProducer(cmd *cobra.Command, send func(context.Context, *client.Producer, int) error) error {
	if s.transactionalID == "" && s.target.settings.TransactionalID != "" {
		return errors.New("transactional.id: this command has no transactions; remove the key")
	}
	ctx, stopTracing, err := startTracing(cmd.Context(), cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	defer stopTracing()
	var limitBytes int
	err = s.target.withAdmin(ctx, func(ctx context.Context, admin *kadm.Client) error {
		limitBytes = batchLimit(ctx, admin, s.topic)
		return nil
	})
	if err != nil {
		return err
	}
	producer, err := client.NewProducer(s.options(cmd, limitBytes)...)
	if err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	batchBytes, _ := producer.Franz().OptValue(kgo.ProducerBatchMaxBytes).(int32)
	if err := send(ctx, producer, int(batchBytes)); err != nil {
		stop() // Whatever is still queued has been given up.
		_ = producer.Close(ctx)
		return err
	}
	return producer.Close(ctx)
}

// options lets the --command-config beat the defaults, and flags beat both.
func (s *sending) options(cmd *cobra.Command, limitBytes int) []client.Option {
	timeout, file := time.Duration(s.target.timeout), s.target.settings
	franz := slices.Concat([]kgo.Opt{
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(int32(limitBytes)),
		kgo.ProducerLinger(linger),
		kgo.TransactionTimeout(transactionTimeout),
		kgo.RecordDeliveryTimeout(timeout),
		// The client looks at a record's time-out only between requests.
		kgo.ProduceRequestTimeout(min(timeout, requestTimeout)),
	}, file.Producer)
	properties := map[string]string{"acks": file.Acks}
	if cmd.Flags().Changed("acks") {
		properties["acks"] = s.acks.value()
	}
	if cmd.Flags().Changed("compression") {
		franz = append(franz, kgo.ProducerBatchCompression(s.compression.value()))
	}
	if cmd.Flags().Changed("timeout") {
		franz = append(franz, kgo.RecordDeliveryTimeout(timeout))
	}
	if s.transactionalID != "" {
		franz = append(franz, kgo.TransactionalID(s.transactionalID))
	}
	if file.Idempotence != nil {
		properties["enable.idempotence"] = strconv.FormatBool(*file.Idempotence)
	}
	if file.BufferBytes > 0 {
		properties["buffer.memory"] = strconv.Itoa(file.BufferBytes)
	}
	options := append(s.target.libraryOptions(franz...), client.WithProperties(properties))
	if file.RoundRobin {
		options = append(options, client.WithRoundRobin())
	}
	return options
}

// batchLimit returns the size of the largest batch that the topic accepts. The broker's limit applies to a
// topic that producing will create, and Kafka's default is assumed for a user who may read neither.
func batchLimit(ctx context.Context, admin *kadm.Client, topic string) int {
	configs, err := topicConfigs(ctx, admin, topic)
	if err != nil {
		configs = anyBrokerConfigs(ctx, admin)
	}
	for _, config := range configs {
		if config.Key == "max.message.bytes" || config.Key == "message.max.bytes" {
			if limit, err := strconv.Atoi(config.MaybeValue()); err == nil {
				return min(max(limit, leastBatchBytes), mostBatchBytes)
			}
		}
	}
	return defaultBatchBytes
}

func anyBrokerConfigs(ctx context.Context, admin *kadm.Client) []kadm.Config {
	brokers, err := admin.ListBrokers(ctx)
	if err != nil || len(brokers) == 0 {
		return nil
	}
	resources, err := admin.DescribeBrokerConfigs(ctx, brokers[0].NodeID)
	if err != nil || len(resources) == 0 {
		return nil
	}
	return resources[0].Configs
}
