package coordinator

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/batch"
)

// CommitInTransaction is TxnOffsetCommit. If the producer has no transaction open in the group's partition of
// __consumer_offsets, verify is first asked whether it may open one.
func (c *Coordinator) CommitInTransaction(
	commit group.Commit, claim producer.Claim, verify func(partition int32, g producer.Guard, done func(error)),
	reply group.Reply[[]error],
) {
	partition, err := c.partitionOf(commit.Group)
	if commit.Group == "" {
		err = kerr.InvalidGroupID
	}
	if err != nil {
		fail(reply, err)
		return
	}
	commit.Transaction = &group.Transaction{ProducerID: claim.ProducerID, ProducerEpoch: claim.Epoch}
	c.shards.DoInTransaction(partition, claim, func(g producer.Guard, done func(error)) { verify(partition, g, done) },
		func(s *group.State) { s.Commit(commit, reply) }, func(err error) { fail(reply, err) })
}

// CompleteTransaction writes a marker to a partition of __consumer_offsets, and so commits or discards the offsets
// of its transaction. It calls done once the marker is replicated, or with the error of a partition's leader.
func (c *Coordinator) CompleteTransaction(partition int32, marker batch.Marker, txnVersion int8, done func(error)) {
	c.shards.Complete(partition, marker, txnVersion, done)
}
