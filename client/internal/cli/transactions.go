package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/client/internal/transactions"
)

func newTransactionsCommand(target *target) *cobra.Command {
	return newParentCommand("transactions", "List and describe transactions, and find and abort those that hang",
		newTransactionsListCommand(target),
		newTransactionsDescribeCommand(target),
		newAbortCommand(target),
	)
}

func newTransactionsListCommand(target *target) *cobra.Command {
	var hanging bool
	state := choice[[]string]{"any", map[string][]string{
		"any": nil, "empty": {"Empty"}, "ongoing": {transactions.Ongoing},
		"ending":    {"PrepareCommit", "PrepareAbort", "PrepareEpochFence"},
		"committed": {"CompleteCommit"}, "aborted": {"CompleteAbort"},
	}}
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the transactional ids, or the transactions that hang",
		Args:  cobra.NoArgs,
		RunE: target.run(func(ctx context.Context, admin *kadm.Client, out output) error {
			if hanging {
				open, err := transactions.Hanging(ctx, admin)
				if err != nil {
					return fmt.Errorf("look for hanging transactions: %w", err)
				}
				return out.show(open, func(w io.Writer) { printOpen(w, open...) })
			}
			summaries, err := transactions.List(ctx, admin, state.value()...)
			if err != nil {
				if err = fmt.Errorf("list transactions: %w", err); len(summaries) == 0 {
					return err
				}
			}
			return errors.Join(err, out.show(summaries, func(w io.Writer) {
				table := newTable(w, "TRANSACTIONAL-ID\tSTATE\tCOORDINATOR\tPRODUCER")
				for _, t := range summaries {
					table.row(t.ID, t.State, t.Coordinator, t.ProducerID)
				}
				table.Flush()
			}))
		}),
	}
	state.addTo(cmd, "state", "", "only those that are empty, ongoing, ending, committed or aborted")
	cmd.Flags().BoolVar(&hanging, "hanging", false,
		"search every partition for transactions that no coordinator will end")
	cmd.MarkFlagsMutuallyExclusive("state", "hanging")
	return cmd
}

func printOpen(w io.Writer, open ...transactions.Open) {
	table := newTable(w, "TOPIC\tPARTITION\tSTART-OFFSET\tPRODUCER\tEPOCH\tLAST-WRITTEN")
	for _, o := range open {
		table.row(o.Topic, o.Partition.Partition, o.StartOffset, o.ProducerID, o.ProducerEpoch,
			o.LastWritten.Format(time.RFC3339))
	}
	table.Flush()
}

func newTransactionsDescribeCommand(target *target) *cobra.Command {
	var id string
	cmd := &cobra.Command{
		Use:   "describe TRANSACTIONAL-ID",
		Short: "Show a transactional id's producer, and the state and partitions of its transaction",
		RunE: target.run(func(ctx context.Context, admin *kadm.Client, out output) error {
			t, err := findTransaction(ctx, admin, id)
			if err != nil {
				return err
			}
			return out.show(t, func(w io.Writer) { printTransaction(w, t) })
		}),
	}
	acceptName(cmd, "transactional-id", &id)
	return cmd
}

func findTransaction(ctx context.Context, admin *kadm.Client, id string) (t transactions.Transaction, _ error) {
	err := withCoordinator(ctx, func() (err error) {
		t, err = transactions.Describe(ctx, admin, id)
		return err
	})
	if errors.Is(err, kerr.TransactionalIDNotFound) {
		return t, fmt.Errorf("transactional id %q does not exist; 'klamm transactions list' shows those that do", id)
	} else if err != nil {
		return t, fmt.Errorf("look up transactional id %q: %w", id, err)
	}
	return t, nil
}

func printTransaction(w io.Writer, t transactions.Transaction) {
	var started string
	if t.Started != nil {
		started = t.Started.Format(time.RFC3339)
	}
	facts := newTable(w, "")
	facts.row("Transactional id:", t.ID)
	facts.row("State:", t.State)
	facts.row("Coordinator:", t.Coordinator)
	facts.row("Producer:", t.ProducerID)
	facts.row("Epoch:", t.ProducerEpoch)
	facts.row("Time-out:", time.Duration(t.TimeoutMs)*time.Millisecond)
	facts.row("Started:", started)
	var names []string
	for _, p := range t.Partitions {
		names = append(names, p.String())
	}
	facts.row("Partitions:", strings.Join(names, ", "))
	facts.Flush()
}
