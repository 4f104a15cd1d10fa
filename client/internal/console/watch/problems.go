package watch

import (
	"fmt"
	"strconv"

	"github.com/klamm-mq/klamm/client/internal/console/words"
	"github.com/klamm-mq/klamm/client/internal/doctor"
)

// fullPercent is how full a volume is when it becomes a problem.
const fullPercent = 90

// Kind names a problem for programs. docs/console.md lists them.
type Kind string

// The kinds that the doctor does not have.
const (
	ClusterUnreachable Kind = "cluster-unreachable"
	BrokerDown         Kind = "broker-down"
	LogDirFailed       Kind = "log-dir-failed"
	DiskFull           Kind = "disk-nearly-full"
	Lagging            Kind = "group-lag"
)

// Problem is something wrong with a cluster. Kind and Subject identify it from one snapshot to the next.
type Problem struct {
	Severity doctor.Severity `json:"severity"`
	Kind     Kind            `json:"kind"`
	Subject  string          `json:"subject,omitempty"` // a broker's or a group's id
	Summary  string          `json:"summary"`
}

// Problems returns what is wrong, errors first.
func (s *Snapshot) Problems() []Problem {
	problems := []Problem{}
	add := func(severity doctor.Severity, kind Kind, subject, format string, args ...any) {
		problems = append(problems, Problem{severity, kind, subject, fmt.Sprintf(format, args...)})
	}
	partitions := func(severity doctor.Severity, kind doctor.Kind, count int, what string) {
		if count > 0 {
			add(severity, Kind(kind), "", "%s %s.", words.Count(count, "partition"), what)
		}
	}
	if s.Unreachable != "" {
		add(doctor.Error, ClusterUnreachable, "", "%s", words.Sentence(s.Unreachable))
		return problems
	}
	partitions(doctor.Error, doctor.Offline, s.Totals.Offline, "cannot be read or written, for lack of a leader")
	partitions(doctor.Error, doctor.UnderMinISR, s.Totals.UnderMinISR,
		"cannot take writes with acks=all, for lack of replicas in sync")
	if s.noQuorum {
		add(doctor.Error, Kind(doctor.NoQuorum), "", "The controllers have no leader, so nothing can fail over.")
	}
	for _, b := range s.Brokers {
		if dir, ok := b.logDir(func(d LogDir) bool { return d.Failure != "" }); ok {
			add(doctor.Error, LogDirFailed, b.subject(), "Broker %d cannot use its log directory %s.", b.ID, dir.Path)
		}
	}
	for _, b := range s.Brokers {
		if b.Down {
			add(doctor.Warning, BrokerDown, b.subject(), "Broker %d is down.", b.ID)
		}
		if dir, ok := b.logDir(func(d LogDir) bool { return d.UsedPercent() >= fullPercent }); ok {
			add(doctor.Warning, DiskFull, b.subject(), "A disk of broker %d is %d%% full.", b.ID, dir.UsedPercent())
		}
	}
	if s.Quorum != nil {
		for _, n := range s.Quorum.Nodes {
			if trouble := n.Trouble(); trouble != "" {
				add(doctor.Warning, Kind(doctor.VoterBehind), strconv.Itoa(int(n.Node)),
					"Controller %d %s.", n.Node, trouble)
			}
		}
	}
	partitions(doctor.Warning, doctor.UnderReplicated, s.Totals.UnderReplicated, "with a replica out of sync")
	return problems
}

// Hides reports whether the snapshot lacks what it would take to see a problem, so that its absence means nothing.
func (s *Snapshot) Hides(p Problem) bool {
	switch p.Kind {
	case ClusterUnreachable:
		return false
	case Lagging:
		g := s.Group(p.Subject)
		if g == nil && s.MissingGroups() != "" || g != nil && g.Incomplete {
			return true
		}
	// A partition is counted only under its worst trouble, and has the lesser ones too.
	case Kind(doctor.UnderReplicated):
		if s.Totals.Offline+s.Totals.UnderMinISR > 0 {
			return true
		}
	case Kind(doctor.UnderMinISR):
		if s.Totals.Offline > 0 {
			return true
		}
	case LogDirFailed, DiskFull:
		for _, b := range s.Brokers {
			if b.subject() == p.Subject && b.SizeBytes < 0 {
				return true
			}
		}
	case Kind(doctor.VoterBehind), Kind(doctor.NoQuorum):
		if s.Quorum == nil {
			return true
		}
	}
	return s.Unreachable != ""
}

// MissingGroups says why a group may exist although the snapshot lacks it, if one may.
func (s *Snapshot) MissingGroups() string {
	offline := s.Totals.Offline
	if offsets := s.Topic("__consumer_offsets"); offsets != nil { // ACLs can hide it
		offline = offsets.Offline
	}
	if s.Gaps[PartGroups] == "" && offline > 0 {
		return "some may have no coordinator while partitions are offline"
	}
	return s.Gaps[PartGroups]
}

func (b *Broker) subject() string { return strconv.Itoa(int(b.ID)) }

func (b *Broker) logDir(match func(LogDir) bool) (LogDir, bool) {
	for _, dir := range b.LogDirs {
		if match(dir) {
			return dir, true
		}
	}
	return LogDir{}, false
}
