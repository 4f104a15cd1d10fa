package metadata

import (
	"errors"
	"iter"
	"maps"
	"strconv"
)

// The keys of client quotas, in bytes a second on each broker.
const (
	ProducerByteRate = "producer_byte_rate"
	ConsumerByteRate = "consumer_byte_rate"
)

// The types of the parts of an entity, as the protocol spells them.
const (
	QuotaUser     = "user"
	QuotaClientID = "client-id"
)

// QuotaScope says how a quota's entity speaks of users, or of client ids.
type QuotaScope int8

// The scopes.
const (
	QuotaAbsent  QuotaScope = iota // not at all: all of them share the quota
	QuotaDefault                   // each has the quota for itself, unless it is named elsewhere
	QuotaNamed
)

// QuotaName is the user or the client id of an entity.
type QuotaName struct {
	Scope QuotaScope
	Name  string // empty unless Scope is QuotaNamed
}

// QuotaEntity is whom a quota is for. A user is a principal's name, without "User:".
type QuotaEntity struct{ User, ClientID QuotaName }

// ClientQuota holds an entity's limits. As a record it replaces them, and with no values it deletes them.
type ClientQuota struct {
	Entity QuotaEntity
	Values map[string]float64
}

// Part returns the part of a type, or nil if there is no such type.
func (e *QuotaEntity) Part(kind string) *QuotaName {
	switch kind {
	case QuotaUser:
		return &e.User
	case QuotaClientID:
		return &e.ClientID
	}
	return nil
}

func (e *QuotaEntity) key() string {
	return string(rune('0'+e.User.Scope)) + strconv.Quote(e.User.Name) +
		string(rune('0'+e.ClientID.Scope)) + e.ClientID.Name
}

// ClientQuota returns the limits set for exactly this entity. It is nil when there are none.
func (im *Image) ClientQuota(entity QuotaEntity) map[string]float64 {
	return im.quotas.get(entity.key()).values()
}

// ClientQuotas yields every entity that has a limit.
func (im *Image) ClientQuotas() iter.Seq[*ClientQuota] { return im.quotas.values() }

// ClientQuotaCount is the number of entities that have a limit.
func (im *Image) ClientQuotaCount() int { return im.quotaCount }

// QuotaFor finds the most specific entity that gives a client a value for key, in Kafka's order of precedence.
// Clients share one allowance if they agree in the parts of that entity that are not QuotaAbsent. It allocates
// unless the cluster has no quotas, so callers keep the result until a Delta says QuotasChanged.
func (im *Image) QuotaFor(key, user, clientID string) (value float64, entity QuotaEntity, ok bool) {
	if im.quotas == nil {
		return 0, QuotaEntity{}, false
	}
	for _, u := range [...]QuotaName{{QuotaNamed, user}, {Scope: QuotaDefault}, {}} {
		for _, c := range [...]QuotaName{{QuotaNamed, clientID}, {Scope: QuotaDefault}, {}} {
			if value, ok := im.ClientQuota(QuotaEntity{u, c})[key]; ok {
				return value, QuotaEntity{u, c}, true
			}
		}
	}
	return 0, QuotaEntity{}, false
}

func (q *ClientQuota) values() map[string]float64 {
	if q == nil {
		return nil
	}
	return q.Values
}

func (q ClientQuota) applyTo(im *Image) error {
	if q.Entity == (QuotaEntity{}) {
		return errors.New("it sets a quota for nobody")
	}
	key := q.Entity.key()
	if im.quotas.get(key) != nil {
		im.quotaCount--
	}
	if len(q.Values) == 0 {
		im.quotas = im.quotas.remove(key)
		return nil
	}
	im.quotas = im.quotas.put(key, &ClientQuota{q.Entity, maps.Clone(q.Values)})
	im.quotaCount++
	return nil
}
