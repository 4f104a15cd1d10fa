package group

import (
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
)

// modern is a client of the consumer protocol. It reads what it owns, and takes an assignment in a step of its own.
type modern struct {
	*rig
	id         string
	instanceID *string
	names      []string
	regex      string
	assignor   *string

	epoch           int32
	owned, assigned []assign.Partition
	// told is what the coordinator is known to have heard; it is nil after an error or a lost reply.
	told   *Beat
	lookup *Lookup
}

func (r *rig) modern(id string) *modern { return &modern{rig: r, id: id, names: []string{"a"}} }

func (m *modern) fullRequest() *Beat {
	req := &Beat{
		Version: 1, Group: testGroup, MemberID: m.id, MemberEpoch: m.epoch, InstanceID: m.instanceID,
		RebalanceTimeoutMillis: int32(testRebalance.Milliseconds()), ServerAssignor: m.assignor,
		SubscribedTopicNames: append([]string{}, m.names...), SubscribedTopicRegex: new(m.regex),
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	for id, indexes := range byTopic(m.owned) {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: id, Partitions: indexes})
	}
	return req
}

// request leaves out what has not changed.
func (m *modern) request() *Beat {
	req := m.fullRequest()
	if m.told != nil && m.epoch > 0 {
		req.RebalanceTimeoutMillis = -1
		if slices.Equal(reported(req), reported(m.told)) {
			req.Topics = nil
		}
		if slices.Equal(m.names, m.told.SubscribedTopicNames) && m.regex == *m.told.SubscribedTopicRegex {
			req.SubscribedTopicNames, req.SubscribedTopicRegex = nil, nil
		}
	}
	return req
}

func (r *rig) send(req *Beat) *outcome[Standing] {
	return call(r, func(reply Reply[Standing]) {
		if err := r.config.Consumer.Check(req); err != nil {
			reply(Standing{}, err)
			return
		}
		r.state.ConsumerHeartbeat(req, Client{ID: "modern", Host: "/host"}, reply)
	})
}

func (m *modern) beat() *outcome[Standing] {
	o := m.send(m.request())
	if m.told = nil; o.err != nil {
		if errors.Is(o.err, kerr.FencedMemberEpoch) || errors.Is(o.err, kerr.UnknownMemberID) {
			m.reset()
		}
		return o
	}
	m.told, m.epoch = m.fullRequest(), o.value.Epoch
	if a := o.value.Assignment; a != nil {
		m.assigned = nil
		for _, t := range a.Topics {
			m.assigned = appendPartitions(m.assigned, t.TopicID, t.Partitions)
		}
	}
	if o.value.Lookup != nil {
		m.lookup = o.value.Lookup
	}
	return o
}

func (m *modern) reset() { m.epoch, m.owned, m.assigned, m.told = joinEpoch, nil, nil, nil }

// step sends a heartbeat and acts on its reply.
func (m *modern) step() Standing {
	m.t.Helper()
	standing := m.beat().ok()
	m.owned = m.assigned
	m.resolve()
	return standing
}

func (m *modern) resolve() {
	if m.lookup != nil {
		pattern := regexp.MustCompile(m.lookup.Regex)
		names := slices.Sorted(maps.Keys(m.topics))
		names = slices.DeleteFunc(names, func(name string) bool { return !pattern.MatchString(name) })
		m.state.Resolve(*m.lookup, names)
		m.lookup = nil
		m.flush()
	}
}

func (m *modern) leave(epoch int32) *outcome[Standing] {
	m.reset()
	m.epoch = epoch
	return m.send(m.fullRequest())
}

func (m *modern) commit(epoch int32, p assign.Partition) *outcome[[]error] {
	c := m.consumer(m.id)
	c.MemberID, c.Generation, c.version = m.id, epoch, firstCommitWithEpochs
	return c.commit(m.at("a", p.Index, 1))
}

func (r *rig) settle(members ...*modern) {
	r.t.Helper()
	for range 4 {
		for _, m := range members {
			m.step()
		}
	}
	equal(r.t, "state", r.describeConsumers().ok().State, "Stable")
}

func (r *rig) describeConsumers() *outcome[ConsumerDescription] {
	return call(r, func(reply Reply[ConsumerDescription]) { r.state.DescribeConsumers(testGroup, reply) })
}
