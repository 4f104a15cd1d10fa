package core

import (
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/controller/internal/decide"
	"github.com/klamm-mq/klamm/shared/wire"
)

// openEnvelope answers an admin request that a broker forwarded for a client.
func (c *Core) openEnvelope(e Event, envelope *kmsg.EnvelopeRequest) {
	req, correlationID, refusal := unwrap(envelope.RequestData)
	principal := kmsg.NewDefaultPrincipalData()
	if refusal == nil && principal.ReadFrom(envelope.RequestPrincipal) != nil {
		refusal = kerr.PrincipalDeserializationFailure
	}
	caller := strings.TrimPrefix(principal.Type+":"+principal.Name, ":")
	if refusal == nil {
		refusal = c.authorizeForwarded(caller, envelope.ClientHostAddress, req)
	}
	if refusal != nil {
		c.refuse(e, refusal)
		return
	}
	if req, ok := req.(*kmsg.DescribeQuorumRequest); ok {
		c.reply(e.Call, wrap(req, c.describeQuorum(req), correlationID))
		return
	}
	log, before := c.o.Logger.With("principal", cmp.Or(caller, "a broker")), c.lead.proposed
	decision, response := c.decideAdmin(req)
	c.proposeFor(e.Call, log, decision)
	c.replyOnCommit(e, wrap(req, response, correlationID))
	after := c.lead.proposed
	c.afterCommit(func() {
		logAdminChanges(log, before, after)
		for _, records := range decision.Batches {
			logSecurityChanges(log, records)
		}
	})
}

// decideAdmin takes the requests that unwrap admits, except DescribeQuorum.
func (c *Core) decideAdmin(req kmsg.Request) (decision decide.Decision, response kmsg.Response) {
	switch req := req.(type) {
	case *kmsg.CreateTopicsRequest:
		decision, response = c.cluster().CreateTopics(req, c.newUUID)
	case *kmsg.DeleteTopicsRequest:
		decision, response = c.cluster().DeleteTopics(req)
	case *kmsg.CreatePartitionsRequest:
		decision, response = c.cluster().CreatePartitions(req)
	case *kmsg.ElectLeadersRequest:
		decision, response = c.cluster().ElectLeaders(req)
	case *kmsg.AlterConfigsRequest:
		decision, response = c.cluster().AlterConfigs(req)
	case *kmsg.IncrementalAlterConfigsRequest:
		decision, response = c.cluster().IncrementalAlterConfigs(req)
	case *kmsg.AlterPartitionAssignmentsRequest:
		decision, response = c.cluster().AlterPartitionAssignments(req)
	case *kmsg.ListPartitionReassignmentsRequest:
		response = c.cluster().ListPartitionReassignments(req)
	case *kmsg.UnregisterBrokerRequest:
		decision, response = c.cluster().UnregisterBroker(req)
	case *kmsg.CreateACLsRequest:
		decision, response = c.cluster().CreateACLs(req)
	case *kmsg.DeleteACLsRequest:
		decision, response = c.cluster().DeleteACLs(req)
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		decision, response = c.cluster().AlterScramCredentials(req)
	case *kmsg.AlterClientQuotasRequest:
		decision, response = c.cluster().AlterClientQuotas(req)
	}
	return decision, response
}

func unwrap(data []byte) (_ kmsg.Request, correlationID int32, refusal *kerr.Error) {
	header, rest, err := wire.ParseRequestHeader(data)
	if err != nil {
		return nil, 0, kerr.InvalidRequest
	}
	switch kmsg.Key(header.Key) {
	case kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.ElectLeaders, kmsg.DescribeQuorum,
		kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs, kmsg.AlterPartitionAssignments,
		kmsg.ListPartitionReassignments, kmsg.UnregisterBroker,
		kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterUserSCRAMCredentials, kmsg.AlterClientQuotas:
	default:
		return nil, 0, kerr.InvalidRequest
	}
	req := kmsg.RequestForKey(header.Key)
	if header.Version < 0 || header.Version > req.MaxVersion() {
		return nil, 0, kerr.UnsupportedVersion
	}
	if wire.DecodeRequest(req, header.Version, rest) != nil {
		return nil, 0, kerr.InvalidRequest
	}
	return req, header.CorrelationID, nil
}

func wrap(req kmsg.Request, response kmsg.Response, correlationID int32) *kmsg.EnvelopeResponse {
	response.SetVersion(req.GetVersion())
	envelope := kmsg.NewPtrEnvelopeResponse()
	envelope.ResponseData = wire.AppendResponse(nil, response, correlationID)
	return envelope
}
