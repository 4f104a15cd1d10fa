package console

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

func TestAGroupIsNotCalledAbsentWhileGroupsCannotBeRead(t *testing.T) {
	r := &request{http: httptest.NewRequest(http.MethodGet, "/", nil), s: &watch.Snapshot{Unreachable: "it is down"}}
	r.http.SetPathValue("group", "billing")
	_, err := r.group()
	if status, _ := classify(err); err == nil || status < http.StatusInternalServerError {
		t.Errorf("got status %d (%v), after which a page would stop refreshing", status, err)
	}
}
