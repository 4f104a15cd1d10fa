package settings

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func read(t *testing.T, text string) (*Settings, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "client.properties")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s := new(Settings)
	return s, s.ReadFile(path)
}

// effect describes settings by what franz-go makes of them.
func effect(t *testing.T, s *Settings) string {
	t.Helper()
	acks, err := s.AckOptions()
	if err != nil {
		t.Fatal(err)
	}
	client, err := kgo.NewClient(slices.Concat(s.Common, s.Producer, s.Fetch, s.Group, acks)...) // It dials nothing.
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	return strings.TrimSpace(fmt.Sprintln(s.Brokers, s.GroupID, s.OffsetReset, s.Ignored, client.OptValue(kgo.ClientID),
		client.OptValue(kgo.RequiredAcks), client.OptValue(kgo.DisableIdempotentWrite),
		client.OptValue(kgo.ProducerLinger), client.OptValue(kgo.SessionTimeout), client.OptValue(kgo.FetchMaxBytes)))
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	const clean = `bootstrap.servers=a:1,\
  b:2
# a comment
client.id=café${x}
security.protocol=PLAINTEXT
acks=1
linger.ms=010
key.serializer=org.example.Serializer
session.timeout.ms=9000
fetch.max.bytes=4096
auto.offset.reset=latest
group.id=billing
`
	const want = "[a:1 b:2] billing latest [key.serializer] café${x} {1} true 10ms 9s 4096"
	for name, text := range map[string]string{
		"clean":            clean,
		"byte-order mark":  "\ufeff" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"trailing spaces":  strings.NewReplacer("\\\n", "\\\n", "\n", " \t\n").Replace(clean),
		"spaced":           strings.NewReplacer("=", " = ", "\n", "\n  ").Replace(clean),
		"colons":           strings.ReplaceAll(clean, "=", ": "),
		"no last line end": strings.TrimSpace(clean),
		"other case":       strings.NewReplacer("latest", "LATEST", "PLAIN", "plain", "acks", "Acks").Replace(clean),
		"schemes":          strings.NewReplacer("a:1", "PLAINTEXT://a:1", "b:2", "b:2,").Replace(clean),
		"empty values":     clean + "ssl.keystore.location=\ncompression.type=\ntransactional.id",
		"set twice":        "acks=0\n" + clean,
	} {
		s, err := read(t, text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := effect(t, s); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"acks=2":                           `acks="2": expected one of -1, 0, 1, all`,
		"acks=all # safest":                `acks="all # safest"`,
		"linger.ms=5ms":                    `linger.ms="5ms": expected a whole number from 0 to 60000`,
		"linger.ms=-1\nacks=2":             "all\nlinger.ms",
		"bootstrap.servers=a":              `expected host:port, not "a"`,
		"bootstrap.servers=a:1 b:2":        `expected host:port`,
		`bootstrap.servers="a:1"`:          `expected host:port`,
		"bootstrap.servers=http://a:1":     `expected host:port`,
		"group.protocol=new":               "expected one of classic, consumer",
		"partitioner.class=com.example.My": "expected one of",
		"partition.assignment.strategy=My": "expected one of CooperativeStickyAssignor",
		"\xff\xfea\x00=\x001\x00":          "UTF-16",
	} {
		_, err := read(t, text)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "client.properties: ") {
			t.Errorf("%q gave %v; want the file's name and %q", text, err, want)
		}
	}
	s, _ := read(t, "acks=1\nenable.idempotence=true")
	if _, err := s.AckOptions(); err == nil {
		t.Error("idempotence was accepted with acks=1")
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/client.md")
	if err != nil {
		t.Skip("the module is outside its repository")
	}
	for _, key := range slices.AppendSeq(slices.Clone(securityKeys), maps.Keys(keys)) {
		if !strings.Contains(string(page), "`"+key+"`") {
			t.Errorf("docs/client.md does not mention %s", key)
		}
	}
}
