package e2e

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/otlp"
)

func TestTransactionsEndInEveryWayAndShowInSpansAndMetrics(t *testing.T) {
	port, err := cluster.ReservePorts(1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = port.Close() })
	f := traced(t, combined(), adminKey, port.Addr())
	topic := f.createTopic(1)
	open := func(id string, options ...kgo.Opt) *kgo.Client {
		client := f.client(append(options, kgo.TransactionalID(id))...)
		f.must(client.BeginTransaction())
		f.must(client.ProduceSync(f.ctx, &kgo.Record{Topic: topic, Value: []byte(id)}).FirstErr())
		return client
	}
	f.must(open("aborted").EndTransaction(f.ctx, kgo.TryAbort))
	f.must(open("classic", kgo.MaxVersions(kversion.V3_7_0())).EndTransaction(f.ctx, kgo.TryCommit))
	open("abandoned", kgo.TransactionTimeout(2*time.Second))
	zombie, successor := open("twice"), open("twice")
	if err := zombie.EndTransaction(f.ctx, kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
		t.Errorf("the fenced producer's commit got %v", err)
	}
	metrics := monitoredFixture{f.fixture}
	metrics.awaitSeries(series{`klamm_transactions{state="open"}`: 1, `klamm_transactional_ids`: 4})
	f.must(successor.EndTransaction(f.ctx, kgo.TryCommit))

	var values []string
	for _, record := range f.poll(f.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted())), 2) {
		values = append(values, string(record.Value))
	}
	if !slices.Equal(values, []string{"classic", "twice"}) {
		t.Errorf("read %q", values)
	}
	metrics.awaitSeries(series{
		`klamm_transactions{state="open"}`: 0, `klamm_transactions{state="ending"}`: 0,
		`klamm_transactions_ended_total{outcome="committed"}`: 2,
		`klamm_transactions_ended_total{outcome="aborted"}`:   1,
		`klamm_transactions_ended_total{outcome="timed_out"}`: 1,
		`klamm_transactions_ended_total{outcome="fenced"}`:    1,
	})
	for _, want := range [][3]string{
		{"classic", "committed", "client"}, {"aborted", "aborted", "client"},
		{"abandoned", "aborted", "timeout"}, {"twice", "aborted", "fenced"},
	} {
		f.await("the transaction of "+want[0], func(all otlp.Spans) otlp.Spans {
			return all.Named("transaction").With("klamm.transaction.id", want[0]).
				With("klamm.transaction.outcome", want[1]).With("klamm.cause", want[2])
		})
	}
}
