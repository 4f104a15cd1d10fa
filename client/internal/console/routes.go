package console

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/klamm-mq/klamm/client/internal/console/view"
)

const (
	apiPrefix = "/api/v1"
	// maxFormBytes holds a value of some megabytes, encoded.
	maxFormBytes = 8 << 20
)

// need is how much of the cluster a page cannot do without.
type need int

const (
	nothing  need = iota
	snapshot      // a browser is shown the last one while the cluster is unreachable
	answers
)

// page is a route that shows something.
type page struct {
	path, template string
	needs          need
	live           bool // a browser keeps it up to date
	load           func(*request) (any, error)
}

var pages = []page{
	{"/", "overview", nothing, true, showOverview},
	{"/alerts", "alerts", nothing, true, showAlerts},
	{"/brokers", "brokers", snapshot, true, showBrokers},
	{"/brokers/balance", "plan", answers, false, showPlan},
	{"/brokers/{broker}", "broker", snapshot, true, showBroker},
	{"/brokers/{broker}/drain", "plan", answers, false, showPlan},
	{"/topics", "topics", snapshot, true, showTopics},
	{"/topics/{topic}", "topic", snapshot, true, showTopic},
	{"/topics/{topic}/settings", "topic-settings", answers, false, showTopicSettings},
	{"/topics/{topic}/messages", "messages", answers, false, showMessages},
	{"/topics/{topic}/messages/{partition}/{offset}", "message", answers, false, showMessage},
	{"/groups", "groups", snapshot, true, showGroups},
	{"/groups/{group}", "group", snapshot, true, showGroup},
	{"/groups/{group}/reset", "reset", answers, false, showReset},
	{"/transactions", "transactions", answers, true, showTransactions},
	{"/acls", "acls", answers, false, showACLs},
	{"/users", "users", answers, false, showUsers},
	{"/quotas", "quotas", answers, false, showQuotas},
}

var actions = map[string]func(*request) (outcome, error){
	"/brokers/balance":           startMoves,
	"/brokers/cancel-moves":      cancelMoves,
	"/brokers/{broker}/drain":    startMoves,
	"/brokers/{broker}/settings": changeBrokerSetting,
	"/topics":                    createTopic,
	"/topics/{topic}/delete":     deleteTopic,
	"/topics/{topic}/empty":      emptyTopic,
	"/topics/{topic}/partitions": growTopic,
	"/topics/{topic}/settings":   changeTopicSetting,
	"/topics/{topic}/messages":   produce,
	"/groups/{group}/reset":      resetOffsets,
	"/groups/{group}/delete":     deleteGroup,
	"/acls":                      createACL,
	"/acls/delete":               deleteACL,
	"/users":                     setPassword,
	"/users/delete":              deleteUser,
	"/quotas":                    setQuota,
	"/quotas/delete":             deleteQuota,
}

func (c *Console) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /assets/", view.Assets())
	mux.HandleFunc("GET "+apiPrefix+"/clusters", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]any{"clusters": c.describeClusters()})
	})
	for _, base := range []string{"", "/clusters/{cluster}"} {
		for _, p := range pages {
			show := c.handle(func(r *request) { r.show(p) })
			for _, path := range []string{base + p.path, apiPrefix + base + p.path} {
				if bare, isRoot := strings.CutSuffix(path, "/"); isRoot {
					if path += "{$}"; bare != "" {
						mux.Handle("GET "+bare, show)
					}
				}
				mux.Handle("GET "+path, show)
			}
		}
		for path, action := range actions {
			mux.Handle("POST "+apiPrefix+base+path, c.handle(func(r *request) { r.act(action) }))
		}
		mux.Handle("GET "+apiPrefix+base+"/topics/{topic}/messages/{partition}/{offset}/value", c.handle(downloadValue))
	}
	mux.Handle("/", c.handle(func(r *request) { r.fail(missing("there is no page at this address"), false) }))
	return mux
}

// handle bounds a request and finds its cluster.
func (c *Console) handle(serve func(*request)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, plain *http.Request) {
		ctx, cancel := context.WithTimeout(plain.Context(), requestTimeout)
		defer cancel()
		select {
		case c.slots <- struct{}{}:
			defer func() { <-c.slots }()
		case <-ctx.Done():
			refuse(w, plain, http.StatusServiceUnavailable, "The console is too busy. Try again.")
			return
		}
		plain.Body = http.MaxBytesReader(w, plain.Body, maxFormBytes)
		r := &request{cluster: c.clusters[0], console: c, ctx: ctx, http: plain, w: w}
		r.form = &form{values: plain.URL.Query()}
		if name := plain.PathValue("cluster"); name != "" {
			i := slices.IndexFunc(c.clusters, func(c *cluster) bool { return c.name == name })
			if i < 0 {
				r.fail(missing("this console has no cluster named "+name), false)
				return
			}
			r.cluster = c.clusters[i]
		}
		serve(r)
	})
}
