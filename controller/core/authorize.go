package core

import (
	"cmp"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// A broker forwards only the parts of a request that its caller may ask for. The leader checks again, so that a
// broker whose ACLs are behind, or which has no authorizer, opens nothing. It then refuses the whole request.

// client is the caller of a forwarded request.
type client struct {
	authorizer auth.Authorizer
	principal  string
	from       net.Addr
}

// authorizeForwarded returns nil or the refusal. Without a principal the broker asks in its own name, for the
// internal topics, and the right to send an Envelope is enough.
func (c *Core) authorizeForwarded(principal string, host []byte, req kmsg.Request) *kerr.Error {
	switch key := kmsg.Key(req.Key()); {
	case c.o.Authorizer == nil && (key == kmsg.CreateACLs || key == kmsg.DeleteACLs):
		return kerr.SecurityDisabled
	case c.o.Authorizer == nil, principal == "" && key == kmsg.CreateTopics:
		return nil
	}
	return client{c.o.Authorizer, principal, &net.TCPAddr{IP: host}}.check(req, c.lead.proposed)
}

func (who client) check(req kmsg.Request, image *metadata.Image) (refusal *kerr.Error) {
	switch req := req.(type) {
	case *kmsg.CreateTopicsRequest:
		for _, t := range req.Topics {
			refusal = cmp.Or(refusal, who.onTopicOrCluster(kmsg.ACLOperationCreate, t.Topic))
		}
	case *kmsg.DeleteTopicsRequest:
		for _, name := range req.TopicNames {
			refusal = cmp.Or(refusal, who.onTopicOrCluster(kmsg.ACLOperationDelete, name))
		}
		for _, t := range req.Topics {
			if t.Topic != nil {
				refusal = cmp.Or(refusal, who.onTopicOrCluster(kmsg.ACLOperationDelete, *t.Topic))
			} else if known := image.TopicByID(t.TopicID); known != nil {
				refusal = cmp.Or(refusal, who.onTopicOrCluster(kmsg.ACLOperationDelete, known.Name))
			}
		}
	case *kmsg.CreatePartitionsRequest:
		for _, t := range req.Topics {
			refusal = cmp.Or(refusal, who.onTopic(kmsg.ACLOperationAlter, t.Topic))
		}
	case *kmsg.AlterConfigsRequest:
		for _, r := range req.Resources {
			refusal = cmp.Or(refusal, who.onSettings(r.ResourceType, r.ResourceName))
		}
	case *kmsg.IncrementalAlterConfigsRequest:
		for _, r := range req.Resources {
			refusal = cmp.Or(refusal, who.onSettings(r.ResourceType, r.ResourceName))
		}
	case *kmsg.DescribeQuorumRequest, *kmsg.ListPartitionReassignmentsRequest:
		return who.onCluster(kmsg.ACLOperationDescribe)
	case *kmsg.AlterClientQuotasRequest:
		return who.onCluster(kmsg.ACLOperationAlterConfigs)
	default:
		return who.onCluster(kmsg.ACLOperationAlter)
	}
	return refusal
}

func (who client) may(op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string, quiet bool) bool {
	return who.authorizer.Allows(auth.Action{
		Principal: who.principal, From: who.from, Operation: op, Resource: resource, Name: name, Quiet: quiet,
	})
}

func (who client) onCluster(op kmsg.ACLOperation) *kerr.Error {
	if who.may(op, kmsg.ACLResourceTypeCluster, auth.ClusterName, false) {
		return nil
	}
	return kerr.ClusterAuthorizationFailed
}

func (who client) onTopic(op kmsg.ACLOperation, topic string) *kerr.Error {
	if who.may(op, kmsg.ACLResourceTypeTopic, topic, false) {
		return nil
	}
	return kerr.TopicAuthorizationFailed
}

func (who client) onTopicOrCluster(op kmsg.ACLOperation, topic string) *kerr.Error {
	if who.may(op, kmsg.ACLResourceTypeCluster, auth.ClusterName, true) {
		return nil
	}
	return who.onTopic(op, topic)
}

func (who client) onSettings(kind kmsg.ConfigResourceType, name string) *kerr.Error {
	if kind == kmsg.ConfigResourceTypeTopic {
		return who.onTopic(kmsg.ACLOperationAlterConfigs, name)
	}
	return who.onCluster(kmsg.ACLOperationAlterConfigs)
}
