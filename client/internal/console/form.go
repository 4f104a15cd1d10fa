package console

import (
	"cmp"
	"encoding"
	"math"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/manage"
	"github.com/klamm-mq/klamm/client/internal/console/words"
)

// form reads the fields of a query or a POST, and remembers the first mistake. Check err before acting.
type form struct {
	values url.Values
	err    error
}

func (f *form) read(r *http.Request) error {
	const encoding = "application/x-www-form-urlencoded"
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != encoding && r.ContentLength != 0 {
		return manage.Mistakef("send the fields as %s", encoding)
	}
	if err := r.ParseForm(); is[*http.MaxBytesError](err) {
		return manage.Mistakef("the form is larger than %s", words.Size(maxFormBytes))
	} else if err != nil {
		return manage.Mistakef("the form cannot be read: %v", err)
	}
	f.values = r.PostForm
	return nil
}

func (f *form) mistake(format string, args ...any) {
	f.err = cmp.Or(f.err, manage.Mistakef(format, args...))
}

// exact keeps surrounding spaces.
func (f *form) exact(field string) string { return f.values.Get(field) }

func (f *form) text(field string) string { return strings.TrimSpace(f.exact(field)) }

func (f *form) required(field string) string {
	if f.text(field) == "" {
		f.mistake("the field %q is empty", field)
	}
	return f.exact(field)
}

func (f *form) flag(field string) bool { return f.choice(field, "false", "true") == "true" }

// choice defaults to the first.
func (f *form) choice(field string, choices ...string) string {
	text := cmp.Or(f.text(field), choices[0])
	if !slices.Contains(choices, text) {
		f.mistake("the field %q takes one of %s", field, strings.Join(choices, ", "))
		return choices[0]
	}
	return text
}

func (f *form) parse(field string, into encoding.TextUnmarshaler) {
	if err := into.UnmarshalText([]byte(f.required(field))); err != nil {
		f.mistake("the field %q does not take %q", field, f.text(field))
	}
}

// number returns otherwise for an empty field.
func (f *form) number(field string, least, most, otherwise int64) int64 {
	if f.text(field) == "" {
		return otherwise
	}
	n, err := strconv.ParseInt(f.text(field), 10, 64)
	if err != nil || n < least || n > most {
		f.mistake("the field %q takes a whole number from %s to %s", field, words.Number(least), words.Number(most))
		return otherwise
	}
	return n
}

func (f *form) requiredNumber(field string, least, most int64) int64 {
	f.required(field)
	return f.number(field, least, most, 0)
}

// partition returns -1 for an empty field.
func (f *form) partition() int32 { return int32(f.number("partition", 0, math.MaxInt32, -1)) }

// timeMs returns Unix milliseconds.
func (f *form) timeMs(field string) int64 {
	at, err := time.Parse(time.RFC3339, strings.TrimSpace(f.required(field)))
	if err != nil {
		f.mistake("the field %q takes a time such as 2026-01-31T09:30:00Z", field)
	}
	return max(at.UnixMilli(), 0)
}

// pairs reads lines of name=value.
func (f *form) pairs(field string, each func(name, value string)) {
	for line := range strings.Lines(strings.Join(f.values[field], "\n")) {
		if name, value, ok := strings.Cut(strings.TrimRight(line, "\r\n"), "="); ok && strings.TrimSpace(name) != "" {
			each(strings.TrimSpace(name), value)
		} else if strings.TrimSpace(line) != "" {
			f.mistake("each line of the field %q must be name=value", field)
		}
	}
}

// confirm requires the name of what is about to be destroyed, as it is or as the console shows it.
func (f *form) confirm(name string) {
	// A page runs white space together, and a line break cannot be typed.
	typed, shown := f.exact("confirm"), strings.Join(strings.Fields(words.Printable(name)), " ")
	if !f.values.Has("confirm") || typed != name && typed != words.Printable(name) && typed != shown {
		f.mistake("nothing was changed; to confirm, type %s", name)
	}
}
