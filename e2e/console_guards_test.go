package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/cluster/clustertest"
	"github.com/klamm-mq/klamm/e2e/internal/webconsole"
)

func TestConsoleRefusesStrangersOtherSitesAndForeignHosts(t *testing.T) {
	f := shared(t)
	logins, topic := filepath.Join(t.TempDir(), "logins"), f.name()
	f.must(os.WriteFile(logins, []byte("# operators\r\nann:open:sesame\r\n"), 0o600))
	w := f.console("--login-file", logins, "--allow-host", "Console.example")
	// The names only ever appear in headers: every request goes to the console on loopback.
	create := func(want int, user, password, host string, headers ...string) {
		t.Helper()
		reply, err := w.Do(f.ctx, "/api/v1/topics", webconsole.Fields("name", topic), func(r *http.Request) {
			if r.Host = host; user != "" {
				r.SetBasicAuth(user, password)
			}
			for name, values := range webconsole.Fields(headers...) {
				r.Header[name] = values
			}
		})
		f.must(err)
		policy := reply.Header.Get("Content-Security-Policy")
		if reply.Status != want || !strings.Contains(policy, "default-src 'none'") {
			t.Errorf("%s at %s with %q: got %+v, want status %d", user, host, headers, reply, want)
		}
	}
	for _, path := range []string{"/", "/api/v1/clusters", "/api/v1/topics", "/nowhere"} {
		w.want(http.StatusUnauthorized, path, nil, "Log in")
	}
	create(http.StatusUnauthorized, "", "", "localhost")
	create(http.StatusUnauthorized, "ann", "open", "localhost")
	create(http.StatusUnauthorized, "bob", "open:sesame", "localhost")
	create(http.StatusMisdirectedRequest, "ann", "open:sesame", "other.example")
	create(http.StatusMisdirectedRequest, "ann", "open:sesame", "localhost.other.example:8080")
	create(http.StatusForbidden, "ann", "open:sesame", "localhost", "Sec-Fetch-Site", "cross-site")
	create(http.StatusForbidden, "ann", "open:sesame", "localhost", "Sec-Fetch-Site", "same-site")
	create(http.StatusForbidden, "ann", "open:sesame", "localhost", "Origin", "http://other.example")
	wantCode(t, "the refused topic", f.metadataFrom(f.Bootstrap()[0], topic).Topics[0].ErrorCode,
		kerr.UnknownTopicOrPartition)

	create(http.StatusOK, "ann", "open:sesame", "console.example:8080", "Sec-Fetch-Site", "same-origin")
	f.must(w.WaitOutput(f.ctx, "user=ann"))
	for range 20 { // The failures of one minute are counted, and another may begin meanwhile.
		_, err := w.Do(f.ctx, "/", nil, func(r *http.Request) { r.SetBasicAuth("ann", "guess") })
		f.must(err)
	}
	create(http.StatusTooManyRequests, "ann", "open:sesame", "localhost")
}

func TestConsoleInReadOnlyModeRefusesWritesAndOffersNone(t *testing.T) {
	f := shared(t)
	topic := f.createTopic(1)
	w := f.console("--read-only")
	w.post(http.StatusForbidden, "/topics/"+topic+"/delete", "read-only", "confirm", topic)
	w.post(http.StatusForbidden, "/topics/"+topic+"/messages", "read-only", "value", "x")
	if page := w.want(http.StatusOK, "/topics/"+topic, nil, "Read-only"); strings.Contains(page.Body, `method="post"`) {
		t.Error("the page has a form that posts")
	}
	if stored := f.stored(topic); stored != 0 {
		t.Errorf("the topic has %d records", stored)
	}
}

func TestConsoleChecksItsFlagsBeforeItListens(t *testing.T) {
	f := shared(t)
	for text, args := range map[string][]string{
		"--login-file, or --no-login": {"--listen", ":0"},
		"expected a URL":              {"--jaeger-url", "javascript:alert(1)"},
		"number of messages":          {"--alert-lag", "billing=many"},
		"two clusters":                {"--cluster", "a=" + f.Bootstrap()[0], "--cluster", "a=" + f.Bootstrap()[0]},
	} {
		f.klamm().start("", append([]string{"console", "--listen", "127.0.0.1:0"}, args...)...).wantExit(2, text)
	}
}

func TestConsoleAlertReachesAWebhookOnceAndThenClears(t *testing.T) {
	f := shared(t)
	topic, group, marker := f.createTopic(1), f.name(), f.name()
	type alert struct{ Status, Kind, Subject, Text string }
	received := make(chan alert, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var a alert
		if err := json.NewDecoder(r.Body).Decode(&a); err != nil {
			t.Error(err)
		} else if a.Kind == "group-lag" {
			received <- a
		}
	}))
	t.Cleanup(hook.Close)
	want := func(status, subject string) {
		t.Helper()
		select {
		case a := <-received:
			if a.Status != status || a.Subject != subject || !strings.Contains(a.Text, subject) {
				t.Fatalf("got %+v, want %s for %s", a, status, subject)
			}
		case <-f.ctx.Done():
			t.Fatalf("no %s alert for %s", status, subject)
		}
	}
	f.produce(topic, 0, 10)
	f.commitAt(group, topic, 0)
	w := f.console("--refresh", "100ms", "--alert-after", "0s", "--alert-webhook", hook.URL,
		"--alert-lag", group+"=5", "--alert-lag", marker+"=5")
	want("firing", group)
	f.produce(topic, 10, 20)
	w.await("/alerts", "20 messages behind")
	f.commitAt(group, topic, 20)
	want("resolved", group)
	// Alerts are sent in order, so a repetition would come before this one.
	f.commitAt(marker, topic, 0)
	want("firing", marker)
}

func TestConsoleLogsInToEachClusterAndServesHTTPS(t *testing.T) {
	s := startSecuredNode(t, false)
	ctx, right := clustertest.Context(t), s.login("SASL_SSL", "SCRAM-SHA-512", cluster.Admin)
	wrong := right.with("sasl.jaas.config", cluster.JAAS("SCRAM-SHA-512", "nobody"))
	addr := s.Nodes[0].ListenerAddr(right.listener)
	file := func(l login) string {
		text := "bootstrap.servers=" + addr + "\n"
		for key, value := range l.properties {
			text += key + "=" + value + "\n"
		}
		return s.file(text)
	}
	c, err := webconsole.Start(ctx, "--command-config", file(right), "--cluster", "wrong=@"+file(wrong),
		"--cluster", "bare="+addr, "--refresh", "200ms",
		"--tls-cert", s.KeyStore(cluster.Admin), "--tls-key", s.KeyStore(cluster.Admin))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Kill() //nolint:errcheck // it has nothing to save
	c.Client = &http.Client{Transport: &http.Transport{TLSClientConfig: s.TLS(cluster.Admin)}}
	w := web{c, &fixture{Cluster: s.Cluster, t: t, ctx: ctx}}
	w.await("/api/v1/brokers", addr)
	w.post(http.StatusOK, "/topics", "Created", "name", "t")
	w.post(http.StatusOK, "/topics/t/messages", "Wrote", "value", "secured")
	w.shows("/topics/t/messages", "secured")
	w.await("/api/v1/clusters/wrong", "authentication-failed")
	w.want(http.StatusServiceUnavailable, "/api/v1/clusters/wrong/topics", nil, "password")
	w.await("/api/v1/clusters/bare", "tls-required")
	w.want(http.StatusServiceUnavailable, "/api/v1/clusters/bare/topics", nil, "TLS")
}

func TestConsoleOutlivesItsCluster(t *testing.T) {
	skipOnKafka(t)
	f := own(t, cluster.Options{Combined: 1})
	topic := f.createTopic(1)
	w := f.console("--refresh", "100ms")
	w.await("/topics", topic)
	f.must(f.Kill())
	w.await("/", "The cluster does not answer")
	w.want(http.StatusOK, "/topics", nil, topic, "This is how it was")
	w.want(http.StatusServiceUnavailable, "/api/v1/topics", nil, f.Bootstrap()[0])
	w.want(http.StatusServiceUnavailable, "/topics/"+topic+"/messages", nil, "keeps trying")

	late := f.console("--refresh", "100ms")
	late.await("/", "connection refused")
	late.want(http.StatusServiceUnavailable, "/topics", nil, "does not answer")
	f.must(f.Start(f.ctx))
	for _, console := range []web{w, late} {
		console.await("/api/v1/topics/"+topic, `"messages":0`)
	}
}
