package coordinator

import (
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/broker/internal/group"
	"github.com/klamm-mq/klamm/shared/wire"
)

const (
	// maxRegexSize bounds an expression with its repetitions written out, and so the cost of matching it.
	maxRegexSize = 100_000
	// maxLookups is how many expressions are matched at once. Groups ask again for those that find no room.
	maxLookups = 8
)

// CheckRegex says whether members may subscribe by an expression. It is too slow for an event loop.
func CheckRegex(expression string) error {
	_, err := parseRegex(expression)
	return err
}

// parseRegex reads RE2's syntax, as Kafka does.
func parseRegex(expression string) (*syntax.Regexp, error) {
	if len(expression) > maxRegexSize {
		return nil, wire.Refusal(kerr.InvalidRequest, "the expression is longer than %d bytes", maxRegexSize)
	}
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, wire.Refusal(kerr.InvalidRegularExpression, "%.200s", err.Error())
	}
	if regexSize(parsed) > maxRegexSize {
		return nil, wire.Refusal(kerr.InvalidRegularExpression,
			"with its repetitions written out the expression is longer than %d", maxRegexSize)
	}
	return parsed, nil
}

func regexSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, part := range re.Sub {
		size += regexSize(part)
	}
	return size * max(1, re.Min, re.Max)
}

type lookupKey struct{ group, regex string }

// Resolve answers, on a goroutine, the Lookup that a heartbeat returned. Only visible topics count.
func (c *Coordinator) Resolve(lookup group.Lookup, visible func(topic string) bool) {
	// A group asks again while it has no answer, so one slow expression would otherwise take all the room.
	key := lookupKey{lookup.Group, lookup.Regex}
	if _, underWay := c.matching.LoadOrStore(key, nil); underWay {
		return
	}
	select {
	case c.lookups <- struct{}{}:
	default:
		c.matching.Delete(key)
		return
	}
	go func() {
		defer func() { <-c.lookups }()
		defer c.matching.Delete(key)
		if topics, ok := c.match(lookup.Regex, visible); ok {
			_ = c.do(lookup.Group, func(s *group.State) { s.Resolve(lookup, topics) }) // else it is asked for again
		}
	}()
}

// match returns the sorted names that match as a whole.
func (c *Coordinator) match(expression string, visible func(string) bool) (topics []string, ok bool) {
	parsed, err := parseRegex(expression)
	if err != nil {
		return nil, true // only another program's record can hold it
	}
	// The expression is printed anew, because its own text may end inside a \Q quotation.
	whole, err := regexp.Compile(`^(?:` + parsed.String() + `)$`)
	if err != nil {
		return nil, true
	}
	for topic := range c.options.Image().Topics() {
		if c.closed.Load() {
			return nil, false
		}
		if whole.MatchString(topic.Name) && visible(topic.Name) {
			topics = append(topics, topic.Name)
		}
	}
	slices.Sort(topics)
	return topics, true
}

// stopLookups waits for those under way, and leaves no room for more.
func (c *Coordinator) stopLookups() {
	if !c.closed.Swap(true) {
		for range maxLookups {
			c.lookups <- struct{}{}
		}
	}
}
