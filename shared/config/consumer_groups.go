package config

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const assignorClassPrefix = "org.apache.kafka.coordinator.group.assignor."

var consumerProtocolKeys = []row{
	{"group.consumer.session.timeout.ms", intFrom(1), "45000", "How long a silent member keeps its partitions."},
	{"group.consumer.heartbeat.interval.ms", intFrom(1), "5000",
		"Time between a member's heartbeats while its group does not change."},
	{"group.consumer.assignment.interval.ms", intFrom(0), "1000", "The least time between a group's assignments."},
	{"group.consumer.assignors", assignorList(), "uniform,range",
		"The assignors that members may ask for. The first is the default."},
	{"group.consumer.max.size", intFrom(1), maxInt, "The most members of one group."},
	{"group.consumer.migration.policy",
		anyCase(kmsg.ConfigTypeString, "bidirectional", "upgrade", "downgrade", "disabled"), "bidirectional",
		"Whether a group with members may move from the classic protocol (upgrade) and back to it (downgrade)."},
	{"group.consumer.regex.refresh.interval.ms", intFrom(10_000), "600000",
		"How often a subscription by regular expression is matched although no topic or ACL has changed."},
}

func assignorList() rule {
	list := listOf("a list of uniform and range", `uniform|range|\Q`+assignorClassPrefix+`\E(Uniform|Range)Assignor`)
	return rule{list.kind, list.allows, func(text string) (string, bool) {
		canonical, ok := list.parse(text)
		return canonical, ok && canonical != ""
	}}
}

// ConsumerProtocol holds the group.consumer.* keys.
type ConsumerProtocol struct {
	SessionTimeout     time.Duration
	HeartbeatInterval  time.Duration
	AssignmentInterval time.Duration
	RegexRefresh       time.Duration
	MaxSize            int
	Assignors          []string // "uniform" or "range"; never empty
	Upgrade, Downgrade bool
}

func readConsumerProtocol(v values) ConsumerProtocol {
	policy := v.get("group.consumer.migration.policy")
	c := ConsumerProtocol{
		SessionTimeout:     v.get("group.consumer.session.timeout.ms").milliseconds(),
		HeartbeatInterval:  v.get("group.consumer.heartbeat.interval.ms").milliseconds(),
		AssignmentInterval: v.get("group.consumer.assignment.interval.ms").milliseconds(),
		RegexRefresh:       v.get("group.consumer.regex.refresh.interval.ms").milliseconds(),
		MaxSize:            v.get("group.consumer.max.size").int(),
		Upgrade:            policy == "bidirectional" || policy == "upgrade",
		Downgrade:          policy == "bidirectional" || policy == "downgrade",
	}
	for _, name := range v.get("group.consumer.assignors").list() {
		name = strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(name, assignorClassPrefix), "Assignor"))
		if !slices.Contains(c.Assignors, name) {
			c.Assignors = append(c.Assignors, name)
		}
	}
	return c
}
