package access

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
)

// The kinds of thing that a quota can apply to.
const (
	User     = "user"
	ClientID = "client-id"
	IP       = "ip"
)

// Entity is whom a quota applies to: a name for each kind that it has, or nil for that kind's default.
type Entity map[string]*string

// Part describes one kind of an entity, or returns "" if the entity lacks it. A name that could be misread is
// quoted.
func (e Entity) Part(kind string) string {
	switch name, ok := e[kind]; {
	case !ok:
		return ""
	case name == nil:
		return "(default)"
	case *name == "" || *name == "-" || strings.ContainsAny((*name)[:1], `("`):
		return strconv.Quote(*name)
	default:
		return *name
	}
}

func (e Entity) String() string {
	var parts []string
	for _, kind := range []string{User, ClientID, IP} {
		if part := e.Part(kind); part != "" {
			parts = append(parts, kind+" "+part)
		}
	}
	return strings.Join(parts, " with ")
}

// Quota is one limit, such as producer_byte_rate.
type Quota struct {
	Entity Entity  `json:"entity"`
	Key    string  `json:"key"`
	Value  float64 `json:"value"`
}

// Quotas returns every quota, by entity and key.
func Quotas(ctx context.Context, admin *kadm.Client) ([]Quota, error) {
	described, err := admin.DescribeClientQuotas(ctx, false, nil)
	quotas := []Quota{}
	for _, d := range described {
		entity := Entity{}
		for _, part := range d.Entity {
			entity[part.Type] = part.Name
		}
		for _, v := range d.Values {
			quotas = append(quotas, Quota{entity, v.Key, v.Value})
		}
	}
	slices.SortFunc(quotas, func(a, b Quota) int {
		return cmp.Or(cmp.Compare(a.Entity.String(), b.Entity.String()), cmp.Compare(a.Key, b.Key))
	})
	return quotas, err
}
