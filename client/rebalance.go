package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// franz-go calls the consumer's three callbacks one at a time, and never between a poll and its dispatch.

func (c *Consumer) onAssigned(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	c.count(partitions, +1)
}

// onRevoked lets the running handlers finish and commits, so that the next owner repeats nothing.
func (c *Consumer) onRevoked(ctx context.Context, client *kgo.Client, partitions map[string][]int32) {
	if len(partitions) == 0 {
		return
	}
	// The group drops a member that takes the whole rebalance time-out, and the commit needs time too.
	timeout, _ := client.OptValue(kgo.RebalanceTimeout).(time.Duration)
	grace, cancel := context.WithTimeout(ctx, timeout/2)
	defer cancel()
	if err := awaitWorkers(grace, c.release(partitions)); err != nil && ctx.Err() == nil {
		c.logger.Warn("a rebalance cannot wait any longer", "error", err)
	}
	if err := client.CommitMarkedOffsets(ctx); err != nil && ctx.Err() == nil {
		c.logger.Warn("handled records were not committed and will be delivered again", "error", err)
	}
}

// onLost gives up at once: the partitions may have a new owner already, and a commit would be refused.
// franz-go also calls it when the group's coordinator cannot be dialled.
func (c *Consumer) onLost(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	if len(partitions) > 0 {
		c.logger.Warn("the consumer lost its partitions; what it had not committed will be delivered again")
	}
	for _, w := range c.release(partitions) {
		w.abandon()
	}
}

func (c *Consumer) release(partitions map[string][]int32) []*worker {
	c.count(partitions, -1)
	return c.retire(func(p topicPartition) bool { return slices.Contains(partitions[p.topic], p.partition) })
}

func (c *Consumer) count(partitions map[string][]int32, sign int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, numbers := range partitions {
		c.assigned += sign * len(numbers)
	}
}

// retire makes the chosen partitions' workers end after their current record, and returns them.
func (c *Consumer) retire(chosen func(topicPartition) bool) (retired []*worker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for p, w := range c.workers {
		if chosen(p) {
			w.retire()
			retired = append(retired, w)
		}
	}
	return retired
}

// awaitWorkers waits for retired workers, and abandons those that outlast ctx.
func awaitWorkers(ctx context.Context, workers []*worker) error {
	late := 0
	for _, w := range workers {
		select {
		case <-w.done:
		case <-ctx.Done():
			if w.busy.Load() {
				late++
			}
			w.abandon()
		}
	}
	if late > 0 {
		return fmt.Errorf("handlers still running: %d; their records will be delivered again: %w", late, ctx.Err())
	}
	return nil
}

type groupOffsets = map[string]map[int32]kgo.Offset

// fixStarts finds the start in each partition that has no committed offset, and commits it at once. "The end"
// moves: left open until a record has been handled, it would skip what arrives during a restart.
func (c *config) fixStarts(
	ctx context.Context, e engine, offsets groupOffsets, stop func(error),
) (groupOffsets, error) {
	start := c.start
	var fresh []topicPartition
	for topic, partitions := range offsets {
		for partition, offset := range partitions {
			if offset.EpochOffset().Offset < 0 {
				fresh = append(fresh, topicPartition{topic, partition})
			}
		}
	}
	switch reset := c.OffsetReset; {
	case len(fresh) == 0, reset == "earliest", reset == "" && start == Beginning():
		return offsets, nil
	case reset == "none":
		err := fmt.Errorf("%q partition %d has no committed offset, and auto.offset.reset is none",
			fresh[0].topic, fresh[0].partition)
		stop(err)
		return nil, err
	case reset == "latest":
		start = End()
	}

	found := make([]int64, len(fresh))
	var lookups errgroup.Group
	lookups.SetLimit(64)
	for i, p := range fresh {
		lookups.Go(func() (err error) {
			found[i], err = e.resolve(ctx, p.topic, p.partition, start)
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return nil, err
	}
	starts := map[string]map[int32]kgo.EpochOffset{}
	for i, p := range fresh {
		if starts[p.topic] == nil {
			starts[p.topic] = map[int32]kgo.EpochOffset{}
		}
		starts[p.topic][p.partition] = kgo.EpochOffset{Epoch: -1, Offset: found[i]}
		offsets[p.topic][p.partition] = kgo.NewOffset().At(found[i])
	}
	return offsets, e.commit(ctx, starts)
}

func (e engine) commit(ctx context.Context, offsets map[string]map[int32]kgo.EpochOffset) (err error) {
	e.CommitOffsetsSync(ctx, offsets,
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, failure error) {
			if err = failure; err != nil {
				return
			}
			for _, topic := range response.Topics {
				for _, p := range topic.Partitions {
					if err == nil {
						err = kerr.ErrorForCode(p.ErrorCode)
					}
				}
			}
		})
	return err
}
