package api_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	st "github.com/klamm-mq/klamm/broker/internal/servertest"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/vfs"
)

var here = []int32{1}

func wantCode(t *testing.T, what string, got int16, want error) {
	t.Helper()
	if err := kerr.ErrorForCode(got); !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func listOffset(c *st.Conn, version int16, topic st.Topic, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	return st.Ask[*kmsg.ListOffsetsResponse](c, &kmsg.ListOffsetsRequest{
		Version: version, ReplicaID: -1,
		Topics: []kmsg.ListOffsetsRequestTopic{{
			Topic:      topic.Name,
			Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}},
		}},
	}).Topics[0].Partitions[0]
}

func TestRefusedProduceHasOffsetMinusOneAndStoresNothing(t *testing.T) {
	b := st.Lone(t, map[string]string{"message.max.bytes": "1000"})
	topic := b.CreateTopic("t", nil, here)
	offsets := b.CreateTopic("__consumer_offsets", nil, here)
	good, corrupt := st.Batch(1, "a"), st.Batch(1, "a")
	corrupt[len(corrupt)-2] ^= 1
	badAcks, byName := st.ProduceRequest(topic, 0, good), st.ProduceRequest(st.Topic{Name: "nope"}, 0, good)
	badAcks.Acks, byName.Version = 2, 9

	for want, req := range map[*kerr.Error]*kmsg.ProduceRequest{
		kerr.CorruptMessage:          st.ProduceRequest(topic, 0, corrupt),
		kerr.MessageTooLarge:         st.ProduceRequest(topic, 0, st.Batch(1, strings.Repeat("x", 1000))),
		kerr.UnknownTopicID:          st.ProduceRequest(st.Topic{ID: [16]byte{9}}, 0, good),
		kerr.InvalidTopicException:   st.ProduceRequest(offsets, 0, good),
		kerr.InvalidRequiredAcks:     badAcks,
		kerr.UnknownTopicOrPartition: byName,
	} {
		got := st.Ask[*kmsg.ProduceResponse](b.Conn, req).Topics[0].Partitions[0]
		wantCode(t, "produce", got.ErrorCode, want)
		if got.BaseOffset != -1 {
			t.Errorf("%v came with offset %d", want, got.BaseOffset)
		}
	}
	wantCode(t, "partition -1", b.Produce(topic, -1, good).ErrorCode, kerr.UnknownTopicOrPartition)
	if got := b.Produce(topic, 0, good); got.ErrorCode != 0 || got.BaseOffset != 0 {
		t.Fatalf("the first good batch got %+v", got)
	}
}

func TestAcksZeroGetsNoReplyAndAFailureClosesTheConnection(t *testing.T) {
	b := st.Lone(t, nil)
	topic := b.CreateTopic("t", nil, here)
	req := st.ProduceRequest(topic, 0, st.Batch(1, "a"))
	req.Acks = 0
	b.Send(req)
	if got := b.Produce(topic, 0, st.Batch(1, "b")).BaseOffset; got != 1 {
		t.Fatalf("the next reply is for offset %d, want 1", got)
	}
	req.Topics[0].Partitions[0].Partition = 5
	b.Send(req)
	if _, err := b.ReadFrame(); !errors.Is(err, io.EOF) {
		t.Fatalf("got %v, want the connection closed", err)
	}
}

func TestPipelinedProducesAreAnsweredInOrder(t *testing.T) {
	cluster := st.Start(t)
	b := cluster.Broker(1, vfs.OS, nil)
	cluster.Broker(2, vfs.OS, nil)
	topic := b.CreateTopic("t", nil, []int32{1, 2})
	req := st.ProduceRequest(topic, 0, st.Batch(1, "a"))
	for i := range 50 {
		req.Acks = int16(i%2*2 - 1) // those with acks=1 are done before the one ahead of them
		b.Send(req)
	}
	for i := range int64(50) {
		if got := st.Receive[*kmsg.ProduceResponse](b.Conn, req).Topics[0].Partitions[0]; got.BaseOffset != i {
			t.Fatalf("reply %d is %+v", i, got)
		}
	}
}

func TestProduceToAFollowerNamesTheLeader(t *testing.T) {
	cluster := st.Start(t)
	cluster.Broker(1, vfs.OS, nil)
	follower := cluster.Broker(2, vfs.OS, nil)
	topic := follower.CreateTopic("t", nil, []int32{1, 2})
	resp := st.Ask[*kmsg.ProduceResponse](follower.Conn, st.ProduceRequest(topic, 0, st.Batch(1, "a")))
	got := resp.Topics[0].Partitions[0]
	wantCode(t, "produce", got.ErrorCode, kerr.NotLeaderForPartition)
	if got.CurrentLeader.LeaderID != 1 || len(resp.Brokers) != 1 || resp.Brokers[0].NodeID != 1 {
		t.Fatalf("the hint is %+v with %+v", got.CurrentLeader, resp.Brokers)
	}
}

func TestIdempotentProducerGetsItsFirstOffsetAgainAndNoGaps(t *testing.T) {
	b := st.Lone(t, nil)
	topic := b.CreateTopic("t", nil, here)
	init := kmsg.NewPtrInitProducerIDRequest()
	init.Version = 5
	id := st.Ask[*kmsg.InitProducerIDResponse](b.Conn, init).ProducerID
	if other := st.Ask[*kmsg.InitProducerIDResponse](b.Conn, init).ProducerID; id < 0 || other == id {
		t.Fatalf("producer ids %d and %d", id, other)
	}
	send := func(sequence int32) kmsg.ProduceResponseTopicPartition {
		builder := batch.Builder{Producer: &batch.Producer{ID: id, BaseSequence: sequence}}
		builder.Append(1, nil, []byte("a"))
		return b.Produce(topic, 0, builder.Finish())
	}
	got := []int64{send(0).BaseOffset, send(1).BaseOffset, send(0).BaseOffset, send(2).BaseOffset}
	if want := []int64{0, 1, 0, 2}; !slices.Equal(got, want) {
		t.Fatalf("offsets %v, want %v", got, want)
	}
	wantCode(t, "a gap", send(4).ErrorCode, kerr.OutOfOrderSequenceNumber)
}

func TestSecondBatchCannotOvertakeARefusedFirst(t *testing.T) {
	b := st.Lone(t, nil)
	send := func(producer int64, sequence int32) int16 {
		builder := batch.Builder{Producer: &batch.Producer{ID: producer, BaseSequence: sequence}}
		builder.Append(1, nil, []byte("a"))
		req := st.ProduceRequest(st.Topic{Name: "t"}, 0, builder.Finish())
		req.Version = 12
		return st.Ask[*kmsg.ProduceResponse](b.Conn, req).Topics[0].Partitions[0].ErrorCode
	}
	wantCode(t, "before the topic exists", send(1, 0), kerr.UnknownTopicOrPartition)
	b.CreateTopic("t", nil, here)
	for sequence := int32(1); sequence < 5; sequence++ {
		wantCode(t, "sent behind it", send(1, sequence), kerr.OutOfOrderSequenceNumber)
	}
	for sequence := range int32(5) {
		wantCode(t, "retried", send(1, sequence), nil)
	}
	wantCode(t, "a producer that has expired", send(2, 77), nil)
}

func TestListOffsets(t *testing.T) {
	b := st.Lone(t, nil)
	topic := b.CreateTopic("t", nil, here)
	b.Produce(topic, 0, st.Batch(100, "a", "b"))
	b.Produce(topic, 0, st.Batch(300, "c"))
	b.Produce(topic, 0, st.Batch(200, "d"))
	for timestamp, want := range map[int64][2]int64{
		-1: {4, -1}, -2: {0, -1}, -3: {2, 300}, -4: {0, -1}, -5: {-1, -1},
		0: {0, 100}, 101: {2, 300}, 300: {2, 300}, 301: {-1, -1},
	} {
		got := listOffset(b.Conn, 11, topic, timestamp)
		if got.ErrorCode != 0 || [2]int64{got.Offset, got.Timestamp} != want {
			t.Errorf("timestamp %d gives %+v, want offset and time %v", timestamp, got, want)
		}
	}
	wantCode(t, "max timestamp at version 6", listOffset(b.Conn, 6, topic, -3).ErrorCode, kerr.UnsupportedVersion)
	wantCode(t, "no topic", listOffset(b.Conn, 1, st.Topic{Name: "x"}, -1).ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestMetadataCreatesTopicsOnlyWhenBothSidesAllowIt(t *testing.T) {
	cluster := st.Start(t)
	willing := cluster.Broker(1, vfs.OS, map[string]string{"num.partitions": "3", "default.replication.factor": "2"})
	unwilling := cluster.Broker(2, vfs.OS, map[string]string{"auto.create.topics.enable": "false"})
	ask := func(b *st.Broker, name string, allow bool) kmsg.MetadataResponseTopic {
		return st.Ask[*kmsg.MetadataResponse](b.Conn, &kmsg.MetadataRequest{
			Version: 12, AllowAutoTopicCreation: allow, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}},
		}).Topics[0]
	}
	wantCode(t, "client declines", ask(willing, "t", false).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, "broker declines", ask(unwilling, "t", true).ErrorCode, kerr.UnknownTopicOrPartition)
	for _, name := range []string{"..", "a/b", ""} {
		wantCode(t, name, ask(willing, name, true).ErrorCode, kerr.InvalidTopicException)
	}
	var created kmsg.MetadataResponseTopic
	st.Eventually(t, "the topic exists", func() bool {
		created = ask(willing, "t", true)
		return created.ErrorCode == 0
	})
	if len(created.Partitions) != 3 || len(created.Partitions[0].Replicas) != 2 {
		t.Fatalf("created %+v", created)
	}

	for version, want := range map[int16]int{0: 1, 1: 0} { // an empty list means all topics only at version 0
		req := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}}
		if got := st.Ask[*kmsg.MetadataResponse](willing.Conn, req).Topics; len(got) != want {
			t.Errorf("version %d lists %d topics, want %d", version, len(got), want)
		}
	}
}

func TestDescribeClusterListsFencedBrokersOnRequest(t *testing.T) {
	cluster := st.Start(t)
	b := cluster.Broker(1, vfs.OS, nil)
	if err := cluster.Broker(2, vfs.OS, nil).Close(); err != nil {
		t.Fatal(err)
	}
	req := &kmsg.DescribeClusterRequest{Version: 2, EndpointType: 1, IncludeFencedBrokers: true}
	st.Eventually(t, "broker 2 is listed as fenced", func() bool {
		brokers := st.Ask[*kmsg.DescribeClusterResponse](b.Conn, req).Brokers
		return len(brokers) == 2 && brokers[1].IsFenced
	})
	req.IncludeFencedBrokers = false
	if resp := st.Ask[*kmsg.DescribeClusterResponse](b.Conn, req); len(resp.Brokers) != 1 || resp.ControllerID != 1 {
		t.Fatalf("got %+v", resp)
	}
}

func TestShareGroupClientIsToldWhyAtOnce(t *testing.T) {
	resp := st.Ask[*kmsg.FindCoordinatorResponse](st.Lone(t, nil).Conn,
		&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 2, CoordinatorKey: "x"})
	if kerr.IsRetriable(kerr.ErrorForCode(resp.ErrorCode)) || !strings.Contains(*resp.ErrorMessage, "share groups") {
		t.Fatalf("got %+v", resp)
	}
}

func TestDescribeConfigsSaysWhereAValueComesFrom(t *testing.T) {
	b := st.Lone(t, map[string]string{"message.max.bytes": "5000"})
	b.CreateTopic("t", map[string]string{"segment.ms": "1000"}, here)
	resp := st.Ask[*kmsg.DescribeConfigsResponse](b.Conn, &kmsg.DescribeConfigsRequest{
		Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
			{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t",
				ConfigNames: []string{"cleanup.policy", "max.message.bytes", "segment.ms"},
			},
			{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "7"},
		},
	})
	var got []string
	for _, c := range resp.Resources[0].Configs {
		got = append(got, *c.Value+" "+c.Source.String())
	}
	want := []string{"delete DEFAULT_CONFIG", "5000 STATIC_BROKER_CONFIG", "1000 DYNAMIC_TOPIC_CONFIG"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	wantCode(t, "another broker", resp.Resources[1].ErrorCode, kerr.InvalidRequest)
}
