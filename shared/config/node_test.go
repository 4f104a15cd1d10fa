package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// topology prints what the node would be: id, voters, then broker and controller listeners.
func topology(c *Config) string {
	text := fmt.Sprint(c.NodeID, " ", c.Voters, " ", c.BrokerListeners, " ", c.ControllerListeners)
	return strings.ReplaceAll(text, " <nil> <nil>", "") // plain text
}

func TestWhatIsLeftOutIsCompleted(t *testing.T) {
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	const (
		usualBroker     = "[{PLAINTEXT 127.0.0.1:9092 127.0.0.1 9092}]"
		usualController = "[{CONTROLLER 127.0.0.1:9093 127.0.0.1 9093}]"
		freeController  = "[{CONTROLLER 127.0.0.1:0 127.0.0.1 0}]"
		usualPair       = usualBroker + " " + usualController
	)
	for _, tc := range []struct{ name, settings, want string }{
		{"nothing", "", "1 [{1 127.0.0.1:9093}] " + usualPair},
		{"node id zero", "node.id=0", "0 [{0 127.0.0.1:9093}] " + usualPair},
		{"broker id", "broker.id=7", "7 [{7 127.0.0.1:9093}] " + usualPair},
		{"Kafka's unset broker id", "broker.id=-1 node.id=7", "7 [{7 127.0.0.1:9093}] " + usualPair},
		{"only a sole voter", keyVoters + "=7@127.0.0.1:9093", "7 [{7 127.0.0.1:9093}] " + usualPair},
		{"bootstrap of itself", keyBootstrap + "=localhost:9093", "1 [{1 127.0.0.1:9093}] " + usualPair},
		{"only a client port", "listeners=plaintext://127.0.0.1:9093",
			"1 [{1 127.0.0.1:0}] [{PLAINTEXT 127.0.0.1:9093 127.0.0.1 9093}] " + freeController},
		{"only an advertised address", "advertised.listeners=PLAINTEXT://localhost:1",
			"1 [{1 127.0.0.1:9093}] [{PLAINTEXT 127.0.0.1:9092 localhost 1}] " + usualController},
		{"wildcards", "listeners=PLAINTEXT://0.0.0.0:1,CONTROLLER://:2",
			"1 [{1 127.0.0.1:2}] [{PLAINTEXT 0.0.0.0:1 " + host + " 1}] [{CONTROLLER :2 " + host + " 2}]"},
		{"free ports", "listeners=PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0",
			"1 [{1 127.0.0.1:0}] [{PLAINTEXT 127.0.0.1:0 127.0.0.1 0}] " + freeController},
		{"advertised port zero", "advertised.listeners=PLAINTEXT://localhost:0",
			"1 [{1 127.0.0.1:9093}] [{PLAINTEXT 127.0.0.1:9092 localhost 9092}] " + usualController},
		{"IPv6", "listeners=PLAINTEXT://[::]:1,CONTROLLER://[::1]:2 advertised.listeners=PLAINTEXT://[::1]:1",
			"1 [{1 [::1]:2}] [{PLAINTEXT [::]:1 ::1 1}] [{CONTROLLER [::1]:2 ::1 2}]"},
		{"a controller", "process.roles=controller", "1 [{1 127.0.0.1:9093}] [] " + usualController},
		{"a voter", "node.id=2 controller.quorum.voters=3@c:3,1@a:1,2@b:2",
			"2 [{1 a:1} {2 b:2} {3 c:3}] " + usualBroker + " [{CONTROLLER b:2 b 2}]"},
		{"not a voter", "node.id=2 controller.quorum.voters=1@a:1", "2 [{1 a:1}] " + usualBroker + " []"},
		{"names of one's own",
			"listeners=Quorum://a:1,In://a:2,OUT://a:3 controller.listener.names=quorum " +
				"advertised.listeners=out://b:4 inter.broker.listener.name=in " +
				keyProtocols + "=in:plaintext,Out:PLAINTEXT,QUORUM:PLAINTEXT,UNUSED:SSL",
			"1 [{1 a:1}] [{IN a:2 a 2} {OUT a:3 b 4}] [{QUORUM a:1 a 1}]"},
		{"one port for IPv4 and IPv6",
			"listeners=PLAINTEXT://127.0.0.1:1,SIX://[::1]:1 " +
				keyProtocols + "=PLAINTEXT:PLAINTEXT,SIX:PLAINTEXT",
			"1 [{1 127.0.0.1:0}] [{PLAINTEXT 127.0.0.1:1 127.0.0.1 1} {SIX [::1]:1 ::1 1}] " + freeController},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := mustConfig(t, tc.settings)
			wantEqual(t, "topology", topology(c), tc.want)
			wantEqual(t, "IsBroker", c.IsBroker, len(c.BrokerListeners) > 0)
			wantEqual(t, "IsController", c.IsController, len(c.ControllerListeners) > 0)
		})
	}
}

func TestInterBrokerListenerIsPlaintextOrTheOnlyOne(t *testing.T) {
	const protocols = " " + keyProtocols + "=A:PLAINTEXT,PLAINTEXT:PLAINTEXT"
	for settings, want := range map[string]string{
		"listeners=A://h:1":                                              "A",
		"listeners=A://h:1,PLAINTEXT://h:2":                              "PLAINTEXT",
		"listeners=A://h:1,PLAINTEXT://h:2 inter.broker.listener.name=a": "A",
	} {
		wantEqual(t, settings, mustConfig(t, settings+protocols).InterBrokerListener, want)
	}
}

func TestAWrongTopologyGivesOneMistake(t *testing.T) {
	const (
		broker = "process.roles=broker node.id=2 controller.quorum.voters=1@a:1 "
		voters = "node.id=1 controller.quorum.voters="
	)
	for _, tc := range []struct{ settings, want string }{
		{"process.roles=worker", "a list of broker and controller"},
		{"process.roles=", "process.roles is empty"},
		{"node.id=-1", "node.id must be"},
		{"node.id=1 broker.id=2", "broker.id (2) differs from node.id (1)"},
		{"controller.quorum.voters=1@a:1,2@b:1,3@c:1", "node.id is not set"},
		{"controller.quorum.voters=1@a:1 process.roles=broker", "node.id is not set"},
		{"process.roles=broker", "controller.quorum.voters is not set"},
		{keyBootstrap + "=elsewhere:9093", "quorum is static"},
		{keyBootstrap + "=localhost:9093,localhost:9095", "quorum is static"},
		{"process.roles=broker " + keyBootstrap + "=localhost:9093", "quorum is static"},
		{voters + "a:1", "write id@host:port"},
		{voters + "-1@a:1", "write id@host:port"},
		{voters + "1@:1", "write id@host:port"},
		{voters + "1@a:1,1@b:1,2@c:1", "repeats the id or the address"},
		{voters + "1@a:1,2@a:1,3@c:1", "repeats the id or the address"},
		{voters + "1@a:1,2@0.0.0.0:1,3@c:1", "cannot connect to"},
		{voters + "1@a:0,2@b:1,3@c:1", "cannot connect to"},
		{voters + "2@a:0", "a broker cannot connect to"},
		{voters + "2@a:1 process.roles=controller", "does not list this node (1)"},
		{voters + "1@a:1 process.roles=broker", "only a broker"},
		{"listeners=127.0.0.1:9092", "write NAME://host:port"},
		{"listeners=PLAINTEXT://a", "write NAME://host:port"},
		{"listeners=PLAINTEXT://a:65536", "write NAME://host:port"},
		{"listeners=PLAINTEXT://::1:9092", "write NAME://host:port"},
		{"listeners=PLAINTEXT://${HOST}:9092", "write NAME://host:port"},
		{"listeners=PLAINTEXT://a:1,plaintext://a:2", "two listeners named PLAINTEXT"},
		{"listeners=PLAINTEXT://a:1,CONTROLLER://b:1", "use the same port"},
		{"listeners=CONTROLLER://a:1", "none for clients"},
		{"listeners=PLAINTEXT://a:1 controller.listener.names=Q", `listeners lacks "Q"`},
		{"controller.listener.names=", "controller.listener.names is empty"},
		{broker + `controller.listener.names=Q/R`, "a list of listener names"},
		{"controller.listener.names=Q,q", `names "Q" twice`},
		{broker + "listeners=PLAINTEXT://a:1,CONTROLLER://a:2", "only a broker"},
		{"process.roles=controller listeners=PLAINTEXT://a:1,CONTROLLER://a:2", "only a controller"},
		{"advertised.listeners=PLAINTEXT://0.0.0.0:1", "no client can connect"},
		{"advertised.listeners=PLAINTEXT://[::]:1", "no client can connect"},
		{"advertised.listeners=OTHER://a:1", "no listener of that name"},
		{"inter.broker.listener.name=CONTROLLER", "one of this broker's listeners (PLAINTEXT)"},
		{"listeners=A://h:1,B://h:2 " + keyProtocols + "=A:PLAINTEXT,B:PLAINTEXT", "listeners (A or B)"},
		{"listeners=SSL://a:1", "listener SSL uses TLS, but has no certificate"},
		{"listeners=SECURE://a:1", "add SECURE:PLAINTEXT to " + keyProtocols},
		{keyProtocols + "=PLAINTEXT:SASL_PLAINTEXT", "Kerberos (GSSAPI), is not supported"},
		{"controller.listener.names=SSL", "listener SSL uses TLS"},
		{"controller.listener.names=Q " + keyProtocols + "=PLAINTEXT:PLAINTEXT", "add Q:PLAINTEXT"},
		{keyProtocols + "=PLAINTEXT:TLS", "write NAME:PROTOCOL"},
		{keyProtocols + "=PLAINTEXT:SSL,plaintext:PLAINTEXT", "two protocols"},
	} {
		t.Run(tc.settings, func(t *testing.T) {
			_, err := FromMap(settingsOf(tc.settings))
			wantError(t, err, tc.want)
			if err != nil && strings.Contains(err.Error(), "\n") {
				t.Errorf("one mistake gave several: %v", err)
			}
		})
	}
}

func TestADoubtfulTopologyIsLogged(t *testing.T) {
	for settings, want := range map[string]string{
		"node.id=1 controller.quorum.voters=1@a:1,2@b:1":        "even number of voters",
		"process.roles=controller listeners=CONTROLLER://:9093": "a quorum by itself",
		"advertised.listeners=PLAINTEXT://elsewhere:9092":       "only this machine can reach",
	} {
		got := notices(mustConfig(t, settings))
		if !strings.Contains(got, want) || strings.Count(got, "\n") != 1 {
			t.Errorf("%s logged %q, want one line with %q", settings, got, want)
		}
	}
}
