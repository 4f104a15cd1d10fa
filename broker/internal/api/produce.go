package api

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// maxLoopTime is how long a Produce may keep an event loop. A small request can take far longer, if its
// batches decompress to much.
const maxLoopTime = 5 * time.Millisecond

// producerConn is what one connection's Produce requests leave for the next.
type producerConn struct {
	overtakingGuard
	slow bool // the last one took longer than maxLoopTime
}

// production is a Produce request between its appends and its reply.
type production struct {
	server *Server
	call   *rpc.Call
	conn   *producerConn
	resp   kmsg.ProduceResponse
	// Room in resp for a request with one topic, and for one with one partition.
	topic     [1]kmsg.ProduceResponseTopic
	partition [1]kmsg.ProduceResponseTopicPartition

	// The next partition to append, and the last error.
	topicIndex, partitionIndex int
	failure                    error

	// What verification found, if the request has a transactional id.
	refusal  error // of the whole request
	verdicts map[slot]verdict

	// open counts the partitions still awaited, and the handler itself until it has appended them all.
	open atomic.Int32
}

func (s *Server) produce(call *rpc.Call, req *kmsg.ProduceRequest) {
	conn, ok := call.Session.State.(*producerConn)
	if !ok {
		conn = &producerConn{}
		call.Session.State = conn
	}
	conn.countRequest()
	req.Topics = distinct(req.Topics,
		func(t *kmsg.ProduceRequestTopic) (topicRef, *[]kmsg.ProduceRequestTopicPartition) {
			return topicRef{name: t.Topic, id: t.TopicID}, &t.Partitions
		},
		func(p *kmsg.ProduceRequestTopicPartition) int32 { return p.Partition })
	p := &production{server: s, call: call, conn: conn}
	p.open.Store(1)
	p.resp.Version = req.Version
	p.layOut(req.Topics)
	if req.TransactionID != nil {
		p.verify(req)
	} else {
		p.start(req)
	}
}

// layOut gives the reply a place for each partition, with two allocations at most.
func (p *production) layOut(topics []kmsg.ProduceRequestTopic) {
	count := 0
	for t := range topics {
		count += len(topics[t].Partitions)
	}
	partitions := slices.Grow(p.partition[:0], count)[:count]
	p.resp.Topics = slices.Grow(p.topic[:0], len(topics))[:len(topics)]
	for t := range topics {
		in, out := &topics[t], &p.resp.Topics[t]
		out.Topic, out.TopicID = in.Topic, in.TopicID
		out.Partitions, partitions = slices.Clip(partitions[:len(in.Partitions)]), partitions[len(in.Partitions):]
	}
}

func (p *production) start(req *kmsg.ProduceRequest) {
	s := p.server
	if !p.conn.slow && p.appendRest(req, true) {
		p.conclude(req)
		return
	}
	s.working.Go(func() { // at most one for each connection
		s.slowProduces <- struct{}{}
		p.appendRest(req, false)
		<-s.slowProduces
		p.conclude(req)
	})
}

// appendRest reports whether it got through the request. On an event loop it stops after maxLoopTime.
func (p *production) appendRest(req *kmsg.ProduceRequest, onLoop bool) bool {
	began, resumed := time.Now(), p.topicIndex+p.partitionIndex > 0
	now := began
	for ; p.topicIndex < len(req.Topics); p.topicIndex, p.partitionIndex = p.topicIndex+1, 0 {
		in, out := &req.Topics[p.topicIndex], &p.resp.Topics[p.topicIndex]
		topic, topicErr := p.server.topicFor(p.call, kmsg.ACLOperationWrite, p.server.image(), p.ref(out))
		for ; p.partitionIndex < len(in.Partitions); p.partitionIndex++ {
			if onLoop && now.Sub(began) > maxLoopTime {
				return false
			}
			records, result := in.Partitions[p.partitionIndex].Records, &out.Partitions[p.partitionIndex]
			result.Default()
			result.Partition = in.Partitions[p.partitionIndex].Partition
			err := p.refusal
			if err == nil {
				err = topicErr
			}
			if err == nil {
				err = p.append(req, topic, records, result, now)
			}
			if err != nil {
				p.fail(result, err)
				p.conn.refused(records)
				p.failure = err
			}
			now = began.Add(time.Since(began)) // one reading of the clock, where Now takes two
		}
	}
	p.conn.slow = resumed || now.Sub(began) > maxLoopTime
	return true
}

func (p *production) conclude(req *kmsg.ProduceRequest) {
	switch {
	case partition.Acks(req.Acks) != partition.AcksNone:
		// The records are in the log, so the next request may start while these are replicated.
		p.call.Release()
		p.finishOne()
	case p.failure != nil:
		// Without a reply, a closed connection is the only way to make the client look again.
		p.call.Disconnect(fmt.Errorf("a produce with acks=0 failed: %w", p.failure))
	default:
		p.call.NoReply()
	}
}

// screen finds the faults that Kafka reports before it asks whether it leads the partition, in Kafka's order.
func screen(req *kmsg.ProduceRequest, topic *metadata.Topic, index int32, records []byte) error {
	if topic.Partition(index) == nil {
		return kerr.UnknownTopicOrPartition
	}
	switch b, err := batch.Sole(records, req.Version >= 7); {
	case err != nil:
		return err
	case req.TransactionID == nil && len(b) >= batch.HeaderSize && b.IsTransactional():
		return fmt.Errorf("a transactional batch needs a transactional id: %w", kerr.TransactionalIDAuthorizationFailed)
	case req.Acks < -1 || req.Acks > 1:
		return kerr.InvalidRequiredAcks
	case isInternal(topic.Name):
		return fmt.Errorf("clients cannot write to %s: %w", topic.Name, kerr.InvalidTopicException)
	}
	return nil
}

func (p *production) append(
	req *kmsg.ProduceRequest, topic *metadata.Topic, records []byte,
	result *kmsg.ProduceResponseTopicPartition, now time.Time,
) error {
	if err := screen(req, topic, result.Partition, records); err != nil {
		return err
	}
	replica, err := p.server.replicas.Find(topic, result.Partition)
	if err != nil {
		return err
	}
	if err := replica.CheckLeader(partition.AnyEpoch); err != nil {
		return err
	}
	var verified verdict
	if p.verdicts != nil {
		if verified = p.verdicts[slot{p.topicIndex, p.partitionIndex}]; verified.err != nil {
			return verified.err
		}
	}
	result.LogStartOffset = replica.Log().StartOffset()

	rules := replica.Config().Rules
	rules.AllowZstd, rules.NowMs = req.Version >= 7, now.UnixMilli()
	acks := partition.Acks(req.Acks)
	var at partition.Appended
	b, spans, err := p.server.records.Validate(records, rules, replica.ID(), p.call.ClientID, now)
	if err == nil {
		err = p.admit(replica, b)
	}
	if err == nil {
		at, err = replica.AppendVerified(b, verified.guard, acks, partition.AnyEpoch, now, spans.Written)
	} else if refusal := replica.Accepts(acks); refusal != nil {
		err = refusal // Kafka looks at this first; a good batch is spared taking the lock twice
	}
	spans.End(at, err)
	switch wire.ErrorCode(err) {
	case kerr.CorruptMessage.Code, kerr.MessageTooLarge.Code, kerr.RecordListTooLarge.Code:
		result.LogStartOffset = -1 // as in Kafka
	}
	if err != nil {
		return err
	}
	result.BaseOffset = at.BaseOffset
	if rules.LogAppendTime {
		result.LogAppendTime = at.Timestamp
	}
	if !at.Acknowledged {
		p.open.Add(1)
		timeout := time.Duration(req.TimeoutMillis) * time.Millisecond
		replica.Await(at.EndOffset, acks, at.LeaderEpoch, now, timeout, func(err error) {
			if err != nil {
				p.fail(result, err)
			}
			p.finishOne()
			spans.Acknowledged(acks, err)
		})
	} else {
		spans.Acknowledged(acks, nil)
	}
	return nil
}

func (p *production) admit(replica *partition.Partition, b batch.Batch) error {
	if segmentBytes := replica.Config().Log.SegmentBytes; int64(len(b)) > segmentBytes {
		return fmt.Errorf("a batch of %d bytes exceeds segment.bytes=%d: %w",
			len(b), segmentBytes, kerr.RecordListTooLarge)
	}
	return p.conn.check(replica.Log(), b)
}

func (p *production) fail(result *kmsg.ProduceResponseTopicPartition, err error) {
	result.ErrorCode, result.ErrorMessage = wire.ErrorCode(err), message(err)
	result.BaseOffset, result.LogAppendTime = -1, -1
	if p.resp.Version <= 3 && result.ErrorCode == kerr.KafkaStorageError.Code {
		result.ErrorCode = kerr.NotLeaderForPartition.Code // these clients do not know the other
	}
	if invalid, ok := errors.AsType[*batch.RecordsError](err); ok {
		for _, record := range invalid.Records {
			result.ErrorRecords = append(result.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{
				RelativeOffset: record.Index, ErrorMessage: &record.Message,
			})
		}
	}
}

func (p *production) finishOne() {
	if p.open.Add(-1) > 0 {
		return
	}
	for t := range p.resp.Topics {
		topic := &p.resp.Topics[t]
		for i := range topic.Partitions {
			result := &topic.Partitions[i]
			if result.ErrorCode == kerr.NotLeaderForPartition.Code && p.resp.Version >= 10 {
				p.hint(p.ref(topic), result)
			}
		}
	}
	p.call.Reply(&p.resp)
}

func (p *production) hint(ref topicRef, result *kmsg.ProduceResponseTopicPartition) {
	leader, ok := p.server.currentLeader(p.call, ref, result.Partition)
	if !ok {
		return
	}
	result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch = leader.Broker.NodeID, leader.Epoch
	named := func(b kmsg.ProduceResponseBroker) bool { return b.NodeID == leader.Broker.NodeID }
	if !slices.ContainsFunc(p.resp.Brokers, named) {
		p.resp.Brokers = append(p.resp.Brokers, kmsg.ProduceResponseBroker(leader.Broker))
	}
}

func (p *production) ref(topic *kmsg.ProduceResponseTopic) topicRef {
	return topicRef{name: topic.Topic, id: topic.TopicID, byID: p.resp.Version >= 13}
}
