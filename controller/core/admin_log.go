package core

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/klamm-mq/klamm/controller/internal/decide"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// logAdminChanges says what a forwarded request did. The logger names who sent it.
func logAdminChanges(log *slog.Logger, before, after *metadata.Image) {
	delta := metadata.Diff(before, after)
	for _, topic := range delta.Deleted {
		log.Info("deleted a topic", "topic", topic.Name)
	}
	for _, id := range delta.Changed {
		topic, old := after.TopicByID(id.TopicID), before.TopicByID(id.TopicID)
		switch {
		case old == nil && id.Index == 0:
			log.Info("created a topic", "topic", topic.Name, "partitions", topic.NumPartitions(),
				"replicas", len(topic.Partition(0).Replicas))
			warnOfInertKeys(log, topic.Name, topic.Configs)
		case old != nil && id.Index == old.NumPartitions():
			log.Info("added partitions to a topic", "topic", topic.Name, "partitions", topic.NumPartitions())
		}
	}
	for _, name := range []string{metadata.OffsetsTopic, metadata.TransactionsTopic} {
		was, is := before.TopicByName(name), after.TopicByName(name)
		if was != nil && is != nil && was.AutoReplicas && !is.AutoReplicas {
			log.Info("a topic was moved to fewer replicas, and will no longer grow as brokers join", "topic", name)
		}
	}
	for _, id := range delta.Brokers {
		if left := after.ReplicaCount(id); after.Broker(id) == nil && left > 0 {
			log.Warn("unregistered a broker that partitions still list; reassign them, or start a broker with its id",
				"broker", id, "partitions", left)
		} else if after.Broker(id) == nil {
			log.Info("unregistered a broker", "broker", id)
		}
	}
}

func warnOfInertKeys(log *slog.Logger, topic string, settings map[string]string) {
	if keys := config.InertTopicKeys(settings); len(keys) > 0 {
		log.Warn("topic settings are stored but have no effect in this release", "topic", topic, "settings", keys)
	}
}

func logReconfiguration(log *slog.Logger, r decide.Reconfiguration) {
	set := maps.Clone(r.After)
	maps.DeleteFunc(set, func(key, value string) bool {
		old, was := r.Before[key]
		return was && old == value
	})
	var shown []string
	for _, key := range slices.Sorted(maps.Keys(set)) {
		shown = append(shown, key+"="+loggedValue(key, set[key]))
	}
	deleted := slices.DeleteFunc(slices.Sorted(maps.Keys(r.Before)), func(key string) bool {
		_, kept := r.After[key]
		return kept
	})
	switch {
	case r.Topic != "":
		log.Info("changed a topic's settings", "topic", r.Topic, "set", shown, "deleted", deleted)
		warnOfInertKeys(log, r.Topic, set)
	case r.Broker == metadata.AllBrokers:
		log.Info("changed the cluster's default settings", "set", shown, "deleted", deleted)
	default:
		log.Info("changed a broker's settings", "broker", r.Broker, "set", shown, "deleted", deleted)
	}
}

func loggedValue(key, value string) string {
	const maxBytes = 200 // a list of throttled replicas can run to pages
	switch {
	case config.Sensitive(key):
		return "[hidden]"
	case len(value) > maxBytes:
		return value[:maxBytes] + "..."
	}
	return value
}

func logMoves(log *slog.Logger, moves []decide.Move) {
	for _, stage := range []decide.Stage{decide.MoveStarted, decide.MoveCompleted, decide.MoveCancelled} {
		count := 0
		for _, m := range moves {
			if m.Stage != stage {
				continue
			}
			if count++; count <= maxListed {
				log.Info(string(stage)+" a reassignment",
					"topic", m.Topic, "partition", m.Partition, "from", m.From, "to", m.To)
			}
		}
		if count > maxListed {
			log.Info(string(stage)+" more reassignments", "partitions", count-maxListed)
		}
	}
}
