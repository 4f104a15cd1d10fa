package console

import (
	"fmt"
	"strconv"

	"github.com/klamm-mq/klamm/client/internal/console/words"
	"github.com/klamm-mq/klamm/client/internal/move"
)

type planPage struct {
	Draining  *int32            `json:"draining"`
	Empty     bool              `json:"empty"`
	Copies    int               `json:"copies"`
	CopyBytes int64             `json:"copyBytes"`
	Elections int               `json:"elections"`
	Crowded   int               `json:"crowded"`  // partitions that will be in fewer racks
	Stranded  int               `json:"stranded"` // partitions that cannot move for lack of a leader
	Brokers   []*plannedLoad    `json:"brokers"`
	Moves     list[plannedMove] `json:"moves"`
}

type plannedLoad struct {
	ID     int32 `json:"id"`
	Down   bool  `json:"down"`
	Before load  `json:"before"`
	After  load  `json:"after"`
}

type load struct {
	Replicas int `json:"replicas"`
	Leaders  int `json:"leaders"`
}

type plannedMove struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	From      []int32 `json:"from"`
	To        []int32 `json:"to"`
	CopyBytes int64   `json:"copyBytes"`
}

// leaving returns the broker to drain, or none for a balance.
func (r *request) leaving() ([]int32, error) {
	if r.name("broker") == "" {
		return nil, nil
	}
	b, err := r.broker()
	if err != nil {
		return nil, err
	}
	return []int32{b.ID}, nil
}

func showPlan(r *request) (any, error) {
	leaving, err := r.leaving()
	if err != nil {
		return nil, err
	}
	plan, err := r.manager.PreviewMoves(r.s, leaving)
	if err != nil {
		return nil, err
	}
	p := planPage{Empty: plan.Empty(), Crowded: len(plan.Crowded()), Stranded: len(plan.Stranded)}
	if len(leaving) > 0 {
		p.Draining = &leaving[0]
	}
	var moves []plannedMove
	for _, m := range plan.Moves {
		p.Copies, p.CopyBytes = p.Copies+len(m.Added()), p.CopyBytes+m.CopyBytes()
		moves = append(moves, plannedMove{m.Topic, m.Index, m.From, m.To, m.CopyBytes()})
	}
	p.Moves = table[plannedMove]{}.page(r.form, moves)
	p.compare(plan.State, plan.Outcome())
	return p, nil
}

func (p *planPage) compare(before, after move.State) {
	loads := map[int32]*plannedLoad{}
	for _, b := range before.Brokers {
		loads[b.ID] = &plannedLoad{ID: b.ID, Down: b.Down}
		p.Brokers = append(p.Brokers, loads[b.ID])
	}
	count := func(partition move.Partition, side func(*plannedLoad) *load) {
		for _, id := range partition.Origin() {
			if holder := loads[id]; holder != nil {
				side(holder).Replicas++
			}
		}
		if leader := loads[partition.Leader]; leader != nil {
			side(leader).Leaders++
		}
	}
	for i, partition := range before.Partitions {
		count(partition, func(l *plannedLoad) *load { return &l.Before })
		count(after.Partitions[i], func(l *plannedLoad) *load { return &l.After })
		if partition.Leader != after.Partitions[i].Leader {
			p.Elections++
		}
	}
}

func startMoves(r *request) (outcome, error) {
	leaving, err := r.leaving()
	if err != nil {
		return outcome{}, err
	}
	done := outcome{"Started to balance the cluster.", r.link("brokers")}
	mebibytes := r.form.number("throttleMiB", 1, 1<<20, 0)
	if len(leaving) > 0 {
		done.Message = fmt.Sprintf("Started to drain broker %d.", leaving[0])
		r.form.confirm(strconv.Itoa(int(leaving[0])))
	}
	return r.change(done, func() error { return r.manager.StartMoves(r.ctx, leaving, mebibytes<<20) })
}

func cancelMoves(r *request) (outcome, error) {
	count, err := r.manager.CancelMoves(r.ctx)
	return outcome{fmt.Sprintf("Cancelled %s.", words.Count(count, "move")), r.link("brokers")}, err
}
