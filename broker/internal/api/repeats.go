package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// dropRepeats is for the APIs in which Kafka describes a thing as often as a request names it. Mentions beyond
// maxMentions get no answer, or a small request could have a reply of gigabytes.
func dropRepeats(req kmsg.Request) {
	switch req := req.(type) {
	case *kmsg.DescribeGroupsRequest:
		req.Groups = slices.DeleteFunc(req.Groups, mentions[string]{}.exceed)
	case *kmsg.ConsumerGroupDescribeRequest:
		req.Groups = slices.DeleteFunc(req.Groups, mentions[string]{}.exceed)
	case *kmsg.DescribeTransactionsRequest:
		req.TransactionalIDs = slices.DeleteFunc(req.TransactionalIDs, mentions[string]{}.exceed)
	case *kmsg.OffsetFetchRequest:
		dropRepeatedOffsets(req)
	}
}

func dropRepeatedOffsets(req *kmsg.OffsetFetchRequest) {
	type offset struct {
		group     string
		topic     topicRef
		partition int32
	}
	offsets, wholeGroups := mentions[offset]{}, mentions[string]{}
	trim := func(group string, topic topicRef, partitions *[]int32) {
		*partitions = slices.DeleteFunc(*partitions, func(p int32) bool { return offsets.exceed(offset{group, topic, p}) })
	}
	for i, topic := range req.Topics {
		trim(req.Group, topicRef{name: topic.Topic}, &req.Topics[i].Partitions)
	}
	req.Groups = slices.DeleteFunc(req.Groups, func(g kmsg.OffsetFetchRequestGroup) bool {
		for i, topic := range g.Topics {
			trim(g.Group, topicRef{name: topic.Topic, id: topic.TopicID}, &g.Topics[i].Partitions)
		}
		return g.Topics == nil && wholeGroups.exceed(g.Group)
	})
}

type mentions[K comparable] map[K]int

// exceed counts a mention, and reports whether it is one too many.
func (m mentions[K]) exceed(key K) bool {
	m[key]++
	return m[key] > maxMentions
}
