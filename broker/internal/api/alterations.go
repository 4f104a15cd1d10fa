package api

import (
	"context"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// The two APIs that alter settings differ only in their edits, so both use the types of the newer.
type (
	alteration = kmsg.IncrementalAlterConfigsRequestResource
	altered    = kmsg.IncrementalAlterConfigsResponseResource
)

type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// alter returns the outcome of each alteration. It refuses those that it can by itself, and gives the
// indexes of the others to decide, which asks the controller.
func (s *Server) alter(call *rpc.Call, all []alteration, decide func(indexes []int) ([]altered, error)) []altered {
	mentions := map[configResource]int{}
	for _, a := range all {
		mentions[configResource{a.ResourceType, a.ResourceName}]++
	}
	outcomes := make([]altered, len(all))
	var passed []int
	for i, a := range all {
		err := s.screenAlteration(call, a)
		if mentions[configResource{a.ResourceType, a.ResourceName}] > 1 {
			err = wire.Refusal(kerr.InvalidRequest, "the request names this resource more than once")
		}
		if outcomes[i] = outcomeOf(a, err); err == nil {
			passed = append(passed, i)
		}
	}
	if len(passed) == 0 {
		return outcomes
	}
	decided, err := decide(passed)
	if err == nil && len(decided) != len(passed) {
		err = fmt.Errorf("the controller answered for %d of %d resources", len(decided), len(passed))
	}
	for n, i := range passed {
		if outcomes[i] = outcomeOf(all[i], err); err == nil {
			outcomes[i] = decided[n]
		}
	}
	return outcomes
}

func outcomeOf(a alteration, err error) altered {
	return altered{
		ResourceType: a.ResourceType, ResourceName: a.ResourceName,
		ErrorCode: wire.ErrorCode(err), ErrorMessage: message(err),
	}
}

var errOneLogger = wire.Refusal(kerr.InvalidRequest, "Klamm has one logger; set logging.level and restart the broker")

func (s *Server) screenAlteration(call *rpc.Call, a alteration) error {
	if err := config.CheckEdits(a.Configs); err != nil {
		return err
	}
	if a.ResourceType == kmsg.ConfigResourceTypeBrokerLogger && call.Request.Key() == kmsg.AlterConfigs.Int16() {
		return errOneLogger // the older API has no loggers at all, whoever asks
	}
	if err := s.authorizeConfigs(call, kmsg.ACLOperationAlterConfigs, a.ResourceType, a.ResourceName); err != nil {
		return err
	}
	switch a.ResourceType {
	case kmsg.ConfigResourceTypeTopic:
		return nil
	case kmsg.ConfigResourceTypeBroker:
		if a.ResourceName == "" {
			return nil
		}
		return s.checkOwnID(a.ResourceName)
	case kmsg.ConfigResourceTypeBrokerLogger:
		return errOneLogger
	default:
		return wire.Refusal(kerr.InvalidConfig, "only topics and brokers have settings in Klamm")
	}
}

// authorizeConfigs also refuses a kind of resource that the protocol does not have.
func (s *Server) authorizeConfigs(
	call *rpc.Call, op kmsg.ACLOperation, kind kmsg.ConfigResourceType, name string,
) error {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		if !s.allowedOnTopic(call, op, name) {
			return kerr.TopicAuthorizationFailed
		}
	case kmsg.ConfigResourceTypeGroupConfig:
		if !s.allowedOnGroup(call, op, name) {
			return kerr.GroupAuthorizationFailed
		}
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeClientMetrics:
		return s.authorizeCluster(call, op)
	default:
		return wire.Refusal(kerr.InvalidRequest, "%d is not a type of resource", kind)
	}
	return nil
}

// checkOwnID holds clients to Kafka's rule that a broker's settings are read and changed through that broker.
func (s *Server) checkOwnID(name string) error {
	if id, err := strconv.ParseInt(name, 10, 32); err != nil || int32(id) != s.config.NodeID {
		return wire.Refusal(kerr.InvalidRequest, "this is broker %d, not %.80q", s.config.NodeID, name)
	}
	return nil
}

// askToAlter is askController for the requests that alter settings.
func askToAlter[R kmsg.Response](ctx context.Context, s *Server, call *rpc.Call, req kmsg.Request) (R, error) {
	resp, err := s.askController(ctx, call, req, defaultForwardTimeoutMs)
	typed, _ := resp.(R) // the request's ResponseKind
	return typed, err
}
