package compat

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestDumpLogSegmentsReadsMarkersAndAbortedTransactions(t *testing.T) {
	f := start(t, combined())
	f.createTopic("dumped", 1)
	client := f.client(kgo.TransactionalID("dumper"))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		f.must(client.BeginTransaction())
		f.must(client.ProduceSync(f.ctx, &kgo.Record{Topic: "dumped"}).FirstErr())
		f.must(client.EndTransaction(f.ctx, outcome))
	}
	// This one stays open, and can begin only after the abort marker.
	f.must(client.BeginTransaction())
	f.must(client.ProduceSync(f.ctx, &kgo.Record{Topic: "dumped"}).FirstErr())
	f.must(f.Stop(f.ctx))

	dir := filepath.Join(f.Nodes[0].DataDirs[0], "dumped-0")
	output, complaints := f.dump("--deep-iteration",
		slices.Concat(f.files(dir+"/*.log", 1), f.files(dir+"/*.txnindex", 1), f.files(dir+"/*.snapshot", 1))...)
	if slices.ContainsFunc(complaints, func(line string) bool { return !strings.HasPrefix(line, "version: 0 ") }) {
		t.Errorf("DumpLogSegments complains:\n%s", strings.Join(complaints, "\n"))
	}
	f.wantCount(output, `^\| offset: 1 .*endTxnMarker: COMMIT`, 1, 1)
	f.wantCount(output, `^\| offset: 3 .*endTxnMarker: ABORT`, 1, 1)
	f.wantCount(output, `^version: 0 producerId: \d+ firstOffset: 2 lastOffset: 3 lastStableOffset: 4$`, 1, 1)
	f.wantCount(output, `^producerId: .*currentTxnFirstOffset: \S*4\b`, 1, 1)
}
