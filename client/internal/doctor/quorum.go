package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A healthy voter is heard from several times a second, and lags by a few entries at most.
const (
	maxSilentMs = 5000
	maxLag      = 10_000
)

// Quorum is the controllers' log as its leader sees it.
type Quorum struct {
	Leader        int32        `json:"leader"`
	Epoch         int32        `json:"epoch"`
	HighWatermark int64        `json:"highWatermark"`
	Nodes         []QuorumNode `json:"nodes"`
}

// QuorumNode is a node that copies the log. Its numbers are nil if this leader has not heard from it.
type QuorumNode struct {
	Node     int32  `json:"node"`
	Role     string `json:"role"` // leader, follower or observer
	End      *int64 `json:"end"`
	Lag      *int64 `json:"lag"`
	SilentMs *int64 `json:"silentMs"`
}

// DescribeQuorum asks through a broker.
func DescribeQuorum(ctx context.Context, broker kmsg.Requestor) (Quorum, error) {
	request := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return Quorum{}, err
	} else if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return Quorum{}, err
	} else if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return Quorum{}, errors.New("the answer is empty")
	}
	p := response.Topics[0].Partitions[0]
	q := Quorum{Leader: p.LeaderID, Epoch: p.LeaderEpoch, HighWatermark: p.HighWatermark}
	replicas := slices.Concat(p.CurrentVoters, p.Observers)
	var end, nowMs int64 // by the leader's clock, since ours may differ
	for _, r := range replicas {
		end, nowMs = max(end, r.LogEndOffset), max(nowMs, r.LastFetchTimestamp)
	}
	for i, r := range replicas {
		n := QuorumNode{Node: r.ReplicaID, Role: "follower"}
		if i >= len(p.CurrentVoters) {
			n.Role = "observer"
		} else if r.ReplicaID == p.LeaderID {
			n.Role = "leader"
		}
		if r.LogEndOffset >= 0 {
			n.End, n.Lag = &r.LogEndOffset, new(end-r.LogEndOffset)
		}
		if r.LastFetchTimestamp >= 0 {
			n.SilentMs = new(nowMs - r.LastFetchTimestamp)
		}
		q.Nodes = append(q.Nodes, n)
	}
	slices.SortStableFunc(q.Nodes, func(a, b QuorumNode) int { return cmp.Compare(a.Node, b.Node) })
	return q, kerr.ErrorForCode(p.ErrorCode)
}

func (r *Report) checkQuorum(ctx context.Context, broker kmsg.Requestor) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	q, err := DescribeQuorum(ctx, broker)
	if err != nil && ctx.Err() == nil && !kerr.IsRetriable(err) {
		r.unchecked("the quorum", err)
		return
	} else if err != nil {
		r.add(Finding{Severity: Error, Kind: NoQuorum, Setting: "controller.quorum.voters",
			Summary: fmt.Sprintf("The broker reaches no leader of the controllers (%v), so no partition can fail "+
				"over, and the rest of this report may be out of date.", err),
			Advice: "Start a majority of the controllers, and check controller.quorum.voters on every node."})
		return
	}
	r.Quorum = &q
	for _, n := range q.Nodes {
		if what := n.Trouble(); what != "" {
			r.add(Finding{Severity: Warning, Kind: VoterBehind, Node: &n.Node,
				Summary: fmt.Sprintf("Controller %d %s.", n.Node, what),
				Advice:  "Start it, or check its log and its address in controller.quorum.voters."})
		}
	}
}

// Trouble says what is wrong with a follower, in words that follow its name. It is empty if nothing is.
func (n QuorumNode) Trouble() string {
	switch {
	case n.Role != "follower":
	case n.Lag == nil:
		return "has not been heard from by the present leader"
	case n.SilentMs != nil && *n.SilentMs > maxSilentMs:
		return fmt.Sprintf("has been silent for %d seconds", *n.SilentMs/1000)
	case *n.Lag > maxLag:
		return fmt.Sprintf("is %d entries behind", *n.Lag)
	}
	return ""
}
