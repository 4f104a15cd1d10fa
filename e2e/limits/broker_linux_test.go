package limits

import (
	"bytes"
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/shared/authn/authntest"
)

var everything = flag.Bool("limits", false, "run the slow tests too, and all of them over TLS as well")

const (
	memoryLimitBytes = 256 << 20
	// patience ends a test that has already failed.
	patience = 5 * time.Minute
	// An honest round trip may take as long as Kafka's clients wait for one reply.
	requestTimeout = 30 * time.Second

	honestTopic = "honest"
	targetTopic = "target"

	openConnections = `klamm_connections{role="broker"}`
)

type pace bool

const slow, quick pace = false, true

// broker is a combined node under test.
type broker struct {
	*cluster.Node
	t         *testing.T
	ctx       context.Context
	tls       *tls.Config // nil for plain text
	adminAddr string
	// The connections that dial has made last until misbehaving ends, like what they do in the background.
	misbehaving context.Context
	reset       func()
	background  sync.WaitGroup
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// survive runs misbehave beside an honest client. When misbehave returns, its connections stay as they are
// while a second honest client connects and works. Then they are reset, and the broker has to let go of them.
func survive(t *testing.T, p pace, maxOpenFiles int, misbehave func(*testing.T, *broker)) {
	if p == slow && !*everything {
		t.Skip("needs -limits")
	}
	run := func(t *testing.T, secured bool) {
		b := start(t, secured, maxOpenFiles)
		honest := b.newHonestClient()
		must(t, honest.roundTrip(b.ctx))
		stop := honest.keepWorking(b.ctx)
		misbehave(t, b)
		newcomer := b.newHonestClient()
		for range 10 {
			must(t, newcomer.roundTrip(b.ctx))
		}
		b.reset()
		b.await("the reset connections are gone", func() bool { return b.metric(openConnections) < 30 })
		must(t, stop())

		peakBytes := b.peakResidentBytes()
		t.Logf("peak resident memory %d MiB; %d honest round trips, the slowest in %v",
			peakBytes>>20, honest.trips, honest.slowest.Round(time.Millisecond))
		if peakBytes > memoryLimitBytes*3/2 && !testing.Short() { // -short comes with the race detector
			t.Error("that is more than 1.5 times the memory limit")
		}
	}
	t.Run("plaintext", func(t *testing.T) { run(t, false) })
	if *everything {
		t.Run("tls", func(t *testing.T) { run(t, true) })
	}
}

func start(t *testing.T, secured bool, maxOpenFiles int) *broker {
	c, err := cluster.New(cluster.Options{
		Combined: 1, Listeners: []string{"CLIENT", "INTERNAL"},
		Settings: map[string]string{
			"log.segment.bytes": "33554432", "log.retention.bytes": "134217728",
			"log.retention.check.interval.ms": "500",
		},
	})
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	b := &broker{Node: c.Nodes[0], t: t, ctx: ctx}
	b.misbehaving, b.reset = context.WithCancel(ctx)
	t.Cleanup(func() {
		cancel()
		b.background.Wait()
		if t.Failed() {
			c.WriteLogs(t.Output(), 30)
		}
		must(t, c.Close())
	})
	admin, err := c.ReservePort()
	must(t, err)
	b.adminAddr, b.Settings["admin.http.listen"] = admin.Addr(), admin.Addr()
	b.Env, b.MaxOpenFiles = []string{"GOMEMLIMIT=" + strconv.Itoa(memoryLimitBytes)}, maxOpenFiles
	if secured {
		b.secure()
	}
	must(t, c.Start(ctx))
	for _, topic := range []string{honestTopic, targetTopic} {
		_, err := kadm.NewClient(b.client()).CreateTopic(ctx, 1, 1, nil, topic)
		must(t, err)
	}
	return b
}

// secure puts the clients' listener on TLS.
func (b *broker) secure() {
	authority, keyStore := authntest.NewAuthority(), filepath.Join(b.Dir, "broker.pem")
	must(b.t, os.WriteFile(keyStore, authority.Issue("broker").KeyStorePEM(), 0o600))
	b.Settings["listener.security.protocol.map"] = "CLIENT:SSL,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
	b.Settings["ssl.keystore.location"] = keyStore
	b.tls = authority.ClientTLS()
	b.tls.ServerName = "127.0.0.1"
}

func (b *broker) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(b.Addr()), kgo.DialTLSConfig(b.tls),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))...)
	must(b.t, err)
	b.t.Cleanup(client.Close)
	return client
}

// dial returns a connection for a client that misbehaves. Over TLS, its first use makes the handshake.
func (b *broker) dial() net.Conn {
	socket, err := new(net.Dialer).DialContext(b.ctx, "tcp", b.Addr())
	must(b.t, err)
	context.AfterFunc(b.misbehaving, func() {
		_ = socket.(*net.TCPConn).SetLinger(0)
		_ = socket.Close()
	})
	if b.tls != nil {
		return tls.Client(socket, b.tls)
	}
	return socket
}

func frame(req kmsg.Request) []byte { return new(kmsg.RequestFormatter).AppendRequest(nil, req, 1) }

func number(t *testing.T, pattern string, text []byte) int {
	found := regexp.MustCompile(pattern).FindSubmatch(text)
	if found == nil {
		return 0
	}
	n, err := strconv.ParseFloat(string(found[1]), 64)
	must(t, err)
	return int(n)
}

func (b *broker) peakResidentBytes() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.PID()))
	must(b.t, err)
	kib := number(b.t, `VmHWM:\s*(\d+) kB`, status)
	if kib == 0 {
		b.t.Fatal("the broker has ended")
	}
	return kib << 10
}

func (b *broker) metric(series string) int {
	resp, err := http.Get("http://" + b.adminAddr + "/metrics")
	must(b.t, err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	must(b.t, err)
	return number(b.t, `(?m)^`+regexp.QuoteMeta(series)+` (\S+)$`, page)
}

func (b *broker) await(what string, holds func() bool) {
	for poll := time.Tick(50 * time.Millisecond); !holds(); <-poll {
		if b.ctx.Err() != nil {
			b.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitRefusal waits until a limit has been named in the log, and checks that it was counted.
func (b *broker) awaitRefusal(limit string) {
	must(b.t, b.Process().WaitOutput(b.ctx, "limit="+limit))
	if b.metric(`klamm_limit_refusals_total{limit="`+limit+`",role="broker"}`) == 0 {
		b.t.Errorf("no refusal is counted for %s", limit)
	}
}

// honestClient writes a record that is large enough to need the broker's budgets, and reads it back.
type honestClient struct {
	*kgo.Client
	trips   int
	slowest time.Duration
}

func (b *broker) newHonestClient() *honestClient {
	return &honestClient{Client: b.client(kgo.ConsumeTopics(honestTopic), kgo.DefaultProduceTopic(honestTopic))}
}

func (h *honestClient) roundTrip(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	began := time.Now()
	sent := kgo.SliceRecord(bytes.Repeat([]byte{byte(h.trips)}, 100_000))
	if err := h.ProduceSync(ctx, sent).FirstErr(); err != nil {
		return fmt.Errorf("an honest produce: %w", err)
	}
	for {
		fetches := h.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("an honest fetch: %w", err)
		}
		for record := range fetches.RecordsAll() {
			if record.Offset == sent.Offset && bytes.Equal(record.Value, sent.Value) {
				h.trips, h.slowest = h.trips+1, max(h.slowest, time.Since(began))
				return nil
			}
		}
	}
}

func (h *honestClient) keepWorking(ctx context.Context) (stop func() error) {
	stopping, result := make(chan struct{}), make(chan error, 1)
	go func() {
		for every := time.Tick(50 * time.Millisecond); ; {
			select {
			case <-stopping:
				result <- nil
				return
			case <-every:
			}
			if err := h.roundTrip(ctx); err != nil {
				result <- err
				return
			}
		}
	}()
	return func() error {
		close(stopping)
		return <-result
	}
}
