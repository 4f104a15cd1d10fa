package txn

import (
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Description is a transactional id as operators see it.
type Description struct {
	TransactionalID string
	Producer        Producer
	Phase           kmsg.TransactionState
	TimeoutMs       int32
	StartedMs       int64            // of its latest transaction; -1 if the producer has had none
	Partitions      []TopicPartition // those that lack their marker; sorted, and not to be changed
}

func (e *entry) describe() Description {
	d := Description{e.id, e.producer, e.phase, e.timeoutMs, e.startedMs, e.partitions}
	if e.ending != nil {
		d.Partitions = e.ending.decision.unreached()
	}
	return d
}

// Describe tells of one id.
func (s *State) Describe(id string, reply Reply[Description]) {
	if e := s.entries[id]; e != nil {
		answer(s, reply, e.describe(), nil)
		return
	}
	answer(s, reply, Description{}, kerr.TransactionalIDNotFound)
}

// List tells of every id, in no particular order.
func (s *State) List(reply Reply[[]Description]) {
	all := make([]Description, len(s.deadlines))
	for i, e := range s.deadlines {
		all[i] = e.describe()
	}
	answer(s, reply, all, nil)
}

// Census counts transactional ids.
type Census struct {
	IDs    int
	Open   int // of those, how many have an undecided transaction
	Ending int // and how many await markers
	// Oldest is how long ago the first of the open and ending transactions began.
	Oldest time.Duration
}

// Count adds this State's ids to c, whether their records are committed or not.
func (s *State) Count(c *Census) {
	c.IDs += len(s.deadlines)
	for _, e := range s.deadlines {
		switch {
		case e.ongoing():
			c.Open++
		case e.prepared():
			c.Ending++
		default:
			continue
		}
		c.Oldest = max(c.Oldest, s.now.Sub(time.UnixMilli(e.startedMs)))
	}
}

// ByTopic yields each run of partitions that have the same topic, as the protocol groups them.
func ByTopic(partitions []TopicPartition) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		indexes := make([]int32, len(partitions))
		start := 0
		for i, tp := range partitions {
			indexes[i] = tp.Partition
			if i+1 == len(partitions) || partitions[i+1].Topic != tp.Topic {
				if !yield(tp.Topic, indexes[start:i+1:i+1]) {
					return
				}
				start = i + 1
			}
		}
	}
}
