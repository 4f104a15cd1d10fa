package group

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/group/assign"
)

// checkCommitter accepts an epoch that is behind the member's if the member has owned each of the partitions since
// then (KIP-1251). So a commit that crosses a heartbeat's reply does not fail.
func (c *consumerGroup) checkCommitter(commit *Commit) error {
	if commit.Generation < 0 && len(c.members) == 0 || commit.Generation == -1 && commit.isAnonymousTransaction() {
		return nil
	}
	m := c.members[commit.MemberID]
	switch {
	case m == nil:
		return kerr.UnknownMemberID
	case commit.Transaction == nil && !m.isClassic() && !commit.knowsEpochs():
		return kerr.UnsupportedVersion
	case commit.Generation == m.epoch || commit.Generation < m.epoch && m.ownedSince(commit):
		return nil
	case !commit.knowsEpochs():
		return kerr.IllegalGeneration
	}
	return m.wrongEpoch()
}

func (m *consumerMember) ownedSince(commit *Commit) bool {
	for _, position := range commit.Positions {
		p := assign.Partition{Topic: position.TopicID, Index: position.Partition}
		since, owned := m.assigned[p]
		if !owned {
			since, owned = m.revoking[p]
		}
		if !owned || since > commit.Generation {
			return false
		}
	}
	return true
}

func (m *consumerMember) wrongEpoch() error {
	if m.isClassic() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}

// checkReader lets anybody read offsets who does not claim to be a member of a consumer group.
func (g *group) checkReader(q Query) error {
	if g.consumers == nil || q.MemberID == nil && q.MemberEpoch < 0 {
		return nil
	}
	if q.MemberID == nil || g.consumers.members[*q.MemberID] == nil {
		return kerr.UnknownMemberID
	}
	if m := g.consumers.members[*q.MemberID]; m.epoch != q.MemberEpoch {
		return m.wrongEpoch()
	}
	return nil
}

// subscribedTopics does not know them while an expression has yet to be matched.
func (c *consumerGroup) subscribedTopics() (topics map[string]bool, known bool) {
	for _, r := range c.regexes {
		if !r.resolved {
			return nil, false
		}
	}
	topics = map[string]bool{}
	for name := range c.subscribed {
		topics[name] = true
	}
	return topics, true
}
