package client_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client"
)

// nowhere is never dialled, since a client connects only when it is used.
var nowhere = client.WithBrokers("127.0.0.1:0")

func TestMistakenOptionsAreNamed(t *testing.T) {
	for want, options := range map[string][]client.Option{
		"no brokers":             {{}},
		`not "localhost"`:        {client.WithBrokers("localhost")},
		"WithAcks(7)":            {nowhere, client.WithAcks(7)},
		"WithRetries(-1":         {nowhere, client.WithRetries(-1, 0)},
		"WithStart":              {nowhere, client.WithStart(client.AtOffset(1))},
		"its own dead letters":   {nowhere, client.WithDeadLetterTopic("topic")},
		"missing.properties":     {nowhere, client.WithPropertiesFile("missing.properties")},
		"Kerberos":               {nowhere, client.WithProperties(map[string]string{"security.protocol": "SASL_SSL"})},
		"WithPassword: expected": {nowhere, client.WithPassword(client.Plain, "ada", "")},
		"names TLS":              {client.WithBrokers("SSL://127.0.0.1:0")},
	} {
		_, err := client.NewConsumer("group", []string{"topic"}, options...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLaterOptionsWinAndIdleKeysAreLogged(t *testing.T) {
	var log strings.Builder
	producer, err := client.NewProducer(nowhere,
		client.WithFranzOptions(kgo.ClientID("franz")),
		client.WithProperties(map[string]string{"acks": "0", "client.id": "file", "ackz": "1"}),
		client.WithAcks(client.AcksLeader),
		client.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	if err != nil {
		t.Fatal(err)
	}
	acks, id := producer.Franz().OptValue(kgo.RequiredAcks), producer.Franz().OptValue(kgo.ClientID)
	if err := producer.Close(t.Context()); err != nil || acks != kgo.LeaderAck() || id != "franz" {
		t.Errorf("acks %v, client id %v, Close: %v", acks, id, err)
	}
	if !strings.Contains(log.String(), "ackz") {
		t.Errorf("the log is %q", &log)
	}
}

func TestRunAfterCloseReturnsAtOnce(t *testing.T) {
	consumer, err := client.NewConsumer("", []string{"topic"}, nowhere,
		client.WithProperties(map[string]string{"group.id": "group"}))
	if err != nil {
		t.Fatal(err)
	}
	handle := func(context.Context, client.Record) error { return nil }
	ctx := t.Context()
	for i, err := range []error{consumer.Close(ctx), consumer.Run(ctx, handle), consumer.Close(ctx)} {
		if err != nil {
			t.Errorf("call %d: %v", i, err)
		}
	}
	if consumer.Run(t.Context(), handle) == nil {
		t.Error("a second Run was accepted")
	}
}
