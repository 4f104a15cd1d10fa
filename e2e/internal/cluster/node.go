package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
)

// Node is one server of a cluster.
type Node struct {
	ID           int32
	IsBroker     bool
	IsController bool
	Dir          string   // holds server.properties, server.log and the data directories
	DataDirs     []string // log.dirs

	// Settings become the properties file at each start. Edit them at will before Start.
	Settings map[string]string
	// Env holds extra environment variables, as KEY=value.
	Env []string
	// MaxOpenFiles, unless it is 0, limits the descriptors of the node's process.
	MaxOpenFiles int

	server    server
	listeners []string
	addrs     map[string]string // by listener name
	probeTLS  *tls.Config       // if the first listener uses TLS

	process     atomic.Pointer[Process] // the latest run
	endExpected atomic.Bool
}

func (n *Node) String() string { return fmt.Sprintf("node %d (%s)", n.ID, n.roles()) }

// Addr returns the address of the node's first listener: a broker's client listener.
func (n *Node) Addr() string { return n.addrs[n.listeners[0]] }

// ListenerAddr returns the address that a listener binds, whatever the node advertises for it.
func (n *Node) ListenerAddr(name string) string { return n.addrs[name] }

// Process returns the node's latest run, or nil before the first.
func (n *Node) Process() *Process { return n.process.Load() }

// PID returns the process id of the node's latest run.
func (n *Node) PID() int { return n.Process().PID() }

// Running reports whether the node has a live process, even a paused one.
func (n *Node) Running() bool {
	p := n.Process()
	return p != nil && p.Running()
}

// Log returns what the node printed in all its runs. Process().Output() has the latest run alone.
func (n *Node) Log() string {
	text, err := os.ReadFile(n.logPath())
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (n *Node) logPath() string { return filepath.Join(n.Dir, "server.log") }

// Start launches the node and waits until it is ready.
func (n *Node) Start(ctx context.Context) error {
	if err := n.Launch(ctx); err != nil {
		return err
	}
	return n.WaitReady(ctx)
}

// Launch starts the node's process without waiting for it. The context bounds only the preparations.
func (n *Node) Launch(ctx context.Context) error {
	if n.Running() {
		return fmt.Errorf("%s is already running", n)
	}
	properties, err := n.WriteProperties()
	if err != nil {
		return err
	}
	cmd, err := n.server.command(ctx, n, properties)
	if err != nil {
		return n.named(err)
	}
	if n.MaxOpenFiles > 0 {
		script := fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, n.MaxOpenFiles)
		cmd = exec.Command("sh", append([]string{"-c", script}, cmd.Args...)...)
	}
	cmd.Dir, cmd.Env = n.Dir, n.Env
	log, err := os.OpenFile(n.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	p, err := Spawn(cmd, log)
	if err != nil {
		return n.named(errors.Join(err, log.Close()))
	}
	n.process.Store(p)
	n.endExpected.Store(false)
	go func() {
		<-p.done
		_ = log.Close() // every write has already been checked
	}()
	return nil
}

// WaitReady waits until the node's latest run serves requests. It fails if the process ends first.
func (n *Node) WaitReady(ctx context.Context) error {
	return n.named(n.server.waitReady(ctx, n))
}

// Wait waits for a node that is expected to end by itself, and returns its exit status.
func (n *Node) Wait(ctx context.Context) (status int, err error) {
	n.endExpected.Store(true)
	status, err = n.Process().Wait(ctx)
	return status, n.named(err)
}

// Stop sends SIGTERM, also to a paused node, and fails unless the node then exits cleanly.
func (n *Node) Stop(ctx context.Context) error {
	if err := n.signal(syscall.SIGTERM); err != nil {
		return err
	}
	if err := n.Resume(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	status, err := n.Wait(ctx)
	if err == nil && status != n.server.cleanStatus() {
		return n.named(n.Process().ended())
	}
	return err
}

// Restart stops the node cleanly if it is running, and starts it again.
func (n *Node) Restart(ctx context.Context) error {
	if n.Running() {
		if err := n.Stop(ctx); err != nil {
			return err
		}
	}
	return n.Start(ctx)
}

// Kill ends the node with SIGKILL and waits until it is gone.
func (n *Node) Kill() error {
	if !n.Running() {
		return n.named(os.ErrProcessDone)
	}
	n.endExpected.Store(true)
	return n.named(n.Process().Kill())
}

// Pause freezes the node with SIGSTOP. Its sockets stay open and silent. It returns once every thread has
// stopped, which on a busy machine is well after the signal was sent.
func (n *Node) Pause() error {
	if err := n.signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return n.named(n.Process().awaitStopped())
}

// Resume lets a paused node go on.
func (n *Node) Resume() error { return n.signal(syscall.SIGCONT) }

func (n *Node) signal(signal syscall.Signal) error {
	if !n.Running() {
		return n.named(os.ErrProcessDone)
	}
	return n.named(n.Process().Signal(signal))
}

func (n *Node) crash() error {
	if p := n.Process(); p != nil && !p.Running() && !n.endExpected.Load() {
		return n.named(p.ended())
	}
	return nil
}

func (n *Node) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", n, err)
}
