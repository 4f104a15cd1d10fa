package differential

import (
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type initRequest = kmsg.InitProducerIDRequest

func within(ms int32, req *initRequest) *initRequest {
	req.TransactionTimeoutMillis = ms
	return req
}

var _ = define(kmsg.InitProducerID, "transactional ids", func(s *session) {
	id := s.name("p")
	for _, ms := range []int32{math.MinInt32, -1, 0, 900_001, math.MaxInt32, 900_000, 1} {
		s.ask(fmt.Sprint("a time-out of ", ms), within(ms, firstEpoch(&id)))
		s.ask(fmt.Sprint("after a time-out of ", ms), describeTransactions(id))
	}
	s.askAt(follower, "not the coordinator", firstEpoch(&id))
	s.askAt(follower, "not the coordinator, and no time-out", within(0, firstEpoch(&id)))
	s.ask("a long id", firstEpoch(new(s.name(strings.Repeat("ü", 5000)))))
	stranger := producer{name: s.name("stranger"), id: unknownProducer, epoch: 5}
	s.ask("a producer that the coordinator has forgotten", stranger.renew())
	s.ask("a producer that the coordinator had forgotten", describeTransactions(stranger.name))
	s.ask("an id without an epoch", stranger.at(-1).renew())
})

var _ = define(kmsg.InitProducerID, "a successor in every state", func(s *session) {
	t := s.stalling()
	defer s.release(t)
	s.inEveryTxnState(t, txnStates, func(state string, p producer) {
		s.ask(state+", an excessive time-out", within(900_001, firstEpoch(&p.name)))
		s.ask(state+", an excessive time-out", describeTransactions(p.name))
		s.askUntilDone(state, p, firstEpoch(&p.name))
	})
})

// askUntilDone repeats a request for as long as the answer is to wait for markers that can be written. Kafka gives
// that answer at once, and Klamm only if they take long.
func (s *session) askUntilDone(label string, p producer, req kmsg.Request) any {
	stalled := strings.HasPrefix(s.stateOf(p), "Prepare")
	reply := s.ask(label, req)
	if !stalled && strings.Contains(s.normalise(reply).String(), "CONCURRENT_TRANSACTIONS") {
		s.awaitMarkers(p)
		s.steps = s.steps[:len(s.steps)-1]
		reply = s.ask(label, req)
	}
	return reply
}

var _ = define(kmsg.InitProducerID, "a new epoch in every state", func(s *session) {
	t := s.stalling()
	defer s.release(t)
	s.inEveryTxnState(t, txnStates, func(state string, p producer) {
		s.askUntilDone(state, p, p.renew())
		s.ask(state+", again", p.renew())
	})
	for label, change := range sorted(map[string]func(producer) producer{
		"one epoch ago":       func(p producer) producer { return p.at(p.epoch - 1) },
		"two epochs ago":      func(p producer) producer { return p.at(p.epoch - 2) },
		"another producer id": func(p producer) producer { p.id = unknownProducer; return p },
	}) {
		s.inEveryTxnState(t, txnStates[:3], func(state string, p producer) {
			s.askUntilDone(state+", "+label, p, change(p).renew())
		})
	}
}).since(3)

var _ = define(kmsg.AddPartitionsToTxn, "in every state", func(s *session) {
	t := s.stalling()
	defer s.release(t)
	s.inEveryTxnState(t, txnStates, func(state string, p producer) {
		for label, impostor := range sorted(p.impostors()) {
			s.ask(state+", "+label, impostor.add(t, 2))
		}
		s.ask(state+", one epoch ago", p.at(p.epoch-1).add(t, 2))
		s.askAt(follower, state+", not the coordinator", p.add(t, 2))
		s.ask(state+", unchanged", describeTransactions(p.name))
		s.ask(state, p.add(t, 2))
		s.ask(state+", again", p.add(t, 2, 0))
	})
})

var _ = define(kmsg.AddPartitionsToTxn, "partitions", func(s *session) {
	t, other := s.topic("t", spread), s.topic("other", single)
	for label, request := range sorted(map[string]func(producer) *kmsg.AddPartitionsToTxnRequest{
		"several":              func(p producer) *addRequest { return alsoAdding(p.add(t, 3, 1, 2, 0), other, 0) },
		"a partition twice":    func(p producer) *addRequest { return p.add(t, 0, 0) },
		"an unknown partition": func(p producer) *addRequest { return p.add(t, 0, noSuchPartition, -1) },
		"an unknown topic":     func(p producer) *addRequest { return alsoAdding(p.add(t, 0), s.unknownTopic(), 0) },
		"no name":              func(p producer) *addRequest { return p.add(topic{}, 0) },
		"no partitions":        func(p producer) *addRequest { return p.add(t) },
		"the offsets topic":    func(p producer) *addRequest { return p.add(topic{name: offsetsTopic}, 0) },
		"unknown and fenced":   func(p producer) *addRequest { return p.at(0).add(t, 0, noSuchPartition) },
	}) {
		p := s.newProducer(label, classic)
		s.ask(label, request(p))
		s.ask(label, describeTransactions(p.name))
	}
})

type addRequest = kmsg.AddPartitionsToTxnRequest

func verifying(req *addRequest) *addRequest {
	req.Transactions[0].VerifyOnly = true
	return req
}

var _ = define(kmsg.AddPartitionsToTxn, "a leader's questions", func(s *session) {
	t := s.stalling()
	defer s.release(t)
	s.inEveryTxnState(t, txnStates, func(state string, p producer) {
		for label, impostor := range sorted(p.impostors()) {
			s.ask(state+", verifying "+label, verifying(impostor.add(t, 0)))
		}
		s.ask(state+", verifying an unknown partition", verifying(p.add(t, 0, noSuchPartition)))
		s.ask(state+", verifying", verifying(p.add(t, 0, 2)))
	})
	a, b := s.newProducer("a", classic), s.newProducer("b", classic)
	s.ask("several transactions", with(b.add(t, 0), func(r *addRequest) {
		r.Transactions = append(r.Transactions, verifying(a.add(t, 0)).Transactions...)
	}))
	s.ask("several transactions", describeTransactions(a.name, b.name))
}).since(4)

var _ = define(kmsg.AddOffsetsToTxn, "in every state", func(s *session) {
	group := s.name("g")
	t := s.stalling()
	defer s.release(t)
	s.inEveryTxnState(t, txnStates, func(state string, p producer) {
		for label, impostor := range sorted(p.impostors()) {
			s.ask(state+", "+label, impostor.addOffsets(group))
		}
		s.askAt(follower, state+", not the coordinator", p.addOffsets(group))
		s.ask(state+", unchanged", describeTransactions(p.name))
		s.ask(state, p.addOffsets(group))
		s.ask(state+", again", p.addOffsets(group))
	})
	p := s.newProducer("p", classic)
	s.ask("an empty group id", p.addOffsets(""))
	s.ask("an empty group id", describeTransactions(p.name))
})

var outcomes = map[string]bool{"commit": commit, "abort": abort}

var _ = define(kmsg.EndTxn, "in every state", func(s *session) {
	t := s.stalling()
	defer s.release(t)
	for verb, outcome := range sorted(outcomes) {
		s.inEveryTxnState(t, txnStates, func(state string, p producer) {
			state += ", " + verb
			for label, impostor := range sorted(p.impostors()) {
				s.ask(state+", "+label, impostor.end(outcome))
			}
			s.ask(state+", one epoch ago", p.at(p.epoch-1).end(outcome))
			s.askAt(follower, state+", not the coordinator", p.end(outcome))
			s.ask(state+", unchanged", describeTransactions(p.name))
			s.askUntilDone(state, p, p.end(outcome))
		})
	}
})

// speaking is the protocol of the version under test, of an API whose newest classic version is given.
func (s *session) speaking(lastClassic int16) protocol {
	if s.version > lastClassic {
		return version2
	}
	return classic
}

var _ = define(kmsg.EndTxn, "markers and retries", func(s *session) {
	t := s.topic("t", layout{{0, 1}, {0, 1}})
	for verb, outcome := range sorted(outcomes) {
		p := s.newProducer(verb, s.speaking(classic.endTxn))
		s.store(p, t, 0, 0)
		s.mustIn(lastClientAdd, p.add(t, 1))
		s.ask(verb, p.end(outcome))
		s.awaitMarkers(p)
		s.ask(verb+", again", p.end(outcome))
		s.ask(verb+", and then the opposite", p.end(!outcome))
		s.ask(verb, describeTransactions(p.name))
		s.ask(verb, fetchAll(committed(fetch(t, 0, 0)), fetch(t, 1, 0)))
		s.succeed(p)
		s.ask(verb+", again once fenced", p.end(outcome))
	}
})

var _ = define(kmsg.EndTxn, "a fenced producer", func(s *session) {
	t := s.topic("t", single)
	p := s.newProducer("p", s.speaking(classic.endTxn))
	s.store(p, t, 0, 0)
	next := s.succeed(p)
	for verb, outcome := range sorted(outcomes) {
		s.ask("fenced, "+verb, p.end(outcome))
	}
	s.store(next, t, 0, 0)
	for verb, outcome := range sorted(outcomes) {
		s.ask("during its successor's transaction, "+verb, p.end(outcome))
	}
	s.ask("the successor's transaction goes on", describeTransactions(p.name))
	s.ask("the fenced transaction is aborted", committed(fetch(t, 0, 0)))
})

// timedOut returns a producer whose transaction in partition 0 the coordinator has aborted.
func (s *session) timedOut(short string, speaks protocol, t topic) producer {
	p := producer{protocol: speaks, name: s.name(short)}
	p.id = as[*kmsg.InitProducerIDResponse](s, s.must(0, within(1, firstEpoch(&p.name)))).ProducerID
	s.mustIn(lastClientAdd, p.add(t, 0))
	s.eventually("the time-out", func() bool { return s.stateOf(p) == "CompleteAbort" })
	return p
}

var _ = define(kmsg.EndTxn, "after a time-out", func(s *session) {
	t, speaks := s.topic("t", single), s.speaking(classic.endTxn)
	for verb, outcome := range sorted(outcomes) {
		p := s.timedOut(verb, speaks, t)
		s.ask("timed out", describeTransactions(p.name))
		s.askIn(speaks.produce, "timed out", s.send(p, t, 0, 0))
		s.askIn(lastClientAdd, "timed out", p.add(t, 0))
		s.ask("timed out, "+verb, p.end(outcome))
		s.ask("timed out, after "+verb, p.renew())
		s.ask("timed out, after "+verb, describeTransactions(p.name))
	}
	s.ask("timed out", committed(fetch(t, 0, 0)))
}).since(1)

var _ = define(kmsg.DescribeTransactions, "ids", func(s *session) {
	var ids []string
	t := s.stalling()
	defer s.release(t)
	s.inEveryTxnState(t, txnStates, func(state string, p producer) {
		s.askAt(follower, state+", not the coordinator", describeTransactions(p.name))
		ids = append(ids, p.name)
	})
	s.ask("several", describeTransactions(append(ids, s.name("unknown"))...))
	s.ask("one twice", describeTransactions(ids[0], ids[0]))
	s.ask("an empty id", describeTransactions(""))
	s.ask("none", describeTransactions())

	p, doomed := s.newProducer("p", classic), s.topic("doomed", single)
	s.store(p, doomed, 0, 0)
	s.must(0, deleteTopics(doomed.name))
	s.ask("a deleted topic", describeTransactions(p.name))
	s.finish(p, commit)
	s.ask("a deleted topic, committed", describeTransactions(p.name))
})

var _ = define(kmsg.ListTransactions, "filters", func(s *session) {
	t := s.stalling()
	defer s.release(t)
	var ids []int64
	for _, state := range txnStates {
		ids = append(ids, s.inState(state, state, version2, t).id)
	}
	type request = kmsg.ListTransactionsRequest
	ask := func(label string, change func(*request)) {
		s.ask(label, with(kmsg.NewPtrListTransactionsRequest(), change))
	}
	ask("all", func(*request) {})
	s.askAt(follower, "a broker without ids", kmsg.NewPtrListTransactionsRequest())
	for _, states := range [][]string{
		{"Ongoing"}, {"Empty", "PrepareAbort"}, {"Dead", "PrepareEpochFence"}, {"ongoing"}, {""},
		{"Nonsense", "Ongoing", "Nonsense"},
	} {
		ask(fmt.Sprint("states ", states), func(r *request) { r.StateFilters = states })
	}
	ask("producers", func(r *request) { r.ProducerIDFilters = []int64{ids[1], ids[2], unknownProducer, ids[1]} })
	ask("a producer and a state", func(r *request) { r.ProducerIDFilters, r.StateFilters = ids[:2], []string{"Empty"} })
	for _, ms := range []int64{-5, 3600_000, math.MaxInt64} {
		ask(fmt.Sprint("longer than ", ms), func(r *request) { r.DurationFilterMillis = ms })
	}
	for _, pattern := range []string{"", ".*Commit", "Commit", ".*(?i)EMPTY|.*Abort", "(", ".*(?=E).*"} {
		ask("the pattern "+pattern, func(r *request) { r.TransactionalIDPattern = &pattern })
	}
})
