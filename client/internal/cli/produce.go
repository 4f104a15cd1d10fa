package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client"
)

type production struct {
	sending
	file         string
	key          string
	keySeparator string
	headers      pairs
	partition    int32
}

func newProduceCommand(target *target) *cobra.Command {
	p := production{sending: sending{target: target}}
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Write each line of standard input, or of a file, as a record",
		Example: "  echo hello | klamm produce greetings\n" +
			"  klamm produce orders --file orders.tsv --key-separator $'\\t' --compression zstd",
		RunE: p.run,
	}
	acceptTopic(cmd, &p.topic, p.check)
	flags := cmd.Flags()
	flags.StringVar(&p.file, "file", "", "read this `file` in place of standard input")
	flags.StringVar(&p.key, "key", "", "the key of every record")
	flags.StringVar(&p.keySeparator, "key-separator", "", "split each line into key and value at this `text`")
	flags.Var(&p.headers, "header", "a header of every record; may be repeated")
	flags.Int32Var(&p.partition, "partition", -1, "the partition to write to; -1 chooses by key")
	flags.StringVar(&p.transactionalID, "transactional-id", "",
		"write all lines or none, in one transaction under this `id`")
	p.addFlags(cmd)
	return cmd
}

func (p *production) check() error {
	if p.key != "" && p.keySeparator != "" {
		return errors.New("give --key or --key-separator, not both")
	}
	if p.transactionalID != "" && p.acks.value() != "all" {
		return errors.New("a transaction needs --acks all")
	}
	if p.partition < -1 {
		return fmt.Errorf("--partition %d: partitions count from 0", p.partition)
	}
	return nil
}

func (p *production) run(cmd *cobra.Command, _ []string) error {
	if cmd.Flags().Changed("transactional-id") && p.transactionalID == "" {
		return errors.New("--transactional-id is empty")
	}
	p.transactionalID = cmp.Or(p.transactionalID, p.target.settings.TransactionalID)
	input := cmd.InOrStdin()
	if p.file != "" {
		file, err := os.Open(p.file)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	}
	return p.withProducer(cmd, func(ctx context.Context, producer *client.Producer, limitBytes int) error {
		var outcome tally
		if isTerminal(cmd.ErrOrStderr()) && p.file != "" {
			defer showProgress(cmd.ErrOrStderr(), outcome.progress)()
		}
		var written int
		err := p.inTransaction(ctx, producer.Franz(), func() (err error) {
			written, err = p.produce(ctx, producer, input, limitBytes, &outcome)
			if err != nil && p.transactionalID == "" {
				return fmt.Errorf("%w\nRecords written: %d", err, written)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("produce to %q: %w", p.topic, err)
		}
		return p.target.output(cmd).show(object{"topic": p.topic, "records": written}, func(io.Writer) {})
	})
}

// inTransaction commits what write sends if that succeeds. Without a transactional id it only calls write.
func (p *production) inTransaction(ctx context.Context, client *kgo.Client, write func() error) error {
	if p.transactionalID == "" {
		return write()
	}
	err := p.target.bounded(ctx, func(ctx context.Context) error {
		_, _, err := client.ProducerID(ctx) // BeginTransaction would wait for it without a limit.
		return err
	})
	if err == nil {
		err = client.BeginTransaction()
	}
	if err != nil {
		return fmt.Errorf("begin a transaction as %q: %w", p.transactionalID, err)
	}
	err = write()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Duration(p.target.timeout))
	defer cancel()
	outcome := "No record was committed"
	if err != nil {
		_ = client.EndTransaction(ctx, kgo.TryAbort) // Failing that, the time-out aborts.
	} else if err = client.EndTransaction(ctx, kgo.TryCommit); err == nil {
		return nil
	} else {
		outcome = fmt.Sprintf("The commit was not confirmed; 'klamm transactions describe' shows what became of %q",
			p.transactionalID)
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		outcome += ". The transaction outlasted transaction.timeout.ms"
	} else if errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch) {
		outcome += ". The input outlasted transaction.timeout.ms, or another producer has taken the id"
	}
	return fmt.Errorf("%w\n%s", err, outcome)
}

// produce sends lines until the input ends, a line fails or ctx is cancelled, and then waits for the
// outcome of every line that it sent.
func (p *production) produce(
	ctx context.Context, producer *client.Producer, input io.Reader, limitBytes int, outcome *tally,
) (written int, err error) {
	// Reading a terminal cannot be cancelled, but reading this pipe can.
	pipe, feed := io.Pipe()
	defer pipe.Close()
	go func() {
		_, err := io.Copy(feed, input)
		feed.CloseWithError(err)
	}()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(errInterrupted) })()

	outcome.onFailure = func() { feed.CloseWithError(errInterrupted) }
	lines := bufio.NewReaderSize(pipe, limitBytes)
	sendCtx := context.WithoutCancel(ctx) // an interruption ends the reading, not what was read
	for number := 1; !outcome.failed(); number++ {
		record, err := p.nextRecord(lines)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			outcome.add(number, err)
			break
		}
		if number == 1 && p.transactionalID != "" {
			// No record of a transaction times out by itself, and past this time none can be committed.
			timeout, _ := producer.Franz().OptValue(kgo.TransactionTimeout).(time.Duration)
			var cancel context.CancelFunc
			sendCtx, cancel = context.WithTimeout(sendCtx, timeout)
			defer cancel()
		}
		producer.SendAsync(sendCtx, *record, func(_ client.Record, err error) { outcome.add(number, err) })
	}
	if err := producer.Flush(sendCtx); err != nil {
		return 0, err
	}
	return outcome.result(limitBytes)
}

// nextRecord reads one line. Only "\n" ends a line, so that consuming gives back the same bytes.
func (p *production) nextRecord(lines *bufio.Reader) (*client.Message, error) {
	line, err := lines.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, kerr.MessageTooLarge
	}
	if err != nil && (len(line) == 0 || !errors.Is(err, io.EOF)) {
		return nil, err
	}
	record := &client.Message{Topic: p.topic, Partition: known(p.partition)}
	record.Value = bytes.Clone(bytes.TrimSuffix(line, []byte("\n")))
	if p.key != "" {
		record.Key = []byte(p.key)
	}
	if p.keySeparator != "" {
		var found bool
		if record.Key, record.Value, found = bytes.Cut(record.Value, []byte(p.keySeparator)); !found {
			return nil, fmt.Errorf("the key separator %q is missing", p.keySeparator)
		}
	}
	for _, header := range p.headers {
		record.Headers = append(record.Headers, client.Header{Key: header.key, Value: []byte(header.value)})
	}
	return record, nil
}

// tally collects the outcomes of lines, which arrive out of order and on the client's goroutines.
type tally struct {
	onFailure func()

	mu         sync.Mutex
	written    int
	failedLine int // the lowest
	err        error
}

func (t *tally) add(line int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.written++
	} else if t.err == nil || line < t.failedLine {
		t.failedLine, t.err = line, err
		t.onFailure()
	}
}

func (t *tally) progress() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return counted(t.written, "record") + " written"
}

func (t *tally) failed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err != nil
}

func (t *tally) result(limitBytes int) (written int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.err == nil:
		return t.written, nil
	case errors.Is(t.err, kerr.MessageTooLarge):
		return t.written, fmt.Errorf("line %d does not fit in a batch of %d bytes; shorten it or raise the "+
			"topic's max.message.bytes (%s)", t.failedLine, limitBytes, kerr.MessageTooLarge.Message)
	case errors.Is(t.err, kerr.UnknownTopicOrPartition):
		return t.written, fmt.Errorf("line %d: the topic does not exist; create it with 'klamm topics create'",
			t.failedLine)
	case errors.Is(t.err, kerr.ClusterAuthorizationFailed): // That is how a producer id is refused.
		return t.written, fmt.Errorf("line %d: this user may write to no topic; 'klamm acls add --producer' allows "+
			"it (%s)", t.failedLine, kerr.ClusterAuthorizationFailed.Message)
	case errors.Is(t.err, kgo.ErrRecordTimeout):
		return t.written, fmt.Errorf("line %d: %w; 'klamm topics describe' shows whether its partition has a "+
			"leader and enough replicas in sync", t.failedLine, t.err)
	default:
		return t.written, fmt.Errorf("line %d: %w", t.failedLine, t.err)
	}
}
