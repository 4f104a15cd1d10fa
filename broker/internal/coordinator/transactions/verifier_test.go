package transactions

import (
	"bytes"
	"io"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/wire"
)

func TestNoPartitionPassesWithoutItsCoordinatorsWord(t *testing.T) {
	answering := func(codes ...int16) kmsg.Response {
		var result kmsg.AddPartitionsToTxnResponseTransaction
		for i, code := range codes {
			result.Topics = append(result.Topics, kmsg.AddPartitionsToTxnResponseTransactionTopic{
				Topic:      "ab"[i : i+1],
				Partitions: []kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{{ErrorCode: code}},
			})
		}
		return &kmsg.AddPartitionsToTxnResponse{Transactions: []kmsg.AddPartitionsToTxnResponseTransaction{result}}
	}
	both := func(err error) []error { return []error{err, err} }
	for name, c := range map[string]struct {
		resp kmsg.Response
		want []error
	}{
		"no reply":       {nil, both(kerr.NetworkException)},
		"an empty reply": {&kmsg.AddPartitionsToTxnResponse{}, both(kerr.NetworkException)},
		"half a reply":   {answering(0), []error{nil, kerr.NetworkException}},
		"fenced": {
			answering(kerr.ProducerFenced.Code, kerr.ProducerFenced.Code), both(kerr.InvalidProducerEpoch),
		},
		"other metadata": {
			answering(kerr.UnknownTopicOrPartition.Code, kerr.OperationNotAttempted.Code),
			both(kerr.CoordinatorNotAvailable),
		},
		"a broker without rights": {
			&kmsg.AddPartitionsToTxnResponse{ErrorCode: kerr.ClusterAuthorizationFailed.Code},
			both(kerr.InvalidTxnState),
		},
	} {
		var got []error
		q := question{
			logs:       []log.ID{{TopicID: [16]byte{1}}, {TopicID: [16]byte{2}}},
			partitions: []txn.TopicPartition{{Topic: "a"}, {Topic: "b"}}, done: func(errs []error) { got = errs },
		}
		carryQuestions([]question{q}, func(req kmsg.Request) (kmsg.Response, error) {
			for i, topic := range req.(*kmsg.AddPartitionsToTxnRequest).Transactions[0].Topics {
				if id := wire.TagTopicID.Bytes(&topic.UnknownTags); !bytes.Equal(id, q.logs[i].TopicID[:]) {
					t.Errorf("topic %s was asked about with id %x", topic.Topic, id)
				}
			}
			if c.resp == nil {
				return nil, io.EOF
			}
			return c.resp, nil
		})
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
