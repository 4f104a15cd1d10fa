package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind is a way in which a history can be wrong.
type Kind string

// The kinds, worded for a report.
const (
	Lost           Kind = "acknowledged value is missing"
	Duplicate      Kind = "value is stored twice"
	Conflict       Kind = "two values at one offset"
	RefusedVisible Kind = "refused value is visible"
	Invented       Kind = "value was never sent there"
	Reordered      Kind = "producer's values are out of order"
	Skipped        Kind = "reader skips"
	WentBack       Kind = "reader goes back"
	CommitLost     Kind = "acknowledged commit is lost"
	CommitInvented Kind = "offset was never committed"
	Stalled        Kind = "no progress after healing"
)

const maxExamples = 5

// Finding is all the violations of one kind.
type Finding struct {
	Count    int
	Examples []string
}

// Verdict is empty for a sound history.
type Verdict map[Kind]Finding

// Kinds returns the kinds of violation that were found, sorted.
func (v Verdict) Kinds() []Kind { return slices.Sorted(maps.Keys(v)) }

func (v Verdict) String() string {
	var text strings.Builder
	for _, kind := range v.Kinds() {
		fmt.Fprintf(&text, "%s (%d):\n\t%s\n", kind, v[kind].Count, strings.Join(v[kind].Examples, "\n\t"))
	}
	return text.String()
}

func (v Verdict) add(kind Kind, partition int32, format string, args ...any) {
	v.note(kind, fmt.Sprintf("partition %d: ", partition)+fmt.Sprintf(format, args...))
}

func (v Verdict) note(kind Kind, example string) {
	finding := v[kind]
	if finding.Count++; finding.Count <= maxExamples {
		finding.Examples = append(finding.Examples, example)
	}
	v[kind] = finding
}

// Check judges a history.
func (h *History) Check() Verdict {
	verdict := Verdict{}
	for partition := range h.Partitions {
		c := partitionCheck{History: h, verdict: verdict, partition: partition}
		c.replicas()
		c.sends()
		c.runs()
		for _, reader := range h.Readers {
			c.coverage(reader)
		}
	}
	h.checkLookups(verdict)
	return verdict
}

type partitionCheck struct {
	*History
	verdict   Verdict
	partition int32

	log             map[int64]Value // of the longest replica, with which every other must agree
	records         []Record        // the same, in order
	acknowledgedEnd int64
}

func (c *partitionCheck) report(kind Kind, format string, args ...any) {
	c.verdict.add(kind, c.partition, format, args...)
}

func (c *partitionCheck) replicas() {
	replicas := slices.DeleteFunc(slices.Clone(c.Replicas), func(r Replica) bool {
		return r.Partition != c.partition
	})
	for _, r := range replicas {
		if len(r.Records) > len(c.records) {
			c.records = r.Records
		}
	}
	c.log = make(map[int64]Value, len(c.records))
	for _, record := range c.records {
		c.log[record.Offset] = record.Value
	}
	for _, r := range replicas {
		c.read(fmt.Sprintf("the replica on broker %d", r.Broker), 0, r.Records)
		if len(r.Records) < len(c.records) {
			c.report(Stalled, "broker %d has %d of %d records", r.Broker, len(r.Records), len(c.records))
		}
	}
}

// read checks that records are the log's, one by one from an offset.
func (c *partitionCheck) read(reader string, next int64, records []Record) {
	for _, record := range records {
		switch {
		case record.Offset > next:
			c.report(Skipped, "%s gave offset %d in place of %d", reader, record.Offset, next)
		case record.Offset < next:
			c.report(WentBack, "%s gave offset %d in place of %d", reader, record.Offset, next)
		}
		next = record.Offset + 1
		if stored, ok := c.log[record.Offset]; !ok {
			c.report(Conflict, "%s gave %s at offset %d, which the log lacks", reader, record.Value, record.Offset)
		} else if stored != record.Value {
			c.report(Conflict, "%s gave %s at offset %d, the log %s", reader, record.Value, record.Offset, stored)
		}
	}
}

func (c *partitionCheck) sends() {
	offsets := c.storedOffsets()
	progressed := false
	for _, s := range c.Sends {
		if s.Partition != c.partition {
			continue
		}
		offset, stored := offsets[s.Value]
		delete(offsets, s.Value)
		switch {
		case s.Outcome == Refused && stored:
			c.report(RefusedVisible, "%s is at offset %d", s.Value, offset)
		case s.Outcome == Acknowledged && !stored:
			c.report(Lost, "%s was acknowledged at offset %d", s.Value, s.Offset)
		case s.Outcome == Acknowledged && offset != s.Offset:
			c.report(Conflict, "%s was acknowledged at offset %d and is at %d", s.Value, s.Offset, offset)
		}
		if s.Outcome == Acknowledged {
			progressed = progressed || s.Began > c.Healed
			c.acknowledgedEnd = max(c.acknowledgedEnd, s.Offset+1)
		}
	}
	for _, offset := range slices.Sorted(maps.Values(offsets)) {
		c.report(Invented, "%s is at offset %d", c.log[offset], offset)
	}
	if !progressed {
		c.report(Stalled, "no later write was acknowledged")
	}
}

// storedOffsets finds the first copy of each value, and on the way duplicates and changes of order.
func (c *partitionCheck) storedOffsets() map[Value]int64 {
	offsets, latest := make(map[Value]int64, len(c.records)), map[int32]Value{}
	for _, record := range c.records {
		value := record.Value
		if first, ok := offsets[value]; ok {
			c.report(Duplicate, "%s is at offsets %d and %d", value, first, record.Offset)
			continue
		}
		if before, ok := latest[value.Producer]; ok && before.Number > value.Number {
			c.report(Reordered, "%s at offset %d follows %s", value, record.Offset, before)
		}
		offsets[value], latest[value.Producer] = record.Offset, value
	}
	return offsets
}

func (c *partitionCheck) runs() {
	for _, run := range c.Runs {
		if run.Partition == c.partition && len(run.Records) > 0 {
			c.read(run.Reader, run.Records[0].Offset, run.Records)
		}
	}
}

// coverage checks that a reader's runs leave no gap between them, and reach what was acknowledged.
func (c *partitionCheck) coverage(reader string) {
	runs := slices.DeleteFunc(slices.Clone(c.Runs), func(run Run) bool {
		return run.Reader != reader || run.Partition != c.partition || len(run.Records) == 0
	})
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Compare(a.Records[0].Offset, b.Records[0].Offset) })
	var end int64
	for _, run := range runs {
		if start := run.Records[0].Offset; start > end {
			c.report(Skipped, "%s resumed at offset %d, having read up to %d", reader, start, end)
		}
		end = max(end, run.Records[len(run.Records)-1].Offset+1)
	}
	if end < c.acknowledgedEnd {
		c.report(Stalled, "%s read up to offset %d of %d", reader, end, c.acknowledgedEnd)
	}
}
