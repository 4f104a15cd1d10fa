package group

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/wire"
)

// Limits on what clients can make one State hold.
const (
	maxGroups          = 20_000
	maxLingeringGroups = 1_000
	maxMembers         = 100_000
	maxPendingMembers  = 10_000
	maxOfferedBytes    = 256 << 20
)

// limited reports a refusal that names a limit, because most replies have room only for its code.
func (s *State) limited(groupID string, err error) error {
	if s.env.Limited != nil {
		s.env.Limited(groupID, err)
	}
	return err
}

// overloaded is a refusal on which clients retry.
func (s *State) overloaded(groupID string, limit int, what string) error {
	return s.limited(groupID, wire.Refusal(kerr.CoordinatorNotAvailable,
		"the group's partition of __consumer_offsets has reached its limit of %d %s", limit, what))
}

// checkLoad says whether the group may exist, with so many more members and bytes of subscriptions.
func (s *State) checkLoad(groupID string, members, offeredBytes int) error {
	switch {
	case len(s.groups) >= maxGroups && s.groups[groupID] == nil:
		return s.overloaded(groupID, maxGroups, "groups")
	case members > 0 && s.memberCount+members > maxMembers:
		return s.overloaded(groupID, maxMembers, "members")
	case offeredBytes > 0 && s.offeredBytes+offeredBytes > maxOfferedBytes:
		return s.overloaded(groupID, maxOfferedBytes, "bytes of subscriptions")
	}
	return nil
}

// checkSeat applies group.consumer.max.size.
func (s *State) checkSeat(groupID string, size int, seated bool) error {
	if limit := s.config.Consumer.MaxSize; size >= limit && !seated {
		return s.limited(groupID, wire.Refusal(kerr.GroupMaxSizeReached,
			"the group is full: group.consumer.max.size is %d", limit))
	}
	return nil
}

// checkProfile says whether a member, or with nil a newcomer, may have this profile.
func (s *State) checkProfile(groupID, memberID string, m *consumerMember, p *profile) error {
	if len(profileValue(p)) > s.roomForValue(groupID, memberID) || s.roomForValue(groupID, p.regex) < 0 {
		return s.limited(groupID, wire.Refusal(errGroupTooLarge,
			"the member's subscription exceeds max.message.bytes of __consumer_offsets"))
	}
	if m == nil {
		return s.checkLoad(groupID, 1, p.sizeBytes())
	}
	return s.checkLoad(groupID, 0, p.sizeBytes()-m.sizeBytes())
}

// roomForValue is how large a record's value may be under a key of these names.
func (s *State) roomForValue(groupID, name string) int {
	const overheadBytes = 200 // a batch's header, a record's framing and the rest of the key, with some to spare
	return s.env.MaxBatchBytes() - overheadBytes - len(groupID) - len(name)
}
