package console

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/klamm-mq/klamm/client/internal/console/manage"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
	"github.com/klamm-mq/klamm/client/internal/console/words"
)

type groupRow struct {
	*watch.Group
	Trend     watch.Trend  `json:"trend"`
	OverLimit bool         `json:"overLimit"`
	Spark     watch.Values `json:"-"`
}

func (r *request) groupRows(groups []*watch.Group) []groupRow {
	rows := []groupRow{}
	for _, g := range groups {
		limit, limited := r.console.options.Alerts.LagLimit(g.ID)
		rows = append(rows,
			groupRow{g, r.watcher.History.Trend(g), limited && g.Lag > limit, r.spark(watch.GroupLag, g.ID)})
	}
	return rows
}

var groupsTable = table[*watch.Group]{
	text: func(g *watch.Group) string { return g.ID + " " + strings.Join(g.Topics, " ") },
	orders: map[string]func(a, b *watch.Group) int{
		"name":    by(func(g *watch.Group) string { return g.ID }),
		"state":   by(func(g *watch.Group) string { return g.State }),
		"members": by(func(g *watch.Group) int { return g.MemberCount }),
		"rate":    by(func(g *watch.Group) float64 { return g.ConsumedPerSecond }),
		"lag":     by(func(g *watch.Group) int64 { return g.Lag }),
	},
}

type groupsPage struct {
	Groups  list[groupRow] `json:"groups"`
	Failure string         `json:"failure,omitempty"` // why groups may be missing
}

func showGroups(r *request) (any, error) {
	shown := groupsTable.page(r.form, r.s.Groups)
	return groupsPage{list[groupRow]{r.groupRows(shown.Items), shown.Pager}, r.s.MissingGroups()}, nil
}

func (r *request) group() (*watch.Group, error) {
	id := r.name("group")
	g, err := find(r, func(s *watch.Snapshot) *watch.Group { return s.Group(id) },
		"the cluster has no group "+id+", or does not show it to the console's user")
	// A program would take "not found" for deleted, and an open page would stop refreshing.
	if reason := cmp.Or(r.s.Unreachable, r.s.MissingGroups()); err != nil && reason != "" {
		return nil, fmt.Errorf("not all groups can be read now (%s), and %s is not among those that can", reason, id)
	}
	return g, err
}

type positionRow struct {
	watch.Position
	MemberID string `json:"member,omitempty"`
}

var positionsTable = table[watch.Position]{
	text: func(p watch.Position) string {
		if p.Member == nil {
			return p.Topic
		}
		return p.Topic + " " + p.Member.ID
	},
	orders: map[string]func(a, b watch.Position) int{
		"topic": by(func(p watch.Position) string { return p.Topic }),
		"lag":   by(func(p watch.Position) int64 { return p.Lag }),
	},
}

type groupPage struct {
	Group      groupRow          `json:"group"`
	Members    []watch.Member    `json:"members"`
	Partitions list[positionRow] `json:"partitions"`
	Charts     []chart           `json:"charts"`
	MaxLag     int64             `json:"-"`
}

func showGroup(r *request) (any, error) {
	g, err := r.group()
	if err != nil {
		return nil, err
	}
	shown := positionsTable.page(r.form, g.Positions)
	p := groupPage{
		Group: r.groupRows([]*watch.Group{g})[0], Partitions: list[positionRow]{[]positionRow{}, shown.Pager},
		Members: append([]watch.Member{}, g.Members[:min(len(g.Members), maxRowsPerPage)]...),
		Charts: []chart{
			r.chart("Lag", "messages", lineOf("Lag", watch.GroupLag, g.ID)),
			r.chart("Messages a second", "rate", lineOf("Consumed", watch.GroupConsumed, g.ID)),
		},
	}
	for _, position := range shown.Items {
		row := positionRow{Position: position}
		if position.Member != nil {
			row.MemberID = position.Member.ID
		}
		p.Partitions.Items, p.MaxLag = append(p.Partitions.Items, row), max(p.MaxLag, position.Lag)
	}
	return p, nil
}

type resetPage struct {
	Group   *watch.Group              `json:"group"`
	Changes list[manage.OffsetChange] `json:"changes"`
	Lag     int64                     `json:"lag"` // that the changed partitions will have
	// Offsets is the field that applies exactly this preview, whatever has been written since.
	Offsets string `json:"offsets"`
	Mistake string `json:"-"`
}

func showReset(r *request) (any, error) {
	g, err := r.group()
	if err != nil {
		return nil, err
	}
	f, p := r.form, resetPage{Group: g}
	if f.text("to") == "" && !wantsJSON(r.http) {
		return p, nil
	}
	f.required("to")
	reset := manage.Reset{
		Topics: g.Topics, Partition: f.partition(),
		To: manage.Target(f.choice("to", "earliest", "latest", "time", "offset", "shift")),
	}
	if topic := f.text("topic"); topic != "" {
		reset.Topics = []string{topic}
	}
	switch reset.To {
	case manage.ToTime:
		reset.Amount = f.timeMs("time")
	case manage.ToOffset:
		reset.Amount = f.requiredNumber("offset", 0, math.MaxInt64)
	case manage.ByShift:
		reset.Amount = f.requiredNumber("shift", -math.MaxInt64, math.MaxInt64)
	}
	if f.err != nil {
		return nil, f.err
	}
	changes, err := r.manager.PlanReset(r.ctx, g.ID, reset)
	if err != nil && !wantsJSON(r.http) {
		p.Mistake = explain(err) // beside the form, which can then be corrected
		return p, nil
	}
	var offsets []string
	for _, c := range changes {
		p.Lag, offsets = p.Lag+c.Lag(), append(offsets, fmt.Sprintf("%s:%d:%d", c.Topic, c.Partition, c.To))
	}
	p.Changes, p.Offsets = table[manage.OffsetChange]{}.page(f, changes), strings.Join(offsets, " ")
	return p, err
}

func resetOffsets(r *request) (outcome, error) {
	id, fields := r.name("group"), strings.Fields(r.form.required("offsets"))
	var offsets kadm.Offsets
	for _, field := range fields {
		o := kadm.Offset{LeaderEpoch: -1}
		_, err := fmt.Sscanf(strings.Replace(field, ":", " ", 1)+"\n", "%s %d:%d\n", &o.Topic, &o.Partition, &o.At)
		if err != nil || o.Partition < 0 || o.At < 0 {
			r.form.mistake("%q is not topic:partition:offset", field)
		}
		offsets.Add(o)
	}
	r.form.confirm(id)
	done := outcome{fmt.Sprintf("Reset %s of group %s.", words.Count(len(fields), "offset"), id), r.link("groups", id)}
	return r.change(done, func() error { return r.manager.CommitOffsets(r.ctx, id, offsets) })
}

func deleteGroup(r *request) (outcome, error) {
	id := r.name("group")
	r.form.confirm(id)
	return r.change(outcome{"Deleted group " + id + ".", r.link("groups")}, func() error {
		return r.manager.DeleteGroup(r.ctx, id)
	})
}
