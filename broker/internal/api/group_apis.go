package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// minSyncRequestBytes leaves room to tell a leader that its assignment is too large to store.
const minSyncRequestBytes = 4 << 20

func (s *Server) groupAPIs() []rpc.API {
	sync := serve(kmsg.NewPtrSyncGroupRequest, 0, 5, s.syncGroup)
	sync.MaxBytes = max(minSyncRequestBytes, s.config.MessageMaxBytes)
	return []rpc.API{
		serve(kmsg.NewPtrJoinGroupRequest, 0, 9, s.joinGroup),
		sync,
		serve(kmsg.NewPtrHeartbeatRequest, 0, 4, s.heartbeat),
		serve(kmsg.NewPtrLeaveGroupRequest, 0, 5, s.leaveGroup),
		serve(kmsg.NewPtrOffsetCommitRequest, 2, 10, s.offsetCommit),
		serve(kmsg.NewPtrTxnOffsetCommitRequest, 0, 6, s.txnOffsetCommit),
		serve(kmsg.NewPtrOffsetFetchRequest, 1, 10, s.offsetFetch),
		serve(kmsg.NewPtrOffsetDeleteRequest, 0, 0, s.offsetDelete),
		serve(kmsg.NewPtrDescribeGroupsRequest, 0, 6, s.describeGroups),
		serve(kmsg.NewPtrListGroupsRequest, 0, 5, s.listGroups),
		serve(kmsg.NewPtrDeleteGroupsRequest, 0, 3, s.deleteGroups),
		serve(kmsg.NewPtrConsumerGroupHeartbeatRequest, 0, 1, s.consumerGroupHeartbeat),
		serve(kmsg.NewPtrConsumerGroupDescribeRequest, 0, 1, s.consumerGroupDescribe),
	}
}

func (s *Server) allowedOnGroup(call *rpc.Call, op kmsg.ACLOperation, groupID string) bool {
	return s.allowed(call, op, kmsg.ACLResourceTypeGroup, groupID)
}

// partitionError is the error of a topic's look-up, or else says whether the topic has this partition.
func partitionError(topic *metadata.Topic, topicErr error, index int32) error {
	if topicErr == nil && topic.Partition(index) == nil {
		return kerr.UnknownTopicOrPartition
	}
	return topicErr
}

// setOutcomes fills in the error codes of the partitions that the coordinator was asked about.
func setOutcomes(codes []*int16, outcomes []error) {
	for i, outcome := range outcomes {
		*codes[i] = wire.ErrorCode(outcome)
	}
}

// maxRepeats is how many repeated names of one request are answered again. Without a limit a small request could
// ask for an enormous reply.
const maxRepeats = 16

// asked is what a request has named so far.
type asked[K comparable] map[K]bool

func (a asked[K]) again(key K) bool {
	repeated := a[key]
	a[key] = true
	return repeated
}

// tooOften returns again for a request whose first maxRepeats repeats do not count.
func (a asked[K]) tooOften() func(K) bool {
	repeats := 0
	return func(key K) bool {
		if !a.again(key) {
			return false
		}
		repeats++
		return repeats > maxRepeats
	}
}
