package client

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/klamm-mq/klamm/client/internal/groups"
)

// An Admin manages topics and reports on groups. Its methods may be called from any goroutine.
type Admin struct {
	engine engine
	admin  *kadm.Client
}

// NewAdmin returns an admin client, which connects when it is first used.
func NewAdmin(options ...Option) (*Admin, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	e, err := c.connect(nil)
	if err != nil {
		return nil, err
	}
	return &Admin{e, kadm.NewClient(e.Client)}, nil
}

// A TopicSpec describes a topic to create.
type TopicSpec struct {
	Name string
	// Partitions and ReplicationFactor are the cluster's defaults if zero.
	Partitions        int32
	ReplicationFactor int16
	// Settings are such as retention.ms and cleanup.policy.
	Settings map[string]string
}

// CreateTopic creates a topic. If it exists, the error is kerr.TopicAlreadyExists.
func (a *Admin) CreateTopic(ctx context.Context, spec TopicSpec) error {
	const clusterDefault = -1
	settings := map[string]*string{}
	for key, value := range spec.Settings {
		settings[key] = &value
	}
	partitions, replicas := cmp.Or(spec.Partitions, clusterDefault), cmp.Or(spec.ReplicationFactor, clusterDefault)
	created, err := ask(ctx, a.engine, func(ctx context.Context) (kadm.CreateTopicResponse, error) {
		return a.admin.CreateTopic(ctx, partitions, replicas, settings, spec.Name)
	})
	return adminError("creating topic", spec.Name, created.ErrMessage, err)
}

// DeleteTopic deletes a topic with its records. If there is none, the error is kerr.UnknownTopicOrPartition.
func (a *Admin) DeleteTopic(ctx context.Context, name string) error {
	deleted, err := ask(ctx, a.engine, func(ctx context.Context) (kadm.DeleteTopicResponse, error) {
		return a.admin.DeleteTopic(ctx, name)
	})
	return adminError("deleting topic", name, deleted.ErrMessage, err)
}

func adminError(doing, name, brokerMessage string, err error) error {
	switch {
	case err == nil:
		return nil
	case brokerMessage != "":
		return fmt.Errorf("%s %q: %s: %w", doing, name, brokerMessage, err)
	}
	return fmt.Errorf("%s %q: %w", doing, name, ownError(err))
}

// A Topic describes an existing topic.
type Topic struct {
	Name              string
	Partitions        int32 // numbered from 0
	ReplicationFactor int16
}

// Topics lists the topics by name, without the cluster's internal ones. A change takes a moment to show.
func (a *Admin) Topics(ctx context.Context) ([]Topic, error) {
	details, err := ask(ctx, a.engine, func(ctx context.Context) (kadm.TopicDetails, error) {
		return a.admin.ListTopics(ctx)
	})
	if err != nil {
		return nil, fmt.Errorf("listing topics: %w", ownError(err))
	}
	var topics []Topic
	for _, t := range details.Sorted() {
		if t.Err != nil {
			return nil, adminError("listing topic", t.Topic, "", t.Err)
		}
		topics = append(topics, Topic{t.Topic, int32(len(t.Partitions)), int16(t.Partitions.NumReplicas())})
	}
	return topics, nil
}

// A PartitionLag says how far a group is behind in one partition.
type PartitionLag struct {
	Topic     string
	Partition int32
	Committed int64  // the offset at which the group would resume, or -1 if it has committed none
	End       int64  // the offset of the next record to be written
	Lag       int64  // the offsets up to End, from Committed or from the beginning if that is later
	Member    string // the id of the member that owns the partition, or ""
}

// Lag reports on each partition of the topics that a group consumes or has committed in, by topic and
// partition. For an unknown group the error is kerr.GroupIDNotFound. If only some partitions cannot be
// asked, Lag returns the others together with an error.
func (a *Admin) Lag(ctx context.Context, group string) ([]PartitionLag, error) {
	var partial error
	measured, err := persist(ctx, a.engine, func(ctx context.Context) ([]groups.Lag, error) {
		described, err := groups.Describe(ctx, a.admin, group)
		if err != nil {
			return nil, err
		}
		measured, err := described.Lags(ctx, a.admin)
		if measured != nil {
			partial, err = err, nil
		}
		return measured, err
	})
	var lags []PartitionLag
	for _, p := range measured {
		lags = append(lags,
			PartitionLag{p.Topic, p.Partition, *cmp.Or(p.Committed, new(int64(-1))), p.End, p.Lag, p.Member})
	}
	return lags, adminError("measuring the lag of group", group, "", cmp.Or(err, partial))
}

// Close disconnects, at the latest when ctx ends. Calls that are under way fail with [ErrClosed].
func (a *Admin) Close(ctx context.Context) error {
	a.engine.close(ctx)
	return nil
}

// Franz returns franz-go's admin client, for settings, groups, reassignments and the rest. Do not close it.
func (a *Admin) Franz() *kadm.Client { return a.admin }
