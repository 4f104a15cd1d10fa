package api_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	st "github.com/klamm-mq/klamm/broker/internal/servertest"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/vfs"
)

// unverified lets these tests play the coordinator.
var unverified = map[string]string{"transaction.partition.verification.enable": "false"}

func transactionalProduce(topic st.Topic, producerID int64, epoch int16) *kmsg.ProduceRequest {
	b := batch.Builder{Producer: &batch.Producer{ID: producerID, Epoch: epoch, Transactional: true}}
	b.Append(5, nil, []byte("value"))
	req := st.ProduceRequest(topic, 0, b.Finish())
	req.Version, req.TransactionID = 11, new("id")
	return req
}

func produceCode(c *st.Conn, req *kmsg.ProduceRequest) int16 {
	return st.Ask[*kmsg.ProduceResponse](c, req).Topics[0].Partitions[0].ErrorCode
}

func writeMarker(c *st.Conn, topic string, m kmsg.WriteTxnMarkersRequestMarker) int16 {
	m.Topics = []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{0}}}
	return st.Ask[*kmsg.WriteTxnMarkersResponse](c, &kmsg.WriteTxnMarkersRequest{
		Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{m},
	}).Markers[0].Topics[0].Partitions[0].ErrorCode
}

func TestAMarkerWakesCommittedReadersOnTheLeaderAndOnAFollower(t *testing.T) {
	cluster := st.Start(t)
	leader, follower := cluster.Broker(1, vfs.OS, unverified), cluster.Broker(2, vfs.OS, unverified)
	topic := follower.CreateTopic("t", nil, []int32{1, 2})
	st.Eventually(t, "the leader knows the topic", func() bool { return leader.Describe(topic).ErrorCode == 0 })
	wantCode(t, "produce", produceCode(leader.Conn, transactionalProduce(topic, 7, 0)), nil)
	wantCode(t, "produce", leader.Produce(topic, 0, st.Batch(9, "plain")).ErrorCode, nil)

	offsets := func(isolation int8) (found []int64) {
		for _, timestamp := range []int64{-1, 9} {
			found = append(found, st.Ask[*kmsg.ListOffsetsResponse](leader.Conn, &kmsg.ListOffsetsRequest{
				Version: 11, ReplicaID: -1, IsolationLevel: isolation,
				Topics: []kmsg.ListOffsetsRequestTopic{{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{
					{CurrentLeaderEpoch: -1, Timestamp: timestamp},
				}}},
			}).Topics[0].Partitions[0].Offset)
		}
		return found
	}
	wantText(t, "the latest offset and one by time", [][]int64{offsets(0), offsets(1)}, "[[2 1] [0 -1]]")

	fetch := st.FetchRequest(topic, 0)
	fetch.IsolationLevel = 1
	got := st.Ask[*kmsg.FetchResponse](leader.Conn, fetch).Topics[0].Partitions[0]
	wantText(t, "while open", fmt.Sprint(got.HighWatermark, got.LastStableOffset, len(got.RecordBatches)), "2 0 0")
	fetch.MaxWaitMillis = 60_000
	readers := []*st.Conn{st.Dial(t, leader.Addr("PLAINTEXT")), follower.Conn}
	for _, c := range readers {
		c.Send(fetch)
	}
	wantCode(t, "marker", writeMarker(leader.Conn, "t", kmsg.WriteTxnMarkersRequestMarker{ProducerID: 7}), nil)
	describe := func(resp *kmsg.FetchResponse) string {
		p := resp.Topics[0].Partitions[0]
		values, err := st.Values(p.RecordBatches)
		return fmt.Sprint(p.LastStableOffset, len(values), err, p.AbortedTransactions)
	}
	const want = "3 3 <nil> [{7 0 {map[]}}]"
	for _, c := range readers {
		wantText(t, "woken", describe(st.Receive[*kmsg.FetchResponse](c, fetch)), want)
	}
	for fetch.Version = 4; fetch.Version < fetch.MaxVersion(); fetch.Version++ {
		wantText(t, "an older version", describe(st.Ask[*kmsg.FetchResponse](leader.Conn, fetch)), want)
	}
	wantCode(t, "a marker on a follower",
		writeMarker(follower.Conn, "t", kmsg.WriteTxnMarkersRequestMarker{ProducerID: 7}), kerr.NotLeaderForPartition)
}

func TestMarkersFenceProducersAndCoordinatorsAsDescribeProducersShows(t *testing.T) {
	type marker = kmsg.WriteTxnMarkersRequestMarker
	b := st.Lone(t, unverified)
	topic := b.CreateTopic("t", nil, here)
	wantCode(t, "produce", produceCode(b.Conn, transactionalProduce(topic, 8, 0)), nil)
	wantCode(t, "marker", writeMarker(b.Conn, "t", marker{ProducerID: 7, ProducerEpoch: 2, CoordinatorEpoch: 4}), nil)

	wantCode(t, "a fenced producer", produceCode(b.Conn, transactionalProduce(topic, 7, 1)), kerr.InvalidProducerEpoch)
	for want, m := range map[*kerr.Error]marker{
		kerr.InvalidProducerEpoch:         {ProducerID: 8, TransactionVersion: 2},
		kerr.TransactionCoordinatorFenced: {ProducerID: 7, ProducerEpoch: 2, CoordinatorEpoch: 3},
		kerr.InvalidRequest:               {ProducerID: -1},
	} {
		wantCode(t, "marker", writeMarker(b.Conn, "t", m), want)
	}
	wantCode(t, "no such topic", writeMarker(b.Conn, "nope", marker{}), kerr.UnknownTopicOrPartition)
	mixed := transactionalProduce(topic, 9, 0)
	mixed.Topics = append(mixed.Topics, transactionalProduce(st.Topic{Name: "other"}, 10, 0).Topics...)
	wantCode(t, "two producers in a request", produceCode(b.Conn, mixed), kerr.InvalidProducerIDMapping)

	described := st.Ask[*kmsg.DescribeProducersResponse](b.Conn, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: []int32{0, 1}}},
	}).Topics[0].Partitions
	wantCode(t, "partition 1", described[1].ErrorCode, kerr.UnknownTopicOrPartition)
	var got [][]any
	for _, p := range described[0].ActiveProducers {
		got = append(got,
			[]any{p.ProducerID, p.ProducerEpoch, p.LastSequence, p.CoordinatorEpoch, p.CurrentTxnStartOffset})
	}
	wantText(t, "producers", got, "[[7 2 -1 4 -1] [8 0 0 -1 0]]")
}
