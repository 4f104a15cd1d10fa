package differential

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

// The cases of the phase guarded have a pair of clusters to themselves: one node each, with an authorizer. Scripts
// reach it as ever, as a super user, and through a second listener with SASL as anybody else.

const (
	saslListener = "SASL"
	password     = "password"
)

// securityAPIs have their cases in that phase.
var securityAPIs = []kmsg.Key{
	kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs,
	kmsg.DescribeUserSCRAMCredentials, kmsg.AlterUserSCRAMCredentials,
	kmsg.DescribeClientQuotas, kmsg.AlterClientQuotas,
}

func guardedLayout() cluster.Options {
	var users string
	for _, c := range callers {
		users += fmt.Sprintf(" user_%s=%q", c.name, password)
	}
	all := maps.Clone(settings)
	maps.Copy(all, map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_PLAINTEXT",
		"inter.broker.listener.name":     "PLAINTEXT",
		"sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.sasl.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule" +
			" required" + users + ";",
		"listener.name.sasl.scram-sha-512.connections.max.reauth.ms": "3600000",
		"authorizer.class.name":                "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                          "User:ANONYMOUS",
		"transaction.state.log.num.partitions": "1",
	})
	for _, mechanism := range []string{"scram-sha-256", "scram-sha-512"} {
		all["listener.name.sasl."+mechanism+".sasl.jaas.config"] =
			"org.apache.kafka.common.security.scram.ScramLoginModule required;"
	}
	return cluster.Options{Combined: 1, Listeners: []string{"PLAINTEXT", saslListener}, Settings: all}
}

func TestGuardedRepliesEqualKafkas(t *testing.T) {
	c := newComparison(t, guardedLayout())
	c.prepare(t, (*session).startFirstNode)
	c.advertised = c.klamm.versions
	c.prepare(t, (*session).startCoordinators)
	c.runPhase(t, guarded)
	c.conclude(t, true)
	for api := range c.advertised {
		if rights[api] == nil && !slices.Contains([]kmsg.Key{kmsg.SASLHandshake, kmsg.SASLAuthenticate}, api) {
			t.Errorf("%s is advertised, but its rights are not compared", api.Name())
		}
	}
}

func (s *session) startCoordinators() {
	s.eventually("the coordinators", func() bool {
		return succeeded(s.call(0, findCoordinator(0, "any"))) && succeeded(s.call(0, findCoordinator(1, "any"))) &&
			succeeded(s.call(0, offsetFetch("a"))) && succeeded(s.call(0, offsetFetch("b"))) &&
			succeeded(s.call(0, kmsg.NewPtrListTransactionsRequest())) && succeeded(s.call(0, firstEpoch(new("any"))))
	})
	s.eventually("producer ids", func() bool {
		return succeeded(s.call(0, firstEpoch(nil)))
	})
	s.must(0, createTopics(assigned(s.barrierTopic(), single)))
	s.side.live = []int32{0}
}

// stranger connects to the listener with SASL, for as long as the session lasts.
func (s *session) stranger() net.Conn {
	conn, err := net.DialTimeout("tcp", s.side.SASL, patience)
	s.check(err)
	s.conns[-int32(len(s.conns))-1] = conn
	return conn
}

// askOn is ask on a connection of the script's choice.
func (s *session) askOn(conn net.Conn, label string, req kmsg.Request) any {
	s.prepare(req, true)
	s.write(conn, req)
	return s.record(label, req, s.read(conn, req))
}

// callOn is call on a connection of the script's choice.
func (s *session) callOn(conn net.Conn, req kmsg.Request) any {
	s.prepare(req, false)
	s.write(conn, req)
	return s.read(conn, req)
}

func plainToken(parts ...string) *kmsg.SASLAuthenticateRequest {
	return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(strings.Join(parts, "\x00"))}
}

func (s *session) logIn(user string) net.Conn {
	conn := s.stranger()
	if !succeeded(s.callOn(conn, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})) ||
		!succeeded(s.callOn(conn, plainToken("", user, password))) {
		s.abort("%s cannot log in", user)
	}
	return conn
}
