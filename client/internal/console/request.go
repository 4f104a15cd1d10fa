package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/client/internal/console/ask"
	"github.com/klamm-mq/klamm/client/internal/console/browse"
	"github.com/klamm-mq/klamm/client/internal/console/manage"
	"github.com/klamm-mq/klamm/client/internal/console/view"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
	"github.com/klamm-mq/klamm/client/internal/console/words"
)

// lookTime is how long a request waits for a new snapshot.
const lookTime = 3 * time.Second

// request is a request for one cluster.
type request struct {
	*cluster
	console *Console
	ctx     context.Context
	http    *http.Request
	w       http.ResponseWriter
	form    *form
	s       *watch.Snapshot
}

// missing is an error for what does not exist.
type missing string

func (m missing) Error() string { return string(m) }

// unavailable is an error for a cluster that the watcher cannot reach.
type unavailable string

func (u unavailable) Error() string { return string(u) }

func wantsJSON(r *http.Request) bool { return strings.HasPrefix(r.URL.Path+"/", apiPrefix+"/") }

// look takes the snapshot that the request will use throughout.
func (r *request) look(needs need) error {
	if r.s = r.watcher.Latest(); r.s.Taken.IsZero() && r.s.Unreachable == "" {
		r.s = r.watcher.Await(r.ctx, lookTime, nil)
	}
	switch {
	case needs == nothing:
	case r.s.Unreachable != "" && (needs == answers || r.s.Taken.IsZero() || wantsJSON(r.http)):
		return unavailable(r.s.Unreachable)
	case r.s.Taken.IsZero():
		return unavailable("the cluster has not answered yet")
	}
	return nil
}

// find looks again for what the snapshot lacks, since another client may just have made it.
func find[T any](r *request, in func(*watch.Snapshot) *T, absence string) (*T, error) {
	if in(r.s) == nil && r.s.Unreachable == "" {
		r.s = r.watcher.Await(r.ctx, lookTime, nil)
	}
	if found := in(r.s); found != nil {
		return found, nil
	}
	return nil, missing(absence)
}

// name returns the name in the path.
func (r *request) name(wildcard string) string { return view.Unsegment(r.http.PathValue(wildcard)) }

func (r *request) link(segments ...any) string { return view.Link(r.base, segments...) }

func (r *request) show(p page) {
	var data any
	err := r.look(p.needs)
	if err == nil {
		data, err = p.load(r)
	}
	switch {
	case r.form.err != nil:
		r.fail(r.form.err, false)
	case err != nil:
		r.fail(err, p.live)
	case wantsJSON(r.http):
		writeJSON(r.w, http.StatusOK, data)
	default:
		r.render(http.StatusOK, p.template, p.live, data)
	}
}

// outcome is the answer to an action: a sentence, and the page that shows the result.
type outcome struct {
	Message  string `json:"message"`
	Location string `json:"location"`
}

// change applies a change unless the form had a mistake.
func (r *request) change(done outcome, apply func() error) (outcome, error) {
	if r.form.err != nil {
		return outcome{}, r.form.err
	}
	return done, apply()
}

func (r *request) act(action func(*request) (outcome, error)) {
	var done outcome
	err := r.form.read(r.http)
	if err == nil {
		err = r.look(answers)
	}
	if err == nil {
		// A change that has begun is seen through, even if its browser has left.
		var cancel context.CancelFunc
		r.ctx, cancel = context.WithTimeout(context.WithoutCancel(r.ctx), requestTimeout)
		defer cancel()
		done, err = action(r)
	}
	log := r.console.options.Log.With("cluster", r.cluster.name, "from", r.http.RemoteAddr)
	if user, _, _ := r.http.BasicAuth(); r.console.options.LoginFile != "" {
		log = log.With("user", user)
	}
	if err != nil {
		// It may have been made in part, or too late. The error is left out because it can quote a secret value.
		if status, _ := classify(err); !is[manage.Mistake](err) {
			log.Warn("a change failed", "path", r.http.URL.Path, "status", status)
		}
		r.fail(err, false)
		return
	}
	log.Info("changed the cluster", "change", done.Message)
	writeJSON(r.w, http.StatusOK, done)
}

// failure is the data of the error page.
type failure struct {
	Title string `json:"-"`
	Error string `json:"error"`
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func classify(err error) (status int, title string) {
	code, fromBroker := errors.AsType[*kerr.Error](err)
	switch {
	case is[missing](err) || errors.Is(err, browse.ErrNoMessage) || errors.Is(err, kerr.UnknownTopicOrPartition) ||
		errors.Is(err, kerr.GroupIDNotFound):
		return http.StatusNotFound, "Not found"
	case is[manage.Mistake](err) || errors.Is(err, browse.ErrCursor):
		return http.StatusBadRequest, "That cannot be done"
	case ask.Denied(err):
		return http.StatusForbidden, "Not allowed"
	case ask.Unsupported(err):
		return http.StatusNotImplemented, "Not available on this cluster"
	case is[unavailable](err) || errors.Is(err, ask.ErrUnreachable):
		return http.StatusServiceUnavailable, "The cluster does not answer"
	case fromBroker && !code.Retriable:
		return http.StatusBadRequest, "The cluster refused"
	}
	return http.StatusBadGateway, "The cluster could not do that"
}

// fail shows an error. With live, a browser tries again by itself.
func (r *request) fail(err error, live bool) {
	status, title := classify(err)
	data := failure{title, explain(err)}
	if wantsJSON(r.http) {
		writeJSON(r.w, status, data)
	} else {
		r.render(status, "error", live && status >= 500 || status == http.StatusServiceUnavailable, data)
	}
}

func explain(err error) string { return words.Sentence(words.Printable(ask.Explain(err))) }

// refuse tells nothing of the clusters.
func refuse(w http.ResponseWriter, r *http.Request, status int, reason string) {
	if wantsJSON(r) {
		writeJSON(w, status, failure{Error: reason})
	} else {
		http.Error(w, reason, status)
	}
}

func writeJSON(w http.ResponseWriter, status int, data any) {
	body, err := json.Marshal(data)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // fails only if the client has left
}

func (r *request) render(status int, template string, live bool, data any) {
	if r.s == nil {
		r.s = r.watcher.Latest()
	}
	options := r.console.options
	p := &view.Page{
		Data: data, Request: r.http, Base: r.base, Cluster: r.cluster.name, Clusters: r.console.describeClusters(),
		Snapshot: r.s, Health: judge(r.s, options.Alerts.Problems(r.s)), Firing: r.alerts.Firing(),
		ReadOnly: options.ReadOnly, JaegerURL: options.JaegerURL,
	}
	if live {
		p.Refresh = options.Refresh
	}
	if err := p.Render(r.w, status, template); err != nil {
		options.Log.Error("cannot show a page", "path", r.http.URL.Path, "error", err)
		http.Error(r.w, "The console could not show this page. Its log says why.", http.StatusInternalServerError)
	}
}
