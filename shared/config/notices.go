package config

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
)

// listenerPrefix starts the keys that Kafka applies to one listener.
const listenerPrefix = "listener.name."

// LogNotices logs what is accepted but may not do what the operator expects, one line for each kind.
// It never logs the value of a key that it does not know, which could be a secret.
func (c *Config) LogNotices(logger *slog.Logger) {
	noEffect := brokerKeys.inertAmong(c.values.explicit)
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(c.values.explicit)) {
		if listenerConnections.MatchString(name) {
			continue
		}
		if c.values.heeded[name] {
			continue
		}
		if strings.HasPrefix(name, listenerPrefix) {
			noEffect = append(noEffect, name)
		} else if brokerKeys[name] == nil {
			unknown = append(unknown, name)
		}
	}
	if len(noEffect) > 0 {
		logger.Info("these settings have no effect in Klamm", "keys", strings.Join(noEffect, ","))
	}
	if len(unknown) > 0 {
		logger.Warn("unknown settings are ignored", "keys", strings.Join(unknown, ","))
	}
	c.logTopologyNotices(logger)
	c.logSecurityNotices(logger)
}

func (c *Config) logTopologyNotices(logger *slog.Logger) {
	if len(c.Voters)%2 == 0 {
		logger.Warn("an even number of voters survives no more failures than one voter fewer; use 1, 3 or 5",
			"voters", len(c.Voters))
	}
	if c.IsController && !c.IsSet(keyVoters) {
		if bound, _ := parseAddress(c.ControllerListeners[0].Addr); !bound.isLoopback() {
			logger.Warn("controller.quorum.voters is not set, so this controller is a quorum by itself")
		}
	}
	for _, l := range c.BrokerListeners {
		bound, _ := parseAddress(l.Addr)
		if bound.isLoopback() && !(address{host: l.AdvertisedHost}).isLoopback() && !c.IsSet(keyListeners) {
			logger.Warn("listeners is not set, so only this machine can reach the advertised address",
				"bound", l.Addr, "advertised", l.AdvertisedHost)
		}
	}
}
