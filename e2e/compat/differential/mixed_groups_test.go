package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The older APIs on groups of the consumer protocol.

var _ = define(kmsg.OffsetCommit, "member epochs", func(s *session) {
	t := s.topic("t", triple)
	s.inEveryConsumerState(t, func(state string, c *consumer) {
		s.ask(state, c.commit(t, 0, 1))
		for label, impostor := range sorted(c.impostors()) {
			if impostor.group != "" {
				s.ask(state+", "+label, impostor.commit(t, 1, 2))
			}
		}
		s.ask(state+", an old epoch and another's partition", c.at(c.generation-1).commit(t, 2, 2))
		s.ask(state+", from outside", c.withID("").at(-1).commit(t, 0, 3))
		s.ask(state, offsetFetch(c.group))
	})
})

var _ = define(kmsg.OffsetFetch, "member epochs", func(s *session) {
	t := s.topic("t", triple)
	s.inEveryConsumerState(t, func(state string, c *consumer) {
		s.call(0, c.commit(t, 0, 1))
		ask := func(label string, id *string, epoch int32) {
			s.ask(state+", "+label, with(of(offsetFetch(c.group), t, 0), func(r *kmsg.OffsetFetchRequest) {
				r.Groups[0].MemberID, r.Groups[0].MemberEpoch = id, epoch
			}))
		}
		ask("the member", &c.id, c.generation)
		ask("from outside", nil, -1)
		ask("an epoch without a member", nil, c.generation)
		ask("an empty member id", new(""), -1)
		ask("an unknown member", new(unknownMember), c.generation)
		for _, epoch := range []int32{-1, c.generation - 1, c.generation + 1} {
			ask(fmt.Sprint("epoch ", epoch), &c.id, epoch)
		}
	})
}).since(8)

var _ = define(kmsg.OffsetDelete, "the consumer protocol", func(s *session) {
	t, other := s.topic("t", triple), s.topic("other", single)
	s.inEveryConsumerState(t, func(state string, c *consumer) {
		s.call(0, c.commit(other, 0, 1))
		s.ask(state+", subscribed", deleteOffsets(c.group, t, 0))
		s.ask(state+", another topic", deleteOffsets(c.group, other, 0))
		s.ask(state, offsetFetch(c.group))
	})
})

var _ = define(kmsg.DescribeGroups, "the consumer protocol", func(s *session) {
	s.inEveryConsumerState(s.topic("t", triple), func(state string, c *consumer) { s.ask(state, describeGroups(c.group)) })
})

var _ = define(kmsg.DeleteGroups, "the consumer protocol", func(s *session) {
	s.inEveryConsumerState(s.topic("t", triple), func(state string, c *consumer) {
		s.ask(state, deleteGroups(c.group))
		s.ask(state+", afterwards", describeConsumers(c.group))
	})
})

var _ = define(kmsg.ListGroups, "the consumer protocol", func(s *session) {
	s.inEveryConsumerState(s.topic("t", triple), func(string, *consumer) {})
	s.stable(s.newMember("classic"))
	s.ask("all", &kmsg.ListGroupsRequest{})
	for _, state := range []string{"Stable", "Empty", "Assigning", "reconciling"} {
		s.ask("the state "+state, &kmsg.ListGroupsRequest{StatesFilter: []string{state}})
	}
	for _, kind := range []string{"classic", "Consumer"} {
		s.ask("the type "+kind, &kmsg.ListGroupsRequest{TypesFilter: []string{kind}})
	}
})

var _ = define(kmsg.Heartbeat, "from a member of the consumer protocol", func(s *session) {
	s.inEveryConsumerState(s.topic("t", triple), func(state string, c *consumer) {
		s.ask(state, c.heartbeat())
		s.ask(state, c.sync())
	})
})

var _ = define(kmsg.LeaveGroup, "removing members of the consumer protocol", func(s *session) {
	t := s.topic("t", triple)
	a := s.admit(s.newConsumer("g", "a", t))
	b := s.admit(s.newConsumer("g", "b", t).asInstance("i"))
	s.ask("an unknown member", a.withID(unknownMember).leave())
	s.ask("a fenced instance", b.withID(unknownMember).leave())
	s.ask("by member id", a.member.leave())
	s.ask("by instance", b.withID("").leave())
	s.ask("afterwards", describeConsumers(a.group))
})

// owning is a JoinGroup whose subscription tells what the member still has.
func (m member) owning(t topic, partitions ...int32) func(*joinRequest) {
	return func(r *joinRequest) {
		subscription := kmsg.ConsumerMemberMetadata{Version: 3, Topics: m.topics, Generation: m.generation}
		if len(partitions) > 0 {
			subscription.OwnedPartitions = []kmsg.ConsumerMemberMetadataOwnedPartition{
				{Topic: t.name, Partitions: partitions},
			}
		}
		r.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}}
	}
}

var _ = define(kmsg.JoinGroup, "a group of the consumer protocol", func(s *session) {
	t := s.topic("t", triple)
	// The static member comes first in the order of the range assignor, whatever id the server makes up.
	a := s.admit(s.newConsumer("g", "a", t).asInstance("i"))
	m := s.newMember("g", t.name)
	for label, change := range sorted(map[string]func(*joinRequest){
		"workers":           func(r *joinRequest) { r.ProtocolType = "connect" },
		"no protocols":      func(r *joinRequest) { r.Protocols = nil },
		"an unknown member": func(r *joinRequest) { r.MemberID, r.InstanceID = unknownMember, new("x") },
	}) {
		if label != "an unknown member" || s.version >= 5 {
			s.ask(label, with(m.join(), change))
		}
	}
	m = s.enter("a classic member", m, m.owning(t))
	s.ask("before its partitions are free", m.sync())
	s.ask("before its partitions are free", m.heartbeat())
	s.converge("the other gives some up", a)
	s.ask("they are free", m.heartbeat())
	m = s.enter("again", m, m.owning(t))
	s.ask("its partitions", m.sync())
	s.ask("settled", m.heartbeat())
	for label, impostor := range sorted(m.impostors()) {
		s.ask(label, impostor.heartbeat())
		s.ask(label, impostor.sync())
		if impostor.group != "" {
			s.ask(label, impostor.commit(t, 2, 1))
		}
	}
	s.ask("another protocol", with(m.sync(), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("roundrobin") }))
	s.askIn(8, "a classic member's commit", m.commit(t, 2, 5))
	s.ask("both kinds", describeConsumers(m.group))
	s.ask("the last of the consumer protocol leaves", a.leave(leaving))
	s.ask("classic again", describeConsumers(m.group))
	s.ask("classic again", describeGroups(m.group))
	s.ask("classic again", m.heartbeat())
	s.enter("classic again", m, m.owning(t, 2))
	s.ask("the offsets are kept", offsetFetch(m.group))
})

var _ = define(kmsg.ConsumerGroupHeartbeat, "a classic group", func(s *session) {
	t := s.topic("t", triple)
	assign := func(m member, assignment []byte) {
		s.must(0, with(m.sync(m), func(r *kmsg.SyncGroupRequest) { r.GroupAssignment[0].MemberAssignment = assignment }))
	}
	all := kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: t.name, Partitions: []int32{0, 1, 2}}},
	}
	m := s.found(s.newMember("g", t.name).static("i"))
	assign(m, all.AppendTo(nil))
	c := s.newConsumer("g", "a", t)
	s.ask("not a join", c.brief(1))
	s.ask("a leave", c.leave(leaving))
	s.converge("converted", c)
	s.ask("converted", m.heartbeat())
	s.ask("a classic member's id", with(c.brief(m.generation), func(r *beatRequest) { r.MemberID = m.id }))
	m = s.joined(m, s.ask("it has given all up", with(m.join(), m.owning(t))))
	s.ask("it has given all up", m.sync())
	s.converge("shared", c)
	s.converge("a static member changes its protocol", s.newConsumer("g", "b", t).asInstance("i"))

	all.UserData = []byte("its own")
	assign(s.found(s.newMember("data", t.name)), all.AppendTo(nil))
	s.pulse("an assignor with data of its own", s.newConsumer("data", "a", t))
	s.stable(s.newMember("unreadable", t.name))
	s.pulse("an unreadable assignment", s.newConsumer("unreadable", "a", t))
	s.must(0, with(s.newMember("workers").static("i").join(), func(r *joinRequest) { r.ProtocolType = "connect" }))
	s.pulse("workers", s.newConsumer("workers", "a", t))
	s.found(s.newMember("completing", t.name).static("i"))
	s.converge("a group that awaits its assignment", s.newConsumer("completing", "a", t))
	s.must(0, s.stable(s.newMember("empty", t.name)).leave())
	s.converge("an empty group", s.newConsumer("empty", "a", t))
	s.must(0, s.newMember("simple").commit(t, 0, 5))
	c = s.newConsumer("simple", "a", t)
	s.converge("offsets only", c)
	s.must(0, c.leave(leaving))
	s.found(s.newMember("simple", t.name))
	s.ask("classic again", describeGroups(c.group))
	s.ask("the offsets are kept", offsetFetch(c.group))
})
