package producer

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"testing"
)

func sample() *State { return stateOf(sent{9, 1, 0, 2}, sent{4, 0, 7, 1}, sent{9, 1, 2, 3}) }

func decodeKafka(data []byte) (*State, error) { return DecodeKafkaSnapshot(data, 0) }

// reloaded returns s after a trip through its snapshot.
func reloaded(t *testing.T, s *State) *State {
	t.Helper()
	data := s.Snapshot()
	decoded, err := DecodeSnapshot(data)
	if err != nil || !bytes.Equal(decoded.Snapshot(), data) {
		t.Fatalf("snapshot %x does not decode to the same state: %v", data, err)
	}
	return decoded
}

func TestSnapshotBytesAreStable(t *testing.T) {
	const (
		producer4 = "0000000000000004" + "0000"
		producer9 = "0000000000000009" + "0001"
		first     = "00000001" + "0000000000000001" + "00000001" + "00000000000003e8"
		second    = "00000007" + "0000000000000064" + "00000000" + "000000000000044c"
		third     = "00000004" + "00000000000000ca" + "00000002" + "00000000000004b0"
		noTxn     = "ffffffff" + "ffffffffffffffff"
	)
	for want, got := range map[string][]byte{
		"0001" + "c7828dd1" + "00000002" + producer4 + second + noTxn +
			producer9 + third + noTxn: sample().KafkaSnapshot(),
		"4b01" + "78b46d9d" + "00000002" + producer4 + "0000000000000001" + "01" + second +
			producer9 + "0000000000000002" + "02" + first + third: sample().Snapshot(),
	} {
		if hex.EncodeToString(got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestKafkasSnapshotRestoresOnlyTheLatestBatch(t *testing.T) {
	s, err := DecodeKafkaSnapshot(sample().KafkaSnapshot(), 50)
	if err != nil {
		t.Fatal(err)
	}
	s.Expire(50)
	latest, earlier := sent{9, 1, 2, 3}, sent{9, 1, 0, 2}
	if dup, err := s.Check(latest.at(0)); !reflect.DeepEqual(dup, latest.storedAt(200)) {
		t.Errorf("latest batch: got %v, %v", dup, err)
	}
	if dup, err := s.Check(earlier.at(0)); err == nil {
		t.Errorf("earlier batch: got %v, want a refusal", dup)
	}
}

func TestDamagedAndNewerSnapshotsAreRefused(t *testing.T) {
	for _, c := range []struct {
		data, other []byte
		decode      func([]byte) (*State, error)
	}{
		{sample().Snapshot(), sample().KafkaSnapshot(), DecodeSnapshot},
		{sample().KafkaSnapshot(), sample().Snapshot(), decodeKafka},
	} {
		version := be.Uint16(c.data)
		counting := func(n int) []byte { return seal(slices.Clone(c.data), version, n) }
		bad := [][]byte{c.other, counting(1), counting(1 << 31)}
		for i := 2; i < len(c.data); i++ {
			flipped := slices.Clone(c.data)
			flipped[i] ^= 1
			bad = append(bad, flipped, c.data[:i])
		}
		for _, data := range bad {
			if _, err := c.decode(data); err == nil || errors.Is(err, ErrNewerSnapshot) {
				t.Errorf("%x: got %v, want damage", data, err)
			}
		}
		if _, err := c.decode(seal(c.data, version+2, 2)); !errors.Is(err, ErrNewerSnapshot) {
			t.Errorf("version %#x: got %v, want ErrNewerSnapshot", version+2, err)
		}
	}
}

func fuzzDecoder(f *testing.F, seed []byte, decode func([]byte) (*State, error)) {
	f.Add(seed, true)
	f.Fuzz(func(t *testing.T, data []byte, reseal bool) {
		if reseal && len(data) >= prefixBytes {
			data = seal(slices.Clone(data), be.Uint16(data), int(be.Uint32(data[countAt:])))
		}
		s, err := decode(data)
		if err != nil {
			return
		}
		if again, err := decodeKafka(reloaded(t, s).KafkaSnapshot()); err != nil || again.Len() != s.Len() {
			t.Fatalf("Kafka's snapshot of %d producers does not decode to as many: %v", s.Len(), err)
		}
	})
}

func FuzzDecodeSnapshot(f *testing.F)      { fuzzDecoder(f, sample().Snapshot(), DecodeSnapshot) }
func FuzzDecodeKafkaSnapshot(f *testing.F) { fuzzDecoder(f, sample().KafkaSnapshot(), decodeKafka) }
