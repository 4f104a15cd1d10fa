package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/batch"
)

// Description is a group as operators see it. Its protocol and its members' metadata are shown only while
// it is stable.
type Description struct {
	State        string
	ProtocolType string
	Protocol     string
	Members      []kmsg.DescribeGroupsResponseGroupMember
}

// Describe describes one group.
func (s *State) Describe(groupID string, reply Reply[Description]) {
	g := s.groups[groupID]
	if g == nil {
		refuse(s, reply, kerr.GroupIDNotFound)
		return
	}
	d := Description{State: string(g.phase), ProtocolType: g.protocolType}
	for _, m := range g.members {
		described := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.id, InstanceID: m.instanceID, ClientID: m.client.ID, ClientHost: m.client.Host,
			MemberAssignment: m.assignment,
		}
		if g.phase == stable {
			d.Protocol = g.protocol
			described.ProtocolMetadata = m.metadata(g.protocol)
		}
		d.Members = append(d.Members, described)
	}
	answer(s, reply, d, nil)
}

// List gives every group, by id.
func (s *State) List(reply Reply[[]kmsg.ListGroupsResponseGroup]) {
	var listed []kmsg.ListGroupsResponseGroup
	for _, g := range s.sortedGroups() {
		listed = append(listed, kmsg.ListGroupsResponseGroup{
			Group: g.id, ProtocolType: g.protocolType, GroupState: string(g.phase), GroupType: "classic",
		})
	}
	answer(s, reply, listed, nil)
}

// Delete removes an empty group and its offsets.
func (s *State) Delete(groupID string, reply Reply[struct{}]) {
	g := s.groups[groupID]
	if g == nil {
		refuse(s, reply, kerr.GroupIDNotFound)
		return
	}
	if g.phase != empty {
		refuse(s, reply, kerr.NonEmptyGroup)
		return
	}
	var records batch.Builder
	s.eraseGroup(&records, g)
	s.emit(&records)
	answer(s, reply, struct{}{}, nil)
}

// eraseGroup removes an empty group.
func (s *State) eraseGroup(records *batch.Builder, g *group) {
	s.eraseOffsets(records, g, func(TopicPartition, commit) bool { return true })
	if g.logged {
		s.appendTombstone(records, groupKey(g.id))
	}
	for _, id := range slices.Sorted(maps.Keys(g.pending)) {
		s.dropPending(g, id)
	}
	delete(s.groups, g.id)
}
