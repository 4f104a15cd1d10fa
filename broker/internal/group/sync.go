package group

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// errGroupTooLarge is Kafka's answer when a group's record does not fit in a batch.
var errGroupTooLarge = kerr.UnknownServerError

// Synced is a member's share of a generation.
type Synced struct {
	ProtocolType string
	Protocol     string
	Assignment   []byte
}

// Sync gives a member its assignment, once the leader's sync has brought it.
func (s *State) Sync(req *kmsg.SyncGroupRequest, reply Reply[Synced]) {
	if g := s.groups[req.Group]; g != nil && g.consumers != nil {
		synced, err := s.syncConsumer(g, req)
		answer(s, reply, synced, err)
		return
	}
	g, m, err := s.identify(Identity{req.Group, req.MemberID, req.InstanceID, req.Generation})
	switch {
	case err != nil:
		refuse(s, reply, err)
	case differs(req.ProtocolType, g.protocolType) || differs(req.Protocol, g.protocol):
		refuse(s, reply, kerr.InconsistentGroupProtocol)
	case g.phase == preparing:
		refuse(s, reply, kerr.RebalanceInProgress)
	case g.phase == stable:
		m.owesSync = false
		s.touch(g, m)
		answer(s, reply, g.synced(m), nil)
	default:
		s.dismiss(g, m, kerr.RebalanceInProgress)
		m.owesSync, m.sync = false, reply
		if m == g.leader {
			s.assign(g, req.GroupAssignment)
		}
	}
}

// assign stores the generation and hands it out. A member that the leader left out gets nothing.
func (s *State) assign(g *group, assignments []kmsg.SyncGroupRequestGroupAssignment) {
	for _, a := range assignments {
		if m := g.byID[a.MemberID]; m != nil {
			m.assignment = bytes.Clone(a.MemberAssignment)
		}
	}
	stored := s.store(g, g.record())
	for _, m := range g.members {
		if m.sync == nil {
			continue
		}
		if stored {
			answer(s, m.sync, g.synced(m), nil)
		} else {
			refuse(s, m.sync, errGroupTooLarge)
		}
		m.sync = nil
		s.touch(g, m)
	}
	if !stored {
		s.rebalance(g, Rebalance{
			Cause: "subscriptions and assignments exceed max.message.bytes of __consumer_offsets; raise it",
		})
		return
	}
	g.phase = stable
	s.endRebalance(g, "stable")
}

func (g *group) synced(m *member) Synced {
	return Synced{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.assignment}
}

func differs(claimed *string, actual string) bool { return claimed != nil && *claimed != actual }
