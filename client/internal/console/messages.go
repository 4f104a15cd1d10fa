package console

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"mime"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client/internal/console/browse"
	"github.com/klamm-mq/klamm/client/internal/console/view"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

const messagesPerPage = 50

type messagesPage struct {
	browse.Page
	Topic *watch.Topic `json:"-"`
	Query browse.Query `json:"-"`
}

// Filtered reports whether the page is a search.
func (p messagesPage) Filtered() bool { return p.Query.Filter != browse.Filter{} }

func showMessages(r *request) (any, error) {
	t, err := r.topic()
	if err != nil {
		return nil, err
	}
	f := r.form
	q := browse.Query{
		Topic: t.Name, Partition: f.partition(),
		From:      browse.From(f.choice("from", "newest", "oldest", "offset", "time")),
		Filter:    browse.Filter{Key: f.exact("key"), Value: f.exact("value"), Header: f.exact("header")},
		Committed: f.flag("committed"), Limit: int(f.number("limit", 1, browse.MaxLimit, messagesPerPage)),
		Cursor: f.text("cursor"), Since: f.text("since"),
	}
	switch q.From {
	case browse.Offset:
		q.At = f.requiredNumber("offset", 0, math.MaxInt64)
	case browse.Time:
		q.At = f.timeMs("time")
	}
	if f.err != nil {
		return nil, f.err
	}
	page, err := r.browser.Page(r.ctx, q)
	return messagesPage{page, t, q}, err
}

func (r *request) message() (browse.Message, error) {
	partition, partitionErr := strconv.ParseUint(r.name("partition"), 10, 31)
	offset, offsetErr := strconv.ParseUint(r.name("offset"), 10, 62)
	if partitionErr != nil || offsetErr != nil {
		return browse.Message{}, missing("a message's address ends in the numbers of its partition and its offset")
	}
	return r.browser.Message(r.ctx, r.name("topic"), int32(partition), int64(offset))
}

type messagePage struct {
	browse.Message
	Topic  *watch.Topic `json:"-"`
	Format view.Format  `json:"-"`
}

// ShownHeaders bounds the page.
func (p messagePage) ShownHeaders() []browse.Header { return head(p.Headers) }

func showMessage(r *request) (any, error) {
	t, err := r.topic()
	if err != nil {
		return nil, err
	}
	m, err := r.message()
	format := r.form.choice("as", string(view.Guess(m.Value)), "json", "text", "hex")
	return messagePage{m, t, view.Format(format)}, err
}

// downloadValue sends the bytes in a way that no browser will interpret.
func downloadValue(r *request) {
	m, err := r.message()
	if err != nil {
		r.fail(err, false)
		return
	}
	name := fmt.Sprintf("%s-%d-%d.bin", r.name("topic"), m.Partition, m.Offset)
	r.w.Header().Set("Content-Type", "application/octet-stream")
	r.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	_, _ = r.w.Write(m.Value.Bytes) // fails only if the client has left
}

func produce(r *request) (outcome, error) {
	f := r.form
	record := &kgo.Record{Topic: r.name("topic"), Partition: f.partition(), Value: f.bytes("value")}
	if f.exact("key") != "" {
		record.Key = f.bytes("key")
	}
	if f.flag("tombstone") {
		if len(record.Value) > 0 {
			f.mistake("a tombstone has no value; clear one or the other")
		}
		record.Value = nil
	}
	f.pairs("headers", func(name, value string) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	})
	done, err := r.change(outcome{Location: r.link("topics", record.Topic, "messages")}, func() error {
		return r.manager.Produce(r.ctx, record)
	})
	done.Message = fmt.Sprintf("Wrote offset %d of partition %d of %s.", record.Offset, record.Partition, record.Topic)
	return done, err
}

// bytes decodes a key or a value as the field named for it, such as valueEncoding, says.
func (f *form) bytes(field string) []byte {
	encoding := f.choice(field+"Encoding", "text", "hex", "base64")
	decode := hex.DecodeString
	switch encoding {
	case "text":
		return []byte(f.exact(field))
	case "base64":
		decode = base64.StdEncoding.DecodeString
	}
	decoded, err := decode(strings.Join(strings.Fields(f.exact(field)), ""))
	if err != nil {
		f.mistake("the %s is not valid %s", field, encoding)
	}
	return decoded
}
