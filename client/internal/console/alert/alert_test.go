package alert

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

func TestAlertsFireAndClearOnlyAfterTheDelay(t *testing.T) {
	behind, incomplete := &watch.Group{ID: "a/b", Lag: 11}, &watch.Group{ID: "a/b", Incomplete: true}
	snapshots := map[rune]*watch.Snapshot{
		'.': {Groups: []*watch.Group{{ID: "a/b", Lag: 10}, {ID: "other", Lag: 99}}},
		'L': {Groups: []*watch.Group{behind}},
		'?': {Groups: []*watch.Group{incomplete}},
		'-': {Gaps: map[watch.Part]string{watch.PartGroups: "loading"}},
		'x': {}, // the group is deleted
		'U': {Groups: []*watch.Group{behind}, Unreachable: "no broker answers"},
	}
	rule, err := ParseLagRule("a*=10")
	if err != nil {
		t.Fatal(err)
	}
	// A snapshot a second, and below it f where an alert fires and r where one is resolved.
	for course, want := range map[string]string{
		"LL.LL.LL.": "         ",
		"LLLLL....": "  f    r ",
		"LLL..L...": "  f     r",
		"LLL????..": "  f      ",
		"LLL---xxx": "  f     r",
		"LLLUUULLL": "  f  f  r",
	} {
		got, second := []byte(strings.Repeat(" ", len(course))), 0
		tracker := NewTracker("c", Rules{[]LagRule{rule}, 2 * time.Second}, func(a Alert) { got[second] = a.Status[0] })
		for i, symbol := range course {
			second = i
			tracker.Observe(time.Unix(int64(i), 0), snapshots[symbol])
		}
		if string(got) != want {
			t.Errorf("%s:\n got %q\nwant %q", course, got, want)
		}
	}
}

type handlerTransport http.HandlerFunc

func (h handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h(recorder, r)
	return recorder.Result(), nil
}

func TestTheWebhookRetriesInOrderAndGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hook, attempts := NewWebhook("http://hook.invalid", slog.New(slog.DiscardHandler)), ""
		statuses := map[string]int{"b": http.StatusNotFound, "c": http.StatusBadGateway, "<d>": http.StatusOK}
		done := make(chan string)
		hook.client.Transport = handlerTransport(func(w http.ResponseWriter, r *http.Request) {
			var body struct{ Summary, Text string }
			if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
				t.Error(err)
			}
			attempts += body.Summary
			if w.WriteHeader(statuses[body.Summary]); body.Summary == "<d>" {
				done <- body.Text
			}
		})
		for _, summary := range []string{"b", "c", "<d>"} {
			hook.Send(Alert{Status: Firing, Cluster: "live", Problem: watch.Problem{Summary: summary}})
		}
		go hook.Run(t.Context())
		text := <-done
		synctest.Wait()
		if attempts != "bcccccccccc<d>" || text != "[firing] live: &lt;d&gt;" || hook.Failure() != "" {
			t.Errorf("attempts %q, text %q, failure %q", attempts, text, hook.Failure())
		}
	})
}
