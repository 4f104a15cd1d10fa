package watch

import "github.com/klamm-mq/klamm/client/internal/console/ask"

// plus adds two amounts, of which either may be unknown.
func plus[N int64 | float64](a, b N) N {
	if a < 0 || b < 0 {
		return max(a, b)
	}
	return a + b
}

func (s *Snapshot) sum() {
	total := &s.Totals
	total.Brokers, total.Groups = len(s.Brokers), len(s.Groups)
	total.SizeBytes, total.WrittenPerSecond, total.ConsumedPerSecond = ask.Unknown, ask.Unknown, ask.Unknown
	for _, b := range s.Brokers {
		total.Replicas += b.Replicas
		total.SizeBytes = plus(total.SizeBytes, b.SizeBytes)
		if b.Down {
			total.BrokersDown++
		}
	}
	for _, t := range s.Topics {
		t.Messages, t.SizeBytes = ask.Unknown, ask.Unknown
		for _, p := range t.Partitions {
			t.count(p.State)
			total.count(p.State)
			t.Messages, t.SizeBytes = plus(t.Messages, p.Messages()), plus(t.SizeBytes, p.SizeBytes)
		}
		if !t.Internal {
			total.Topics++
		}
	}
	for _, g := range s.Groups {
		g.measure(s)
		total.Lag = plus(total.Lag, g.Lag)
	}
}

// rateSince fills in the rates. It compares partition by partition, so that one that comes, goes or is
// rewound makes no spike.
func (s *Snapshot) rateSince(before *Snapshot) {
	seconds := s.Taken.Sub(before.Taken).Seconds()
	advance := func(from, to int64) float64 {
		if from < 0 || to < from {
			return 0
		}
		return float64(to-from) / seconds
	}
	s.Totals.WrittenPerSecond, s.Totals.ConsumedPerSecond = 0, 0
	for _, t := range s.Topics {
		t.WrittenPerSecond = 0
		if old := before.Topic(t.Name); old != nil && old.id == t.id {
			for i := range min(len(t.Partitions), len(old.Partitions)) {
				t.WrittenPerSecond += advance(old.Partitions[i].End, t.Partitions[i].End)
			}
		}
		if !t.Internal {
			s.Totals.WrittenPerSecond += t.WrittenPerSecond
		}
	}
	for _, g := range s.Groups {
		g.ConsumedPerSecond = 0
		if old := before.Group(g.ID); old != nil {
			for _, p := range g.Positions {
				if was := old.Position(p.Topic, p.Partition); was != nil {
					g.ConsumedPerSecond += advance(was.Committed, p.Committed)
				}
			}
		}
		s.Totals.ConsumedPerSecond += g.ConsumedPerSecond
	}
}
