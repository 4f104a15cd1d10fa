package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/otlp"
)

// The script is the page's, between a start that bounds its servers' lives and an end that checks what it says.
const (
	beforeTheManual = `set -e
klamm-broker() { if [ $# = 1 ]; then exec timeout 150 klamm-broker "$@"; else command klamm-broker "$@"; fi; }
trap 'status=$?; kill $(jobs -p); wait; [ $status = 0 ] || tail node*.log; exit $status' EXIT
`
	afterTheManual = `
echo "stored $(openssl x509 -in node1.pem -noout -serial)"
if klamm --command-config alice.properties topics create other; then exit 1; fi
client_properties alice wrong > wrong.properties
if klamm --command-config wrong.properties topics list; then exit 1; fi
grep -h "authentication failed" node1.log
if grep -e "$admin_password" -f alice.password node*.log; then exit 1; fi
`
)

func TestTheSecurityManualsStepsGiveASecuredCluster(t *testing.T) {
	skipOnKafka(t)
	t.Parallel()
	version, err := exec.Command("openssl", "version").Output()
	if err != nil || !regexp.MustCompile(`^OpenSSL [3-9]`).Match(version) {
		t.Skip("needs openssl 3")
	}
	page, readErr := os.ReadFile("../docs/security.md")
	bin, binErr := cluster.BinDir()
	ports, portErr := cluster.ReservePorts(16)
	if err := errors.Join(readErr, binErr, portErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ports.Close() })
	var steps string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		steps += block[1]
	}
	steps = regexp.MustCompile(`\b9[1-4]9[0-3]\b`).ReplaceAllStringFunc(steps, func(port string) string {
		return strconv.Itoa(ports.Number + 4*int(port[1]-'1') + int(port[3]-'0'))
	})
	cmd := exec.Command("bash", "-c", beforeTheManual+steps+afterTheManual)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0"}
	shell := spawn(t, cmd)
	shell.wantExit(0, "with SASL_SSL SCRAM-SHA-512", "with SSL, requiring a certificate", "\nfirst order\n",
		"TOPIC_AUTHORIZATION_FAILED", `SCRAM-SHA-512: the password for \"alice\" is wrong`)
	serials := regexp.MustCompile(`serial=\w+`).FindAllString(shell.Output(), -1)
	if len(serials) != 2 || serials[0] != serials[1] {
		t.Errorf("the served and the renewed certificate are %q", serials)
	}
}

// securedFixture is a cluster that is secured on every listener, with admin endpoints.
func securedFixture(t *testing.T, options cluster.Options) monitoredFixture {
	options.Security = &cluster.Security{NodeMechanism: "SCRAM-SHA-256", ACLs: true}
	f := unstarted(t, layOut(t, options))
	f.must(f.Start(f.ctx))
	f.admin = kadm.NewClient(f.client(f.ClientOptions(cluster.Admin)...))
	return f
}

// logsIn asks one broker once, over a new connection.
func (f *fixture) logsIn(n *cluster.Node, mechanism sasl.Mechanism) error {
	client := f.client(kgo.SeedBrokers(n.Addr()), kgo.DialTLSConfig(f.TLS("anyone")), kgo.SASL(mechanism))
	defer client.Close()
	_, err := client.SeedBrokers()[0].Request(f.ctx, kmsg.NewPtrMetadataRequest())
	return err
}

type disconnects struct{ atomic.Int64 }

func (d *disconnects) OnBrokerDisconnect(kgo.BrokerMetadata, net.Conn) { d.Add(1) }

func TestAReplacedCertificateIsServedWithoutDroppingConnections(t *testing.T) {
	f := securedFixture(t, cluster.Options{Combined: 2, Settings: map[string]string{"min.insync.replicas": "2"}})
	_, err := f.admin.CreateTopic(f.ctx, 1, 2, nil, "events")
	f.must(err)
	var dropped disconnects
	producer := f.client(append(f.ClientOptions(cluster.Admin), kgo.WithHooks(&dropped),
		kgo.UnknownTopicRetries(-1))...)
	produce := func() { f.must(producer.ProduceSync(f.ctx, &kgo.Record{Topic: "events"}).FirstErr()) }
	produce()
	before := dropped.Load()

	next, store := f.Authority.Issue(cluster.NodeUser), f.KeyStore(cluster.NodeUser)
	f.must(os.WriteFile(store+".new", next.KeyStorePEM(), 0o600))
	f.must(os.Rename(store+".new", store))
	for _, n := range f.Nodes {
		for _, addr := range []string{n.Addr(), n.ListenerAddr(cluster.ControllerListener)} {
			conn, err := tls.Dial("tcp", addr, f.TLS(cluster.Admin))
			f.must(err)
			if !conn.ConnectionState().PeerCertificates[0].Equal(next.Certificate) {
				t.Errorf("%s serves the old certificate at %s", n, addr)
			}
			f.must(conn.Close())
			produce()
		}
	}
	if dropped.Load() != before {
		t.Error("the producer lost a connection")
	}
	// The node that stays up must also show the new certificate when it dials.
	f.must(f.Nodes[1].Restart(f.ctx))
	produce()
	const expiry = `klamm_certificate_expiry_timestamp_seconds{listener="CONTROLLER"}`
	if got := f.scrapeAll()[expiry] / float64(len(f.Nodes)); int64(got) != next.Certificate.NotAfter.Unix() {
		t.Errorf("%s is %v, want %v", expiry, got, next.Certificate.NotAfter)
	}
}

func TestADeletedUsersSessionEndsAndOthersRenewTheirs(t *testing.T) {
	options := combined()
	options.Settings["listener.name.sasl_ssl.scram-sha-512.connections.max.reauth.ms"] = "3000"
	f := securedFixture(t, options)
	brokerOf := func(user string, hook *disconnects) *kgo.Broker {
		login := scram.Auth{User: user, Pass: cluster.Password(user)}.AsSha512Mechanism()
		return f.client(kgo.DialTLSConfig(f.TLS(user)), kgo.SASL(login), kgo.WithHooks(hook)).SeedBrokers()[0]
	}
	ask := func(b *kgo.Broker) error {
		_, err := b.Request(f.ctx, kmsg.NewPtrMetadataRequest())
		return err
	}
	var dropped disconnects
	alice, bob := brokerOf("alice", &dropped), brokerOf("bob", new(disconnects))
	f.must(errors.Join(ask(alice), ask(bob)))
	_, err := f.admin.AlterUserSCRAMs(f.ctx, []kadm.DeleteSCRAM{{User: "bob", Mechanism: kadm.ScramSha512}}, nil)
	f.must(err)
	f.eventually("bob is refused", func() error {
		if err := ask(bob); !errors.Is(err, kerr.SaslAuthenticationFailed) {
			return errors.Join(errors.New("not yet"), err)
		}
		return nil
	})
	if err := ask(alice); err != nil || dropped.Load() > 0 {
		t.Errorf("alice got %v, and lost %d connections", err, dropped.Load())
	}
}

func TestSecretsReachNoLogTraceMetricOrDescription(t *testing.T) {
	const secret = "-secret" // as every password of the cluster ends
	collector := otlp.New()
	collector.Start()
	t.Cleanup(collector.Close)
	f := securedFixture(t, cluster.Options{Controllers: 1, Brokers: 1, Settings: map[string]string{
		"logging.level": "debug", "otel.exporter.otlp.endpoint": collector.URL, "otel.traces.sampler": "always_on",
		"ssl.keystore.password": "store" + secret, "listener.name.sasl_ssl.ssl.key.password": "key" + secret,
		"connection.failed.authentication.delay.ms": "0",
	}})
	broker, token := f.Brokers()[0], f.Token("alice")
	var shown []string
	for i, login := range []sasl.Mechanism{
		plain.Auth{User: "alice", Pass: "alice" + secret}.AsMechanism(), oauth.Auth{Token: token}.AsMechanism(),
		plain.Auth{User: "alice", Pass: "bob" + secret}.AsMechanism(),
		oauth.Auth{Token: token[:len(token)-4]}.AsMechanism(),
		plain.Auth{User: "alice" + secret, Pass: "alice"}.AsMechanism(),
		scram.Auth{User: "alice" + secret, Pass: "alice"}.AsSha256Mechanism(),
	} {
		err := f.logsIn(broker, login)
		if shown = append(shown, fmt.Sprint(err)); (err == nil) != (i < 2) {
			t.Errorf("login %d: %v", i, err)
		}
	}
	for _, key := range []string{"sasl.jaas.config", "listener.name.sasl_ssl.ssl.keystore.password"} {
		altered, err := f.admin.AlterBrokerConfigs(f.ctx, []kadm.AlterConfig{{Name: key, Value: new("new" + secret)}},
			broker.ID)
		f.must(err)
		shown = append(shown, altered[0].ErrMessage)
	}
	described, err := f.admin.DescribeBrokerConfigs(f.ctx, broker.ID)
	f.must(err)
	for _, entry := range described[0].Configs {
		shown = append(shown, entry.Key+"="+entry.MaybeValue())
		for _, synonym := range entry.Synonyms {
			if synonym.Value != nil {
				shown = append(shown, *synonym.Value)
			}
		}
	}
	if !slices.Contains(shown, "sasl.scram.initial.users=") {
		t.Errorf("DescribeConfigs lacks the hidden keys: %q", shown)
	}
	_, metrics := f.get(broker, "/metrics")
	wantTexts(t, metrics, metricsNamedIn(t, "docs/security.md")...)
	if got := f.scrapeAll()[`klamm_authentication_failures_total{cause="sasl",listener="SASL_SSL"}`]; got < 4 {
		t.Errorf("%v failures were counted", got)
	}
	f.checkReady("klamm-broker", broker).wantExit(0, "ready")
	properties, err := broker.WriteProperties()
	f.must(err)
	for status, args := range [][]string{{}, {"--override", "sasl.jaas.config=X required a=b c" + secret + ";",
		"--override",
		"listener.name.sasl_ssl.plain.sasl.jaas.config=X required user_a=\"a" + secret, "--override",
		"pasted" + secret},
		{properties, "ssl.key.password=key" + secret},
	} {
		check := spawn(t, command(t, "klamm-broker", append(args, properties, "--check-config")...))
		check.wantExit(status)
		shown = append(shown, check.Output())
	}
	f.must(f.Stop(f.ctx))
	if len(collector.Spans().Named("SASLAuthenticate")) == 0 {
		t.Error("no span shows an authentication")
	}
	shown = append(shown, metrics, fmt.Sprint(collector.Spans()), f.Nodes[0].Log(), broker.Log())
	for line := range strings.Lines(strings.Join(shown, "\n")) {
		if strings.Contains(line, secret) || strings.Contains(line, strings.Split(token, ".")[1]) {
			t.Errorf("a secret is in: %.500s", line)
		}
	}
}
