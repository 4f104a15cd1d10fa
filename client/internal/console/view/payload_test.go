package view

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/klamm-mq/klamm/client/internal/console/browse"
	"github.com/klamm-mq/klamm/client/internal/console/words"
)

func show(value string, format Format) (text string, cut bool) {
	shown := payload(browse.Data{Bytes: []byte(value), SizeBytes: len(value)}, format)
	var out strings.Builder
	for _, token := range shown.Tokens {
		out.WriteString(token.Text)
	}
	return out.String(), shown.Cut
}

func FuzzPayload(f *testing.F) {
	for _, seed := range []string{` {"a" : [1e9,{ },[]], "b\\\"":null}`, `12345678901234567890`, `"好`, "\xff\x00", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for _, format := range []Format{JSON, Text, Hex} {
			text, cut := show(value, format)
			if !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\u202e") {
				t.Errorf("%s of %q is %q", format, value, text)
			}
			var want bytes.Buffer
			if format == JSON && !cut && json.Indent(&want, []byte(value), "", "  ") == nil &&
				text != words.Printable(strings.TrimSpace(want.String())) {
				t.Errorf("got %s, want %s", text, &want)
			}
		}
	})
}

func TestLargeValuesAreCutBetweenCharacters(t *testing.T) {
	deep := strings.Repeat("[", 9000) + strings.Repeat("1,", 100_000) + "1" + strings.Repeat("]", 9000)
	for _, value := range []string{deep, `"` + strings.Repeat("好", 100_000) + `"`} {
		for _, format := range []Format{JSON, Text} {
			if text, cut := show(value, format); !cut || len(text) > maxTextBytes || strings.Contains(text, `\x`) {
				t.Errorf("%s of %.9s: %d bytes, cut %t", format, value, len(text), cut)
			}
		}
	}
}

func TestGuess(t *testing.T) {
	for value, want := range map[string]Format{
		`{"a":1}`: JSON, "你好": Text, "caf\xe9 au lait": Text, "": Text, "\x00\x00\x00\x00\x01\x08rope": Hex,
	} {
		if got := Guess(browse.Data{Bytes: []byte(value)}); got != want {
			t.Errorf("%q: got %s, want %s", value, got, want)
		}
	}
}
