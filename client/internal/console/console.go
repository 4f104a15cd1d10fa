// Package console is the web console of `klamm console`: the routes, and a file for each group of pages.
//
// A page is a function from a request to a value, which a template shows and the JSON twin encodes. An action is a
// POST below /api/v1. Pages read a watcher's snapshot where they can, and ask the cluster only for messages,
// settings, plans and security state. The console speaks nothing but Kafka's protocol and stores nothing.
package console

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client/internal/console/alert"
	"github.com/klamm-mq/klamm/client/internal/console/ask"
	"github.com/klamm-mq/klamm/client/internal/console/browse"
	"github.com/klamm-mq/klamm/client/internal/console/guard"
	"github.com/klamm-mq/klamm/client/internal/console/manage"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

// The defaults of the options.
const (
	DefaultListen     = "127.0.0.1:8080"
	DefaultRefresh    = 5 * time.Second
	DefaultAlertAfter = 30 * time.Second
)

const (
	minRefresh = 100 * time.Millisecond
	// requestTimeout bounds the work for one request.
	requestTimeout = 30 * time.Second
	// maxRequests is how many requests are worked on at once. Others wait.
	maxRequests = 32
)

// Cluster says how to reach a cluster.
type Cluster struct {
	Name      string
	Bootstrap []string
	Options   []kgo.Opt // must name no brokers
}

// Options describes a console. Errors name the flags of `klamm console`.
type Options struct {
	Clusters []Cluster // the first has the short URLs

	Listen            string
	CertFile, KeyFile string
	LoginFile         string
	NoLogin           bool
	Hosts             []string
	ReadOnly          bool

	Refresh   time.Duration
	JaegerURL string
	Alerts    alert.Rules
	Webhook   string
	Log       *slog.Logger
}

var clusterName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Validate checks the options without touching the disk or the network.
func (o Options) Validate() error {
	for i, c := range o.Clusters {
		if !clusterName.MatchString(c.Name) {
			return fmt.Errorf("--cluster: %q is no name; use letters, digits, '.', '_' and '-'", c.Name)
		} else if slices.ContainsFunc(o.Clusters[:i], func(other Cluster) bool { return other.Name == c.Name }) {
			return fmt.Errorf("--cluster: two clusters are named %s", c.Name)
		}
	}
	host, _, err := net.SplitHostPort(o.Listen)
	switch {
	case err != nil:
		return fmt.Errorf("%q is no address to listen on; expected host:port, such as %s", o.Listen, DefaultListen)
	case o.LoginFile != "" && o.NoLogin:
		return errors.New("--login-file and --no-login contradict each other")
	case o.LoginFile == "" && !o.NoLogin && host != "localhost" && !net.ParseIP(host).IsLoopback():
		return fmt.Errorf("other machines can reach %s, and whoever opens the console can read and change the "+
			"cluster; give 'klamm console' a --login-file, or --no-login if something else guards it", o.Listen)
	case (o.CertFile == "") != (o.KeyFile == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case o.Refresh < minRefresh:
		return fmt.Errorf("--refresh %s: expected at least %s", o.Refresh, minRefresh)
	case o.Alerts.After < 0:
		return fmt.Errorf("--alert-after %s: expected 0s or more", o.Alerts.After)
	}
	return errors.Join(checkURL("--jaeger-url", o.JaegerURL), checkURL("--alert-webhook", o.Webhook))
}

func checkURL(flag, text string) error {
	parsed, err := url.Parse(text)
	if text != "" && (err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
		return fmt.Errorf("%s: expected a URL that begins with http:// or https://", flag)
	}
	return nil
}

// Console is a console that is listening.
type Console struct {
	options  Options
	listener net.Listener
	server   *http.Server
	clusters []*cluster
	webhook  *alert.Webhook // may be nil
	slots    chan struct{}
}

// cluster is everything that the console has for one cluster.
type cluster struct {
	name, base string // base is the prefix of its URLs
	bootstrap  []string
	conn       *ask.Conn // for pages, which should not queue behind the watcher
	watcher    *watch.Watcher
	browser    *browse.Browser
	manager    *manage.Manager
	alerts     *alert.Tracker
}

// Listen binds the address. It does not need the clusters to be running. Call Serve next, or else Close.
func Listen(options Options) (_ *Console, err error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	c := &Console{options: options, slots: make(chan struct{}, maxRequests)}
	host, _, _ := net.SplitHostPort(options.Listen)
	rules := guard.Rules{Hosts: slices.Clone(options.Hosts), ReadOnly: options.ReadOnly}
	if host != "" {
		rules.Hosts = append(rules.Hosts, host)
	}
	if options.LoginFile != "" {
		if rules.Logins, err = guard.ReadLogins(options.LoginFile); err != nil {
			return nil, err
		}
	}
	if c.listener, err = listen(options); err != nil {
		return nil, err
	}
	rules.AnyAddress = !c.Loopback()
	c.server = &http.Server{
		Handler:           rules.Protect(c.routes(), refuse),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(options.Log.Handler(), slog.LevelWarn),
	}
	if options.Webhook != "" {
		c.webhook = alert.NewWebhook(options.Webhook, options.Log)
	}
	for _, described := range options.Clusters {
		if err := c.add(described); err != nil {
			c.Close()
			return nil, fmt.Errorf("cluster %s: %w", described.Name, err)
		}
	}
	return c, nil
}

func listen(o Options) (net.Listener, error) {
	if o.CertFile == "" {
		return net.Listen("tcp", o.Listen)
	}
	certificate, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return tls.Listen("tcp", o.Listen, &tls.Config{Certificates: []tls.Certificate{certificate}})
}

func (c *Console) add(described Cluster) error {
	options := append(slices.Clip(described.Options), kgo.MaxDecompressBatchBytes(browse.MaxBatchBytes))
	conn, err := ask.New(described.Bootstrap, options...)
	if err != nil {
		return err
	}
	watcher, err := watch.New(described.Bootstrap, options, c.options.Refresh)
	if err != nil {
		conn.Client.Close()
		return err
	}
	added := &cluster{
		name: described.Name, bootstrap: described.Bootstrap, conn: conn, watcher: watcher,
		browser: browse.New(conn), manager: manage.New(conn, watcher),
		alerts: alert.NewTracker(described.Name, c.options.Alerts, c.announce),
	}
	if len(c.clusters) > 0 {
		added.base = "/clusters/" + described.Name
	}
	c.clusters = append(c.clusters, added)
	return nil
}

func (c *Console) announce(a alert.Alert) {
	c.options.Log.Warn("alert "+string(a.Status), "cluster", a.Cluster, "kind", a.Kind, "summary", a.Summary)
	if c.webhook != nil {
		c.webhook.Send(a)
	}
}

// Loopback reports whether only this machine can reach the console.
func (c *Console) Loopback() bool {
	addr, ok := c.listener.Addr().(*net.TCPAddr)
	return ok && addr.IP.IsLoopback()
}

// URL is where a browser on this machine finds the console.
func (c *Console) URL() string {
	address := url.URL{Scheme: "http", Host: c.listener.Addr().String()}
	if c.options.CertFile != "" {
		address.Scheme = "https"
	}
	if net.ParseIP(address.Hostname()).IsUnspecified() {
		address.Host = net.JoinHostPort("127.0.0.1", address.Port())
	}
	return address.String()
}

// Serve answers requests and watches the clusters until ctx ends. Then it closes the console.
func (c *Console) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	for _, cluster := range c.clusters {
		background.Go(func() {
			cluster.watcher.Run(ctx, func(s *watch.Snapshot) { cluster.alerts.Observe(time.Now(), s) })
		})
	}
	if c.webhook != nil {
		background.Go(func() { c.webhook.Run(ctx) })
	}
	background.Go(func() {
		<-ctx.Done()
		c.Close()
	})
	err := c.server.Serve(c.listener)
	cancel()
	background.Wait()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// Close stops listening and disconnects. The moves that a job has begun go on in the cluster.
func (c *Console) Close() {
	c.server.Close()
	c.listener.Close()
	for _, cluster := range c.clusters {
		cluster.watcher.Close()
		cluster.conn.Client.Close()
		cluster.manager.StopJob()
	}
}
