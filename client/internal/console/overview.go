package console

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/alert"
	"github.com/klamm-mq/klamm/client/internal/console/view"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
	"github.com/klamm-mq/klamm/client/internal/doctor"
)

const (
	// chartedBrokers is as many lines as one can tell apart.
	chartedBrokers = 6
	shortList      = 5
)

func judge(s *watch.Snapshot, problems []watch.Problem) view.Health {
	switch {
	case s.Unreachable != "":
		return view.Unreachable
	case s.Taken.IsZero():
		return view.Connecting
	case len(problems) == 0:
		return view.Healthy
	case problems[0].Severity == doctor.Error:
		return view.Failing
	}
	return view.Degraded
}

func (c *Console) describeClusters() (clusters []view.Cluster) {
	for _, cluster := range c.clusters {
		s := cluster.watcher.Latest()
		clusters = append(clusters, view.Cluster{
			Name: cluster.name, Location: view.Link(cluster.base), Health: judge(s, c.options.Alerts.Problems(s)),
		})
	}
	return clusters
}

type overviewPage struct {
	Health    view.Health           `json:"health"`
	Problems  []watch.Problem       `json:"problems"`
	Gaps      map[watch.Part]string `json:"gaps,omitempty"`
	Taken     time.Time             `json:"taken,omitzero"`
	ClusterID string                `json:"clusterId"`
	Bootstrap []string              `json:"bootstrap"`
	Totals    watch.Totals          `json:"totals"`
	Brokers   []*watch.Broker       `json:"brokers"`
	Quorum    *doctor.Quorum        `json:"quorum"`
	Doctor    *watch.Examination    `json:"doctor"`
	Busiest   []topicRow            `json:"busiestTopics"`
	Behind    []groupRow            `json:"groupsBehind"`
	Charts    []chart               `json:"charts"`
}

func showOverview(r *request) (any, error) {
	s := r.s
	problems := r.console.options.Alerts.Problems(s)
	p := overviewPage{
		Health: judge(s, problems), Problems: problems, Gaps: s.Gaps, Taken: s.Taken, ClusterID: s.ClusterID,
		Bootstrap: r.bootstrap, Totals: s.Totals, Brokers: head(s.Brokers), Quorum: s.Quorum,
		Doctor: r.watcher.Examination(),
		Busiest: r.topicRows(top(s.Topics, shortList, func(t *watch.Topic) float64 {
			if t.Internal {
				return 0
			}
			return t.WrittenPerSecond
		})),
		Behind: r.groupRows(top(s.Groups, shortList, func(g *watch.Group) int64 { return g.Lag })),
	}
	largest := s.Brokers
	if len(largest) > chartedBrokers {
		largest = top(largest, chartedBrokers, func(b *watch.Broker) int64 { return b.SizeBytes })
	}
	var disks []line
	for _, b := range largest {
		disks = append(disks, diskLine(b))
	}
	p.Charts = []chart{
		r.chart("Messages a second", "rate",
			lineOf("Written", watch.Written, ""), lineOf("Consumed", watch.Consumed, "")),
		r.chart("Disk use", "bytes", disks...),
		r.chart("Lag of all groups", "messages", lineOf("Lag", watch.TotalLag, "")),
	}
	return p, nil
}

func diskLine(b *watch.Broker) line {
	id := strconv.Itoa(int(b.ID))
	return lineOf("Broker "+id, watch.BrokerSize, id)
}

// top returns the items with the greatest amounts above zero.
func top[T any, N int64 | float64](items []T, count int, amount func(T) N) []T {
	items = slices.DeleteFunc(slices.Clone(items), func(item T) bool { return amount(item) <= 0 })
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(amount(b), amount(a)) })
	return items[:min(len(items), count)]
}

type alertsPage struct {
	Alerts         list[alert.Alert] `json:"alerts"`
	LagRules       []alert.LagRule   `json:"lagRules"`
	AfterMs        int64             `json:"afterMs"`
	Webhook        bool              `json:"webhook"`
	WebhookFailure string            `json:"webhookFailure,omitempty"`
}

func showAlerts(r *request) (any, error) {
	rules, webhook := r.console.options.Alerts, r.console.webhook
	p := alertsPage{
		Alerts: table[alert.Alert]{}.page(r.form, r.alerts.Alerts()), LagRules: append([]alert.LagRule{}, rules.Lag...),
		AfterMs: rules.After.Milliseconds(), Webhook: webhook != nil,
	}
	if webhook != nil {
		p.WebhookFailure = webhook.Failure()
	}
	return p, nil
}
