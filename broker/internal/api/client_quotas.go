package api

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// quotaByIP is a type of entity that Kafka has. Klamm can be asked for such quotas, and has none.
const quotaByIP = "ip"

func (s *Server) describeClientQuotas(call *rpc.Call, req *kmsg.DescribeClientQuotasRequest) {
	err := s.authorizeCluster(call, kmsg.ACLOperationDescribeConfigs)
	if err == nil {
		err = checkQuotaFilter(req.Components)
	}
	if err != nil {
		call.Reply(&kmsg.DescribeClientQuotasResponse{ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err)})
		return
	}
	s.background(call, func(context.Context) kmsg.Response {
		resp := &kmsg.DescribeClientQuotasResponse{Entries: []kmsg.DescribeClientQuotasResponseEntry{}}
		for quota := range s.image().ClientQuotas() {
			if !selectsQuota(req.Components, quota.Entity) {
				continue
			}
			if entry := describeQuota(quota); !req.Strict || len(entry.Entity) == len(req.Components) {
				resp.Entries = append(resp.Entries, entry)
			}
		}
		return resp
	})
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := asked[string]{}
	for _, c := range components {
		switch {
		case c.EntityType == "" || seen.again(c.EntityType):
			return wire.Refusal(kerr.InvalidRequest, "each part of a filter needs an entity type of its own")
		case c.EntityType != metadata.QuotaUser && c.EntityType != metadata.QuotaClientID && c.EntityType != quotaByIP:
			return wire.Refusal(kerr.UnsupportedVersion, "%.80q is not a type of entity", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return wire.Refusal(kerr.InvalidRequest, "%d is not a type of match", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return wire.Refusal(kerr.InvalidRequest, "an exact match needs a name, and the other types take none")
		}
	}
	if seen[quotaByIP] && len(seen) > 1 {
		return wire.Refusal(kerr.InvalidRequest, "a filter by ip cannot have another part")
	}
	return nil
}

func selectsQuota(components []kmsg.DescribeClientQuotasRequestComponent, entity metadata.QuotaEntity) bool {
	for _, c := range components {
		switch part := entity.Part(c.EntityType); {
		case part == nil, part.Scope == metadata.QuotaAbsent,
			c.MatchType == kmsg.QuotasMatchTypeDefault && part.Scope != metadata.QuotaDefault,
			c.Match != nil && *part != metadata.QuotaName{Scope: metadata.QuotaNamed, Name: *c.Match}:
			return false
		}
	}
	return true
}

func describeQuota(quota *metadata.ClientQuota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, kind := range [...]string{metadata.QuotaClientID, metadata.QuotaUser} {
		switch part := quota.Entity.Part(kind); part.Scope {
		case metadata.QuotaNamed:
			entry.Entity = append(entry.Entity,
				kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind, Name: new(part.Name)})
		case metadata.QuotaDefault:
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind})
		default:
		}
	}
	for _, key := range slices.Sorted(maps.Keys(quota.Values)) {
		entry.Values = append(entry.Values,
			kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: quota.Values[key]})
	}
	return entry
}

func (s *Server) alterClientQuotas(call *rpc.Call, req *kmsg.AlterClientQuotasRequest) {
	s.forwardForCluster(call, kmsg.ACLOperationAlterConfigs, defaultForwardTimeoutMs, func(err error) kmsg.Response {
		resp := kmsg.NewPtrAlterClientQuotasResponse()
		for _, entry := range req.Entries {
			out := kmsg.AlterClientQuotasResponseEntry{ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err)}
			for _, part := range entry.Entity {
				out.Entity = append(out.Entity, kmsg.AlterClientQuotasResponseEntryEntity(part))
			}
			resp.Entries = append(resp.Entries, out)
		}
		return resp
	})
}
