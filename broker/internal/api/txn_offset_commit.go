package api

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/producer"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

func (s *Server) txnOffsetCommit(call *rpc.Call, req *kmsg.TxnOffsetCommitRequest) {
	resp := kmsg.NewPtrTxnOffsetCommitResponse()
	positions, codes := s.authorizeTxnCommit(call, req, resp)
	if len(positions) == 0 {
		call.Reply(resp)
		return
	}
	who := group.Identity{
		Group: req.Group, MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation,
	}
	// From version 5 on no AddOffsetsToTxn comes first (KIP-890).
	claim := producer.Claim{ProducerID: req.ProducerID, Epoch: req.ProducerEpoch, BumpsEpoch: req.Version >= 5}
	verify := func(partition int32, guard producer.Guard, done func(error)) {
		offsets := []log.ID{{Topic: metadata.OffsetsTopic, Partition: partition}}
		s.verifyPartitions(req.TransactionalID, claim, offsets, guard.CoordinatorEpoch,
			func(errs []error) { done(cmp.Or(errs...)) })
	}
	commit := group.Commit{Identity: who, Version: req.Version, Positions: positions}
	s.groups.CommitInTransaction(commit, claim, verify, func(outcomes []error, err error) {
		if err != nil {
			outcomes = slices.Repeat([]error{txnCommitError(err, req.Version)}, len(codes))
		}
		setOutcomes(codes, outcomes)
		call.Reply(resp)
	})
}

// txnCommitError replaces an error that a client of this version would take for fatal.
func txnCommitError(err error, version int16) error {
	if errors.Is(err, kerr.NetworkException) {
		err = kerr.CoordinatorLoadInProgress
	}
	switch {
	case version < 2 && errors.Is(err, kerr.CoordinatorLoadInProgress):
		return kerr.CoordinatorNotAvailable
	case version < 4 && errors.Is(err, kerr.TransactionAbortable):
		return kerr.InvalidTxnState
	}
	return err
}

// authorizeTxnCommit is authorizeCommit for this API.
func (s *Server) authorizeTxnCommit(
	call *rpc.Call, req *kmsg.TxnOffsetCommitRequest, resp *kmsg.TxnOffsetCommitResponse,
) (positions []group.Position, codes []*int16) {
	var denied error
	if !s.allowed(call, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTransactionalId, req.TransactionalID) {
		denied = kerr.TransactionalIDAuthorizationFailed
	} else if !s.allowedOnGroup(call, kmsg.ACLOperationRead, req.Group) {
		denied = kerr.GroupAuthorizationFailed
	}
	image := s.image()
	for _, t := range req.Topics {
		if len(t.Partitions) == 0 {
			continue
		}
		ref := topicRef{name: t.Topic, id: t.TopicID, byID: req.Version >= 6}
		topic, topicErr := s.topicFor(call, kmsg.ACLOperationRead, image, ref)
		if denied != nil {
			topicErr = denied
		}
		results := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			err := partitionError(topic, topicErr, p.Partition)
			results[i].Partition, results[i].ErrorCode = p.Partition, wire.ErrorCode(err)
			if err == nil {
				positions = append(positions, position(topic, kmsg.OffsetCommitRequestTopicPartition{
					Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata,
				}))
				codes = append(codes, &results[i].ErrorCode)
			}
		}
		resp.Topics = append(resp.Topics,
			kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: results})
	}
	return positions, codes
}
