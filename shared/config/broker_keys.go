package config

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	maxInt    = "2147483647"
	maxLong   = "9223372036854775807"
	maxDouble = "1.7976931348623157E308"
)

// brokerKeys holds every key of Apache Kafka 4.4's brokers and controllers, and Klamm's own.
var brokerKeys = func() table {
	t := table{}.with(refused, refusedBrokerKeys).with(inert, inertBrokerKeys)
	for _, s := range honouredBrokerKeys {
		t.with(honoured, s.rows)
	}
	return t.dynamic(clusterWide, "min.insync.replicas", "unclean.leader.election.enable").dynamic(anyBroker,
		"compression.type", "message.max.bytes",
		"log.message.timestamp.type", "log.message.timestamp.before.max.ms", "log.message.timestamp.after.max.ms",
		"log.segment.bytes", "log.roll.ms", "log.roll.jitter.ms",
		"log.index.interval.bytes", "log.index.size.max.bytes", "log.flush.interval.messages", "log.flush.interval.ms",
		"log.cleanup.policy", "log.retention.ms", "log.retention.bytes",
		"log.cleaner.delete.retention.ms", "log.cleaner.min.cleanable.ratio",
		"log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms",
		"log.cleaner.backoff.ms", "log.cleaner.dedupe.buffer.size", "log.cleaner.io.max.bytes.per.second",
		"leader.replication.throttled.rate", "follower.replication.throttled.rate",
		keyMaxConnections, keyPerIP, keyPerIPOverrides,
	)
}()

const rackSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"

var replicationFactor = whole(kmsg.ConfigTypeShort, 1, math.MaxInt16)

// section is a heading of the documentation and the keys under it.
type section struct {
	title string
	rows  []row
}

var honouredBrokerKeys = []section{
	{"Node", []row{
		{"node.id", intFrom(0), null,
			"This node's id, unique among brokers and controllers. Only a sole voter may leave it unset."},
		{"broker.id", intFrom(-1), "-1", "Another name for node.id."},
		{"process.roles", listOf("a list of broker and controller", `broker|controller`), null,
			"What this node runs. Unset: both, or only a broker if the voters do not include this node."},
		{"controller.quorum.voters", anyList, null,
			"The controllers, as id@host:port, the same on every node. Unset: this node alone."},
		{"broker.rack", anyString, null, "A partition's replicas are spread over different racks."},
	}},
	{"Monitoring", monitoringKeys},
	{"Listeners", []row{
		{"listeners", anyList, null,
			"Addresses to bind, as NAME://host:port. Unset: 127.0.0.1, port 9092 for a broker and 9093 " +
				"for a controller."},
		{"advertised.listeners", anyList, null,
			"The address that clients of each listener are told to use. Unset: the one that is bound."},
		{"listener.security.protocol.map", anyString,
			"PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
			"Each listener's protocol, as NAME:PROTOCOL: PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL."},
		{"controller.listener.names", listOf("a list of listener names", listenerName), "CONTROLLER",
			"The listeners that controllers serve. Other nodes connect to the first."},
		{"inter.broker.listener.name", anyString, null,
			"The listener that followers fetch from. Unset: PLAINTEXT, or the broker's only listener."},
	}},
	{"Authorization", authorizationKeys},
	{"TLS", tlsKeys},
	{"SASL", saslKeys},
	{"Connections", []row{
		{"socket.send.buffer.bytes", intFrom(-1), "102400",
			"Send buffer of each socket. -1 leaves it to the operating system."},
		{"socket.receive.buffer.bytes", intFrom(-1), "102400",
			"Receive buffer of each socket. -1 leaves it to the operating system."},
		{"socket.request.max.bytes", intFrom(1), "104857600", "A larger request closes its connection."},
		{"queued.max.request.bytes", anyLong, "-1",
			"Memory for requests in progress; reading pauses when it is used up. -1: a quarter of the " +
				"memory limit, up to 256 MiB. One request at a time may exceed it."},
		{"connections.max.idle.ms", anyLong, "600000",
			"A connection that is idle for this long is closed. -1: never."},
		{keyMaxConnections, intFrom(1), maxInt,
			"The most connections that are open at once. With the prefix listener.name.NAME., to one listener."},
		{keyPerIP, intFrom(0), maxInt, "The most connections from one address."},
		{keyPerIPOverrides, connectionOverrides, "", "Other limits than that for some addresses or host names."},
		{"quota.window.num", intFrom(1), "11",
			"A client that has been quiet may spend its quota for one window fewer than this at once."},
		{"quota.window.size.seconds", intFrom(1), "1", "The length of those windows."},
		{"fetch.max.bytes", intFrom(1024), "57671680",
			"The most record bytes in a fetch response, apart from a first batch that is larger."},
		{"max.incremental.fetch.session.cache.slots", intFrom(0), "1000",
			"The most fetch sessions that are kept."},
		{"max.request.partition.size.limit", intFrom(1), "2000",
			"The most partitions in one reply to DescribeTopicPartitions."},
	}},
	{"Topics", []row{
		{"auto.create.topics.enable", boolean, "true", "Create a topic when a client first asks for it."},
		{"delete.topic.enable", boolean, "true", "Allow topics to be deleted."},
		{"num.partitions", intFrom(1), "1", "Partitions of a topic that is created without a count."},
		{"default.replication.factor", intIn(1, math.MaxInt16), "1",
			"Replicas of a topic that is created without a count."},
		{"message.max.bytes", intFrom(0), "1048588", "The largest record batch, after compression."},
		{"compression.type", codecName, "producer",
			"The codec of stored batches. With producer they stay as they were sent."},
		{"log.message.timestamp.type", timestampType, "CreateTime",
			"Whether records keep the producer's timestamp or get the broker's."},
		{"log.message.timestamp.before.max.ms", longFrom(0), maxLong,
			"A record that is further behind the broker's clock is refused."},
		{"log.message.timestamp.after.max.ms", longFrom(0), "3600000",
			"A record that is further ahead of the broker's clock is refused."},
		{"producer.id.expiration.ms", intFrom(1), "86400000",
			"How long a partition remembers an idempotent producer that has stopped writing."},
		{"transaction.partition.verification.enable", boolean, "true",
			"Before a transaction's first batch, ask its coordinator whether the partition was added. " +
				"Without this an older client can leave a transaction open for ever."},
	}},
	{"Storage", []row{
		{"log.dirs", anyList, null, "Directories that partitions are spread over. Unset: log.dir."},
		{"log.dir", anyList, "./data", "Used when log.dirs is unset."},
		{"metadata.log.dir", anyString, null,
			"Where a controller keeps the cluster's metadata. Unset: the first of log.dirs."},
		{"metadata.log.max.record.bytes.between.snapshots", longFrom(1), "20971520",
			"A controller takes a snapshot after this many bytes of metadata records."},
		{"log.segment.bytes", intFrom(1 << 20), "1073741824", "A new segment starts at this size."},
		{"log.roll.ms", longFrom(1), null, "A new segment starts at this age. Unset: log.roll.hours."},
		{"log.roll.hours", intFrom(1), "168", "Used when log.roll.ms is unset."},
		{"log.roll.jitter.ms", longFrom(0), null,
			"Each segment's age is shortened by up to this much. Unset: log.roll.jitter.hours."},
		{"log.roll.jitter.hours", intFrom(0), "0", "Used when log.roll.jitter.ms is unset."},
		{"log.index.interval.bytes", intFrom(0), "4096", "Record bytes between two index entries."},
		{"log.index.size.max.bytes", intFrom(4), "10485760",
			"A new segment starts when an index reaches this size."},
		{"log.flush.interval.messages", longFrom(1), maxLong,
			"A partition is synced to disk after this many records."},
		{"log.flush.interval.ms", longFrom(0), null,
			"A partition is synced when it has held unsynced records for this long. " +
				"Unset: log.flush.scheduler.interval.ms."},
		{"log.flush.scheduler.interval.ms", longFrom(0), maxLong,
			"Used when log.flush.interval.ms is unset."},
		{"log.scrub.bytes.per.second", longFrom(0), "8388608",
			"How fast closed segments are read to find damage. 0: never. Klamm's own key."},
	}},
	{"Retention", []row{
		{"log.cleanup.policy", cleanupPolicy, "delete",
			"With delete, old segments are removed. With compact, the newest record of each key is kept."},
		{"log.retention.ms", anyLong.exceptZero(), null,
			"A segment is removed when its newest record is this old. Unset: log.retention.minutes."},
		{"log.retention.minutes", anyInt.exceptZero(), null,
			"Used when log.retention.ms is unset. Unset: log.retention.hours."},
		{"log.retention.hours", anyInt.exceptZero(), "168", "Used when the two above are unset."},
		{"log.retention.bytes", anyLong, "-1",
			"A partition's oldest segment is removed if this many bytes remain without it. -1: no limit."},
		{"log.retention.check.interval.ms", longFrom(1), "300000", "Time between checks for segments to remove."},
	}},
	{"Compaction", []row{
		{"log.cleaner.enable", boolean, "true", "With false, no topic is compacted on this broker."},
		{"log.cleaner.min.cleanable.ratio", ratio, "0.5",
			"A partition is compacted when this share of its bytes has not been yet."},
		{"log.cleaner.min.compaction.lag.ms", longFrom(0), "0", "A younger record is not compacted."},
		{"log.cleaner.max.compaction.lag.ms", longFrom(1), maxLong,
			"A partition is compacted, whatever the share, when a record has waited this long."},
		{"log.cleaner.delete.retention.ms", longFrom(0), "86400000",
			"How long a tombstone stays after it was first compacted."},
		{"log.cleaner.backoff.ms", longFrom(0), "15000", "The cleaner's pause when it finds nothing to do."},
		{"log.cleaner.dedupe.buffer.size", longFrom(1), "134217728",
			"Memory for the keys of one pass. Unset: at most a quarter of the memory limit."},
		{"log.cleaner.io.max.bytes.per.second", positive, maxDouble, "How fast the cleaner may read and write."},
	}},
	{"Replication", []row{
		{"min.insync.replicas", intFrom(1), "1",
			"With fewer in-sync replicas, writes with acks=all are refused and no record becomes visible."},
		{"unclean.leader.election.enable", boolean, "false",
			"Let a replica that may lack acknowledged records lead when no other is available."},
		{"auto.leader.rebalance.enable", boolean, "true",
			"Return leadership to a partition's first replica when it is back in sync."},
		{"controlled.shutdown.enable", boolean, "true", "Hand leadership over before stopping."},
		{"replica.lag.time.max.ms", longFrom(1), "30000",
			"A follower that has not caught up for this long is no longer in sync."},
		{"replica.fetch.max.bytes", intFrom(0), "1048576", "Bytes that a follower asks for per partition."},
		{"replica.fetch.response.max.bytes", intFrom(0), "10485760",
			"Bytes that a follower asks for per request."},
		{"replica.fetch.wait.max.ms", intFrom(0), "500", "How long a follower's fetch waits for records."},
		{"replica.fetch.backoff.ms", intFrom(0), "100",
			"A follower's pause after a failed fetch. Kafka's default is 1000."},
		{"leader.replication.throttled.rate", longFrom(0), maxLong,
			"Bytes per second that a broker sends from its throttled replicas to followers that are not in sync."},
		{"follower.replication.throttled.rate", longFrom(0), maxLong,
			"Bytes per second that a broker fetches for its throttled replicas while they are not in sync."},
		{"replica.selector.class", oneOf(rackSelector).orEmpty(), null,
			"When set, a consumer with client.rack reads from an in-sync replica in that rack."},
		{"broker.heartbeat.interval.ms", intFrom(1), "250",
			"Time between a broker's heartbeats. Kafka's default is 2000."},
		{"broker.session.timeout.ms", intFrom(1), "3000",
			"Controllers fence a broker that is silent for this long. Kafka's default is 9000."},
	}},
	{"Consumer groups", []row{
		{"offsets.topic.num.partitions", intFrom(1), "50",
			"Partitions of __consumer_offsets, when it is created."},
		{"offsets.topic.replication.factor", replicationFactor.orMinusOne(), "-1",
			"Replicas of __consumer_offsets. -1: one per broker, up to three. Kafka's default is 3."},
		{"offsets.topic.segment.bytes", intFrom(1 << 20), "104857600", "Segment size of __consumer_offsets."},
		{"offsets.commit.timeout.ms", intFrom(1), "5000", "How long an offset commit waits for replication."},
		{"offsets.retention.minutes", intFrom(1), "10080", "How long offsets that no member uses are kept."},
		{"offsets.retention.check.interval.ms", longFrom(1), "600000", "Time between checks for such offsets."},
		{"offset.metadata.max.bytes", intFrom(0), "4096", "The longest metadata of a committed offset."},
		{"group.initial.rebalance.delay.ms", intFrom(0), "3000",
			"How long an empty group waits for more members before its first rebalance."},
		{"group.min.session.timeout.ms", intFrom(0), "6000", "The shortest session a member may ask for."},
		{"group.max.session.timeout.ms", intFrom(0), "1800000", "The longest session a member may ask for."},
		{"group.max.size", intFrom(1), maxInt, "The most members of one classic group."},
	}},
	{"Groups of the consumer protocol", consumerProtocolKeys},
	{"Transactions", transactionKeys},
	{"Tracing", tracingKeys},
}

const (
	noPlugins = "Klamm runs no Java plug-ins, so the policy would not be applied; remove the key"
	noTiering = "Klamm has no tiered storage, so records exist only on the brokers' disks; remove the key"
)

var refusedBrokerKeys = []row{
	{"alter.config.policy.class.name", anyClass, null, noPlugins},
	{"config.providers", anyList, "",
		"Klamm does not resolve ${provider:...} references; pass such values as KAFKA_* variables"},
	{"cordoned.log.dirs", anyList, "",
		"Klamm would go on placing partitions in those directories; remove the key"},
	{"create.topic.policy.class.name", anyClass, null, noPlugins},
	{"remote.log.storage.system.enable", boolean, "false", noTiering},
	{"zookeeper.connect", anyString, null,
		"Klamm keeps its metadata in its own controllers; replace the key with process.roles, node.id, " +
			"controller.quorum.voters and controller.listener.names"},
}
