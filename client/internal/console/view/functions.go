package view

import (
	"encoding/json"
	"fmt"
	"html/template"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/browse"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
	"github.com/klamm-mq/klamm/client/internal/console/words"
)

// unknown stands for a negative amount.
const unknown = "–"

var functions = template.FuncMap{
	"asset":    func(name string) string { return assetsPrefix() + name },
	"text":     words.Printable,
	"sentence": words.Sentence,
	"lower":    func(value any) string { return strings.ReplaceAll(strings.ToLower(fmt.Sprint(value)), "_", " ") },
	"list":     func(items ...string) []string { return items },
	"number":   known(words.Number),
	"size":     known(words.Size),
	"plain":    func(n any) string { return fmt.Sprint(integer(n)) },
	"ms":       known(milliseconds),
	"count":    func(n any, noun string) string { return words.Count(integer(n), noun) },
	"minus":    func(a, b any) int64 { return integer(a) - integer(b) },
	"percent":  percent,
	"rate":     rate,
	"limit":    limit,
	"since":    func(t time.Time) string { return words.Duration(max(time.Since(t), time.Second)) },
	"between":  func(from, to time.Time) string { return words.Duration(max(to.Sub(from), time.Second)) },
	"iso":      func(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") },
	"ids":      ids,
	"ranges":   ranges,
	"spark":    spark,
	"gloss":    gloss,
	"json":     func(value any) (string, error) { text, err := json.Marshal(value); return string(text), err },
	"fields":   fields,
	"preview":  preview,
	"binary":   func(d browse.Data) bool { return isBinary(d.Bytes) },
	"payload":  payload,
}

// integer takes any signed integer or a pointer to one, which is unknown if nil.
func integer(value any) int64 {
	if v := reflect.Indirect(reflect.ValueOf(value)); v.CanInt() {
		return v.Int()
	}
	return -1
}

func known(format func(int64) string) func(any) string {
	return func(value any) string {
		if n := integer(value); n >= 0 {
			return format(n)
		}
		return unknown
	}
}

func milliseconds(ms int64) string {
	if ms > int64(math.MaxInt64/time.Millisecond) {
		return "for ever"
	}
	return words.Duration(time.Duration(ms) * time.Millisecond)
}

func percent(part, whole any) int64 {
	if integer(whole) <= 0 {
		return 0
	}
	return int64(math.Round(100 * float64(max(integer(part), 0)) / float64(integer(whole))))
}

func rate(perSecond float64) string {
	if perSecond < 0 {
		return unknown
	}
	return words.Rate(perSecond)
}

// limit gives a quota its unit.
func limit(key string, value float64) string {
	switch {
	case strings.HasSuffix(key, "_byte_rate"):
		return words.Size(int64(value)) + "/s"
	case strings.HasSuffix(key, "_percentage"):
		return fmt.Sprint(value, "%")
	}
	return fmt.Sprint(value, "/s")
}

func ids(brokers []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(brokers), "[]"), " ", ", ")
}

// ranges shortens sorted numbers, as in "0–3, 7".
func ranges(sorted []int32) string {
	var parts []string
	for len(sorted) > 0 {
		run := 1
		for run < len(sorted) && sorted[run] == sorted[run-1]+1 {
			run++
		}
		if run < 3 {
			parts, sorted = append(parts, fmt.Sprint(sorted[0])), sorted[1:]
		} else {
			parts, sorted = append(parts, fmt.Sprintf("%d–%d", sorted[0], sorted[run-1])), sorted[run:]
		}
	}
	return strings.Join(parts, ", ")
}

// spark returns the points of a line in a box of 100 by 20, or nothing if the values are all zero.
func spark(values watch.Values) string {
	values = slices.DeleteFunc(slices.Clone(values), func(v float32) bool { return math.IsNaN(float64(v)) })
	if len(values) < 2 || slices.Max(values) == 0 {
		return ""
	}
	var points []byte
	highest := slices.Max(values)
	for i, v := range values {
		points = fmt.Appendf(points, "%.1f,%.1f ", 100*float32(i)/float32(len(values)-1), 19-18*v/highest)
	}
	return string(points)
}

// gloss says what a setting's number comes to, such as "7 days".
func gloss(key string, value *string) string {
	if value == nil {
		return ""
	}
	n, err := strconv.ParseInt(*value, 10, 64)
	switch {
	case err != nil:
	case n == math.MaxInt64 || n == -1 && strings.Contains(key, "retention"):
		return "no limit"
	case strings.HasSuffix(key, ".ms") && n >= 1000:
		return milliseconds(n)
	case strings.Contains(key, "bytes") && n >= 1024:
		return words.Size(n)
	}
	return ""
}

// fields encodes names and values for a button that fills in a dialog.
func fields(pairs ...any) (string, error) {
	values := map[string]any{}
	for pair := range slices.Chunk(pairs, 2) {
		values[fmt.Sprint(pair[0])] = pair[1]
	}
	text, err := json.Marshal(values)
	return string(text), err
}
