package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/term"

	"github.com/klamm-mq/klamm/client/internal/access"
)

func newUsersCommand(target *target) *cobra.Command {
	return newParentCommand("users", "List SCRAM users, set their passwords and delete them",
		newUsersListCommand(target),
		newUsersSetCommand(target),
		newUsersDeleteCommand(target),
	)
}

func newUsersListCommand(target *target) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the users that have a SCRAM password",
		Args:  cobra.NoArgs,
		RunE: target.run(func(ctx context.Context, admin *kadm.Client, out output) error {
			credentials, err := access.Users(ctx, admin)
			if err != nil {
				return fmt.Errorf("list users: %w", err)
			}
			return out.show(credentials, func(w io.Writer) {
				table := newTable(w, "USER\tMECHANISM\tITERATIONS")
				for _, c := range credentials {
					table.row(c.User, c.Mechanism, c.Iterations)
				}
				table.Flush()
			})
		}),
	}
}

// account is the user that a command is about.
type account struct {
	user       string
	mechanisms choice[[]kadm.ScramMechanism]
}

func (a *account) addFlags(cmd *cobra.Command, checks ...func() error) {
	a.mechanisms = choice[[]kadm.ScramMechanism]{"both", map[string][]kadm.ScramMechanism{
		"both":          {kadm.ScramSha256, kadm.ScramSha512},
		"SCRAM-SHA-256": {kadm.ScramSha256}, "SCRAM-SHA-512": {kadm.ScramSha512},
	}}
	a.mechanisms.addTo(cmd, "mechanism", "", "SCRAM-SHA-256, SCRAM-SHA-512 or both")
	acceptName(cmd, "user", &a.user, checks...)
	acceptUser := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 || len(args) == 1 && cmd.Flags().Changed("user") { // The usual error would quote them.
			return errors.New("expected one user; a password is never an argument")
		}
		return acceptUser(cmd, args)
	}
}

// alter changes one credential, since the cluster takes only one change of a user in a request.
func (a *account) alter(
	ctx context.Context, admin *kadm.Client, gone []kadm.DeleteSCRAM, set []kadm.UpsertSCRAM,
) error {
	altered, err := admin.AlterUserSCRAMs(ctx, gone, set)
	return cmp.Or(err, withMessage(altered[a.user].Err, altered[a.user].ErrMessage))
}

func newUsersSetCommand(target *target) *cobra.Command {
	const leastIterations, mostIterations = 4096, 16384
	var a account
	var file string
	var iterations int32
	cmd := &cobra.Command{
		Use:   "set USER",
		Short: "Create a user or change its password, which is asked for, or read from standard input or a file",
		Example: "  klamm users set alice\n" +
			"  klamm users set billing --password-file /run/secrets/billing --mechanism SCRAM-SHA-512",
		RunE: func(cmd *cobra.Command, args []string) error {
			password, err := readPassword(cmd, file)
			if err != nil {
				return err
			}
			return target.run(func(ctx context.Context, admin *kadm.Client, out output) error {
				// The mechanism of this very login goes last, or a new connection would need the new password.
				mechanisms := slices.Clone(a.mechanisms.value())
				if own := target.settings.SASL; own != nil && own.Name() == mechanisms[0].String() {
					slices.Reverse(mechanisms)
				}
				var done []string
				for _, m := range mechanisms {
					set := []kadm.UpsertSCRAM{{User: a.user, Mechanism: m, Iterations: iterations, Password: password}}
					if err := a.alter(ctx, admin, nil, set); err != nil {
						return fmt.Errorf("set the %s password of user %q: %w", m, a.user, err)
					}
					done = append(done, m.String())
				}
				slices.Sort(done)
				return out.say(object{"user": a.user, "mechanisms": done},
					"Set the password of user %s for %s.", a.user, strings.Join(done, " and "))
			})(cmd, args)
		},
	}
	a.addFlags(cmd, func() error {
		if iterations < leastIterations || iterations > mostIterations {
			return fmt.Errorf("--iterations %d: expected %d to %d", iterations, leastIterations, mostIterations)
		}
		return nil
	})
	cmd.Flags().StringVar(&file, "password-file", "", "read the password from this `file`")
	cmd.Flags().Int32Var(&iterations, "iterations", leastIterations, "how often the password is hashed")
	return cmd
}

func readPassword(cmd *cobra.Command, path string) (string, error) {
	const maxPasswordBytes = 4096
	input := cmd.InOrStdin()
	if file, ok := input.(*os.File); cmd.Flags().Changed("password-file") {
		file, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("--password-file: %w", errors.Unwrap(err)) // The path may be the password.
		}
		defer file.Close()
		input = file
	} else if ok && term.IsTerminal(int(file.Fd())) {
		typed, err := askPassword(file, cmd.ErrOrStderr())
		if err != nil {
			return "", err
		}
		input = strings.NewReader(typed)
	}
	data, err := io.ReadAll(io.LimitReader(input, maxPasswordBytes+1))
	password := strings.TrimSuffix(strings.TrimSuffix(string(data), "\n"), "\r")
	switch {
	case err != nil:
		return "", fmt.Errorf("read the password: %w", err)
	case password == "":
		return "", errors.New("the password is empty; give it on standard input or with --password-file")
	case len(data) > maxPasswordBytes || strings.ContainsAny(password, "\r\n\x00"):
		return "", fmt.Errorf("expected a password of one line and at most %d bytes", maxPasswordBytes)
	}
	return password, nil
}

// askPassword uses raw mode, in which Ctrl-C is a key, so that the terminal is never left without its echo.
func askPassword(keyboard *os.File, screen io.Writer) (string, error) {
	state, err := term.MakeRaw(int(keyboard.Fd()))
	if err != nil {
		return "", err
	}
	defer term.Restore(int(keyboard.Fd()), state) //nolint:errcheck // Nothing more can be done.
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keyboard, screen}, "")
	var typed [2]string
	for i, prompt := range []string{"Password: ", "Once more: "} {
		if typed[i], err = terminal.ReadPassword(prompt); err != nil {
			return "", errInterrupted
		}
	}
	if typed[0] != typed[1] {
		return "", errors.New("the two passwords differ; nothing was changed")
	}
	return typed[0], nil
}

func newUsersDeleteCommand(target *target) *cobra.Command {
	var a account
	var ifExists bool
	cmd := &cobra.Command{
		Use:   "delete USER",
		Short: "Delete a user's passwords; its ACLs and quotas stay",
		RunE: target.run(func(ctx context.Context, admin *kadm.Client, out output) error {
			credentials, err := access.Users(ctx, admin)
			if err != nil {
				return fmt.Errorf("look up user %q: %w", a.user, err)
			}
			done := []string{}
			for _, m := range a.mechanisms.value() {
				if !slices.ContainsFunc(credentials, func(c access.Credential) bool {
					return c.User == a.user && c.Mechanism == m.String()
				}) {
					continue
				}
				if err := a.alter(ctx, admin, []kadm.DeleteSCRAM{{User: a.user, Mechanism: m}}, nil); err != nil {
					return fmt.Errorf("delete the %s password of user %q: %w", m, a.user, err)
				}
				done = append(done, m.String())
			}
			switch result := (object{"user": a.user, "mechanisms": done}); {
			case len(done) > 0:
				return out.say(result, "Deleted the password of user %s for %s.", a.user, strings.Join(done, " and "))
			case ifExists:
				return out.say(result, "User %s has no such password.", a.user)
			}
			return fmt.Errorf("user %q has no such password; 'klamm users list' shows those that exist", a.user)
		}),
	}
	a.addFlags(cmd)
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is nothing to delete")
	return cmd
}
