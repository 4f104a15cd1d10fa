package api

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// addPartitionsToTxn serves clients up to version 3, and from then on the leaders of partitions.
func (s *Server) addPartitionsToTxn(call *rpc.Call, req *kmsg.AddPartitionsToTxnRequest) {
	if req.Version >= 4 {
		s.answerLeader(call, req)
		return
	}
	var list partitionList
	for _, topic := range req.Topics {
		list.add(topic.Topic, topic.Partitions)
	}
	reply := func(errs []error) {
		resp := &kmsg.AddPartitionsToTxnResponse{}
		for topic, partitions := range txn.ByTopic(list.partitions) {
			result := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic}
			for i, partition := range partitions {
				result.Partitions = append(result.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{
					Partition: partition, ErrorCode: fencingCode(errs[i], req.Version >= 2),
				})
			}
			resp.Topics, errs = append(resp.Topics, result), errs[len(partitions):]
		}
		call.Reply(resp)
	}
	replyAll := func(err error) { reply(slices.Repeat([]error{err}, len(list.partitions))) }
	if err := s.authorizeTransaction(call, kmsg.ACLOperationWrite, req.TransactionalID); err != nil {
		replyAll(err)
		return
	}
	refusals := list.screen(s.image(), func(topic string) bool {
		return !isInternal(topic) && s.allowedOnTopic(call, kmsg.ACLOperationWrite, topic)
	})
	if refusals != nil {
		reply(refusals)
		return
	}
	producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	s.transactions.Add(req.TransactionalID, producer, list.partitions, txn.Classic, replyAll)
}

// answerLeader keeps the request's order. The leader has authorized each producer.
func (s *Server) answerLeader(call *rpc.Call, req *kmsg.AddPartitionsToTxnRequest) {
	if err := s.authorizeCluster(call, kmsg.ACLOperationClusterAction); err != nil {
		call.Reply(&kmsg.AddPartitionsToTxnResponse{ErrorCode: wire.ErrorCode(err)})
		return
	}
	results := make([]kmsg.AddPartitionsToTxnResponseTransaction, len(req.Transactions))
	coordinator.Gather(len(results), func(t int, done func()) {
		asked := &req.Transactions[t]
		list := partitionList{topicIDs: map[string][]byte{}}
		for _, topic := range asked.Topics {
			list.add(topic.Topic, topic.Partitions)
			if id := wire.TagTopicID.Bytes(&topic.UnknownTags); id != nil {
				list.topicIDs[topic.Topic] = id
			}
		}
		reply := func(errs []error) {
			results[t].TransactionalID = asked.TransactionalID
			for topic, partitions := range txn.ByTopic(list.partitions) {
				result := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic}
				for i, partition := range partitions {
					result.Partitions = append(result.Partitions,
						kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{
							Partition: partition, ErrorCode: wire.ErrorCode(errs[i]),
						})
				}
				results[t].Topics, errs = append(results[t].Topics, result), errs[len(partitions):]
			}
			done()
		}
		takesMarkers := func(topic string) bool { return topic != metadata.TransactionsTopic }
		if refusals := list.screen(s.image(), takesMarkers); refusals != nil {
			reply(refusals)
			return
		}
		producer := txn.Producer{ID: asked.ProducerID, Epoch: asked.ProducerEpoch}
		s.transactions.Answer(asked.TransactionalID, producer, list.partitions, !asked.VerifyOnly, reply)
	}, func() { call.Reply(&kmsg.AddPartitionsToTxnResponse{Transactions: results}) })
}

// partitionList is the partitions that a request names for one transaction, each once.
type partitionList struct {
	partitions []txn.TopicPartition
	seen       asked[txn.TopicPartition]
	// topicIDs are those that a leader has. A coordinator that still knew an earlier topic of the same name would
	// send the marker there, or nowhere, and the transaction would hang.
	topicIDs map[string][]byte
}

func (l *partitionList) add(topic string, partitions []int32) {
	if l.seen == nil {
		l.seen = asked[txn.TopicPartition]{}
	}
	for _, partition := range partitions {
		if tp := (txn.TopicPartition{Topic: topic, Partition: partition}); !l.seen.again(tp) {
			l.partitions = append(l.partitions, tp)
		}
	}
}

// screen returns nil if every partition exists and may be written, and otherwise an error for each.
func (l *partitionList) screen(image *metadata.Image, writable func(topic string) bool) []error {
	errs, refused := make([]error, 0, len(l.partitions)), false
	for name, partitions := range txn.ByTopic(l.partitions) {
		topic, allowed := image.TopicByName(name), writable(name)
		if id := l.topicIDs[name]; id != nil && topic != nil && !bytes.Equal(id, topic.ID[:]) {
			topic = nil
		}
		for _, partition := range partitions {
			switch {
			case !allowed:
				errs, refused = append(errs, kerr.TopicAuthorizationFailed), true
			case topic == nil || topic.Partition(partition) == nil:
				errs, refused = append(errs, kerr.UnknownTopicOrPartition), true
			default:
				l.partitions[len(errs)].Topic = topic.Name // so that transactions share one copy of it
				errs = append(errs, kerr.OperationNotAttempted)
			}
		}
	}
	if !refused {
		return nil
	}
	return errs
}
