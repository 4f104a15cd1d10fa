package compat

import (
	"context"
	"crypto/tls"
	"slices"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	franzscram "github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/xdg-go/scram"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

const (
	securedUser = "alice"
	bearer      = "OAUTHBEARER"
)

// route is a security protocol, which is also its listener's name, with a mechanism if it has SASL.
type route struct{ protocol, mechanism string }

func (r route) usesTLS() bool { return strings.HasSuffix(r.protocol, "SSL") }

func routes() []route {
	if testing.Short() {
		return []route{{"SASL_SSL", "SCRAM-SHA-512"}}
	}
	all := []route{{"SSL", ""}}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", bearer} {
		all = append(all, route{"SASL_PLAINTEXT", mechanism}, route{"SASL_SSL", mechanism})
	}
	return all
}

// A securedTrip writes value to a topic, and returns what a group of the topic's name then reads.
type securedTrip func(f *fixture, r route, addr, topic, value string) string

// Only securedUser has rights, so each trip also shows that the broker knows who the client is.
func TestClientsProduceAndConsumeThroughEachSecurityProtocolAndMechanism(t *testing.T) {
	options := combined()
	options.Listeners = []string{"SSL", "SASL_PLAINTEXT", "SASL_SSL"}
	options.Security = &cluster.Security{ACLs: true}
	f := start(t, options)
	created, err := f.admin.CreateACLs(f.ctx,
		kadm.NewACLs().Allow("User:"+securedUser).Topics("*").Groups("*").Operations(kadm.OpRead, kadm.OpWrite).
			ResourcePatternType(kadm.ACLPatternLiteral))
	f.must(err)
	for _, acl := range created {
		f.must(acl.Err)
	}
	for name, trip := range map[string]securedTrip{
		"java": programTrip("java", javaSecurity), "kcat": programTrip("kcat", kcatSecurity),
		"kafka-python": programTrip("kafka-python", pythonSecurity), "sarama": saramaTrip, "franz-go": franzTrip,
	} {
		for _, r := range routes() {
			if name == "kcat" && r.mechanism == bearer {
				continue // It cannot be handed a token, and only makes unsigned ones.
			}
			topic := strings.TrimSuffix(name+"-"+r.protocol+"-"+r.mechanism, "-")
			f.subtest(topic, func(f *fixture) {
				f.createTopic(topic, 1)
				value := "through " + topic
				if got := trip(f, r, f.Nodes[0].ListenerAddr(r.protocol), topic, value); got != value {
					f.t.Errorf("got %q, want %q", got, value)
				}
			})
		}
	}
}

// programTrip runs one of clients with the settings that translate gives it.
func programTrip(name string, translate func(*fixture, route) map[string]string) securedTrip {
	program := clients[slices.IndexFunc(clients, func(c client) bool { return c.name == name })]
	return func(f *fixture, r route, addr, topic, value string) string {
		var settings []string
		for key, value := range translate(f, r) {
			settings = append(settings, key+"="+value)
		}
		producer := program.command(f, append([]string{"produce", addr, topic, "none"}, settings...)...)
		producer.Stdin = strings.NewReader("key\t" + value + "\n")
		f.run(producer)
		line := f.run(program.command(f, append([]string{"consume", addr, topic, topic, "1"}, settings...)...))
		return strings.TrimSuffix(strings.TrimPrefix(line, "0\t0\tcodec=none\tkey\t"), "\n")
	}
}

func javaSecurity(f *fixture, r route) map[string]string {
	settings := f.ClientProperties(r.protocol, r.mechanism, securedUser)
	if r.mechanism == bearer {
		const classes = "org.apache.kafka.common.security.oauthbearer."
		settings["sasl.jaas.config"] = classes + "OAuthBearerLoginModule required;"
		settings["sasl.login.callback.handler.class"] = classes + "OAuthBearerLoginCallbackHandler"
		settings["sasl.oauthbearer.token.endpoint.url"] = "file://" + f.inputFile(f.Token(securedUser))
	}
	return settings
}

func kcatSecurity(f *fixture, r route) map[string]string {
	settings := map[string]string{"security.protocol": r.protocol}
	if r.usesTLS() {
		settings["ssl.ca.location"] = f.TrustStore()
	}
	if r.mechanism == "" {
		store := f.KeyStore(securedUser)
		settings["ssl.certificate.location"], settings["ssl.key.location"] = store, store
	} else {
		settings["sasl.mechanism"] = r.mechanism
		settings["sasl.username"], settings["sasl.password"] = securedUser, cluster.Password(securedUser)
	}
	return settings
}

func pythonSecurity(f *fixture, r route) map[string]string {
	settings := map[string]string{"security_protocol": r.protocol, "ssl_cafile": f.TrustStore()}
	switch r.mechanism {
	case "":
		settings["ssl_certfile"], settings["ssl_keyfile"] = f.KeyStore(securedUser), f.KeyStore(securedUser)
	case bearer:
		settings["sasl_mechanism"], settings["token"] = r.mechanism, f.Token(securedUser)
	default:
		settings["sasl_mechanism"] = r.mechanism
		settings["sasl_plain_username"], settings["sasl_plain_password"] = securedUser, cluster.Password(securedUser)
	}
	return settings
}

// goTLS has a client certificate only where that is how the user is known.
func goTLS(f *fixture, r route) *tls.Config {
	if !r.usesTLS() {
		return nil
	} else if r.mechanism == "" {
		return f.TLS(securedUser)
	}
	return &tls.Config{RootCAs: f.TLS(securedUser).RootCAs}
}

func franzTrip(f *fixture, r route, addr, topic, value string) string {
	options := []kgo.Opt{
		kgo.SeedBrokers(addr), kgo.DialTLSConfig(goTLS(f, r)), kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic),
	}
	password := franzscram.Auth{User: securedUser, Pass: cluster.Password(securedUser)}
	if r.mechanism != "" {
		options = append(options, kgo.SASL(map[string]sasl.Mechanism{
			"PLAIN":         plain.Auth{User: password.User, Pass: password.Pass}.AsMechanism(),
			"SCRAM-SHA-256": password.AsSha256Mechanism(),
			"SCRAM-SHA-512": password.AsSha512Mechanism(),
			bearer:          oauth.Auth{Token: f.Token(securedUser)}.AsMechanism(),
		}[r.mechanism]))
	}
	client, err := kgo.NewClient(options...)
	f.must(err)
	defer client.Close()
	f.must(client.ProduceSync(f.ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	fetches := client.PollFetches(f.ctx)
	f.must(fetches.Err())
	return string(fetches.Records()[0].Value)
}

func saramaTrip(f *fixture, r route, addr, topic, value string) string {
	config := sarama.NewConfig()
	config.Producer.Return.Successes, config.Consumer.Offsets.Initial = true, sarama.OffsetOldest
	config.Net.TLS.Enable, config.Net.TLS.Config = r.usesTLS(), goTLS(f, r)
	login := &config.Net.SASL
	login.Enable, login.Mechanism = r.mechanism != "", sarama.SASLMechanism(r.mechanism)
	login.User, login.Password = securedUser, cluster.Password(securedUser)
	login.TokenProvider = saramaToken{f.Token(securedUser)}
	login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient {
		if r.mechanism == "SCRAM-SHA-256" {
			return &saramaSCRAM{hash: scram.SHA256}
		}
		return &saramaSCRAM{hash: scram.SHA512}
	}
	producer, err := sarama.NewSyncProducer([]string{addr}, config)
	f.must(err)
	defer producer.Close()
	_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(value)})
	f.must(err)

	if r.mechanism == "PLAIN" {
		// The consumer takes the old handshake, after which the password travels in a bare frame.
		config = new(*config)
		config.Net.SASL.Version, config.ApiVersionsRequest = sarama.SASLHandshakeV0, false
	}
	consumer, err := sarama.NewConsumerGroup([]string{addr}, topic, config)
	f.must(err)
	defer consumer.Close()
	ctx, stop := context.WithCancel(f.ctx)
	defer stop()
	first := &saramaFirstRecord{stop: stop}
	f.must(consumer.Consume(ctx, []string{topic}, first))
	return first.value
}

type saramaToken struct{ text string }

func (t saramaToken) Token() (*sarama.AccessToken, error) {
	return &sarama.AccessToken{Token: t.text}, nil
}

type saramaSCRAM struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (s *saramaSCRAM) Begin(user, password, authorizationID string) error {
	client, err := s.hash.NewClient(user, password, authorizationID)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

type saramaFirstRecord struct {
	stop  context.CancelFunc
	value string
}

func (*saramaFirstRecord) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaFirstRecord) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h *saramaFirstRecord) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	if record, ok := <-claim.Messages(); ok {
		h.value = string(record.Value)
	}
	h.stop()
	return nil
}
