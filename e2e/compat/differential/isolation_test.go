package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func committed(req *fetchRequest) *fetchRequest {
	req.IsolationLevel = 1
	return req
}

func describeProducers(t topic, partitions ...int32) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: partitions}},
	}
}

var _ = define(kmsg.Produce, "a transaction in every state", func(s *session) {
	t := s.stalling()
	defer s.release(t)
	// Both servers hold a Produce of version 2 for a while if markers are outstanding.
	states := txnStates[:5]
	s.inEveryTxnState(t, states, func(state string, p producer) {
		if !strings.HasPrefix(state, "Prepare") {
			for label, impostor := range sorted(p.impostors()) {
				s.ask(state+", "+label, s.send(impostor, t, 2, 0))
			}
			s.ask(state+", unchanged", describeTransactions(p.name))
		}
		s.ask(state+", a new partition", s.send(p, t, 2, 0))
	})
	s.ask("the producers", describeProducers(t, 0, 2))
}).since(10) // It is slow, and transactions mean the same in all versions up to that.

var _ = define(kmsg.Produce, "sequences in transactions", func(s *session) {
	t := s.topic("t", triple)
	p := s.newProducer("p", s.speaking(classic.produce))
	s.announce(p, t, 0, 1)
	s.ask("a first batch with a late sequence", s.send(p, t, 1, 5))
	s.ask("the first batch", s.send(p, t, 0, 0))
	s.ask("a retry", s.send(p, t, 0, 0))
	s.ask("a gap", s.send(p, t, 0, 2))
	s.ask("the second batch", s.send(p, t, 0, 1))
	s.ask("an old epoch", s.send(p.at(p.epoch-1), t, 0, 2))
	s.ask("outside its open transaction", produce(t, 0, s.batch(1).from(p.id, p.epoch, 2).bytes()))
	s.ask("no transactional id in an open transaction", with(s.send(p, t, 0, 2), func(r *kmsg.ProduceRequest) {
		r.TransactionID = nil
	}))
	s.ask("a future epoch", s.send(p.at(p.epoch+1), t, 0, 0))
	next := s.finish(p, commit)
	s.ask("a retry after the commit", s.send(p, t, 1, 5))
	s.ask("a late batch after the commit", s.send(p, t, 0, 2))
	s.announce(next, t, 0)
	s.ask("the next transaction goes on counting", s.send(next, t, 0, 2))
	s.ask("a retry, unless the next transaction counts from 0", s.send(next, t, 0, 0))
	s.succeed(next)
	s.ask("fenced", s.send(next, t, 0, 3))
	s.ask("fenced, in a new partition", s.send(next, t, 2, 0))
	s.ask("the logs", fetchAll(committed(fetch(t, 0, 0)), fetch(t, 1, 0), fetch(t, 2, 0)))
	s.ask("the producers", describeProducers(t, 0, 1, 2))
}).since(3)

var _ = define(kmsg.Produce, "a first batch that fails verification", func(s *session) {
	t, p := s.topic("t", single), s.newProducer("p", classic)
	s.ask("the first batch, too early", s.send(p, t, 0, 0))
	s.announce(p, t, 0)
	s.ask("the second, which was in flight", s.send(p, t, 0, 1))
	s.ask("a retry of the first", s.send(p, t, 0, 0))
	s.ask("a retry of the second", s.send(p, t, 0, 1))
}).since(3)

var _ = define(kmsg.Produce, "a transaction in wrong places", func(s *session) {
	t := s.topic("t", spread, "min.insync.replicas=2")
	p, other := s.newProducer("p", s.speaking(classic.produce)), s.newProducer("other", classic)
	s.announce(p, t, following, degraded)
	s.askAt(follower, "a leader that is not the coordinator", s.send(p, t, following, 0))
	s.askAt(follower, "the same, fenced", s.send(other.at(0), t, following, 0))
	s.askAt(follower, "the same, unannounced", s.send(other, t, following, 0))
	s.ask("a follower", s.send(p, t, following, 1))
	s.ask("no replica here", s.send(p, t, elsewhere, 0))
	s.ask("too few in sync", s.send(p, t, degraded, 0))
	s.ask("an unknown partition", s.send(p, t, noSuchPartition, 0))
	s.ask("an unknown topic", s.send(p, s.unknownTopic(), 0, 0))
	// Under version 2 Kafka would add it, and later write a marker among its coordinator's records.
	if p.protocol == classic {
		s.ask("the transaction topic", s.send(p, s.find(txnTopic), 0, 0))
	}
	s.ask("no producer id", s.send(producer{name: p.name, id: -1, epoch: -1}, s.topic("nobody", single), 0, -1))
	both := func(second *kmsg.ProduceRequest) *kmsg.ProduceRequest {
		return with(s.send(p, t, leading, 0), func(r *kmsg.ProduceRequest) {
			r.Topics = append(r.Topics, second.Topics...)
		})
	}
	plain := s.topic("plain", single)
	s.ask("two producers in one request", both(s.send(other, plain, 0, 0)))
	s.ask("beside a plain batch", both(produce(plain, 0, s.batch(1).bytes())))
	s.ask("what was added", describeTransactions(p.name, other.name))
	s.ask("acks=1", acks(1, s.send(p, t, leading, 1)))
}).since(3)

// interleave leaves a partition with these offsets, and returns the producer of the open transaction.
//
//	0 plain, 1 a, 2 b, 3 a's abort, 4 a, 5 b's commit, 6 c, 7 a's abort, 8 plain, 9 c's abort, 10 b, 11 plain
func (s *session) interleave(t topic) producer {
	a, b, c := s.newProducer("a", classic), s.newProducer("b", version2), s.newProducer("c", version2)
	plain := func(ms int64) { s.must(0, produce(t, 0, s.batch(1).later(ms).bytes())) }
	plain(0)
	s.store(a, t, 0, 0)
	s.store(b, t, 0, 0)
	s.finish(a, abort)
	s.store(a, t, 0, 1)
	b = s.finish(b, commit)
	s.store(c, t, 0, 0)
	s.finish(a, abort)
	plain(2000)
	s.finish(c, abort)
	s.store(b, t, 0, 0)
	plain(5000)
	return b
}

var _ = define(kmsg.Fetch, "transactions", func(s *session) {
	t := s.topic("t", single)
	open := s.interleave(t)
	for offset := range int64(14) {
		s.ask(fmt.Sprint("committed from ", offset), committed(fetch(t, 0, offset)))
	}
	s.ask("uncommitted", fetch(t, 0, 0))
	s.must(0, deleteRecords(t, 0, 5))
	s.ask("a transaction that began before the start", committed(fetch(t, 0, 5)))
	waiting := s.begin("woken by a commit", with(committed(fetch(t, 0, 10)), func(r *fetchRequest) {
		r.MaxWaitMillis, r.MinBytes = longMs, 1
	}))
	s.finish(open, commit)
	waiting()
})

var _ = define(kmsg.Fetch, "aborted transactions and a limit", func(s *session) {
	t := s.topic("t", single)
	s.interleave(t)
	for _, offset := range []int64{0, 2, 4} {
		s.ask(fmt.Sprint("one committed batch from ", offset),
			fetchWith(committed(fetch(t, 0, offset)), func(p *fetchPartition) { p.PartitionMaxBytes = 1 }))
	}
})

var _ = define(kmsg.ListOffsets, "transactions", func(s *session) {
	t := s.topic("t", triple)
	p := s.newProducer("p", version2)
	s.fill(t, 0)
	s.store(p, t, 0, 0)
	s.must(0, produce(t, 0, s.batch(1).later(9000).bytes()))
	isolated := func(r *listOffsetsRequest) { r.IsolationLevel = 1 }
	s.askEveryTime("an open transaction", t, 0, unchanged)
	s.askEveryTime("an open transaction, committed only", t, 0, isolated)
	s.must(0, deleteRecords(t, 0, 7))
	s.ask("an open transaction before the start", with(listOffsets(t, 0, latest), isolated))
	s.ask("an open transaction before the start", describeProducers(t, 0))
	s.finish(p, abort)
	s.askEveryTime("a marker at the end", t, 0, isolated)
	s.ask("a marker's time", listOffsets(t, 0, s.epoch()+10_000))
})

var _ = define(kmsg.DescribeProducers, "partitions", func(s *session) {
	t, wide := s.topic("t", single), s.topic("wide", spread)
	s.ask("no producers", describeProducers(t, 0))
	s.interleave(t)
	s.must(0, produce(t, 0, s.batch(3).from(unknownProducer, 4, 0).bytes()))
	s.ask("idempotent, open and ended", describeProducers(t, 0))
	s.ask("every part", describeProducers(wide, leading, following, elsewhere, degraded, noSuchPartition, -1))
	s.ask("a partition twice", describeProducers(t, 0, 0))
	s.ask("no leader", describeProducers(s.side.offline, 0))
	s.ask("an unknown topic", describeProducers(s.unknownTopic(), 0))
	s.ask("an invalid name", describeProducers(topic{name: "a b"}, 0))
	s.ask("no partitions", describeProducers(t))
	s.ask("no topics", &kmsg.DescribeProducersRequest{})
})

// marker is an operator's or a coordinator's request.
func (p producer) marker(outcome bool, coordinatorEpoch int32, t topic, partitions ...int32) *kmsg.WriteTxnMarkersRequest {
	m := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: p.id, ProducerEpoch: p.epoch, Committed: outcome, CoordinatorEpoch: coordinatorEpoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: partitions}},
	}
	if p.protocol == version2 {
		m.TransactionVersion = 2
	}
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{m}}
}

var _ = define(kmsg.WriteTxnMarkers, "epochs", func(s *session) {
	for _, speaks := range protocols {
		t, p := s.topic(fmt.Sprint("t", speaks.endTxn), single), s.newProducer(speaks.name, speaks)
		s.store(p, t, 0, 0)
		for _, step := range []struct {
			label              string
			ahead              int16
			byCoordinatorEpoch int32
		}{
			{"an old epoch", -1, 5}, {"the same epoch", 0, 5}, {"the next epoch", 1, 5}, {"the same again", 1, 5},
			{"a fenced coordinator", 2, 4}, {"an operator", 2, -1}, {"a new coordinator", 2, 6},
		} {
			label := step.label + " under " + speaks.name
			s.ask(label, p.at(p.epoch+step.ahead).marker(abort, step.byCoordinatorEpoch, t, 0))
			s.ask(label, describeProducers(t, 0))
		}
		s.ask("the log under "+speaks.name, committed(fetch(t, 0, 0)))
	}
})

var _ = define(kmsg.WriteTxnMarkers, "places", func(s *session) {
	t, p := s.topic("t", spread, "min.insync.replicas=2"), producer{id: unknownProducer}
	s.ask("every part", p.marker(commit, 0, t, leading, following, elsewhere, degraded, noSuchPartition, -1))
	s.ask("an unknown topic", p.marker(commit, 0, s.unknownTopic(), 0))
	s.ask("no leader", p.marker(commit, 0, s.side.offline, 0))
	s.ask("the offsets topic", p.marker(abort, 0, topic{name: offsetsTopic}, 0, noSuchPartition))
	s.askAt(follower, "the offsets topic elsewhere", p.marker(abort, 0, topic{name: offsetsTopic}, 0))
	s.ask("no producer id", producer{id: -1}.marker(abort, 0, t, leading))
	s.ask("no epoch", producer{id: unknownProducer + 2, epoch: -1}.marker(abort, 0, t, leading))
	s.ask("two producers", with(p.marker(abort, 0, t, leading), func(r *kmsg.WriteTxnMarkersRequest) {
		r.Markers = append(r.Markers, producer{id: unknownProducer + 1}.marker(commit, 0, t, leading).Markers...)
	}))
	s.ask("no markers", &kmsg.WriteTxnMarkersRequest{})
	s.ask("the log", committed(fetch(t, leading, 0)))
})
