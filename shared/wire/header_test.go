package wire_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

func decodeRequest(frame []byte) (wire.RequestHeader, kmsg.Request, error) {
	header, rest, err := wire.ParseRequestHeader(frame)
	if err != nil {
		return header, nil, err
	}
	req := kmsg.RequestForKey(header.Key)
	if req == nil || header.Version < 0 || header.Version > req.MaxVersion() {
		return header, nil, kerr.UnsupportedVersion
	}
	return header, req, wire.DecodeRequest(req, header.Version, rest)
}

func TestRequestsAreFramedAsKmsgFramesThem(t *testing.T) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("client"))
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.Fetch, kmsg.Metadata, kmsg.ApiVersions, kmsg.Envelope} {
		req := key.Request()
		for version := range req.MaxVersion() + 1 {
			req.SetVersion(version)
			frame := wire.AppendRequest(nil, req, 77, "client")
			if want := formatter.AppendRequest(nil, req, 77)[4:]; !bytes.Equal(frame, want) {
				t.Errorf("%s v%d: got %x, want %x", key.Name(), version, frame, want)
			}
			header, got, err := decodeRequest(frame)
			if err != nil || !bytes.Equal(wire.AppendRequest(nil, got, header.CorrelationID, "client"), frame) {
				t.Errorf("%s v%d: decoded %+v, %v", key.Name(), version, got, err)
			}
		}
	}
}

func TestOnlyFlexibleResponsesOtherThanApiVersionsHaveHeaderTags(t *testing.T) {
	for req, headerBytes := range map[kmsg.Request]int{
		&kmsg.MetadataRequest{Version: 8}:    4,
		&kmsg.MetadataRequest{Version: 9}:    5,
		&kmsg.ApiVersionsRequest{Version: 3}: 4,
	} {
		resp := req.ResponseKind()
		frame := wire.AppendResponse(nil, resp, 5)
		if got := len(frame) - len(resp.AppendTo(nil)); got != headerBytes {
			t.Errorf("%+v: a header of %d bytes, want %d", req, got, headerBytes)
		}
		if _, err := wire.DecodeResponse(req, 5, frame); err != nil {
			t.Errorf("%+v: %v", req, err)
		}
	}
}

func TestHeaderTagsAreSkippedUnlessTheyOverrunTheFrame(t *testing.T) {
	const header = "\x00\x12\x00\x03\x00\x00\x00\x01\xff\xff" // ApiVersions v3 with a null client id
	_, req, err := decodeRequest([]byte(header + "\x01\x07\x02ab" + "\x02n\x02v\x00"))
	if err != nil || req.(*kmsg.ApiVersionsRequest).ClientSoftwareName != "n" {
		t.Errorf("got %+v, %v", req, err)
	}
	if _, _, err := decodeRequest([]byte(header + "\xff\xff\xff\xff\x0f")); err == nil {
		t.Error("accepted four billion tags")
	}
}

func TestProduceIsLimitedInElementsAndNotInBytes(t *testing.T) {
	type topics = []kmsg.ProduceRequestTopic
	type partitions = []kmsg.ProduceRequestTopicPartition
	crowd, large := make(partitions, 200_000), partitions{{Records: bytes.Repeat([]byte{0x7f}, 1<<20)}}
	for _, version := range []int16{3, 9, 13} {
		for _, c := range []struct {
			topics  topics
			refused bool
		}{
			{topics{{Topic: "a", Partitions: large}, {Topic: "b", Partitions: crowd}}, false},
			{topics{{Partitions: large}, {Partitions: crowd}, {Partitions: crowd}, {Partitions: crowd}}, true},
			{make(topics, 600_000), true},
		} {
			req := &kmsg.ProduceRequest{Version: version, TransactionID: kmsg.StringPtr("txn"), Topics: c.topics}
			_, _, err := decodeRequest(wire.AppendRequest(nil, req, 1, ""))
			if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "more than") {
				t.Errorf("v%d with %d topics: %v", version, len(c.topics), err)
			}
		}
	}
}

func TestUUIDsAreWrittenAsKafkaWritesThem(t *testing.T) {
	id, text := [16]byte{0xfb, 0xff, 15: 1}, "-_8AAAAAAAAAAAAAAAAAAQ"
	if got, err := wire.ParseUUID(text); wire.FormatUUID(id) != text || got != id || err != nil {
		t.Errorf("formatted %s; parsed %x, %v", wire.FormatUUID(id), got, err)
	}
	for _, bad := range []string{"", text[:20], text + "AA", "+" + text[1:]} {
		if _, err := wire.ParseUUID(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func TestErrorCodeFindsTheWrappedKafkaError(t *testing.T) {
	for err, want := range map[error]int16{
		nil: 0, fmt.Errorf("topic a: %w", kerr.NotLeaderForPartition): 6, errors.New("other"): -1,
	} {
		if got := wire.ErrorCode(err); got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
}

func TestBuffersAreEmptyAndAtMostTwiceTheSizeAskedFor(t *testing.T) {
	for range 3 {
		for _, sizeBytes := range []int{0, 512, 513, 5000, 1 << 20, 1<<20 + 1} {
			buf := wire.GetBuffer(sizeBytes)
			if len(buf.B) != 0 || cap(buf.B) < sizeBytes || cap(buf.B) > max(2*sizeBytes, 512) {
				t.Errorf("asked for %d: length %d, capacity %d", sizeBytes, len(buf.B), cap(buf.B))
			}
			buf.B = append(buf.B, make([]byte, 3*sizeBytes)...)
			wire.PutBuffer(buf)
		}
	}
}

// Whatever decodes as a request is encoded as something that decodes again.
func FuzzHeaders(f *testing.F) {
	f.Add(wire.AppendRequest(nil, &kmsg.FetchRequest{Version: 15}, 1, "client"))
	f.Add(wire.AppendRequest(nil, &kmsg.ProduceRequest{Version: 3}, 1, ""))
	f.Fuzz(func(t *testing.T, frame []byte) {
		_, _ = wire.DecodeResponse(&kmsg.FetchRequest{Version: 15}, 1, frame)
		header, req, err := decodeRequest(frame)
		if err != nil {
			return
		}
		again, _, err := decodeRequest(wire.AppendRequest(nil, req, header.CorrelationID, string(header.ClientID)))
		if err != nil || !bytes.Equal(again.ClientID, header.ClientID) {
			t.Errorf("%+v came back as %+v, %v", header, again, err)
		}
	})
}
