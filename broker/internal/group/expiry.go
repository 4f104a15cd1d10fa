package group

const noExpiry = -1

func (s *State) scheduleExpiry() {
	if s.config.ExpiryInterval > 0 {
		s.schedule(&s.expiry, s.config.ExpiryInterval, func() {
			s.expireOffsets()
			s.scheduleExpiry()
		})
	}
}

// expireOffsets removes the offsets that are past their retention, and the groups that have neither members
// nor offsets.
func (s *State) expireOffsets() {
	s.lingerCount = 0
	for _, g := range s.sortedGroups() {
		if inUse, known := g.topicsInUse(); known {
			s.eraseOffsets(g, func(tp TopicPartition, c commit) bool {
				return !inUse[tp.Topic] && g.staged[tp] == nil && s.isExpired(g, c)
			})
		}
		if g.isEmpty() && !g.hasOffsets() && len(g.pending) == 0 {
			s.eraseGroup(g)
		}
	}
}

// topicsInUse gives the topics whose offsets stay however old they are (KIP-211). They are not known during
// a rebalance, nor for members that are not consumers.
func (g *group) topicsInUse() (topics map[string]bool, known bool) {
	if g.consumers != nil || g.phase == stable && g.protocolType == consumerProtocolType {
		return g.subscribedTopics()
	}
	return nil, g.phase == empty
}

// isExpired counts from the commit, or from when the last member went if that is later.
func (s *State) isExpired(g *group, c commit) bool {
	if c.expiresMs != noExpiry {
		return s.now.UnixMilli() >= c.expiresMs
	}
	sinceMs := c.atMs
	if g.phase == empty && g.stored != nil {
		sinceMs = max(sinceMs, g.stored.CurrentStateTimestamp)
	} else if g.consumers != nil && g.isEmpty() {
		sinceMs = max(sinceMs, g.consumers.changedAt.UnixMilli())
	}
	return sinceMs <= s.now.UnixMilli()-s.config.OffsetsRetention.Milliseconds()
}
