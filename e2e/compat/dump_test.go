package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// soundLine matches what DumpLogSegments prints about a sound file. The tool reports damage in many wordings
// and exits with 0 all the same, so every other line counts as a complaint.
var soundLine = regexp.MustCompile(`^(` + strings.Join([]string{
	`Dumping \S+`,
	`Log starting offset: \d+`,
	`baseOffset: \d+ lastOffset: \d+ .* magic: 2 compresscodec: \w+ crc: \d+ isvalid: true`,
	`\| offset: \d+ .*`,
	`offset: \d+ position: \d+`,
	`timestamp: \d+ offset: \d+`,
	`version: 0 producerId: \d+ firstOffset: \d+ lastOffset: \d+ lastStableOffset: \d+`,
	`producerId: \d+ producerEpoch: \d+ .* lastTimestamp: \d+ ?`, // a marker has begun its epoch
	`producerId: \d+ producerEpoch: \d+ .* lastSequence: \d+ lastOffset: \d+ .*`,
	// It compares the first record of every segment with -1, in Kafka's own files too. A real gap has
	// another number there.
	`Non-consecutive offsets in \S+`,
	`  -1 is followed by \d+`,
}, "|") + `)$`)

// dump runs DumpLogSegments on files, and returns what it printed and the complaints among that.
func (f *fixture) dump(flag string, files ...string) (output string, complaints []string) {
	f.t.Helper()
	stdout, stderr, status := f.attempt(f.java("org.apache.kafka.tools.DumpLogSegments",
		flag, "--max-message-size", "2000000", "--files", strings.Join(files, ",")))
	complaints = slices.DeleteFunc(append(lines(stdout), lines(stderr)...), soundLine.MatchString)
	if status != 0 {
		complaints = append(complaints, fmt.Sprintf("exit status %d", status))
	}
	return stdout, complaints
}

func (f *fixture) dumpSound(flag string, files ...string) string {
	f.t.Helper()
	output, complaints := f.dump(flag, files...)
	if len(complaints) > 0 {
		f.t.Errorf("DumpLogSegments complains:\n%.4000s", strings.Join(complaints, "\n"))
	}
	return output
}

func (f *fixture) files(pattern string, atLeast int) []string {
	f.t.Helper()
	files, err := filepath.Glob(pattern)
	f.must(err)
	if len(files) < atLeast {
		f.t.Fatalf("%s matches %v, want at least %d files", pattern, files, atLeast)
	}
	return files
}

func (f *fixture) wantCount(output, pattern string, atLeast, atMost int) {
	f.t.Helper()
	got := len(regexp.MustCompile("(?m)"+pattern).FindAllStringIndex(output, -1))
	if got < atLeast || got > atMost {
		f.t.Errorf("%q is in the dump %d times, want %d to %d", pattern, got, atLeast, atMost)
	}
}

// fillSegments writes over two segments of 1 MiB in all codecs, with times that mostly rise.
func (f *fixture) fillSegments(topic string) (count int) {
	f.createTopic(topic, 1, "segment.bytes", "1048576")
	text := f.textLines()
	for range 2 {
		for _, codec := range franzCodecs {
			var records []*kgo.Record
			for paragraph := range slices.Chunk(slices.Repeat(text, 4), 20) {
				records = append(records, &kgo.Record{
					Topic:     topic,
					Value:     []byte(strings.Join(paragraph, "\n")),
					Timestamp: time.UnixMilli(int64(1_700_000_000_000 + count + count%97*3)),
				})
				count++
			}
			f.produce(records, kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(8<<10))
		}
	}
	return count
}

func TestDumpLogSegmentsReadsEveryReplicaWithoutComplaint(t *testing.T) {
	f := start(t, replicated())
	count := f.fillSegments("dumped")
	f.must(f.Stop(f.ctx))

	const many = 1 << 20
	for _, n := range f.Brokers() {
		dir := filepath.Join(n.DataDirs[0], "dumped-0")
		output := f.dumpSound("--deep-iteration", slices.Concat(f.files(dir+"/*.log", 3),
			f.files(dir+"/*.index", 3), f.files(dir+"/*.timeindex", 3), f.files(dir+"/*.snapshot", 1))...)
		f.wantCount(output, `^\| offset: `, count, count)
		f.wantCount(output, `^offset: `, 100, many)
		f.wantCount(output, `^timestamp: `, 100, many)
		f.wantCount(output, fmt.Sprintf(`^producerId: .* lastOffset: %d `, count-1), 1, 1)
		for _, codec := range codecs {
			f.wantCount(output, "compresscodec: "+codec, 1, many)
		}
	}
}

func TestDumpLogSegmentsComplainsOfOneWrongByte(t *testing.T) {
	skipInSmoke(t)
	f := start(t, combined())
	f.fillSegments("dumped")
	f.must(f.Stop(f.ctx))

	dir := filepath.Join(f.Nodes[0].DataDirs[0], "dumped-0")
	for _, damage := range []struct {
		files, field string
		position     int
		want         string
	}{
		{"*.log", "a value", 100, "isvalid: false"},
		{"*.log", "a base offset", 6, "is followed by"},
		{"*.index", "an offset", 8 + 3, "Mismatches in"},
		{"*.timeindex", "a timestamp", 12 + 7, "Found timestamp mismatch"},
		{"*.snapshot", "a producer id", 12, "Snapshot is corrupt"},
	} {
		path := f.files(filepath.Join(dir, damage.files), 1)[0]
		sound, err := os.ReadFile(path)
		f.must(err)
		damaged := slices.Clone(sound)
		damaged[damage.position] ^= 1
		f.must(os.WriteFile(path, damaged, 0o644))
		_, complaints := f.dump("--deep-iteration", path)
		if got := strings.Join(complaints, "\n"); !strings.Contains(got, damage.want) {
			t.Errorf("%s in %s: got the complaints %q, want %q", damage.field, path, got, damage.want)
		}
		f.must(os.WriteFile(path, sound, 0o644))
	}
}

func TestDumpLogSegmentsDecodesGroupsAndOffsets(t *testing.T) {
	skipInSmoke(t)
	f := start(t, combined())
	f.fillOrders()
	f.run(f.java("Client", "consume", f.bootstrap(), "orders", "billing", "10"))
	deleted, err := f.admin.DeleteOffsets(f.ctx, "billing", kadm.TopicsSet{"orders": {0: {}}})
	f.must(err)
	f.must(deleted.Error())
	f.must(f.Stop(f.ctx))

	logs := f.files(filepath.Join(f.Nodes[0].DataDirs[0], "__consumer_offsets-*", "*.log"), 1)
	output := f.dumpSound("--offsets-decoder", logs...)
	const key = `key: \{"type":"1","data":\{"group":"billing","topic":"orders","partition":0\}\}`
	f.wantCount(output, key+` payload: \{"version":"4","data":\{"offset":10,`, 1, 1)
	f.wantCount(output, key+` payload: <DELETE>`, 1, 1)
	f.wantCount(output, `"range".*"assignedPartitions":\[\{"topic":"orders","partitions":\[0,1\]`, 1, 1)
	f.wantCount(output, `(?i)error|unknown`, 0, 0)
}
