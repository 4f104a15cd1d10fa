// Package alert turns the problems of successive snapshots into alerts, which fire once and clear once, and
// delivers them to a webhook. Its methods may be called from any goroutine.
package alert

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/watch"
	"github.com/klamm-mq/klamm/client/internal/console/words"
	"github.com/klamm-mq/klamm/client/internal/doctor"
)

const keptResolved = 100

// LagRule limits the lag of the groups whose id matches a pattern.
type LagRule struct {
	Groups string `json:"groups"`
	Limit  int64  `json:"limit"`

	pattern *regexp.Regexp
}

// ParseLagRule reads LIMIT or PATTERN=LIMIT. A * in the pattern matches any text.
func ParseLagRule(text string) (LagRule, error) {
	groups, number := "*", text
	if i := strings.LastIndexByte(text, '='); i >= 0 {
		groups, number = text[:i], text[i+1:]
	}
	limit, err := strconv.ParseUint(number, 10, 63)
	if err != nil || groups == "" {
		return LagRule{}, errors.New("expected a number of messages, such as 10000 or 'billing-*=500'")
	}
	pattern, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(groups), `\*`, `.*`) + `$`)
	return LagRule{groups, int64(limit), pattern}, err
}

// Rules says when an alert fires.
type Rules struct {
	// Lag is in order: the first rule that matches a group counts.
	Lag []LagRule
	// After is how long a problem must last before it fires, and how long it must be gone before it clears.
	After time.Duration
}

// LagLimit returns a group's limit, if it has one.
func (r Rules) LagLimit(group string) (limit int64, ok bool) {
	for _, rule := range r.Lag {
		if rule.pattern.MatchString(group) {
			return rule.Limit, true
		}
	}
	return 0, false
}

// Status is a stage in the life of an alert.
type Status string

// The stages. Nobody is told of a pending alert.
const (
	Pending  Status = "pending"
	Firing   Status = "firing"
	Resolved Status = "resolved"
)

// Alert is a problem with its course. It is also the body of a webhook's request.
type Alert struct {
	Status  Status `json:"status"`
	Cluster string `json:"cluster"`
	watch.Problem
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"` // when the problem was first seen to be gone
}

type key struct {
	kind    watch.Kind
	subject string
}

// Tracker follows the alerts of one cluster.
type Tracker struct {
	cluster string
	rules   Rules
	notify  func(Alert)

	mu       sync.Mutex
	open     map[key]*Alert
	resolved []Alert // the newest first
}

// NewTracker returns a Tracker that calls notify, which must not wait, when an alert fires or clears.
func NewTracker(cluster string, rules Rules, notify func(Alert)) *Tracker {
	return &Tracker{cluster: cluster, rules: rules, notify: notify, open: map[key]*Alert{}}
}

// Problems returns what is wrong with a cluster, including the groups that are over their limit.
func (r Rules) Problems(s *watch.Snapshot) []watch.Problem {
	problems := s.Problems()
	for _, g := range s.Groups {
		if limit, ok := r.LagLimit(g.ID); ok && g.Lag > limit && s.Unreachable == "" {
			problems = append(problems, watch.Problem{
				Severity: doctor.Warning, Kind: watch.Lagging, Subject: g.ID,
				Summary: fmt.Sprintf("Group %s is %s behind; its limit is %s.",
					words.Printable(g.ID), words.Count(g.Lag, "message"), words.Number(limit)),
			})
		}
	}
	return problems
}

// Observe takes the next snapshot into account.
func (t *Tracker) Observe(now time.Time, s *watch.Snapshot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	present := map[key]bool{}
	for _, p := range t.rules.Problems(s) {
		k := key{p.Kind, p.Subject}
		present[k] = true
		if t.open[k] == nil {
			t.open[k] = &Alert{Status: Pending, Cluster: t.cluster, Since: now}
		}
		a := t.open[k]
		a.Problem, a.Until = p, time.Time{}
		if a.Status == Pending && now.Sub(a.Since) >= t.rules.After {
			a.Status = Firing
			t.notify(*a)
		}
	}
	for k, a := range t.open {
		if present[k] || s.Hides(a.Problem) {
			continue
		}
		if a.Until.IsZero() {
			a.Until = now
		}
		if a.Status == Pending {
			delete(t.open, k)
		} else if now.Sub(a.Until) >= t.rules.After {
			a.Status = Resolved
			delete(t.open, k)
			t.resolved = append([]Alert{*a}, t.resolved[:min(len(t.resolved), keptResolved-1)]...)
			t.notify(*a)
		}
	}
}

// Alerts returns the open alerts, firing ones first, and then the latest resolved ones.
func (t *Tracker) Alerts() []Alert {
	t.mu.Lock()
	defer t.mu.Unlock()
	alerts := []Alert{}
	for _, a := range t.open {
		alerts = append(alerts, *a)
	}
	slices.SortFunc(alerts, func(a, b Alert) int {
		return cmp.Or(cmp.Compare(a.Status, b.Status), cmp.Compare(a.Severity, b.Severity), b.Since.Compare(a.Since),
			cmp.Compare(a.Summary, b.Summary))
	})
	return append(alerts, t.resolved...)
}

// Firing counts the alerts that are firing.
func (t *Tracker) Firing() (count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.open {
		if a.Status == Firing {
			count++
		}
	}
	return count
}
