package api

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c groupClient) subscribe(names []string, regex *string) *kmsg.ConsumerGroupHeartbeatResponse {
	return c.do(1, &kmsg.ConsumerGroupHeartbeatRequest{
		Group: "g", MemberID: "m", RebalanceTimeoutMillis: 60_000, SubscribedTopicNames: names,
		SubscribedTopicRegex: regex, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}).(*kmsg.ConsumerGroupHeartbeatResponse)
}

func TestAnExpressionFindsOnlyWholeNamesThatTheMemberMayDescribe(t *testing.T) {
	for _, regex := range []string{`.*e.*t|events`, `consumer|\Qevents`} {
		c := newGroupClient(t)
		for len(c.subscribe(nil, &regex).Assignment.Topics) == 0 { // until it has been matched
		}
		described := c.do(1, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g", "secret", "none"}})
		groups := described.(*kmsg.ConsumerGroupDescribeResponse).Groups
		c.expect("0 30 69", groups[0].ErrorCode, groups[1].ErrorCode, groups[2].ErrorCode)
		topics := groups[0].Members[0].Assignment.TopicPartitions
		c.expect("1 events", len(topics), topics[0].Topic)
	}
}

func TestABadSubscriptionIsRefusedAndMakesNoGroup(t *testing.T) {
	c := newGroupClient(t)
	c.expect("29", c.subscribe([]string{"events", "secret"}, nil).ErrorCode)
	for regex, want := range map[string]string{
		"[":                            "missing closing ]",
		"a)(b":                         "unexpected )",
		strings.Repeat("a{1000}", 101): "longer than 100000",
	} {
		resp := c.subscribe(nil, &regex)
		if resp.ErrorCode != kerr.InvalidRegularExpression.Code || !strings.Contains(*resp.ErrorMessage, want) {
			t.Errorf("%.20s got %+v, want %q", regex, resp, want)
		}
	}
	c.expect("0", c.list(kmsg.ListGroupsRequest{}))
}
