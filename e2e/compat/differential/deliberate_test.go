package differential

const (
	anything    = `.*`
	inPartition = `\.Topics\[[^]]*\]\.Partitions\[[^]]*\]'*`
	config      = `\.(Resources|Topics)\[[^]]*\]'*\.Configs`
	failure     = `UNKNOWN_SERVER_ERROR`
	absent      = `absent`
)

// because matches all the differences of some steps. The first exception holds the cause, and fails the test when
// that is gone. The second holds the fields that follow from it.
func because(step, field, kafka, klamm, consequences string) []exception {
	return []exception{{step, field, kafka, klamm}, {step, consequences, anything, anything}}
}

// unequalResults may cover error codes, offsets and records. Its keys are the cases under "Different results" in
// docs/compatibility.md, which says what may be listed there.
var unequalResults = map[string][]exception{
	"A batch cannot be read": {
		{
			`Produce: (a length inside a header|an unknown codec|an endless varint, .*|damaged data, .*|` +
				`linked lz4 blocks|offset deltas that (jump|stall), gzip)`,
			inPartition + `\.ErrorCode`, failure, `CORRUPT_MESSAGE|INVALID_RECORD|UNSUPPORTED_COMPRESSION_TYPE`,
		},
		{`Produce: an unknown codec`, inPartition + `\.LogStartOffset`, `-1`, `0`},
	},
	"Offset deltas do not count up, or a compressed record has a wrong length": append(because(
		`Produce: `+corruptBatches, inPartition+`\.ErrorCode`, `0`, `INVALID_RECORD`, inPartition+`\.BaseOffset`),
		exception{
			`Fetch: ` + corruptBatches, inPartition + `\.(HighWatermark|LastStableOffset|RecordBatches)`,
			anything, `0|""`,
		},
		exception{`Produce: offset deltas that .*`, inPartition + `\.ErrorRecords\[\d\]`, absent, anything},
	),
	"A producer's batch claims a delete horizon": {
		{`Fetch: a delete horizon, .*`, inPartition + `\.RecordBatches\.Batches\[0\]\.Attributes`, `6[45]`, `[01]`},
	},
	"A Produce has null records, or an AlterConfigs names a resource twice": {
		{`Produce: null records`, ``, string(stuck), `.*ErrorCode:INVALID_RECORD.*`},
		{`AlterConfigs: a resource twice`, ``, string(stuck), `.*ErrorCode:INVALID_REQUEST.*`},
	},
	"An unknown isolation level, or a negative limit for a partition": append(because(
		`(Fetch|ListOffsets): an unknown isolation level`, `.*\.ErrorCode`, failure, `0`, `\.Topics.*`),
		because(`Fetch: a limit of -1 each`, `.*\.ErrorCode`, failure, `0`, `\.Topics.*`)...),
	"A topic is asked for by neither name nor id": append(because(
		`Metadata: neither name nor id`, `.*\.ErrorCode`, failure, `0|UNKNOWN_TOPIC_ID`, anything),
		because(`DescribeTopicPartitions: an empty name`, `.*\.ErrorCode`, failure, `INVALID_TOPIC_EXCEPTION`,
			anything)...),
	"An OffsetCommit is too large for one batch": {
		{`OffsetCommit: 1.2 MB`, inPartition + `\.ErrorCode`, failure, `INVALID_COMMIT_OFFSET_SIZE`},
	},
	"An unknown operation on a setting, or a value of 32 KiB": {
		{`IncrementalAlterConfigs: an unknown operation`, `.*\.ErrorCode`, failure, `INVALID_REQUEST`},
		{`IncrementalAlterConfigs: 32 KiB`, ``, string(closed), `.*ErrorCode:INVALID_CONFIG.*`},
	},
	"An unknown operation in an ACL": {
		{`\w+ACLs: an unknown operation`, ``, string(closed), `.*ErrorCode:SECURITY_DISABLED.*`},
	},

	"A batch decompresses to more than 128 MiB": because(
		`Produce: a batch that expands to 129 MiB`, `.*\.ErrorCode`, `0`, `MESSAGE_TOO_LARGE`,
		`.*\.(Base|LogStart)Offset`),
	"A zstd batch needs more than 8 MiB of history": because(
		`Produce: a zstd window of 32 MiB`, `.*\.ErrorCode`, `0`, `INVALID_RECORD`, `.*\.BaseOffset`),
	"A request repeats a name many times": {
		{`(DescribeGroups|OffsetFetch): a name 20 times`, `.*\]'{17,}`, anything, absent},
		{`DescribeConfigs: a name 20 times`, `.*\]'{4,}\.ErrorCode`, `0`, `INVALID_REQUEST`},
		{`DescribeConfigs: a name 20 times`, `.*\]'{4,}\.Configs\[.*`, anything, absent},
	},

	"A broker setting that cannot change at run time here": {{
		`IncrementalAlterConfigs: (num.io.threads|log.cleaner.threads|nonsense|retention.ms)=\d+ ` +
			`for (a broker|all brokers)|IncrementalAlterConfigs: unclean.leader.election.enable=true for a broker`,
		`.*\.ErrorCode`, `0`, `INVALID_REQUEST`,
	}},
	"Altering a logger, or the settings of a group or of client metrics": {
		{`\w*AlterConfigs: Kafka's (client metrics|group settings)`, `.*\.ErrorCode`, `0`, `INVALID_CONFIG`},
		{`IncrementalAlterConfigs: Kafka's loggers`, `.*\.ErrorCode`, `INVALID_CONFIG`, `INVALID_REQUEST`},
	},

	"The record with the largest timestamp has been deleted": because(
		`ListOffsets: before -1 at -3`, inPartition+`\.Offset`, `11`, `-1`, inPartition+`\.(LeaderEpoch|Timestamp)`),
}

// missingAPIs are the keys that only Kafka advertises.
const missingAPIs = `3[89]|4[01]|57|7[6-9]|8[013-9]|9[0-4]`

const corruptBatches = `(offset deltas that (jump|stall), uncompressed|a record longer than said, gzip)`

// otherDifferences never cover an error code, an offset or a record. Its keys are the cases under "Different details".
var otherDifferences = map[string][]exception{
	"The text beside an error code": {{anything, `.*\.ErrorMessage`, anything, anything}},
	"Some partitions or topics of a request are refused": {
		{`(Fetch|OffsetCommit): good beside bad.*`, `.*\.Partitions order`, anything, anything},
		{`TxnOffsetCommit: good beside bad`, `\.Topics order`, anything, anything},
		{`OffsetDelete: .*, not subscribed`, `.*\.Partitions order`, anything, anything},
		{`Fetch: a deleted topic|DescribeTopicPartitions: unknown and invalid`, `\.Topics order`, anything, anything},
	},
	"A Fetch's limit ends inside a batch": {
		{`Fetch: a limit of .*`, inPartition + `\.RecordBatches\.Rest`, anything, `0`},
	},
	"A Fetch names an unknown topic or partition": {
		{`Fetch: .*`, inPartition + `\.AbortedTransactions is empty, not null`, `true`, absent},
	},
	"A topic's `compression.type` differs from the producer's": {
		{`Fetch: recompressed to .*`, inPartition + `\.RecordBatches\.Batches\[\d+\]\.Compressed`, anything, anything},
	},
	"A batch is sent again to a topic with `CreateTime`": {
		{`Produce: a retry.*`, inPartition + `\.LogAppendTime`, `epoch\+\d+`, `-1`},
	},
	"A partition has no leader": {
		{`(Produce|Fetch): no leader.*`, inPartition + `\.CurrentLeader\.LeaderEpoch`, `1`, `-1`},
		{`DescribeTopicPartitions: .*`, `\.Topics\[offline\]\.Partitions\[0\]\.LastKnownELR`, `\[2\]`, `\[\]`},
	},
	"The replicas of a partition have been reordered": {{`Metadata: .*`, inPartition + `\.ISR`, `\[0 1\]`, `\[1 0\]`}},
	"A reassignment is replaced by one to the original replicas": {
		{`ListPartitionReassignments: step 6, .*`, `\.Topics\[t\]`, anything, absent},
		{`Metadata: step 6, .*`, inPartition + `\.(LeaderEpoch|Replicas|OfflineReplicas)`, anything, anything},
	},
	"A reassignment's target has too few replicas in sync": {
		{`AlterPartitionAssignments: the replicas after a move to too few that run`, ``, `2`, `3`},
	},
	"A topic grows while its first partition moves": {
		{`AlterPartitionAssignments: the replicas of a partition placed meanwhile`, ``, `3`, `2`},
	},
	"A request reassigns a partition twice": {
		{`Metadata: after a partition twice`, inPartition + `\.Replicas`, `\[1 0\]`, `\[0 1\]`},
	},
	"APIs and features": {
		{`ApiVersions: .*`, `\.ApiKeys\[(` + missingAPIs + `)\]`, anything, absent},
		{`ApiVersions: .*`, `\.\w+Features\[(share|streams|kraft)\.version\]`, anything, absent},
		{`ApiVersions: .*`, `\.SupportedFeatures\[[^]]*\]\.MinVersion`, anything, anything},
		{`ApiVersions: .*`, `\.SupportedFeatures\[(eligible.*|group|transaction)\.version\]`, absent, anything},
	},
	"`min.insync.replicas` has never been set": {
		{anything, config + `\[min.insync.replicas\]\.(Source|ConfigSynonyms.*)`, anything, anything},
		{`DescribeConfigs: the cluster's defaults`, config + `\[min.insync.replicas\]`, anything, absent},
	},
	"A broker's list of settings": {
		{`DescribeConfigs: every key of a broker`, config + `\[[^]]*\]`, absent, anything},
		{`DescribeConfigs: .*`, config + `\[leader.replication.throttled.rate\]`, absent, anything},
		{`DescribeConfigs: every key of a broker`, config + `\[[^]]*\]\.ReadOnly`, `false`, `true`},
	},
	"Defaults of a broker's settings": {
		{
			`DescribeConfigs: every key of a broker`,
			config + `\[(broker\.(id|heartbeat.interval.ms|session.timeout.ms)|log.dir|listeners|` +
				`listener.security.protocol.map|offsets.topic.replication.factor|replica.fetch.backoff.ms|` +
				`transaction.state.log.(min.isr|replication.factor))\]\.(Value|Source|ConfigSynonyms.*)`,
			anything, anything,
		},
		{`DescribeConfigs: every key of a broker`, config + `\[[^]]*\]\.Value`, `"org.apache.kafka.*`, `null`},
	},
	"Synonyms that are defaults": {
		{`DescribeConfigs: .*`, config + `\[[^]]*\]\.ConfigSynonyms\[[^]]*\]'*`, absent, `.* Source:5 .*`},
		{`DescribeConfigs: .*`, config + `\[[^]]*\]\.ConfigSynonyms\[[^]]*\]'*`, `.* Source:5 .*`, absent},
	},
	"A setting's documentation": {{`DescribeConfigs: with documentation`, `.*\.Documentation`, anything, anything}},
}
