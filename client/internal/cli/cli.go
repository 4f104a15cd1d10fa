// Package cli is the klamm command: a file for each subcommand, each of which checks its arguments,
// connects, does one thing and prints the result.
//
// Results go to standard output and everything else to standard error. Run is for the main goroutine of
// a program, because some commands take over the process's signals.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// Exit statuses. Scripts depend on them.
const (
	statusFailed      = 1
	statusUsage       = 2
	statusUnreachable = 3
	statusTrouble     = 4
	statusInterrupted = 128 + int(syscall.SIGINT)
)

var errInterrupted = errors.New("interrupted")

// Run runs the command line args, without the program's name, and returns the exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	target := new(target)
	root := newRootCommand(target)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Cobra parses flags and calls each command's Args before this hook, so an error that comes without
	// the hook having run is a mistake in the command line.
	accepted := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmd.ValidateFlagGroups(); err != nil || cmd.Name() == cobra.ShellCompRequestCmd {
			return err
		}
		accepted = true
		err := target.configure(cmd)
		if ignored := target.settings.Ignored; len(ignored) > 0 && err == nil {
			warn(stderr, target.configFile+": these keys have no effect: "+strings.Join(ignored, ", "))
		}
		return err
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "klamm: %s\n", printableLines(err.Error()))
	switch {
	case !accepted:
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return statusUsage
	case errors.Is(err, errUnreachable):
		return statusUnreachable
	case errors.Is(err, errTrouble):
		return statusTrouble
	case errors.Is(err, errInterrupted):
		return statusInterrupted
	default:
		return statusFailed
	}
}

func newRootCommand(target *target) *cobra.Command {
	root := &cobra.Command{
		Use:           "klamm",
		Short:         "Work with a Klamm or Apache Kafka cluster",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("klamm {{.Version}}\n")
	target.addFlags(root)
	root.AddCommand(
		newTopicsCommand(target),
		newGroupsCommand(target),
		newTransactionsCommand(target),
		newConfigsCommand(target),
		newACLsCommand(target),
		newUsersCommand(target),
		newQuotasCommand(target),
		newClusterCommand(target),
		newProduceCommand(target),
		newConsumeCommand(target),
		newPerfCommand(target),
		newDoctorCommand(target),
		newConsoleCommand(target),
		newDevCommand(),
		newVersionCommand(target),
	)
	target.addCompletions(root)
	return root
}

// newParentCommand returns a command that only has subcommands.
func newParentCommand(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		// Without these two, cobra answers a misspelt subcommand with help and exit status 0.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(subcommands...)
	return cmd
}

// untilSignal returns a context that the first Ctrl-C or SIGTERM cancels. A second one ends the process.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
