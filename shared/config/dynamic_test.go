package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func wantRefusal(t *testing.T, err error, code *kerr.Error, text string) {
	t.Helper()
	wantError(t, err, text)
	if !errors.Is(err, code) {
		t.Errorf("%v does not wrap %s", err, code.Message)
	}
}

func TestEachLevelBeatsThoseBelowIt(t *testing.T) {
	static := mustConfig(t, "log.retention.hours=1")
	cluster, broker := settingsOf("log.retention.ms=3"), settingsOf("log.retention.ms=2")
	both := static.WithDynamic(cluster, broker)
	for want, got := range map[int64]Topic{
		1:         both.Topic(settingsOf("retention.ms=1")),
		2:         both.Topic(nil),
		3:         both.WithDynamic(cluster, nil).Topic(nil),
		3_600_000: static.Topic(nil),
	} {
		wantEqual(t, "retention", got.RetentionAge.Milliseconds(), want)
	}
	wantEqual(t, "with the settings removed", both.WithDynamic(nil, nil), static)
	wantEqual(t, "synonyms", entryNamed(t, both.DescribeTopic(nil), "retention.ms").Synonyms, []Synonym{
		{"log.retention.ms", new("2"), kmsg.ConfigSourceDynamicBrokerConfig},
		{"log.retention.ms", new("3"), kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		{"log.retention.hours", new("1"), kmsg.ConfigSourceStaticBrokerConfig},
		{"log.retention.hours", new("168"), kmsg.ConfigSourceDefaultConfig},
	})
	wantEqual(t, "the cluster's", both.DescribeCluster(), []Entry{{
		Name: "log.retention.ms", Value: new("3"), Source: kmsg.ConfigSourceDynamicDefaultBrokerConfig,
		Synonyms: []Synonym{{"log.retention.ms", new("3"), kmsg.ConfigSourceDynamicDefaultBrokerConfig}},
		Type:     kmsg.ConfigTypeLong, Help: entryNamed(t, both.DescribeBroker(), "log.retention.ms").Help,
	}})
}

func TestEveryDynamicKeyChangesTheEffectiveConfiguration(t *testing.T) {
	static := mustConfig(t, "")
	candidates := []string{"2000000", "0.25", "true", "zstd", "compact", "LogAppendTime", "127.0.0.1:5"}
	for name, k := range brokerKeys {
		if k.scope == atStart {
			continue
		}
		wantEqual(t, name+" is honoured", k.support, honoured)
		changed := false
		for _, text := range candidates {
			settings := map[string]string{name: text}
			got := *static.WithDynamic(settings, nil)
			topicChanged := got.Topic(nil) != static.Topic(nil)
			got.values = static.values
			if ValidateDynamic(false, settings) == nil && (topicChanged || !reflect.DeepEqual(&got, static)) {
				changed = true
			}
		}
		if !changed {
			t.Errorf("%s is dynamic, but no value of it changes anything", name)
		}
	}
}

func TestSettingsThatWouldNotApplyAreRefusedAndIgnored(t *testing.T) {
	static := mustConfig(t, "")
	for setting, want := range map[string]string{
		"log.dirs=/a":                         "change the broker's configuration and restart it",
		"log.roll.hours=1":                    "cannot be set at run time; set log.roll.ms",
		"num.io.threads=4":                    "has no effect in Klamm",
		"listener.name.a.ssl.key.password=x":  "restart it",
		"cordoned.log.dirs=/a":                "is not supported",
		"retention.ms=1":                      `did you mean "log.retention.ms"?`,
		"colour=red":                          `unknown broker config "colour"`,
		"log.segment.bytes=1":                 "must be a whole number from 1048576",
		"log.retention.ms=0":                  "-1 (for ever)",
		"unclean.leader.election.enable=true": "cannot differ between brokers",
	} {
		wantRefusal(t, ValidateDynamic(true, settingsOf(setting)), kerr.InvalidRequest, want)
		wantEqual(t, setting, static.WithDynamic(nil, settingsOf(setting)), static)
	}
	wantRefusal(t, ValidateDynamic(true, settingsOf("min.insync.replicas=2")), kerr.InvalidConfig, "cannot differ")
	wantRefusal(t, ValidateDynamic(false,
		settingsOf("log.cleaner.min.compaction.lag.ms=2 log.cleaner.max.compaction.lag.ms=1")),
		kerr.InvalidRequest, "must not exceed")
}

const (
	opSet      = kmsg.IncrementalAlterConfigOpSet
	opDelete   = kmsg.IncrementalAlterConfigOpDelete
	opAppend   = kmsg.IncrementalAlterConfigOpAppend
	opSubtract = kmsg.IncrementalAlterConfigOpSubtract
	throttled  = "leader.replication.throttled.replicas"
)

func edit(op kmsg.IncrementalAlterConfigOp, name, text string) Edit {
	return Edit{Name: name, Op: op, Value: &text}
}

func TestEditsGiveNewSettingsAndLeaveTheOldAlone(t *testing.T) {
	for _, tc := range []struct {
		before string
		edit   Edit
		after  string
	}{
		{"segment.ms=1", edit(opSet, "flush.ms", "2"), "segment.ms=1 flush.ms=2"},
		{"segment.ms=1", Edit{Name: "segment.ms", Op: opDelete}, ""},
		{"from.the.future=1", edit(opDelete, "from.the.future", ""), ""},
		{"", edit(opAppend, "cleanup.policy", "compact"), "cleanup.policy=delete,compact"},
		{"", edit(opSubtract, "cleanup.policy", "delete"), "cleanup.policy="},
		{"", edit(opAppend, throttled, "0:1"), throttled + "=0:1"},
		{throttled + "=0:1,0:2", edit(opAppend, throttled, "0:2, 0:3,0:3"), throttled + "=0:1,0:2,0:3"},
		{throttled + "=0:1,0:2,0:1", edit(opSubtract, throttled, "0:1,9:9"), throttled + "=0:2"},
	} {
		before := settingsOf(tc.before)
		kept := maps.Clone(before)
		after, err := EditTopic(before, []Edit{tc.edit})
		wantEqual(t, fmt.Sprint(tc.before, " ", tc.edit.Op, " ", err), after, settingsOf(tc.after))
		wantEqual(t, "the old settings", before, kept)
	}
	after, _ := EditDynamic(true, nil, []Edit{
		edit(opAppend, "log.cleanup.policy", "compact"), edit(opDelete, "num.io.threads", ""),
	})
	wantEqual(t, "a broker's", after, settingsOf("log.cleanup.policy=delete,compact"))
}

func TestBadEditsGetKafkasCodes(t *testing.T) {
	for text, tc := range map[string]struct {
		edits []Edit
		code  *kerr.Error
	}{
		"named twice":          {[]Edit{edit(opSet, "a", "1"), edit(opDelete, "a", "")}, kerr.InvalidRequest},
		"null value":           {[]Edit{{Name: "flush.ms"}}, kerr.InvalidRequest},
		"unknown operation 4":  {[]Edit{edit(4, "flush.ms", "1")}, kerr.InvalidRequest},
		"is not a list":        {[]Edit{edit(opAppend, "flush.ms", "1")}, kerr.InvalidConfig},
		"unknown topic config": {[]Edit{edit(opSet, "colour", "red")}, kerr.InvalidConfig},
		"longer than 32767":    {[]Edit{edit(opSet, throttled, strings.Repeat("0:1,", 8192))}, kerr.InvalidConfig},
		"partition:broker":     {[]Edit{edit(opAppend, throttled, "*,0:1")}, kerr.InvalidConfig},
	} {
		_, err := EditTopic(nil, tc.edits)
		wantRefusal(t, err, tc.code, text)
	}
}

func TestThrottledMatchesWholePairs(t *testing.T) {
	for list, want := range map[string]bool{
		"": false, "*": true, "1:2": true, "0:0, 01:02 ,3:3": true, "11:2": false, "1:22": false, "2:1,2:3": false,
	} {
		got := mustConfig(t, "").Topic(map[string]string{throttled: list})
		wantEqual(t, list, got.LeaderThrottled.Includes(1, 2), want)
		wantEqual(t, "the followers' list", got.FollowerThrottled.Includes(1, 2), false)
	}
}
