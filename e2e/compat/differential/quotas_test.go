package differential

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	quotaOp        = kmsg.AlterClientQuotasRequestEntryOp
	quotaComponent = kmsg.DescribeClientQuotasRequestComponent
)

// generous is a rate that slows no script.
var generous = quotaOp{Key: "producer_byte_rate", Value: 1e12}

// quotaEntry takes the parts of an entity as type=name, or as a type alone for the default.
func quotaEntry(entity []string, ops ...quotaOp) kmsg.AlterClientQuotasRequestEntry {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: ops}
	for _, part := range entity {
		kind, name := split(part)
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	return entry
}

func alterQuotas(entries ...kmsg.AlterClientQuotasRequestEntry) *kmsg.AlterClientQuotasRequest {
	return &kmsg.AlterClientQuotasRequest{Entries: entries}
}

func (s *session) removeQuotas() {
	req := alterQuotas()
	all := s.must(0, kmsg.NewPtrDescribeClientQuotasRequest())
	for _, quota := range as[*kmsg.DescribeClientQuotasResponse](s, all).Entries {
		var entry kmsg.AlterClientQuotasRequestEntry
		for _, part := range quota.Entity {
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity(part))
		}
		for _, value := range quota.Values {
			entry.Ops = append(entry.Ops, quotaOp{Key: value.Key, Remove: true})
		}
		req.Entries = append(req.Entries, entry)
	}
	s.must(0, req)
}

var _ = define(kmsg.AlterClientQuotas, "good and bad quotas", func(s *session) {
	user := []string{"user=u"}
	rate := func(value float64) quotaOp { return quotaOp{Key: "consumer_byte_rate", Value: value} }
	for label, entry := range sorted(map[string]kmsg.AlterClientQuotasRequestEntry{
		"two keys":             quotaEntry(user, generous, rate(1)),
		"both defaults":        quotaEntry([]string{"user", "client-id"}, generous),
		"an odd name":          quotaEntry([]string{"client-id=<default>/ä *"}, generous),
		"no operation":         quotaEntry(user),
		"removing what is not": quotaEntry(user, quotaOp{Key: "nonsense", Remove: true}),
		"an unknown key":       quotaEntry(user, generous, quotaOp{Key: "nonsense", Value: 1}),
		"a key twice":          quotaEntry(user, generous, generous),
		"zero":                 quotaEntry(user, rate(0)),
		"negative":             quotaEntry(user, rate(-1)),
		"a fraction":           quotaEntry(user, rate(1.5)),
		"too large":            quotaEntry(user, rate(1e30)),
		"the largest":          quotaEntry(user, rate(math.MaxInt64)),
		"no entity":            quotaEntry(nil, generous),
		"an empty name":        quotaEntry([]string{"user="}, generous),
		"an unknown type":      quotaEntry([]string{"group=g"}, generous),
		"a user with an ip":    quotaEntry([]string{"user=u", "ip=127.0.0.9"}, generous),
		"Kafka's request rate": quotaEntry(user, quotaOp{Key: "request_percentage", Value: 50}),
		"Kafka's connection rate": quotaEntry([]string{"ip=127.0.0.9"},
			quotaOp{Key: "connection_creation_rate", Value: 9}),
	}) {
		s.ask(label, alterQuotas(quotaEntry([]string{"user=good"}, generous), entry))
		s.ask(label, kmsg.NewPtrDescribeClientQuotasRequest())
		s.removeQuotas()
	}
	s.ask("none", alterQuotas())
	s.ask("only validating", with(alterQuotas(quotaEntry(user, generous)), func(r *kmsg.AlterClientQuotasRequest) {
		r.ValidateOnly = true
	}))
	s.ask("only validating", kmsg.NewPtrDescribeClientQuotasRequest())
	s.ask("an entity twice", alterQuotas(quotaEntry(user, generous), quotaEntry(user, rate(1))))
	s.ask("an entity twice", kmsg.NewPtrDescribeClientQuotasRequest())
	s.removeQuotas()
}).in(guarded)

var _ = define(kmsg.DescribeClientQuotas, "filters", func(s *session) {
	for _, entity := range [][]string{
		{"user=u"}, {"user=v"}, {"user"}, {"client-id=c"}, {"client-id"},
		{"user=u", "client-id=c"}, {"user=u", "client-id"}, {"user", "client-id=c"}, {"user", "client-id"},
	} {
		s.must(0, alterQuotas(quotaEntry(entity, generous)))
	}
	match := func(kind string, how kmsg.QuotasMatchType, name *string) quotaComponent {
		return quotaComponent{EntityType: kind, MatchType: how, Match: name}
	}
	for label, components := range sorted(map[string][]quotaComponent{
		"nothing":               nil,
		"a user":                {match("user", 0, new("u"))},
		"an empty name":         {match("user", 0, new(""))},
		"the default user":      {match("user", 1, nil)},
		"any user":              {match("user", 2, nil)},
		"a user and any client": {match("user", 0, new("u")), match("client-id", 2, nil)},
		"both defaults":         {match("client-id", 1, nil), match("user", 1, nil)},
		"any ip":                {match("ip", 2, nil)},
		"an ip and a user":      {match("ip", 2, nil), match("user", 2, nil)},
		"a type twice":          {match("user", 2, nil), match("user", 1, nil)},
		"an unknown type":       {match("group", 2, nil)},
		"an empty type":         {match("", 2, nil)},
		"an unknown match":      {match("user", 9, nil)},
		"exact without a name":  {match("user", 0, nil)},
		"default with a name":   {match("user", 1, new("u"))},
	}) {
		s.ask(label, &kmsg.DescribeClientQuotasRequest{Components: components})
		s.ask(label+", strictly", &kmsg.DescribeClientQuotasRequest{Components: components, Strict: true})
	}
	s.removeQuotas()
}).in(guarded)

var (
	_ = defineRights(kmsg.AlterClientQuotas, just(func(scene) kmsg.Request {
		return alterQuotas(quotaEntry([]string{"user=u"}, quotaOp{Key: generous.Key, Remove: true}))
	}))
	_ = defineRights(kmsg.DescribeClientQuotas, just(func(scene) kmsg.Request {
		return kmsg.NewPtrDescribeClientQuotasRequest()
	}))
)
