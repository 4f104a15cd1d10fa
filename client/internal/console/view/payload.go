package view

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/klamm-mq/klamm/client/internal/console/browse"
	"github.com/klamm-mq/klamm/client/internal/console/words"
)

// A page shows the beginning of a large value, and offers the whole as a download.
const (
	maxTextBytes    = 128 << 10
	maxHexBytes     = 16 << 10
	maxTokens       = 20_000
	previewHexBytes = 48
)

// Format is a way to show bytes.
type Format string

// The formats.
const (
	JSON Format = "json"
	Text Format = "text"
	Hex  Format = "hex"
)

// Guess returns the format that suits the data best.
func Guess(d browse.Data) Format {
	switch {
	case json.Valid(d.Bytes):
		return JSON
	case isBinary(d.Bytes):
		return Hex
	}
	return Text
}

// isBinary lets text have a few stray bytes, such as those of another encoding.
func isBinary(data []byte) bool {
	const sampleBytes = 512
	sample, odd := string(data[:min(len(data), sampleBytes)]), 0
	for _, r := range sample {
		if r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r) {
			odd++
		}
	}
	return odd*4 > len(sample)
}

// preview is one line for a table.
func preview(d browse.Data) string {
	var text string
	if isBinary(d.Bytes) {
		d = d.Head(previewHexBytes)
		text = fmt.Sprintf("% x", d.Bytes)
	} else {
		text = words.Printable(string(d.Bytes))
	}
	if d.Truncated() {
		text += "…"
	}
	return text
}

// token is a run of text. Its class, if any, colours it.
type token struct{ Class, Text string }

// shown is data in a format.
type shown struct {
	Tokens  []token
	Cut     bool
	NotJSON bool // JSON was asked for, and this is the text
}

func payload(d browse.Data, format Format) shown {
	if format == Hex {
		d = d.Head(maxHexBytes)
		return shown{Tokens: []token{{"hex", hex.Dump(d.Bytes)}}, Cut: d.Truncated()}
	} else if format == JSON && json.Valid(d.Bytes) {
		return indent(string(d.Bytes))
	}
	d = d.Head(maxTextBytes)
	return shown{[]token{{Text: words.Printable(string(d.Bytes))}}, d.Truncated(), format == JSON}
}

// indent lays out valid JSON, and keeps its numbers, escapes and order as they are. It stops at a limit, which
// json.Indent cannot: deep nesting makes the output far larger than the input.
func indent(text string) (out shown) {
	const space = " \t\r\n"
	depth, budget := 0, maxTextBytes
	emit := func(class, text string) {
		if len(text) > budget {
			text, out.Cut = string(browse.Data{Bytes: []byte(text)}.Head(budget).Bytes), true
		}
		out.Tokens, budget = append(out.Tokens, token{class, words.Printable(text)}), budget-len(text)
	}
	newline := func() string { return "\n" + strings.Repeat("  ", depth) }
	for text = strings.Trim(text, space); text != "" && !out.Cut; {
		size := tokenSize(text)
		word, rest := text[:size], strings.TrimLeft(text[size:], space)
		switch c := word[0]; {
		case (c == '{' || c == '[') && (rest[0] == '}' || rest[0] == ']'):
			emit("", word+rest[:1])
			rest = strings.TrimLeft(rest[1:], space)
		case c == '{' || c == '[':
			depth++
			emit("", word+newline())
		case c == '}' || c == ']':
			depth--
			emit("", newline()+word)
		case c == ',':
			emit("", word+newline())
		case c == ':':
			emit("", ": ")
		case c == '"' && strings.HasPrefix(rest, ":"):
			emit("name", word)
		case c == '"':
			emit("string", word)
		default:
			emit("literal", word)
		}
		text, out.Cut = rest, out.Cut || rest != "" && len(out.Tokens) >= maxTokens
	}
	return out
}

func tokenSize(text string) int {
	if text[0] == '"' {
		i := 1
		for ; text[i] != '"'; i++ {
			if text[i] == '\\' {
				i++
			}
		}
		return i + 1
	}
	if end := strings.IndexAny(text, "{}[],: \t\r\n"); end >= 0 {
		return max(end, 1)
	}
	return len(text)
}
