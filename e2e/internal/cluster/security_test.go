package cluster_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/cluster/clustertest"
)

func TestNodesReplicateOverEveryProtocol(t *testing.T) {
	for _, tc := range [][2]string{{"SSL", ""}, {"SASL_PLAINTEXT", "PLAIN"}, {"SASL_SSL", "SCRAM-SHA-512"}} {
		t.Run(tc[0], func(t *testing.T) {
			c := clustertest.Start(t, cluster.Options{
				Combined: 3, Listeners: []string{tc[0]}, Settings: map[string]string{"min.insync.replicas": "3"},
				Security: &cluster.Security{
					Protocols: map[string]string{cluster.ControllerListener: tc[0]}, NodeMechanism: tc[1], ACLs: true,
				},
			})
			ctx := clustertest.Context(t)
			client, err := kgo.NewClient(append(c.ClientOptions(cluster.Admin), kgo.SeedBrokers(c.Bootstrap()...))...)
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			if _, err := kadm.NewClient(client).CreateTopic(ctx, 1, 3, nil, "events"); err != nil {
				t.Fatal(err)
			}
			record := &kgo.Record{Topic: "events", Value: make([]byte, 1<<19)}
			if err := client.ProduceSync(ctx, record).FirstErr(); err != nil {
				t.Fatal(err)
			}
		})
	}
}
