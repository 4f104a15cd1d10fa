package sim

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/klamm-mq/klamm/broker/internal/control"
	"github.com/klamm-mq/klamm/broker/internal/log"
	"github.com/klamm-mq/klamm/broker/internal/partition"
	"github.com/klamm-mq/klamm/broker/internal/replicas"
	"github.com/klamm-mq/klamm/broker/internal/replication"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/datadir"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/vfs"
)

// The intervals of the server package.
const (
	tickInterval        = 20 * time.Millisecond
	maintenanceInterval = time.Second
	heartbeatInterval   = 250 * time.Millisecond
)

var defaults = sync.OnceValues(func() (*config.Config, error) { return config.FromMap(nil) })

// broker is a broker's machine.
type broker struct {
	*host
	w   *world
	id  int32
	run *brokerRun // the latest
	disk

	applyDelay, syncDelay time.Duration // added by faults
	stalledReports        *link
	abandonsStalled       bool
	dismissed             bool // an operator has asked to unregister it
}

// brokerRun is a broker's process. It stands in for the server package.
type brokerRun struct {
	*process
	b     *broker
	w     *world
	dirs  []*datadir.Dir
	store *log.Store
	set   *replicas.Set
	controlLink

	opened       []*replica
	fetchers     map[*partition.Partition]*fetcher
	coordinators map[int32]*coordinator // by partition of stateTopic
	serving      bool
	successor    bool // of an earlier process
	// degraded is set once a disk operation has been made to fail, which excuses errors in the log.
	degraded bool
}

func (w *world) addBroker(id int32) {
	b := &broker{w: w, id: id, disk: newDisk(w.plan.dirs)}
	b.host = w.addHost(fmt.Sprint("broker-", id), b.boot)
	w.brokers = append(w.brokers, b)
}

func (w *world) broker(id int32) *broker { return w.brokers[id-1] }

func (b *broker) boot() {
	w := b.w
	w.tracef("%s starts", b.name)
	r := &brokerRun{process: b.launch(), b: b, w: w, fetchers: map[*partition.Partition]*fetcher{}}
	r.successor, b.run, b.synced = b.run != nil, r, false
	logger := w.logger(r.process, r.checkLogged)
	switch err := r.openStore(logger); {
	case r.dead:
		return
	case err != nil && !r.degraded:
		w.failf("a server failed: %s cannot start: %v", b.name, err)
	case err != nil:
		b.crash(killed)
		return
	}
	cfg, err := defaults()
	if err != nil {
		w.failf("the default settings: %v", err)
	}
	r.set = replicas.NewSet(replicas.Options{
		NodeID: b.id, MaxLag: w.plan.maxLag, Config: cfg, TopicConfig: w.topicConfig,
		Store: r.store, Host: r, Logger: logger,
	})
	o := control.Options{
		NodeID: b.id, Voters: w.quorum, PreviousEpoch: r.store.CleanShutdownEpoch(),
		HeartbeatInterval: heartbeatInterval, Logger: logger,
	}
	for _, dir := range r.dirs {
		o.Dirs, o.ClusterID = append(o.Dirs, dir.ID), max(o.ClusterID, dir.ClusterID())
	}
	r.controlLink = controlLink{machine: control.NewMachine(o, w.newID()), lanes: map[control.Lane]*lane{}}
	r.settle = func() {
		for _, replica := range r.opened {
			replica.observe()
		}
	}
	w.every(maintenanceInterval, r.process, func() { r.store.Maintain(w.clock()) })
	r.startDeleting(logger)
	if w.plan.hasTransactions() {
		r.coordinators = map[int32]*coordinator{}
		r.startAuditing()
	}
	r.step()
}

func (r *brokerRun) openStore(logger *slog.Logger) (err error) {
	fsys, w := vfs.NewFaulty(r.b.mem, r.beforeDiskOp), r.w
	for _, path := range r.b.paths {
		if dir, err := datadir.Open(fsys, path, r.b.id, w.newID); err == nil {
			r.dirs = append(r.dirs, dir)
		} else if !r.degraded {
			return err
		}
	}
	if len(r.dirs) == 0 {
		return errors.New("every directory has failed")
	}
	r.store, err = log.OpenStore(log.StoreOptions{
		FS: fsys, Dirs: r.dirs, UnopenedDirs: len(r.b.paths) - len(r.dirs),
		MaxOpenFiles: w.plan.maxOpenFiles, Logger: logger, Now: w.clock(),
		OnDirFailure: func(_ [16]byte, lost []log.ID, _ error) {
			w.after(w.upTo(w.plan.syncTime), r.process, func() {
				if r.set.TakeOffline(lost); len(r.store.OnlineDirs()) == 0 {
					r.b.stop(true)
				}
			})
		},
	})
	return err
}

// topicConfig allows smaller segments than any setting does.
func (w *world) topicConfig(cfg *config.Config, overrides map[string]string) config.Topic {
	topic := cfg.Topic(overrides)
	topic.SegmentBytes, topic.IndexIntervalBytes = w.plan.segmentBytes, w.plan.indexIntervalBytes
	return topic
}

// stop is SIGTERM, with or without controlled shutdown.
func (b *broker) stop(handOver bool) {
	if b.process == nil {
		return
	}
	r := b.run
	r.dispatch(func() {
		b.w.tracef("FAULT %s is asked to stop, handing over: %v", b.name, handOver)
		if handOver && r.serving {
			r.machine.Shutdown()
			r.step()
		} else {
			r.close()
		}
	})
}

func (r *brokerRun) close() {
	r.set.Stop()
	err := r.store.Close(r.machine.MarkerEpoch())
	if r.dead {
		return
	}
	if err != nil && !r.degraded {
		r.w.failf("a server failed: %s cannot close its logs: %v", r.b.name, err)
	}
	r.b.crash(killed)
	r.b.synced = !r.degraded
}

// ScheduleTick implements replicas.Host, like the methods below.
func (r *brokerRun) ScheduleTick(p *partition.Partition) {
	r.w.after(tickInterval, r.process, func() { p.Tick(r.w.clock()) })
}

func (r *brokerRun) ScheduleFlush(p *partition.Partition) {
	r.w.after(r.w.upTo(r.w.plan.syncTime+r.b.syncDelay), r.process, func() { p.Flush(r.w.clock()) })
}

func (r *brokerRun) ReportOffline(ids []metadata.PartitionID) {
	r.post(func() { r.machine.ReportOffline(ids) })
}

func (r *brokerRun) ProposeISR(p *partition.Partition, proposal replication.Proposal) {
	w := r.w
	w.tracef("%s proposes %+v for %s", r.b.name, proposal, p)
	request := control.ISRProposal{
		TopicID: p.ID().TopicID, Partition: p.ID().Partition,
		LeaderEpoch: proposal.LeaderEpoch, PartitionEpoch: proposal.PartitionEpoch,
	}
	for _, member := range proposal.ISR {
		request.ISR = append(request.ISR, control.Member(member))
	}
	w.ambushProposal(r.b, p.State(), proposal)
	r.post(func() {
		r.machine.AlterISR(w.clock(), request, func(err error) {
			if err != nil {
				w.tracef("%s: the proposal for %s failed: %v", r.b.name, p, err)
				w.after(0, r.process, func() { p.ProposalFailed(proposal, w.clock()) })
			}
		})
	})
}

func (r *brokerRun) RolesChanged(partitions []*partition.Partition) {
	if r.dead {
		return
	}
	for _, p := range partitions {
		local, state := r.w.historyOf(p).replicaOn(r.b), r.set.Newest().Partition(idOf(p))
		if r.fetchers[p] == nil {
			r.fetchers[p] = &fetcher{r: r, p: p}
			if !slices.Contains(r.opened, local) {
				r.opened = append(r.opened, local)
			}
			local.open(p)
		} else if state == nil || !slices.Contains(state.Replicas, r.b.id) {
			local.drop()
		}
		r.fetchers[p].restart(0)
		if p.ID().Topic == stateTopic {
			r.coordinate(p)
		}
		if p.CheckLeader(partition.AnyEpoch) == nil {
			r.w.ambushLeader(r.b, p.State())
		}
	}
}
