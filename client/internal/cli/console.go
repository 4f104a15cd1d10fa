package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/klamm-mq/klamm/client/internal/console"
	"github.com/klamm-mq/klamm/client/internal/console/alert"
)

const webhookVariable = "KLAMM_ALERT_WEBHOOK"

func newConsoleCommand(t *target) *cobra.Command {
	var options console.Options
	var clusters, lagRules []string
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve the web console until Ctrl-C",
		Example: "  klamm console --bootstrap-server broker-1:9092\n" +
			"  klamm console --cluster live=@live.properties --cluster test=test-1:9092 --read-only",
		Args: cobra.MatchAll(cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
			for _, text := range lagRules {
				rule, err := alert.ParseLagRule(text)
				if err != nil {
					return fmt.Errorf("--alert-lag %q: %w", text, err)
				}
				options.Alerts.Lag = append(options.Alerts.Lag, rule)
			}
			if options.Webhook == "" {
				options.Webhook = os.Getenv(webhookVariable)
			}
			if len(clusters) == 0 || cmd.Flags().Changed("bootstrap-server") || cmd.Flags().Changed("command-config") {
				options.Clusters = append(options.Clusters, console.Cluster{Name: "default"})
			}
			for _, text := range clusters {
				name, where, _ := strings.Cut(text, "=")
				if where == "" {
					return fmt.Errorf("--cluster %q: expected NAME=HOST:PORT or NAME=@FILE", text)
				}
				options.Clusters = append(options.Clusters, console.Cluster{Name: name, Bootstrap: []string{where}})
			}
			return options.Validate()
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			for i := range options.Clusters {
				if err := t.locate(&options.Clusters[i], cmd.ErrOrStderr()); err != nil {
					return err
				}
			}
			// Most of the heap is the garbage of the last look at the cluster, which is cheap to collect.
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(50)
			}
			options.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			server, err := console.Listen(options)
			if err != nil {
				return err
			}
			if options.LoginFile != "" && options.CertFile == "" && !server.Loopback() {
				warn(cmd.ErrOrStderr(), "without --tls-cert or a proxy, passwords cross the network unencrypted")
			}
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			fmt.Fprintf(cmd.OutOrStdout(), "The console is at %s\n", server.URL())
			return server.Serve(ctx)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Listen, "listen", console.DefaultListen, "the `host:port` to serve on")
	flags.StringArrayVar(&clusters, "cluster", nil,
		"a cluster to show, as `NAME=host:port,...` or NAME=@client.properties; may be repeated")
	flags.BoolVar(&options.ReadOnly, "read-only", false, "refuse every change")
	flags.StringVar(&options.LoginFile, "login-file", "", "require a login from this `file` of name:password lines")
	flags.BoolVar(&options.NoLogin, "no-login", false, "serve other machines without a login")
	flags.StringSliceVar(&options.Hosts, "allow-host", nil, "a host `name` that browsers use; may be repeated")
	flags.StringVar(&options.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `file`")
	flags.StringVar(&options.KeyFile, "tls-key", "", "the PEM `file` with the certificate's key")
	flags.DurationVar(&options.Refresh, "refresh", console.DefaultRefresh, "how often to look at each cluster")
	flags.StringVar(&options.JaegerURL, "jaeger-url", "", "link messages to their traces in the Jaeger at this `URL`")
	flags.StringVar(&options.Webhook, "alert-webhook", "", "post alerts to this `URL`; also $"+webhookVariable)
	flags.StringArrayVar(&lagRules, "alert-lag", nil,
		"alert when a group is further behind than this, as `[GROUPS=]MESSAGES`; may be repeated")
	flags.DurationVar(&options.Alerts.After, "alert-after", console.DefaultAlertAfter,
		"how long a problem must last, or be gone, before an alert says so")
	return cmd
}

// locate completes a cluster from its --cluster flag, or else from t. A cluster that has a flag gets nothing from
// the --command-config, whose credentials are another's.
func (t *target) locate(cluster *console.Cluster, stderr io.Writer) error {
	if len(cluster.Bootstrap) > 0 {
		t = &target{timeout: t.timeout, bootstrap: cluster.Bootstrap[0]}
		if file, ok := strings.CutPrefix(t.bootstrap, "@"); ok {
			if err := t.settings.ReadFile(file); err != nil {
				return err
			} else if len(t.settings.Brokers) == 0 {
				return errors.New(file + ": bootstrap.servers is missing")
			} else if len(t.settings.Ignored) > 0 {
				warn(stderr, file+": these keys have no effect: "+strings.Join(t.settings.Ignored, ", "))
			}
			t.bootstrap = strings.Join(t.settings.Brokers, ",")
		}
	}
	cluster.Bootstrap, cluster.Options = t.addresses(), t.franzOptions()
	return nil
}
