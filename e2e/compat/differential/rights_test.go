package differential

import (
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The rights to topics and to the cluster.

func withRecords(c scene) {
	c.fill(c.own, 0)
	c.fill(c.hidden, 0)
}

var _ = defineRights(kmsg.Produce, func(c scene) {
	eachTopic(func(c scene, t topic) kmsg.Request { return produce(t, 0, c.batch(1).bytes()) })(c)
	c.try("own beside hidden", with(produce(c.own, 0, c.batch(1).bytes()), func(r *kmsg.ProduceRequest) {
		r.Topics = append(r.Topics, produce(c.hidden, 0, c.batch(1).bytes()).Topics...)
	}))
	eachName(func(c scene, id string) kmsg.Request {
		return with(produce(c.own, 0, c.batch(1).bytes()), func(r *kmsg.ProduceRequest) { r.TransactionID = &id })
	})(c)
	c.try("hidden, without acks", acks(0, produce(c.hidden, 0, c.batch(1).bytes())))
}).since(3)

var _ = defineRights(kmsg.Fetch, func(c scene) {
	eachTopic(func(_ scene, t topic) kmsg.Request { return fetch(t, 0, 4) })(c)
	c.try("a missing partition of a hidden topic", fetch(c.hidden, noSuchPartition, 0))
	c.try("as a debugging replica", c.asReplica(-2, fetch(c.own, 0, 4)))
	c.try("as a replica", c.asReplica(noSuchNode, fetch(c.own, noSuchPartition, 4)))
}, withRecords)

var _ = define(kmsg.Fetch, "a session loses its right", func(s *session) {
	t, acl := s.topic("t", single), readACL(s.name("t"))
	acl.Principal = "User:nobody"
	s.must(0, addACLs(acl))
	conn, req := s.logIn("nobody"), with(fetch(t, 0, 0), func(r *fetchRequest) { r.SessionEpoch = 0 })
	req.SessionID = as[*kmsg.FetchResponse](s, s.askOn(conn, "opening", req)).SessionID
	s.must(0, removeACLs(anyACL()))
	req.SessionEpoch, req.Topics = 1, nil
	s.askOn(conn, "revoked", req)
	s.must(0, addACLs(acl))
	req.SessionEpoch = 2
	s.askOn(conn, "granted again", req)
	s.must(0, removeACLs(anyACL()))
}).since(7).in(guarded)

var _ = defineRights(kmsg.Metadata, func(c scene) {
	ask := func(label string, create bool, names ...string) {
		c.try(label, with(metadata(names...), func(r *kmsg.MetadataRequest) {
			r.AllowAutoTopicCreation = create
			r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
			if len(names) == 0 {
				r.Topics = nil
			}
		}))
	}
	_, hidden := c.missing()
	ask("named", false, c.own.name, c.hidden.name, hidden.name, offsetsTopic)
	if c.version >= 12 {
		c.try("by id", &kmsg.MetadataRequest{
			IncludeTopicAuthorizedOperations: true,
			Topics: []kmsg.MetadataRequestTopic{
				{TopicID: c.own.id}, {TopicID: c.hidden.id}, {TopicID: unknownID},
			},
		})
	}
	ask("all", false)
})

// Kafka creates topics in the background, which would show in the listings of the case above.
var _ = defineRights(kmsg.Metadata, func(c scene) {
	c.try("to be created", with(metadata(c.name("own-"+c.caller), c.name("hidden-"+c.caller)),
		func(r *kmsg.MetadataRequest) {
			r.AllowAutoTopicCreation, r.IncludeTopicAuthorizedOperations = true, true
		}))
})

var _ = defineRights(kmsg.DescribeTopicPartitions, func(c scene) {
	own, hidden := c.missing()
	c.try("named", describeTopicPartitions(10, c.own.name, c.hidden.name, own.name, hidden.name))
	c.try("all", describeTopicPartitions(10))
})

var _ = defineRights(kmsg.CreateTopics, func(c scene) {
	own, hidden := assigned(c.name("own-"+c.caller), single), assigned(c.name("hidden-"+c.caller), single)
	c.try("own beside hidden", createTopics(own, hidden))
	c.try("existing", createTopics(assigned(c.own.name, single), assigned(c.hidden.name, single)))
	c.try("twice", createTopics(hidden, hidden))
	c.try("an invalid name", createTopics(assigned("a b", single)))
})

var _ = defineRights(kmsg.DeleteTopics, func(c scene) {
	own, hidden := c.missing()
	a, b := c.topic("own-"+c.caller, single), c.topic("hidden-"+c.caller, single)
	c.settle()
	c.try("by name", deleteTopics(a.name, b.name, own.name, hidden.name))
	c.try("twice", deleteTopics(hidden.name, hidden.name))
	if c.version >= 6 {
		a, b = c.topic("own-id-"+c.caller, single), c.topic("hidden-id-"+c.caller, single)
		c.settle()
		c.try("by id", &kmsg.DeleteTopicsRequest{
			TimeoutMillis: longMs,
			Topics:        []kmsg.DeleteTopicsRequestTopic{{TopicID: a.id}, {TopicID: b.id}, {TopicID: unknownID}},
		})
	}
})

var _ = defineRights(kmsg.CreatePartitions, eachTopic(func(c scene, t topic) kmsg.Request {
	return with(createPartitions(t.name, 2, nil), func(r *kmsg.CreatePartitionsRequest) {
		if r.ValidateOnly = true; t == c.hidden {
			r.Topics = append(r.Topics, createPartitions(c.own.name, 2, nil).Topics...)
		}
	})
}))

// eachResource makes a script that asks about each kind of resource that has settings.
func eachResource(request func(configResource) kmsg.Request) func(scene) {
	return func(c scene) {
		eachTopic(func(_ scene, t topic) kmsg.Request { return request(t.resource()) })(c)
		c.try("this broker", request(thisBroker))
		c.try("all brokers", request(allBrokers))
		c.try("another broker", request(configResource{kmsg.ConfigResourceTypeBroker, "7"}))
		c.try("another broker's loggers", request(configResource{kmsg.ConfigResourceTypeBrokerLogger, "7"}))
		c.try("a hidden group", request(configResource{kmsg.ConfigResourceTypeGroupConfig, c.name("hidden")}))
	}
}

var (
	_ = defineRights(kmsg.DescribeConfigs, eachResource(func(r configResource) kmsg.Request {
		return describeConfigs(r, "cleanup.policy")
	}))
	_ = defineRights(kmsg.AlterConfigs, eachResource(func(r configResource) kmsg.Request {
		return with(alterConfigs(r, "compression.type=lz4"),
			func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true })
	}))
	_ = defineRights(kmsg.IncrementalAlterConfigs, eachResource(func(r configResource) kmsg.Request {
		req := alterIncrementally(r, set("compression.type", "lz4"))
		req.ValidateOnly = true
		return req
	}))

	_ = defineRights(kmsg.ListOffsets, eachTopic(func(_ scene, t topic) kmsg.Request {
		return listOffsets(t, 0, latest)
	}), withRecords)
	_ = defineRights(kmsg.OffsetForLeaderEpoch, eachTopic(func(_ scene, t topic) kmsg.Request {
		return epochEnd(t, 0, -1, 0)
	}), withRecords)
	_ = defineRights(kmsg.DeleteRecords, eachTopic(func(_ scene, t topic) kmsg.Request {
		return deleteRecords(t, 0, 1)
	}), withRecords)
	_ = defineRights(kmsg.DescribeProducers, eachTopic(func(_ scene, t topic) kmsg.Request {
		return &kmsg.DescribeProducersRequest{
			Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: []int32{0}}},
		}
	}))

	_ = defineRights(kmsg.ApiVersions, func(c scene) {
		c.observe("succeeds, as "+c.caller, succeeded(c.callOn(c.conn, apiVersions("differential", "1.0"))))
	})
	_ = defineRights(kmsg.DescribeCluster, just(func(scene) kmsg.Request {
		return &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true, EndpointType: 1}
	}))
	_ = defineRights(kmsg.DescribeQuorum, just(func(scene) kmsg.Request { return describeQuorum("other", 0) }))
	_ = defineRights(kmsg.UnregisterBroker, just(func(scene) kmsg.Request {
		return &kmsg.UnregisterBrokerRequest{BrokerID: noSuchNode}
	}))
	_ = defineRights(kmsg.ElectLeaders, just(func(c scene) kmsg.Request { return electLeaders(0, c.hidden.name, 0) }))
	_ = defineRights(kmsg.AlterPartitionAssignments,
		just(func(c scene) kmsg.Request { return reassign(c.hidden, 0, 0) }))
	_ = defineRights(kmsg.ListPartitionReassignments, just(func(c scene) kmsg.Request {
		return listReassignments(c.hidden.name, 0)
	}))
	_ = defineRights(kmsg.DescribeLogDirs,
		just(func(c scene) kmsg.Request { return describeLogDirs(c.hidden.name, 0) }),
		withRecords)
	_ = defineRights(kmsg.AlterReplicaLogDirs, just(func(c scene) kmsg.Request {
		return &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
			Dir:    filepath.Join(c.side.Dir, "node-0", "data-0"),
			Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: c.hidden.name, Partitions: []int32{0}}},
		}}}
	}), withRecords)
	_ = defineRights(kmsg.ListConfigResources, just(func(scene) kmsg.Request {
		return &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kmsg.ConfigResourceTypeTopic)}}
	}))
)
