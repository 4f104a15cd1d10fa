package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	groupMembers    = 200
	groupPartitions = 2000
	leavingMembers  = 40
)

// owners follows who consumes which partition, as the members themselves see it.
type owners struct {
	mu          sync.Mutex
	byPartition map[int32]int
	err         error
}

// options returns the callbacks by which a member reports.
func (o *owners) options(member int) []kgo.Opt {
	each := func(do func(partition int32)) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
			o.mu.Lock()
			defer o.mu.Unlock()
			for _, partitions := range topics {
				for _, partition := range partitions {
					do(partition)
				}
			}
		}
	}
	take := each(func(partition int32) {
		if owner, owned := o.byPartition[partition]; owned && owner != member {
			o.err = fmt.Errorf("the members %d and %d both own partition %d", owner, member, partition)
		}
		o.byPartition[partition] = member
	})
	give := each(func(partition int32) { delete(o.byPartition, partition) })
	return []kgo.Opt{kgo.OnPartitionsAssigned(take), kgo.OnPartitionsRevoked(give), kgo.OnPartitionsLost(give)}
}

// awaitEven waits until every partition has an owner and that many members have a fair share each.
func (o *owners) awaitEven(ctx context.Context, members int) error {
	err := eventually(ctx, 20*time.Millisecond, func() error {
		o.mu.Lock()
		defer o.mu.Unlock()
		shares, fair := map[int]int{}, 0
		for _, member := range o.byPartition {
			shares[member]++
		}
		for _, share := range shares {
			if extra := share - groupPartitions/members; extra == 0 || extra == 1 {
				fair++
			}
		}
		if len(o.byPartition) < groupPartitions || len(shares) != members || fair != members {
			return fmt.Errorf("%d partitions are owned, and %d members have their share", len(o.byPartition), fair)
		}
		return nil
	})
	o.mu.Lock()
	defer o.mu.Unlock()
	return errors.Join(err, o.err)
}

func closeAll(clients []*kgo.Client) {
	var closing sync.WaitGroup
	for _, client := range clients {
		closing.Go(client.Close)
	}
	closing.Wait()
}

func runRebalance(ctx context.Context, c *contest, d *deployment) ([]sample, error) {
	topic, err := d.spreadTopic(ctx, groupPartitions)
	if err != nil {
		return nil, err
	}
	// A record in each partition shows that the server has finished making them.
	w, err := d.newWriter(ctx, newStream(topic, groupPartitions, groupPartitions))
	if err != nil {
		return nil, err
	}
	w.client.Close()
	if err := settle(ctx, c.deployments...); err != nil {
		return nil, err
	}

	group := &owners{byPartition: map[int32]int{}}
	var members []*kgo.Client
	defer func() { closeAll(members) }()
	joining, err := d.measure(func() error {
		for i := range groupMembers {
			member, err := d.newClient(append(group.options(i),
				kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic), kgo.ServerSideBalancer(),
				kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))...)
			if err != nil {
				return err
			}
			members = append(members, member)
		}
		return group.awaitEven(ctx, groupMembers)
	})
	if err != nil {
		return nil, err
	}
	leaving, err := d.measure(func() error {
		closeAll(members[:leavingMembers])
		members = members[leavingMembers:]
		return group.awaitEven(ctx, len(members))
	})
	if err != nil {
		return nil, err
	}
	closeAll(members)
	members = nil
	return []sample{
		{"All join, until settled, s", joining.elapsed.Seconds(), atMostKafka},
		{fmt.Sprint(leavingMembers, " leave, until settled, s"), leaving.elapsed.Seconds(), atMostKafka},
		{"Server CPU for both, s", (joining.serverCPU + leaving.serverCPU).Seconds(), goal{}},
	}, d.deleteTopic(ctx, topic)
}
