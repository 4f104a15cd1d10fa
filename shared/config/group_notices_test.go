package config

import (
	"strings"
	"testing"
)

func TestTheLogNamesGroupSettingsThatHaveNoEffect(t *testing.T) {
	for name, value := range map[string]string{
		"group.consumer.min.session.timeout.ms": "1", "group.consumer.max.session.timeout.ms": "1",
		"group.consumer.min.heartbeat.interval.ms": "1", "group.consumer.max.heartbeat.interval.ms": "1",
		"group.consumer.min.assignment.interval.ms": "1", "group.consumer.max.assignment.interval.ms": "1",
		"group.coordinator.rebalance.protocols": "classic",
	} {
		logged := notices(mustConfig(t, name+"="+value))
		if !strings.Contains(logged, `no effect in Klamm" keys=`+name) {
			t.Errorf("for %s the log has %q", name, logged)
		}
	}
}
