package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// AwaitPreferredLeaders returns once every broker says that each partition is led by its first replica. Until
// then a group's coordinator may still move, which makes some clients rejoin and read records a second time.
func (c *Cluster) AwaitPreferredLeaders(ctx context.Context) error {
	client, err := kgo.NewClient(append(c.ClientOptions(Admin), kgo.SeedBrokers(c.Bootstrap()...))...)
	if err != nil {
		return err
	}
	defer client.Close()
	retry := time.NewTicker(50 * time.Millisecond)
	defer retry.Stop()
	for _, broker := range client.SeedBrokers() {
		for err := checkLeaders(ctx, broker); err != nil; err = checkLeaders(ctx, broker) {
			select {
			case <-retry.C:
			case <-ctx.Done():
				return fmt.Errorf("waiting for preferred leaders (%w): %w", err, context.Cause(ctx))
			}
		}
	}
	return nil
}

func checkLeaders(ctx context.Context, broker *kgo.Broker) error {
	described, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	for _, topic := range described.Topics {
		for _, p := range topic.Partitions {
			if p.Leader != p.Replicas[0] {
				return fmt.Errorf("%s-%d has leader %d and replicas %v", *topic.Topic, p.Partition, p.Leader, p.Replicas)
			}
		}
	}
	return nil
}
