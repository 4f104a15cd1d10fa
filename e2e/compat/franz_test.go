package compat

import (
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// franzTests are the tests of franz-go's package kgo that talk to the brokers in KGO_SEEDS and must pass.
// Apart from those in franzLeftOut, the rest of that package never reaches a broker.
var franzTests = []string{
	"Test848RegexBrokerResolves",
	"TestAddRemovePartitions",
	"TestClient_Produce",
	"TestClient_ProduceLargeMessages",
	"TestConsumeMaxDecompressBatchBytes",
	"TestConsumeRegex",
	"TestConsumeTopicRetrieval",
	"TestConsumeTopicRetrieval_Many",
	"TestDirectPartitionPurge",
	"TestGroupETL",
	"TestGroupSimple",
	"TestHookPollStart",
	"TestIssue1034",
	"TestIssue325",
	"TestIssue337",
	"TestIssue434",
	"TestIssue523",
	"TestIssue648",
	"TestIssue769",
	"TestIssue810",
	"TestIssue831",
	"TestIssue865",
	"TestIssueFetchLargerThanBrokerMaxReadBytes",
	"TestIssueProduceSyncManualPartitionNegativeDoesNotPanic",
	"TestPauseIssue489",
	"TestPauseIssueOct2023",
	"TestPing",
	"TestPooling",
	"TestTxnEtl",
	"TestUnknownGroupOffsetFetchPinned",
}

// franzLeftOut gives what each of the other broker tests needs and this cluster lacks. They must skip themselves.
var franzLeftOut = map[string]string{
	"TestConsumeRegexShareSkipsInternal": "share groups",
	"TestShareGroup":                     "share groups",
	"TestShareGroupAckOnClose":           "share groups",
	"TestShareGroupETL":                  "share groups",
	"TestShareGroupOffsetsAdmin":         "share groups",
	"TestOAuthAuth":                      "a SASL listener",
	"TestSCRAMAuth":                      "a SASL listener",
	"TestSCRAMAuthBadCredentials":        "a SASL listener",

	"TestIssueProduceBrokerTooOldFailsRecords": "Produce advertised from 3, not from 0 as in Kafka 4",
}

var franzVerdict = regexp.MustCompile(`(?m)^ *--- (PASS|FAIL|SKIP): (\S+)`)

func TestFranzGoPassesItsOwnIntegrationTests(t *testing.T) { runFranzTests(t, "") }

// With chaos the clients break their own connections at random.
func TestFranzGoPassesThemWithChaos(t *testing.T) { runFranzTests(t, "1") }

func runFranzTests(t *testing.T, chaos string) {
	skipInSmoke(t)
	f := start(t, replicated())
	binary := filepath.Join(t.TempDir(), "kgo.test")
	f.run(exec.Command("go", "test", "-c", "-o", binary, "github.com/twmb/franz-go/pkg/kgo"))

	cmd := exec.Command(binary, "-test.v", "-test.parallel=4", "-test.timeout=6m",
		"-test.run=^("+strings.Join(slices.AppendSeq(slices.Clone(franzTests), maps.Keys(franzLeftOut)), "|")+")$")
	cmd.Env = []string{
		"KGO_SEEDS=" + f.bootstrap(), "KGO_TEST_RF=3", "KGO_TEST_RECORDS=5000", "KGO_LOG_LEVEL=none",
		"KGO_TEST_CHAOS=" + chaos,
	}
	stdout, stderr, status := f.attempt(cmd)
	if status != 0 {
		t.Errorf("exit status %d\n%s\n%s", status, stdout, stderr)
	}
	verdicts := map[string]string{}
	for _, match := range franzVerdict.FindAllStringSubmatch(stdout, -1) {
		verdicts[match[2]] = match[1]
	}
	for _, name := range slices.Sorted(maps.Keys(verdicts)) {
		t.Log(verdicts[name], name, franzLeftOut[name])
		if verdicts[name] == "SKIP" && franzLeftOut[name] == "" {
			t.Errorf("%s skipped itself, and no reason is listed", name)
		}
	}
	for _, name := range franzTests {
		if verdicts[name] != "PASS" {
			t.Errorf("%s: got the verdict %q, want PASS", name, verdicts[name])
		}
	}
}
