package console

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/klamm-mq/klamm/client/internal/console/manage"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
	"github.com/klamm-mq/klamm/client/internal/console/words"
)

type topicRow struct {
	*watch.Topic
	Spark watch.Values `json:"-"`
}

func (r *request) topicRows(topics []*watch.Topic) []topicRow {
	rows := []topicRow{}
	for _, t := range topics {
		rows = append(rows, topicRow{t, r.spark(watch.TopicWritten, t.Name)})
	}
	return rows
}

var topicsTable = table[*watch.Topic]{
	text: func(t *watch.Topic) string { return t.Name },
	orders: map[string]func(a, b *watch.Topic) int{
		"name":       by(func(t *watch.Topic) string { return t.Name }),
		"health":     by((*watch.Topic).Troubled),
		"partitions": by(func(t *watch.Topic) int { return t.PartitionCount }),
		"replicas":   by(func(t *watch.Topic) int { return t.ReplicationFactor }),
		"messages":   by(func(t *watch.Topic) int64 { return t.Messages }),
		"size":       by(func(t *watch.Topic) int64 { return t.SizeBytes }),
		"rate":       by(func(t *watch.Topic) float64 { return t.WrittenPerSecond }),
	},
}

type topicsPage struct {
	Topics list[topicRow] `json:"topics"`
}

func showTopics(r *request) (any, error) {
	topics := r.s.Topics
	if !r.form.flag("internal") {
		topics = slices.DeleteFunc(slices.Clone(topics), func(t *watch.Topic) bool { return t.Internal })
	}
	shown := topicsTable.page(r.form, topics)
	return topicsPage{list[topicRow]{r.topicRows(shown.Items), shown.Pager}}, nil
}

func (r *request) topic() (*watch.Topic, error) {
	name := r.name("topic")
	return find(r, func(s *watch.Snapshot) *watch.Topic { return s.Topic(name) },
		"the cluster has no topic "+name+", or does not show it to the console's user")
}

var partitionsTable = table[watch.Partition]{orders: map[string]func(a, b watch.Partition) int{
	"partition": by(func(p watch.Partition) int32 { return p.Index }),
	"health":    by(func(p watch.Partition) int { return len(p.Replicas) - len(p.ISR) }),
	"messages":  by(watch.Partition.Messages),
	"size":      by(func(p watch.Partition) int64 { return p.SizeBytes }),
}}

type topicPage struct {
	Topic      *watch.Topic          `json:"topic"`
	Partitions list[watch.Partition] `json:"partitions"`
	Groups     []reader              `json:"groups"`
	Charts     []chart               `json:"charts"`
	// Brokers are the columns of the picture: those that hold any of the listed partitions.
	Brokers []*watch.Broker `json:"-"`
}

// reader is a group with its lag in one topic.
type reader struct {
	ID          string `json:"id"`
	State       string `json:"state"`
	MemberCount int    `json:"memberCount"`
	Lag         int64  `json:"lag"`
}

func showTopic(r *request) (any, error) {
	t, err := r.topic()
	if err != nil {
		return nil, err
	}
	p := topicPage{Topic: t, Partitions: partitionsTable.page(r.form, t.Partitions), Charts: []chart{
		r.chart("Messages a second", "rate", lineOf("Written", watch.TopicWritten, t.Name)),
		r.chart("Size", "bytes", lineOf("Size", watch.TopicSize, t.Name)),
	}}
	for _, b := range r.s.Brokers {
		if slices.ContainsFunc(p.Partitions.Items, func(p watch.Partition) bool { return p.Role(b.ID) != "" }) {
			p.Brokers = append(p.Brokers, b)
		}
	}
	for _, g := range r.s.Groups {
		if _, reads := slices.BinarySearch(g.Topics, t.Name); reads {
			p.Groups = append(p.Groups, reader{g.ID, g.State, g.MemberCount, g.LagIn(t.Name)})
		}
	}
	slices.SortStableFunc(p.Groups, by(func(g reader) int64 { return -g.Lag }))
	p.Groups = head(p.Groups)
	return p, nil
}

type topicSettingsPage struct {
	Topic *watch.Topic `json:"topic"`
	settingsTable
}

func showTopicSettings(r *request) (any, error) {
	t, err := r.topic()
	if err != nil {
		return nil, err
	}
	return topicSettingsPage{t, r.settings(r.manager.Topic(t.Name))}, nil
}

func changeTopicSetting(r *request) (outcome, error) {
	name := r.name("topic")
	return r.changeSetting(r.manager.Topic(name), "topic "+name, r.link("topics", name, "settings"))
}

func createTopic(r *request) (outcome, error) {
	name := strings.TrimSpace(r.form.required("name"))
	partitions := r.form.number("partitions", 1, math.MaxInt32, manage.ClusterDefault)
	replicas := r.form.number("replicas", 1, math.MaxInt16, manage.ClusterDefault)
	settings := map[string]*string{}
	r.form.pairs("settings", func(key, value string) { settings[key] = new(strings.TrimSpace(value)) })
	return r.change(outcome{"Created topic " + name + ".", r.link("topics", name)}, func() error {
		return r.manager.CreateTopic(r.ctx, name, int32(partitions), int16(replicas), settings)
	})
}

func deleteTopic(r *request) (outcome, error) {
	name := r.name("topic")
	r.form.confirm(name)
	return r.change(outcome{"Deleted topic " + name + ".", r.link("topics")}, func() error {
		return r.manager.DeleteTopic(r.ctx, name)
	})
}

func emptyTopic(r *request) (outcome, error) {
	name := r.name("topic")
	r.form.confirm(name)
	return r.change(outcome{"Emptied topic " + name + ".", r.link("topics", name)}, func() error {
		return r.manager.EmptyTopic(r.ctx, name)
	})
}

func growTopic(r *request) (outcome, error) {
	name, count := r.name("topic"), r.form.requiredNumber("count", 1, math.MaxInt32)
	r.form.confirm(name)
	done := outcome{fmt.Sprintf("Topic %s now has %s.", name, words.Count(count, "partition")), r.link("topics", name)}
	return r.change(done, func() error { return r.manager.GrowTopic(r.ctx, name, int(count)) })
}
