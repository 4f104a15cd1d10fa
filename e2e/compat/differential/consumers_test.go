package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	beatRequest = kmsg.ConsumerGroupHeartbeatRequest
	ownedTopics = []kmsg.ConsumerGroupHeartbeatRequestTopic
)

// The epochs with which a member leaves: for good, and for a restart if it is static.
const leaving, restarting = -1, -2

// consumer is a member of the consumer protocol. Its generation is its epoch.
type consumer struct {
	member
	owned ownedTopics
}

func (s *session) newConsumer(group, id string, topics ...topic) *consumer {
	c := &consumer{member: s.newMember(group).withID(id).at(0), owned: ownedTopics{}}
	for _, t := range topics {
		c.topics = append(c.topics, t.name)
	}
	return c
}

func (c *consumer) asInstance(instance string) *consumer { c.instance = &instance; return c }

// beat repeats every field, and names the range assignor, since uniform may choose among equally good results.
func (c *consumer) beat() *beatRequest {
	return &beatRequest{
		Group: c.group, MemberID: c.id, MemberEpoch: c.generation, InstanceID: c.instance,
		RebalanceTimeoutMillis: longMs, SubscribedTopicNames: c.topics, ServerAssignor: new("range"), Topics: c.owned,
	}
}

// brief leaves out what has not changed.
func (c *consumer) brief(epoch int32) *beatRequest {
	return &beatRequest{Group: c.group, MemberID: c.id, MemberEpoch: epoch, RebalanceTimeoutMillis: -1}
}

func (c *consumer) leave(epoch int32) *beatRequest {
	return with(c.brief(epoch), func(r *beatRequest) { r.InstanceID = c.instance })
}

// hear makes the consumer act on a reply.
func (s *session) hear(c *consumer, reply any) *consumer {
	r := as[*kmsg.ConsumerGroupHeartbeatResponse](s, reply)
	if r.ErrorCode != 0 {
		return c
	}
	if c.generation = r.MemberEpoch; r.MemberID != nil {
		c.id = *r.MemberID
	}
	if r.Assignment != nil {
		c.owned = ownedTopics{}
		for _, t := range r.Assignment.Topics {
			c.owned = append(c.owned, kmsg.ConsumerGroupHeartbeatRequestTopic(t))
		}
	}
	return c
}

// pulse is a heartbeat whose reply is compared, and admit one that only has to succeed.
func (s *session) pulse(label string, c *consumer) { s.hear(c, s.ask(label, c.beat())) }
func (s *session) admit(c *consumer) *consumer     { return s.hear(c, s.must(0, c.beat())) }

func describeConsumers(groups ...string) *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups}
}

// inEveryConsumerState runs a step on a new group in each state. The consumer is its first member, or was.
func (s *session) inEveryConsumerState(t topic, step func(state string, c *consumer)) {
	step("Stable", s.admit(s.newConsumer("settled", "a", t)))
	reconciling := s.admit(s.newConsumer("reconciling", "a", t))
	s.admit(s.newConsumer("reconciling", "b", t))
	step("Reconciling", s.admit(reconciling))
	moved := s.admit(s.newConsumer("moved", "a", t))
	s.admit(s.newConsumer("moved", "b", t))
	step("at its second epoch", s.admit(s.admit(moved)))
	assigning := s.admit(s.newConsumer("assigning", "a", t))
	s.must(0, s.admit(s.newConsumer("assigning", "b", t)).leave(leaving))
	step("Assigning", assigning)
	empty := s.admit(s.newConsumer("deserted", "a", t))
	s.must(0, empty.leave(leaving))
	step("Empty", empty)
}

var _ = define(kmsg.ConsumerGroupHeartbeat, "bad requests", func(s *session) {
	t := s.topic("t", triple)
	for label, change := range sorted(map[string]func(*beatRequest){
		"an empty group id":       func(r *beatRequest) { r.Group = "" },
		"a blank group id":        func(r *beatRequest) { r.Group = " " },
		"no member id":            func(r *beatRequest) { r.MemberID = "" },
		"a blank member id":       func(r *beatRequest) { r.MemberID = " " },
		"an empty instance":       func(r *beatRequest) { r.InstanceID = new("") },
		"an empty rack":           func(r *beatRequest) { r.RackID = new("") },
		"a rack":                  func(r *beatRequest) { r.RackID = new("a") },
		"no rebalance time-out":   func(r *beatRequest) { r.RebalanceTimeoutMillis = -1 },
		"a negative time-out":     func(r *beatRequest) { r.RebalanceTimeoutMillis = -5 },
		"no subscription":         func(r *beatRequest) { r.SubscribedTopicNames = nil },
		"an empty subscription":   func(r *beatRequest) { r.SubscribedTopicNames = []string{} },
		"a topic twice":           func(r *beatRequest) { r.SubscribedTopicNames = []string{t.name, t.name} },
		"unknown and bad topics":  func(r *beatRequest) { r.SubscribedTopicNames = []string{s.name("x"), "a b", ""} },
		"null partitions":         func(r *beatRequest) { r.Topics = nil },
		"partitions from nowhere": func(r *beatRequest) { r.Topics = ownedTopics{{TopicID: t.id, Partitions: []int32{0}}} },
		"an unknown assignor":     func(r *beatRequest) { r.ServerAssignor = new("sticky") },
		"an empty assignor":       func(r *beatRequest) { r.ServerAssignor = new("") },
		"no assignor":             func(r *beatRequest) { r.ServerAssignor = nil },
		"epoch 1 of no group":     func(r *beatRequest) { r.MemberEpoch = 1 },
		"leaving no group":        func(r *beatRequest) { r.MemberEpoch = leaving },
		"a dynamic restart":       func(r *beatRequest) { r.MemberEpoch = restarting },
		"restarting in no group":  func(r *beatRequest) { r.MemberEpoch, r.InstanceID = restarting, new("i") },
		"epoch -3":                func(r *beatRequest) { r.MemberEpoch = -3 },
		"epoch 1 and no member":   func(r *beatRequest) { r.MemberEpoch, r.MemberID = 1, "" },
	}) {
		c := s.newConsumer(label, "a", t)
		s.askAt(follower, label+", not the coordinator", with(c.beat(), change))
		s.ask(label, with(c.beat(), change))
		s.ask(label, describeConsumers(c.group))
	}
})

var _ = define(kmsg.ConsumerGroupHeartbeat, "epochs in every state", func(s *session) {
	t := s.topic("t", triple)
	s.inEveryConsumerState(t, func(state string, c *consumer) {
		everything := ownedTopics{{TopicID: t.id, Partitions: []int32{0, 1, 2}}}
		for _, epoch := range []int32{c.generation + 1, c.generation - 1, c.generation - 2} {
			if label := fmt.Sprint(state, ", epoch ", epoch); epoch > 0 {
				s.ask(label, c.brief(epoch))
				s.ask(label+", owning all", with(c.brief(epoch), func(r *beatRequest) { r.Topics = everything }))
				s.ask(label+", owning its own", with(c.beat(), func(r *beatRequest) { r.MemberEpoch = epoch }))
			}
		}
		s.ask(state+", an unknown member", with(c.beat(), func(r *beatRequest) { r.MemberID = unknownMember }))
		s.ask(state+", an unknown instance", with(c.beat(), func(r *beatRequest) { r.InstanceID = new("i") }))
		s.ask(state+", an unknown leaver", with(c.leave(leaving), func(r *beatRequest) { r.MemberID = unknownMember }))
		s.ask(state+", in brief", c.brief(c.generation))
		s.ask(state, describeConsumers(c.group))
		c.generation, c.owned = 0, ownedTopics{}
		s.pulse(state+", joining again", c)
		s.ask(state+", joined again", describeConsumers(c.group))
		s.ask(state+", leaving", c.leave(leaving))
		s.ask(state+", leaving again", c.leave(leaving))
		s.ask(state+", left", describeConsumers(c.group))
	})
})

// converge has every heartbeat compared until the members must have settled.
func (s *session) converge(label string, members ...*consumer) {
	for round := range 3 {
		for _, c := range members {
			s.pulse(fmt.Sprint(label, ", round ", round), c)
		}
		s.ask(fmt.Sprint(label, ", round ", round), describeConsumers(members[0].group))
	}
}

var _ = define(kmsg.ConsumerGroupHeartbeat, "a group's life", func(s *session) {
	t, other := s.topic("t", triple), s.topic("other", single)
	a, b, c := s.newConsumer("g", "a", t), s.newConsumer("g", "b", t), s.newConsumer("g", "c", t, other)
	s.converge("one", a)
	s.converge("two", b, a)
	s.converge("three", c, b, a)
	s.pulse("one too many", s.newConsumer("g", "d", t))
	s.ask("one leaves", b.leave(leaving))
	s.converge("one has left", a, c)
	a.topics = []string{other.name, s.name("late")}
	s.converge("a new subscription", a, c)
	s.topic("late", single)
	s.converge("a new topic", a, c)
	s.must(0, createPartitions(t.name, 4, single))
	s.converge("a new partition", a, c)
	s.must(0, deleteTopics(other.name))
	s.converge("a deleted topic", a, c)
	s.ask("a new rack", with(c.brief(c.generation), func(r *beatRequest) { r.RackID = new("b") }))
	s.ask("a new time-out", with(c.brief(c.generation), func(r *beatRequest) { r.RebalanceTimeoutMillis = longMs + 1 }))
	s.ask("a new assignor", with(c.brief(c.generation), func(r *beatRequest) { r.ServerAssignor = new("uniform") }))
})

var _ = define(kmsg.ConsumerGroupHeartbeat, "a member that keeps its partitions too long", func(s *session) {
	t := s.topic("t", triple)
	a := s.newConsumer("g", "a", t)
	s.hear(a, s.must(0, with(a.beat(), func(r *beatRequest) { r.RebalanceTimeoutMillis = 1 })))
	b := s.admit(s.newConsumer("g", "b", t))
	s.ask("told to give some up", a.brief(a.generation))
	s.eventually("its removal", func() bool {
		return len(as[*kmsg.ConsumerGroupDescribeResponse](s, s.call(0, describeConsumers(a.group))).Groups[0].Members) == 1
	})
	s.ask("removed", a.brief(a.generation))
	s.converge("the other takes over", b)
})

var _ = define(kmsg.ConsumerGroupHeartbeat, "static members", func(s *session) {
	t := s.topic("t", triple)
	a, b := s.newConsumer("g", "a", t).asInstance("z"), s.newConsumer("g", "b", t).asInstance("y")
	s.converge("two", a, b)
	next := s.newConsumer("g", "next", t).asInstance("z")
	s.pulse("an instance in use", next)
	s.ask("another's instance", with(a.beat(), func(r *beatRequest) { r.InstanceID = b.instance }))
	s.ask("leaving as another", with(a.leave(restarting), func(r *beatRequest) { r.InstanceID = b.instance }))
	s.ask("leaving as nobody", with(a.leave(restarting), func(r *beatRequest) { r.InstanceID = new("x") }))
	s.ask("without its instance", a.brief(a.generation))
	s.ask("a restart", a.leave(restarting))
	s.ask("a restart, again", a.leave(restarting))
	s.ask("a restart", describeConsumers(a.group))
	s.ask("a heartbeat after leaving", a.beat())
	s.converge("back", next, b)
	s.ask("the former member", a.beat())
	s.ask("the former member leaves", a.leave(leaving))
	s.ask("for good", b.leave(leaving))
	s.ask("for good", describeConsumers(a.group))
	next.generation, next.owned = 0, ownedTopics{}
	s.ask("a static member joins again", next.beat())
})

var _ = define(kmsg.ConsumerGroupHeartbeat, "expressions", func(s *session) {
	s.topic("t1", single)
	s.topic("t2", triple)
	named := s.topic("named", single)
	matching := func(c *consumer, expression string) *beatRequest {
		return with(c.beat(), func(r *beatRequest) { r.SubscribedTopicRegex = &expression })
	}
	for _, bad := range []string{"(", "(?=t)", `(t)\1`, "t{2000}"} {
		c := s.newConsumer("bad"+s.serial(), "a")
		s.ask("the expression "+bad, matching(c, bad))
	}
	s.ask("an empty expression", matching(s.newConsumer("empty", "a"), ""))
	// Kafka matches in the background, so the epochs and replies on the way are not compared.
	c := s.newConsumer("g", "a", named)
	for _, step := range []struct {
		expression string
		topics     int
	}{{s.name(`t\d|name`), 3}, {"", 1}} {
		s.eventually("the matching topics", func() bool {
			return len(s.hear(c, s.must(0, matching(c, step.expression))).owned) == step.topics
		})
		s.admit(c)
		reply := as[*kmsg.ConsumerGroupDescribeResponse](s, s.call(0, describeConsumers(c.group)))
		m := reply.Groups[0].Members[0]
		m.MemberEpoch = 0
		s.observe("subscribed to "+strings.TrimPrefix(step.expression, s.prefix), m)
	}
}).since(1)

var _ = define(kmsg.ConsumerGroupHeartbeat, "the uniform assignor", func(s *session) {
	t := s.topic("t", layout{{0}, {0}, {0}, {0}, {0}, {0}})
	members := []*consumer{s.newConsumer("g", "a", t), s.newConsumer("g", "b", t), s.newConsumer("g", "c", t)}
	for range 4 {
		for _, c := range members {
			s.hear(c, s.must(0, with(c.beat(), func(r *beatRequest) { r.ServerAssignor = nil })))
		}
	}
	for _, c := range members {
		s.observe("the size of a uniform share", len(c.owned[0].Partitions))
	}
	s.ask("uniform shares", describeConsumers(members[0].group))
})

var _ = define(kmsg.ConsumerGroupDescribe, "in every state", func(s *session) {
	t := s.topic("t", triple)
	s.inEveryConsumerState(t, func(state string, c *consumer) {
		s.ask(state, describeConsumers(c.group))
		s.ask(state+", with operations",
			&kmsg.ConsumerGroupDescribeRequest{Groups: []string{c.group}, IncludeAuthorizedOperations: true})
	})
	group, old, simple := s.name("settled"), s.stable(s.newMember("classic")), s.newMember("simple")
	s.must(0, simple.commit(t, 0, 5))
	s.ask("other kinds of group", describeConsumers(old.group, simple.group))
	s.ask("several", describeConsumers(s.name("unknown"), group, ""))
	s.ask("one twice", describeConsumers(group, group))
	s.ask("none", describeConsumers())
	s.askAt(follower, "not the coordinator", describeConsumers(group))
	s.must(0, deleteTopics(t.name))
	s.ask("a deleted topic", describeConsumers(group))
})
