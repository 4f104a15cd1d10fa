package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/txn"
)

// bankScript is a script whose only transactional client does what the story says.
type bankScript struct {
	*script
	t    *teller
	home *history // of its coordinator
}

// playBank runs a story once for each protocol, with two accounts.
func playBank(t *testing.T, story func(*bankScript)) {
	t.Parallel()
	for name, version := range map[string]txn.Version{"classic": txn.Classic, "version 2": txn.Version2} {
		t.Run(name, func(t *testing.T) {
			play(t, func(p *plan) {
				p.topics, p.transactionTimeout, p.transferPause = 2, 4*time.Second, 400*time.Millisecond
				p.protocols = [...]txn.Version{version, version, version}
			}, func(s *script) {
				b := &bankScript{script: s, home: s.historyNamed(stateTopic)}
				b.t = &teller{w: s.world, id: "scripted", version: version, producer: txn.NoProducer}
				b.must(b.atCoordinator(func(state *txn.State, reply txn.Reply[txn.Producer]) {
					state.Init(b.t.id, txn.NoProducer, 6000, reply)
				}))
				story(b)
			})
		})
	}
}

func (s *script) historyNamed(topic string) *history {
	return s.histories[slices.IndexFunc(s.histories, func(h *history) bool { return h.topicPartition.Topic == topic })]
}

func (s *script) leaderOf(h *history) *broker { return s.broker(h.state.Leader) }

func (s *bankScript) must(err error) {
	if err != nil {
		s.failf("a request failed: %v", err)
	}
}

// outcome waits for the answer to a request.
func (s *bankScript) outcome(start func(done func(error))) (err error) {
	answered := false
	start(func(result error) { err, answered = result, true })
	s.await("the request is answered", func() bool { return answered })
	return err
}

func (s *bankScript) atCoordinator(operation func(*txn.State, txn.Reply[txn.Producer])) error {
	return s.outcome(func(done func(error)) { s.t.callForEpoch(operation, done) })
}

func (s *bankScript) begin() *transfer {
	s.t.current = &transfer{teller: s.t, producer: s.t.producer}
	s.transfers = append(s.transfers, s.t.current)
	return s.t.current
}

// prepare returns a leg, whose partition a classic client has added.
func (s *bankScript) prepare(topic string, amount int64) *write {
	current, leg := s.t.current, s.t.newLeg(s.historyNamed(topic), amount)
	if current.legs = append(current.legs, leg); s.t.version == txn.Classic {
		s.must(s.outcome(func(done func(error)) {
			s.t.call(s.home.topicPartition, func(r *brokerRun, reply func(error)) {
				r.add(current, leg.h, false, reply)
			}, done)
		}))
	}
	return leg
}

func (s *bankScript) produce(leg *write) error {
	return s.outcome(func(done func(error)) {
		s.t.call(leg.h.topicPartition, func(r *brokerRun, reply func(error)) {
			r.produceInTransaction(leg, reply)
		}, done)
	})
}

// transfer writes both legs of a new transaction.
func (s *bankScript) transfer() *transfer {
	t := s.begin()
	s.must(s.produce(s.prepare("topic0", -5)))
	s.must(s.produce(s.prepare("topic1", 5)))
	return t
}

func (s *bankScript) end(t *transfer, commit bool) error {
	t.mayCommit = t.mayCommit || commit
	return s.atCoordinator(func(state *txn.State, reply txn.Reply[txn.Producer]) {
		state.End(s.t.id, t.producer, commit, s.t.version, reply)
	})
}

func (s *bankScript) awaitMarkers(t *transfer, committed bool) {
	s.await("every leg has its marker", func() bool {
		return !slices.ContainsFunc(t.legs, func(leg *write) bool { return leg.isOpen() && !leg.h.retired })
	})
	s.want(t.committed == committed, "the transaction has the expected outcome")
}

func TestATransactionOutlivesItsCoordinatorBeforeAndAfterTheDecision(t *testing.T) {
	playBank(t, func(s *bankScript) {
		moved := s.transfer()
		restart := s.leaderOf(s.home).keepDown(killed)
		s.must(s.end(moved, true))
		s.leaderOf(s.home).crash(killed)
		restart()
		s.awaitMarkers(moved, true)
	})
}

func TestACommitThatWasRefusedNeverBecomesVisible(t *testing.T) {
	playBank(t, func(s *bankScript) {
		late := s.transfer()
		s.leaderOf(s.home).crash(killed)
		s.await("it has timed out", func() bool { return late.decided })
		s.want(s.end(late, true) != nil, "a commit after the time-out is refused")
		s.awaitMarkers(late, false)
	})
}

func TestABatchThatItsAbortMarkerOvertakesIsRefused(t *testing.T) {
	playBank(t, func(s *bankScript) {
		overtaken := s.begin()
		leg, h := s.prepare("topic0", 0), s.historyNamed("topic0")
		var err error
		s.verificationDelay = 500 * time.Millisecond
		s.leaderOf(h).run.produceInTransaction(leg, func(result error) { err = result })
		s.runFor(100 * time.Millisecond)
		s.verificationDelay = 0
		s.must(s.end(overtaken, false))
		s.runFor(time.Second)
		s.want(err != nil && !kerr.IsRetriable(err), "the batch is refused after its verification")
		s.want(s.produce(leg) != nil && leg.offset < 0, "a later copy is refused too")
	})
}

func TestAClassicClientCannotWriteToAPartitionThatItNeverAdded(t *testing.T) {
	playBank(t, func(s *bankScript) {
		partial := s.begin()
		s.must(s.produce(s.prepare("topic0", 0)))
		stray := s.t.newLeg(s.historyNamed("topic1"), 0)
		s.want((s.produce(stray) != nil) == (s.t.version == txn.Classic), "only version 2 adds it by itself")
		s.must(s.end(partial, true))
	})
}

func TestALateEndTxnOfVersion2EndsNothing(t *testing.T) {
	playBank(t, func(s *bankScript) {
		first := s.transfer()
		if s.must(s.end(first, true)); s.t.version == txn.Classic {
			return
		}
		second := s.transfer()
		s.want(s.end(first, true) != nil, "the copy is refused")
		s.must(s.end(second, false))
		s.awaitMarkers(second, false)
	})
}

func TestMarkersAreRetriedAcrossAnElectionAndADeletedTopic(t *testing.T) {
	playBank(t, func(s *bankScript) {
		decided := s.transfer()
		s.doomed = decided.legs[1].h.id.TopicID
		restart := s.leaderOf(decided.legs[0].h).keepDown(unpowered)
		s.must(s.end(decided, true))
		s.awaitMarkers(decided, true)
		restart()
		s.await("the topic exists again", s.whole)
		s.must(s.end(s.transfer(), true))
	})
}

func TestACoordinatorThatKnowsOnlyATopicsPredecessorLeavesNoTransactionOpen(t *testing.T) {
	playBank(t, func(s *bankScript) {
		coordinator, old := s.leaderOf(s.home), s.historyNamed("topic0")
		coordinator.applyDelay = 2 * time.Second
		for h := old; h == old || h.state.Leader == coordinator.id; h = s.historyNamed("topic0") {
			s.doomed = h.id.TopicID
			s.await("the topic exists again", func() bool { return h.retired && len(s.histories) == 3 })
		}
		s.begin()
		s.must(s.produce(s.prepare("topic0", 0)))
		s.must(s.end(s.t.current, true))
		coordinator.applyDelay = 0
		s.awaitMarkers(s.t.current, true)
	})
}

func TestAMarkerOfAnEarlierCoordinatorEndsNothing(t *testing.T) {
	playBank(t, func(s *bankScript) {
		first, deposed := s.transfer(), s.leaderOf(s.home)
		late := &marking{
			Decision: &txn.Decision{Producer: first.producer, Version: s.t.version}, c: deposed.run.coordinators[0],
		}
		s.must(s.end(first, false))
		deposed.crash(killed)
		s.must(s.end(s.transfer(), true))
		third, account := s.transfer(), s.historyNamed("topic0").topicPartition
		s.want(s.outcome(func(done func(error)) {
			s.t.call(account, func(r *brokerRun, reply func(error)) { r.writeMarker(late, account, reply) }, done)
		}) != nil, "the late marker is refused")
		s.must(s.end(third, true))
		s.awaitMarkers(third, true)
	})
}
