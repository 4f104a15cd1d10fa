package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client/internal/transactions"
)

func (r *Report) checkTransactions(ctx context.Context, client *kgo.Client) {
	// These questions go to the advertised addresses, so they wait until nothing graver is wrong.
	if slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == Error }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	hanging, err := transactions.Hanging(ctx, kadm.NewClient(client))
	if err != nil && !transactions.Unsupported(err) {
		r.unchecked("for hanging transactions", err)
	}
	if len(hanging) == 0 {
		return
	}
	first := hanging[0]
	f := Finding{Severity: Error, Kind: HangingTransactions,
		Summary: fmt.Sprintf("Transactions that no coordinator will end, which stop read_committed consumers and "+
			"compaction: %d, such as at offset %d of %s.", len(hanging), first.StartOffset, first.Partition),
		Advice: "'klamm transactions list --hanging' shows them, and " +
			"'klamm transactions abort --topic TOPIC' ends them."}
	for _, o := range hanging[:min(len(hanging), namedPartitions)] {
		f.Partitions = append(f.Partitions, o.String())
	}
	r.add(f)
}
