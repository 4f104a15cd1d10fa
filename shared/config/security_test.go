package config

import (
	"crypto/tls"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"
)

// lines reads one setting a line.
func lines(text string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(text) {
		if name, text, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			settings[name] = text
		}
	}
	return settings
}

const securedNode = `
	listeners=OUT://a:1,IN://a:2,CONTROLLER://a:3
	listener.security.protocol.map=OUT:SASL_SSL,IN:SASL_SSL,CONTROLLER:SSL
	controller.quorum.voters=1@a:3
	inter.broker.listener.name=IN
	ssl.keystore.location=/keys/node.p12
	ssl.keystore.password=hunter2
	ssl.truststore.location=/keys/ca.pem
	ssl.client.auth=required
	sasl.enabled.mechanisms=PLAIN
	sasl.mechanism.inter.broker.protocol=PLAIN
	sasl.jaas.config=a.PlainLoginModule required username="node" password="hunter2" user_node="hunter2";
`

func secured(more string) (*Config, error) {
	settings := lines(securedNode)
	maps.Copy(settings, lines(more))
	return FromMap(settings)
}

func TestAListenerAndAMechanismOverrideSecuritySettings(t *testing.T) {
	c, err := secured(`
		listener.name.out.ssl.keystore.location=/keys/public.pem
		listener.name.in.ssl.client.auth=requested
		listener.name.in.ssl.endpoint.identification.algorithm=
		listener.name.in.ssl.enabled.protocols=TLSv1.3
		listener.name.out.ssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_DHE_RSA_WITH_AES_128_GCM_SHA256
		listener.name.out.sasl.enabled.mechanisms=plain,SCRAM-SHA-512,OAUTHBEARER
		listener.name.out.plain.sasl.jaas.config=a.PlainLoginModule required user_Alice="a";
		connections.max.reauth.ms=1000
		listener.name.out.scram-sha-512.connections.max.reauth.ms=2000
		listener.name.out.sasl.server.max.receive.size=4096
		connection.failed.authentication.delay.ms=7
		listener.name.out.sasl.oauthbearer.jwks.endpoint.url=https://id.example/keys
		sasl.oauthbearer.expected.audience=a,b
		sasl.oauthbearer.allow.unverified.issuer=true
		sasl.oauthbearer.sub.claim.name=email
		sasl.oauthbearer.clock.skew.seconds=3
		sasl.oauthbearer.jwks.endpoint.refresh.ms=5`)
	if err != nil {
		t.Fatal(err)
	}
	out, in, controller := c.BrokerListeners[0], c.BrokerListeners[1], c.ControllerListeners[0]
	wantEqual(t, "key stores", []string{out.TLS.KeyStore.Path, in.TLS.KeyStore.Path},
		[]string{"/keys/public.pem", "/keys/node.p12"})
	wantEqual(t, "client certificates", []tls.ClientAuthType{out.TLS.ClientAuth, in.TLS.ClientAuth,
		controller.TLS.ClientAuth},
		[]tls.ClientAuthType{tls.NoClientCert, tls.VerifyClientCertIfGiven, tls.RequireAndVerifyClientCert})
	wantEqual(t, "versions", []uint16{out.TLS.MinVersion, out.TLS.MaxVersion, in.TLS.MinVersion, in.TLS.MaxVersion},
		[]uint16{tls.VersionTLS12, tls.VersionTLS12, tls.VersionTLS13, tls.VersionTLS13})
	wantEqual(t, "suites", out.TLS.CipherSuites, []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384})
	wantEqual(t, "host checks", []bool{c.ToBrokers.TLS.VerifyHost, c.ToControllers.TLS.VerifyHost}, []bool{false, true})
	wantEqual(t, "login", c.ToBrokers.Login, &Login{Plain, "node", "hunter2"})

	oauth := out.SASL.Mechanisms[2].OAuth
	wantEqual(t, "keys", oauth.KeysURL.String(), "https://id.example/keys")
	wantEqual(t, "SASL", out.SASL, &SASL{MaxTokenBytes: 4096, FailureDelay: 7 * time.Millisecond,
		Mechanisms: []Mechanism{
			{Name: Plain, MaxSession: time.Second, Passwords: map[string]Secret{"Alice": "a"}},
			{Name: ScramSHA512, MaxSession: 2 * time.Second},
			{Name: OAuthBearer, MaxSession: time.Second, OAuth: &OAuth{
				KeysURL: oauth.KeysURL, KeysMaxAge: 5 * time.Millisecond, Audiences: []string{"a", "b"},
				UserClaim: "email", ClockSkew: 3 * time.Second,
			}},
		}})
	wantEqual(t, "notices", notices(c), "")
	if shown := fmt.Sprintf("%v %+v %#v", in.TLS, in.SASL, c.ToBrokers.Login); strings.Contains(shown, "hunter2") {
		t.Errorf("formatting shows a secret: %s", shown)
	}
}

func TestMistakesInSecurityAreNamedWithoutSecrets(t *testing.T) {
	const oauth = "sasl.enabled.mechanisms=PLAIN,OAUTHBEARER\nsasl.oauthbearer.expected.issuer=a\n"
	for _, tc := range [][2]string{
		{"sasl.enabled.mechanisms=PLAIN,GSSAPI", "Kerberos is not supported"},
		{"sasl.mechanism.inter.broker.protocol=GSSAPI", "Kerberos is not supported"},
		{"sasl.enabled.mechanisms=PLAIN,DIGEST-MD5", `has the mechanism "DIGEST-MD5"`},
		{"sasl.enabled.mechanisms=", "is empty"},
		{"sasl.enabled.mechanisms=SCRAM-SHA-256", "which sasl.enabled.mechanisms of listener IN lacks"},
		{"sasl.mechanism.inter.broker.protocol=OAUTHBEARER", "only from clients"},
		{`sasl.jaas.config=a.PlainLoginModule required user_a="hunter2";`, `username="NAME"`},
		{`listener.name.out.plain.sasl.jaas.config=a.PlainLoginModule required;`, "has no users"},
		{`sasl.jaas.config=a.PlainLoginModule required user_a="hunter2"`, "semicolon"},
		{`sasl.jaas.config=a.PlainLoginModule required user_a="hunter2;`, "not closed"},
		{`sasl.jaas.config=a.PlainLoginModule required a=b user_a=my hunter2;`, "option number 3"},
		{`sasl.jaas.config=password=hunter2;`, "login module"},
		{"listener.name.out.plain.sasl.server.callback.handler.class=com.example.LDAP", "no Java plug-ins"},
		{"principal.builder.class=com.example.Builder", "no Java plug-ins"},
		{"listener.name.out.ssl.client.auth=yes", "listener.name.out.ssl.client.auth must be none"},
		{"listener.name.out.ssl.client.auht=required", `did you mean "listener.name.out.ssl.client.auth"`},
		{"listener.name.out.plain.sasl.jaas.confg=hunter2", `did you mean "listener.name.out.plain.sasl.jaas.config"`},
		{"listener.name.out.ssl.keystore.location=", "listener OUT uses TLS, but has no certificate"},
		{"ssl.keystore.key=hunter2", "are both set"},
		{"ssl.keystore.location=~/node.p12", "not expanded"},
		{"ssl.truststore.location=", "needs ssl.truststore.location"},
		{"ssl.enabled.protocols=TLSv1.1", "leave nothing"},
		{"security.inter.broker.protocol=SSL", "listener IN, which uses SASL_SSL"},
		{"hunter2hunter2hunter2hunter2hunter2+/=", "a line of a PEM block"},
		{oauth + "sasl.oauthbearer.expected.audience=a", "unsigned tokens are not accepted"},
		{oauth + "sasl.oauthbearer.jwks.endpoint.url=file:/a", "needs sasl.oauthbearer.expected.audience"},
		{oauth + "sasl.oauthbearer.expected.audience=a\nsasl.oauthbearer.jwks.endpoint.url=https://a:hunter2@b",
			"without a password"},
	} {
		_, err := secured(tc[0])
		wantError(t, err, tc[1])
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s showed a secret: %v", tc[0], err)
		}
	}
}

func TestTheInterBrokerProtocolChoosesTheListenerOfItsName(t *testing.T) {
	c := mustConfig(t, "listeners=PLAINTEXT://a:1,SSL://a:2 security.inter.broker.protocol=ssl "+
		"ssl.keystore.location=/k")
	wantEqual(t, "listener", c.InterBrokerListener, "SSL")
	if c.ToBrokers.TLS == nil || !strings.Contains(notices(c), "open to anyone") {
		t.Errorf("dials with %+v, and logged %s", c.ToBrokers, notices(c))
	}
}

func TestJAASIsReadAsOperatorsWriteIt(t *testing.T) {
	modules, err := parseJAAS(`org.apache.kafka.common.security.plain.PlainLoginModule REQUIRED // for the node
		username = "admin"	password='a "b" c;d=e//f'  /* and
		others */ user_bare=p-1_$ user_esc="q\"\\\t\101" "user_a@b.c"="" ;
		b.Other optional;`)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "modules", len(modules), 2)
	wantEqual(t, "options", modules[0].options, map[string]Secret{
		"username": "admin", "password": `a "b" c;d=e//f`, "user_bare": "p-1_$", "user_esc": "q\"\\\tA",
		"user_a@b.c": "",
	})
}
