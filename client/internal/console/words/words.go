// Package words puts numbers, sizes, durations and untrusted bytes into text for people.
package words

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Number groups the digits of n in threes.
func Number(n int64) string {
	digits, negative := strings.CutPrefix(strconv.FormatInt(n, 10), "-")
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if negative {
		return "-" + digits
	}
	return digits
}

// Count is a number with its noun, such as "1,200 partitions".
func Count[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(int64(n)) + " " + noun
}

// Rate keeps a decimal only where it matters.
func Rate(perSecond float64) string {
	if math.Abs(perSecond) >= 10 {
		return Number(int64(math.Round(perSecond)))
	}
	return tenths(perSecond)
}

func tenths(value float64) string { return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") }

// Size uses binary units.
func Size(sizeBytes int64) string {
	size, unit := float64(sizeBytes), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	return tenths(size) + " " + unit
}

// Duration rounds to one unit, such as "3 minutes".
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 2*time.Minute:
		return Count(int64(d.Round(time.Second)/time.Second), "second")
	case d < 2*time.Hour:
		return Count(int64(d.Round(time.Minute)/time.Minute), "minute")
	case d < 2*day:
		return Count(int64(d.Round(time.Hour)/time.Hour), "hour")
	}
	return Count(int64(d.Round(day)/day), "day")
}

// Printable spells out what would be invisible or would disturb its surroundings: invalid UTF-8, control
// characters other than tab and newline, and changes of writing direction. It does not escape markup.
func Printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\n' || r == '\t':
			out.WriteRune(r)
		case size == 1 && (r == utf8.RuneError || unicode.IsControl(r)):
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// Sentence gives an error's text a capital and a full stop.
func Sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}
