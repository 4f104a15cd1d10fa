package api

import "github.com/klamm-mq/klamm/shared/rpc"

// features are those of Kafka's that ApiVersions reports. Clients take one that is absent as switched off.
var features = []rpc.Feature{
	// Klamm's metadata has a format of its own, but consoles read the release from this level: 4.4-IV2.
	{Name: "metadata.version", Level: 33},
	{Name: "eligible.leader.replicas.version", Level: 1},
	{Name: "group.version", Level: 1},
	{Name: "transaction.version", Level: 2},
}
