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

// metadata replies from a goroutine: it may create topics, and a large cluster takes long to list.
func (s *Server) metadata(call *rpc.Call, req *kmsg.MetadataRequest) {
	s.background(call, func(ctx context.Context) kmsg.Response {
		if req.Version < 12 && slices.ContainsFunc(req.Topics, namedByID) {
			return refuseIDs(req)
		}
		// The reply describes the cluster as the request found it, so a topic that it creates is still unknown.
		refs, image := requestedTopics(req), s.image()
		creating := s.config.AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < 4)
		if creating {
			s.createMissing(ctx, call, refs)
		}

		all := req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
		defer s.awaitTurn(partitionsAmong(image, refs, all))()
		resp := kmsg.NewPtrMetadataResponse()
		resp.ClusterID = new(image.ClusterID())
		resp.Brokers, resp.ControllerID = liveBrokers(call, image), s.nominalController(call, image)
		if req.IncludeClusterAuthorizedOperations {
			resp.AuthorizedOperations = s.authorizedOnCluster(call)
		}
		if all {
			for topic := range image.Topics() {
				if s.permitted(call, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, topic.Name) {
					resp.Topics = append(resp.Topics, s.describeTopic(call, req, image, topic))
				}
			}
		}
		for _, ref := range refs {
			topic, err := s.topicFor(call, kmsg.ACLOperationDescribe, image, ref)
			if errors.Is(err, kerr.UnknownTopicOrPartition) {
				err = s.whyMissing(call, ref.name, creating)
			}
			if err == nil {
				resp.Topics = append(resp.Topics, s.describeTopic(call, req, image, topic))
				continue
			}
			missing := missingTopic(ref, err)
			if req.IncludeTopicAuthorizedOperations && !ref.byID && !errors.Is(err, kerr.TopicAuthorizationFailed) {
				missing.AuthorizedOperations =
					s.authorizedOperations(call, topicOperations, kmsg.ACLResourceTypeTopic, ref.name)
			}
			resp.Topics = append(resp.Topics, missing)
		}
		return resp
	})
}

// partitionsAmong counts only as far as manyItems.
func partitionsAmong(image *metadata.Image, refs []topicRef, all bool) (count int) {
	for _, ref := range refs {
		if topic := ref.in(image); topic != nil {
			count += int(topic.NumPartitions())
		}
	}
	if all {
		for topic := range image.Topics() {
			if count += int(topic.NumPartitions()); count >= manyItems {
				break
			}
		}
	}
	return count
}

func namedByID(topic kmsg.MetadataRequestTopic) bool {
	return topic.Topic == nil || topic.TopicID != [16]byte{}
}

// refuseIDs fails a whole request of the two versions that have the field for an id but not yet its meaning.
func refuseIDs(req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	resp := kmsg.NewPtrMetadataResponse()
	for _, topic := range req.Topics {
		out := kmsg.NewMetadataResponseTopic()
		out.ErrorCode, out.Topic, out.TopicID = kerr.InvalidRequest.Code, cmp.Or(topic.Topic, new("")), topic.TopicID
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

// requestedTopics lists each topic of a request once. Beside an id, Kafka ignores those that are asked for by name.
func requestedTopics(req *kmsg.MetadataRequest) (refs []topicRef) {
	seen, byID := map[topicRef]bool{}, slices.ContainsFunc(req.Topics, namedByID)
	for _, topic := range req.Topics {
		ref := topicRef{id: topic.TopicID, byID: namedByID(topic)}
		if !ref.byID {
			ref.name = *topic.Topic
		}
		if ref.byID == byID && !seen[ref] {
			seen[ref] = true
			refs = append(refs, ref)
		}
	}
	return refs
}

func (s *Server) whyMissing(call *rpc.Call, name string, creating bool) error {
	if creating && !s.mayCreate(call, name) {
		return kerr.TopicAuthorizationFailed
	}
	if err := metadata.ValidateTopicName(name); err != nil {
		return err
	}
	return kerr.UnknownTopicOrPartition
}

func missingTopic(ref topicRef, err error) kmsg.MetadataResponseTopic {
	out := kmsg.NewMetadataResponseTopic()
	out.ErrorCode, out.TopicID = wire.ErrorCode(err), ref.id
	out.IsInternal = isInternal(ref.name) && !errors.Is(err, kerr.TopicAuthorizationFailed)
	if !ref.byID {
		out.Topic = &ref.name
	}
	return out
}

func (s *Server) describeTopic(
	call *rpc.Call, req *kmsg.MetadataRequest, image *metadata.Image, topic *metadata.Topic,
) kmsg.MetadataResponseTopic {
	out := kmsg.NewMetadataResponseTopic()
	out.Topic, out.TopicID, out.IsInternal = &topic.Name, topic.ID, isInternal(topic.Name)
	if req.IncludeTopicAuthorizedOperations {
		out.AuthorizedOperations = s.authorizedOperations(call, topicOperations, kmsg.ACLResourceTypeTopic, topic.Name)
	}
	out.Partitions = make([]kmsg.MetadataResponseTopicPartition, 0, topic.NumPartitions())
	for index, state := range topic.Partitions() {
		out.Partitions = append(out.Partitions, describePartition(call, req.Version, image, index, state))
	}
	return out
}

func describePartition(
	call *rpc.Call, version int16, image *metadata.Image, index int32, state *metadata.Partition,
) kmsg.MetadataResponseTopicPartition {
	out := kmsg.MetadataResponseTopicPartition{
		Partition: index, Leader: state.Leader, LeaderEpoch: state.LeaderEpoch,
		Replicas: state.Replicas, ISR: state.ISR,
	}
	for _, id := range state.Replicas {
		if _, live := reach(image.Broker(id), call); !live || slices.Contains(state.Offline, id) {
			out.OfflineReplicas = append(out.OfflineReplicas, id)
		}
	}
	offline := func(id int32) bool { return slices.Contains(out.OfflineReplicas, id) }
	if version == 0 && len(out.OfflineReplicas) > 0 { // these clients fail on a broker that is not listed
		out.ErrorCode = kerr.ReplicaNotAvailable.Code
		out.Replicas = slices.DeleteFunc(slices.Clone(out.Replicas), offline)
		out.ISR = slices.DeleteFunc(slices.Clone(out.ISR), offline)
	}
	if state.Leader == metadata.NoLeader || offline(state.Leader) {
		out.Leader, out.ErrorCode = metadata.NoLeader, kerr.LeaderNotAvailable.Code
		if version >= 6 && image.Broker(state.Leader).Active() {
			out.ErrorCode = kerr.ListenerNotFound.Code
		}
	}
	return out
}

func liveBrokers(call *rpc.Call, image *metadata.Image) (brokers []kmsg.MetadataResponseBroker) {
	for b := range image.Brokers() {
		if at, live := reach(b, call); live {
			brokers = append(brokers, at)
		}
	}
	return brokers
}

// nominalController is where clients send admin requests. They cannot reach the controllers, and any
// broker forwards, so it is this broker unless it is out of service.
func (s *Server) nominalController(call *rpc.Call, image *metadata.Image) int32 {
	if image.Broker(s.config.NodeID).Active() {
		return s.config.NodeID
	}
	for b := range image.Brokers() {
		if _, live := reach(b, call); live && b.Active() {
			return b.ID
		}
	}
	return -1
}
