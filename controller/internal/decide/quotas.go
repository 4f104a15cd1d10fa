package decide

import (
	"maps"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

const maxQuotas = 100_000

// AlterClientQuotas changes the limits of each entity whose changes are all valid.
func (c Cluster) AlterClientQuotas(req *kmsg.AlterClientQuotasRequest) (Decision, *kmsg.AlterClientQuotasResponse) {
	mentions := map[metadata.QuotaEntity]int{}
	for _, entry := range req.Entries {
		if entity, err := quotaEntity(entry.Entity); err == nil {
			mentions[entity]++
		}
	}
	var records []metadata.Record
	resp, entities := kmsg.NewPtrAlterClientQuotasResponse(), c.Image.ClientQuotaCount()
	for _, entry := range req.Entries {
		quota, err := c.changedQuota(entry)
		old := c.Image.ClientQuota(quota.Entity)
		switch {
		case len(req.Entries) > maxSecurityChanges:
			err = errTooManyChanges
		case err != nil:
		case mentions[quota.Entity] > 1:
			err = refuse(kerr.InvalidRequest, "the request names this entity more than once")
		case maps.Equal(old, quota.Values):
		case old == nil && entities >= maxQuotas:
			err = refuse(kerr.PolicyViolation, "at most %d entities may have quotas; use defaults", maxQuotas)
		default:
			if records = append(records, quota); old == nil {
				entities++
			}
		}
		result := kmsg.AlterClientQuotasResponseEntry{ErrorCode: wire.ErrorCode(err), ErrorMessage: errorMessage(err)}
		for _, part := range entry.Entity {
			result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity(part))
		}
		resp.Entries = append(resp.Entries, result)
	}
	if req.ValidateOnly {
		return Decision{}, resp
	}
	return atomically(records), resp
}

func (c Cluster) changedQuota(entry kmsg.AlterClientQuotasRequestEntry) (metadata.ClientQuota, error) {
	entity, err := quotaEntity(entry.Entity)
	if err != nil {
		return metadata.ClientQuota{}, err
	}
	quota, seen := metadata.ClientQuota{Entity: entity, Values: map[string]float64{}}, map[string]bool{}
	maps.Copy(quota.Values, c.Image.ClientQuota(entity))
	for _, op := range entry.Ops {
		switch {
		case seen[op.Key]:
			return quota, refuse(kerr.InvalidRequest, "the request changes %.80q more than once", op.Key)
		case op.Remove:
			delete(quota.Values, op.Key)
		case op.Key != metadata.ProducerByteRate && op.Key != metadata.ConsumerByteRate:
			return quota, refuse(kerr.InvalidRequest, "Klamm does not enforce %.80q; its quotas are %s and %s",
				op.Key, metadata.ProducerByteRate, metadata.ConsumerByteRate)
		case !(op.Value >= 1 && op.Value <= math.MaxInt64) || op.Value != math.Trunc(op.Value):
			return quota, refuse(kerr.InvalidRequest, "%s must be a whole number of bytes from 1 up, not %v",
				op.Key, op.Value)
		default:
			quota.Values[op.Key] = op.Value
		}
		seen[op.Key] = true
	}
	return quota, nil
}

func quotaEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (entity metadata.QuotaEntity, _ error) {
	if len(parts) == 0 {
		return entity, refuse(kerr.InvalidRequest, "the entity is empty; give a user, a client id or both")
	}
	for _, part := range parts {
		name := entity.Part(part.Type)
		switch {
		case name == nil:
			return entity, refuse(kerr.InvalidRequest, "Klamm has no quotas by %.80q, only by %s and %s",
				part.Type, metadata.QuotaUser, metadata.QuotaClientID)
		case name.Scope != metadata.QuotaAbsent:
			return entity, refuse(kerr.InvalidRequest, "the entity has more than one %s", part.Type)
		case part.Name == nil:
			name.Scope = metadata.QuotaDefault
		case *part.Name == "":
			return entity, refuse(kerr.InvalidRequest, "the %s is empty; null stands for the default", part.Type)
		case len(*part.Name) > maxSecurityNameSize:
			return entity, errNameTooLong
		default:
			*name = metadata.QuotaName{Scope: metadata.QuotaNamed, Name: *part.Name}
		}
	}
	return entity, nil
}
