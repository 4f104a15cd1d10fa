// Package decide turns requests and broker events into metadata records.
//
// The package is pure: no I/O, clock, randomness or goroutines. A decision reads an image and returns
// records; only applying them changes anything. Calls that share a Reports must not overlap.
//
// Every decision keeps these true of each partition, after every one of its records:
//
//   - A member of the ISR or ELR holds every committed record, unless it has crashed since it
//     registered. It leaves both before its next registration appears in the image.
//   - The ELR and the last-known members are empty while the ISR is at its minimum, the only time the
//     high watermark moves. Below the minimum, a replica that leaves one of the three sets enters
//     another, unless its disks were replaced.
//   - A leader epoch belongs to one registration of one broker.
//   - A reassignment drops one of those three sets' members only if the ISR that remains meets the minimum.
//     Dropping any replica begins a new leader epoch.
//
// Only an unclean election gives up committed records.
package decide

import (
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

// Settings are the controller's own configuration.
type Settings struct {
	NumPartitions        int32 // num.partitions
	ReplicationFactor    int16 // default.replication.factor
	MinISR               int32 // min.insync.replicas
	UncleanElection      bool  // unclean.leader.election.enable
	DeleteTopics         bool  // delete.topic.enable
	OffsetsReplicas      int16 // offsets.topic.replication.factor; not positive when not set
	TransactionsReplicas int16 // transaction.state.log.replication.factor; likewise
}

// Cluster is everything a decision depends on.
type Cluster struct {
	// Image must include the records of every earlier decision, committed or not.
	Image    *metadata.Image
	Settings Settings
	Reports  *Reports
}

// Decision is what to append to the metadata log. A reply that comes with it holds only once the last
// batch, or with no batches the image decided on, is committed.
type Decision struct {
	// Batches become one log entry each, in order. It is safe for only the first few to commit: Resume
	// finishes the elections from the image alone, and a requester that got no reply asks again.
	Batches [][]metadata.Record

	Elections        []Election
	Moves            []Move
	Reconfigurations []Reconfiguration
}

// Election describes one change of leader, for the log.
type Election struct {
	Topic       string
	Partition   int32
	Previous    int32 // may be metadata.NoLeader
	Leader      int32 // may be metadata.NoLeader
	LeaderEpoch int32
	Cause       Cause
	From        Source // empty when there is no leader
	Waiting     string // when there is no leader, what the partition is waiting for
}

// Cause is the event that led to an election.
type Cause string

// The causes of elections.
const (
	CauseFenced       Cause = "broker fenced"
	CauseUnfenced     Cause = "broker unfenced"
	CauseShutdown     Cause = "broker shutting down"
	CauseRegistered   Cause = "broker registered"
	CauseOffline      Cause = "log directory failed"
	CauseReported     Cause = "log ends reported"
	CausePreferred    Cause = "preferred leader available"
	CauseRequested    Cause = "requested by an operator"
	CauseResumed      Cause = "new quorum leader"
	CauseReassigned   Cause = "replicas reassigned"
	CauseReconfigured Cause = "settings changed"
	CauseUnregistered Cause = "broker unregistered"
)

// Source says on what grounds a leader was chosen.
type Source string

// The sources of leaders, in the order they are tried.
const (
	FromISR      Source = "in-sync replicas"
	FromELR      Source = "eligible leader replicas"
	FromRecovery Source = "longest surviving log"
	FromUnclean  Source = "unclean election" // acknowledged records may be lost
)

// errorMessage is a response's nullable message for err.
func errorMessage(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}

// refuse makes an error whose text is fit to be a response's error message.
var refuse = wire.Refusal
