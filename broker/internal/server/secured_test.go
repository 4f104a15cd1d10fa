package server_test

import (
	"fmt"
	"log/slog"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/server"
	"github.com/klamm-mq/klamm/broker/internal/servertest"
	"github.com/klamm-mq/klamm/controller"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/vfs"
	"github.com/klamm-mq/klamm/shared/wire"
)

// securedSettings have the nodes use SCRAM from their first connection on. Tests log in with PLAIN.
var securedSettings = map[string]string{
	"controller.listener.names": "CONTROLLER", "inter.broker.listener.name": "NODES",
	"listener.security.protocol.map":       "CONTROLLER:SASL_PLAINTEXT,NODES:SASL_PLAINTEXT,CLIENTS:SASL_PLAINTEXT",
	"sasl.enabled.mechanisms":              "PLAIN,SCRAM-SHA-256",
	"sasl.mechanism.controller.protocol":   "SCRAM-SHA-256",
	"sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256",
	"sasl.scram.initial.users":             "SCRAM-SHA-256=[name=node,password=password]",
	"authorizer.class.name":                "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
	"super.users":                          "User:node;User:admin",
	"offsets.topic.num.partitions":         "1",
	"transaction.state.log.num.partitions": "1",
}

// secured is a controller and a broker that demand SASL on every listener.
type secured struct {
	t          *testing.T
	controller string
	broker     *server.Server
	admin      *servertest.Conn
}

func startSecured(t *testing.T, brokerSettings map[string]string) *secured {
	settings := func(own ...map[string]string) map[string]string {
		all := maps.Clone(securedSettings)
		for _, listener := range []string{"controller", "nodes", "clients"} {
			all["listener.name."+listener+".plain.sasl.jaas.config"] =
				`org.apache.kafka.common.security.plain.PlainLoginModule required ` +
					`user_admin="password" user_nobody="password" user_user="password";`
			all["listener.name."+listener+".scram-sha-256.sasl.jaas.config"] =
				`org.apache.kafka.common.security.scram.ScramLoginModule required username="node" password="password";`
		}
		all["log.dirs"] = t.TempDir()
		for _, more := range own {
			maps.Copy(all, more)
		}
		return all
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	voter, err := controller.Start(t.Context(), controller.Options{Logger: logger, Settings: settings(map[string]string{
		"process.roles": "controller", "node.id": "100",
		"controller.quorum.voters": "100@127.0.0.1:0", "listeners": "CONTROLLER://127.0.0.1:0",
	})})
	check(err)
	t.Cleanup(func() { check(voter.Close()) })
	cfg, err := config.FromMap(settings(brokerSettings, map[string]string{
		"process.roles": "broker", "node.id": "1", "controller.quorum.voters": fmt.Sprint("100@", voter.Addr()),
		"listeners": "CLIENTS://127.0.0.1:0,NODES://127.0.0.1:0",
	}))
	check(err)
	s := &secured{t: t, controller: voter.Addr()}
	s.broker, err = server.Start(t.Context(), cfg, vfs.OS, logger)
	check(err)
	t.Cleanup(func() { check(s.broker.Close()) })
	s.admin = logIn(t, s.broker.Addr("CLIENTS"), "admin")
	return s
}

func logIn(t *testing.T, addr, user string) *servertest.Conn {
	t.Helper()
	c := servertest.Dial(t, addr)
	wantCodes(t, c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	wantCodes(t, c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00password")})
	return c
}

// errorsIn lists the errors of a response, at any depth.
func errorsIn(resp kmsg.Response) (errs []*kerr.Error) {
	wire.EachErrorCode(resp, func(code int16) { errs = append(errs, kerr.TypedErrorForCode(code)) })
	return errs
}

func wantCodes(t *testing.T, c *servertest.Conn, req kmsg.Request, want ...*kerr.Error) kmsg.Response {
	t.Helper()
	resp := servertest.Ask[kmsg.Response](c, req)
	if got := errorsIn(resp); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s gave %v, want %v", wire.APIName(req.Key()), got, want)
	}
	return resp
}

// rule makes a literal ACL for User:user.
func rule(
	permission kmsg.ACLPermissionType, op kmsg.ACLOperation, resource kmsg.ACLResourceType, name, host string,
) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: resource, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:user", Host: host, Operation: op, PermissionType: permission,
	}}}
}
