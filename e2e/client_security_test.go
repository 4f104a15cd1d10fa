package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/client"
	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/cluster/clustertest"
)

// securedNode is one node with a listener for each security protocol.
type securedNode struct {
	*cluster.Cluster
	t *testing.T
}

func startSecuredNode(t *testing.T, acls bool) securedNode {
	skipOnKafka(t)
	t.Parallel()
	options := combined()
	options.Listeners = []string{"PLAINTEXT", "SASL_PLAINTEXT", "SASL_SSL", "SSL"}
	options.Security = &cluster.Security{ACLs: acls}
	return securedNode{clustertest.Start(t, options), t}
}

// login is a way to connect: a listener and the properties of a client.
type login struct {
	listener   string
	properties map[string]string
}

func (s securedNode) login(listener, mechanism, user string) login {
	return login{listener, s.ClientProperties(listener, mechanism, user)}
}

// with replaces properties, given as keys and values in turn.
func (l login) with(changes ...string) login {
	l.properties = maps.Clone(l.properties)
	for i := 0; i < len(changes); i += 2 {
		l.properties[changes[i]] = changes[i+1]
	}
	return l
}

func (l login) at(listener string) login { return login{listener, l.properties} }

func (s securedNode) file(text string) string {
	path := filepath.Join(s.t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// configuredKlamm is the command line with a --command-config.
type configuredKlamm struct {
	plain  klamm
	config string
}

func (k configuredKlamm) with(args []string) []string {
	return slices.Concat(args[:1], []string{"--command-config", k.config}, args[1:])
}

func (k configuredKlamm) run(stdin string, args ...string) string {
	k.plain.t.Helper()
	return k.plain.run(stdin, k.with(args)...)
}

func (k configuredKlamm) start(stdin string, args ...string) program {
	return k.plain.start(stdin, k.with(args)...)
}

func (k configuredKlamm) want(want string, args ...string) { k.plain.want(want, k.with(args)...) }
func (k configuredKlamm) decode(into any, args ...string)  { k.plain.decode(into, k.with(args)...) }

func (s securedNode) klamm(l login) configuredKlamm {
	var text strings.Builder
	for key, value := range l.properties {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	return configuredKlamm{klamm{s.t, s.Nodes[0].ListenerAddr(l.listener)}, s.file(text.String())}
}

func (s securedNode) bearer(token string) login {
	return s.login("SASL_SSL", "PLAIN", "alice").with("sasl.mechanism", "OAUTHBEARER", "sasl.jaas.config", "",
		"sasl.oauthbearer.token.endpoint.url", "file://"+s.file(token))
}

func TestClientAndCLIConnectInEveryWay(t *testing.T) {
	s := startSecuredNode(t, false)
	for i, l := range []login{
		s.login("SSL", "", "alice"), s.login("SASL_PLAINTEXT", "SCRAM-SHA-256", "alice"),
		s.login("SASL_SSL", "PLAIN", "alice"), s.login("SASL_SSL", "SCRAM-SHA-512", "alice"),
		s.bearer(s.Token("alice")),
	} {
		k, topic := s.klamm(l), fmt.Sprint("cli-", i)
		k.run("hello\n", "produce", topic)
		k.want("hello\n", "consume", topic, "--group", topic, "--from-beginning", "--until-end")
	}
	s.klamm(s.login("SASL_SSL", "PLAIN", "alice")).start("", "doctor").wantExit(0, "No problem found.")
	s.klamm(s.login("PLAINTEXT", "", "")).start("", "acls", "list").wantExit(1, "authorizer.class.name")

	ctx, trust := clustertest.Context(t), client.WithTLS(&tls.Config{RootCAs: s.TLS("bob").RootCAs})
	token := client.WithToken(func(context.Context) (string, error) { return s.Token("bob"), nil })
	for _, way := range []struct {
		listener string
		options  []client.Option
	}{
		{"SSL", []client.Option{client.WithTLS(s.TLS("bob"))}},
		{"SASL_PLAINTEXT", []client.Option{client.WithPassword(client.ScramSHA512, "bob", cluster.Password("bob"))}},
		{"SASL_SSL", []client.Option{trust, client.WithPassword(client.Plain, "bob", cluster.Password("bob"))}},
		{"SASL_SSL", []client.Option{trust, token}},
		{"SASL_SSL", []client.Option{token, client.WithProperties(s.bearer("overruled").properties)}},
	} {
		options := append(way.options, client.WithBrokers(s.Nodes[0].ListenerAddr(way.listener)),
			client.WithLogger(slog.New(slog.DiscardHandler)))
		reader, err := client.NewReader(ctx, "cli-0", 0, client.Beginning(), options...)
		if err != nil {
			t.Fatalf("%s: %v", way.listener, err)
		}
		if record, err := reader.Read(ctx); string(record.Value) != "hello" || reader.Close(ctx) != nil {
			t.Errorf("%s: got %q, %v", way.listener, record.Value, err)
		}
	}
}

// Nothing here has a time-out shorter than the test's, so a refusal that was retried as an outage would fail it.
func TestClientCLIAndDoctorExplainEveryRefusal(t *testing.T) {
	s := startSecuredNode(t, false)
	const secret = "hunter2"
	plaintext, certified := s.login("PLAINTEXT", "", ""), s.login("SSL", "", "alice")
	scram, wrong := s.login("SASL_SSL", "SCRAM-SHA-256", "alice"), `M required username="alice" password="hunter2";`
	for _, refusal := range []struct {
		login
		kind, text string
	}{
		{plaintext.at("SSL"), "tls-required", "speaks TLS"},
		{s.login("SASL_PLAINTEXT", "PLAIN", "alice").at("SASL_SSL"), "tls-required", "speaks TLS"},
		{certified.at("PLAINTEXT"), "tls-unexpected", "speaks plaintext"},
		{scram.at("SASL_PLAINTEXT"), "tls-unexpected", "speaks plaintext"},
		{plaintext.at("SASL_PLAINTEXT"), "sasl-required", "SCRAM-SHA-512"},
		{certified.at("SASL_SSL"), "sasl-required", "security.protocol=SASL_SSL"},
		{s.login("SASL_PLAINTEXT", "PLAIN", "alice").at("PLAINTEXT"), "sasl-unexpected", "does not use SASL"},
		{scram.with("ssl.truststore.location", ""), "certificate-untrusted", "ssl.truststore.location"},
		{certified.with("ssl.keystore.location", ""), "client-certificate-refused", "ssl.keystore.location"},
		{scram.with("sasl.jaas.config", wrong), "authentication-failed", "refuses the credentials"},
		{scram.with("sasl.jaas.config", wrong, "sasl.mechanism", "PLAIN"), "authentication-failed", "refuses the"},
		{s.bearer(secret), "authentication-failed", "refuses the credentials"},
	} {
		t.Run(refusal.kind, func(t *testing.T) {
			k := securedNode{s.Cluster, t}.klamm(refusal.login)
			list, doctor := k.start("", "topics", "list"), k.start("", "doctor", "--output", "json")
			list.wantExit(1, refusal.text)
			doctor.wantExit(4, `"kind": "`+refusal.kind+`"`)
			var log lockedBuilder
			logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
			failures := failuresOfEveryClient(clustertest.Context(t), t, client.WithBrokers(k.plain.bootstrap),
				client.WithProperties(refusal.properties), client.WithProperties(map[string]string{
					"delivery.timeout.ms": "900000", "default.api.timeout.ms": "900000",
				}), client.WithLogger(logger))
			for name, err := range failures {
				if err == nil || !strings.Contains(err.Error(), refusal.text) {
					t.Errorf("%s: got %v, want %q", name, err, refusal.text)
				}
				if refusal.kind == "authentication-failed" {
					wantError(t, name, err, kerr.SaslAuthenticationFailed)
				}
			}
			shown := fmt.Sprint(list.Output(), doctor.Output(), failures, &log)
			if strings.Contains(shown, secret) || strings.Contains(shown, cluster.Password("alice")) {
				t.Errorf("a secret is in %s", shown)
			}
		})
	}
}

type lockedBuilder struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuilder) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuilder) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func failuresOfEveryClient(ctx context.Context, t *testing.T, options ...client.Option) map[string]error {
	f, topics, failures := &fixture{t: t}, []string{"topic"}, map[string]error{}
	producer, err := client.NewProducer(options...)
	_, failures["Send"] = closeAtEnd(f, producer, err).Send(ctx, client.Message{Topic: "topic"})
	admin, err := client.NewAdmin(options...)
	_, failures["Topics"] = closeAtEnd(f, admin, err).Topics(ctx)
	_, failures["NewReader"] = client.NewReader(ctx, "topic", 0, client.End(), options...)
	consumer, err := client.NewConsumer("group", topics, options...)
	failures["Run"] = closeAtEnd(f, consumer, err).Run(ctx, new(journal).handle)
	failures["Transform"] = client.Transform(ctx, "group", topics, copyTo("other"), options...)
	return failures
}
