package api

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// offsetFetch works in the form of version 8, which asks about several groups.
func (s *Server) offsetFetch(call *rpc.Call, req *kmsg.OffsetFetchRequest) {
	groups, tooOften := req.Groups, asked[string]{}.tooOften()
	if req.Version < 8 {
		groups = []kmsg.OffsetFetchRequestGroup{onlyGroup(req)}
	}
	groups = slices.DeleteFunc(groups, func(g kmsg.OffsetFetchRequestGroup) bool { return tooOften(g.Group) })

	resp := &kmsg.OffsetFetchResponse{Groups: make([]kmsg.OffsetFetchResponseGroup, len(groups))}
	coordinator.Gather(len(groups), func(i int, done func()) {
		g := groups[i]
		reply := func(topics []kmsg.OffsetFetchResponseGroupTopic, err error) {
			resp.Groups[i] = kmsg.OffsetFetchResponseGroup{
				Group: g.Group, Topics: topics, ErrorCode: wire.ErrorCode(err),
			}
			done()
		}
		query := group.Query{
			Group: g.Group, MemberID: g.MemberID, MemberEpoch: g.MemberEpoch, RequireStable: req.RequireStable,
		}
		switch {
		case !s.allowedOnGroup(call, kmsg.ACLOperationDescribe, g.Group):
			reply(nil, kerr.GroupAuthorizationFailed)
		case g.Topics == nil: // null means all, and empty means none
			s.fetchAllOffsets(call, query, reply)
		default:
			s.fetchOffsets(call, query, g.Topics, req.Version >= 10, reply)
		}
	}, func() {
		if req.Version < 8 {
			resp = oldForm(req, resp.Groups[0])
		}
		call.Reply(resp)
	})
}

type offsetsReply = group.Reply[[]kmsg.OffsetFetchResponseGroupTopic]

func (s *Server) fetchOffsets(
	call *rpc.Call, query group.Query, requested []kmsg.OffsetFetchRequestGroupTopic, byID bool, reply offsetsReply,
) {
	var topics []kmsg.OffsetFetchResponseGroupTopic
	var wanted []group.TopicPartition
	var slots []*kmsg.OffsetFetchResponseGroupTopicPartition
	image, tooOften := s.image(), asked[group.TopicPartition]{}.tooOften()
	for _, t := range requested {
		ref := topicRef{name: t.Topic, id: t.TopicID, byID: byID}
		topic, err := s.topicFor(call, kmsg.ACLOperationDescribe, image, ref)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			err = nil // it merely has no offsets
		}
		indexes := slices.DeleteFunc(t.Partitions, func(index int32) bool {
			return topic != nil && tooOften(group.TopicPartition{Topic: topic.Name, Partition: index})
		})
		results := make([]kmsg.OffsetFetchResponseGroupTopicPartition, len(indexes))
		for i, index := range indexes {
			results[i] = fetchedOffset(index, group.NoOffset)
			results[i].ErrorCode = wire.ErrorCode(err)
			if topic != nil {
				wanted = append(wanted, group.TopicPartition{Topic: topic.Name, Partition: index})
				slots = append(slots, &results[i])
			}
		}
		topics = append(topics,
			kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: results})
	}
	s.groups.Fetch(query, wanted, func(offsets []group.Offset, err error) {
		if err != nil {
			reply(nil, err)
			return
		}
		for i, offset := range offsets {
			*slots[i] = fetchedOffset(wanted[i].Partition, offset)
		}
		reply(topics, nil)
	})
}

func (s *Server) fetchAllOffsets(call *rpc.Call, query group.Query, reply offsetsReply) {
	s.groups.FetchAll(query, func(positions []group.Position, err error) {
		var topics []kmsg.OffsetFetchResponseGroupTopic
		for i, p := range positions {
			if i == 0 || p.Topic != positions[i-1].Topic {
				topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: p.Topic, TopicID: p.TopicID})
			}
			last := &topics[len(topics)-1]
			last.Partitions = append(last.Partitions, fetchedOffset(p.Partition, p.Offset))
		}
		reply(slices.DeleteFunc(topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool {
			return !s.permitted(call, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, t.Topic)
		}), err)
	})
}

func fetchedOffset(index int32, o group.Offset) kmsg.OffsetFetchResponseGroupTopicPartition {
	p := kmsg.OffsetFetchResponseGroupTopicPartition{
		Partition: index, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: &o.Metadata,
	}
	if o.Unstable {
		p.ErrorCode = kerr.UnstableOffsetCommit.Code
	}
	return p
}

func onlyGroup(req *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	g := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil || req.Version < 2 {
		g.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		g.Topics[i].Topic, g.Topics[i].Partitions = t.Topic, t.Partitions
	}
	return g
}

// oldForm is the response of versions before 8.
func oldForm(req *kmsg.OffsetFetchRequest, g kmsg.OffsetFetchResponseGroup) *kmsg.OffsetFetchResponse {
	if g.ErrorCode != 0 && req.Version < 2 { // only partitions can carry an error
		for _, t := range req.Topics {
			failed := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				p := fetchedOffset(index, group.NoOffset)
				p.ErrorCode = g.ErrorCode
				failed.Partitions = append(failed.Partitions, p)
			}
			g.Topics = append(g.Topics, failed)
		}
	}
	resp := &kmsg.OffsetFetchResponse{ErrorCode: g.ErrorCode}
	for _, t := range g.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
