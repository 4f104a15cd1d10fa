package differential

import (
	"maps"
	"slices"
)

const (
	anyCode    = `.*\.ErrorCode`
	concurrent = `CONCURRENT_TRANSACTIONS`
	marking    = `Prepare(Commit|Abort) under (classic|version 2)`
)

// The deliberate differences of transactions and the consumer protocol. They are part of the two tables in
// deliberate_test.go.
func init() {
	maps.Copy(unequalResults, map[string][]exception{
		"A transaction's markers are being written": {
			{
				`Add\w+ToTxn: ` + marking + `, (\w+ epochs? ago|a future epoch|another producer id)`, anyCode,
				concurrent, `PRODUCER_FENCED|INVALID_PRODUCER_(EPOCH|ID_MAPPING)`,
			},
			{
				`EndTxn: ` + marking + `, .*`, anyCode,
				concurrent, `0|INVALID_TXN_STATE|PRODUCER_FENCED|INVALID_PRODUCER_ID_MAPPING`,
			},
			{`EndTxn: Prepare\w+ under version 2, \w+, one epoch ago`, `\.Producer(ID|Epoch)`, `-1`, anything},
		},
		"A fenced producer asks for a new epoch during its successor's transaction": because(
			`DescribeTransactions: after Ongoing under .*, \w+ epochs? ago`, `.*\.State`, `"CompleteAbort"`, `"Ongoing"`,
			`.*\.(ProducerEpoch|Topics\[t\])`),
		"EndTxn 5 commits a transaction that has been aborted": {{
			`EndTxn: (CompleteAbort under version 2, commit, one epoch ago|abort, and then the opposite|timed out, commit)`,
			anyCode, `INVALID_TXN_STATE`, `PRODUCER_FENCED`,
		}},
		"EndTxn 5 comes from the epoch before a classic producer's": because(
			`EndTxn: Complete\w+ under classic, \w+, one epoch ago`, anyCode, `0|INVALID_TXN_STATE`, `PRODUCER_FENCED`,
			`\.Producer(ID|Epoch)`),
		"A transactional batch has no producer id, or is for `__transaction_state`": slices.Concat(
			because(`Produce: no producer id`, anyCode, `0`, `INVALID_PRODUCER_ID_MAPPING`, `.*\.(Base|LogStart)Offset`),
			[]exception{{
				`Produce: the transaction topic`, anyCode, `INVALID_TXN_STATE|TRANSACTION_ABORTABLE`,
				`INVALID_TOPIC_EXCEPTION`,
			}}),
		"A marker has no producer id or epoch, or an OffsetFetch has an epoch and no member": {
			{`WriteTxnMarkers: no (producer id|epoch)`, anyCode, failure, `INVALID_REQUEST`},
			{`OffsetFetch: .*, an epoch without a member`, anyCode, failure, `UNKNOWN_MEMBER_ID`},
		},
		"A limit ends a `read_committed` Fetch early": {
			{`Fetch: one committed batch .*`, inPartition + `\.AbortedTransactions\[\d+\]`, anything, absent},
			{`Fetch: one committed batch from 0`, inPartition + `\.AbortedTransactions is empty, not null`, absent, `true`},
		},
		"The largest timestamp lies beyond the last stable offset": because(
			`ListOffsets: an open transaction, committed only at -3`, inPartition+`\.Offset`, `-1`, `5`,
			inPartition+`\.(LeaderEpoch|Timestamp)`),
		"AddPartitionsToTxn or DescribeProducers names a partition twice, or a topic without any": {
			{`(AddPartitionsToTxn|DescribeProducers): a partition twice`, `.*\.Partitions\[0\]'`, anything, absent},
			{`(AddPartitionsToTxn|DescribeProducers): no partitions`, `.*\.Topics\[t\]`, anything, absent},
		},
		"A static member of the consumer protocol joins again under its own member id": because(
			`ConsumerGroupHeartbeat: a static member joins again`, anyCode, `UNRELEASED_INSTANCE_ID`, `0`, anything),
	})
	maps.Copy(otherDifferences, map[string][]exception{
		"A consumer group has just changed, or a member waits for partitions": {
			{`ConsumerGroupHeartbeat: .*`, `\.HeartbeatIntervalMillis`, `5000`, `250`},
		},
		"A classic group with members moves to the consumer protocol": {{
			`\w+: (converted|shared|a classic member's id|it has given all up|a static member changes its protocol|` +
				`a group that awaits its assignment).*`, `.*(Epoch|\.Generation)`, `2`, `3`,
		}},
		"A JoinGroup to a group of the consumer protocol names an unknown instance": {
			{`JoinGroup: an unknown member`, `\.MemberID`, `""`, `"nobody"`},
		},
	})
}
