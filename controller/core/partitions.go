package core

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/klamm-mq/klamm/controller/internal/decide"
	"github.com/klamm-mq/klamm/controller/internal/liveness"
	"github.com/klamm-mq/klamm/shared/metadata"
)

const (
	returnScanInterval     = time.Second
	growthScanInterval     = time.Second
	leaderlessScanInterval = 5 * time.Second
	leaderlessReminder     = time.Minute
	// maxListed is how many partitions get a log line each before they are summarised.
	maxListed = 10
)

// scan paces a walk over every partition, which an idle cluster never repeats.
type scan struct {
	at    time.Duration
	index uint64 // of the image last walked
}

func (s *scan) due(now, interval time.Duration, image *metadata.Image) bool {
	if now < s.at || s.index == image.Index() {
		return false
	}
	s.at, s.index = now+interval, image.Index()
	return true
}

func (c *Core) returnLeaders() {
	l := c.lead
	if !c.o.ReturnLeaders || !l.returnScan.due(c.clock, returnScanInterval, l.proposed) {
		return
	}
	c.propose(c.cluster().ReturnLeaders(c.steady(&l.returnScan)))
}

func (c *Core) growInternalTopics() {
	if l := c.lead; l.growthScan.due(c.clock, growthScanInterval, l.proposed) {
		c.propose(c.cluster().GrowInternalTopics(c.steady(&l.growthScan)))
	}
}

// steady returns a test of whether a broker has been up for long enough to be given work by a scan.
func (c *Core) steady(s *scan) func(id int32) bool {
	return func(id int32) bool {
		presence, heardAt := c.sessions.Presence(id, c.clock)
		ready := c.clock >= c.probation.EndsAt(id) &&
			presence == liveness.Present && c.clock-heardAt < c.o.SessionTimeout/2
		if !ready && c.lead.proposed.Broker(id).Active() {
			s.index = 0 // it may become ready with no change to the image
		}
		return ready
	}
}

func (c *Core) logElections(elections []decide.Election) {
	leaderless, elected := split(elections, func(e decide.Election) bool { return e.Leader == metadata.NoLeader })
	unclean, clean := split(elected, func(e decide.Election) bool { return e.From == decide.FromUnclean })
	c.elections += int64(len(clean) + len(unclean))
	c.uncleanElections += int64(len(unclean))
	c.logLeaders(slog.LevelInfo, "elected a partition leader", clean)
	c.logLeaders(slog.LevelWarn, "elected a partition leader that may lack acknowledged records", unclean)
	level := slog.LevelWarn
	if len(leaderless) > 0 && leaderless[0].Cause == decide.CauseShutdown {
		level = slog.LevelInfo // every stop of a whole cluster does this; logLeaderless warns if it lasts
	}
	c.logWaitingPartitions(level, groupElections(leaderless, waitingFor))
}

// split copies nothing when all the elections are alike, as a broker's thousands usually are.
func split(elections []decide.Election, test func(decide.Election) bool) (passed, failed []decide.Election) {
	fails := func(e decide.Election) bool { return !test(e) }
	switch {
	case !slices.ContainsFunc(elections, test):
		return nil, elections
	case !slices.ContainsFunc(elections, fails):
		return elections, nil
	}
	return slices.DeleteFunc(slices.Clone(elections), fails), slices.DeleteFunc(slices.Clone(elections), test)
}

func (c *Core) logLeaders(level slog.Level, message string, elections []decide.Election) {
	ctx := context.Background()
	if len(elections) > maxListed {
		for _, g := range groupElections(elections, func(e decide.Election) string { return string(e.Cause) }) {
			c.o.Logger.Log(ctx, level, message, "partitions", g.count, "cause", g.key, "first", g.first)
		}
		return
	}
	for _, e := range elections {
		c.o.Logger.Log(ctx, level, message, "topic", e.Topic, "partition", e.Partition, "leader", e.Leader,
			"previous", e.Previous, "leader_epoch", e.LeaderEpoch, "cause", e.Cause, "from", e.From)
	}
}

// logLeaderless says what the partitions without a leader wait for, when that changes and now and then.
func (c *Core) logLeaderless() {
	l := c.lead
	if l.leaderlessText != "" && c.clock >= l.leaderlessNoticeAt {
		l.leaderlessText, l.leaderlessScan.index = "", 0
	}
	// The first walk waits, because after a restart the brokers are about to return.
	if l.leaderlessScan.at == 0 {
		l.leaderlessScan.at = c.clock + leaderlessScanInterval
	}
	if !l.leaderlessScan.due(c.clock, leaderlessScanInterval, l.proposed) {
		return
	}
	groups := groupElections(slices.Collect(c.cluster().Leaderless()), waitingFor)
	var text strings.Builder
	for _, g := range groups {
		fmt.Fprintln(&text, g)
	}
	if text.String() != l.leaderlessText {
		l.leaderlessText, l.leaderlessNoticeAt = text.String(), c.clock+leaderlessReminder
		c.logWaitingPartitions(slog.LevelWarn, groups)
	}
}

func (c *Core) logWaitingPartitions(level slog.Level, groups []electionGroup) {
	ctx := context.Background()
	for _, g := range groups[:min(len(groups), maxListed)] {
		c.o.Logger.Log(ctx, level, "partitions have no leader",
			"partitions", g.count, "waiting_for", g.key, "first", g.first)
	}
	if len(groups) > maxListed {
		rest := 0
		for _, g := range groups[maxListed:] {
			rest += g.count
		}
		c.o.Logger.Log(ctx, level, "more partitions have no leader", "partitions", rest)
	}
}

func waitingFor(e decide.Election) string { return e.Waiting }

type electionGroup struct {
	key   string
	count int
	first []string // the names of the first few partitions
}

func groupElections(elections []decide.Election, keyOf func(decide.Election) string) []electionGroup {
	var groups []electionGroup
	at := map[string]int{}
	for _, e := range elections {
		key := keyOf(e)
		if _, ok := at[key]; !ok {
			at[key], groups = len(groups), append(groups, electionGroup{key: key})
		}
		g := &groups[at[key]]
		if g.count++; len(g.first) < maxListed {
			g.first = append(g.first, fmt.Sprintf("%s-%d", e.Topic, e.Partition))
		}
	}
	return groups
}
