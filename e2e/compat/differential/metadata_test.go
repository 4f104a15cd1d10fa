package differential

import "github.com/twmb/franz-go/pkg/kmsg"

// metadata does not create topics, in the versions that have a say in it.
func metadata(names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

var _ = define(kmsg.Metadata, "existing topics", func(s *session) {
	t, other := s.topic("t", spread), s.topic("other", single)
	s.ask("all", kmsg.NewPtrMetadataRequest())
	s.ask("an empty list", metadata())
	s.ask("two", metadata(t.name, other.name))
	s.askAt(follower, "from the other broker", metadata(t.name))
	s.ask("one twice", metadata(t.name, t.name))
	s.ask("without a leader", metadata(offlineTopic))
	s.ask("internal", metadata(offsetsTopic))
	s.ask("with operations", with(metadata(t.name), func(r *kmsg.MetadataRequest) {
		r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
	}))
})

var _ = define(kmsg.Metadata, "missing topics", func(s *session) {
	s.ask("unknown", metadata(s.unknownTopic().name))
	s.ask("unknown, with operations", with(metadata(s.unknownTopic().name), func(r *kmsg.MetadataRequest) {
		r.IncludeTopicAuthorizedOperations = true
	}))
	s.ask("the metadata topic", metadata("__cluster_metadata"))
	s.ask("the transaction topic", metadata(txnTopic))
	for label, name := range sorted(invalidNames) {
		s.ask(label, metadata(name))
	}
}).since(4)

var _ = define(kmsg.Metadata, "creating topics", func(s *session) {
	creating := func(names ...string) *kmsg.MetadataRequest {
		return with(metadata(names...), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true })
	}
	taken := s.topic("taken_name", single)
	s.ask("the first mention", creating(s.name("t"), taken.name))
	s.find(s.name("t"))
	s.observeShape("the new topic", s.name("t"))
	s.ask("a colliding name", creating(s.name("taken.name")))
	for label, name := range sorted(invalidNames) {
		s.ask(label, creating(name))
	}
})

var _ = define(kmsg.Metadata, "by id", func(s *session) {
	type entry = kmsg.MetadataRequestTopic
	t, other := s.topic("t", single), s.topic("other", single)
	for label, topics := range sorted(map[string][]entry{
		"known":                      {{TopicID: t.id}},
		"known, with an empty name":  {{TopicID: t.id, Topic: new("")}},
		"known, with another's name": {{TopicID: t.id, Topic: &other.name}},
		"twice":                      {{TopicID: t.id}, {TopicID: t.id}},
		"unknown":                    {{TopicID: unknownID}},
		"beside a name":              {{TopicID: t.id}, {Topic: &other.name}},
		"neither name nor id":        {{}},
	}) {
		s.ask(label, &kmsg.MetadataRequest{Topics: topics})
	}
}).since(10)

func describeTopicPartitions(limit int32, names ...string) *kmsg.DescribeTopicPartitionsRequest {
	req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return req
}

var _ = define(kmsg.DescribeTopicPartitions, "pages", func(s *session) {
	a, b := s.topic("a", spread).name, s.topic("b", triple, "min.insync.replicas=2").name
	from := func(name string, partition int32, req *kmsg.DescribeTopicPartitionsRequest) kmsg.Request {
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: name, Partition: partition}
		return req
	}
	for label, req := range sorted(map[string]kmsg.Request{
		"all":                          describeTopicPartitions(2000),
		"two, out of order":            describeTopicPartitions(2000, b, a),
		"one twice":                    describeTopicPartitions(2000, a, a),
		"without a leader":             describeTopicPartitions(2000, offlineTopic),
		"internal":                     describeTopicPartitions(2000, offsetsTopic),
		"unknown and invalid":          describeTopicPartitions(2000, s.unknownTopic().name, "a b", a),
		"an empty name":                describeTopicPartitions(2000, ""),
		"a page that ends in a topic":  describeTopicPartitions(5, a, b),
		"a page that ends with one":    describeTopicPartitions(4, a, b),
		"a page that ends with all":    describeTopicPartitions(7, a, b),
		"a full page, then unknown":    describeTopicPartitions(4, a, s.unknownTopic().name),
		"a limit of 0":                 describeTopicPartitions(0, a),
		"a negative limit":             describeTopicPartitions(-1, a),
		"a cursor":                     from(a, 2, describeTopicPartitions(3, a, b)),
		"a cursor at the second topic": from(b, 1, describeTopicPartitions(9, a, b)),
		"a cursor among all":           from(a, 3, describeTopicPartitions(2)),
		"a cursor between topics":      from(a+"x", 1, describeTopicPartitions(1)),
		"a cursor past the end":        from(a, noSuchPartition, describeTopicPartitions(9, a, b)),
		"a cursor outside the list":    from(b, 0, describeTopicPartitions(9, a)),
		"a negative cursor":            from(a, -1, describeTopicPartitions(9, a)),
	}) {
		s.ask(label, req)
	}
})

var _ = define(kmsg.DescribeCluster, "brokers", func(s *session) {
	for label, req := range sorted(map[string]*kmsg.DescribeClusterRequest{
		"plain":                    {EndpointType: 1},
		"with operations":          {EndpointType: 1, IncludeClusterAuthorizedOperations: true},
		"with fenced brokers":      {EndpointType: 1, IncludeFencedBrokers: true},
		"controllers":              {EndpointType: 2},
		"the endpoint type 0":      {EndpointType: 0},
		"an unknown endpoint type": {EndpointType: 9},
	}) {
		s.ask(label, req)
	}
})

func describeQuorum(name string, partitions ...int32) *kmsg.DescribeQuorumRequest {
	t := kmsg.DescribeQuorumRequestTopic{Topic: name}
	for _, p := range partitions {
		t.Partitions = append(t.Partitions, kmsg.DescribeQuorumRequestTopicPartition{Partition: p})
	}
	return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{t}}
}

// Later, which observers are listed would depend on how long ago node 2 was stopped.
var _ = define(kmsg.DescribeQuorum, "the quorum", func(s *session) {
	s.ask("the metadata log", describeQuorum("__cluster_metadata", 0))
}).in(newborn)

var _ = define(kmsg.DescribeQuorum, "other logs", func(s *session) {
	s.ask("another partition", describeQuorum("__cluster_metadata", 1))
	s.ask("two partitions", describeQuorum("__cluster_metadata", 0, 1))
	s.ask("no partition", describeQuorum("__cluster_metadata"))
	s.ask("another topic", describeQuorum(offsetsTopic, 0))
	s.ask("no topic", &kmsg.DescribeQuorumRequest{})
})
