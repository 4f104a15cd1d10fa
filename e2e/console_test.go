package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/webconsole"
)

// web is a console of a fixture's cluster. Package e2e/console tests what needs a browser.
type web struct {
	*webconsole.Console
	f *fixture
}

// console looks only when it must, unless told otherwise, so whatever a page shows after a write is not luck.
func (f *fixture) console(args ...string) web {
	f.t.Helper()
	c, err := webconsole.Start(f.ctx,
		append([]string{"--bootstrap-server", strings.Join(f.Bootstrap(), ","), "--refresh", "1h"}, args...)...)
	f.must(err)
	f.t.Cleanup(func() { f.must(c.Kill()) })
	return web{c, f}
}

// want sends a GET, or a POST if there is a form, and checks the status and that the body has the texts.
func (w web) want(status int, path string, form url.Values, texts ...string) webconsole.Reply {
	w.f.t.Helper()
	reply, err := w.Do(w.f.ctx, path, form)
	w.f.must(err)
	if reply.Status != status {
		w.f.t.Fatalf("%s: status %d, want %d: %s\n%s", path, reply.Status, status, reply.Body, w.Output())
	}
	wantTexts(w.f.t, reply.Body, texts...)
	return reply
}

func (w web) post(status int, path, text string, fields ...string) {
	w.f.t.Helper()
	w.want(status, "/api/v1"+path, webconsole.Fields(fields...), text)
}

func (w web) shows(path string, texts ...string) {
	w.f.t.Helper()
	w.want(http.StatusOK, "/api/v1"+path, nil, texts...)
	w.want(http.StatusOK, path, nil)
}

func (w web) await(path, text string) {
	w.f.t.Helper()
	w.f.eventually(path+" has "+text, func() error {
		body, err := w.Get(w.f.ctx, path)
		if err == nil && !strings.Contains(body, text) {
			err = fmt.Errorf("it is %.3000s", body)
		}
		return err
	})
}

func (f *fixture) commitAt(group, topic string, offset int64) {
	f.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	f.eventually("the commit passes", func() error { return f.admin.CommitAllOffsets(f.ctx, group, offsets) })
}

func TestConsoleShowsEveryPageAndItsTwin(t *testing.T) {
	f := shared(t)
	topic, group := f.createTopic(1), "<b>/"+f.name()
	f.produce(topic, 0, 10)
	f.commitAt(group, topic, 4)
	w := f.console("--cluster", "second="+f.Bootstrap()[0])
	w.await("/api/v1/groups/"+url.PathEscape(group), `"lag":6`)
	for _, path := range webconsole.Pages(topic, group, f.Brokers()[0].ID) {
		status := http.StatusOK
		if strings.HasSuffix(path, "/drain") {
			status = http.StatusBadRequest // three replicas need three brokers
		}
		for _, base := range []string{"", "/clusters/second"} {
			if page := w.want(status, base+path, nil, "</html>"); strings.Contains(page.Body, "<b>") {
				t.Errorf("%s has the group's id as markup", path)
			}
			if twin := w.want(status, "/api/v1"+base+path, nil); twin.Header.Get("Content-Type") != "application/json" {
				t.Errorf("the twin of %s is %s", path, twin.Header.Get("Content-Type"))
			}
		}
	}
	w.want(http.StatusOK, "/api/v1/clusters", nil, `"default"`, `"/clusters/second"`)
	f.eventually("every coordinator has loaded, so that a group can be known to be absent", func() error {
		reply, err := w.Do(f.ctx, "/api/v1/groups/absent", nil)
		if err == nil && reply.Status != http.StatusNotFound {
			err = fmt.Errorf("got %+v", reply)
		}
		return err
	})
	for _, path := range []string{"/nowhere", "/clusters/third", "/topics/absent", "/groups/absent", "/brokers/x",
		"/topics/" + topic + "/messages/0/10", "/topics/" + topic + "/messages/1/0"} {
		w.want(http.StatusNotFound, path, nil, "Not found")
	}
	for _, query := range []string{"from=then", "limit=0", "cursor=%25", "from=time&time=noon", "partition=-1"} {
		w.want(http.StatusBadRequest, "/api/v1/topics/"+topic+"/messages?"+query, nil, `"error"`)
	}
}

func TestConsoleShowsEachChangeOfATopicAtOnce(t *testing.T) {
	f := shared(t)
	w, name := f.console(), f.name()
	topic := "/topics/" + name
	w.post(400, "/topics", "INVALID_REPLICATION_FACTOR", "name", name, "replicas", "9")
	w.post(200, "/topics", topic, "name", name, "partitions", "2", "settings", "retention.ms=7200000\r\n")
	w.shows("/topics?q="+name, `"partitionCount":2`)
	w.want(200, topic+"/settings?q=retention.ms", nil, "7200000", "2 hours")

	w.post(200, topic+"/settings", "Changed", "key", "retention.ms", "value", "10800000")
	w.shows(topic+"/settings", `"retention.ms","value":"10800000","source":"topic"`)
	w.post(400, topic+"/settings", "soon", "key", "retention.ms", "value", "soon")
	f.must(w.WaitOutput(f.ctx, `"a change failed" cluster=default`))
	w.post(400, topic+"/settings", "or unset=true", "key", "cleanup.policy")
	w.post(200, topic+"/settings", "Unset", "key", "retention.ms", "unset", "true")
	w.shows(topic+"/settings", `"retention.ms","value":"604800000"`)

	w.post(200, topic+"/messages", "offset 0 of partition 1", "partition", "1", "key", "k", "value", "ff 00",
		"valueEncoding", "hex", "headers", "a=b=c")
	w.post(200, topic+"/messages", "offset 1 of partition 1", "partition", "1", "key", "k", "tombstone", "true")
	w.post(400, topic+"/messages", "MESSAGE_TOO_LARGE", "value", strings.Repeat("x", 2<<20))
	w.post(200, topic+"/messages", "offset 0 of partition 0", "partition", "0")
	w.shows(topic+"/messages", `"key":null,"value":{"text":""`)
	w.shows(topic+"/messages", `"base64":"/wA="`, `"key":"a","value":{"text":"b=c"`, `"value":null`)
	w.shows(topic, `"messages":3`)

	for _, action := range []string{"/empty", "/delete", "/partitions"} {
		w.post(400, topic+action, "to confirm", "confirm", "another", "count", "3")
	}
	w.post(200, topic+"/partitions", "3 partitions", "confirm", name, "count", "3")
	w.shows(topic, `"partitionCount":3`, `"messages":3`)
	w.post(200, topic+"/empty", "Emptied", "confirm", name)
	w.shows(topic, `"messages":0`)
	w.post(200, topic+"/delete", "Deleted", "confirm", name)
	w.shows("/topics?q="+name, `"total":0`)
	f.must(w.WaitOutput(f.ctx, "Emptied topic "+name))
}

func TestConsoleResetsAndDeletesAGroupWhateverItsID(t *testing.T) {
	f := shared(t)
	topic := f.createTopic(1)
	f.produce(topic, 0, 10)
	w := f.console()
	for id, path := range map[string]string{"..": "/groups/~..", "a/b?c 好": "/groups/a%2Fb%3Fc%20%E5%A5%BD"} {
		f.commitAt(id, topic, 4)
		w.await("/api/v1"+path, `"lag":6`)
		w.want(200, "/groups?q="+topic, nil, `href="`+path+`"`)
		for query, offset := range map[string]int{
			"earliest": 0, "latest": 10, "shift&shift=-1": 3, "shift&shift=99": 10, "offset&offset=7&partition=0": 7,
			"time&time=2000-01-01T00:00:00Z": 0, "time&time=2200-01-01T00:00:00Z": 10,
		} {
			w.shows(path+"/reset?to="+query, fmt.Sprintf(`"offsets":"%s:0:%d"`, topic, offset))
		}
		w.post(400, path+"/reset", "topic:partition:offset", "confirm", id, "offsets", topic+":0:3x")
		w.post(200, path+"/reset", "Reset 1 offset", "confirm", id, "offsets", topic+":0:1")
		w.shows(path, `"lag":9`)
		w.post(400, path+"/delete", "to confirm")
		w.post(200, path+"/delete", "Deleted", "confirm", id)
		w.shows("/groups?q="+topic, `"total":0`)
	}
}

func TestConsoleShowsTheMembersOfBothProtocols(t *testing.T) {
	f := shared(t)
	topic := f.createTopic(2)
	f.produce(topic, 0, 10)
	w := f.console("--refresh", "200ms")
	for protocol, options := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		group := f.name()
		f.poll(f.client(append(options, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.ClientID("<i>"),
			kgo.DisableAutoCommit())...), 10)
		w.await("/api/v1/groups/"+group, fmt.Sprintf(`"assignment":{%q:[0,1]},"lag":10`, topic))
		w.shows("/groups/"+group, `"protocol":"`+protocol+`"`)
		w.want(200, "/groups/"+group, nil, "&lt;i&gt;")
		w.post(400, "/groups/"+group+"/delete", "has members", "confirm", group)
		w.post(400, "/groups/"+group+"/reset", "has members", "confirm", group, "offsets", topic+":0:0")
	}
}

// search follows the cursors to the end, and returns the values.
func (w web) search(topic, query string) (values []string) {
	w.f.t.Helper()
	for cursor := ""; ; {
		var page struct {
			Messages []struct{ Value struct{ Text string } }
			Next     string
		}
		w.f.must(w.Twin(w.f.ctx, "/topics/"+topic+"/messages?"+query+"&cursor="+cursor, &page))
		for _, m := range page.Messages {
			values = append(values, m.Value.Text)
		}
		if cursor = page.Next; cursor == "" {
			return values
		}
	}
}

func TestConsoleTellsOpenAndAbortedTransactionsFromCommittedOnes(t *testing.T) {
	f := shared(t)
	topic, id := f.createTopic(1), f.name()
	producer := f.client(kgo.TransactionalID(id), kgo.DefaultProduceTopic(topic))
	for _, value := range []string{"kept", "aborted", "kept too", "open"} {
		f.must(producer.BeginTransaction())
		f.must(producer.ProduceSync(f.ctx, kgo.StringRecord(value)).FirstErr())
		if value != "open" {
			f.must(producer.EndTransaction(f.ctx, value != "aborted"))
		}
	}
	w := f.console()
	w.await("/api/v1/transactions?q="+id, fmt.Sprintf(`"partitions":{%q:[0]}`, topic))
	w.want(200, "/transactions", nil, id)
	for query, want := range map[string][]string{
		"limit=1": {"open", "kept too", "aborted", "kept"}, "limit=1&committed=true": {"kept too", "kept"},
		"from=oldest&committed=true":          {"kept", "kept too"},
		"from=offset&offset=2&value=e":        {"aborted", "kept too", "open"},
		"from=time&time=2200-01-01T00:00:00Z": nil,
	} {
		if got := w.search(topic, query); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}

func TestConsoleShowsTheBeginningOfALargeValueAndOffersTheWhole(t *testing.T) {
	f := shared(t)
	topic, value := f.createTopic(1), bytes.Repeat([]byte("<p>好\xff "), 120_000)
	f.must(f.client().ProduceSync(f.ctx, &kgo.Record{Topic: topic, Value: value}).FirstErr())
	w, messages := f.console(), "/topics/"+topic+"/messages"
	for path, most := range map[string]int{
		"": 20_000, "/0/0": 400_000, "/0/0?as=hex": 200_000, "/0/0?as=json": 400_000,
	} {
		if page := w.want(200, messages+path, nil, "937.5 KiB"); len(page.Body) > most {
			t.Errorf("%q has %d bytes, want at most %d", path, len(page.Body), most)
		}
	}
	whole := w.want(200, "/api/v1"+messages+"/0/0/value", nil)
	if whole.Body != string(value) || !strings.HasPrefix(whole.Header.Get("Content-Disposition"), "attachment") {
		t.Errorf("the download has %d bytes of %d, and the headers %v", len(whole.Body), len(value), whole.Header)
	}
}

func TestConsoleDrainsAndBalances(t *testing.T) {
	skipOnKafka(t)
	f := own(t, cluster.Options{Combined: 1, Brokers: 1})
	w := f.console()
	w.post(200, "/topics", "Created", "name", "t", "partitions", "4", "replicas", "1")
	f.produce("t", 0, 100)
	w.shows("/brokers/1/drain", `"copies":2`)
	w.post(400, "/brokers/1/drain", "to confirm", "confirm", "0")
	w.post(200, "/brokers/1/drain", "Started", "confirm", "1", "throttleMiB", "10")
	w.await("/brokers", "is done")
	w.shows("/brokers/1", `"replicas":0`)
	w.post(200, "/brokers/balance", "Started")
	w.await("/brokers", "is done")
	w.shows("/brokers/1", `"replicas":2`)
	w.shows("/brokers/balance", `"empty":true`)
	w.post(200, "/brokers/cancel-moves", "0 moves")
	wantNumbers(t, f.read("t", 100), 0, 100)
}

func TestConsoleManagesACLsUsersAndQuotasAndSaysWhatItIsRefused(t *testing.T) {
	options := combined()
	options.Settings["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	options.Settings["allow.everyone.if.no.acl.found"] = "true"
	f := own(t, options)
	w := f.console()
	acl := []string{"principal", "User:ann", "permission", "ALLOW", "operation", "READ", "resource", "TOPIC",
		"pattern", "PREFIXED", "name", "pay"}
	w.post(200, "/acls", "Added", acl...)
	w.shows("/acls", `"User:ann"`)
	w.post(400, "/acls/delete", "to confirm", acl...)
	w.post(400, "/acls/delete", "no such", append([]string{"operation", "ANY", "confirm", "User:ann"}, acl...)...)
	w.post(200, "/acls/delete", "Deleted", append(acl, "confirm", "User:ann")...)
	w.shows("/acls", `"total":0`)

	w.post(200, "/users", "Set", "user", "ann", "mechanism", "SCRAM-SHA-256", "password", "a secret")
	w.shows("/users", `"ann","mechanism":"SCRAM-SHA-256"`)
	w.post(200, "/users/delete", "Deleted", "user", "ann", "mechanism", "SCRAM-SHA-256", "confirm", "ann")
	w.shows("/users", `"total":0`)
	f.must(w.WaitOutput(f.ctx, "Deleted the SCRAM-SHA-256 password"))
	if strings.Contains(w.Output(), "a secret") {
		t.Error("the log has the password")
	}

	quota := []string{"user", "ann", "clientId", "<default>", "key", "producer_byte_rate"}
	w.post(200, "/quotas", "Set", append(quota, "value", "2048")...)
	w.want(200, "/quotas", nil, "2 KiB/s", "&lt;default&gt;")
	w.post(200, "/quotas/delete", "Removed", append(quota, "confirm", "ann")...)
	w.shows("/quotas", `"total":0`)

	w.post(200, "/topics", "Created", "name", "pay")
	w.post(200, "/topics/pay/messages", "Wrote", "value", "private")
	w.post(200, "/acls", "Added", append([]string{"principal", "User:ANONYMOUS", "operation", "DESCRIBE"}, acl...)...)
	w.want(403, "/topics/pay/messages", nil, "TOPIC_AUTHORIZATION_FAILED")
	w.want(200, "/topics/pay/settings", nil, "The settings cannot be shown", "does not allow")
	w.shows("/topics/pay", `"messages":1`)
}
