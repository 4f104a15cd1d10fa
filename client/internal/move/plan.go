package move

import (
	"context"
	"fmt"
	"slices"

	"github.com/klamm-mq/klamm/client/internal/placement"
)

// Plan is what a balance or a drain would do.
type Plan struct {
	State
	// Moves includes the reassignments that are under way, whoever started them.
	Moves []Move
	// Elections are partitions that do not move, and go back to their preferred leader.
	Elections []placement.ID
	// Stranded are partitions on the leaving brokers that have no leader to be copied from.
	Stranded []placement.ID

	leaving []int32
	// bystanders are reassignments that a drain does not wait for. They share its throttle.
	bystanders []placement.Move
}

// Move is the change of one partition. From is its replicas before any reassignment that is under way.
type Move struct {
	placement.Move
	UnderWay  bool
	SizeBytes int64 // of one replica; 0 if no broker told

	// seen is the replicas, or the target, that the plan found. If it changes, the move is out of date.
	seen []int32
}

// CopyBytes is how much the move copies in all.
func (m Move) CopyBytes() int64 { return m.SizeBytes * int64(len(m.Added())) }

// Empty reports whether there is nothing to do.
func (p Plan) Empty() bool { return len(p.Moves)+len(p.Elections) == 0 }

// Plan plans a drain of the leaving brokers, or a balance if there are none.
func (c *Cluster) Plan(ctx context.Context, leaving []int32) (Plan, error) {
	s, err := c.Look(ctx)
	if err != nil {
		return Plan{}, err
	}
	plan, err := NewPlan(s, leaving)
	if err != nil {
		return Plan{}, err
	}
	var copied []placement.ID
	for _, m := range plan.Moves {
		if len(m.Added()) > 0 {
			copied = append(copied, m.ID)
		}
	}
	sizes := c.measure(ctx, copied)
	for i, m := range plan.Moves {
		plan.Moves[i].SizeBytes = sizes.whole(m.ID)
	}
	return plan, nil
}

// NewPlan is Plan for a state that the caller has. It leaves the sizes at 0.
func NewPlan(s State, leaving []int32) (Plan, error) {
	moves, err := place(s, leaving)
	if err != nil {
		return Plan{}, err
	}
	targets := map[placement.ID][]int32{}
	for _, m := range moves {
		targets[m.ID] = m.To
	}
	plan, balancing := Plan{State: s, leaving: leaving}, len(leaving) == 0
	for _, p := range s.Partitions {
		to, planned := targets[p.ID]
		if !planned {
			to = p.Replicas
		}
		concerned := balancing || overlap(p.Holders(), leaving)
		switch {
		case !concerned:
			if p.Moving() {
				plan.bystanders = append(plan.bystanders, placement.Move{ID: p.ID, From: p.Origin(), To: to})
			}
		case p.Leader == noLeader:
			if !balancing {
				plan.Stranded = append(plan.Stranded, p.ID)
			}
		case planned || p.Moving():
			plan.Moves = append(plan.Moves, Move{
				Move: placement.Move{ID: p.ID, From: p.Origin(), To: to}, UnderWay: p.Moving(), seen: p.Replicas,
			})
		case p.awaitsElection():
			plan.Elections = append(plan.Elections, p.ID)
		}
	}
	return plan, nil
}

func place(s State, leaving []int32) ([]placement.Move, error) {
	c := placement.Cluster{Brokers: s.Brokers}
	for _, p := range s.Partitions {
		c.Partitions = append(c.Partitions,
			placement.Partition{ID: p.ID, Replicas: p.Replicas, Pinned: p.Leader == noLeader})
	}
	if len(leaving) > 0 {
		if i := slices.IndexFunc(leaving, func(id int32) bool { return !s.knows(id) }); i >= 0 {
			return nil, unknownBroker(leaving[i])
		}
		return placement.Drain(c, leaving)
	}
	// A balance without one broker would have to be undone when that returns.
	for _, b := range s.Brokers {
		listed := func(p Partition) bool { return slices.Contains(p.Replicas, b.ID) }
		if b.Down && slices.ContainsFunc(s.Partitions, listed) {
			return nil, fmt.Errorf("broker %d is down and has replicas; start it, or move them to the others with "+
				"'klamm cluster drain %[1]d'", b.ID)
		}
	}
	return placement.Balance(c), nil
}

func unknownBroker(id int32) error {
	return fmt.Errorf("the cluster has no broker %d; 'klamm cluster describe' lists its brokers", id)
}

// Outcome returns the cluster as it will be once the plan is carried out.
func (p Plan) Outcome() State {
	after := State{Brokers: p.Brokers, Partitions: slices.Clone(p.Partitions)}
	targets := map[placement.ID][]int32{}
	for _, m := range p.Moves {
		targets[m.ID] = m.To
	}
	for i, partition := range after.Partitions {
		to, moved := targets[partition.ID]
		if _, elected := slices.BinarySearchFunc(p.Elections, partition.ID, byID); elected {
			to, moved = partition.Replicas, true
		}
		if moved {
			after.Partitions[i] = Partition{ID: partition.ID, Leader: to[0], ISR: to, Replicas: to}
		}
	}
	return after
}

// Crowded returns the moves that leave a partition in fewer racks than it was in.
func (p Plan) Crowded() (crowded []placement.ID) {
	racks := func(replicas []int32) int {
		names := map[string]bool{}
		for _, b := range p.Brokers {
			if b.Rack != "" && slices.Contains(replicas, b.ID) {
				names[b.Rack] = true
			}
		}
		return len(names)
	}
	for _, m := range p.Moves {
		if racks(m.To) < racks(m.From) {
			crowded = append(crowded, m.ID)
		}
	}
	return crowded
}
