package main

import (
	"math"
	"testing"
)

func TestTableShowsMediansSpreadRatiosAndVerdicts(t *testing.T) {
	tab := &table{title: "Title"}
	for _, run := range []float64{3, 1, 2} {
		tab.add(klamm, sample{"Rate", run * 1e6, atLeast(1e6)}, sample{"CPU", run / 3, atMostKafka})
		tab.add(kafka, sample{"Rate", run * 5e5, atLeast(1e6)}, sample{"CPU", run / 4, atMostKafka})
	}
	const want = `### Title

| Measure | Klamm | Kafka | Klamm ÷ Kafka | Goal |
|---|---|---|---|---|
| Rate | 2,000,000 (1,000,000–3,000,000) | 1,000,000 (500,000–1,500,000) | 2.00 | at least 1,000,000: met |
| CPU | 0.667 (0.333–1) | 0.5 (0.25–0.75) | 1.33 | at most Kafka's: **missed** |
`
	if got := tab.String(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestVerdictJudgesKlammsMedianAndOnlyWhatWasMeasured(t *testing.T) {
	for _, test := range []struct {
		goal         goal
		klamm, kafka []float64
		want         string
	}{
		{atMost(300), []float64{1, 300, 900}, nil, "at most 300: met"},
		{atMost(300), []float64{1, 301, 302}, nil, "at most 300: **missed**"},
		{atMost(300), []float64{-1}, nil, "at most 300: met"},
		{atMost(300), []float64{math.NaN()}, nil, "at most 300: **missed**"},
		{atLeast(10), []float64{10}, nil, "at least 10: met"},
		{atLeast(10), []float64{9, 9, 99}, nil, "at least 10: **missed**"},
		{atMost(300), nil, []float64{1}, "at most 300: not measured"},
		{atMostKafka, []float64{2}, []float64{2}, "at most Kafka's: met"},
		{atMostKafka, []float64{2}, nil, "at most Kafka's: not measured"},
		{goal{}, []float64{2}, []float64{1}, ""},
	} {
		r := row{goal: test.goal, values: map[string][]float64{klamm: test.klamm, kafka: test.kafka}}
		if got := r.verdict(); got != test.want {
			t.Errorf("Klamm %v, Kafka %v: got %q, want %q", test.klamm, test.kafka, got, test.want)
		}
	}
}
