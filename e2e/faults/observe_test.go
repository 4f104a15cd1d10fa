package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// askTimeout ends one attempt on a node that may be paused or cut off. Callers try again.
const askTimeout = 3 * time.Second

func dial(ctx context.Context, addr string) (*rpc.Client, error) {
	return rpc.Dial(ctx, addr, rpc.ClientOptions{ClientID: "observer", Security: securityOf(ctx, addr)})
}

// ask sends one request to one address, with no retry and no cache.
func ask[Response kmsg.Response](ctx context.Context, addr string, req kmsg.Request) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn, err := dial(ctx, addr)
	if err != nil {
		return *new(Response), err
	}
	defer conn.Close()
	return do[Response](ctx, conn, req)
}

func do[Response kmsg.Response](ctx context.Context, conn *rpc.Client, req kmsg.Request) (Response, error) {
	answer, err := conn.Do(ctx, req)
	resp, _ := answer.(Response)
	return resp, err
}

type partitionState = kmsg.MetadataResponseTopicPartition

// view is one broker's metadata.
type view struct {
	topicID    [16]byte
	partitions []partitionState // of the topic, in order
	all        []kmsg.MetadataResponseTopic
	brokers    int
}

func (v view) has(name string) bool {
	return slices.ContainsFunc(v.all, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == name })
}

func (r *rig) viewOf(n *cluster.Node) (view, error) {
	resp, err := ask[*kmsg.MetadataResponse](r.ctx, n.Addr(), kmsg.NewPtrMetadataRequest())
	if err != nil {
		return view{}, err
	}
	for _, t := range resp.Topics {
		if *t.Topic == topic {
			slices.SortFunc(t.Partitions, func(a, b partitionState) int {
				return cmp.Compare(a.Partition, b.Partition)
			})
			return view{t.TopicID, t.Partitions, resp.Topics, len(resp.Brokers)}, nil
		}
	}
	return view{}, fmt.Errorf("%s does not know the topic", n)
}

// view asks the first running broker that is not to be avoided.
func (r *rig) view(avoid ...*cluster.Node) (view, error) {
	brokers := running(except(r.Brokers(), avoid...))
	if len(brokers) == 0 {
		return view{}, errors.New("no broker is running")
	}
	return r.viewOf(brokers[0])
}

// awaitPartition waits until a broker that is not to be avoided shows a partition as wanted.
func (r *rig) awaitPartition(
	partition int32, what string, wanted func(partitionState) bool, avoid ...*cluster.Node,
) (state partitionState) {
	r.t.Helper()
	r.eventually(fmt.Sprintf("partition %d %s", partition, what), func() error {
		v, err := r.view(avoid...)
		if err != nil {
			return err
		}
		if state = v.partitions[partition]; !wanted(state) {
			return fmt.Errorf("it has leader %d and ISR %v", state.Leader, state.ISR)
		}
		return nil
	})
	return state
}

// roles returns a partition's leader and followers.
func (r *rig) roles(partition int32) (leader *cluster.Node, followers []*cluster.Node) {
	r.t.Helper()
	state := r.awaitPartition(partition, "has a leader", func(p partitionState) bool { return p.Leader >= 0 })
	for _, id := range state.Replicas {
		if id != state.Leader {
			followers = append(followers, r.Nodes[id])
		}
	}
	return r.Nodes[state.Leader], followers
}

type quorumState = kmsg.DescribeQuorumResponseTopicPartition

// quorum returns what the quorum's leader says of itself.
func (r *rig) quorum(avoid ...*cluster.Node) (quorumState, error) {
	req := kmsg.NewPtrDescribeQuorumRequest()
	req.Topics = []kmsg.DescribeQuorumRequestTopic{{
		Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}},
	}}
	for _, n := range running(except(r.Controllers(), avoid...)) {
		resp, err := ask[*kmsg.DescribeQuorumResponse](r.ctx, n.ListenerAddr(cluster.ControllerListener), req)
		if err == nil && resp.Topics[0].Partitions[0].ErrorCode == 0 {
			return resp.Topics[0].Partitions[0], nil
		}
	}
	return quorumState{}, errors.New("no voter leads the quorum")
}

func (r *rig) awaitQuorum(avoid ...*cluster.Node) (state quorumState) {
	r.t.Helper()
	r.eventually("the quorum has a leader", func() (err error) {
		state, err = r.quorum(avoid...)
		return err
	})
	return state
}

// healthy passes when every voter is current, and every broker sees all replicas in sync.
func (r *rig) healthy() error {
	quorum, err := r.quorum()
	if err != nil {
		return err
	}
	if len(quorum.CurrentVoters) < len(r.Controllers()) {
		return fmt.Errorf("the quorum has %d voters", len(quorum.CurrentVoters))
	}
	for _, voter := range quorum.CurrentVoters {
		if voter.LogEndOffset < quorum.HighWatermark {
			return fmt.Errorf("voter %d is at %d of %d", voter.ReplicaID, voter.LogEndOffset, quorum.HighWatermark)
		}
	}
	for _, n := range r.members() {
		v, err := r.viewOf(n)
		if err != nil {
			return err
		}
		if v.brokers < len(r.members()) {
			return fmt.Errorf("%s knows %d brokers", n, v.brokers)
		}
		for _, t := range v.all {
			for _, p := range t.Partitions {
				if p.Leader < 0 || len(p.ISR) < replicas {
					return fmt.Errorf("%s has %s-%d with leader %d and ISR %v",
						n, *t.Topic, p.Partition, p.Leader, p.ISR)
				}
			}
		}
	}
	return nil
}

func (r *rig) awaitHealthy() {
	r.t.Helper()
	r.eventually("the cluster is healthy", r.healthy)
}

// awaitRecovery waits until the cluster is healthy and every partition has taken a write.
func (r *rig) awaitRecovery() {
	r.t.Helper()
	r.awaitHealthy()
	r.writeEverywhere()
}

// createTopic makes one attempt, and counts an earlier one that landed.
func (r *rig) createTopic(name string) error {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.TimeoutMillis = int32(askTimeout.Milliseconds() / 2)
	req.Topics = []kmsg.CreateTopicsRequestTopic{
		{Topic: name, NumPartitions: r.partitions, ReplicationFactor: replicas},
	}
	resp, err := ask[*kmsg.CreateTopicsResponse](r.ctx, running(r.Brokers())[0].Addr(), req)
	if err != nil || resp.Topics[0].ErrorCode == kerr.TopicAlreadyExists.Code {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// epochs changes whenever the quorum or a partition has an election.
type epochs struct {
	quorum     int32
	partitions []int32
}

func (r *rig) epochs(avoid ...*cluster.Node) (e epochs) {
	r.t.Helper()
	e.quorum = r.awaitQuorum().LeaderEpoch
	for partition := range r.partitions {
		state := r.awaitPartition(partition, "is described", func(partitionState) bool { return true }, avoid...)
		e.partitions = append(e.partitions, state.LeaderEpoch)
	}
	return e
}

func (r *rig) wantNoElectionSince(before epochs, avoid ...*cluster.Node) {
	r.t.Helper()
	if now := r.epochs(avoid...); now.quorum != before.quorum || !slices.Equal(now.partitions, before.partitions) {
		r.t.Errorf("leader epochs went from %+v to %+v", before, now)
	}
}
