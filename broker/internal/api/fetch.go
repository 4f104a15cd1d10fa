package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/fetch"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// fetchSource authorizes Fetch. The fetch package does the rest, since a session outlives its requests.
type fetchSource struct{ *Server }

func (s fetchSource) Readable(
	call *rpc.Call, reader partition.Reader, key fetch.Key,
) (*partition.Partition, error) {
	ref := fetchedTopic(call, key)
	if reader != partition.Follower {
		return s.replicaFor(call, kmsg.ACLOperationRead, ref, key.Partition)
	}

	if !s.allowedOnCluster(call, kmsg.ACLOperationClusterAction) {
		return nil, kerr.TopicAuthorizationFailed
	}
	switch topic := ref.in(s.image()); {
	case topic != nil:
		return s.replicas.Find(topic, key.Partition)
	case ref.byID:
		return nil, kerr.UnknownTopicID
	default:
		return nil, kerr.UnknownTopicOrPartition
	}
}

func (s fetchSource) CurrentLeader(call *rpc.Call, key fetch.Key) (fetch.Leader, bool) {
	return s.currentLeader(call, fetchedTopic(call, key), key.Partition)
}

func (s fetchSource) InRack(call *rpc.Call, brokerID int32, rack string) bool {
	b := s.image().Broker(brokerID)
	if !b.Active() || b.Rack != rack {
		return false
	}
	_, reachable := b.Endpoint(call.Session.Listener)
	return reachable
}

func fetchedTopic(call *rpc.Call, key fetch.Key) topicRef {
	return topicRef{name: key.Topic, id: key.TopicID, byID: call.Request.GetVersion() >= 13}
}

// Leave prepares the followers for this broker's leaderships moving to them.
func (s *Server) Leave() { s.fetches.Leave() }

func (s fetchSource) MayFollow(call *rpc.Call) bool {
	return s.permittedOnCluster(call, kmsg.ACLOperationClusterAction)
}
