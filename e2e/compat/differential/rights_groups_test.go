package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The rights to groups and transactional ids. Most requests come from a member or a producer that does not exist,
// so that passing the check shows in the error and changes nothing.

func (c scene) outsider(group string) member {
	return member{group: group, id: unknownMember, generation: 1}
}

func withOffsets(c scene) {
	for _, group := range c.pair() {
		for _, t := range []topic{c.own, c.hidden} {
			c.must(0, member{group: group, generation: -1}.commit(t, 0, 1))
		}
	}
}

// eachNameAndTopic makes a script that asks about each kind of topic for each of the two names.
func eachNameAndTopic(request func(c scene, name string, t topic) kmsg.Request) func(scene) {
	return func(c scene) {
		for _, name := range c.pair() {
			for label, t := range sorted(c.topics()) {
				c.try(strings.TrimPrefix(name, c.prefix)+" with "+label, request(c, name, t))
			}
		}
	}
}

var (
	_ = defineRights(kmsg.FindCoordinator, func(c scene) {
		eachName(func(_ scene, name string) kmsg.Request { return findCoordinator(0, name, c.name("own-2")) })(c)
		eachName(func(_ scene, name string) kmsg.Request { return findCoordinator(1, name, c.name("own-2")) })(c)
	})
	_ = defineRights(kmsg.JoinGroup, eachName(func(c scene, g string) kmsg.Request { return c.outsider(g).join() }))
	_ = defineRights(kmsg.SyncGroup, eachName(func(c scene, g string) kmsg.Request { return c.outsider(g).sync() }))
	_ = defineRights(kmsg.Heartbeat,
		eachName(func(c scene, g string) kmsg.Request { return c.outsider(g).heartbeat() }))
	_ = defineRights(kmsg.LeaveGroup, eachName(func(c scene, g string) kmsg.Request { return c.outsider(g).leave() }))

	_ = defineRights(kmsg.OffsetCommit, eachNameAndTopic(func(_ scene, group string, t topic) kmsg.Request {
		return member{group: group, generation: -1}.commit(t, 0, 1)
	}))
	_ = defineRights(kmsg.OffsetFetch, func(c scene) {
		eachNameAndTopic(func(_ scene, group string, t topic) kmsg.Request { return of(offsetFetch(group), t, 0) })(c)
		if c.version >= 2 {
			eachName(func(_ scene, group string) kmsg.Request { return offsetFetch(group) })(c)
		}
	}, withOffsets)
	_ = defineRights(kmsg.OffsetDelete, eachNameAndTopic(func(_ scene, group string, t topic) kmsg.Request {
		return deleteOffsets(group, t, 0)
	}), withOffsets)
	_ = defineRights(kmsg.DescribeGroups, just(func(c scene) kmsg.Request {
		return &kmsg.DescribeGroupsRequest{
			Groups:                      append(c.pair(), c.name("own-missing"), c.name("hidden-missing")),
			IncludeAuthorizedOperations: true,
		}
	}), withOffsets)
	_ = defineRights(kmsg.ListGroups, just(func(scene) kmsg.Request { return kmsg.NewPtrListGroupsRequest() }),
		withOffsets)
	_ = defineRights(kmsg.DeleteGroups, func(c scene) {
		withOffsets(c)
		c.try("the request", deleteGroups(append(c.pair(), c.name("own-missing"), c.name("hidden-missing"))...))
	})
)

func subscription(group string, epoch int32, topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Group: group, MemberID: unknownMember, MemberEpoch: epoch, RebalanceTimeoutMillis: longMs,
		SubscribedTopicNames: topics, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

var _ = defineRights(kmsg.ConsumerGroupHeartbeat, eachNameAndTopic(func(_ scene, group string, t topic) kmsg.Request {
	return subscription(group, 1, t.name)
}))

var _ = defineRights(kmsg.ConsumerGroupDescribe, func(c scene) {
	req := &kmsg.ConsumerGroupDescribeRequest{
		Groups: append(c.pair(), c.name("own-reads-hidden"), c.name("own-missing")), IncludeAuthorizedOperations: true,
	}
	c.try("the request", req)
}, func(c scene) {
	for group, t := range sorted(map[string]topic{"own": c.own, "hidden": c.own, "own-reads-hidden": c.hidden}) {
		beat := subscription(c.name(group), 0, t.name)
		c.eventually("an assignment", func() bool {
			reply := as[*kmsg.ConsumerGroupHeartbeatResponse](c.session, c.must(0, beat))
			beat.MemberEpoch = reply.MemberEpoch
			return reply.Assignment != nil && len(reply.Assignment.Topics) > 0
		})
	}
})

const unknownProducer = 1 << 40

func withTransactionalIDs(c scene) {
	for _, id := range c.pair() {
		c.must(0, firstEpoch(&id))
	}
}

func firstEpoch(id *string) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{
		TransactionalID: id, TransactionTimeoutMillis: longMs, ProducerID: -1, ProducerEpoch: -1,
	}
}

var (
	_ = defineRights(kmsg.InitProducerID, func(c scene) {
		c.try("idempotent", firstEpoch(nil))
		eachName(func(_ scene, id string) kmsg.Request { return firstEpoch(&id) })(c)
	})
	_ = defineRights(kmsg.AddPartitionsToTxn, eachNameAndTopic(func(c scene, id string, t topic) kmsg.Request {
		topics := []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: []int32{0}}}
		if t == c.hidden {
			topics = append(topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: c.own.name, Partitions: []int32{0}})
		}
		batched := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: id, ProducerID: unknownProducer}
		for _, t := range topics {
			batched.Topics = append(batched.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
		}
		return &kmsg.AddPartitionsToTxnRequest{
			TransactionalID: id, ProducerID: unknownProducer, Topics: topics,
			Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{batched},
		}
	}))
	_ = defineRights(kmsg.AddOffsetsToTxn, func(c scene) {
		for _, group := range c.pair() {
			eachName(func(_ scene, id string) kmsg.Request {
				return &kmsg.AddOffsetsToTxnRequest{TransactionalID: id, ProducerID: unknownProducer, Group: group}
			})(c)
		}
	})
	_ = defineRights(kmsg.EndTxn, eachName(func(_ scene, id string) kmsg.Request {
		return &kmsg.EndTxnRequest{TransactionalID: id, ProducerID: unknownProducer}
	}))
	_ = defineRights(kmsg.TxnOffsetCommit, func(c scene) {
		for _, id := range c.pair() {
			eachNameAndTopic(func(_ scene, group string, t topic) kmsg.Request {
				return &kmsg.TxnOffsetCommitRequest{
					TransactionalID: id, Group: group, ProducerID: unknownProducer, Generation: -1,
					Topics: []kmsg.TxnOffsetCommitRequestTopic{{
						Topic: t.name, TopicID: t.id, Partitions: make([]kmsg.TxnOffsetCommitRequestTopicPartition, 1),
					}},
				}
			})(c)
		}
	})
	_ = defineRights(kmsg.WriteTxnMarkers, just(func(c scene) kmsg.Request {
		return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: unknownProducer,
			Topics:     []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: c.hidden.name, Partitions: []int32{0}}},
		}}}
	}))
	_ = defineRights(kmsg.ListTransactions, func(c scene) {
		reply := as[*kmsg.ListTransactionsResponse](c.session, c.callOn(c.conn, kmsg.NewPtrListTransactionsRequest()))
		listed := map[string]bool{}
		for _, state := range reply.TransactionStates {
			if short, ours := strings.CutPrefix(state.TransactionalID, c.prefix); ours {
				listed[short] = true
			}
		}
		c.observe("the ids, as "+c.caller, listed)
	}, withTransactionalIDs)
	_ = defineRights(kmsg.DescribeTransactions, just(func(c scene) kmsg.Request {
		return &kmsg.DescribeTransactionsRequest{
			TransactionalIDs: append(c.pair(), c.name("own-missing"), c.name("hidden-missing")),
		}
	}), func(c scene) {
		for _, id := range c.pair() {
			p := as[*kmsg.InitProducerIDResponse](c.session, c.must(0, firstEpoch(&id)))
			c.must(0, &kmsg.AddPartitionsToTxnRequest{Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
				TransactionalID: id, ProducerID: p.ProducerID, ProducerEpoch: p.ProducerEpoch,
				Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{
					{Topic: c.own.name, Partitions: []int32{0}}, {Topic: c.hidden.name, Partitions: []int32{0}},
				},
			}}})
		}
	})
)
