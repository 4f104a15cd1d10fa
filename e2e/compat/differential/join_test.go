package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func findCoordinator(kind int8, keys ...string) *kmsg.FindCoordinatorRequest {
	req := &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKeys: keys}
	if len(keys) > 0 {
		req.CoordinatorKey = keys[0]
	}
	return req
}

var _ = define(kmsg.FindCoordinator, "the first group", func(s *session) {
	s.ask("without the offsets topic", s.newMember("g").withID(unknownMember).heartbeat())
	s.ask("without the offsets topic", offsetFetch(s.name("g")))
	s.ask("without the offsets topic", kmsg.NewPtrListGroupsRequest())
	s.ask("it creates the offsets topic", findCoordinator(0, s.name("g")))
}).once().in(newborn)

var _ = define(kmsg.FindCoordinator, "groups", func(s *session) {
	s.ask("one", findCoordinator(0, s.name("g")))
	s.askAt(follower, "from the other broker", findCoordinator(0, s.name("g")))
	s.ask("several", findCoordinator(0, s.name("b"), s.name("a"), s.name("b"), "grüße"))
	s.ask("an empty id", findCoordinator(0, ""))
	s.ask("none", findCoordinator(0))
})

var _ = define(kmsg.FindCoordinator, "other kinds", func(s *session) {
	s.ask("an unknown kind", findCoordinator(9, s.name("g")))
	s.ask("a share group's malformed key", findCoordinator(2, s.name("g")))
}).since(1)

var _ = define(kmsg.FindCoordinator, "the first transaction", func(s *session) {
	p := producer{name: s.name("p")}
	s.ask("without the transaction topic", metadata(txnTopic))
	s.ask("without the transaction topic", p.end(commit))
	s.ask("without the transaction topic", describeTransactions(p.name))
	s.ask("without the transaction topic", kmsg.NewPtrListTransactionsRequest())
	s.ask("it creates the transaction topic", findCoordinator(1, p.name))
}).once().in(newborn)

var _ = define(kmsg.FindCoordinator, "transactions", func(s *session) {
	s.ask("a transactional id", findCoordinator(1, s.name("p")))
	s.askAt(follower, "from the other broker", findCoordinator(1, s.name("p")))
	s.ask("several", findCoordinator(1, s.name("b"), s.name("a"), s.name("b"), "grüße"))
	s.ask("an empty transactional id", findCoordinator(1, ""))
}).since(1)

// enter joins in the version under test, with the extra round that it may need.
func (s *session) enter(label string, m member, change func(*joinRequest)) member {
	reply := s.ask(label, with(m.join(), change))
	if as[*kmsg.JoinGroupResponse](s, reply).ErrorCode == kerr.MemberIDRequired.Code {
		reply = s.ask(label+", with its id", with(s.joined(m, reply).join(), change))
	}
	return s.joined(m, reply)
}

func asIs(*joinRequest) {}

var _ = define(kmsg.JoinGroup, "a group's life", func(s *session) {
	leader := s.enter("the first member", s.newMember("g", "t"), asIs)
	s.ask("again before the assignment", leader.join())
	s.must(0, leader.sync(leader))
	leader = s.enter("the leader rejoins", leader, asIs)
	s.must(0, leader.sync(leader))

	pending := s.knock(s.newMember("g", "u"), 2)
	leader = s.enter("the leader follows", leader, asIs)
	second := pending()
	s.must(0, leader.sync(leader, second))
	s.ask("a follower rejoins unchanged", second.join())
	s.ask("the group stays stable", describeGroups(leader.group))

	changed := s.begin("a follower drops a protocol", with(second.join(), func(r *joinRequest) {
		r.Protocols = r.Protocols[1:]
	}))
	s.awaitGroup(leader.group, "PreparingRebalance", 2)
	leader = s.enter("the protocol changes", leader, asIs)
	second = s.joined(second, changed())
	s.must(0, leader.leave())
	second = s.enter("the follower inherits the lead", second, asIs)
	s.must(0, second.leave())
	s.enter("another kind of protocol in the empty group", s.newMember("g"), func(r *joinRequest) {
		r.ProtocolType, r.Protocols = "connect", []kmsg.JoinGroupRequestProtocol{{Name: "default"}}
	})
})

var _ = define(kmsg.JoinGroup, "refused", func(s *session) {
	resident := s.stable(s.newMember("occupied"))
	for label, change := range sorted(map[string]func(*joinRequest){
		"an empty group id":   func(r *joinRequest) { r.Group = "" },
		"a short session":     func(r *joinRequest) { r.SessionTimeoutMillis = 99 },
		"a long session":      func(r *joinRequest) { r.SessionTimeoutMillis = 1_800_001 },
		"a negative session":  func(r *joinRequest) { r.SessionTimeoutMillis = -1 },
		"an unknown member":   func(r *joinRequest) { r.MemberID = unknownMember },
		"no protocol type":    func(r *joinRequest) { r.ProtocolType = "" },
		"no protocols":        func(r *joinRequest) { r.Protocols = nil },
		"no id and no time":   func(r *joinRequest) { r.Group, r.SessionTimeoutMillis = "", 0 },
		"unknown and no type": func(r *joinRequest) { r.MemberID, r.ProtocolType = unknownMember, "" },
	}) {
		fresh := s.newMember(label)
		s.ask(label+", in a new group", with(fresh.join(), change))
		if strings.HasPrefix(label, "no protocol") {
			s.awaitGroup(fresh.group, "Empty", 0) // Kafka answers before it has stored the group
		}
		s.ask(label+": what stays behind", describeGroups(fresh.group))
		s.ask(label+", in a stable group", with(resident.withID("").join(), change))
	}
	for label, m := range sorted(map[string]member{"a newcomer": resident.withID(""), "the member": resident}) {
		s.ask(label+" with another type", with(m.join(), func(r *joinRequest) { r.ProtocolType = "connect" }))
		s.ask(label+" with other protocols", with(m.join(), func(r *joinRequest) {
			r.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "sticky"}}
		}))
	}
	s.askAt(follower, "not the coordinator", resident.join())
	s.askAt(follower, "not the coordinator, and a short session",
		with(resident.join(), func(r *joinRequest) { r.SessionTimeoutMillis = 1 }))
	s.ask("nothing changed", describeGroups(resident.group))
})

var _ = define(kmsg.JoinGroup, "a full group", func(s *session) {
	members := s.full("g")
	s.ask("one too many", s.newMember("g").join())
	if s.version >= 5 {
		s.ask("one static member too many", s.newMember("g").static("another").join())
		s.ask("a static member restarts", members[1].withID("").join())
	}
	s.ask("afterwards", describeGroups(members[0].group))
})

var _ = define(kmsg.JoinGroup, "time-outs", func(s *session) {
	brief := func(r *joinRequest) { r.SessionTimeoutMillis, r.RebalanceTimeoutMillis = 100, 100 }
	silent := s.stable(s.newMember("g"))
	s.ask("a short session", with(silent.join(), brief))
	s.awaitGroup(silent.group, "Empty", 0)
	s.ask("after it has expired", silent.join())
})

var _ = define(kmsg.JoinGroup, "an id that is not used", func(s *session) {
	m := s.newMember("g")
	m = s.joined(m, s.ask("the id", m.join()))
	s.awaitGroup(m.group, "Empty", 0) // Kafka answers before it has stored the group
	s.ask("it is no member yet", describeGroups(m.group))
	s.ask("it is no member yet", m.at(0).heartbeat())
	s.ask("it leaves", m.leave())
	s.ask("what stays behind", describeGroups(m.group))
	s.ask("what stays behind", kmsg.NewPtrListGroupsRequest())
	s.ask("the id is void", m.join())
}).since(4)

var _ = define(kmsg.JoinGroup, "static members", func(s *session) {
	old := s.enter("the first", s.newMember("g", "t").static("a"), asIs)
	s.must(0, old.sync(old))
	leader := s.enter("the leader restarts", old.withID(""), asIs)
	s.ask("its old id", old.join())
	s.ask("its id with another instance", leader.static("stranger").join())
	s.ask("an unknown id and instance", leader.withID(unknownMember).static("stranger").join())
	s.ask("it keeps its assignment", leader.sync())

	pending := s.knock(s.newMember("g", "t").static("b"), 2)
	replacement := s.begin("a restart during the rebalance", s.newMember("g", "t").static("b").join())
	second := pending()
	leader = s.enter("the leader follows", leader, asIs)
	second = s.joined(second, replacement())
	s.must(0, leader.sync(leader, second))
	second.topics = []string{"other"}
	second = s.enter("a follower restarts with other topics", second.withID(""), asIs)
	s.ask("afterwards", describeGroups(second.group))

	s.enter("an empty instance id", s.newMember("empty").static(""), asIs)
	s.enter("an odd instance id", s.newMember("odd").static("a b/ü"), asIs)
}).since(5)
