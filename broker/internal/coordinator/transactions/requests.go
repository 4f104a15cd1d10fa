package transactions

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/txn"
)

// producerIDTimeout bounds a request's wait for the controller. The client asks again afterwards.
const producerIDTimeout = 5 * time.Second

// Init is InitProducerId for a transactional id.
func (c *Coordinator) Init(id string, was txn.Producer, timeoutMs int32, reply txn.Reply[txn.Producer]) {
	if validID(id) && (timeoutMs <= 0 || int64(timeoutMs) > c.options.MaxTimeout.Milliseconds()) {
		reply(txn.NoProducer, kerr.InvalidTransactionTimeout) // any Kafka broker says so, not only the coordinator
		return
	}
	c.doWithProducerID(id, time.Time{}, reply, func(s *txn.State, reply txn.Reply[txn.Producer]) {
		s.Init(id, was, timeoutMs, reply)
	})
}

// End is EndTxn.
func (c *Coordinator) End(id string, p txn.Producer, commit bool, version txn.Version, reply txn.Reply[txn.Producer]) {
	c.doWithProducerID(id, time.Time{}, reply, func(s *txn.State, reply txn.Reply[txn.Producer]) {
		s.End(id, p, commit, version, reply)
	})
}

// Add is AddPartitionsToTxn for partitions that exist.
func (c *Coordinator) Add(
	id string, p txn.Producer, partitions []txn.TopicPartition, version txn.Version, reply func(error),
) {
	report := func(err error) {
		c.warnOfLimit(id, err)
		reply(err)
	}
	if err := c.do(id, func(s *txn.State) { s.Add(id, p, partitions, version, report) }); err != nil {
		reply(err)
	}
}

// Answer is one transaction of a broker's AddPartitionsToTxn. The reply has an error, or nil, for each partition.
func (c *Coordinator) Answer(
	id string, p txn.Producer, partitions []txn.TopicPartition, add bool, reply func([]error),
) {
	replyAll := func(err error) { reply(slices.Repeat([]error{err}, len(partitions))) }
	if add {
		c.Add(id, p, partitions, txn.Version2, replyAll)
		return
	}
	verified := func(verdicts []error, err error) {
		if err != nil {
			replyAll(err)
			return
		}
		reply(verdicts)
	}
	if err := c.do(id, func(s *txn.State) { s.Verify(id, p, partitions, verified) }); err != nil {
		replyAll(err)
	}
}

// Describe is DescribeTransactions for one id.
func (c *Coordinator) Describe(id string, reply txn.Reply[txn.Description]) {
	if err := c.do(id, func(s *txn.State) { s.Describe(id, reply) }); err != nil {
		reply(txn.Description{}, err)
	}
}

// List is ListTransactions without filters. It fails as a whole rather than leave out a partition that this broker
// leads. Unlike the other requests it takes time in proportion to the number of ids.
func (c *Coordinator) List(reply txn.Reply[[]txn.Description]) {
	partitions := c.shards.Partitions()
	lists, errs := make([][]txn.Description, len(partitions)), make([]error, len(partitions))
	coordinator.Gather(len(partitions), func(i int, done func()) {
		collect := func(list []txn.Description, err error) {
			if !errors.Is(err, kerr.NotCoordinator) {
				lists[i], errs[i] = list, err
			}
			done()
		}
		if err := c.shards.Do(partitions[i], func(s *txn.State) { s.List(collect) }); err != nil {
			collect(nil, err)
		}
	}, func() {
		if err := cmp.Or(errs...); err != nil {
			reply(nil, err)
			return
		}
		reply(slices.Concat(lists...), nil)
	})
}

func validID(id string) bool { return id != "" && len(id) <= txn.MaxIDBytes }

func (c *Coordinator) do(id string, operation func(*txn.State)) error {
	if !validID(id) {
		return kerr.InvalidRequest
	}
	partition, _ := c.locate(id)
	return c.shards.Do(partition, operation)
}

// doWithProducerID runs an operation that now and then needs a new producer id. A state machine cannot wait for the
// controller, so it says when it lacks one, and the operation runs again once one has been fetched.
func (c *Coordinator) doWithProducerID(
	id string, deadline time.Time, reply txn.Reply[txn.Producer], operation func(*txn.State, txn.Reply[txn.Producer]),
) {
	fetchAndRepeat := func() {
		deadline := cmp.Or(deadline, time.Now().Add(producerIDTimeout))
		if !c.fetchSpareID(deadline) {
			reply(txn.NoProducer, txn.ErrNoProducerID)
			return
		}
		c.doWithProducerID(id, deadline, reply, operation)
	}
	finish := func(p txn.Producer, err error) {
		switch {
		case err == nil:
			reply(p, nil)
		case !errors.Is(err, txn.ErrNoProducerID) || !c.spawn(fetchAndRepeat): // at most one for each connection
			c.warnOfLimit(id, err)
			reply(txn.NoProducer, err)
		}
	}
	if err := c.do(id, func(s *txn.State) { operation(s, finish) }); err != nil {
		reply(txn.NoProducer, err)
	}
}

func (c *Coordinator) fetchSpareID(deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(c.closing, deadline)
	defer cancel()
	id, err := c.options.NextProducerID(ctx)
	if err != nil || ctx.Err() != nil {
		return false
	}
	select {
	case c.spareIDs <- id:
	default: // there are plenty
	}
	return true
}

func (c *Coordinator) takeSpareID() (int64, bool) {
	select {
	case id := <-c.spareIDs:
		return id, true
	default:
		return -1, false
	}
}

// warnOfLimit logs what the replies of these APIs have no room for.
func (c *Coordinator) warnOfLimit(id string, err error) {
	if errors.Is(err, kerr.PolicyViolation) {
		c.limitWarning.Do(func() {
			c.options.Logger.Warn("refused a transactional producer", "transactional_id", id, "cause", err)
		})
	}
}
