package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/wire"
)

// WithDynamic returns the configuration under the settings that were made at run time for the whole cluster
// and for this broker. They replace those of an earlier call. One that ValidateDynamic would refuse is left
// out, so metadata written by a newer release does no harm.
func (c *Config) WithDynamic(cluster, broker map[string]string) *Config {
	next := *c
	next.values.cluster, next.values.broker = usable(false, cluster), usable(true, broker)
	next.read()
	return &next
}

func usable(perBroker bool, settings map[string]string) map[string]string {
	var kept map[string]string
	for name, text := range settings {
		if k := runtimeKey(name); k != nil && k.scope.allows(perBroker) {
			if canonical, err := k.check(text); err == nil {
				if kept == nil {
					kept = map[string]string{}
				}
				kept[name] = canonical
			}
		}
	}
	return kept
}

// ValidateDynamic checks the run-time settings of one broker, or those of the whole cluster. It depends on
// nothing else, and its error suits a client and wraps the code that Kafka gives.
func ValidateDynamic(perBroker bool, settings map[string]string) error {
	mistakes := firstMistakes(settings, func(name, text string) string {
		return checkDynamicSetting(perBroker, name, text)
	})
	const lower, upper = "log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"
	if v := (values{cluster: usable(perBroker, settings)}); v.get(lower).int64() > v.get(upper).int64() {
		mistakes = append(mistakes, lower+" must not exceed "+upper)
	}
	if len(mistakes) == 0 {
		return nil
	}
	code := kerr.InvalidRequest
	if text, set := settings["min.insync.replicas"]; set && perBroker {
		if _, err := brokerKeys["min.insync.replicas"].check(text); err == nil {
			code = kerr.InvalidConfig
		}
	}
	return wire.Refusal(code, "%s", strings.Join(mistakes, "; "))
}

func checkDynamicSetting(perBroker bool, name, text string) (mistake string) {
	k := runtimeKey(name)
	known := k != nil
	switch {
	case strings.Contains(name, "ssl.keystore.") || strings.Contains(name, "ssl.truststore."):
		return fmt.Sprintf("%.80q cannot be set at run time; replace the file, and new connections use it", name)
	case !known && strings.HasPrefix(name, listenerPrefix):
		return fmt.Sprintf("%.80q cannot be set at run time; change the broker's configuration and restart it", name)
	case !known:
		return unknownKey("broker", name, suggestBrokerKey(name))
	case k.support == refused:
		return name + " is not supported: " + k.help
	case k.scope == atStart && k.support == inert:
		return name + " has no effect in Klamm, so it cannot be set at run time"
	case k.scope == atStart:
		if finest := synonymsOf(name)[0]; brokerKeys[finest].scope != atStart {
			return name + " cannot be set at run time; set " + finest
		}
		return name + " cannot be set at run time; change the broker's configuration and restart it"
	case !k.scope.allows(perBroker):
		return name + " cannot differ between brokers; set it as the cluster's default or on a topic"
	}
	if _, err := k.check(text); err != nil {
		return name + " " + err.Error()
	}
	return ""
}

// firstMistakes checks settings in the order of their names. They come from a client, so neither the work nor
// the message may grow with their number.
func firstMistakes(settings map[string]string, check func(name, text string) (mistake string)) []string {
	const maxReported = 10
	var mistakes []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if mistake := check(name, settings[name]); mistake != "" {
			if mistakes = append(mistakes, mistake); len(mistakes) == maxReported {
				break
			}
		}
	}
	return mistakes
}

func unknownKey(resource, name, meant string) string {
	if meant != "" {
		return fmt.Sprintf("unknown %s config %q (did you mean %q?)", resource, name, meant)
	}
	return fmt.Sprintf("unknown %s config %.80q", resource, name)
}
