package manage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
	"github.com/klamm-mq/klamm/client/internal/console/words"
	"github.com/klamm-mq/klamm/client/internal/move"
	"github.com/klamm-mq/klamm/client/internal/placement"
)

const (
	movesAtOnce  = 10
	movePatience = 30 * time.Second
	// maxRounds ends a job that the cluster keeps outrunning.
	maxRounds = 5
)

// Job is the latest balance or drain that this console started.
type Job struct {
	Draining    []int32   `json:"draining"` // empty for a balance
	Started     time.Time `json:"started"`
	Ended       time.Time `json:"ended,omitzero"`
	Moves       int       `json:"moves"`
	Done        int       `json:"done"`
	UnderWay    int       `json:"underWay"`
	CopiedBytes int64     `json:"copiedBytes"`
	TotalBytes  int64     `json:"totalBytes"`
	Obstacle    string    `json:"obstacle,omitempty"`
	Cancelled   bool      `json:"cancelled,omitempty"`
	Failure     string    `json:"failure,omitempty"`
}

// Running reports whether there is a job and it has not ended.
func (j *Job) Running() bool { return j != nil && j.Ended.IsZero() }

// Job returns nil if none has been started.
func (m *Manager) Job() *Job {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.job == nil {
		return nil
	}
	return new(*m.job)
}

func (m *Manager) update(change func(*Job)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(m.job)
}

// PreviewMoves plans a drain of the leaving brokers, or a balance if there are none, without asking the cluster.
func (m *Manager) PreviewMoves(s *watch.Snapshot, leaving []int32) (move.Plan, error) {
	m.planning.Lock()
	defer m.planning.Unlock()
	plan, err := move.NewPlan(stateOf(s), leaving)
	if err != nil {
		return plan, Mistake(err.Error())
	}
	for i, planned := range plan.Moves {
		plan.Moves[i].SizeBytes = max(s.Topic(planned.Topic).Partitions[planned.Index].SizeBytes, 0)
	}
	return plan, nil
}

func stateOf(s *watch.Snapshot) move.State {
	state := move.State{Partitions: make([]move.Partition, 0, s.Totals.PartitionCount)}
	for _, b := range s.Brokers {
		state.Brokers = append(state.Brokers, placement.Broker{ID: b.ID, Rack: b.Rack, Down: b.Down})
	}
	moving := map[placement.ID]watch.Move{}
	for _, m := range s.Moves {
		moving[placement.ID{Topic: m.Topic, Index: m.Partition}] = m
	}
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			id := placement.ID{Topic: t.Name, Index: p.Index}
			partition := move.Partition{
				ID: id, Internal: t.Internal, Leader: p.Leader, ISR: p.ISR, Replicas: p.Replicas,
			}
			// The move may have begun after the replicas were read.
			if m, ok := moving[id]; ok && len(p.Replicas) > len(m.Removing) && containsAll(p.Replicas, m.Adding) {
				partition.Adding, partition.Removing = m.Adding, m.Removing
				partition.Replicas = slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool {
					return slices.Contains(m.Removing, id)
				})
			}
			state.Partitions = append(state.Partitions, partition)
		}
	}
	return state
}

func containsAll(ids, wanted []int32) bool {
	return !slices.ContainsFunc(wanted, func(id int32) bool { return !slices.Contains(ids, id) })
}

// StartMoves begins a job, which outlasts the request. A throttle of 0 keeps the one that is in place, if any.
func (m *Manager) StartMoves(ctx context.Context, leaving []int32, bytesPerSecond int64) error {
	plan, err := move.NewCluster(m.conn.Client, time.Second).Plan(ctx, leaving)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.job.Running() {
		return Mistake("partitions are already being moved; wait for that, or cancel it")
	}
	ctx, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	m.job = &Job{Draining: append([]int32{}, leaving...), Started: time.Now(), Moves: len(plan.Moves)}
	ended := make(chan struct{})
	m.jobEnd = ended
	go func() {
		defer close(ended)
		err := m.runMoves(ctx, plan, leaving, bytesPerSecond)
		m.watcher.Await(ctx, showTime, nil)
		m.update(func(j *Job) {
			j.Ended, j.UnderWay, j.Obstacle, j.Cancelled = time.Now(), 0, "", err != nil && ctx.Err() != nil
			if err == nil {
				j.Done, j.CopiedBytes = j.Moves, j.TotalBytes
			} else if !j.Cancelled {
				j.Failure = ask.Explain(err)
			}
		})
	}()
	return nil
}

func (m *Manager) runMoves(ctx context.Context, plan move.Plan, leaving []int32, bytesPerSecond int64) error {
	cluster := move.NewCluster(m.conn.Client, movePatience)
	throttle, err := cluster.Throttle(ctx)
	if err != nil {
		return err
	} else if bytesPerSecond > 0 {
		throttle.BytesPerSecond = bytesPerSecond
	}
	// Topics come and go meanwhile, so the work is done only when a new plan is empty.
	for round := 0; !plan.Empty(); round++ {
		if round == maxRounds {
			return errors.New("the cluster keeps changing, and there is still work to do")
		}
		err := cluster.Run(ctx, plan, throttle, movesAtOnce, func(p move.Progress) {
			m.update(func(j *Job) {
				j.Moves, j.Done, j.UnderWay, j.Obstacle = p.Total, p.Done, p.UnderWay, p.Obstacle
				j.CopiedBytes, j.TotalBytes = p.CopiedBytes, p.TotalBytes
			})
		})
		if err == nil {
			plan, err = cluster.Plan(ctx, leaving)
		}
		if err != nil {
			return err
		}
	}
	if len(plan.Cancellable()) == 0 { // Moves that are not this job's may still need their throttle.
		if err := throttle.Clear(ctx); err != nil {
			return err
		}
	}
	if len(plan.Stranded) > 0 {
		return fmt.Errorf("%s cannot move for lack of a leader, such as %s",
			words.Count(len(plan.Stranded), "partition"), plan.Stranded[0])
	}
	return nil
}

// StopJob starts no further move, and waits for the job to end. The moves under way go on.
func (m *Manager) StopJob() {
	m.mu.Lock()
	stop, ended := m.stop, m.jobEnd
	m.mu.Unlock()
	if stop != nil {
		stop()
		<-ended
	}
}

// CancelMoves ends the job, and returns every moving partition to its old replicas, whoever started it.
func (m *Manager) CancelMoves(ctx context.Context) (cancelled int, err error) {
	m.StopJob()
	cluster := move.NewCluster(m.conn.Client, movePatience)
	state, err := cluster.Look(ctx)
	if err != nil {
		return 0, err
	}
	if cancelled, err = cluster.Cancel(ctx, state.Cancellable()); err != nil {
		return cancelled, err
	}
	throttle, err := cluster.Throttle(ctx)
	if err != nil {
		return cancelled, err
	}
	return cancelled, m.shown(ctx, throttle.Clear(ctx), nil)
}
