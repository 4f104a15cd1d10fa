package group

import (
	"slices"
	"time"
)

// lookupInterval is the least time between two matches of one expression.
const lookupInterval = time.Second

// regex is an expression that members of a group subscribe by. As in Kafka they share its result, which was made
// with the rights of one of them.
type regex struct {
	users    int
	resolved bool
	topics   []string // sorted

	topicsVersion       int64
	askedAt, resolvedAt time.Time
}

// Lookup asks for the topics that match an expression. Matching is too slow for the State itself. A Lookup that
// gets no answer is repeated.
type Lookup struct {
	Group, Regex  string
	topicsVersion int64
}

func (c *consumerGroup) matches(expression string) []string {
	if r := c.regexes[expression]; r != nil {
		return r.topics
	}
	return nil
}

// useRegex counts the users of an expression, and erases its result after the last.
func (s *State) useRegex(g *group, expression string, by int) {
	if expression == "" {
		return
	}
	c := g.consumers
	r := c.regexes[expression]
	if r == nil {
		r = &regex{topicsVersion: unchecked}
		c.regexes[expression] = r
	}
	if r.users += by; r.users == 0 {
		if r.resolved {
			s.write(consumerKey(regexRecord, g.id, expression), nil)
		}
		s.setMatches(c, r, nil)
		delete(c.regexes, expression)
	}
}

func (s *State) setMatches(c *consumerGroup, r *regex, topics []string) {
	s.offeredBytes += namesBytes(topics) - namesBytes(r.topics)
	c.subscribed.add(-1, r.topics...)
	c.subscribed.add(1, topics...)
	r.topics, r.resolved = topics, true
}

// lookup returns nil unless it is time to match the member's expression.
func (s *State) lookup(g *group, m *consumerMember) *Lookup {
	r, version := g.consumers.regexes[m.regex], s.env.TopicsVersion()
	if r == nil || s.isRecent(r.askedAt, lookupInterval) ||
		r.topicsVersion == version && s.isRecent(r.resolvedAt, s.config.Consumer.RegexRefresh) {
		return nil
	}
	r.askedAt = s.now
	return &Lookup{Group: g.id, Regex: m.regex, topicsVersion: version}
}

// Resolve answers a Lookup with the sorted names that match, and keeps the slice.
func (s *State) Resolve(l Lookup, topics []string) {
	c, err := s.consumersOf(l.Group)
	if err != nil {
		return
	}
	r := c.regexes[l.Regex]
	if r == nil || l.topicsVersion < r.topicsVersion {
		return
	}
	r.topicsVersion, r.resolvedAt = l.topicsVersion, s.now
	if r.resolved && slices.Equal(r.topics, topics) {
		return
	}
	if s.checkLoad(l.Group, 0, namesBytes(topics)-namesBytes(r.topics)) != nil {
		r.topicsVersion = unchecked // to try again
		return
	}
	s.setMatches(c, r, topics)
	s.raiseEpoch(s.groups[l.Group], Rebalance{Cause: "the topics that match an expression changed"})
	value := regexValue(topics, l.topicsVersion, s.now.UnixMilli())
	if len(value) > s.roomForValue(l.Group, l.Regex) {
		value = nil // the next coordinator will have to match it before assigning these topics
	}
	s.write(consumerKey(regexRecord, l.Group, l.Regex), value)
}
