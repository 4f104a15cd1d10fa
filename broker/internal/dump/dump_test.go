package dump

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klamm-mq/klamm/shared/batch"
)

func dumpBytes(t *testing.T, path string, data []byte) (int, string) {
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	return Main([]string{path, "--records"}, &out, &out), out.String()
}

func TestDamageAnywhereInABatchIsReportedAndTheNextBatchIsStillRead(t *testing.T) {
	var data []byte
	for i, value := range []string{"one", "two", "\x1b[2J"} {
		var builder batch.Builder
		builder.Append(1000, nil, []byte(value))
		b := builder.Finish()
		b.SetBaseOffset(int64(i))
		data = append(data, b...)
	}
	const last = `offset=2 timestamp=1000 key=null value="\x1b[2J"`
	path, size := filepath.Join(t.TempDir(), "00000000000000000000.log"), len(data)/3
	if status, out := dumpBytes(t, path, data); status != 0 || !strings.Contains(out, last) {
		t.Fatalf("sound: status %d\n%s", status, out)
	}
	for i := range size {
		if i >= 12 && i < magicAt {
			continue // Nothing in a segment vouches for the leader epoch.
		}
		damaged := slices.Clone(data)
		damaged[size+i] ^= 0x40
		if status, out := dumpBytes(t, path, damaged); status != statusDamaged || !strings.Contains(out, last) {
			t.Errorf("byte %d: status %d\n%s", i, status, out)
		}
		if status, out := dumpBytes(t, path, data[:len(data)-1-i]); status != statusDamaged {
			t.Errorf("%d bytes cut: status %d\n%s", i+1, status, out)
		}
	}
}

func TestMarkersAndAbortedTransactionsAreShown(t *testing.T) {
	name := filepath.Join(t.TempDir(), "00000000000000000000")
	marker := batch.Marker{ProducerID: 7, CoordinatorEpoch: 3}.Batch(1000)
	if status, out := dumpBytes(t, name+".log", marker); status != 0 ||
		!strings.Contains(out, "  marker outcome=abort coordinator-epoch=3\n") {
		t.Errorf("a marker: status %d\n%s", status, out)
	}
	entry, _ := binary.Append(nil, binary.BigEndian, abortedEntry{0, 7, 1, 4, 5})
	if status, out := dumpBytes(t, name+".txnindex", entry); status != 0 ||
		!strings.Contains(out, "aborted producer=7 first-offset=1 marker-offset=4 last-stable-offset=5\n") {
		t.Errorf("an entry: status %d\n%s", status, out)
	}
	for _, damaged := range [][]byte{entry[:20], slices.Repeat(entry, 2), make([]byte, len(entry))} {
		if status, out := dumpBytes(t, name+".txnindex", damaged); status != statusDamaged {
			t.Errorf("%x: status %d\n%s", damaged, status, out)
		}
	}
}
