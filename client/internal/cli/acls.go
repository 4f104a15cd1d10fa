package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klamm-mq/klamm/client/internal/access"
)

func newACLsCommand(target *target) *cobra.Command {
	return newParentCommand("acls", "List, add and remove the rules that say who may do what",
		newACLsListCommand(target),
		newACLsAddCommand(target),
		newACLsRemoveCommand(target),
	)
}

// selectACLs returns the cluster's rules that are wanted.
func (t *target) selectACLs(ctx context.Context, wanted func(access.ACL) bool) (acls []access.ACL, _ error) {
	err := t.withClient(ctx, func(ctx context.Context, client *kgo.Client) (err error) {
		if acls, err = access.ACLs(ctx, client); err != nil {
			return fmt.Errorf("list ACLs: %w", err)
		}
		return nil
	})
	return slices.DeleteFunc(acls, func(a access.ACL) bool { return !wanted(a) }), err
}

func printACLs(w io.Writer, acls []access.ACL) {
	table := newTable(w, "PRINCIPAL\tPERMISSION\tOPERATION\tRESOURCE\tPATTERN\tNAME\tHOST")
	for _, a := range acls {
		table.row(a.Principal, flagSpelling(a.Permission), flagSpelling(a.Operation), flagSpelling(a.Resource),
			flagSpelling(a.Pattern), a.Name, a.Host)
	}
	table.Flush()
}

func newACLsListCommand(target *target) *cobra.Command {
	var flags aclFlags
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the rules, or those that bear on a principal or a resource",
		Example: "  klamm acls list --topic orders\n  klamm acls list --principal User:alice",
		RunE: func(cmd *cobra.Command, _ []string) error {
			acls, err := target.selectACLs(cmd.Context(), flags.concerns)
			if err != nil {
				return err
			}
			return target.output(cmd).show(acls, func(w io.Writer) { printACLs(w, acls) })
		},
	}
	flags.addTo(cmd, func() error { return nil })
	return cmd
}

func newACLsAddCommand(target *target) *cobra.Command {
	var flags aclFlags
	var acls []access.ACL
	cmd := &cobra.Command{
		Use:   "add",
		Short: "Add rules",
		Example: "  klamm acls add --principal User:shop --producer --topic orders\n" +
			"  klamm acls add --principal User:billing --consumer --topic orders --group billing\n" +
			"  klamm acls add --principal User:* --deny --operation delete --topic audit. --prefix",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return target.withClient(cmd.Context(), func(ctx context.Context, client *kgo.Client) error {
				if err := access.AddACLs(ctx, client, acls); err != nil {
					return fmt.Errorf("add ACLs: %w", err)
				}
				return target.output(cmd).show(object{"acls": acls}, func(w io.Writer) {
					printACLs(w, acls)
					fmt.Fprintf(w, "Added %s.\n", counted(len(acls), "rule"))
				})
			})
		},
	}
	flags.addTo(cmd, func() (err error) {
		acls, err = flags.rules()
		return err
	})
	return cmd
}

type aclRemoval struct {
	target *target
	flags  aclFlags
	acls   []access.ACL
}

func newACLsRemoveCommand(target *target) *cobra.Command {
	r := aclRemoval{target: target}
	var consent consent
	cmd := &cobra.Command{
		Use:   "remove",
		Short: "Remove the rules that the flags describe; those that deny only with --deny",
		Example: "  klamm acls remove --principal User:shop --producer --topic orders\n" +
			"  klamm acls remove --principal User:alice --dry-run",
		RunE: target.runChange(&consent, &r),
	}
	r.flags.addTo(cmd, func() error {
		if len(r.flags.principals) == 0 && len(r.flags.resources) == 0 {
			return errors.New("say which rules, with --principal, --topic, --group, --transactional-id or --cluster")
		}
		return nil
	})
	consent.addFlags(cmd)
	return cmd
}

func (r *aclRemoval) plan(ctx context.Context, _ *kadm.Client) (_ bool, err error) {
	r.acls, err = r.target.selectACLs(ctx, r.flags.names)
	return len(r.acls) > 0, err
}

func (r *aclRemoval) printPlan(w io.Writer) { printACLs(w, r.acls) }

func (r *aclRemoval) apply(ctx context.Context, _ *kadm.Client) error {
	return r.target.withClient(ctx, func(ctx context.Context, client *kgo.Client) error {
		if err := access.RemoveACLs(ctx, client, r.acls); err != nil {
			return fmt.Errorf("remove ACLs: %w", err)
		}
		return nil
	})
}

func (r *aclRemoval) outcome() (object, string) {
	if len(r.acls) == 0 {
		return object{"acls": r.acls}, "No rule matches; 'klamm acls list' shows wildcards, prefixes and denials too."
	}
	return object{"acls": r.acls}, fmt.Sprintf("Removed %s.", counted(len(r.acls), "rule"))
}
