package config

import (
	"net/netip"
	"testing"
)

func TestConnectionLimitsCombineTheFileAndTheRunTimeSettings(t *testing.T) {
	const listenerKey = "listener.name.plaintext.max.connections"
	c := mustConfig(t, "max.connections.per.ip=0 max.connections.per.ip.overrides=127.0.0.2:2,::1:3,[::2]:0 "+
		listenerKey+"=5")
	limits, err := c.BrokerConnections(t.Context())
	wantEqual(t, "error", err, nil)
	wantEqual(t, "for other addresses", limits.PerAddress, -1)
	wantEqual(t, "by address", limits.ByAddress, map[netip.Addr]int{
		netip.MustParseAddr("127.0.0.2"): 2, netip.MustParseAddr("::1"): 3, netip.MustParseAddr("::2"): 0,
	})
	wantEqual(t, "by listener", limits.ByListener, map[string]int{"PLAINTEXT": 5})

	c = c.WithDynamic(map[string]string{listenerKey: "6", keyPerIPOverrides: ""}, nil)
	limits, _ = c.BrokerConnections(t.Context())
	wantEqual(t, "by listener at run time", limits.ByListener, map[string]int{"PLAINTEXT": 6})
	wantEqual(t, "a limit that would lock everybody out", limits.PerAddress, 0)
	wantEqual(t, "described", *entryNamed(t, c.DescribeBroker(), listenerKey).Value, "6")
	wantEqual(t, "described for the cluster", *entryNamed(t, c.DescribeCluster(), listenerKey).Value, "6")
}

func TestBadConnectionLimitsAreRefused(t *testing.T) {
	for _, setting := range []string{
		"max.connections.per.ip=0", "listener.name.plaintext.max.connections=many",
		keyPerIPOverrides + "=127.0.0.1", keyPerIPOverrides + "=127.0.0.1:-1", keyPerIPOverrides + "=:5",
		keyPerIPOverrides + "=127.0.0.0/8:5", keyPerIPOverrides + "=5",
	} {
		if _, err := FromMap(settingsOf(setting)); err == nil {
			t.Errorf("%s is accepted", setting)
		}
	}
}
