package browse

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A list holds only the beginning of each message.
const (
	previewValueBytes = 512
	previewKeyBytes   = 128
	previewHeaders    = 8
)

// Data is a key, a value or a header's value, or the beginning of one.
type Data struct {
	Bytes     []byte // nil for null
	SizeBytes int
}

// Null tells no data from empty data.
func (d Data) Null() bool { return d.Bytes == nil }

// Truncated reports whether there is more than Bytes.
func (d Data) Truncated() bool { return len(d.Bytes) < d.SizeBytes }

// MarshalJSON gives UTF-8 as text, and anything else as base64.
func (d Data) MarshalJSON() ([]byte, error) {
	if d.Null() {
		return []byte("null"), nil
	}
	out := struct {
		Text      *string `json:"text,omitempty"`
		Base64    string  `json:"base64,omitempty"`
		SizeBytes int     `json:"sizeBytes"`
		Truncated bool    `json:"truncated,omitempty"`
	}{SizeBytes: d.SizeBytes, Truncated: d.Truncated()}
	if utf8.Valid(d.Bytes) {
		out.Text = new(string(d.Bytes))
	} else {
		out.Base64 = base64.StdEncoding.EncodeToString(d.Bytes)
	}
	return json.Marshal(out)
}

// Head returns at most limit bytes, and does not cut a character in two.
func (d Data) Head(limit int) Data {
	if len(d.Bytes) > limit {
		for back := 1; back < utf8.UTFMax && limit > 0 && !utf8.RuneStart(d.Bytes[limit]); back++ {
			limit--
		}
		d.Bytes = d.Bytes[:limit]
	}
	return d
}

// keep copies, so that a message does not hold on to the batch that it came in.
func keep(data []byte, limit int) Data {
	return Data{bytes.Clone(Data{Bytes: data}.Head(limit).Bytes), len(data)}
}

// Header is a message's header.
type Header struct {
	Key   string `json:"key"`
	Value Data   `json:"value"`
}

// Message is a record, or in a list the beginning of one.
type Message struct {
	Partition     int32    `json:"partition"`
	Offset        int64    `json:"offset"`
	TimestampMs   int64    `json:"timestampMs"`
	Key           Data     `json:"key"`
	Value         Data     `json:"value"`
	Headers       []Header `json:"headers"`
	HeaderCount   int      `json:"headerCount"`
	TraceID       string   `json:"traceId,omitempty"`
	Transactional bool     `json:"transactional,omitempty"`
}

// Time is the message's timestamp.
func (m Message) Time() time.Time { return time.UnixMilli(m.TimestampMs) }

var traceparent = regexp.MustCompile(`^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}`)

func newMessage(r *kgo.Record, keyBytes, valueBytes, headers int) Message {
	m := Message{
		Partition: r.Partition, Offset: r.Offset, TimestampMs: r.Timestamp.UnixMilli(),
		Key: keep(r.Key, keyBytes), Value: keep(r.Value, valueBytes),
		Headers: []Header{}, HeaderCount: len(r.Headers), Transactional: r.Attrs.IsTransactional(),
	}
	for i, h := range r.Headers {
		if i < headers {
			m.Headers = append(m.Headers, Header{string(keep([]byte(h.Key), keyBytes).Bytes), keep(h.Value, keyBytes)})
		}
		if h.Key == "traceparent" {
			if match := traceparent.FindSubmatch(h.Value); match != nil {
				m.TraceID = string(match[1])
			}
		}
	}
	return m
}

// Filter selects messages. Each part that is not empty must be contained in the message.
type Filter struct {
	Key, Value string
	// Header is a name, or name=text.
	Header string
}

func (f Filter) matcher() func(*kgo.Record) bool {
	key, value := []byte(f.Key), []byte(f.Value)
	name, text, _ := strings.Cut(f.Header, "=")
	header := func(h kgo.RecordHeader) bool {
		return (name == "" || h.Key == name) && bytes.Contains(h.Value, []byte(text))
	}
	return func(r *kgo.Record) bool {
		return bytes.Contains(r.Key, key) && bytes.Contains(r.Value, value) &&
			(f.Header == "" || slices.ContainsFunc(r.Headers, header))
	}
}
