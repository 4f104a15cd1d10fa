package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	maxQueued   = 1000
	maxAttempts = 10
	maxBackoff  = time.Minute
	sendTimeout = 10 * time.Second
)

// Webhook posts alerts to a URL, one at a time and in order.
type Webhook struct {
	url     string
	client  http.Client
	log     *slog.Logger
	queue   chan Alert
	failure atomic.Pointer[string]
}

// NewWebhook returns a Webhook that sends nothing until Run is called.
func NewWebhook(address string, log *slog.Logger) *Webhook {
	return &Webhook{url: address, log: log, queue: make(chan Alert, maxQueued), client: http.Client{
		Timeout: sendTimeout,
		// A redirect would turn the POST into a GET, and its success into a lost alert.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Send queues an alert.
func (w *Webhook) Send(a Alert) {
	select {
	case w.queue <- a:
	default:
		w.log.Error("dropped an alert because the webhook is too far behind", "alert", a.Summary)
	}
}

// Failure says why the latest attempt failed, if it did.
func (w *Webhook) Failure() string {
	if failure := w.failure.Load(); failure != nil {
		return *failure
	}
	return ""
}

// Run delivers alerts until ctx ends.
func (w *Webhook) Run(ctx context.Context) {
	for {
		select {
		case a := <-w.queue:
			w.deliver(ctx, a)
		case <-ctx.Done():
			return
		}
	}
}

func (w *Webhook) deliver(ctx context.Context, a Alert) {
	for attempt, backoff := 1, time.Second; ; attempt, backoff = attempt+1, min(2*backoff, maxBackoff) {
		retry, err := w.post(ctx, a)
		if err == nil {
			w.failure.Store(nil)
			return
		}
		w.failure.Store(new(err.Error()))
		if !retry || attempt == maxAttempts {
			w.log.Error("gave up sending an alert to the webhook", "alert", a.Summary, "error", err)
			return
		}
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
			return
		}
	}
}

// chatMarkup keeps a group's id from becoming a mention, a disguised link or a line of its own where the text is
// shown. Markdown has no escape that every service honours, so a space of no width breaks it up.
var chatMarkup = strings.NewReplacer(
	"&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(", "\n", `\n`)

func (w *Webhook) post(ctx context.Context, a Alert) (retry bool, err error) {
	body, err := json.Marshal(struct {
		Alert
		Text string `json:"text"` // what Slack's and Mattermost's webhooks show
	}{a, chatMarkup.Replace(fmt.Sprintf("[%s] %s: %s", a.Status, a.Cluster, a.Summary))})
	if err != nil {
		return false, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return false, errors.New("the URL is invalid")
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := w.client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return true, failure.Err // without the URL, which is often a secret
	} else if err != nil {
		return true, err
	}
	resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return false, nil
	}
	retry = resp.StatusCode >= 500 || resp.StatusCode == http.StatusTooManyRequests
	return retry, fmt.Errorf("it answered %s", resp.Status)
}
