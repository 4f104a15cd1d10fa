package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const namedPartitions = 10

func (r *Report) checkReplication(ctx context.Context, broker kmsg.Requestor) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker)
	if err != nil {
		r.unchecked("the partitions", err)
		return
	}
	topics := slices.DeleteFunc(metadata.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic == nil })
	minimums, err := MinimumsInSync(ctx, broker, topics)
	if err != nil {
		r.unchecked("min.insync.replicas", err)
	}
	troubled, missing := map[Kind][]string{}, map[int32]int{}
	for _, topic := range topics {
		r.Partitions += len(topic.Partitions)
		for _, p := range topic.Partitions {
			for _, id := range p.Replicas {
				missing[id]++
			}
			if kind := judge(p, minimums[*topic.Topic]); kind != "" {
				troubled[kind] = append(troubled[kind], fmt.Sprintf("%s-%d", *topic.Topic, p.Partition))
			}
		}
	}
	for _, b := range metadata.Brokers {
		delete(missing, b.NodeID)
	}
	for _, id := range slices.Sorted(maps.Keys(missing)) {
		r.add(Finding{Severity: Warning, Kind: BrokerMissing, Node: &id,
			Summary: fmt.Sprintf("Broker %d is down or lacks this listener (replicas on it: %d).", id, missing[id]),
			Advice: fmt.Sprintf("Start it, or check its advertised.listeners. If it is gone for good, "+
				"run 'klamm cluster drain %d'.", id)})
	}
	for _, f := range []Finding{
		{Severity: Error, Kind: Offline, Summary: "Partitions without a leader that clients can reach",
			Advice: "Start the brokers that hold them. 'klamm cluster elect-leaders --unclean' goes on without " +
				"those, and may lose records."},
		{Severity: Error, Kind: UnderMinISR, Summary: "Partitions below min.insync.replicas, which refuse acks=all",
			Advice: "Start the brokers that are down, and check the inter-broker listener's addresses."},
		{Severity: Warning, Kind: UnderReplicated, Summary: "Partitions with a replica out of sync",
			Advice: "This is normal during a move or after a restart. 'klamm topics describe' names the replicas."},
	} {
		if names := troubled[f.Kind]; len(names) > 0 {
			slices.Sort(names)
			f.Partitions = names[:min(len(names), namedPartitions)]
			f.Summary += fmt.Sprintf(": %d, such as %s.", len(names), strings.Join(f.Partitions, ", "))
			r.add(f)
		}
	}
}

func judge(p kmsg.MetadataResponseTopicPartition, minimum int) Kind {
	switch {
	case p.Leader < 0:
		return Offline
	case len(p.ISR) < min(minimum, len(p.Replicas)):
		return UnderMinISR
	case len(p.ISR) < len(p.Replicas):
		return UnderReplicated
	}
	return ""
}

// MinimumsInSync returns min.insync.replicas of the topics that lack a replica.
func MinimumsInSync(
	ctx context.Context, broker kmsg.Requestor, topics []kmsg.MetadataResponseTopic,
) (map[string]int, error) {
	const key = "min.insync.replicas"
	request, minimums := kmsg.NewPtrDescribeConfigsRequest(), map[string]int{}
	for _, topic := range topics {
		if slices.ContainsFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool {
			return len(p.ISR) < len(p.Replicas)
		}) {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: *topic.Topic, ConfigNames: []string{key},
			})
		}
	}
	if len(request.Resources) == 0 {
		return minimums, nil
	}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	}
	for _, resource := range response.Resources {
		if resource.ErrorCode != 0 {
			err = fmt.Errorf("topic %s: %w", resource.ResourceName, kerr.ErrorForCode(resource.ErrorCode))
		}
		minimums[resource.ResourceName], _ = strconv.Atoi(configValues(resource)[key])
	}
	return minimums, err
}
