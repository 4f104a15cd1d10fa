package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type txnCommitRequest = kmsg.TxnOffsetCommitRequest

func stableOnly(req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchRequest {
	req.RequireStable = true
	return req
}

var _ = define(kmsg.TxnOffsetCommit, "a transaction in every state", func(s *session) {
	t := s.stalling()
	defer s.release(t)
	s.inEveryTxnState(t, txnStates[:5], func(state string, p producer) {
		m := s.newMember("g" + s.serial())
		for label, impostor := range sorted(p.impostors()) {
			if !strings.HasPrefix(state, "Prepare") {
				s.ask(state+", "+label, impostor.commitOffset(m, t, 0, 1))
			}
		}
		s.askAt(follower, state+", not the coordinator", p.commitOffset(m, t, 0, 1))
		s.ask(state+", unchanged", describeTransactions(p.name))
		s.ask(state+", unannounced", p.commitOffset(m, t, 0, 1))
		s.ask(state, stableOnly(of(offsetFetch(m.group), t, 0)))
	})
})

var _ = define(kmsg.TxnOffsetCommit, "offsets", func(s *session) {
	t, m := s.topic("t", triple), s.newMember("g")
	p := s.newProducer("p", s.speaking(classic.txnCommit))
	s.announceOffsets(p, m.group)
	s.announceOffsets(p, "")
	for label, change := range sorted(map[string]func(*kmsg.TxnOffsetCommitRequestTopicPartition){
		"plain":                func(*kmsg.TxnOffsetCommitRequestTopicPartition) {},
		"null metadata":        func(p *kmsg.TxnOffsetCommitRequestTopicPartition) { p.Partition, p.Metadata = 1, nil },
		"a negative offset":    func(p *kmsg.TxnOffsetCommitRequestTopicPartition) { p.Partition, p.Offset = 2, -5 },
		"an unknown partition": func(p *kmsg.TxnOffsetCommitRequestTopicPartition) { p.Partition = noSuchPartition },
		"too much metadata": func(p *kmsg.TxnOffsetCommitRequestTopicPartition) {
			p.Metadata = new(strings.Repeat("x", 4097))
		},
	}) {
		s.ask(label, with(p.commitOffset(m, t, 0, 5), func(r *txnCommitRequest) { change(&r.Topics[0].Partitions[0]) }))
	}
	s.ask("an unknown topic", p.commitOffset(m, s.unknownTopic(), 0, 5))
	s.ask("no name and no id", p.commitOffset(m, topic{}, 0, 5))
	s.ask("no topics", with(p.commitOffset(m, t, 0, 5), func(r *txnCommitRequest) { r.Topics = nil }))
	s.ask("no partitions", with(p.commitOffset(m, t, 0, 5), func(r *txnCommitRequest) { r.Topics[0].Partitions = nil }))
	s.ask("good beside bad", with(p.commitOffset(m, t, 0, 6), func(r *txnCommitRequest) {
		r.Topics = append(r.Topics, p.commitOffset(m, s.unknownTopic(), 0, 7).Topics...)
	}))
	s.ask("an empty group id", p.commitOffset(m.inGroup(""), t, 0, 5))
	s.ask("an old epoch in an open transaction", p.at(p.epoch-1).commitOffset(m, t, 0, 8))
	s.ask("a future epoch in an open transaction", p.at(p.epoch+1).commitOffset(m, t, 0, 8))
	s.ask("before the commit", offsetFetch(m.group))
	next := s.finish(p, commit)
	s.ask("after the commit", stableOnly(offsetFetch(m.group)))
	s.ask("a late request", p.commitOffset(m, t, 0, 9))
	s.stage(next, m, t, 0, 10)
	s.succeed(next)
	s.ask("fenced", next.commitOffset(m, t, 0, 11))
	s.ask("fenced", stableOnly(offsetFetch(m.group)))
	s.call(0, deleteGroups(""))
})

var _ = define(kmsg.TxnOffsetCommit, "members", func(s *session) {
	t, p := s.topic("t", triple), s.newProducer("p", s.speaking(classic.txnCommit))
	step := func(state string, m member) {
		s.announceOffsets(p, m.group)
		s.ask(state, p.commitOffset(m, t, 0, 1))
		for label, impostor := range sorted(m.impostors()) {
			if impostor.group != "" {
				s.ask(state+", "+label, p.commitOffset(impostor, t, 1, 2))
			}
		}
		s.ask(state+", an old generation and another's partition", p.commitOffset(m.at(m.generation-1), t, 2, 2))
		s.ask(state+", from outside", p.commitOffset(m.withID("").at(-1), t, 0, 3))
		p = s.finish(p, commit)
		s.ask(state, offsetFetch(m.group))
	}
	step("a fenced instance", s.stable(s.newMember("static").static("a")).withID(unknownMember))
	s.inEveryState(nil, step)
	s.inEveryConsumerState(t, func(state string, c *consumer) { step("consumers "+state, c.member) })
})

var _ = define(kmsg.OffsetFetch, "offsets in transactions", func(s *session) {
	t, m := s.topic("t", triple), s.newMember("g")
	a, b := s.newProducer("a", classic), s.newProducer("b", version2)
	look := func(label string) {
		s.ask(label, of(offsetFetch(m.group), t, 0, 1, 2))
		s.ask(label+", stable only", stableOnly(of(offsetFetch(m.group), t, 0, 1, 2)))
		if s.version >= 2 {
			s.ask(label+", all", offsetFetch(m.group))
			s.ask(label+", all, stable only", stableOnly(offsetFetch(m.group)))
		}
	}
	s.stage(a, m, t, 0, 1)
	look("only a pending offset")
	s.must(0, m.commit(t, 1, 2))
	s.must(0, m.commit(t, 2, 2))
	s.stage(a, m, t, 1, 3)
	look("a pending offset over a stored one")
	s.stage(b, m, t, 1, 4)
	b = s.finish(b, commit)
	look("the later of two has committed")
	s.finish(a, commit)
	look("the earlier of two has committed")
	s.stage(b, m, t, 0, 5)
	b = s.finish(b, abort)
	look("aborted")
	s.stage(b, m, t, 0, 6)
	s.stage(b, m, t, 1, 6)
	s.must(0, m.commit(t, 0, 7))
	s.must(0, deleteOffsets(m.group, t, 1))
	look("overwritten and deleted while pending")
	b = s.finish(b, commit)
	look("overwritten and deleted, then committed")
	s.stage(b, m, t, 0, 8)
	s.ask("a group with a pending offset", deleteGroups(m.group))
	s.finish(b, commit)
	look("the group was deleted")
})
