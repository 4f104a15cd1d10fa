package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/klamm-mq/klamm/client/internal/console"
	"github.com/klamm-mq/klamm/client/internal/console/alert"
	"github.com/klamm-mq/klamm/client/internal/dev"
)

func newDevCommand() *cobra.Command {
	var options dev.Options
	var overrides pairs
	var consoleAddr string
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a local cluster until Ctrl-C",
		Long: "Run controllers and brokers as separate processes on 127.0.0.1 until Ctrl-C.\n" +
			"Data and logs stay in the data folder, and the next run continues from them.",
		Example: "  klamm dev\n  klamm dev --port 19092 --controllers 3 --override num.partitions=6",
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			options.Overrides = overrides.texts()
			return cmp.Or(options.Validate(), checkDevConsole(consoleAddr))
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Signals stay caught until the end: make and shells often pass one on a second time.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			var serving sync.WaitGroup
			defer serving.Wait()
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			return dev.Run(ctx, options, cmd.OutOrStdout(), func(bootstrap []string) {
				url := ""
				if server := listenDevConsole(cmd, consoleAddr, bootstrap); server != nil {
					url = server.URL()
					serving.Go(func() {
						if err := server.Serve(ctx); err != nil {
							warn(cmd.ErrOrStderr(), "the console has stopped: "+err.Error())
						}
					})
				}
				suggestNextSteps(cmd.OutOrStdout(), bootstrap, url)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Dir, "data-dir", ".dev", "the `folder` for data, settings and logs")
	flags.IntVar(&options.FirstPort, "port", 9092, "the first broker's port; other nodes take the next ones")
	flags.IntVar(&options.Brokers, "brokers", 3, "number of brokers")
	flags.IntVar(&options.Controllers, "controllers", 1, "number of controllers: 1, 3 or 5")
	flags.Var(&overrides, "override", "a setting for every node; may be repeated")
	flags.StringVar(&consoleAddr, "console", console.DefaultListen, "the web console's `host:port`, or "+consoleOff)
	return cmd
}

const consoleOff = "off"

func devConsoleOptions(addr string) console.Options {
	return console.Options{
		Listen: addr, Refresh: console.DefaultRefresh, Alerts: alert.Rules{After: console.DefaultAlertAfter},
		Log: slog.New(slog.DiscardHandler),
	}
}

func checkDevConsole(addr string) error {
	if err := devConsoleOptions(addr).Validate(); err != nil && addr != consoleOff {
		return fmt.Errorf("--console: %w", err)
	}
	return nil
}

// listenDevConsole returns nil if there is no console. The cluster is of use without one, so that is no error.
func listenDevConsole(cmd *cobra.Command, addr string, bootstrap []string) *console.Console {
	if addr == consoleOff {
		return nil
	}
	options, local := devConsoleOptions(addr), target{timeout: patience(reachTimeout)}
	options.Clusters = []console.Cluster{{Name: "dev", Bootstrap: bootstrap, Options: local.franzOptions()}}
	server, err := console.Listen(options)
	if errors.Is(err, syscall.EADDRINUSE) {
		warn(cmd.ErrOrStderr(), addr+" is in use, so the console takes another port")
		options.Listen = "127.0.0.1:0"
		server, err = console.Listen(options)
	}
	if err != nil {
		warn(cmd.ErrOrStderr(), "the console did not start: "+err.Error())
	}
	return server
}

func suggestNextSteps(out io.Writer, bootstrap []string, consoleURL string) {
	fmt.Fprintf(out, "\nKlamm is ready. Bootstrap servers: %s\n", strings.Join(bootstrap, ","))
	if consoleURL != "" {
		fmt.Fprintf(out, "The console is at %s\n", consoleURL)
	}
	fmt.Fprint(out, "\nTry this in another terminal:\n\n")
	if bootstrap[0] != defaultBootstrap {
		fmt.Fprintf(out, "  export %s=%s\n", bootstrapVariable, bootstrap[0])
	}
	fmt.Fprintf(out, `  %[1]s topics create greetings --partitions 3
  echo hello | %[1]s produce greetings
  %[1]s consume greetings --from-beginning

Ctrl-C stops the cluster and keeps its data.
`, os.Args[0])
}
