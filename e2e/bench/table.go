package main

import (
	"fmt"
	"log"
	"math"
	"slices"
	"strconv"
	"strings"
)

var columns = []string{klamm, before, kafka, kafkaTuned}

var headings = map[string]string{klamm: "Klamm", before: "Before", kafka: "Kafka", kafkaTuned: "Kafka, tuned"}

// goal bounds Klamm's median. The zero goal is none.
type goal struct {
	text        string
	least, most float64
	ofKafka     bool // the bounds are multiples of Kafka's median
}

var (
	atMostKafka  = goal{text: "at most Kafka's", most: 1, ofKafka: true}
	atLeastKafka = goal{text: "at least Kafka's", least: 1, most: math.Inf(1), ofKafka: true}
)

func atMost(limit float64) goal {
	return goal{text: "at most " + formatNumber(limit), least: math.Inf(-1), most: limit}
}

func atMostOfKafka(share float64) goal {
	return goal{text: "at most " + formatNumber(share) + " of Kafka's", most: share, ofKafka: true}
}

func atLeastOfKafka(times float64) goal {
	text := "at least " + formatNumber(times) + " times Kafka's"
	return goal{text: text, least: times, most: math.Inf(1), ofKafka: true}
}

func atLeast(limit float64) goal {
	return goal{text: "at least " + formatNumber(limit), least: limit, most: math.Inf(1)}
}

// sample is one run's value for one row.
type sample struct {
	name  string
	value float64
	goal  goal
}

func (s sample) String() string { return s.name + ": " + formatNumber(s.value) + ";" }

// table collects samples, and prints as Markdown with a column for each system.
type table struct {
	title   string
	systems []string
	rows    []row
}

type row struct {
	name   string
	goal   goal
	values map[string][]float64 // by system
}

// add also logs the samples, so that single runs and any drift between them can be seen.
func (t *table) add(system string, samples ...sample) {
	log.Printf("%s: %s: %v", system, t.title, samples)
	if !slices.Contains(t.systems, system) {
		t.systems = append(t.systems, system)
		slices.SortFunc(t.systems, func(a, b string) int { return slices.Index(columns, a) - slices.Index(columns, b) })
	}
	for _, s := range samples {
		i := slices.IndexFunc(t.rows, func(r row) bool { return r.name == s.name })
		if i < 0 {
			i = len(t.rows)
			t.rows = append(t.rows, row{s.name, s.goal, map[string][]float64{}})
		}
		t.rows[i].values[system] = append(t.rows[i].values[system], s.value)
	}
}

func (t *table) String() string {
	var text strings.Builder
	line := func(cells []string) { fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | ")) }
	fmt.Fprintf(&text, "### %s\n\n", t.title)
	head := t.cells("Measure",
		func(system string) string { return headings[system] },
		func(rival string) string { return "Klamm ÷ " + headings[rival] },
		"Goal")
	line(head)
	fmt.Fprintf(&text, "|%s\n", strings.Repeat("---|", len(head)))
	for _, r := range t.rows {
		line(t.cells(r.name, r.summary, r.ratio, r.verdict()))
	}
	return text.String()
}

// cells lays out one line, leaving out the columns that would be empty.
func (t *table) cells(name string, summary, ratio func(system string) string, verdict string) []string {
	cells := []string{name}
	for _, system := range t.systems {
		cells = append(cells, summary(system))
	}
	if !slices.Contains(t.systems, klamm) {
		return cells
	}
	for _, system := range t.systems {
		if system != klamm {
			cells = append(cells, ratio(system))
		}
	}
	if slices.ContainsFunc(t.rows, func(r row) bool { return r.goal != goal{} }) {
		cells = append(cells, verdict)
	}
	return cells
}

func (r row) summary(system string) string {
	values := r.values[system]
	if len(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s–%s)",
		formatNumber(median(values)), formatNumber(slices.Min(values)), formatNumber(slices.Max(values)))
}

func (r row) ratio(rival string) string {
	if len(r.values[klamm]) == 0 || len(r.values[rival]) == 0 || median(r.values[rival]) == 0 {
		return ""
	}
	if ratio := median(r.values[klamm]) / median(r.values[rival]); ratio >= 0.01 {
		return fmt.Sprintf("%.2f", ratio)
	}
	return "under 0.01"
}

func (r row) verdict() string {
	if r.goal == (goal{}) {
		return ""
	}
	if len(r.values[klamm]) == 0 || r.goal.ofKafka && len(r.values[kafka]) == 0 {
		return r.goal.text + ": not measured"
	}
	unit := 1.0
	if r.goal.ofKafka {
		unit = median(r.values[kafka])
	}
	if got := median(r.values[klamm]); got >= r.goal.least*unit && got <= r.goal.most*unit {
		return r.goal.text + ": met"
	}
	return r.goal.text + ": **missed**"
}

// formatNumber gives small numbers three digits, and large ones commas.
func formatNumber(value float64) string {
	if value < 100 {
		return strconv.FormatFloat(value, 'g', 3, 64)
	}
	digits := strconv.FormatFloat(value, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
