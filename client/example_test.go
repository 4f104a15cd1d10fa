package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/klamm-mq/klamm/client"
)

func ExampleProducer() {
	defer withTopic("orders", 3)()
	ctx := context.Background()

	producer, err := client.NewProducer(client.WithBrokers(brokers))
	if err != nil {
		log.Fatal(err)
	}

	// The key chooses the partition, so all of Ada's orders stay in sequence.
	record, err := producer.Send(ctx, client.Message{Topic: "orders", Key: []byte("ada"), Value: []byte("tea")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: partition %d, offset %d\n", record.Value, record.Partition, record.Offset)

	// Without waiting, and to a partition of our choice.
	for _, item := range []string{"milk", "sugar"} {
		message := client.Message{Topic: "orders", Partition: new(int32(1)), Value: []byte(item)}
		producer.SendAsync(ctx, message, func(record client.Record, err error) {
			if err != nil {
				log.Print(err)
				return
			}
			fmt.Printf("%s: partition %d, offset %d\n", record.Value, record.Partition, record.Offset)
		})
	}

	closing, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := producer.Close(closing); err != nil {
		log.Fatal(err)
	}
	// Output:
	// tea: partition 2, offset 0
	// milk: partition 1, offset 0
	// sugar: partition 1, offset 1
}

func ExampleConsumer() {
	defer withTopic("payments", 1, "10", "ten", "20")()
	defer withTopic("payments.failed", 1)()

	consumer, err := client.NewConsumer("billing", []string{"payments"},
		client.WithBrokers(brokers),
		client.WithRetries(5, time.Second),
		client.WithDeadLetterTopic("payments.failed"),
	)
	if err != nil {
		log.Fatal(err)
	}

	// A service would use signal.NotifyContext.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err = consumer.Run(ctx, func(_ context.Context, record client.Record) error {
		amount, err := strconv.Atoi(string(record.Value))
		if err != nil {
			fmt.Printf("%q is no amount\n", record.Value)
			return client.Permanent(err) // straight to the dead-letter topic
		}
		fmt.Println("paid", amount)
		if amount == 20 {
			stop()
		}
		return nil
	})

	closing, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := errors.Join(err, consumer.Close(closing)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// paid 10
	// "ten" is no amount
	// paid 20
}

func ExampleReader() {
	defer withTopic("seasons", 1, "spring", "summer", "autumn", "winter")()
	ctx := context.Background()

	reader, err := client.NewReader(ctx, "seasons", 0, client.AtOffset(2), client.WithBrokers(brokers))
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close(ctx)
	printNext := func() {
		record, err := reader.Read(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d %s\n", record.Offset, record.Value)
	}

	printNext()
	if _, err := reader.Seek(ctx, client.AtTime(time.Now().Add(-time.Hour))); err != nil {
		log.Fatal(err)
	}
	printNext()
	printNext()
	// Output:
	// 2 autumn
	// 0 spring
	// 1 summer
}

func ExampleAdmin() {
	ctx := context.Background()
	admin, err := client.NewAdmin(client.WithBrokers(brokers))
	if err != nil {
		log.Fatal(err)
	}
	defer admin.Close(ctx)

	spec := client.TopicSpec{Name: "clicks", Partitions: 2, Settings: map[string]string{"retention.ms": "86400000"}}
	if err := admin.CreateTopic(ctx, spec); err != nil {
		log.Fatal(err)
	}
	fill("clicks", "home", "search", "basket")
	consumeOne("analytics", "clicks")

	lags, err := admin.Lag(ctx, "analytics")
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range lags {
		fmt.Printf("%s partition %d: %d behind\n", p.Topic, p.Partition, p.Lag)
	}

	if err := admin.DeleteTopic(ctx, "clicks"); err != nil {
		log.Fatal(err)
	}
	// Output:
	// clicks partition 0: 2 behind
	// clicks partition 1: 0 behind
}

func ExampleTransform() {
	defer withTopic("sentences", 1, "to be", "or not")()
	defer withTopic("words", 1)()
	ctx, stop := context.WithCancel(context.Background())

	split := func(_ context.Context, sentence client.Record) (words []client.Message, _ error) {
		for _, word := range bytes.Fields(sentence.Value) {
			words = append(words, client.Message{Topic: "words", Value: word})
		}
		return words, nil
	}
	done := make(chan error)
	go func() {
		done <- client.Transform(ctx, "splitting", []string{"sentences"}, split, client.WithBrokers(brokers))
	}()

	// Only a reader of committed records sees each word exactly once.
	reader, err := client.NewReader(ctx, "words", 0, client.Beginning(),
		client.WithBrokers(brokers), client.WithReadCommitted())
	if err != nil {
		log.Fatal(err)
	}
	for range 4 {
		word, err := reader.Read(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s\n", word.Value)
	}

	stop()
	if err := errors.Join(<-done, reader.Close(context.Background())); err != nil {
		log.Fatal(err)
	}
	// Output:
	// to
	// be
	// or
	// not
}
