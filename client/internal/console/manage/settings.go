package manage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
)

// Resource is something that has settings.
type Resource struct {
	kind kmsg.ConfigResourceType
	name string
	own  kmsg.ConfigSource // where a setting made on it comes from
	via  kmsg.Requestor
}

// Topic names a topic's settings.
func (m *Manager) Topic(name string) Resource {
	return Resource{kmsg.ConfigResourceTypeTopic, name, kmsg.ConfigSourceDynamicTopicConfig, m.conn}
}

// Broker names a broker's settings.
func (m *Manager) Broker(id int32) Resource {
	return Resource{
		kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(id)), kmsg.ConfigSourceDynamicBrokerConfig, m.conn.Broker(id),
	}
}

// Setting is a setting and where its value comes from.
type Setting struct {
	Key       string  `json:"key"`
	Value     *string `json:"value"`
	Source    string  `json:"source"`
	Own       bool    `json:"own"` // it was set on this resource, and can be unset
	ReadOnly  bool    `json:"readOnly"`
	Sensitive bool    `json:"sensitive"`
}

var sources = map[kmsg.ConfigSource]string{
	kmsg.ConfigSourceDynamicTopicConfig:         "topic",
	kmsg.ConfigSourceDynamicBrokerConfig:        "broker",
	kmsg.ConfigSourceDynamicDefaultBrokerConfig: "cluster",
	kmsg.ConfigSourceStaticBrokerConfig:         "static",
}

var errEmptyReply = errors.New("the broker's reply is empty")

// Settings returns all settings, by key.
func (r Resource) Settings(ctx context.Context) ([]Setting, error) {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name}}
	resp, err := req.RequestWith(ctx, r.via)
	if err != nil || len(resp.Resources) != 1 {
		return nil, cmp.Or(err, errEmptyReply)
	}
	described := resp.Resources[0]
	settings := []Setting{}
	for _, c := range described.Configs {
		source := cmp.Or(sources[c.Source], "default")
		settings = append(settings, Setting{c.Name, c.Value, source, c.Source == r.own, c.ReadOnly, c.IsSensitive})
	}
	slices.SortFunc(settings, func(a, b Setting) int { return cmp.Compare(a.Key, b.Key) })
	return settings, ask.Refusal(described.ErrorCode, described.ErrorMessage)
}

// Set changes a setting. A nil value unsets it.
func (r Resource) Set(ctx context.Context, key string, value *string) error {
	change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: value}
	if value == nil {
		change.Op = kmsg.IncrementalAlterConfigOpDelete
	}
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: r.kind, ResourceName: r.name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{change},
	}}
	resp, err := req.RequestWith(ctx, r.via) // It is safe to repeat.
	if err != nil || len(resp.Resources) != 1 {
		return cmp.Or(err, errEmptyReply)
	}
	return settled(ctx, ask.Refusal(resp.Resources[0].ErrorCode, resp.Resources[0].ErrorMessage), func() bool {
		settings, _ := r.Settings(ctx)
		i := slices.IndexFunc(settings, func(s Setting) bool { return s.Key == key && s.Own })
		if value == nil || i < 0 {
			return value == nil && i < 0
		}
		return settings[i].Value == nil || *settings[i].Value == *value
	})
}
