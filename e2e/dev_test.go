package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/e2e/internal/webconsole"
)

const devNodes = 4

// devCluster is a data folder and a run of ports for `klamm dev`.
type devCluster struct {
	klamm
	dir       string
	firstPort int
}

func newDevCluster(t *testing.T) devCluster {
	skipOnKafka(t)
	t.Parallel()
	ports, err := cluster.ReservePorts(devNodes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ports.Close() })
	// The name would not survive a properties file.
	return devCluster{klamm{t, ports.Addr()}, filepath.Join(t.TempDir(), `my data, \n é`), ports.Number}
}

func (d devCluster) addr(node int) string { return fmt.Sprintf("127.0.0.1:%d", d.firstPort+node) }

func (d devCluster) launch(args ...string) program {
	cmd := d.command("dev", "--data-dir", d.dir, "--port", strconv.Itoa(d.firstPort), "--console", "127.0.0.1:0")
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = append(cmd.Env, "KAFKA_NODE_ID=77") // meant for some other server
	dev := spawn(d.t, cmd)
	d.t.Cleanup(func() {
		// Stopping in order keeps the nodes from writing to a folder that is being removed.
		if dev.Signal(syscall.SIGTERM) == nil {
			_, _ = dev.Wait(context.WithoutCancel(dev.ctx)) // klamm dev bounds its own shutdown
		}
	})
	return dev
}

func (d devCluster) ready(args ...string) program {
	d.t.Helper()
	dev := d.launch(args...)
	dev.awaitOutput("Ctrl-C stops")
	return dev
}

func (d devCluster) portsFree(except ...int) error {
	for node := range devNodes {
		if slices.Contains(except, node) {
			continue
		}
		listener, err := net.Listen("tcp", d.addr(node))
		if err != nil {
			return err
		}
		listener.Close()
	}
	return nil
}

func (d devCluster) stop(dev program, signal os.Signal) {
	d.t.Helper()
	if err := dev.Signal(signal); err != nil {
		d.t.Fatal(err)
	}
	dev.wantExit(0, "Stopped")
	if err := d.portsFree(); err != nil {
		d.t.Fatalf("a node outlived klamm dev: %v", err)
	}
}

// nodePID reads a node's process id from the table that `klamm dev` prints.
func nodePID(t *testing.T, dev program, node string) int {
	t.Helper()
	row := regexp.MustCompile(`(?m)^` + node + ` +\S+ +(\d+) `).FindStringSubmatch(dev.Output())
	if row == nil {
		t.Fatalf("no row for %s in:\n%s", node, dev.Output())
	}
	pid, err := strconv.Atoi(row[1])
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

func TestDevRunsAReplicatedClusterAndKeepsItsData(t *testing.T) {
	d := newDevCluster(t)
	dev := d.ready("--override", "num.partitions=2")
	wantTexts(t, dev.Output(), d.addr(0)+","+d.addr(1)+","+d.addr(2), "KLAMM_BOOTSTRAP_SERVER="+d.addr(0))
	if pid := nodePID(t, dev, "broker 1"); !leadsItsOwnGroup(pid) {
		t.Error("a terminal's Ctrl-C would reach the broker directly")
	}
	d.want("Created topic greetings (partitions: 2, replication factor: 3).\n", "topics", "create", "greetings")
	d.run("hello\n", "produce", "greetings")
	page, err := webconsole.In(dev.Process).Get(dev.ctx, "/topics/greetings/messages")
	if !strings.Contains(page, "hello") {
		t.Errorf("the console does not show the record: %v", err)
	}
	d.launch().wantExit(1, "another 'klamm dev'")
	d.stop(dev, os.Interrupt)

	d.launch("--controllers", "3").wantExit(1, "--controllers 1")
	dev = d.ready()
	d.want("hello\n", "consume", "greetings", "--from-beginning", "--until-end")
	d.stop(dev, syscall.SIGTERM)

	log, err := os.ReadFile(filepath.Join(d.dir, "broker-3", "server.log"))
	if runs := strings.Count(string(log), "broker ready"); err != nil || runs != 2 {
		t.Errorf("the log of broker 3 shows %d runs (%v), want 2", runs, err)
	}
}

func leadsItsOwnGroup(pid int) bool {
	group, err := syscall.Getpgid(pid)
	return err == nil && group == pid
}

func TestDevReportsDeadNodesAndKeepsTheRestRunning(t *testing.T) {
	d := newDevCluster(t)
	dev := d.ready()
	d.run("", "topics", "create", "t", "--partitions", "3")
	kill := func(node string) {
		if err := syscall.Kill(nodePID(t, dev, node), syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		dev.awaitOutput(node + " ended (signal: killed)")
	}
	kill("broker 2")
	d.run("two of three\n", "produce", "t")
	d.want("two of three\n", "consume", "t", "--from-beginning", "--max-messages", "1")

	kill("broker 3")
	d.start("below the minimum of two\n", "produce", "t", "--timeout", "2s").
		wantExit(1, "line 1", "in sync")
	d.stop(dev, os.Interrupt)
}

func TestDevPassesOnWhyANodeDidNotStart(t *testing.T) {
	d := newDevCluster(t)
	for node, name := range map[int]string{1: "broker 2", 3: "controller 101"} {
		t.Run(name, func(t *testing.T) {
			// The port is not used again: a child that another test is starting may hold the socket past its Close.
			d := newDevCluster(t)
			defer occupy(t, d.addr(node)).Close()
			d.launch().wantExit(1, name+" did not start", d.addr(node), "in use")
			if err := d.portsFree(node); err != nil {
				t.Fatalf("a node outlived klamm dev: %v", err)
			}
		})
	}
	d.launch("--override", "num.partitions=many", "--override", "message.max.bytes=lots").
		wantExit(1, "did not start", `"many"`, `"lots"`)
}

func TestDevLeavesNoNodeBehindWhenItIsKilled(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a parent-death signal")
	}
	d := newDevCluster(t)
	dev := d.ready()
	var pids []int
	for _, node := range []string{"controller 101", "broker 1", "broker 2", "broker 3"} {
		pids = append(pids, nodePID(t, dev, node))
	}
	if err := dev.Kill(); err != nil {
		t.Fatal(err)
	}
	eventually(dev.ctx, t, "the nodes have ended", func() error {
		for _, pid := range pids {
			// The link is gone for a zombie too, and an orphan may stay one for long.
			if _, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); err == nil {
				return fmt.Errorf("process %d runs", pid)
			}
		}
		return nil
	})
}
