package config

import (
	"log/slog"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// settingsOf reads "key=value key=value".
func settingsOf(text string) map[string]string {
	settings := map[string]string{}
	for _, pair := range strings.Fields(text) {
		name, v, _ := strings.Cut(pair, "=")
		settings[name] = v
	}
	return settings
}

func mustConfig(t *testing.T, text string) *Config {
	t.Helper()
	c, err := FromMap(settingsOf(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	checkRoundTrip(t, c)
	return c
}

func checkRoundTrip(t *testing.T, c *Config) {
	t.Helper()
	if again, err := FromMap(c.Settings()); err != nil || !reflect.DeepEqual(c, again) {
		t.Fatalf("FromMap(Settings()) = %+v, %v; want %+v", again, err, c)
	}
}

func wantEqual(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error = %v, want one that says %q", err, part)
		}
	}
}

func absolute(t *testing.T, path string) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, path)
}

func TestEveryHonouredKeyReachesItsOwnField(t *testing.T) {
	// Keys of the node's identity and addresses have their own tests.
	cases := []struct {
		setting, field string
		want           any
	}{
		{"broker.rack=a", "Rack", "a"},
		{"logging.level=DEBUG", "LogLevel", slog.LevelDebug},
		{"socket.send.buffer.bytes=-1", "SocketSendBufferBytes", -1},
		{"socket.receive.buffer.bytes=7", "SocketReceiveBufferBytes", 7},
		{"socket.request.max.bytes=7", "SocketRequestMaxBytes", 7},
		{"queued.max.request.bytes=5000000000", "QueuedMaxRequestBytes", int64(5000000000)},
		{"connections.max.idle.ms=7", "ConnectionsMaxIdle", 7 * time.Millisecond},
		{"connections.max.idle.ms=-1", "ConnectionsMaxIdle", time.Duration(0)},
		{"connections.max.idle.ms=" + maxLong, "ConnectionsMaxIdle", Never},
		{"max.connections.per.ip.overrides=::1:7", "MaxConnectionsOverrides", "::1:7"},
		{"quota.window.num=7", "QuotaWindows", 7},
		{"quota.window.size.seconds=7", "QuotaWindow", 7 * time.Second},
		{"max.connections=7", "MaxConnections", 7},
		{"max.connections.per.ip=7", "MaxConnectionsPerIP", 7},
		{"fetch.max.bytes=7000", "FetchMaxBytes", 7000},
		{"max.incremental.fetch.session.cache.slots=7", "FetchSessionCacheSlots", 7},
		{"max.request.partition.size.limit=7", "DescribePartitionsLimit", int32(7)},
		{"auto.create.topics.enable=False", "AutoCreateTopics", false},
		{"delete.topic.enable=false", "DeleteTopicEnable", false},
		{"num.partitions=010", "NumPartitions", int32(10)},
		{"default.replication.factor=7", "DefaultReplicationFactor", int16(7)},
		{"message.max.bytes=7", "MessageMaxBytes", 7},
		{"producer.id.expiration.ms=7", "ProducerIDExpiration", 7 * time.Millisecond},
		{"transaction.partition.verification.enable=false", "VerifyTransactionPartitions", false},
		{"metadata.log.dir=/m/", "MetadataDir", "/m"},
		{"metadata.log.max.record.bytes.between.snapshots=7", "MetadataSnapshotBytes", int64(7)},
		{"log.scrub.bytes.per.second=0", "ScrubBytesPerSecond", int64(0)},
		{"min.insync.replicas=7", "MinInsyncReplicas", int32(7)},
		{"unclean.leader.election.enable=true", "UncleanLeaderElection", true},
		{"auto.leader.rebalance.enable=false", "AutoLeaderRebalance", false},
		{"controlled.shutdown.enable=false", "ControlledShutdown", false},
		{"replica.lag.time.max.ms=7000", "ReplicaLagTimeMax", 7 * time.Second},
		{"replica.fetch.max.bytes=7", "ReplicaFetchMaxBytes", 7},
		{"replica.fetch.response.max.bytes=7", "ReplicaFetchResponseMaxBytes", 7},
		{"replica.fetch.wait.max.ms=7", "ReplicaFetchWaitMax", 7 * time.Millisecond},
		{"replica.fetch.backoff.ms=7", "ReplicaFetchBackoff", 7 * time.Millisecond},
		{"broker.heartbeat.interval.ms=7", "BrokerHeartbeatInterval", 7 * time.Millisecond},
		{"broker.session.timeout.ms=7000", "BrokerSessionTimeout", 7 * time.Second},
		{"offsets.topic.num.partitions=7", "OffsetsTopicPartitions", int32(7)},
		{"offsets.topic.replication.factor=7", "OffsetsTopicReplicationFactor", int16(7)},
		{"offsets.topic.segment.bytes=7000000", "OffsetsTopicSegmentBytes", int64(7000000)},
		{"offsets.commit.timeout.ms=7", "OffsetsCommitTimeout", 7 * time.Millisecond},
		{"offset.metadata.max.bytes=7", "OffsetMetadataMaxBytes", 7},
		{"group.initial.rebalance.delay.ms=0", "GroupInitialRebalanceDelay", time.Duration(0)},
		{"group.min.session.timeout.ms=7", "GroupMinSessionTimeout", 7 * time.Millisecond},
		{"group.max.session.timeout.ms=7000", "GroupMaxSessionTimeout", 7 * time.Second},
		{"offsets.retention.minutes=7", "OffsetsRetention", 7 * time.Minute},
		{"offsets.retention.minutes=" + maxInt, "OffsetsRetention", Never},
		{"offsets.retention.check.interval.ms=7", "OffsetsRetentionCheckInterval", 7 * time.Millisecond},
		{"log.retention.check.interval.ms=7", "RetentionCheckInterval", 7 * time.Millisecond},
		{"log.cleaner.enable=false", "CleanerEnable", false},
		{"log.cleaner.backoff.ms=7", "CleanerBackoff", 7 * time.Millisecond},
		{"log.cleaner.dedupe.buffer.size=7", "CleanerBufferBytes", int64(7)},
		{"log.cleaner.io.max.bytes.per.second=7.5e1", "CleanerBytesPerSecond", 75.0},
		{"leader.replication.throttled.rate=7", "LeaderThrottleBytesPerSecond", int64(7)},
		{"follower.replication.throttled.rate=7", "FollowerThrottleBytesPerSecond", int64(7)},
		{"replica.selector.class=" + rackSelector, "FetchFromRack", true},
		{"admin.http.listen=[::1]:7", "AdminAddr", "[::1]:7"},
		{"logging.format=JSON", "LogJSON", true},
		{"replica.selector.class=", "FetchFromRack", false},
		{"group.max.size=7", "GroupMaxSize", 7},
	}
	untested := maps.Clone(brokerKeys)
	for _, tc := range cases {
		got, want := mustConfig(t, tc.setting), mustConfig(t, "")
		reflect.ValueOf(want).Elem().FieldByName(tc.field).Set(reflect.ValueOf(tc.want))
		want.values = got.values
		wantEqual(t, tc.setting, got, want)
		name, _, _ := strings.Cut(tc.setting, "=")
		delete(untested, name)
	}
	for _, r := range tracingKeys {
		delete(untested, r.name)
	}
	for _, r := range transactionKeys {
		delete(untested, r.name)
	}
	for _, r := range slices.Concat(authorizationKeys, consumerProtocolKeys) {
		delete(untested, r.name)
	}
	for _, r := range slices.Concat(tlsKeys, saslKeys) {
		delete(untested, r.name)
	}
	for _, names := range inheritedKeys {
		maps.DeleteFunc(untested, func(name string, _ *key) bool { return slices.Contains(names, name) })
	}
	wantEqual(t, "keys left to other tests", keysWith(untested, honoured), []string{
		"admin.http.pprof.enable",
		keyAdvertised, "broker.id", keyControllerNames, keyVoters, keyInterBroker, keyProtocols, keyListeners,
		"log.dir", "log.dirs", "node.id", keyRoles,
	})
}

func TestEveryDefaultPassesItsOwnRule(t *testing.T) {
	for _, keys := range []table{brokerKeys, topicKeys} {
		for name, k := range keys {
			if got, err := k.check(k.fallback); k.fallback != null && (err != nil || got != k.fallback) {
				t.Errorf("%s: default %q checks as %q, %v", name, k.fallback, got, err)
			}
		}
	}
}

func TestNoBrokerKeyIsInTheTableTwice(t *testing.T) {
	rows := len(refusedBrokerKeys) + len(inertBrokerKeys)
	for _, s := range honouredBrokerKeys {
		rows += len(s.rows)
	}
	wantEqual(t, "keys", len(brokerKeys), rows)
}

func TestBadValuesAreRefusedWithTheirKey(t *testing.T) {
	for setting, want := range map[string]string{
		"num.partitions=0":                   `a whole number from 1 to 2147483647, not "0"`,
		"num.partitions=2147483648":          "num.partitions must be",
		"num.partitions=0x10":                "num.partitions must be",
		"num.partitions=":                    "num.partitions must be",
		"num.io.threads=many":                "num.io.threads must be",
		"default.replication.factor=40000":   "from 1 to 32767",
		"offsets.topic.replication.factor=0": "-1 or a whole number",
		"delete.topic.enable=yes":            "must be true or false",
		"log.segment.bytes=1024":             "from 1048576",
		"compression.type=none":              "producer, uncompressed, gzip, snappy, lz4 or zstd",
		"log.cleanup.policy=delete,drop":     "a list of delete and compact",
		"broker.rack=caf\xe9":                "not UTF-8",
		"log.dirs=/a\u200b":                  "invisible character",
		"log.retention.hours=0":              "-1 (for ever)",
		"replica.selector.class=a.Selector":  rackSelector,
		"log.dirs=":                          "log.dirs is empty",
		"log.dirs=/a,/b/../a/":               `names the directory "/a" twice`,
		"log.dirs=~/data":                    "are not expanded",
		`log.dir=/a,"/data"`:                 "are not expanded",
		`broker.rack="a"`:                    "quotes would be part of it",
		"metadata.log.dir=/a/${ID}":          "are not expanded",

		"log.cleaner.min.cleanable.ratio=NaN": "from 0 to 1",
		"replica.lag.time.max.ms=100":         "replica.fetch.wait.max.ms (500) must not exceed",
		"broker.heartbeat.interval.ms=4000":   "must not exceed broker.session.timeout.ms (3000)",
		"group.max.session.timeout.ms=5000":   "group.min.session.timeout.ms (6000) must not exceed",

		"authorizer.class.name=some.Authorizer":   "must be org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"create.topic.policy.class.name=a.Policy": "no Java plug-ins",
		"remote.log.storage.system.enable=TRUE":   "no tiered storage",
		"security.inter.broker.protocol=SSL":      "on listener PLAINTEXT, which uses PLAINTEXT",
		"zookeeper.connect=127.0.0.1:2181":        "process.roles, node.id, controller.quorum.voters",
	} {
		t.Run(setting, func(t *testing.T) {
			_, err := FromMap(settingsOf(setting))
			wantError(t, err, want)
			if err != nil && strings.Contains(err.Error(), "\n") {
				t.Errorf("one mistake gave several: %v", err)
			}
		})
	}
}

func TestRefusedKeysAcceptTheirDefaults(t *testing.T) {
	c := mustConfig(t, "authorizer.class.name= remote.log.storage.system.enable=False "+
		"security.inter.broker.protocol=PLAINTEXT")
	wantEqual(t, "IsSet", c.IsSet("authorizer.class.name"), true)
}

func TestNearMissesAreRefusedWithTheKeyMeant(t *testing.T) {
	for slip, meant := range map[string]string{
		"logs.dir":           "log.dirs",
		"log.dris":           "log.dirs",
		"log_dirs":           "log.dirs",
		"LOG.DIRS":           "log.dirs",
		"kafka_cfg_log_dirs": "log.dirs",
		"listener":           "listeners",
		"nodeid":             "node.id",
		"min.insync.replica": "min.insync.replicas",
		"flush.messages":     "log.flush.interval.messages",
		"max.message.bytes":  "message.max.bytes",
	} {
		_, err := FromMap(map[string]string{slip: "1"})
		wantError(t, err, `unknown key "`+slip+`"; did you mean "`+meant+`"?`)
	}
}

func TestIgnoredKeysAreLoggedOncePerKindWithoutValues(t *testing.T) {
	c := mustConfig(t, "num.io.threads=8 ssl.provider=secret listener.name.x.sasl.jaas.config=secret "+
		"vendor.licence=secret port=9092 log.retention.hours=1 num.partitions=2")
	lines := strings.Split(strings.TrimSpace(notices(c)), "\n")
	if len(lines) != 2 || strings.Contains(notices(c), "secret") {
		t.Fatalf("logged:\n%s", notices(c))
	}
	for i, want := range []string{
		`no effect in Klamm" keys=num.io.threads,ssl.provider,listener.name.x.sasl.jaas.config`,
		`are ignored" keys=port,vendor.licence`,
	} {
		if !strings.HasSuffix(lines[i], want) {
			t.Errorf("line %d = %s, want it to end in %s", i, lines[i], want)
		}
	}
	wantEqual(t, "notices of the defaults", notices(mustConfig(t, "")), "")
}

func notices(c *Config) string {
	var out strings.Builder
	c.LogNotices(slog.New(slog.NewTextHandler(&out, nil)))
	return out.String()
}

func TestLogDirsBeatsLogDirAndHoldsTheMetadata(t *testing.T) {
	for setting, want := range map[string][]string{
		"":                          {absolute(t, "data")},
		"log.dir=/a":                {"/a"},
		"log.dir=/a log.dirs=b/,/c": {absolute(t, "b"), "/c"},
	} {
		c := mustConfig(t, setting)
		wantEqual(t, setting+": LogDirs", c.LogDirs, want)
		wantEqual(t, setting+": MetadataDir", c.MetadataDir, want[0])
	}
}

func TestBudgetsFollowTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	for limit, want := range map[int64]int64{
		math.MaxInt64: 256 << 20, 512 << 20: 128 << 20, 200 << 20: 50 << 20,
	} {
		debug.SetMemoryLimit(limit)
		wantEqual(t, "QueuedMaxRequestBytes", mustConfig(t, "").QueuedMaxRequestBytes, want)
		wantEqual(t, "CleanerBufferBytes", mustConfig(t, "").CleanerBufferBytes, min(want, 128<<20))
	}
}

func TestConfigSharesNoMapWithItsCaller(t *testing.T) {
	settings := settingsOf("num.partitions=2")
	c, err := FromMap(settings)
	if err != nil {
		t.Fatal(err)
	}
	settings["broker.rack"], c.Settings()["broker.rack"] = "a", "a"
	wantEqual(t, "Settings", c.Settings(), settingsOf("num.partitions=2"))
}

func TestDescribeBrokerGivesSourcesAndHidesSecrets(t *testing.T) {
	entries := mustConfig(t, "num.partitions=4 ssl.key.password=secret vendor.licence=secret").DescribeBroker()
	wantEqual(t, "entries", len(entries), len(brokerKeys))
	static, fallback := kmsg.ConfigSourceStaticBrokerConfig, kmsg.ConfigSourceDefaultConfig
	wantEqual(t, "num.partitions", entryNamed(t, entries, "num.partitions"), Entry{
		Name: "num.partitions", Value: new("4"), Source: static, Type: kmsg.ConfigTypeInt,
		Synonyms: []Synonym{{"num.partitions", new("4"), static}, {"num.partitions", new("1"), fallback}},
		Help:     brokerKeys["num.partitions"].help, ReadOnly: true,
	})
	wantEqual(t, "ssl.key.password", entryNamed(t, entries, "ssl.key.password"), Entry{
		Name: "ssl.key.password", Source: static, Type: kmsg.ConfigTypePassword, Sensitive: true,
		Synonyms: []Synonym{{"ssl.key.password", nil, static}}, Help: brokerKeys["ssl.key.password"].help, ReadOnly: true,
	})
	wantEqual(t, "broker.rack", entryNamed(t, entries, "broker.rack").Value, (*string)(nil))
	wantEqual(t, "listeners", entryNamed(t, entries, "listeners").Value,
		new("PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093"))
}

func entryNamed(t *testing.T, entries []Entry, name string) Entry {
	t.Helper()
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name })
	if i < 0 {
		t.Fatalf("no entry for %s", name)
	}
	return entries[i]
}
