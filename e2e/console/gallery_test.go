package console

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/webconsole"
)

var screenshots = flag.String("screenshots", "", "save a picture of every page in this `folder`")

// TestEveryPageFitsWideAndNarrowScreens visits each page of an empty, a busy, a damaged and a dead cluster.
func TestEveryPageFitsWideAndNarrowScreens(t *testing.T) {
	options := single()
	options.Combined, options.Controllers, options.Brokers, options.Racks = 0, 3, 4, []string{"north", "south"}
	options.Settings["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	options.Settings["super.users"] = "User:ANONYMOUS"
	options.Settings["offsets.topic.num.partitions"] = "4"
	options.Settings["transaction.state.log.num.partitions"] = "4"
	f := start(t, options, "--refresh", "1s", "--jaeger-url", "http://jaeger.invalid",
		"--alert-lag", "search-*=2000", "--alert-after", "1s")
	f.open("/")
	f.until(`document.querySelector(".stats dd").innerText === "4"`)
	f.visit("empty", "/", "/alerts", "/topics", "/groups", "/transactions", "/acls", "/users", "/quotas", "/nowhere")
	f.createTopic("audit-log", 1)
	f.visit("empty", "/topics/audit-log", "/topics/audit-log/messages")

	stop := f.openShop()
	f.open("/groups/search-indexer")
	f.sees("#outlook", "Growing")
	f.visit("full", webconsole.Pages("orders", "billing", 3)[1:]...)
	f.visit("full", "/topics/odd-values/messages", "/topics/odd-values/messages/0/0", "/topics/odd-values/messages/0/1")
	f.open("/topics/orders/messages?value=EUR")
	f.click(rows + ":nth-child(2) [data-expand]")
	f.sees(".detail pre")
	f.picture("full-search")
	for _, dialog := range []string{"produce", "delete"} {
		f.open("/topics/orders")
		f.click("[data-open=" + dialog + "]")
		f.picture("dialog-" + dialog)
	}
	f.visit("full", "/groups/search-indexer", "/")
	stop()

	f.produce("audit-log", f.noise(6<<20)...)
	f.open("/topics/audit-log")
	holder := run(f.browser, chromedp.Evaluate[string](`document.querySelector("th.slot a").pathname`))
	f.open(holder + "/drain")
	f.submit("start", "Started", "throttleMiB", "1", "confirm", strings.TrimPrefix(holder, "/brokers/"))
	f.sees("#job", "running", "MiB copied")
	f.picture("moving-brokers")

	f.must(f.cluster.Nodes[6].Kill())
	f.open("/")
	f.sees("#doctor", "Broker 6")
	f.visit("damaged", "/", "/alerts", "/brokers/6", "/topics", "/topics/orders")
	f.must(f.cluster.Kill())
	f.sees("aside", "unreachable")
	f.visit("dead", "/", "/topics", "/topics/orders/messages")
}

var notInFileName = regexp.MustCompile(`[^a-z0-9]+`)

func (f *fixture) visit(state string, paths ...string) {
	f.t.Helper()
	for _, path := range paths {
		f.open(path)
		f.picture(strings.TrimSuffix(notInFileName.ReplaceAllString(state+path, "-"), "-"))
	}
}

// picture checks that the page does not scroll sideways, and saves it if asked to.
func (f *fixture) picture(name string) {
	f.t.Helper()
	for _, width := range []int64{390, 1360} {
		run(f.browser, chromedp.EmulateViewport(width, 860))
		f.until("innerWidth === %d && document.documentElement.scrollWidth <= innerWidth", width)
		for _, theme := range []string{"dark", "light"} {
			if *screenshots == "" {
				break
			}
			_, err := chromedp.Call(f.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
			})
			f.must(err)
			f.must(os.MkdirAll(*screenshots, 0o755))
			file := filepath.Join(*screenshots, fmt.Sprintf("%s.%d.%s.png", name, width, theme))
			f.must(os.WriteFile(file, run(f.browser, chromedp.FullScreenshot(100)), 0o644))
		}
	}
}

// noise returns records that do not compress.
func (f *fixture) noise(sizeBytes int) (records []*kgo.Record) {
	for random := rand.NewChaCha8([32]byte{}); sizeBytes > 0; sizeBytes -= 64 << 10 {
		value := make([]byte, 64<<10)
		_, _ = random.Read(value) // never fails
		records = append(records, kgo.SliceRecord(value))
	}
	return records
}

// openShop fills the cluster with something of everything, and keeps a little traffic going until stop is called.
func (f *fixture) openShop() (stop func()) {
	busy := []string{"orders", "payments", "page-views"}
	for name, partitions := range map[string]int32{"orders": 6, "payments": 3, "page-views": 12, "odd-values": 1,
		"inventory.changes": 3, "warehouse-eu-central.shipments.label-printing.retries.dead-letters.v2": 1} {
		f.createTopic(name, partitions)
	}
	f.produce("odd-values", f.noise(1)[0], kgo.SliceRecord(bytes.Repeat([]byte("a long line "), 80_000)),
		kgo.KeyStringRecord("问候", "你好，世界"), kgo.StringRecord("<b>bold</b> caf\xe9"), kgo.SliceRecord([]byte{}),
		&kgo.Record{Key: []byte("gone")})
	f.commit("nightly-report", "odd-values", 2)
	f.leaveOpen("checkout-7", "inventory.changes")
	for _, change := range [][]string{
		{"/acls", "principal", "User:billing", "permission", "ALLOW", "operation", "READ", "resource", "TOPIC",
			"pattern", "PREFIXED", "name", "orders"},
		{"/acls", "principal", "User:intern", "permission", "DENY", "operation", "ALTER_CONFIGS", "resource", "CLUSTER",
			"pattern", "LITERAL", "name", "kafka-cluster"},
		{"/users", "user", "billing", "mechanism", "SCRAM-SHA-512", "password", "secret"},
		{"/quotas", "user", "billing", "key", "consumer_byte_rate", "value", "10485760"},
		{"/topics/orders/settings", "key", "retention.ms", "value", "259200000"},
	} {
		reply, err := f.console.Do(f.ctx, "/api/v1"+change[0], webconsole.Fields(change[1:]...))
		if reply.Status != 200 {
			f.t.Fatalf("%s: %v %s", change[0], err, reply.Body)
		}
	}

	ctx, cancel := context.WithCancel(f.t.Context())
	var traffic sync.WaitGroup
	f.commit("search-indexer", "page-views", 0)
	for i, group := range []string{"billing", "billing", "fraud-check"} {
		options := []kgo.Opt{kgo.ConsumerGroup(group), kgo.ClientID(fmt.Sprint(group, "-", i+1)),
			kgo.ConsumeTopics(busy[:2]...), kgo.AutoCommitInterval(200 * time.Millisecond)}
		if group == "fraud-check" {
			options = append(options, kgo.ServerSideBalancer())
		}
		consumer := f.newClient(options...)
		traffic.Go(func() {
			for ctx.Err() == nil {
				consumer.PollFetches(ctx)
			}
		})
	}
	traffic.Go(func() {
		for tick, n := time.Tick(200*time.Millisecond), 0; ctx.Err() == nil; <-tick {
			for range int(60 + 25*math.Sin(float64(time.Now().Unix())/9)) {
				n++
				f.client.Produce(ctx, order(busy[min(n%6, 2)], n), nil)
			}
		}
	})
	stop = func() {
		cancel()
		traffic.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

func order(topic string, n int) *kgo.Record {
	return &kgo.Record{
		Topic: topic, Key: fmt.Appendf(nil, "customer-%d", n*7%997),
		Value: fmt.Appendf(nil, `{"order":%d,"total":%d.50,"currency":%q,"items":["rope","lamp"],"gift":false}`,
			n, n*13%400, []string{"EUR", "CHF", "USD", "GBP", "JPY"}[n%5]),
		Headers: []kgo.RecordHeader{{Key: "traceparent", Value: []byte("00-" + traceID + "-b7ad6b7169203331-01")}},
	}
}
