package view

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

func TestEveryNameSurvivesALink(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/groups/{group}/reset", func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(Unsegment(r.PathValue("group"))))
	})
	for _, name := range []string{
		"", ".", "..", "/", "//", "~", "~..", "a/../b", "/a/", "%", "%2e%2e", "%2F", "a b+c", "?#", `\`, "\n", "\xff", "好",
	} {
		reply := httptest.NewRecorder()
		mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, Link("", "groups", name, "reset"), nil))
		if reply.Code != http.StatusOK || reply.Body.String() != name {
			t.Errorf("%q came back as %q, with status %d", name, reply.Body, reply.Code)
		}
	}
}

// Which cluster has the short URLs depends on the order of the flags, and a tab can outlive a restart.
func TestADialogNamesItsClusterAndPostsToThatOne(t *testing.T) {
	p := &Page{
		Request: httptest.NewRequest(http.MethodGet, "/topics/t/settings", nil), Snapshot: new(watch.Snapshot),
		Cluster: "live", Clusters: []Cluster{{Name: "live"}, {Name: "test"}},
		Data: map[string]any{"Topic": &watch.Topic{Name: "t"}},
	}
	reply := httptest.NewRecorder()
	if err := p.Render(reply, http.StatusOK, "topic-settings"); err != nil {
		t.Fatal(err)
	}
	_, dialog, _ := strings.Cut(reply.Body.String(), `<dialog id="delete"`)
	dialog, _, _ = strings.Cut(dialog, "</dialog>")
	for _, want := range []string{`action="/api/v1/clusters/live/topics/t/delete"`, "<strong>live</strong>"} {
		if !strings.Contains(dialog, want) {
			t.Errorf("no %s in %s", want, dialog)
		}
	}
}
