package history

import (
	"fmt"
	"maps"
	"slices"
)

// The ways in which a Bank can be wrong, besides those that it shares with a History.
const (
	Torn           Kind = "part of a transaction is visible"
	AbortedVisible Kind = "aborted record is visible"
	Unbalanced     Kind = "accounts do not keep their total"
	CursorApart    Kind = "offsets and records did not commit together"
)

// Transfer is one transaction. It posts Amount out of one account and into another, and commits Order+1 as the offset
// of its teller's group. So each teller's committed transfers have the orders 0, 1, 2 and so on.
type Transfer struct {
	ID       Value // its Producer is the teller
	Order    int64
	From, To int32
	Amount   int64
	// Outcome is Refused unless its commit was sent and may have been taken.
	Outcome Outcome
}

// Postings returns the transfer's two records.
func (t Transfer) Postings() [2]Posting {
	return [2]Posting{{t.ID, t.From, -t.Amount}, {t.ID, t.To, t.Amount}}
}

// Posting is one record of a transfer.
type Posting struct {
	Transfer Value
	Account  int32
	Amount   int64
}

// Entry is a posting as a read_committed consumer got it.
type Entry struct {
	Offset int64
	Posting
}

// Bank is everything known about one topic that is written in transactions.
type Bank struct {
	Transfers []Transfer
	// Statements is what each reader got from each partition, up to its end when no transaction was open any more.
	Statements map[string][][]Entry
	// Cursors is each teller's offset then, or 0 if it had none.
	Cursors map[int32]int64
}

// Check judges a bank.
func (b *Bank) Check() Verdict {
	verdict := Verdict{}
	readers := slices.Sorted(maps.Keys(b.Statements))
	for _, reader := range readers {
		for partition, entries := range b.Statements[reader] {
			if !slices.Equal(entries, b.Statements[readers[0]][partition]) {
				verdict.add(Conflict, int32(partition), "%s and %s read different records", readers[0], reader)
			}
		}
		b.checkStatement(verdict, reader)
	}
	return verdict
}

func (b *Bank) checkStatement(verdict Verdict, reader string) {
	fail := func(kind Kind, format string, args ...any) {
		verdict.note(kind, reader+": "+fmt.Sprintf(format, args...))
	}
	seen, total := map[Posting]bool{}, int64(0)
	for _, entry := range slices.Concat(b.Statements[reader]...) {
		if seen[entry.Posting] {
			fail(Duplicate, "%+v", entry)
		}
		seen[entry.Posting] = true
		total += entry.Amount
	}
	if total != 0 {
		fail(Unbalanced, "they sum to %d", total)
	}
	orders := map[int32][]int64{}
	for _, t := range b.Transfers {
		postings := t.Postings()
		out, in := seen[postings[0]], seen[postings[1]]
		delete(seen, postings[0])
		delete(seen, postings[1])
		switch {
		case (out || in) && t.Outcome == Refused:
			fail(AbortedVisible, "%+v", t)
		case out != in:
			fail(Torn, "%+v", t)
		case !out && t.Outcome == Acknowledged:
			fail(Lost, "%+v", t)
		}
		if out && in {
			orders[t.ID.Producer] = append(orders[t.ID.Producer], t.Order)
		}
	}
	for posting := range seen {
		fail(Invented, "%+v", posting)
	}
	for teller, cursor := range b.Cursors {
		done := slices.Sorted(slices.Values(orders[teller]))
		if n := int64(len(done)); n != cursor || n > 0 && done[n-1] != n-1 || len(slices.Compact(done)) != int(n) {
			fail(CursorApart, "teller %d is at offset %d, and its %d transfers are not one for each before",
				teller, cursor, n)
		}
	}
}
