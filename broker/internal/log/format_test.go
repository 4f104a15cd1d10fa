package log_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// sealLines gives each line of a checkpoint its checksum.
func sealLines(text string) (sealed []byte) {
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		sealed = fmt.Appendf(sealed, "%08x %s\n", crc32.Checksum([]byte(line), castagnoli), line)
	}
	return sealed
}

// sealed puts the checksum before a state file's content.
func sealed(content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, crc32.Checksum(content, castagnoli)), content...)
}

func unhex(t testing.TB, text string) []byte {
	data, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// storedSample is what the sample log must be stored as; docs/storage.md explains the fields.
func storedSample(t testing.TB) map[string][]byte {
	files := map[string][]byte{
		cleanMarker: []byte(`{"version":0,"brokerEpoch":7}`),
		checkpointFile: sealLines("version 1\n" +
			"events-0 AQAAAAAAAAAAAAAAAAAAAA 24 24 16 324 3 3 1000000\n"),
		folder + "/partition.metadata":      []byte("version: 0\ntopic_id: AQAAAAAAAAAAAAAAAAAAAA"),
		folder + "/leader-epoch-checkpoint": []byte("0\n4\n0 0\n1 6\n2 12\n3 18\n"),

		numbered(0, ".timeindex"): unhex(t, `
			000000000000001e 00000003  0000000000000032 00000005  0000000000000046 00000007`),
		numbered(8, ".timeindex"): unhex(t, `
			000000000000006e 00000003  0000000000000082 00000005  0000000000000096 00000007`),
		numbered(16, ".timeindex"): unhex(t, `
			00000000000000be 00000003  00000000000000d2 00000005  00000000000000e6 00000007`),

		numbered(24, ".snapshot"): slices.Concat(unhex(t, "0001"), sealed(unhex(t, `00000001
			0000000000000009 0000  00000017 0000000000000017 00000001 00000000000000e6  ffffffff ffffffffffffffff`))),
		numbered(24, ".state"): sealed(slices.Concat(unhex(t, `
			0001 0000000000000018 0000000000000000 00000004 00000002
			00000000 0000000000000000  00000001 0000000000000006  00000002 000000000000000c  00000003 0000000000000012
			0000000000000000 0000000000000144  0000000000000008 0000000000000144
			4b01`), sealed(unhex(t, `00000001
			0000000000000009 0000 00000000000f4240 05
			0000000f 000000000000000f 00000001 0000000000000096
			00000011 0000000000000011 00000001 00000000000000aa
			00000013 0000000000000013 00000001 00000000000000be
			00000015 0000000000000015 00000001 00000000000000d2
			00000017 0000000000000017 00000001 00000000000000e6`)))),
	}
	for base := int64(0); base < sampleEnd; base += 8 {
		files[numbered(base, ".log")] = join(sample(base, base+8))
		files[numbered(base, ".index")] = unhex(t, "00000003 00000051  00000005 000000a2  00000007 000000f3")
	}
	return files
}

func TestStoredBytesAreStable(t *testing.T) {
	m, want := closedSample(t), storedSample(t)
	for path, data := range want {
		if got := m.read(path); !slices.Equal(got, data) {
			t.Errorf("%s holds\n%x %[2]q, want\n%x %[3]q", path, got, data)
		}
	}
	for _, name := range m.names(folder, "") {
		if want[folder+"/"+name] == nil {
			t.Errorf("%s is a new kind of file", name)
		}
	}
}

func storedBounds(t testing.TB) []byte {
	return unhex(t, `
		0001 0000000000000009  0000000000000010 00000000000003e8  0000000000000010 0000000000000001  00 00000000
		00000001  0000000000000008 00000000000000f3`)
}

func TestStoredBoundsAreStable(t *testing.T) {
	m, _ := trimmedSample(t)
	if got, want := m.read(boundsFile), sealed(storedBounds(t)); !slices.Equal(got, want) {
		t.Errorf("got\n%x, want\n%x", got, want)
	}
	if got := m.names(folder, ".gaps"); len(got) != 1 || len(m.read(numbered(8, ".gaps"))) > 0 {
		t.Errorf("the markers of gaps are %v", got)
	}
}

func TestNewerFormatStopsTheStartAndIsLeftAlone(t *testing.T) {
	stored, state := storedSample(t), numbered(24, ".state")
	replaceInState := func(old, with string) []byte {
		return sealed([]byte(strings.Replace(string(stored[state][4:]), old, with, 1)))
	}
	for name, c := range map[string]struct {
		path string
		data []byte
	}{
		"checkpoint":   {checkpointFile, sealLines("version 2\nanything\n")},
		"clean marker": {cleanMarker, []byte(`{"version":1,"brokerEpoch":7}`)},
		"last opened":  {"/a/last-opened", []byte(`{"version":1}`)},
		"metadata":     {folder + "/partition.metadata", []byte("version: 1\ntopic_id: AQAAAAAAAAAAAAAAAAAAAA")},
		"bounds":       {boundsFile, sealed([]byte{0, 3})},
		"state":        {state, replaceInState("\x00\x01", "\x00\x03")},
		"producers":    {state, replaceInState("\x4b\x01", "\x4b\x03")},

		"clean marker of another shape": {cleanMarker, []byte(`{"version":1,"brokerEpoch":[7]}`)},
		"metadata with another field": {folder + "/partition.metadata",
			[]byte("version: 1\ntopic_id: AQAAAAAAAAAAAAAAAAAAAA\ntier: cold")},
	} {
		t.Run(name, func(t *testing.T) {
			m, _, _ := twoDirs(t) // the sound directory must not let the store go on
			m.stop()
			m.write(c.path, c.data)
			err := m.tryStart()
			if err == nil || !strings.Contains(err.Error(), c.path+": written by a newer release") {
				t.Fatalf("got %v", err)
			}
			if !slices.Equal(m.read(c.path), c.data) {
				t.Fatal("the file was changed")
			}
		})
	}
}
