// Package groups describes consumer groups in one shape, whichever protocol they use. Its functions may be
// called from any goroutine. Members choose their own names, so whoever shows a result must escape it.
package groups

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// The protocols, as group.protocol names them.
const (
	Classic  = "classic"
	Consumer = "consumer"
)

// Summary is what a list says about a group.
type Summary struct {
	Group       string `json:"group"`
	Protocol    string `json:"protocol"`
	State       string `json:"state"`
	Coordinator int32  `json:"coordinator"`
}

// Group is a group with its members.
type Group struct {
	Summary
	Assignor string   `json:"assignor"`
	Members  []Member `json:"members"`
}

// Member is a member of a group. One of the Classic protocol can be in a group of the Consumer protocol.
type Member struct {
	Member     string  `json:"member"`
	InstanceID *string `json:"instanceId"`
	ClientID   string  `json:"clientId"`
	Host       string  `json:"host"`
	Protocol   string  `json:"protocol"`

	Subscribed []string       `json:"-"`
	Assigned   kadm.TopicsSet `json:"-"`
}

// List returns the groups by name. If a broker is away, it returns the others' together with an error.
func List(ctx context.Context, admin *kadm.Client) ([]Summary, error) {
	listed, err := admin.ListGroups(ctx)
	summaries := []Summary{}
	for _, g := range listed.Sorted() {
		summaries = append(summaries,
			Summary{g.Group, strings.ToLower(cmp.Or(g.GroupType, Classic)), g.State, g.Coordinator})
	}
	return summaries, err
}

// Describe fails with kerr.GroupIDNotFound if there is no such group.
func Describe(ctx context.Context, admin *kadm.Client, name string) (group Group, err error) {
	// Each request knows only the groups of its protocol, and a group can change that between two of them.
	for _, describe := range []func(context.Context, *kadm.Client, string) (Group, error){
		describeClassic, describeConsumer, describeClassic,
	} {
		if group, err = describe(ctx, admin, name); !errors.Is(err, kerr.GroupIDNotFound) {
			break
		}
	}
	return group, err
}

func describeClassic(ctx context.Context, admin *kadm.Client, name string) (Group, error) {
	described, err := admin.DescribeGroups(ctx, name)
	g := described[name]
	if err = cmp.Or(err, g.Err); err != nil {
		return Group{}, err
	} else if g.State == "Dead" { // as older versions of the request put it
		return Group{}, kerr.GroupIDNotFound
	}
	group := Group{Summary{name, Classic, g.State, g.Coordinator.NodeID}, g.Protocol, []Member{}}
	for _, m := range g.Members {
		member := Member{Member: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost,
			Protocol: Classic}
		if join, ok := m.Join.AsConsumer(); ok {
			member.Subscribed = join.Topics
		}
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assignment.Topics {
				member.Assigned.Add(topic.Topic, topic.Partitions...)
			}
		}
		group.Members = append(group.Members, member)
	}
	return group, nil
}

func describeConsumer(ctx context.Context, admin *kadm.Client, name string) (Group, error) {
	described, err := admin.DescribeConsumerGroups(ctx, name)
	g := described[name]
	switch err = cmp.Or(err, g.Err); {
	case err == nil:
	case errors.Is(err, kerr.UnsupportedVersion), strings.Contains(err.Error(), "broker is too old"): // not exported
		return Group{}, kerr.GroupIDNotFound
	default:
		return Group{}, err
	}
	group := Group{Summary{name, Consumer, g.State, g.Coordinator.NodeID}, g.AssignorName, []Member{}}
	for _, m := range g.Members {
		protocol := Consumer
		if m.MemberType == 0 {
			protocol = Classic
		}
		group.Members = append(group.Members,
			Member{m.MemberID, m.InstanceID, m.ClientID, m.ClientHost, protocol, m.SubscribedTopics, m.Assignment})
	}
	return group, nil
}
