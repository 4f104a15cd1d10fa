package watch

import (
	"cmp"
	"slices"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
	"github.com/klamm-mq/klamm/client/internal/doctor"
)

// Snapshot is one look at a cluster. Nothing in it changes once it is published. Offsets, sizes, counts and rates
// that no broker told are ask.Unknown.
type Snapshot struct {
	// Taken is zero until the cluster has answered once.
	Taken time.Time
	// Unreachable says why the latest look failed. The rest is then what the last good one saw.
	Unreachable string
	// Gaps says why a part could not be read.
	Gaps map[Part]string

	ClusterID string
	Quorum    *doctor.Quorum
	Brokers   []*Broker // by id
	Topics    []*Topic  // by name
	Groups    []*Group  // by id
	Moves     []Move    // by partition
	Totals    Totals

	begun    time.Time
	noQuorum bool
}

// Part is a part of a snapshot that can fail by itself.
type Part string

// The parts.
const (
	PartOffsets Part = "offsets"
	PartSizes   Part = "sizes"
	PartGroups  Part = "groups"
	PartQuorum  Part = "quorum"
)

// Totals sums up a cluster.
type Totals struct {
	Brokers     int `json:"brokers"`
	BrokersDown int `json:"brokersDown"`
	Topics      int `json:"topics"` // without the internal ones
	Groups      int `json:"groups"`
	Replicas    int `json:"replicas"`
	Replication
	SizeBytes int64 `json:"sizeBytes"`
	Lag       int64 `json:"lag"`
	// The rates leave out internal topics.
	WrittenPerSecond  float64 `json:"writtenPerSecond"`
	ConsumedPerSecond float64 `json:"consumedPerSecond"`
}

// Replication counts partitions. Each troubled one is counted once, under its worst trouble.
type Replication struct {
	PartitionCount  int `json:"partitionCount"`
	Offline         int `json:"offline"`
	UnderMinISR     int `json:"underMinIsr"`
	UnderReplicated int `json:"underReplicated"`
}

// Troubled counts the partitions that are not fully in sync.
func (r Replication) Troubled() int { return r.Offline + r.UnderMinISR + r.UnderReplicated }

func (r *Replication) count(state State) {
	r.PartitionCount++
	switch state {
	case Offline:
		r.Offline++
	case UnderMinISR:
		r.UnderMinISR++
	case UnderReplicated:
		r.UnderReplicated++
	}
}

// Broker is a broker that is registered, or that a partition lists.
type Broker struct {
	ID        int32    `json:"id"`
	Address   string   `json:"address"`
	Rack      string   `json:"rack"`
	Down      bool     `json:"down"`
	Replicas  int      `json:"replicas"`
	Leaders   int      `json:"leaders"`
	OutOfSync int      `json:"outOfSync"`
	SizeBytes int64    `json:"sizeBytes"`
	LogDirs   []LogDir `json:"logDirs"`
}

// LogDir is a log directory. TotalBytes and FreeBytes are those of its volume.
type LogDir struct {
	Path       string `json:"path"`
	Replicas   int    `json:"replicas"`
	SizeBytes  int64  `json:"sizeBytes"`
	TotalBytes int64  `json:"totalBytes"`
	FreeBytes  int64  `json:"freeBytes"`
	Failure    string `json:"failure,omitempty"`
}

// UsedPercent is how full the volume is, or 0 if that is unknown.
func (d LogDir) UsedPercent() int {
	if d.TotalBytes <= 0 || d.FreeBytes < 0 {
		return 0
	}
	return int(100 * float64(d.TotalBytes-d.FreeBytes) / float64(d.TotalBytes))
}

// Topic is a topic.
type Topic struct {
	Name              string `json:"name"`
	Internal          bool   `json:"internal"`
	ReplicationFactor int    `json:"replicationFactor"`
	Replication
	// Messages counts offsets, so it includes transaction markers and what compaction has removed.
	Messages         int64       `json:"messages"`
	SizeBytes        int64       `json:"sizeBytes"` // of one replica of each partition
	WrittenPerSecond float64     `json:"writtenPerSecond"`
	Partitions       []Partition `json:"-"` // by index

	id [16]byte
}

// State is the health of a partition.
type State string

// The states.
const (
	InSync          State = "in-sync"
	Moving          State = "moving"
	UnderReplicated State = "under-replicated"
	UnderMinISR     State = "under-min-isr"
	Offline         State = "offline"
)

// Partition is a partition.
type Partition struct {
	Index     int32   `json:"partition"`
	Leader    int32   `json:"leader"`
	State     State   `json:"state"`
	Replicas  []int32 `json:"replicas"`
	ISR       []int32 `json:"isr"`
	Start     int64   `json:"start"`
	End       int64   `json:"end"`
	SizeBytes int64   `json:"sizeBytes"`
}

// Messages counts the partition's offsets.
func (p Partition) Messages() int64 {
	if p.Start < 0 || p.End < 0 {
		return ask.Unknown
	}
	return max(p.End-p.Start, 0)
}

// Role says what a broker is to the partition: leader, in-sync, out-of-sync, or nothing.
func (p Partition) Role(broker int32) string {
	switch {
	case broker == p.Leader:
		return "leader"
	case p.Leader >= 0 && slices.Contains(p.ISR, broker):
		return "in-sync"
	case slices.Contains(p.Replicas, broker):
		return "out-of-sync"
	}
	return ""
}

// Move is a reassignment that is under way.
type Move struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Adding    []int32 `json:"adding"`
	Removing  []int32 `json:"removing"`
}

// Group is a group of either protocol.
type Group struct {
	ID          string `json:"id"`
	State       string `json:"state"`
	Protocol    string `json:"protocol"`     // classic or consumer, or another type of group
	Application string `json:"protocolType"` // such as consumer or connect
	Assignor    string `json:"assignor"`
	Coordinator int32  `json:"coordinator"`
	MemberCount int    `json:"memberCount"`
	// Lag is the sum over the partitions whose lag is known. Incomplete says that there are others.
	Lag               int64    `json:"lag"`
	Incomplete        bool     `json:"incomplete"`
	ConsumedPerSecond float64  `json:"consumedPerSecond"`
	Topics            []string `json:"topics"`
	Failure           string   `json:"failure,omitempty"`

	Members   []Member   `json:"-"`
	Positions []Position `json:"-"` // by topic and partition
}

// Member is a member of a group.
type Member struct {
	ID         string             `json:"id"`
	InstanceID string             `json:"instanceId,omitempty"`
	ClientID   string             `json:"clientId"`
	Host       string             `json:"host"`
	Assignment map[string][]int32 `json:"assignment"`
	Lag        int64              `json:"lag"`
}

// Position is where a group stands in a partition that it has committed in or is assigned.
type Position struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Committed int64   `json:"committed"`
	End       int64   `json:"end"`
	Lag       int64   `json:"lag"`
	Member    *Member `json:"-"`
}

func find[T any, K cmp.Ordered](sorted []*T, key K, keyOf func(*T) K) *T {
	i, ok := slices.BinarySearchFunc(sorted, key, func(item *T, key K) int { return cmp.Compare(keyOf(item), key) })
	if !ok {
		return nil
	}
	return sorted[i]
}

// Broker returns a broker, or nil.
func (s *Snapshot) Broker(id int32) *Broker {
	return find(s.Brokers, id, func(b *Broker) int32 { return b.ID })
}

// Topic returns a topic, or nil.
func (s *Snapshot) Topic(name string) *Topic {
	return find(s.Topics, name, func(t *Topic) string { return t.Name })
}

// Group returns a group, or nil.
func (s *Snapshot) Group(id string) *Group {
	return find(s.Groups, id, func(g *Group) string { return g.ID })
}

func (s *Snapshot) partition(topic string, index int32) *Partition {
	if t := s.Topic(topic); t != nil && index >= 0 && int(index) < len(t.Partitions) {
		return &t.Partitions[index]
	}
	return nil
}

// Position returns where the group stands in a partition, or nil.
func (g *Group) Position(topic string, index int32) *Position {
	i, ok := slices.BinarySearchFunc(g.Positions, Position{Topic: topic, Partition: index}, byPartition)
	if !ok {
		return nil
	}
	return &g.Positions[i]
}

func byPartition(a, b Position) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// LagIn returns the group's lag in one topic.
func (g *Group) LagIn(topic string) int64 {
	lag := int64(ask.Unknown)
	i, _ := slices.BinarySearchFunc(g.Positions, Position{Topic: topic}, byPartition)
	for ; i < len(g.Positions) && g.Positions[i].Topic == topic; i++ {
		lag = plus(lag, g.Positions[i].Lag)
	}
	return lag
}
