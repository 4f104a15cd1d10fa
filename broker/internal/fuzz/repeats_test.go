package fuzz

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/servertest"
	"github.com/klamm-mq/klamm/shared/batch"
	"github.com/klamm-mq/klamm/shared/wire"
)

// maxBytesPerRepeat is what the limits on requests assume that an element costs.
const maxBytesPerRepeat = 256

// fatten gives the node things that are long to describe.
func (n *node) fatten(t *testing.T) {
	c := servertest.Dial(t, n.addrs[brokerRole])
	servertest.Ask[*kmsg.CreatePartitionsResponse](c, &kmsg.CreatePartitionsRequest{
		TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topicName, Count: 100}},
	})
	long := strings.Repeat("x", 4000)
	servertest.Eventually(t, "the group has an offset", func() bool {
		return servertest.Ask[*kmsg.OffsetCommitResponse](c, &kmsg.OffsetCommitRequest{
			Version: 8, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
				{Topic: topicName, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Metadata: &long}}},
			},
		}).Topics[0].Partitions[0].ErrorCode == 0
	})
	servertest.Ask[*kmsg.JoinGroupResponse](c, &kmsg.JoinGroupRequest{
		Version: 5, Group: "g", InstanceID: &long, ProtocolType: "consumer", SessionTimeoutMillis: 600_000,
		RebalanceTimeoutMillis: 600_000, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
	})
	var id *kmsg.InitProducerIDResponse
	servertest.Eventually(t, "the producer has an id", func() bool {
		id = servertest.Ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{
			TransactionalID: new("t"), TransactionTimeoutMillis: 600_000,
		})
		return id.ErrorCode == 0
	})
	add := kmsg.AddPartitionsToTxnRequestTopic{Topic: topicName}
	for i := range int32(100) {
		add.Partitions = append(add.Partitions, i)
	}
	servertest.Ask[*kmsg.AddPartitionsToTxnResponse](c, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: "t", ProducerID: id.ProducerID, ProducerEpoch: id.ProducerEpoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{add},
	})
	for producer := range int64(20) {
		b := batch.Builder{Producer: &batch.Producer{ID: 1000 + producer}}
		b.Append(1, nil, []byte(long))
		c.Produce(servertest.Topic{ID: n.known["TopicID"].([16]byte)}, 0, b.Finish())
	}
}

// eachList visits the lists in v, and in the first item of each.
func eachList(path string, v reflect.Value, visit func(path string, list reflect.Value)) {
	switch {
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			eachList(path+"."+field.Name, value, visit)
		}
	case v.Kind() == reflect.Slice && v.Len() > 0 && v.Type() != reflect.TypeFor[[]byte]():
		visit(path, v)
		eachList(path, v.Index(0), visit)
	}
}

// A few repeats may be answered, as in Kafka. Otherwise a request within the limits could have a reply of gigabytes.
func TestNamingAThingAgainDoesNotDescribeItAgain(t *testing.T) {
	n := startNode(t, t.TempDir())
	defer func() { must(t, n.close()) }()
	n.fatten(t)
	socket := dial(t, n.addrs[brokerRole])
	reads := []string{"Describe", "List", "Fetch", "Metadata"}
	for i, api := range n.apis[brokerRole] {
		name := wire.APIName(api.ApiKey)
		if !slices.ContainsFunc(reads, func(word string) bool { return strings.Contains(name, word) }) {
			continue
		}
		for older := range api.MaxVersion - api.MinVersion + 1 {
			req := (&tape{node: n, rest: []byte{byte(i), byte(older)}}).request(n.apis[brokerRole])
			eachList(name, reflect.ValueOf(req).Elem(), func(path string, list reflect.Value) {
				original := list.Slice(0, 1)
				defer list.Set(original)
				replyBytes := func(repeats int) int {
					for list.Set(original); list.Len() < repeats; {
						list.Set(reflect.AppendSlice(list, original))
					}
					_, err := socket.Write(framed(wire.AppendRequest(nil, req, 1, "fuzz")))
					must(t, err)
					frame, err := readFrame(socket)
					must(t, err)
					return len(frame)
				}
				if each := (replyBytes(100) - replyBytes(50)) / 50; each > maxBytesPerRepeat {
					t.Errorf("%s, version %d: each repeat adds %d bytes to the reply", path, req.GetVersion(), each)
				}
			})
		}
	}
}
