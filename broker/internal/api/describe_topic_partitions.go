package api

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// describeTopicPartitions gives one page of partitions, in order of topic name and index.
func (s *Server) describeTopicPartitions(call *rpc.Call, req *kmsg.DescribeTopicPartitionsRequest) {
	s.background(call, func(context.Context) kmsg.Response {
		resp := kmsg.NewPtrDescribeTopicPartitionsResponse()
		image := s.image()
		cursor := *cmp.Or(req.Cursor, &kmsg.DescribeTopicPartitionsRequestCursor{})
		names := s.topicsFrom(call, req, image, cursor.Topic)
		if cursor.Partition < 0 || req.Cursor != nil && len(req.Topics) > 0 && !slices.Contains(names, cursor.Topic) {
			for _, topic := range req.Topics {
				resp.Topics = append(resp.Topics, undescribedTopic(topic.Topic, kerr.InvalidRequest))
			}
			return resp
		}
		room := max(min(req.ResponsePartitionLimit, s.config.DescribePartitionsLimit), 1)
		for _, name := range names {
			var next int32
			if name == cursor.Topic {
				next = cursor.Partition
			}
			if room > 0 {
				out, more := s.pageOfTopic(call, image, name, next, room)
				resp.Topics = append(resp.Topics, out)
				room, next = room-int32(len(out.Partitions)), next+int32(len(out.Partitions))
				if !more {
					continue
				}
			}
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: next}
			break
		}
		return resp
	})
}

// topicsFrom lists the topics that a request is about, sorted, from the name first on.
func (s *Server) topicsFrom(
	call *rpc.Call, req *kmsg.DescribeTopicPartitionsRequest, image *metadata.Image, first string,
) (names []string) {
	if len(req.Topics) == 0 {
		for topic := range image.Topics() {
			if topic.Name >= first &&
				s.permitted(call, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, topic.Name) {
				names = append(names, topic.Name)
			}
		}
		return names
	}
	for _, topic := range req.Topics {
		if topic.Topic >= first {
			names = append(names, topic.Topic)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// pageOfTopic describes up to room partitions from the index first on, and reports whether more follow.
func (s *Server) pageOfTopic(
	call *rpc.Call, image *metadata.Image, name string, first, room int32,
) (_ kmsg.DescribeTopicPartitionsResponseTopic, more bool) {
	topic, err := s.topicFor(call, kmsg.ACLOperationDescribe, image, topicRef{name: name})
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return undescribedTopic(name, err), false
	}
	if err != nil {
		err = cmp.Or(metadata.ValidateTopicName(name), err)
	}
	out := undescribedTopic(name, err)
	out.IsInternal = isInternal(name)
	out.AuthorizedOperations = s.authorizedOperations(call, topicOperations, kmsg.ACLResourceTypeTopic, name)
	if err != nil {
		return out, false
	}
	out.TopicID = topic.ID
	for index := first; index < topic.NumPartitions(); index++ {
		if index-first == room {
			return out, true
		}
		state := topic.Partition(index)
		seen := describePartition(call, 1, image, index, state) // version 0 hides offline replicas
		out.Partitions = append(out.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: index, LeaderID: seen.Leader, LeaderEpoch: seen.LeaderEpoch,
			Replicas: seen.Replicas, ISR: seen.ISR, OfflineReplicas: seen.OfflineReplicas,
			// Null would mean that the cluster does not keep these lists.
			EligibleLeaderReplicas: append([]int32{}, state.ELR...),
			LastKnownELR:           append([]int32{}, state.LastKnown...),
		})
	}
	return out, false
}

func undescribedTopic(name string, err error) kmsg.DescribeTopicPartitionsResponseTopic {
	out := kmsg.NewDescribeTopicPartitionsResponseTopic()
	out.Topic, out.ErrorCode = &name, wire.ErrorCode(err)
	return out
}
