package faults

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/history"
)

// anyReplica is the replica id with which a Fetch reads committed records from a follower too.
const anyReplica = -2

// finish ends a test whose faults are healed: the cluster must recover unaided, with nothing to report.
func (r *rig) finish() {
	r.t.Helper()
	r.awaitHealthy()
	if r.bank != nil {
		if verdict := r.bank.judge(); len(verdict) > 0 {
			r.t.Errorf("the checker of transactions found:\n%s", verdict)
		}
	}
	r.wantSound(r.judge())
}

func (r *rig) wantSound(verdict history.Verdict) {
	r.t.Helper()
	if len(verdict) > 0 {
		r.t.Errorf("the checker found:\n%s", verdict)
	}
	if err := errors.Join(r.load.takeComplaints()...); err != nil {
		r.t.Errorf("clients got errors:\n%v", err)
	}
	r.wantNoLog("dropped committed records", "shorter than what had been synced")
}

// judge stops the load, reads every replica on a running broker and checks the history.
func (r *rig) judge() (verdict history.Verdict) {
	r.t.Helper()
	healed := r.recorder.Now()
	r.writeEverywhere()
	r.load.writing.stop()
	// A reader that is stuck has probably met a violation, so go on to the checker, which names both.
	if err := r.catchUp(); err != nil {
		r.t.Error(err)
	}
	r.load.reading.stop()
	stored := r.readReplicas()
	r.recorder.With(func(h *history.History) {
		h.Healed, h.Replicas = healed, stored
		verdict = h.Check()
		r.t.Logf("sends: %d acknowledged, %d refused, %d unknown; %d commits, %d lookups; %d replicas read",
			h.Count(history.Acknowledged), h.Count(history.Refused), h.Count(history.Unknown),
			len(h.Commits), len(h.Lookups), len(stored))
	})
	return verdict
}

// catchUp waits until every reader has got to what is committed now.
func (r *rig) catchUp() error {
	ends, err := r.ends()
	if err != nil {
		return err
	}
	var readers []string
	r.recorder.With(func(h *history.History) { readers = h.Readers })
	for _, reader := range readers {
		err := await(r.ctx, reader+" has caught up", func() error {
			for partition, position := range r.positions(reader) {
				if position < ends[partition] {
					return fmt.Errorf("partition %d is at %d of %d", partition, position, ends[partition])
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if slices.Contains(readers, group) {
		return r.reachOffsets(group, ends)
	}
	return nil
}

// positions returns how far a reader has got in each partition.
func (r *rig) positions(reader string) []int64 {
	positions := make([]int64, r.partitions)
	r.recorder.With(func(h *history.History) {
		for _, run := range h.Runs {
			if n := len(run.Records); run.Reader == reader && n > 0 {
				positions[run.Partition] = max(positions[run.Partition], run.Records[n-1].Offset+1)
			}
		}
	})
	return positions
}

// ends returns each partition's high watermark.
func (r *rig) ends() ([]int64, error) {
	ends := make([]int64, r.partitions)
	return ends, await(r.ctx, "every leader tells its end", func() error {
		v, err := r.view()
		if err != nil {
			return err
		}
		for _, p := range v.partitions {
			if ends[p.Partition], err = r.end(topic, p); err != nil {
				return fmt.Errorf("partition %d: %w", p.Partition, err)
			}
		}
		return nil
	})
}

func (r *rig) end(name string, p partitionState) (int64, error) {
	if p.Leader < 0 {
		return 0, kerr.LeaderNotAvailable
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
		{Partition: p.Partition, CurrentLeaderEpoch: p.LeaderEpoch, Timestamp: -1},
	}}}
	resp, err := ask[*kmsg.ListOffsetsResponse](r.ctx, r.Nodes[p.Leader].Addr(), req)
	if err != nil {
		return 0, err
	}
	listed := resp.Topics[0].Partitions[0]
	return listed.Offset, kerr.ErrorForCode(listed.ErrorCode)
}

func (r *rig) readReplicas() (stored []history.Replica) {
	r.t.Helper()
	ends, err := r.ends()
	r.must(err)
	for partition := range r.partitions {
		leader, followers := r.roles(partition)
		for _, n := range running(append(followers, leader)) {
			replica := history.Replica{Broker: n.ID, Partition: partition}
			what := fmt.Sprintf("%s gives partition %d up to offset %d", n, partition, ends[partition])
			err := await(r.ctx, what, func() error { return r.readOn(n, &replica, ends[partition]) })
			if err != nil {
				r.t.Error(err)
			}
			stored = append(stored, replica)
		}
	}
	return stored
}

// readOn adds to what has been read of a replica, until that reaches end. franz-go checks the CRCs.
func (r *rig) readOn(n *cluster.Node, replica *history.Replica, end int64) error {
	for {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.PartitionMaxBytes = replica.Partition, 1<<20
		if count := len(replica.Records); count > 0 {
			asked.FetchOffset = replica.Records[count-1].Offset + 1
		}
		if asked.FetchOffset >= end {
			return nil
		}
		req := kmsg.NewPtrFetchRequest()
		req.ReplicaState.ID = anyReplica
		req.Topics = []kmsg.FetchRequestTopic{
			{TopicID: r.topicID, Partitions: []kmsg.FetchRequestTopicPartition{asked}},
		}
		resp, err := ask[*kmsg.FetchResponse](r.ctx, n.Addr(), req)
		if err != nil {
			return err
		}
		fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: asked.FetchOffset},
			&resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil || len(fetched.Records) == 0 {
			return errors.Join(fmt.Errorf("nothing at offset %d", asked.FetchOffset), fetched.Err)
		}
		for _, record := range fetched.Records {
			if record.Offset < end {
				replica.Records = append(replica.Records, decode(record))
			}
		}
	}
}
