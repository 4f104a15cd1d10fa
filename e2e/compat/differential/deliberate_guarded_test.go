package differential

import "maps"

// The deliberate differences that only the phase guarded shows. They are part of the two tables in deliberate_test.go.
var (
	guardedResults = map[string][]exception{
		"An ACL has `ANY` or `MATCH` in it": {
			{`CreateACLs: any \w+`, `\.Results\[\d\]\.ErrorCode`, failure, `0|INVALID_REQUEST`},
			{`DescribeACLs: any \w+`, `\.Resources\[good\]`, absent, anything},
		},
		"DescribeAcls filters by a number that is no operation": {
			{`DescribeACLs: the operation 99`, `\.ErrorCode`, `0`, `INVALID_REQUEST`},
		},
		"An ACL has a name of more than 1,024 bytes": {
			{`CreateACLs: a long name`, `\.Results\[1\]\.ErrorCode`, `0`, `INVALID_REQUEST`},
			{`DescribeACLs: a long name`, `\.Resources\[x+\]`, anything, absent},
		},
		"A SCRAM credential has no salt, or a salted password of the wrong length": because(
			`\w+SCRAMCredentials: (no salt|a short salted password)`, `.*\.ErrorCode`, `0`, `UNACCEPTABLE_CREDENTIAL`,
			`\.Results\[(no salt|a short salted password)\].*`),
		"A quota on something other than bytes, or by IP address": because(
			`\w+ClientQuotas: Kafka's \w+ rate`, `.*\.ErrorCode`, `0`, `INVALID_REQUEST`, `\.Entries\[.*`),
		"AlterClientQuotas names an entity twice": {
			{`AlterClientQuotas: an entity twice`, `\.Entries\[1\]`, absent, `.*ErrorCode:INVALID_REQUEST.*`},
			{`DescribeClientQuotas: an entity twice`, `\.Entries.*`, anything, anything},
		},
		"Another request comes in the middle of a SASL exchange": {
			{`\w+: (a request in between|a second handshake)`, ``, `.*ILLEGAL_SASL_STATE.*`, string(closed)},
		},
	}
	guardedDetails = map[string][]exception{
		"Some topics or groups of a request are denied": {
			{`(Create(Topics|Partitions)|DescribeTopicPartitions): .*, as \w+`, `\.Topics order`, anything, anything},
			{`(DescribeGroups|ConsumerGroupDescribe): .*, as \w+`, `\.Groups order`, anything, anything},
		},
	}
)

func init() {
	maps.Copy(unequalResults, guardedResults)
	maps.Copy(otherDifferences, guardedDetails)
}

func isGuardedRow(row string) bool { return guardedResults[row] != nil || guardedDetails[row] != nil }
