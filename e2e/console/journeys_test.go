package console

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/kafkadist"
	"github.com/klamm-mq/klamm/e2e/internal/webconsole"
)

const (
	rows    = ".messages > tbody > tr:not(.detail)"
	traceID = "0af7651916cd43dd8448eb211c80319c"
)

func TestCreateATopicAndProduceFindAndTailAMessage(t *testing.T) {
	f := start(t, single(), "--jaeger-url", "http://jaeger.invalid/")
	f.open("/topics")
	f.sees(".empty", "No topics yet")
	f.submit("create", "INVALID_TOPIC", "name", "no spaces")
	f.press(kb.Escape)
	f.submit("create", "Created topic orders", "name", "orders", "partitions", "3")
	f.counts("#partitions .replica.leader[role]", 3)

	f.submit("produce", "Wrote offset 0", "key", "k1", "value", `{"item":"needle"}`,
		"headers", "source=till\ntraceparent=00-"+traceID+"-b7ad6b7169203331-01")
	f.sees(rows, "k1", "needle")
	f.sees(fmt.Sprintf("%s a[href='http://jaeger.invalid/trace/%s']", rows, traceID))
	f.click("[data-expand]")
	f.sees(".detail", "source till", `  "item": "needle"`)
	f.click("[data-format][href$=hex]")
	f.sees(".detail pre", "7b 22 69 74")

	f.produce("orders", repeated(5000, "hay")...)
	f.open("/topics/orders/messages")
	f.counts(rows, 50)
	f.click("#more")
	f.counts(rows, 100)
	for field, text := range map[string]string{"value": "needle", "key": "k1", "header": "source=till"} {
		f.open("/topics/orders/messages")
		f.fill("#query", field, text)
		f.press(kb.Enter)
		f.sees("#progress", "1 match in 5,001 messages")
		f.sees(rows, "needle")
	}

	f.open("/topics/orders/messages?value=fresh")
	f.sees("#none", "No message matches")
	f.click("#tail")
	for i := range 2 {
		f.produce("orders", kgo.StringRecord("hay"), kgo.StringRecord(fmt.Sprint("fresh ", i)))
		f.sees(rows+":first-child", fmt.Sprint("fresh ", i))
	}
	f.counts(rows, 2)

	f.click(".tabs a:last-child")
	f.click("[aria-label='Edit retention.ms']")
	f.fill("#set", "value", "7200000")
	f.press(kb.Enter)
	f.sees("tbody tr:first-child", "retention.ms", "2 hours")
	f.submit("delete", "to confirm", "confirm", "order")
	f.press(kb.Escape)
	f.submit("delete", "Deleted topic orders", "confirm", "orders")
	f.sees(".empty", "No topics yet")
}

func TestALongSearchShowsItsProgressAndCanBeStopped(t *testing.T) {
	f := start(t, single())
	f.createTopic("hay", 1)
	f.produce("hay", kgo.StringRecord("needle"))
	f.produce("hay", repeated(300, "hay")...)
	f.open("/topics/hay/messages?limit=1&value=hay")
	f.sees("#progress", "1 match in 1 of 301 messages")
	// With the console frozen, the search cannot end before the click.
	f.freeze(func() {
		f.click("#more")
		f.sees("#progress", "Searching")
		f.click("#stop")
		f.sees("#progress", "1 match", "Stopped")
	})
	f.click("#more")
	f.sees("#progress", "2 matches in 2 of 301 messages")
}

func TestTimesAreShownAndEnteredInTheBrowsersZone(t *testing.T) {
	f := start(t, single())
	f.createTopic("times", 1)
	noon := time.Now().UTC().Truncate(24 * time.Hour).Add(-12 * time.Hour)
	f.produce("times", &kgo.Record{Value: []byte("before"), Timestamp: noon.Add(-time.Second)},
		&kgo.Record{Value: []byte("at noon"), Timestamp: noon})
	f.open("/topics/times/messages?from=time&time=" + noon.Format(time.RFC3339))
	f.sees(rows, "17:30:00.000", "at noon")
	f.until(`document.querySelector("[name=time]").value.includes("T17:30")`)
	f.click("#query button")
	f.until(`new URLSearchParams(location.search).get("time").endsWith("T12:00:00.000Z")`)
	f.counts(rows, 1)
}

func TestWatchLagGrowAndResetOffsets(t *testing.T) {
	f := start(t, single())
	f.createTopic("orders", 1)
	f.produce("orders", repeated(10, "x")...)
	f.commit("billing", "orders", 4)
	f.open("/groups")
	f.click("a[href='/groups/billing']")
	f.sees("#lag", "6")
	written := 10
	for !strings.Contains(f.text("#outlook"), "Growing") {
		f.produce("orders", repeated(10, "x")...)
		written += 10
		f.sees("#lag", fmt.Sprint(written-4))
	}
	f.sees(".chart .u-legend", fmt.Sprint(written-4))

	f.click("a[href$='/reset']")
	f.sees("#query")
	f.until(`!document.querySelector("[name=to]").focus()`)
	f.press(kb.ArrowDown)
	f.click("#query button")
	f.sees("tbody", fmt.Sprint("Skips ", written-4))
	f.produce("orders", repeated(3, "after the preview")...)
	f.submit("apply", "Reset 1 offset", "confirm", "billing")
	f.until(`document.querySelector("#lag").innerText === "3"`)
	f.submit("delete", "Deleted group billing", "confirm", "billing")
	f.sees(".empty", "No groups yet")
}

func TestAKilledBrokerIsReportedWithoutAReload(t *testing.T) {
	f := start(t, cluster.Options{Combined: 1, Brokers: 2}, "--alert-after", "0s")
	f.open("/")
	f.sees("#quorum", "Leader")
	f.until(`document.querySelector(".stats dd").innerText === "3"`)
	f.createTopic("orders", 3)
	f.sees("#health", "The cluster is healthy")
	victim := f.cluster.Nodes[2]
	f.must(victim.Kill())
	f.sees("#health", "Broker 2 is down", "3 partitions")
	f.sees("#doctor", "Broker 2")
	f.sees("aside .badge.bad")
	f.open("/topics/orders")
	f.counts("td .replica.out-of-sync", 3)
	f.open("/alerts")
	f.sees("tbody tr", "Firing", "Broker 2 is down")
	f.must(victim.Start(t.Context()))
	f.sees("tbody tr", "Resolved", "Broker 2 is down")
}

func TestHostileTextIsShownAsText(t *testing.T) {
	const markup = `"'></td></pre><img src=x id=planted><script>document.title="ran"</script>`
	f := start(t, single())
	f.createTopic("odd", 1)
	for _, value := range []string{markup, `{"名前":"<b id=planted>你好，世界</b>"}`, "caf\xe9 \xff\xfe au lait\u202e"} {
		f.produce("odd", &kgo.Record{
			Key: []byte(value), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: value, Value: []byte(value)}},
		})
	}
	f.newClient(kgo.ConsumerGroup(markup), kgo.ClientID(markup), kgo.ConsumeTopics("odd"))
	safe := func() {
		t.Helper()
		f.until(`!document.querySelector("#planted") && document.title !== "ran"`)
	}
	f.open("/topics/odd/messages")
	for i, shown := range []string{`caf\xe9 \xff\xfe au lait\u202e`, "<b id=planted>你好，世界</b>", markup} {
		f.sees(rows, shown)
		f.click(fmt.Sprintf("[data-expand][href$='/0/%d']", 2-i))
		f.sees(".detail pre", shown)
	}
	safe()
	f.open("/groups")
	f.click("td.name a")
	f.sees("#members", markup)
	f.sees("h1", markup)
	safe()
}

func TestTheKeyboardAloneCreatesFindsAndOpens(t *testing.T) {
	f := start(t, single())
	f.createTopic("another", 1)
	f.open("/")
	f.press("?")
	f.sees("#keys")
	f.press(kb.Escape + "gt")
	f.sees("h1", "Topics")
	f.press(kb.Tab + kb.Enter) // the link that skips the navigation
	f.until(`document.activeElement.id === "main"`)
	f.press(kb.Tab + kb.Enter + "typed" + kb.Enter)
	f.sees("h1", "typed")
	f.produce("typed", kgo.StringRecord("older"), kgo.StringRecord("newer"))
	f.press("gt")
	f.counts("tbody tr", 2)
	f.strike("/")
	f.press("typ")
	f.counts("tbody tr", 1)
	f.press(kb.ArrowDown)
	f.sees("tbody tr td:nth-child(5)", "2") // Refreshing keeps the focus.
	f.press(kb.Tab + kb.Enter)
	f.counts(rows, 2)
	f.press("jj" + kb.Enter)
	f.sees(".detail pre", "older")
	if theme := run(f.browser, chromedp.Evaluate[string]("document.documentElement.dataset.theme")); theme != "" {
		t.Fatalf("the theme is %q before anyone chose one", theme)
	}
	f.click("[data-theme-switch]")
	f.open("/")
	f.until(`document.documentElement.dataset.theme === "dark"`)
}

func TestTheReadOnlyPagesShowApacheKafka(t *testing.T) {
	chromium(t)
	classpath, err := kafkadist.Classpath(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	options := single()
	options.Kafka = &cluster.Kafka{Classpath: classpath, Heap: "400M", Flags: []string{"-XX:TieredStopAtLevel=1"}}
	options.Settings["offsets.topic.num.partitions"] = "1"
	options.Settings["transaction.state.log.num.partitions"] = "1"
	f := start(t, options, "--read-only")
	f.createTopic("orders", 1)
	f.produce("orders", repeated(10, "from Kafka")...)
	f.commit("billing", "orders", 4)
	f.newClient(kgo.ConsumerGroup("classic"), kgo.ClientID("old"), kgo.ConsumeTopics("orders"))
	f.newClient(kgo.ConsumerGroup("modern"), kgo.ClientID("new"), kgo.ConsumeTopics("orders"), kgo.ServerSideBalancer())
	f.leaveOpen("unfinished", "orders")

	for _, page := range [][]string{
		{"/", "The cluster is healthy", "Leader", "No problem found"},
		{"/brokers/0", "log.retention.hours", f.cluster.Nodes[0].DataDirs[0]},
		{"/topics/orders", "In sync", "billing"},
		{"/topics/orders/settings", "cleanup.policy"},
		{"/topics/orders/messages?value=Kafka", "10 matches in 11 messages"},
		{"/topics/orders/messages?committed=true&from=time&time=2020-01-01T00:00:00Z", "10 messages"},
		{"/groups/billing/reset?to=earliest", "Reads 4 again"},
		{"/groups/classic", "classic", "old", "orders 0"},
		{"/groups/modern", "consumer", "new", "orders 0"},
		{"/transactions", "unfinished", "orders 0"},
		{"/acls", "no authorizer"},
	} {
		if strings.HasPrefix(page[0], "/groups/") {
			f.open("/groups")
			f.sees("tbody", strings.Split(page[0], "/")[2])
		}
		f.open(page[0])
		f.sees("main", page[1:]...)
	}
	for _, path := range webconsole.Pages("orders", "billing", 0) {
		if !strings.HasSuffix(path, "/drain") { // There is no other broker to move to.
			f.open(path)
			f.counts(".failure, form[method=post]", 0)
			f.must(f.console.Twin(t.Context(), path, new(map[string]any)))
		}
	}
}
