package cli

import (
	"maps"
	"strings"
	"testing"
)

// run runs a command line whose bootstrap address cannot be dialled.
func run(t *testing.T, args ...string) (status int, stdout, stderr string) {
	t.Setenv(bootstrapVariable, "PLAINTEXT://broker:9092")
	var out, errOut strings.Builder
	status = Run(t.Context(), args, strings.NewReader(""), &out, &errOut)
	return status, out.String(), errOut.String()
}

func TestAMistakenCommandLineIsAUsageErrorThatNamesTheMistake(t *testing.T) {
	for commandLine, want := range map[string]string{
		"topcs":                                                       "topics",
		"topics crate":                                                `"crate"`,
		"topics list extra":                                           `"extra"`,
		"topics create":                                               "name a topic",
		"topics create a b":                                           "expected one topic",
		"topics create a --topic b":                                   "expected one topic",
		"topics create --topic=":                                      "name a topic",
		"topics create a --partitions many":                           "--partitions",
		"topics create a --config retention":                          "key=value",
		"topics list --timeout 5":                                     "at least 1s",
		"produce a --acks 2":                                          "-1, 0, 1, all",
		"produce a --compression brotli":                              "gzip, lz4, none, snappy, zstd",
		"produce a --key k --key-separator :":                         "not both",
		"produce a --partition -2":                                    "count from 0",
		"consume a --max-messages -1":                                 "--max-messages",
		"consume a --form-beginning":                                  "--form-beginning",
		"cluster balanse":                                             `"balanse"`,
		"consume a --tail 1 --from-beginning":                         "tail",
		"consume a --tail 1 --group g":                                "reset-offsets",
		"consume a --from-time noon":                                  "90m",
		"topics delete-records a --all=false":                         "exactly one",
		"groups describe":                                             "name a group",
		"groups reset-offsets g --to-offset 1":                        "--topic",
		"cluster elect-leaders --topic=":                              "name a topic",
		"configs set --cluster a":                                     "KEY=VALUE",
		"configs describe":                                            "exactly one",
		"version -o yaml":                                             "json, table",
		"cluster balance 3":                                           `"3"`,
		"cluster balance --parallel 0":                                "1 to 500",
		"cluster balance --throttle 50":                               "at least 1KiB",
		"cluster balance --throttle 50M":                              "50MiB",
		"cluster balance --throttle nan":                              "50MiB",
		"cluster drain":                                               "name a broker",
		"cluster drain broker-3":                                      `"broker-3"`,
		"cluster unregister 1 2":                                      "expected one broker",
		"produce a --transactional-id t --acks 1":                     "--acks all",
		"consume a --isolation-level committed":                       "read_committed",
		"transactions abort":                                          "exactly one",
		"transactions abort t --topic a":                              "exactly one",
		"transactions abort --topic a --start-offset 1":               "--partition",
		"transactions list --state open":                              "ongoing",
		"users set ada hunter2":                                       "never an argument",
		"users set ada --iterations 1":                                "4096 to 16384",
		"quotas set producer_byte_rate=1MB":                           "for whom",
		"quotas set --user= producer_byte_rate=1MB":                   "--user is empty",
		"quotas set --user a producer_byte_rate=10":                   "at least 1KiB",
		"quotas set --user a request_percentage=NaN":                  "above 0",
		"acls add --principal ada":                                    "User:NAME",
		"acls add --principal User:a --topic t":                       "--operation",
		"acls add --principal User:a --group g --producer":            "no operation on --group",
		"acls add --principal User:a --topic t* --producer":           "--prefix",
		"acls add --principal User:a --group g --operation write":     "means nothing",
		"acls add --principal User:a --topic t --producer --host web": "IP address",
		"acls remove --operation read":                                "say which",
		"acls remove --principal User:a --topic=":                     "--topic is empty",
		"acls remove --principal User:a --operation=":                 "--operation is empty",
		"dev --brokers 0":                                             "--brokers 0",
		"dev --controllers 2":                                         "1, 3 or 5",
		"dev --port 65533":                                            "1 to 65532",
		"dev --data-dir=":                                             "name a folder",
	} {
		status, stdout, stderr := run(t, strings.Fields(commandLine)...)
		if status != statusUsage || stdout != "" || !strings.Contains(stderr, want) ||
			strings.Contains(stderr, "hunter2") {
			t.Errorf("klamm %s: got status %d, %q and %q; want a usage error with %q",
				commandLine, status, stdout, stderr, want)
		}
	}
}

func TestARateIsBytesOrHasAUnit(t *testing.T) {
	for text, want := range map[string]rate{
		"none": 0, "1024": 1024, "500KB": 500_000, "50MiB": 50 << 20, "1.5 gib/s": 3 << 29,
	} {
		if got := rate(-1); got.Set(text) != nil || got != want {
			t.Errorf("%s: got %d, want %d", text, got, want)
		}
	}
}

func TestAListenerURLIsNotTakenForAnAddress(t *testing.T) {
	status, _, stderr := run(t, "topics", "list")
	if status != statusUnreachable || !strings.Contains(stderr, "PLAINTEXT://broker:9092: expected host:port") {
		t.Errorf("got status %d and %q", status, stderr)
	}
}

func TestAMissingInputFileFailsBeforeConnecting(t *testing.T) {
	path := t.TempDir() + "/missing.txt"
	if status, _, stderr := run(t, "produce", "a", "--file", path); status != statusFailed ||
		!strings.Contains(stderr, path) {
		t.Errorf("got status %d and %q", status, stderr)
	}
}

func TestTheBootstrapServerDefaultsToLoopback(t *testing.T) {
	t.Setenv(bootstrapVariable, "")
	if got := newRootCommand(new(target)).Flag("bootstrap-server").Value.String(); got != "127.0.0.1:9092" {
		t.Errorf("got %s", got)
	}
}

func TestBothSpellingsOfVersionAgree(t *testing.T) {
	_, command, _ := run(t, "version")
	_, flag, _ := run(t, "--version")
	if command != flag || !strings.HasPrefix(command, "klamm ") {
		t.Errorf("got %q and %q", command, flag)
	}
}

func TestTheBacklogEndsAtTheOffsetsMeasuredAtTheStart(t *testing.T) {
	b := backlog{0: 2, 1: 5, 2: 9, 3: 9}
	for _, step := range []struct {
		partition int32
		offset    int64
		want      bool
	}{
		{0, 0, true},
		{0, 1, true},
		{0, 2, false}, // written later
		{1, 7, false}, // the rest was deleted meanwhile
		{4, 0, false}, // empty at the start
	} {
		if got := b.take(step.partition, step.offset); got != step.want {
			t.Errorf("partition %d offset %d: got %t", step.partition, step.offset, got)
		}
	}
	b.passCommit(2, 8)
	b.passCommit(3, 9)
	if want := (backlog{2: 9}); !maps.Equal(b, want) {
		t.Errorf("%v is left, want %v", b, want)
	}
}
