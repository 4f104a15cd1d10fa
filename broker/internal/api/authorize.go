package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// The operations that apply to each kind of resource, for replies that list those a caller may use.
var (
	topicOperations = []kmsg.ACLOperation{
		kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete,
		kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
	}
	clusterOperations = []kmsg.ACLOperation{
		kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe,
		kmsg.ACLOperationClusterAction, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
		kmsg.ACLOperationIdempotentWrite,
	}
)

func action(call *rpc.Call, op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) auth.Action {
	return auth.Action{
		Principal: call.Session.Principal, From: call.Session.RemoteAddr,
		Operation: op, Resource: resource, Name: name,
	}
}

// allowed decides what a caller has asked for. A denial is logged and counted.
func (s *Server) allowed(call *rpc.Call, op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) bool {
	return s.authorizer.Allows(action(call, op, resource, name))
}

// permitted is allowed for filtering a list, or for the first of two rights of which either will do. A denial is
// nobody's fault then, and leaves no trace.
func (s *Server) permitted(call *rpc.Call, op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) bool {
	a := action(call, op, resource, name)
	a.Quiet = true
	return s.authorizer.Allows(a)
}

func (s *Server) permittedOnCluster(call *rpc.Call, op kmsg.ACLOperation) bool {
	return s.permitted(call, op, kmsg.ACLResourceTypeCluster, auth.ClusterName)
}

// mayWriteSomeTopic decides who gets a producer id without a transactional id (KIP-679).
func (s *Server) mayWriteSomeTopic(call *rpc.Call) bool {
	a := action(call, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic, "")
	a.AnyName = true
	return s.permittedOnCluster(call, kmsg.ACLOperationIdempotentWrite) || s.authorizer.Allows(a)
}

func (s *Server) allowedOnTopic(call *rpc.Call, op kmsg.ACLOperation, topic string) bool {
	return s.allowed(call, op, kmsg.ACLResourceTypeTopic, topic)
}

func (s *Server) allowedOnCluster(call *rpc.Call, op kmsg.ACLOperation) bool {
	return s.allowed(call, op, kmsg.ACLResourceTypeCluster, auth.ClusterName)
}

// authorizeCluster returns nil or the error for a caller that may not perform op on the cluster.
func (s *Server) authorizeCluster(call *rpc.Call, op kmsg.ACLOperation) error {
	if !s.allowedOnCluster(call, op) {
		return kerr.ClusterAuthorizationFailed
	}
	return nil
}

// authorizedOperations returns the bit set of those ops that the caller may use on a resource.
func (s *Server) authorizedOperations(
	call *rpc.Call, ops []kmsg.ACLOperation, resource kmsg.ACLResourceType, name string,
) (bits int32) {
	for _, op := range ops {
		if s.permitted(call, op, resource, name) {
			bits |= 1 << op
		}
	}
	return bits
}

// authorizedOnCluster is authorizedOperations for the cluster, which only those who may describe it are told.
func (s *Server) authorizedOnCluster(call *rpc.Call) int32 {
	if !s.permittedOnCluster(call, kmsg.ACLOperationDescribe) {
		return 0
	}
	return s.authorizedOperations(call, clusterOperations, kmsg.ACLResourceTypeCluster, auth.ClusterName)
}

var errRepeatedTopic = wire.Refusal(kerr.InvalidRequest, "the request names this topic more than once")

// screenTopics returns the items about topics that are allowed, and refuses each other topic once.
func screenTopics[T any](
	items []T, topicOf func(T) string, allowed func(topic string) bool, refuse func(topic string, err error),
) (passed []T) {
	var denied []string
	mentions := map[string]int{}
	for _, item := range items {
		if topic := topicOf(item); allowed(topic) {
			passed = append(passed, item)
		} else if mentions[topic]++; mentions[topic] == 1 {
			denied = append(denied, topic)
		}
	}
	for _, topic := range denied {
		if mentions[topic] > 1 { // Kafka notices that first
			refuse(topic, errRepeatedTopic)
		} else {
			refuse(topic, kerr.TopicAuthorizationFailed)
		}
	}
	return passed
}

func (s fetchSource) ACLVersion() metadata.ACLVersion { return s.replicas.Newest().ACLVersion() }
