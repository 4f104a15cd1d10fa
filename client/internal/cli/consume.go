package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel"

	"github.com/klamm-mq/klamm/client/internal/refusal"
	"github.com/klamm-mq/klamm/client/internal/spans"
)

// progressInterval is how often progress is shown, and how often --until-end asks how far the other members of
// its group have come.
const progressInterval = time.Second

type consumption struct {
	target *target
	selection
	group               string
	fromBeginning       bool
	fromOffset, tail    number
	fromTime            moment
	untilEnd            bool
	maxMessages         uint64
	columns             columns
	isolation, protocol choice[string]

	write     func(*bufio.Writer, *kgo.Record)
	tracer    spans.Tracer
	positions offsets // where reading starts; with untilEnd, how far it has come
	backlog   backlog
	printed   uint64
}

func newConsumeCommand(target *target) *cobra.Command {
	c := consumption{target: target}
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, one to a line",
		Long: "Print a topic's records, one to a line. By default it prints new records until Ctrl-C.\n" +
			"With --group it resumes where the group left off, and commits what it has printed.",
		Example: "  klamm consume greetings --from-beginning\n" +
			"  klamm consume orders --group billing --until-end --print-key",
		RunE: c.run,
	}
	acceptTopic(cmd, &c.topic, c.check)
	flags := cmd.Flags()
	flags.StringVar(&c.group, "group", "", "consume as a member of this `group`")
	flags.BoolVar(&c.fromBeginning, "from-beginning", false,
		"start at the oldest record, unless the group has an offset")
	flags.Var(&c.partition, "partition", "read only this partition")
	flags.Var(&c.fromOffset, "from-offset", "start at this offset of one partition")
	flags.Var(&c.fromTime, "from-time",
		"start at this time, such as 2026-01-31T09:30:00Z, or this long ago, such as 90m")
	flags.Var(&c.tail, "tail", "start this many offsets before the end of each partition")
	cmd.MarkFlagsMutuallyExclusive("from-beginning", "from-offset", "from-time", "tail")
	flags.BoolVar(&c.untilEnd, "until-end", false, "exit after the records that exist now")
	flags.Uint64Var(&c.maxMessages, "max-messages", 0, "exit after this `count` of records; 0 means no limit")
	c.isolation = namesChoice("read_uncommitted", "read_committed")
	c.isolation.addTo(cmd, "isolation-level", "", "read_committed leaves out aborted and open transactions")
	c.protocol = namesChoice("classic", "consumer")
	c.protocol.addTo(cmd, "group-protocol", "", "how to join the --group: classic, or consumer (KIP-848)")
	c.columns.addFlags(cmd)
	return cmd
}

// pinned reports whether the command line, and no group, chooses the partitions and offsets.
func (c *consumption) pinned() bool {
	return c.partition.given || c.fromOffset.given || c.fromTime.given || c.tail.given
}

func (c *consumption) check() error {
	if c.group != "" && c.pinned() {
		return errors.New("a --group chooses its own partitions and offsets; move it with 'klamm groups reset-offsets'")
	}
	return nil
}

func (c *consumption) run(cmd *cobra.Command, _ []string) error {
	if file := c.target.settings; !c.pinned() {
		if !cmd.Flags().Changed("group") {
			c.group = file.GroupID
		}
		c.fromBeginning = c.fromBeginning || file.OffsetReset == "earliest"
	}
	if err := c.overruleFile(cmd); err != nil {
		return err
	}
	_, stopTracing, err := startTracing(cmd.Context(), cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	defer stopTracing()
	if err := c.target.withAdmin(cmd.Context(), c.measureBacklog); err != nil {
		return err
	}
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	c.write = c.columns.write
	if c.target.json.value() {
		c.write = writeRecordJSON
	}
	return c.read(ctx, cmd)
}

// overruleFile applies the flags that stand for keys of the --command-config.
func (c *consumption) overruleFile(cmd *cobra.Command) error {
	keys := map[string]string{}
	if cmd.Flags().Changed("isolation-level") {
		keys["isolation.level"] = c.isolation.value()
	}
	if cmd.Flags().Changed("group-protocol") {
		if keys["group.protocol"] = c.protocol.value(); c.group == "" {
			return errors.New("--group-protocol needs a --group")
		}
	}
	return c.target.settings.Apply(keys)
}

// read passes records to c.write until it has finished or ctx ends.
func (c *consumption) read(ctx context.Context, cmd *cobra.Command) error {
	if c.finished() {
		return nil
	}
	signal.Ignore(syscall.SIGPIPE) // under `| head`, live long enough to leave the group

	clientCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	refusals := new(refusal.Watch)
	client, err := c.target.client(append(c.clientOptions(), kgo.WithContext(clientCtx), kgo.WithHooks(refusals))...)
	if err != nil {
		return err
	}
	c.tracer = spans.NewTracer(otel.GetTracerProvider(), client)
	reading, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	refusals.Notify(refuse)
	err = c.consume(reading, client, cmd.OutOrStdout(), cmd.ErrOrStderr())
	if refused, ok := errors.AsType[*refusal.Error](context.Cause(reading)); ok {
		err = refused
	}
	if errors.Is(err, syscall.EPIPE) {
		err = nil
	}

	defer time.AfterFunc(time.Duration(c.target.timeout), abandon).Stop()
	defer client.CloseAllowingRebalance()
	if commitErr := client.CommitMarkedOffsets(clientCtx); commitErr != nil {
		err = errors.Join(err, fmt.Errorf("commit for group %q, which will see some records again: %w",
			c.group, commitErr))
	}
	return err
}

func (c *consumption) clientOptions() []kgo.Opt {
	start := kgo.NewOffset().AtEnd()
	if c.fromBeginning {
		start = kgo.NewOffset().AtStart()
	}
	// The last offset of a partition may be a transaction's marker.
	options := append([]kgo.Opt{kgo.KeepControlRecords()}, c.target.settings.Fetch...)
	if c.pinned() {
		at := map[int32]kgo.Offset{}
		for partition, offset := range c.positions {
			at[partition] = kgo.NewOffset().At(offset)
		}
		return append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: at}))
	}
	options = append(options, kgo.ConsumeTopics(c.topic), kgo.ConsumeStartOffset(start))
	if c.group == "" {
		return options
	}
	return append(append(options,
		kgo.ConsumerGroup(c.group),
		// Between them these two share a protocol with the default of every common client.
		kgo.Balancers(kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()),
		kgo.AutoCommitMarks(),
		kgo.BlockRebalanceOnPoll(),
	), c.target.settings.GroupOptions()...)
}

func (c *consumption) finished() bool {
	return c.maxMessages > 0 && c.printed == c.maxMessages || c.untilEnd && len(c.backlog) == 0
}

func (c *consumption) consume(ctx context.Context, client *kgo.Client, stdout, stderr io.Writer) error {
	out := bufio.NewWriter(stdout)
	for !c.finished() && ctx.Err() == nil {
		printed := c.printed
		if err := c.consumeForAWhile(ctx, client, out, stderr); err != nil {
			return fmt.Errorf("consume %q: %w", c.topic, err)
		}
		if c.untilEnd && c.group != "" && !c.finished() {
			// On failure the next round asks again.
			if committed, err := committedOffsets(ctx, kadm.NewClient(client), c.group); err == nil {
				for partition, offset := range committed[c.topic] {
					c.backlog.passCommit(partition, offset)
					c.positions[partition] = max(c.positions[partition], offset)
				}
			}
		}
		if c.untilEnd && c.printed == printed && !c.finished() {
			c.passGaps(ctx)
		}
	}
	return nil
}

func (c *consumption) consumeForAWhile(
	ctx context.Context, client *kgo.Client, out *bufio.Writer, stderr io.Writer,
) error {
	ctx, cancel := context.WithTimeout(ctx, progressInterval)
	defer cancel()
	for !c.finished() && ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		handled := c.print(out, fetches)
		if err := out.Flush(); err != nil {
			return err
		}
		client.MarkCommitRecords(handled...)
		client.AllowRebalance()
		for _, failure := range fetches.Errors() {
			if errors.Is(failure.Err, ctx.Err()) {
				continue
			}
			if !recoversByItself(failure.Err) {
				return failure.Err
			}
			warn(stderr, failure.Err)
		}
	}
	return nil
}

// print writes the records that are wanted and returns those that the group may commit.
func (c *consumption) print(out *bufio.Writer, fetches kgo.Fetches) (handled []*kgo.Record) {
	for record := range fetches.RecordsAll() {
		if c.finished() {
			break
		}
		if c.untilEnd {
			if !c.backlog.take(record.Partition, record.Offset) {
				continue
			}
			c.positions[record.Partition] = record.Offset + 1
		}
		if !record.Attrs.IsControl() {
			_, span := c.tracer.StartProcess(context.Background(), c.group, record)
			c.write(out, record)
			span.End()
			c.printed++
		}
		handled = append(handled, record)
	}
	return handled
}

// recoversByItself tells the errors that the client only reports from those that it cannot get past.
func recoversByItself(err error) bool {
	if _, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		return true
	}
	if _, ok := errors.AsType[*kgo.ErrGroupSession](err); !ok {
		return false
	}
	code, refused := errors.AsType[*kerr.Error](err)
	return !refused || code.Retriable || code == kerr.UnknownMemberID || code == kerr.IllegalGeneration ||
		code == kerr.RebalanceInProgress || code == kerr.FencedMemberEpoch || code == kerr.StaleMemberEpoch
}
