package manage

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/client/internal/access"
	"github.com/klamm-mq/klamm/client/internal/console/ask"
)

// DefaultEntity is the name, as in Kafka's tools, that stands for everyone without a quota of their own.
const DefaultEntity = "<default>"

// Entity is whom a quota applies to. An empty part plays no role.
type Entity struct {
	User     string `json:"user,omitempty"`
	ClientID string `json:"clientId,omitempty"`
	IP       string `json:"ip,omitempty"`
}

// Name is the first part that is not empty.
func (e Entity) Name() string { return cmp.Or(e.User, e.ClientID, e.IP) }

func (e *Entity) parts() map[string]*string {
	return map[string]*string{access.User: &e.User, access.ClientID: &e.ClientID, access.IP: &e.IP}
}

// Quota is one limit.
type Quota struct {
	Entity
	Key   string  `json:"key"`
	Value float64 `json:"value"`
}

// Quotas returns every quota, by entity.
func (m *Manager) Quotas(ctx context.Context) ([]Quota, error) {
	described, err := access.Quotas(ctx, m.conn.Admin)
	var quotas []Quota
	for _, q := range described {
		var entity Entity
		for kind, name := range q.Entity {
			if part := entity.parts()[kind]; part != nil {
				*part = *cmp.Or(name, new(DefaultEntity))
			}
		}
		quotas = append(quotas, Quota{entity, q.Key, q.Value})
	}
	return quotas, err
}

// SetQuota sets a quota. A value of 0 removes it.
func (m *Manager) SetQuota(ctx context.Context, q Quota) error {
	entry := kmsg.AlterClientQuotasRequestEntry{
		Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: q.Key, Value: q.Value, Remove: q.Value == 0}},
	}
	for kind, name := range q.parts() {
		if *name == DefaultEntity {
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind})
		} else if *name != "" {
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
		}
	}
	if len(entry.Entity) == 0 {
		return Mistake("name a user, a client id or an address")
	}
	req := kmsg.NewPtrAlterClientQuotasRequest()
	req.Entries = []kmsg.AlterClientQuotasRequestEntry{entry}
	resp, err := req.RequestWith(ctx, m.conn)
	if err != nil || len(resp.Entries) != 1 {
		return cmp.Or(err, errEmptyReply)
	}
	return settled(ctx, ask.Refusal(resp.Entries[0].ErrorCode, resp.Entries[0].ErrorMessage), func() bool {
		quotas, _ := m.Quotas(ctx)
		i := slices.IndexFunc(quotas, func(o Quota) bool { return o.Entity == q.Entity && o.Key == q.Key })
		return i < 0 && q.Value == 0 || i >= 0 && quotas[i] == q
	})
}
