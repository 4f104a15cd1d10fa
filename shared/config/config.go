// Package config turns a node's settings, under Apache Kafka's names, into validated and typed values.
//
// One table (broker_keys.go, inert_keys.go, topic_keys.go) gives every key its type, bounds, default and
// support, and drives parsing, DescribeConfigs and docs/configuration.md. A Config is immutable, so any
// goroutine may use it. Nothing here opens a port or a data directory.
//
// The package is not for use outside Klamm.
package config

import (
	"log/slog"
	"maps"
	"math"
	"time"

	"github.com/klamm-mq/klamm/shared/metadata"
)

// Never is the value of a duration setting too long for time.Duration, such as the default of flush.ms.
const Never time.Duration = math.MaxInt64

// Voter is a member of the controller quorum.
type Voter struct {
	ID int32
	// Addr is the host:port to dial. Port 0 occurs only for a node that is its own sole voter, and means the
	// port that its first controller listener is bound to.
	Addr string
}

// Listener is an address to serve.
type Listener struct {
	Name           string // In upper case.
	Addr           string // The host:port to bind.
	AdvertisedHost string // Never empty and never a wildcard. An IPv6 address has no brackets.
	AdvertisedPort int32  // 0 means the port that was bound.
	TLS            *TLS   // Nil for plain text.
	SASL           *SASL  // Nil without SASL.
}

// Config is a node's validated settings. Broker-wide defaults of topic settings are read through Topic.
type Config struct {
	NodeID                 int32
	IsBroker, IsController bool
	Rack                   string
	Voters                 []Voter // Sorted by id.

	BrokerListeners          []Listener
	ControllerListeners      []Listener // In the order of controller.listener.names; voters dial the first.
	InterBrokerListener      string
	ToBrokers, ToControllers Dial

	LogDirs     []string // Absolute and clean, like MetadataDir, so equal paths are equal strings.
	MetadataDir string

	SocketSendBufferBytes    int // Not above 0: leave it to the operating system.
	SocketReceiveBufferBytes int // Likewise.
	SocketRequestMaxBytes    int
	QueuedMaxRequestBytes    int64         // One request at a time may exceed it.
	ConnectionsMaxIdle       time.Duration // 0: no limit.
	MaxConnections           int
	MaxConnectionsPerIP      int
	MaxConnectionsOverrides  string // As written; see BrokerConnections.
	QuotaWindows             int
	QuotaWindow              time.Duration

	MessageMaxBytes          int
	NumPartitions            int32
	DefaultReplicationFactor int16
	AutoCreateTopics         bool
	DeleteTopicEnable        bool
	MinInsyncReplicas        int32
	UncleanLeaderElection    bool
	AutoLeaderRebalance      bool
	ControlledShutdown       bool

	ReplicaLagTimeMax            time.Duration
	ReplicaFetchMaxBytes         int
	ReplicaFetchResponseMaxBytes int
	ReplicaFetchWaitMax          time.Duration
	ReplicaFetchBackoff          time.Duration
	FetchMaxBytes                int
	FetchSessionCacheSlots       int
	DescribePartitionsLimit      int32
	FetchFromRack                bool // A consumer is sent to an in-sync replica in its own rack.
	VerifyTransactionPartitions  bool

	LeaderThrottleBytesPerSecond   int64 // math.MaxInt64 unless set.
	FollowerThrottleBytesPerSecond int64 // Likewise.

	RetentionCheckInterval time.Duration
	CleanerEnable          bool
	CleanerBackoff         time.Duration
	CleanerBufferBytes     int64   // For the map of keys.
	CleanerBytesPerSecond  float64 // At least 1, and math.MaxFloat64 unless set.

	BrokerHeartbeatInterval time.Duration
	BrokerSessionTimeout    time.Duration
	MetadataSnapshotBytes   int64

	ProducerIDExpiration time.Duration
	ScrubBytesPerSecond  int64 // 0: no scrubbing.

	OffsetsTopicPartitions        int32
	OffsetsTopicReplicationFactor int16 // -1: as many as there are brokers, up to three.
	OffsetsTopicSegmentBytes      int64
	OffsetsCommitTimeout          time.Duration
	OffsetsRetention              time.Duration
	OffsetsRetentionCheckInterval time.Duration
	OffsetMetadataMaxBytes        int
	GroupInitialRebalanceDelay    time.Duration
	GroupMinSessionTimeout        time.Duration
	GroupMaxSessionTimeout        time.Duration
	GroupMaxSize                  int
	ConsumerProtocol              ConsumerProtocol

	AdminAddr  string // The host:port of the HTTP endpoint, or "".
	AdminPprof bool
	LogJSON    bool

	LogLevel         slog.Level
	MemoryLimitBytes int64 // The process's soft limit, or math.MaxInt64.

	Tracing      Tracing
	Transactions Transactions

	Authorization     Authorization
	InitialScramUsers []metadata.ScramUser // Only on a controller.

	values values
}

// FromMap validates settings and fills in the defaults. Its error lists every mistake.
func FromMap(settings map[string]string) (*Config, error) {
	return newBuilder(settings, nil).build()
}

func (b *builder) build() (*Config, error) {
	c := &Config{values: b.values}
	b.resolveNode(c)
	b.resolveMonitoring(c)
	b.resolveDirs(c)
	b.resolveMemory(c)
	b.resolveTracing(c)
	b.resolveAuthorization(c)
	c.read()
	b.checkRelations()
	b.checkConnectionLimits()
	if err := b.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// IsSet reports whether the operator gave the key a value when starting the node.
func (c *Config) IsSet(key string) bool { return c.values.isSet(key) }

// Settings returns a copy of what the node was started with, for FromMap.
func (c *Config) Settings() map[string]string { return maps.Clone(c.values.explicit) }

// read fills in the fields that each come from one key.
func (c *Config) read() {
	c.readNetwork()
	c.readReplication()
	c.readCleaning()
	c.readGroups()
	c.readTransactions()
}

func (c *Config) readNetwork() {
	v := c.values
	c.SocketSendBufferBytes = v.get("socket.send.buffer.bytes").int()
	c.SocketReceiveBufferBytes = v.get("socket.receive.buffer.bytes").int()
	c.SocketRequestMaxBytes = v.get("socket.request.max.bytes").int()
	c.QueuedMaxRequestBytes = v.get("queued.max.request.bytes").int64()
	if c.QueuedMaxRequestBytes <= 0 {
		const ceilingBytes = 256 << 20
		c.QueuedMaxRequestBytes = min(c.MemoryLimitBytes/4, ceilingBytes)
	}
	c.ConnectionsMaxIdle = v.get("connections.max.idle.ms").milliseconds()
	c.MaxConnections = v.get("max.connections").int()
	c.MaxConnectionsPerIP = v.get("max.connections.per.ip").int()
	c.MaxConnectionsOverrides = string(v.get(keyPerIPOverrides))
	c.QuotaWindows = v.get("quota.window.num").int()
	c.QuotaWindow = v.get("quota.window.size.seconds").duration(time.Second)
	c.FetchMaxBytes = v.get("fetch.max.bytes").int()
	c.FetchSessionCacheSlots = v.get("max.incremental.fetch.session.cache.slots").int()
	c.DescribePartitionsLimit = int32(v.get("max.request.partition.size.limit").int())
	c.LogLevel = logLevels[string(v.get("logging.level"))]
}

func (c *Config) readReplication() {
	v := c.values
	c.Rack = string(v.get("broker.rack"))
	c.MessageMaxBytes = v.get("message.max.bytes").int()
	c.NumPartitions = int32(v.get("num.partitions").int())
	c.DefaultReplicationFactor = int16(v.get("default.replication.factor").int())
	c.AutoCreateTopics = v.get("auto.create.topics.enable").bool()
	c.DeleteTopicEnable = v.get("delete.topic.enable").bool()
	c.MinInsyncReplicas = int32(v.get("min.insync.replicas").int())
	c.UncleanLeaderElection = v.get("unclean.leader.election.enable").bool()
	c.AutoLeaderRebalance = v.get("auto.leader.rebalance.enable").bool()
	c.ControlledShutdown = v.get("controlled.shutdown.enable").bool()
	c.ReplicaLagTimeMax = v.get("replica.lag.time.max.ms").milliseconds()
	c.ReplicaFetchMaxBytes = v.get("replica.fetch.max.bytes").int()
	c.ReplicaFetchResponseMaxBytes = v.get("replica.fetch.response.max.bytes").int()
	c.ReplicaFetchWaitMax = v.get("replica.fetch.wait.max.ms").milliseconds()
	c.ReplicaFetchBackoff = v.get("replica.fetch.backoff.ms").milliseconds()
	c.BrokerHeartbeatInterval = v.get("broker.heartbeat.interval.ms").milliseconds()
	c.BrokerSessionTimeout = v.get("broker.session.timeout.ms").milliseconds()
	c.MetadataSnapshotBytes = v.get("metadata.log.max.record.bytes.between.snapshots").int64()
	c.ProducerIDExpiration = v.get("producer.id.expiration.ms").milliseconds()
	c.VerifyTransactionPartitions = v.get("transaction.partition.verification.enable").bool()
	c.ScrubBytesPerSecond = v.get("log.scrub.bytes.per.second").int64()
	c.FetchFromRack = v.get("replica.selector.class") == rackSelector
	c.LeaderThrottleBytesPerSecond = v.get("leader.replication.throttled.rate").int64()
	c.FollowerThrottleBytesPerSecond = v.get("follower.replication.throttled.rate").int64()
}

func (c *Config) readCleaning() {
	v := c.values
	c.RetentionCheckInterval = v.get("log.retention.check.interval.ms").milliseconds()
	c.CleanerEnable = v.get("log.cleaner.enable").bool()
	c.CleanerBackoff = v.get("log.cleaner.backoff.ms").milliseconds()
	c.CleanerBufferBytes = v.get("log.cleaner.dedupe.buffer.size").int64()
	c.CleanerBytesPerSecond = v.get("log.cleaner.io.max.bytes.per.second").float64()
}

func (c *Config) readGroups() {
	v := c.values
	c.OffsetsTopicPartitions = int32(v.get("offsets.topic.num.partitions").int())
	c.OffsetsTopicReplicationFactor = int16(v.get("offsets.topic.replication.factor").int())
	c.OffsetsTopicSegmentBytes = v.get("offsets.topic.segment.bytes").int64()
	c.OffsetsCommitTimeout = v.get("offsets.commit.timeout.ms").milliseconds()
	c.OffsetsRetention = v.get("offsets.retention.minutes").duration(time.Minute)
	c.OffsetsRetentionCheckInterval = v.get("offsets.retention.check.interval.ms").milliseconds()
	c.OffsetMetadataMaxBytes = v.get("offset.metadata.max.bytes").int()
	c.GroupInitialRebalanceDelay = v.get("group.initial.rebalance.delay.ms").milliseconds()
	c.GroupMinSessionTimeout = v.get("group.min.session.timeout.ms").milliseconds()
	c.GroupMaxSessionTimeout = v.get("group.max.session.timeout.ms").milliseconds()
	c.GroupMaxSize = v.get("group.max.size").int()
	c.ConsumerProtocol = readConsumerProtocol(v)
}

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
}
