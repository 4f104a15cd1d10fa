package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

// Description is a group as operators see it. Its protocol and its members' metadata are shown only while
// it is stable.
type Description struct {
	State        string
	ProtocolType string
	Protocol     string
	Members      []kmsg.DescribeGroupsResponseGroupMember
}

func notFound(groupID string) error {
	return wire.Refusal(kerr.GroupIDNotFound, "Group %s not found.", groupID)
}

func notOfType(groupID, groupType string) error {
	return wire.Refusal(kerr.GroupIDNotFound, "Group %s is not a %s group.", groupID, groupType)
}

// Describe describes one classic group.
func (s *State) Describe(groupID string, reply Reply[Description]) {
	g := s.groups[groupID]
	if g == nil {
		refuse(s, reply, notFound(groupID))
		return
	}
	if g.consumers != nil {
		refuse(s, reply, notOfType(groupID, "classic"))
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
		entry := kmsg.ListGroupsResponseGroup{
			Group: g.id, ProtocolType: g.protocolType, GroupState: string(g.phase), GroupType: "classic",
		}
		if g.consumers != nil {
			entry.ProtocolType, entry.GroupType = consumerProtocolType, "consumer"
			entry.GroupState = g.consumers.state()
		}
		listed = append(listed, entry)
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
	if !g.isEmpty() {
		refuse(s, reply, kerr.NonEmptyGroup)
		return
	}
	s.eraseGroup(g)
	answer(s, reply, struct{}{}, nil)
}

// eraseGroup removes an empty group.
func (s *State) eraseGroup(g *group) {
	s.eraseOffsets(g, func(TopicPartition, commit) bool { return true })
	if g.consumers != nil {
		s.eraseEpochs(g.id)
	}
	if g.logged { // under either protocol, this is what makes a replay forget a group that had offsets
		s.write(groupKey(g.id), nil)
	}
	for _, id := range slices.Sorted(maps.Keys(g.pending)) {
		s.dropPending(g, id)
	}
	delete(s.groups, g.id)
}
