// Package program is what klamm-broker and klamm-controller have in common as processes: the command line,
// the configuration's sources, the memory limit, the logger, signals and the exit status.
//
// Main is called once, from the main goroutine. The exit status is 0 after a clean shutdown, 1 after a failure
// and 2 for a wrong command line, and a failure is the last thing on standard error.
//
// The package is not for use outside Klamm.
package program

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/klamm-mq/klamm/shared/authn"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/processors"
)

// Role says which values of process.roles a program runs.
type Role int

const (
	// Broker runs a broker, with or without a controller beside it.
	Broker Role = iota
	// Controller runs only a controller.
	Controller
)

// Server is a running node.
type Server interface {
	// Close stops it cleanly. It is also called after Done has closed.
	Close() error
	// Done closes when it stops by itself, and Err then says why.
	Done() <-chan struct{}
	Err() error
}

// Program is one of the two servers.
type Program struct {
	Name string
	Role Role
	// Start gets settings that config.FromMap accepts. The first signal cancels ctx, so a Server must not
	// depend on it once Start has returned.
	Start func(ctx context.Context, settings map[string]string, logger *slog.Logger) (Server, error)
}

// Main runs the program until it is told to stop or fails, and returns its exit status.
func Main(p Program) int {
	processors.AddSpares()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	defer signal.Stop(signals)
	return p.run(os.Args[1:], os.Stdout, os.Stderr, signals)
}

func (p Program) run(args []string, stdout, stderr io.Writer, signals <-chan os.Signal) int {
	opts, err := parseArguments(args)
	var output string
	switch {
	case errors.Is(err, flag.ErrHelp):
		output, err = p.usage(), nil
	case err != nil:
		_, _ = fmt.Fprintf(stderr, "%s: %v; see %[1]s --help\n", p.Name, err)
		return 2
	case opts.version:
		output = p.Name + " " + version() + "\n"
	default:
		output, err = p.execute(opts, stderr, signals)
	}
	if output != "" {
		_, err = io.WriteString(stdout, output)
	}
	if err != nil {
		if !errors.Is(err, errLogged) {
			_, _ = fmt.Fprintf(stderr, "%s: %v\n", p.Name, err) // There is nowhere to report a failure of this.
		}
		return 1
	}
	return 0
}

// execute checks the configuration or serves with it, and returns what belongs on standard output.
func (p Program) execute(opts options, stderr io.Writer, signals <-chan os.Signal) (string, error) {
	if opts.checkReady && !opts.checkConfig {
		return checkReady(opts.sources)
	}
	cfg, err := p.configure(opts.sources)
	if err != nil {
		return "", err
	}
	logger := newLogger(cfg, stderr)
	cfg.LogNotices(logger)
	if opts.checkConfig {
		if err := authn.Check(cfg, logger); err != nil {
			return "", err
		}
		return summarize(cfg), nil
	}
	if err = p.supervise(cfg, logger, signals); err != nil && cfg.LogJSON {
		logger.Error("stopped by a failure", "cause", err)
		err = errLogged
	}
	return "", err
}

func (p Program) configure(sources config.Sources) (*config.Config, error) {
	// The limit comes first because buffer budgets follow it.
	if err := applyMemoryLimit(os.Getenv(heapVariable)); err != nil {
		sources.Mistakes = append(sources.Mistakes, err.Error())
	}
	if p.Role == Controller {
		sources.Defaults = map[string]string{"process.roles": "controller"}
	}
	sources.CheckRoles = p.Role.check
	return config.Load(sources)
}

func (r Role) check(isBroker bool) error {
	switch {
	case r == Controller && isBroker:
		return errors.New("process.roles includes broker; run this node with klamm-broker")
	case r == Broker && !isBroker:
		return errors.New("process.roles is controller; run this node with klamm-controller")
	}
	return nil
}

// signalEcho is how long a repeated signal counts as the first. Wrappers such as timeout(1) send one to the
// process and another to its group.
const signalEcho = time.Second

// supervise turns the first signal into a clean shutdown, and gives up on that at the second.
func (p Program) supervise(cfg *config.Config, logger *slog.Logger, signals <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- p.serve(ctx, cfg, logger) }()
	var first time.Time
	for {
		select {
		case err := <-ended:
			return err
		case s := <-signals:
			if first.IsZero() {
				first = time.Now()
				logger.Info("shutting down; a second signal ends the process at once", "signal", s.String())
				cancel()
			} else if time.Since(first) >= signalEcho {
				return errors.New("a second signal ended the shutdown early; the next start runs recovery")
			}
		}
	}
}

func (p Program) serve(ctx context.Context, cfg *config.Config, logger *slog.Logger) error {
	server, err := p.Start(ctx, cfg.Settings(), logger)
	if err != nil {
		if ctx.Err() != nil {
			logger.Info("stopped while starting", "reason", err)
			return nil
		}
		return err
	}
	select {
	case <-ctx.Done():
		return server.Close()
	case <-server.Done():
		cause := server.Err()
		if err := server.Close(); err != nil && !errors.Is(err, cause) {
			logger.Error("cannot close cleanly", "error", err)
		}
		return cause
	}
}
