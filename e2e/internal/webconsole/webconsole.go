// Package webconsole runs `klamm console` on loopback and talks to it, for tests and the benchmark.
package webconsole

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

// Console is a running console. The caller kills it.
type Console struct {
	*cluster.Process
	URL    string
	Client *http.Client
}

var announcement = regexp.MustCompile(`The console is at (\S+)\n`)

// Start runs a console on a free port, with further arguments.
func Start(ctx context.Context, args ...string) (*Console, error) {
	bin, err := cluster.BinDir()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(bin, "klamm"), append([]string{"console", "--listen", "127.0.0.1:0"}, args...)...)
	process, err := cluster.Spawn(cmd, nil)
	if err != nil {
		return nil, err
	}
	if err := process.WaitOutput(ctx, "The console is at "); err != nil {
		return nil, errors.Join(err, process.Kill())
	}
	return In(process), nil
}

// In returns the console that a process has announced.
func In(process *cluster.Process) *Console {
	return &Console{process, announcement.FindStringSubmatch(process.Output())[1], http.DefaultClient}
}

// Reply is the console's answer.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Fields makes a form of names and values in turn.
func Fields(pairs ...string) url.Values {
	form := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		form.Add(pair[0], pair[1])
	}
	return form
}

// Do sends a GET, or a POST if there is a form. Each edit may change the request first.
func (c *Console) Do(ctx context.Context, path string, form url.Values, edits ...func(*http.Request)) (Reply, error) {
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, strings.NewReader(form.Encode()))
	if err != nil {
		return Reply{}, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, edit := range edits {
		edit(req)
	}
	resp, err := c.Client.Do(req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Reply{resp.StatusCode, resp.Header, string(body)}, err
}

// Get returns a page, and fails unless its status is 200.
func (c *Console) Get(ctx context.Context, path string) (string, error) {
	reply, err := c.Do(ctx, path, nil)
	if err == nil && reply.Status != http.StatusOK {
		err = fmt.Errorf("%s: status %d: %.4000s", path, reply.Status, reply.Body)
	}
	return reply.Body, err
}

// Twin decodes a page's JSON twin.
func (c *Console) Twin(ctx context.Context, path string, into any) error {
	body, err := c.Get(ctx, "/api/v1"+path)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(body), into)
}

// Pages lists every page, given the names of a topic that has offset 0 in partition 0, a group and a broker.
func Pages(topic, group string, broker int32) []string {
	t, g, b := "/topics/"+topic, "/groups/"+url.PathEscape(group), fmt.Sprint("/brokers/", broker)
	return []string{
		"/", "/alerts", "/brokers", b, "/brokers/balance", b + "/drain",
		"/topics", t, t + "/settings", t + "/messages", t + "/messages/0/0",
		"/groups", g, g + "/reset?to=earliest", "/transactions", "/acls", "/users", "/quotas",
	}
}
