package cluster

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/klamm-mq/klamm/shared/authn"
	"github.com/klamm-mq/klamm/shared/authn/authntest"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// Security secures every listener of a cluster, with certificates that are made for it.
//
// An SSL listener requires a certificate, whose common name is the user. A SASL listener offers PLAIN and both
// SCRAM mechanisms to each of Users, with Password, and on Klamm OAUTHBEARER with Cluster.Token.
type Security struct {
	// Protocols gives listeners their protocol. One that is left out and is not named after a protocol uses
	// SASL_SSL, except that ControllerListener uses SSL.
	Protocols map[string]string
	// NodeMechanism is how nodes authenticate on SASL listeners. The default is PLAIN.
	NodeMechanism string
	// ACLs turns the authorizer on. Admin and the nodes are super users.
	ACLs bool
}

const (
	// Admin is the user of clients that only want to get in.
	Admin = "admin"
	// NodeUser is the user of every node.
	NodeUser = "node"
)

// Users can authenticate with a password.
var Users = []string{NodeUser, Admin, "alice", "bob"}

// Password returns a user's password.
func Password(user string) string { return user + "-secret" }

var scramMechanisms = []string{"SCRAM-SHA-256", "SCRAM-SHA-512"}

// Protocol returns a listener's security protocol.
func (c *Cluster) Protocol(listener string) string {
	s := c.options.Security
	switch {
	case s == nil:
		return "PLAINTEXT"
	case s.Protocols[listener] != "":
		return s.Protocols[listener]
	case listener == ControllerListener:
		return "SSL"
	case slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT"}, listener):
		return listener
	}
	return "SASL_SSL"
}

func (c *Cluster) usesTLS(listener string) bool {
	return strings.HasSuffix(c.Protocol(listener), "SSL")
}
func (c *Cluster) usesSASL(listener string) bool {
	return strings.HasPrefix(c.Protocol(listener), "SASL")
}

// TrustStore returns a PEM file with the certificate of the cluster's authority.
func (c *Cluster) TrustStore() string { return filepath.Join(c.Dir, "ca.pem") }

// KeyStore returns a PEM file with the key and the certificate of one of Users.
func (c *Cluster) KeyStore(user string) string { return filepath.Join(c.Dir, user+".pem") }

// Token returns a bearer token that is good for an hour.
func (c *Cluster) Token(user string) string {
	return c.Authority.Token(map[string]any{
		"sub": user, "iss": "tests", "aud": "kafka", "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(),
	})
}

// secure writes the stores and gives every node its settings.
func (c *Cluster) secure() error {
	c.Authority = authntest.NewAuthority()
	keySet := filepath.Join(c.Dir, "jwks.json")
	errs := []error{
		os.WriteFile(c.TrustStore(), c.Authority.CertificatePEM(), 0o600),
		os.WriteFile(keySet, c.Authority.KeySet(), 0o600),
	}
	for _, user := range Users {
		errs = append(errs, os.WriteFile(c.KeyStore(user), c.Authority.Issue(user).KeyStorePEM(), 0o600))
	}
	for _, n := range c.Nodes {
		n.Settings["ssl.keystore.location"], n.Settings["ssl.keystore.type"] = c.KeyStore(NodeUser), "PEM"
		n.Settings["ssl.truststore.location"], n.Settings["ssl.truststore.type"] = c.TrustStore(), "PEM"
		n.Settings["ssl.client.auth"], n.Settings["ssl.principal.mapping.rules"] = "required", "RULE:^CN=(.*)$/$1/"
		c.offerSASL(n.Settings, keySet)
		if c.options.Security.ACLs {
			n.Settings["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
			n.Settings["super.users"] = "User:" + NodeUser + ";User:" + Admin
		}
		if c.usesTLS(n.listeners[0]) {
			n.probeTLS = c.TLS(NodeUser)
		}
	}
	return errors.Join(errs...)
}

func (c *Cluster) offerSASL(settings map[string]string, keySet string) {
	mechanisms := append([]string{"PLAIN"}, scramMechanisms...)
	if c.options.Kafka == nil {
		mechanisms = append(mechanisms, "OAUTHBEARER")
		settings["sasl.oauthbearer.jwks.endpoint.url"] = "file://" + keySet
		settings["sasl.oauthbearer.expected.issuer"], settings["sasl.oauthbearer.expected.audience"] = "tests", "kafka"
		settings["sasl.scram.initial.users"] = strings.Join(scramUsers(), ",")
	}
	settings["sasl.enabled.mechanisms"] = strings.Join(mechanisms, ",")
	own := cmp.Or(c.options.Security.NodeMechanism, "PLAIN")
	settings["sasl.mechanism.inter.broker.protocol"], settings["sasl.mechanism.controller.protocol"] = own, own
	var passwords string
	for _, user := range Users {
		passwords += fmt.Sprintf(" user_%s=%q", user, Password(user))
	}
	for _, listener := range append([]string{ControllerListener}, c.options.Listeners...) {
		if !c.usesSASL(listener) {
			continue
		}
		prefix := "listener.name." + strings.ToLower(listener) + "."
		settings[prefix+"plain.sasl.jaas.config"] = strings.TrimSuffix(JAAS("PLAIN", NodeUser), ";") + passwords + ";"
		for _, mechanism := range scramMechanisms {
			settings[prefix+strings.ToLower(mechanism)+".sasl.jaas.config"] = JAAS(mechanism, NodeUser)
		}
	}
}

// scramUsers has the arguments of kafka-storage's --add-scram.
func scramUsers() (credentials []string) {
	for _, user := range Users {
		for _, mechanism := range scramMechanisms {
			credentials = append(credentials, fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, user, Password(user)))
		}
	}
	return credentials
}

// JAAS returns a user's sasl.jaas.config for PLAIN or SCRAM.
func JAAS(mechanism, user string) string {
	module := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	return fmt.Sprintf("org.apache.kafka.common.security.%s required username=%q password=%q;",
		module, user, Password(user))
}

// TLS returns a client's configuration with a new certificate for the user.
func (c *Cluster) TLS(user string) *tls.Config {
	own := c.Authority.ClientTLS(c.Authority.Issue(user))
	own.ServerName = "127.0.0.1"
	return own
}

// ClientOptions makes franz-go the user on the clients' listener. An unsecured cluster needs none.
func (c *Cluster) ClientOptions(user string) (options []kgo.Opt) {
	if c.usesTLS(c.options.Listeners[0]) {
		options = append(options, kgo.DialTLSConfig(c.TLS(user)))
	}
	if c.usesSASL(c.options.Listeners[0]) {
		options = append(options, kgo.SASL(plain.Auth{User: user, Pass: Password(user)}.AsMechanism()))
	}
	return options
}

// ClientProperties makes a Java client, or the klamm command, the user on a listener. The mechanism, PLAIN or
// SCRAM's, counts only with SASL.
func (c *Cluster) ClientProperties(listener, mechanism, user string) map[string]string {
	properties := map[string]string{"security.protocol": c.Protocol(listener)}
	if c.usesTLS(listener) {
		properties["ssl.truststore.location"], properties["ssl.truststore.type"] = c.TrustStore(), "PEM"
	}
	if c.usesSASL(listener) {
		properties["sasl.mechanism"], properties["sasl.jaas.config"] = mechanism, JAAS(mechanism, user)
	} else if c.usesTLS(listener) {
		properties["ssl.keystore.location"], properties["ssl.keystore.type"] = c.KeyStore(user), "PEM"
	}
	return properties
}

// DialSecurity makes an rpc.Client the user on a listener.
func (c *Cluster) DialSecurity(listener, user string) *rpc.ClientSecurity {
	s := new(rpc.ClientSecurity)
	if c.usesTLS(listener) {
		own := c.TLS(user)
		s.TLS = func(string) *tls.Config { return own }
	}
	if c.usesSASL(listener) {
		s.Mechanism, s.Begin = "PLAIN", authn.PlainClient(user, config.Secret(Password(user)))
	}
	return s
}
