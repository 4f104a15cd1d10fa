package coordinator

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// Join is JoinGroup.
func (c *Coordinator) Join(req *kmsg.JoinGroupRequest, client group.Client, reply group.Reply[group.Joined]) {
	if req.Group != "" && !c.options.Config.AllowsSession(req.SessionTimeoutMillis) {
		fail(reply, kerr.InvalidSessionTimeout) // any Kafka broker says so, not only the coordinator
		return
	}
	fail(reply, c.doNamed(req.Group, func(s *group.State) { s.Join(req, client, reply) }))
}

// Sync is SyncGroup.
func (c *Coordinator) Sync(req *kmsg.SyncGroupRequest, reply group.Reply[group.Synced]) {
	err := c.doNamed(req.Group, func(s *group.State) { s.Sync(req, reply) })
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = kerr.RebalanceInProgress // a rebalance does not survive a load, so the member must rejoin
	}
	fail(reply, err)
}

// Heartbeat is Heartbeat.
func (c *Coordinator) Heartbeat(who group.Identity, reply group.Reply[struct{}]) {
	err := c.doNamed(who.Group, func(s *group.State) { s.Heartbeat(who, reply) })
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		// Clients do not expect that code here. Nobody can take the member's partitions during a load.
		reply(struct{}{}, nil)
		return
	}
	fail(reply, err)
}

// Leave is LeaveGroup.
func (c *Coordinator) Leave(id string, leavers []kmsg.LeaveGroupRequestMember, reply group.Reply[[]error]) {
	fail(reply, c.doNamed(id, func(s *group.State) { s.Leave(id, leavers, reply) }))
}

// ConsumerHeartbeat is ConsumerGroupHeartbeat. The request's expression must have passed CheckRegex.
func (c *Coordinator) ConsumerHeartbeat(req *group.Beat, client group.Client, reply group.Reply[group.Standing]) {
	err := c.options.Config.Consumer.Check(req)
	if err == nil {
		err = c.do(req.Group, func(s *group.State) { s.ConsumerHeartbeat(req, client, reply) })
	}
	fail(reply, err)
}

// DescribeConsumers is ConsumerGroupDescribe for one group.
func (c *Coordinator) DescribeConsumers(id string, reply group.Reply[group.ConsumerDescription]) {
	fail(reply, c.doNamed(id, func(s *group.State) { s.DescribeConsumers(id, reply) }))
}

// Commit is OffsetCommit.
func (c *Coordinator) Commit(commit group.Commit, reply group.Reply[[]error]) {
	fail(reply, c.do(commit.Group, func(s *group.State) { s.Commit(commit, reply) }))
}

// Fetch is OffsetFetch for some partitions of one group.
func (c *Coordinator) Fetch(q group.Query, partitions []group.TopicPartition, reply group.Reply[[]group.Offset]) {
	query(c, q, reply, func(s *group.State) { s.Fetch(q, partitions, reply) })
}

// FetchAll is OffsetFetch for all partitions of one group.
func (c *Coordinator) FetchAll(q group.Query, reply group.Reply[[]group.Position]) {
	query(c, q, reply, func(s *group.State) { s.FetchAll(q, reply) })
}

// query reads stable offsets only once it is sure that no other coordinator has taken later commits.
func query[T any](c *Coordinator, q group.Query, reply group.Reply[T], read func(*group.State)) {
	partition, err := c.partitionOf(q.Group)
	proceed := func(err error) {
		if err == nil {
			err = c.shards.Do(partition, read)
		}
		fail(reply, err)
	}
	if err != nil || !q.RequireStable {
		proceed(err)
		return
	}
	c.shards.Confirm(partition, proceed)
}

// DeleteOffsets is OffsetDelete.
func (c *Coordinator) DeleteOffsets(id string, partitions []group.TopicPartition, reply group.Reply[[]error]) {
	fail(reply, c.doNamed(id, func(s *group.State) { s.DeleteOffsets(id, partitions, reply) }))
}

// Describe is DescribeGroups for one group.
func (c *Coordinator) Describe(id string, reply group.Reply[group.Description]) {
	fail(reply, c.do(id, func(s *group.State) { s.Describe(id, reply) }))
}

// Delete is DeleteGroups for one group.
func (c *Coordinator) Delete(id string, reply group.Reply[struct{}]) {
	fail(reply, c.do(id, func(s *group.State) { s.Delete(id, reply) }))
}

// List is ListGroups. It fails as a whole rather than leave out a partition that this broker leads.
func (c *Coordinator) List(reply group.Reply[[]kmsg.ListGroupsResponseGroup]) {
	partitions := c.shards.Partitions()
	lists, errs := make([][]kmsg.ListGroupsResponseGroup, len(partitions)), make([]error, len(partitions))
	Gather(len(partitions), func(i int, done func()) {
		collect := func(list []kmsg.ListGroupsResponseGroup, err error) {
			if !errors.Is(err, kerr.NotCoordinator) {
				lists[i], errs[i] = list, err
			}
			done()
		}
		fail(collect, c.shards.Do(partitions[i], func(s *group.State) { s.List(collect) }))
	}, func() {
		if err := cmp.Or(errs...); err != nil {
			reply(nil, err)
			return
		}
		reply(slices.Concat(lists...), nil)
	})
}

// Gather starts count requests, each of which calls done once, and runs finish after the last has.
func Gather(count int, start func(i int, done func()), finish func()) {
	var left atomic.Int64
	left.Store(int64(count) + 1)
	done := func() {
		if left.Add(-1) == 0 {
			finish()
		}
	}
	for i := range count {
		start(i, done)
	}
	done()
}

// doNamed is for the requests that Kafka refuses for the group with the empty id. Old consumers keep
// offsets under that id, so the others accept it.
func (c *Coordinator) doNamed(groupID string, operation func(*group.State)) error {
	if groupID == "" {
		return kerr.InvalidGroupID
	}
	return c.do(groupID, operation)
}

func (c *Coordinator) do(groupID string, operation func(*group.State)) error {
	partition, err := c.partitionOf(groupID)
	if err != nil {
		return err
	}
	return c.shards.Do(partition, operation)
}

func (c *Coordinator) partitionOf(groupID string) (int32, error) {
	topic := c.options.Image().TopicByName(metadata.OffsetsTopic)
	if topic == nil {
		return 0, kerr.NotCoordinator
	}
	return PartitionFor(groupID, topic.NumPartitions()), nil
}

// fail answers a request that never reached its group, if err says so.
func fail[T any](reply group.Reply[T], err error) {
	if err != nil {
		var nothing T
		reply(nothing, err)
	}
}
