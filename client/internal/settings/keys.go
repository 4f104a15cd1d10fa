package settings

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type setter func(s *Settings, text string) error

// keys are those that have an effect. The bounds are franz-go's, checked here so that an error names the key.
var keys = map[string]setter{
	"bootstrap.servers":                  (*Settings).SetBrokers,
	"client.id":                          option(common, verbatim, kgo.ClientID),
	"request.timeout.ms":                 option(common, millis(100, 900_000), kgo.RequestTimeoutOverhead),
	"default.api.timeout.ms":             option(common, millis(1, math.MaxInt32), kgo.RetryTimeout),
	"socket.connection.setup.timeout.ms": option(common, millis(1, math.MaxInt32), kgo.DialTimeout),
	"connections.max.idle.ms":            option(common, millis(100, 900_000), kgo.ConnIdleTimeout),
	"metadata.max.age.ms":                option(common, millis(250, 3_600_000), kgo.MetadataMaxAge),

	"acks": field(oneOf(map[string]string{"0": "0", "1": "1", "all": "all", "-1": "all"}),
		func(s *Settings, acks string) { s.Acks = acks }),
	"enable.idempotence": field(oneOf(map[string]bool{"true": true, "false": false}),
		func(s *Settings, on bool) { s.Idempotence = &on }),
	"partitioner.class": field(oneOf(map[string]bool{
		"org.apache.kafka.clients.producer.RoundRobinPartitioner":        true,
		"org.apache.kafka.clients.producer.internals.DefaultPartitioner": false,
	}), func(s *Settings, on bool) { s.RoundRobin = on }),
	"buffer.memory": field(number(1, math.MaxInt32), func(s *Settings, size int32) { s.BufferBytes = int(size) }),
	"compression.type": option(producer, oneOf(map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}), func(codec kgo.CompressionCodec) kgo.Opt { return kgo.ProducerBatchCompression(codec) }),
	"linger.ms":              option(producer, millis(0, 60_000), kgo.ProducerLinger),
	"delivery.timeout.ms":    option(producer, millis(1000, math.MaxInt32), kgo.RecordDeliveryTimeout),
	"max.request.size":       option(producer, number(512, 100<<20), kgo.ProducerBatchMaxBytes),
	"transactional.id":       field(verbatim, func(s *Settings, id string) { s.TransactionalID = id }),
	"transaction.timeout.ms": option(producer, millis(1, math.MaxInt32), kgo.TransactionTimeout),

	"client.rack":               option(fetch, verbatim, kgo.Rack),
	"fetch.min.bytes":           option(fetch, number(0, math.MaxInt32), kgo.FetchMinBytes),
	"fetch.max.bytes":           option(fetch, number(1, 100<<20), kgo.FetchMaxBytes),
	"fetch.max.wait.ms":         option(fetch, millis(10, math.MaxInt32), kgo.FetchMaxWait),
	"max.partition.fetch.bytes": option(fetch, number(1, math.MaxInt32), kgo.FetchMaxPartitionBytes),
	"isolation.level": option(fetch, oneOf(map[string]kgo.IsolationLevel{
		"read_uncommitted": kgo.ReadUncommitted(), "read_committed": kgo.ReadCommitted(),
	}), kgo.FetchIsolationLevel),

	"group.id": field(verbatim, func(s *Settings, id string) { s.GroupID = id }),
	"auto.offset.reset": field(oneOf(map[string]string{"earliest": "earliest", "latest": "latest", "none": "none"}),
		func(s *Settings, reset string) { s.OffsetReset = reset }),
	"group.protocol": field(oneOf(map[string]bool{"classic": false, "consumer": true}),
		func(s *Settings, on bool) { s.ConsumerProtocol = on }),
	"group.remote.assignor": field(oneOf(map[string]kgo.GroupBalancer{
		"uniform": kgo.CooperativeStickyBalancer(), "range": kgo.RangeBalancer(), // franz-go's names for them
	}), func(s *Settings, assignor kgo.GroupBalancer) { s.remoteAssignor = assignor }),
	"group.instance.id":       option(group, verbatim, kgo.InstanceID),
	"session.timeout.ms":      option(group, millis(100, math.MaxInt32), kgo.SessionTimeout),
	"heartbeat.interval.ms":   option(group, millis(1, math.MaxInt32), kgo.HeartbeatInterval),
	"max.poll.interval.ms":    option(group, millis(100, math.MaxInt32), kgo.RebalanceTimeout),
	"auto.commit.interval.ms": option(group, millis(100, math.MaxInt32), kgo.AutoCommitInterval),
	"partition.assignment.strategy": option(group, balancers,
		func(list []kgo.GroupBalancer) kgo.Opt { return kgo.Balancers(list...) }),
}

func common(s *Settings) *[]kgo.Opt   { return &s.Common }
func producer(s *Settings) *[]kgo.Opt { return &s.Producer }
func fetch(s *Settings) *[]kgo.Opt    { return &s.Fetch }
func group(s *Settings) *[]kgo.Opt    { return &s.Group }

func field[T any](parse func(string) (T, error), set func(*Settings, T)) setter {
	return func(s *Settings, text string) error {
		value, err := parse(text)
		if err == nil {
			set(s, value)
		}
		return err
	}
}

func option[T any, O kgo.Opt](list func(*Settings) *[]kgo.Opt, parse func(string) (T, error), with func(T) O) setter {
	return field(parse, func(s *Settings, value T) { *list(s) = append(*list(s), with(value)) })
}

func verbatim(text string) (string, error) { return text, nil }

func number(least, most int64) func(string) (int32, error) {
	return func(text string) (int32, error) {
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("expected a whole number from %d to %d", least, most)
		}
		return int32(n), nil
	}
}

func millis(least, most int64) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		n, err := number(least, most)(text)
		return time.Duration(n) * time.Millisecond, err
	}
}

func oneOf[T any](choices map[string]T) func(string) (T, error) {
	return func(text string) (none T, err error) {
		for name, value := range choices {
			if strings.EqualFold(name, text) {
				return value, nil
			}
		}
		return none, fmt.Errorf("expected one of %s", strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
}

func balancers(text string) (list []kgo.GroupBalancer, err error) {
	parse := oneOf(map[string]kgo.GroupBalancer{
		"RangeAssignor": kgo.RangeBalancer(), "RoundRobinAssignor": kgo.RoundRobinBalancer(),
		"StickyAssignor": kgo.StickyBalancer(), "CooperativeStickyAssignor": kgo.CooperativeStickyBalancer(),
	})
	for class := range strings.SplitSeq(text, ",") {
		balancer, err := parse(strings.TrimPrefix(strings.TrimSpace(class), "org.apache.kafka.clients.consumer."))
		if err != nil {
			return nil, err
		}
		list = append(list, balancer)
	}
	return list, nil
}
