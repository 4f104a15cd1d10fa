package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// describeConfigs replies from a goroutine, because consoles ask about every topic at once.
func (s *Server) describeConfigs(call *rpc.Call, req *kmsg.DescribeConfigsRequest) {
	s.background(call, func(context.Context) kmsg.Response {
		const settingsOfATopic = 35
		defer s.awaitTurn(len(req.Resources) * settingsOfATopic)()
		resp := kmsg.NewPtrDescribeConfigsResponse()
		mentions := map[configResource]int{}
		for _, resource := range req.Resources {
			var entries []config.Entry
			err := errRepeatedTooOften
			key := configResource{resource.ResourceType, resource.ResourceName}
			if mentions[key]++; mentions[key] <= maxMentions {
				entries, err = s.configsOf(call, key.kind, key.name)
			}
			out := kmsg.DescribeConfigsResponseResource{
				ResourceType: key.kind, ResourceName: key.name,
				ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err),
			}
			for _, entry := range entries {
				if len(resource.ConfigNames) == 0 || slices.Contains(resource.ConfigNames, entry.Name) {
					out.Configs = append(out.Configs, describeEntry(req, entry))
				}
			}
			resp.Resources = append(resp.Resources, out)
		}
		return resp
	})
}

// maxMentions keeps a small request, which names one broker again and again, from having an enormous reply.
const maxMentions = 4

var errRepeatedTooOften = wire.Refusal(kerr.InvalidRequest, "the request repeats this resource too often")

func (s *Server) configsOf(call *rpc.Call, kind kmsg.ConfigResourceType, name string) ([]config.Entry, error) {
	if err := s.authorizeConfigs(call, kmsg.ACLOperationDescribeConfigs, kind, name); err != nil {
		return nil, err
	}
	effective := s.replicas.Config()
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		topic := s.image().TopicByName(name)
		if topic == nil {
			return nil, cmp.Or[error](metadata.ValidateTopicName(name), kerr.UnknownTopicOrPartition)
		}
		return effective.DescribeTopic(topic.Configs), nil
	case kmsg.ConfigResourceTypeBroker:
		if name == "" {
			return effective.DescribeCluster(), nil
		}
		if err := s.checkOwnID(name); err != nil {
			return nil, err
		}
		return effective.DescribeBroker(), nil
	case kmsg.ConfigResourceTypeBrokerLogger:
		if err := s.checkOwnID(name); err != nil {
			return nil, err
		}
		return []config.Entry{{
			Name: "root", Value: new(effective.LogLevel.String()),
			Source: kmsg.ConfigSourceDynamicBrokerLoggerConfig, ReadOnly: true,
		}}, nil
	default: // groups and client metrics have no settings
		if name == "" {
			return nil, wire.Refusal(kerr.InvalidRequest, "the resource has no name")
		}
		return nil, nil
	}
}

func describeEntry(req *kmsg.DescribeConfigsRequest, entry config.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	out := kmsg.DescribeConfigsResponseResourceConfig{
		Name: entry.Name, Value: entry.Value, Source: entry.Source,
		IsSensitive: entry.Sensitive, ReadOnly: entry.ReadOnly, ConfigType: entry.Type,
	}
	if req.IncludeSynonyms {
		for _, synonym := range entry.Synonyms {
			out.ConfigSynonyms = append(out.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: synonym.Name, Value: synonym.Value, Source: synonym.Source,
			})
		}
	}
	if req.IncludeDocumentation && entry.Help != "" {
		out.Documentation = &entry.Help
	}
	return out
}
