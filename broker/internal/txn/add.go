package txn

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Add makes partitions part of the producer's transaction, which begins now if none is open. It takes all or none.
func (s *State) Add(id string, p Producer, partitions []TopicPartition, version Version, reply func(error)) {
	e := s.entries[id]
	if e != nil && e.prepared() && p == e.successor() {
		s.hold(e, func() { s.Add(id, p, partitions, version, reply) }, reply)
		return
	}
	err := checkHolder(e, p)
	if err == nil {
		err = s.add(e, partitions, version)
	}
	s.settle(reply, err)
}

func (s *State) add(e *entry, partitions []TopicPartition, version Version) error {
	if e.ongoing() && !slices.ContainsFunc(partitions, e.lacks) {
		return nil
	}
	all := slices.Concat(e.partitions, partitions)
	slices.SortFunc(all, compareTopicPartitions)
	all = slices.Compact(all)
	if err := s.checkFits(e.id, all); err != nil {
		return err
	}
	added := len(all) - len(e.partitions)
	if s.partitionCount+added > maxPartitions {
		return fmt.Errorf("the open transactions of its partition of __transaction_state span %d partitions: %w",
			s.partitionCount, kerr.CoordinatorNotAvailable)
	}
	begins := !e.ongoing()
	s.partitionCount += added
	e.partitions, e.version = slices.Clone(all), version // without the room that repeats took
	if begins {
		e.phase, e.startedMs = kmsg.TransactionStateOngoing, s.now.UnixMilli()
		s.scheduleRest(e)
	}
	s.store(e)
	return nil
}

// Verify says for each partition whether it is part of the producer's open transaction. It changes nothing.
func (s *State) Verify(id string, p Producer, partitions []TopicPartition, reply Reply[[]error]) {
	e := s.entries[id]
	err := checkHolder(e, p)
	if err == nil && e.prepared() {
		err = kerr.ConcurrentTransactions
	}
	if err != nil {
		answer(s, reply, nil, err)
		return
	}
	verdicts := make([]error, len(partitions))
	for i, tp := range partitions {
		if e.lacks(tp) {
			verdicts[i] = kerr.TransactionAbortable
		}
	}
	answer(s, reply, verdicts, nil)
}

func (e *entry) lacks(tp TopicPartition) bool {
	_, found := slices.BinarySearchFunc(e.partitions, tp, compareTopicPartitions)
	return !found
}

// checkHolder returns nil if p holds the id of e, which may be nil.
func checkHolder(e *entry, p Producer) error {
	switch {
	case e == nil || p.ID != e.producer.ID:
		return kerr.InvalidProducerIDMapping
	case p.Epoch != e.producer.Epoch || p.Epoch > lastEpoch:
		return kerr.ProducerFenced
	}
	return nil
}
