package transactions

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/txn"
)

// The pause before a marker is sent again starts short, because the usual cause is a broker that has not yet heard of
// an election.
const (
	minMarkerBackoff = 2 * time.Millisecond
	maxMarkerBackoff = 250 * time.Millisecond
	// markerPatience is how long a transaction's markers may fail before that is logged.
	markerPatience = 10 * time.Second
)

var errUnanswered = errors.New("the reply does not name the partition")

// marking is a decision on the way to its partitions. Each of those is in one markerPart at a time, until its marker
// is committed or it no longer exists.
type marking struct {
	*txn.Decision
	coordinatorEpoch int32
	began            time.Time
	left             atomic.Int64 // partitions
}

// markerPart is some of a transaction's partitions.
type markerPart struct {
	*marking
	partitions []txn.TopicPartition
	backoff    time.Duration // before this attempt
}

func (p markerPart) sizeBytes() int { return encodedBytes(p.partitions) }

func (c *Coordinator) beginMarking(d *txn.Decision, coordinatorEpoch int32) {
	m := &marking{Decision: d, coordinatorEpoch: coordinatorEpoch, began: time.Now()}
	m.left.Store(int64(len(d.Partitions)))
	c.route(markerPart{marking: m, partitions: d.Partitions})
}

// route sends each partition's marker to its present leader.
func (c *Coordinator) route(p markerPart) {
	if p.Withdrawn() {
		return
	}
	image, byLeader, gone := c.options.Image(), map[int32][]txn.TopicPartition{}, 0
	for _, tp := range p.partitions {
		if topic := image.TopicByName(tp.Topic); topic == nil || topic.Partition(tp.Partition) == nil {
			p.Reached(tp)
			gone++
		} else {
			leader := topic.Partition(tp.Partition).Leader
			byLeader[leader] = append(byLeader[leader], tp)
		}
	}
	for leader, partitions := range byLeader {
		if leader != c.options.NodeID {
			part := markerPart{p.marking, partitions, p.backoff}
			if err := c.markers.post(leader, part); err != nil {
				c.retry(part, err)
			}
		}
	}
	if local := byLeader[c.options.NodeID]; local != nil { // last, while the others travel
		parts := []markerPart{{p.marking, local, p.backoff}}
		c.options.WriteMarkers(markerRequest(parts), func(resp *kmsg.WriteTxnMarkersResponse) {
			c.readOutcomes(parts, resp)
		})
	}
	c.countMarked(p.marking, gone)
}

func (c *Coordinator) carryMarkers(parts []markerPart, send exchange) {
	parts = slices.DeleteFunc(parts, func(p markerPart) bool { return p.Withdrawn() })
	if len(parts) == 0 {
		return
	}
	resp, err := send(markerRequest(parts))
	if err == nil {
		c.readOutcomes(parts, resp.(*kmsg.WriteTxnMarkersResponse))
		return
	}
	for _, p := range parts {
		c.retry(p, err)
	}
}

func markerRequest(parts []markerPart) *kmsg.WriteTxnMarkersRequest {
	req := &kmsg.WriteTxnMarkersRequest{Markers: make([]kmsg.WriteTxnMarkersRequestMarker, len(parts))}
	req.Version = req.MaxVersion()
	for i, p := range parts {
		marker := &req.Markers[i]
		marker.ProducerID, marker.ProducerEpoch, marker.Committed = p.Producer.ID, p.Producer.Epoch, p.Commit
		marker.CoordinatorEpoch, marker.TransactionVersion = p.coordinatorEpoch, int8(p.Version)
		for topic, partitions := range txn.ByTopic(p.partitions) {
			marker.Topics = append(marker.Topics,
				kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: partitions})
		}
	}
	return req
}

func (c *Coordinator) readOutcomes(parts []markerPart, resp *kmsg.WriteTxnMarkersResponse) {
	type target struct {
		producerID int64
		topic      string
		partition  int32
	}
	codes := map[target]int16{}
	for _, marker := range resp.Markers {
		for _, topic := range marker.Topics {
			for _, result := range topic.Partitions {
				codes[target{marker.ProducerID, topic.Topic, result.Partition}] = result.ErrorCode
			}
		}
	}
	for _, p := range parts {
		var failed []txn.TopicPartition
		var cause error
		for _, tp := range p.partitions {
			switch code, answered := codes[target{p.Producer.ID, tp.Topic, tp.Partition}]; {
			case !answered:
				failed, cause = append(failed, tp), errUnanswered
			case code == 0 || code == kerr.InvalidProducerEpoch.Code:
				// A partition that has seen a later epoch has nothing of this one open, and will never take this.
				p.Reached(tp)
			default:
				failed, cause = append(failed, tp), kerr.ErrorForCode(code)
			}
		}
		if failed != nil {
			c.retry(markerPart{p.marking, failed, p.backoff}, cause)
		}
		c.countMarked(p.marking, len(p.partitions)-len(failed))
	}
}

// retry never gives up: a partition without its marker holds back its readers for good. A coordinator that has been
// replaced stops when it learns of that.
func (c *Coordinator) retry(p markerPart, cause error) {
	c.totals.markerRetries.Add(int64(len(p.partitions)))
	if waited := time.Since(p.began); waited > markerPatience {
		c.markerWarning.Do(func() {
			c.options.Logger.Warn("cannot write a transaction's marker; still trying",
				"transactional_id", p.TransactionalID, "topic", p.partitions[0].Topic,
				"partition", p.partitions[0].Partition, "waited", waited.Round(time.Second), "cause", cause)
		})
	}
	p.backoff = min(max(2*p.backoff, minMarkerBackoff), maxMarkerBackoff)
	time.AfterFunc(p.backoff, func() { c.spawn(func() { c.route(p) }) })
}

func (c *Coordinator) countMarked(m *marking, partitions int) {
	if partitions > 0 && m.left.Add(-int64(partitions)) == 0 {
		partition, _ := c.locate(m.TransactionalID)
		c.shards.Tell(partition, func(s *txn.State) { s.Marked(m.Decision) })
	}
}
