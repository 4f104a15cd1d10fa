package differential

import (
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const commit, abort = true, false

// protocol is the newest version of each request that still means one of the two transaction protocols.
type protocol struct {
	name                       string
	produce, endTxn, txnCommit int16
}

var (
	classic   = protocol{"classic", 11, 4, 4}
	version2  = protocol{"version 2", 13, 5, 6}
	protocols = []protocol{classic, version2}
)

// lastClientAdd is the newest AddPartitionsToTxn that is not for brokers only.
const lastClientAdd = 3

// producer is what a client knows of its transactional id.
type producer struct {
	protocol
	name  string
	id    int64
	epoch int16
}

func (p producer) at(epoch int16) producer { p.epoch = epoch; return p }

// impostors returns the ways in which a request can misname a producer.
func (p producer) impostors() map[string]producer {
	return map[string]producer{
		"two epochs ago":      p.at(p.epoch - 2),
		"a future epoch":      p.at(p.epoch + 1),
		"another producer id": {p.protocol, p.name, unknownProducer, p.epoch},
		"an unknown id":       {p.protocol, p.name + "-unknown", p.id, p.epoch},
		"an empty id":         {p.protocol, "", p.id, p.epoch},
	}
}

func (p producer) renew() *kmsg.InitProducerIDRequest {
	return with(firstEpoch(&p.name), func(r *kmsg.InitProducerIDRequest) { r.ProducerID, r.ProducerEpoch = p.id, p.epoch })
}

// add fills in the fields of a client's request and those of a broker's.
func (p producer) add(t topic, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return alsoAdding(&kmsg.AddPartitionsToTxnRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{
			{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch},
		},
	}, t, partitions...)
}

func alsoAdding(req *kmsg.AddPartitionsToTxnRequest, t topic, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	entry := kmsg.AddPartitionsToTxnRequestTopic{Topic: t.name, Partitions: partitions}
	req.Topics = append(req.Topics, entry)
	req.Transactions[0].Topics = append(req.Transactions[0].Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(entry))
	return req
}

func (p producer) addOffsets(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

func (p producer) end(outcome bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: outcome}
}

func (p producer) commitOffset(m member, t topic, partition int32, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: t.name, TopicID: t.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
				{Partition: partition, Offset: offset, LeaderEpoch: 3, Metadata: new("a note")},
			},
		}},
	}
}

// send is a Produce of one transactional record.
func (s *session) send(p producer, t topic, partition, sequence int32) *kmsg.ProduceRequest {
	req := produce(t, partition, s.batch(1).from(p.id, p.epoch, sequence).in(transactionalFlag).bytes())
	req.TransactionID = &p.name
	return req
}

func describeTransactions(ids ...string) *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: ids}
}

// mustIn is must in a version of the script's choice.
func (s *session) mustIn(version int16, req kmsg.Request) any {
	s.prepare(req, false)
	req.SetVersion(version)
	reply := s.exchange(0, req)
	if !succeeded(reply) {
		s.abort("%s failed: %s", kmsg.NameForKey(req.Key()), s.normalise(reply))
	}
	return reply
}

// newProducer returns the third holder of an id, so that there are older epochs.
func (s *session) newProducer(short string, speaks protocol) producer {
	p := producer{protocol: speaks, name: s.name(short)}
	for range 3 {
		p = s.succeed(p)
	}
	return p
}

// succeed starts another producer with p's transactional id.
func (s *session) succeed(p producer) producer {
	var reply any
	s.eventually("a new epoch", func() bool {
		reply = s.call(0, firstEpoch(&p.name))
		return succeeded(reply)
	})
	r := as[*kmsg.InitProducerIDResponse](s, reply)
	p.id, p.epoch = r.ProducerID, r.ProducerEpoch
	return p
}

// announce does what a classic client does before it writes to partitions.
func (s *session) announce(p producer, t topic, partitions ...int32) {
	if p.protocol == classic {
		s.mustIn(lastClientAdd, p.add(t, partitions...))
	}
}

func (s *session) announceOffsets(p producer, group string) {
	if p.protocol == classic {
		s.must(0, p.addOffsets(group))
	}
}

// store writes one record in p's transaction.
func (s *session) store(p producer, t topic, partition, sequence int32) {
	s.announce(p, t, partition)
	s.mustIn(p.produce, s.send(p, t, partition, sequence))
}

// stage commits an offset in p's transaction.
func (s *session) stage(p producer, m member, t topic, partition int32, offset int64) {
	s.announceOffsets(p, m.group)
	s.mustIn(p.txnCommit, p.commitOffset(m, t, partition, offset))
}

// decide ends a transaction without waiting for its markers.
func (s *session) decide(p producer, outcome bool) producer {
	r := as[*kmsg.EndTxnResponse](s, s.mustIn(p.endTxn, p.end(outcome)))
	if p.protocol == version2 {
		p.id, p.epoch = r.ProducerID, r.ProducerEpoch
	}
	return p
}

func (s *session) finish(p producer, outcome bool) producer {
	p = s.decide(p, outcome)
	s.awaitMarkers(p)
	return p
}

func (s *session) stateOf(p producer) string {
	return as[*kmsg.DescribeTransactionsResponse](s, s.call(0, describeTransactions(p.name))).TransactionStates[0].State
}

func (s *session) awaitMarkers(p producer) {
	s.eventually("the markers", func() bool { return !strings.HasPrefix(s.stateOf(p), "Prepare") })
}

// txnStates are those that a script can hold a transactional id in.
var txnStates = []string{"Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "PrepareCommit", "PrepareAbort"}

// stalling is a topic whose partition 1 takes no marker, since too few of its replicas are in sync.
func (s *session) stalling() topic {
	return s.topic("t", layout{{0, 1}, {0, stopped}, {0, 1}}, "min.insync.replicas=2")
}

// release lets the markers through. If their topic were deleted instead, Kafka might send no other for 30 seconds.
func (s *session) release(t topic) {
	s.must(0, alterIncrementally(configResource{kmsg.ConfigResourceTypeTopic, t.name}, set("min.insync.replicas", "1")))
	req := kmsg.NewPtrListTransactionsRequest()
	req.StateFilters, req.TransactionalIDPattern = []string{"PrepareCommit", "PrepareAbort"}, new(s.prefix+".*")
	s.eventually("the stalled markers", func() bool {
		return len(as[*kmsg.ListTransactionsResponse](s, s.must(0, req)).TransactionStates) == 0
	})
}

// inState returns a new producer whose transaction, if it has had one, spans partition 0 of a stalling topic.
func (s *session) inState(short, state string, speaks protocol, t topic) producer {
	p := s.newProducer(short, speaks)
	if state == "Empty" {
		return p
	}
	s.store(p, t, 0, 0)
	switch outcome := strings.HasSuffix(state, "Commit"); {
	case strings.HasPrefix(state, "Complete"):
		p = s.finish(p, outcome)
	case strings.HasPrefix(state, "Prepare"):
		s.mustIn(lastClientAdd, p.add(t, 1))
		p = s.decide(p, outcome)
		s.eventually("the marker that can be written", func() bool {
			r := as[*kmsg.DescribeTransactionsResponse](s, s.call(0, describeTransactions(p.name)))
			return slices.Equal(r.TransactionStates[0].Topics[0].Partitions, []int32{1})
		})
	}
	return p
}

// inEveryTxnState runs a step on a new producer in each state, under each protocol, and compares what it leaves.
func (s *session) inEveryTxnState(t topic, states []string, step func(label string, p producer)) {
	for _, speaks := range protocols {
		for _, state := range states {
			label := state + " under " + speaks.name
			p := s.inState(label+s.serial(), state, speaks, t)
			step(label, p)
			if !strings.HasPrefix(state, "Prepare") {
				s.awaitMarkers(p)
			}
			s.ask("after "+s.steps[len(s.steps)-1].label, describeTransactions(p.name))
		}
	}
}

// serial keeps apart the names that a script makes in a loop.
func (s *session) serial() string { return " " + strconv.Itoa(len(s.steps)) }
