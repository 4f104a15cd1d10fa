package config

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestConsumerProtocolKeysReachTheirFields(t *testing.T) {
	c, err := FromMap(map[string]string{
		"group.consumer.session.timeout.ms": "3", "group.consumer.heartbeat.interval.ms": "2",
		"group.consumer.assignment.interval.ms": "1", "group.consumer.regex.refresh.interval.ms": "60000",
		"group.consumer.max.size": "7", "group.consumer.migration.policy": "UPGRADE",
		"group.consumer.assignors": assignorClassPrefix + "RangeAssignor, uniform,range",
	})
	if err != nil {
		t.Fatal(err)
	}
	want := ConsumerProtocol{
		SessionTimeout: 3 * time.Millisecond, HeartbeatInterval: 2 * time.Millisecond,
		AssignmentInterval: time.Millisecond, RegexRefresh: time.Minute, MaxSize: 7,
		Assignors: []string{"range", "uniform"}, Upgrade: true,
	}
	if !reflect.DeepEqual(c.ConsumerProtocol, want) {
		t.Errorf("got %+v, want %+v", c.ConsumerProtocol, want)
	}
}

func TestAnAssignorThatKlammLacksIsRefused(t *testing.T) {
	for _, list := range []string{"com.example.Assignor", ""} {
		_, err := FromMap(map[string]string{"group.consumer.assignors": list})
		if err == nil || !strings.Contains(err.Error(), "a list of uniform and range") {
			t.Errorf("with %q: %v", list, err)
		}
	}
}
