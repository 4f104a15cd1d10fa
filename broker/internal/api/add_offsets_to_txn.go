package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/coordinator"
	"github.com/klamm-mq/klamm/broker/internal/txn"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
)

func (s *Server) addOffsetsToTxn(call *rpc.Call, req *kmsg.AddOffsetsToTxnRequest) {
	reply := func(err error) {
		call.Reply(&kmsg.AddOffsetsToTxnResponse{ErrorCode: fencingCode(err, req.Version >= 2)})
	}
	if err := s.authorizeTransaction(call, kmsg.ACLOperationWrite, req.TransactionalID); err != nil {
		reply(err)
		return
	}
	if !s.allowedOnGroup(call, kmsg.ACLOperationRead, req.Group) {
		reply(kerr.GroupAuthorizationFailed)
		return
	}
	count := s.config.OffsetsTopicPartitions // the producer's search for the group's coordinator creates the topic
	if topic := s.image().TopicByName(metadata.OffsetsTopic); topic != nil {
		count = topic.NumPartitions()
	}
	offsets := txn.TopicPartition{Topic: metadata.OffsetsTopic, Partition: coordinator.PartitionFor(req.Group, count)}
	producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	s.transactions.Add(req.TransactionalID, producer, []txn.TopicPartition{offsets}, txn.Classic, reply)
}
