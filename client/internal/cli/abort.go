package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client/internal/transactions"
)

func newAbortCommand(target *target) *cobra.Command {
	var consent consent
	live, hanging := fencing{target: target}, hangingAbort{}
	cmd := &cobra.Command{
		Use:   "abort [TRANSACTIONAL-ID]",
		Short: "Abort a producer's open transaction, or those that hang in a topic",
		Long: "With a transactional id, fence its producer, which aborts the open transaction in every partition.\n" +
			"With --topic, abort the transactions there that no coordinator will ever end.",
		Example: "  klamm transactions abort billing-1\n  klamm transactions abort --topic orders --partition 3",
		RunE: func(cmd *cobra.Command, args []string) error {
			if live.id != "" {
				return target.runChange(&consent, &live)(cmd, args)
			}
			return target.runChange(&consent, &hanging)(cmd, args)
		},
	}
	checkTopic := narrowByTopic(cmd, &hanging.selection)
	cmd.Flags().Var(&hanging.start, "start-offset",
		"only the transaction that starts at this offset of the --partition")
	consent.addFlags(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			live.id = args[0]
		}
		if hanging.start.given && !hanging.partition.given {
			return errors.New("an offset belongs to one partition; add --topic and --partition")
		}
		return errors.Join(cobra.MaximumNArgs(1)(cmd, args), checkTopic(),
			exactlyOne("a transactional id and --topic", live.id != "", hanging.topic != ""))
	}
	return cmd
}

// fencing aborts a transaction through its coordinator, by taking its id as a new producer would.
type fencing struct {
	target      *target
	id          string
	transaction transactions.Transaction
}

func (f *fencing) plan(ctx context.Context, admin *kadm.Client) (_ bool, err error) {
	f.transaction, err = findTransaction(ctx, admin, f.id)
	return f.transaction.State == transactions.Ongoing, err
}

func (f *fencing) printPlan(w io.Writer) {
	printTransaction(w, f.transaction)
	fmt.Fprintln(w, "\nThe producer will be fenced, and has to start again.")
}

func (f *fencing) apply(ctx context.Context, _ *kadm.Client) error {
	client, err := f.target.client(kgo.WithContext(ctx), kgo.TransactionalID(f.id),
		kgo.TransactionTimeout(time.Duration(f.transaction.TimeoutMs)*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, _, err := client.ProducerID(ctx); err != nil {
		return fmt.Errorf("fence the producer of %q: %w", f.id, err)
	}
	return nil
}

func (f *fencing) outcome() (object, string) {
	open := f.transaction.State == transactions.Ongoing
	result := object{"transactionalId": f.id, "open": open}
	if !open {
		return result, fmt.Sprintf("%s has no open transaction (state: %s).", f.id, f.transaction.State)
	}
	return result, fmt.Sprintf("Fenced the producer of %s; what it had not committed is aborted.", f.id)
}

// hangingAbort writes the markers that a coordinator should have written.
type hangingAbort struct {
	selection
	start number

	hanging []transactions.Open
}

func (h *hangingAbort) search(ctx context.Context, admin *kadm.Client) ([]transactions.Open, error) {
	details, err := h.find(ctx, admin)
	if err != nil {
		return nil, err
	}
	var partitions []transactions.Partition
	for _, p := range details {
		partitions = append(partitions, transactions.Partition{Topic: h.topic, Partition: p.Partition})
	}
	found, err := transactions.Hanging(ctx, admin, partitions...)
	if err != nil {
		return nil, fmt.Errorf("look for hanging transactions: %w", err)
	}
	return slices.DeleteFunc(found, func(o transactions.Open) bool {
		return h.start.given && o.StartOffset != h.start.value
	}), nil
}

func (h *hangingAbort) plan(ctx context.Context, admin *kadm.Client) (_ bool, err error) {
	if h.hanging, err = h.search(ctx, admin); err == nil && len(h.hanging) == 0 && h.start.given {
		err = fmt.Errorf("no hanging transaction starts at offset %d of topic %q partition %d. One that a coordinator "+
			"knows is aborted by its id, which 'klamm transactions list --state ongoing' shows",
			h.start.value, h.topic, h.partition.value)
	}
	return len(h.hanging) > 0, err
}

func (h *hangingAbort) printPlan(w io.Writer) { printOpen(w, h.hanging...) }

func (h *hangingAbort) apply(ctx context.Context, admin *kadm.Client) error {
	// While the question was open, the producer may have come back and begun a transaction that is alive.
	still, err := h.search(ctx, admin)
	if err != nil {
		return err
	}
	for _, o := range h.hanging {
		if !slices.Contains(still, o) {
			return fmt.Errorf("the transaction at offset %d of %s has changed meanwhile; run the command again",
				o.StartOffset, o.Partition)
		}
		if err := transactions.Abort(ctx, admin, o); err != nil {
			return fmt.Errorf("abort the transaction at offset %d of %s: %w", o.StartOffset, o.Partition, err)
		}
	}
	return nil
}

func (h *hangingAbort) outcome() (object, string) {
	result := object{"transactions": h.hanging}
	if len(h.hanging) == 0 {
		return result, "No transaction hangs there."
	}
	return result, fmt.Sprintf("Aborted %s.", counted(len(h.hanging), "transaction"))
}
