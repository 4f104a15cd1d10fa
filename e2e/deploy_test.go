package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/cluster/clustertest"
	"github.com/klamm-mq/klamm/e2e/internal/otlp"
)

// workload is a container or a unit as a file in deploy/ describes it.
type workload struct {
	names     []string          // by which the others reach it
	command   []string          // whose arguments may name files
	env       map[string]string // values may hold addresses
	files     map[string]string // the contents by path; they may hold addresses
	volume    string            // the only place where it can write
	workdir   string
	published map[string]string // its own ports, by their address on the host
	check     []string          // a health check to run in it
	probes    []string          // or URLs, by one of its names, that must answer 200
}

// deployment runs workloads as plain processes. Each address gets a loopback port of its own, so a wrong name
// or port in a file leads nowhere, as it would between containers.
type deployment struct {
	t         *testing.T
	ctx       context.Context
	workloads []workload
	ports     map[string]string // loopback addresses, by first name and port
	roots     map[string]string // stand-ins for the root directory, by first name
	running   []program
}

func newDeployment(t *testing.T, workloads []workload) *deployment {
	skipOnKafka(t)
	t.Parallel()
	d := &deployment{t, clustertest.Context(t), workloads, map[string]string{}, map[string]string{}, nil}
	for _, w := range workloads {
		if !strings.HasPrefix(w.workdir+"/", w.volume+"/") || w.volume == "" {
			t.Fatalf("%s works in %q, outside its volume %q", w.names[0], w.workdir, w.volume)
		}
		root := t.TempDir()
		d.roots[w.names[0]] = root
		d.must(os.MkdirAll(root+w.workdir, 0o700))
		// A new ext4 volume has this, and only root may enter it.
		d.must(os.Mkdir(root+w.volume+"/lost+found", 0))
		t.Cleanup(func() { d.must(os.Remove(root + w.volume + "/lost+found")) })
	}
	return d
}

func (d *deployment) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// resolve maps an address as self sees it. The zero workload is the host.
func (d *deployment) resolve(self workload, addr string) string {
	d.t.Helper()
	if mapped, ok := d.ports[addr]; ok {
		return mapped
	}
	host, port, err := net.SplitHostPort(addr)
	d.must(err)
	for _, w := range d.workloads {
		if own, ok := w.published[addr]; ok {
			return d.port(w, own)
		}
		if slices.Contains(w.names, host) {
			return d.port(w, port)
		}
	}
	if host != "" {
		d.t.Fatalf("nothing is published or named as %s", addr)
	}
	return d.port(self, port)
}

func (d *deployment) port(w workload, port string) string {
	key := net.JoinHostPort(w.names[0], port)
	if d.ports[key] == "" {
		reserved, err := cluster.ReservePorts(1)
		d.must(err)
		d.t.Cleanup(func() { reserved.Close() })
		d.ports[key] = reserved.Addr()
	}
	return d.ports[key]
}

var anAddress = regexp.MustCompile(`[\w.-]*:\d+\b`)

// localize maps the addresses in a text, or the path that it is.
func (d *deployment) localize(w workload, text string) string {
	if _, isFile := w.files[text]; isFile || strings.HasPrefix(text+"/", w.volume+"/") {
		return d.roots[w.names[0]] + text
	}
	if filepath.IsAbs(text) {
		d.t.Fatalf("%s uses %s, which is not in its volume", w.names[0], text)
	}
	return anAddress.ReplaceAllStringFunc(text, func(addr string) string { return d.resolve(w, addr) })
}

// exec runs a command with a workload's environment and working directory.
func (d *deployment) exec(w workload, words []string) program {
	cmd := command(d.t, strings.TrimPrefix(words[0], "/usr/local/bin/"))
	cmd.Dir = d.roots[w.names[0]] + w.workdir
	for _, argument := range words[1:] {
		cmd.Args = append(cmd.Args, d.localize(w, argument))
	}
	for name, value := range w.env {
		cmd.Env = append(cmd.Env, name+"="+d.localize(w, value))
	}
	return spawn(d.t, cmd)
}

var aComment = regexp.MustCompile(`(?m)^#.*`)

// up starts the workloads and waits until they are healthy.
func (d *deployment) up() {
	d.running = nil
	for _, w := range d.workloads {
		for path, text := range w.files {
			path = d.localize(w, path)
			d.must(os.MkdirAll(filepath.Dir(path), 0o700))
			d.must(os.WriteFile(path, []byte(d.localize(w, aComment.ReplaceAllString(text, ""))), 0o600))
		}
		d.running = append(d.running, d.exec(w, w.command))
	}
	for i, w := range d.workloads {
		eventually(d.ctx, d.t, w.names[0]+" is healthy", func() error {
			if !d.running[i].Running() {
				d.t.Fatalf("%s ended:\n%s", w.names[0], d.running[i].Output())
			}
			return d.health(w)
		})
	}
}

func (d *deployment) health(w workload) error {
	for _, probe := range w.probes {
		if _, err := d.get(d.localize(w, probe)); err != nil {
			return err
		}
	}
	if len(w.probes) > 0 {
		return nil
	}
	check := d.exec(w, w.check)
	if status, err := check.Wait(d.ctx); err != nil || status != 0 {
		return fmt.Errorf("status %d: %s", status, check.Output())
	}
	return nil
}

func (d *deployment) get(url string) (string, error) {
	req, err := http.NewRequestWithContext(d.ctx, http.MethodGet, url, nil)
	d.must(err)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", url, resp.Status, body)
	}
	return string(body), err
}

// down stops the workloads, last first. Each must end cleanly and then fail its health check.
func (d *deployment) down() {
	for i, w := range slices.Backward(d.workloads) {
		d.must(d.running[i].Signal(syscall.SIGTERM))
		d.running[i].wantExit(0)
		if d.health(w) == nil {
			d.t.Errorf("%s is healthy after it has stopped", w.names[0])
		}
		if output := d.running[i].Output(); strings.Contains(output, "lost+found") {
			d.t.Errorf("%s minds its volume's lost+found:\n%s", w.names[0], output)
		}
	}
}

// exercise produces through the first address and, after a restart of everything, consumes through each.
func (d *deployment) exercise(replicas int, addrs ...string) {
	d.up()
	first := klamm{d.t, d.resolve(workload{}, addrs[0])}
	wantTexts(d.t, first.run("", "topics", "create", "t"), fmt.Sprintf("replication factor: %d", replicas))
	first.run("hello\n", "produce", "t")
	d.down()
	d.up()
	for _, addr := range addrs {
		k := klamm{d.t, d.resolve(workload{}, addr)}
		k.want("hello\n", "consume", "t", "--from-beginning", "--max-messages", "1")
	}
}

func TestDeployImageServesTheHostByDefault(t *testing.T) {
	container := readImage(t)
	container.published = map[string]string{"127.0.0.1:9092": "9092"}
	newDeployment(t, []workload{container}).exercise(1, "127.0.0.1:9092")
}

func TestDeployComposeSingleServesTheHostAndTheConsole(t *testing.T) {
	workloads, services := readCompose(t, "single.yaml")
	d := newDeployment(t, workloads)
	d.exercise(1, "127.0.0.1:9092", "klamm:19092")
	d.openConsole(services["console"])
}

// openConsole starts the console's service, and finds the record of exercise through its published port.
func (d *deployment) openConsole(service composeService) {
	if !slices.Equal(service.Ports, []string{"127.0.0.1:8080:8080"}) {
		d.t.Fatalf("the console publishes %v", service.Ports)
	}
	w := workload{names: []string{"console"}, volume: "/none"}
	d.roots["console"] = d.t.TempDir()
	d.exec(w, service.Command).awaitOutput("The console is at")
	eventually(d.ctx, d.t, "the console shows the record", func() error {
		page, err := d.get("http://" + d.port(w, "8080") + "/topics/t/messages")
		if err == nil && !strings.Contains(page, "hello") {
			err = fmt.Errorf("the page is %s", page)
		}
		return err
	})
}

func TestDeployComposeClusterServesClientsJaegerAndPrometheus(t *testing.T) {
	workloads, services := readCompose(t, "cluster.yaml")
	d := newDeployment(t, workloads)
	if _, ok := services["jaeger"]; !ok {
		t.Fatal("there is no service jaeger")
	}
	collector := otlp.New()
	collector.Start()
	t.Cleanup(collector.Close)
	d.ports["jaeger:4318"] = collector.Listener.Addr().String()

	d.exercise(3, "127.0.0.1:9092", "127.0.0.1:9093", "127.0.0.1:9094", "broker-1:19092")
	d.ports["127.0.0.1:16686"] = d.ports["jaeger:4318"] // Only a browser would go there.
	d.openConsole(services["console"])
	targets := readScrapeTargets(t)
	if len(targets) != len(workloads) {
		t.Errorf("Prometheus scrapes %v, want all %d nodes", targets, len(workloads))
	}
	for _, target := range targets {
		metrics, err := d.get("http://" + d.resolve(workload{}, target) + "/metrics")
		d.must(err)
		wantTexts(t, metrics, "klamm_")
	}
	for _, service := range []string{"klamm-broker", "klamm-controller"} { // they have flushed when stopping
		if len(collector.Spans().Where(func(s otlp.Span) bool { return s.Service() == service })) == 0 {
			t.Errorf("no span of %s reached jaeger:4318", service)
		}
	}
}

func TestDeployStatefulSetsFormACluster(t *testing.T) {
	newDeployment(t, readStatefulSets(t, "events")).exercise(3, "klamm.events:9092")
}

func TestDeployUnitsRunTheTemplates(t *testing.T) {
	controller := readUnit(t, "controller")
	controller.published = map[string]string{"127.0.0.1:9093": "9093", "127.0.0.1:9405": "9405"}
	workloads := []workload{controller}
	// Each broker stands for a machine of its own, on which the operator changes node.id.
	for _, id := range []string{"1", "2", "3"} {
		broker := readUnit(t, "broker")
		broker.names = []string{"machine-" + id}
		for path, text := range broker.files {
			broker.files[path] = strings.NewReplacer("\nnode.id=1\n", "\nnode.id="+id+"\n",
				"127.0.0.1:9092", ":9092\nadvertised.listeners=PLAINTEXT://machine-"+id+":9092",
				"127.0.0.1:9404", ":9404").Replace(aComment.ReplaceAllString(text, ""))
		}
		workloads = append(workloads, broker)
	}
	newDeployment(t, workloads).exercise(3, "machine-1:9092")
}
