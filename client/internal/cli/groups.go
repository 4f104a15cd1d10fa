package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/client"
	"github.com/klamm-mq/klamm/client/internal/groups"
)

func newGroupsCommand(target *target) *cobra.Command {
	return newParentCommand("groups", "List consumer groups, show their lag, reset their offsets and delete them",
		newGroupsListCommand(target),
		newGroupsDescribeCommand(target),
		newResetOffsetsCommand(target),
		newGroupsDeleteCommand(target),
	)
}

func newGroupsListCommand(target *target) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the groups",
		Args:  cobra.NoArgs,
		RunE: target.run(func(ctx context.Context, admin *kadm.Client, out output) error {
			summaries, err := groups.List(ctx, admin)
			if err != nil {
				if err = fmt.Errorf("list groups: %w", err); len(summaries) == 0 {
					return err
				}
			}
			return errors.Join(err, out.show(summaries, func(w io.Writer) {
				table := newTable(w, "GROUP\tSTATE\tCOORDINATOR\tPROTOCOL")
				for _, g := range summaries {
					table.row(g.Group, g.State, g.Coordinator, g.Protocol)
				}
				table.Flush()
			}))
		}),
	}
}

type groupDescription struct {
	groups.Group
	Lag        int64        `json:"lag"`
	Partitions []groups.Lag `json:"partitions"`
}

func newGroupsDescribeCommand(target *target) *cobra.Command {
	var group string
	cmd := &cobra.Command{
		Use:   "describe GROUP",
		Short: "Show a group's members, and its offset and lag in each partition",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return target.withLibraryAdmin(cmd.Context(), func(ctx context.Context, admin *client.Admin) error {
				return describeGroup(ctx, admin, target.output(cmd), group)
			})
		},
	}
	acceptName(cmd, "group", &group)
	return cmd
}

// describeGroup prints what it can, and fails afterwards if some partitions are missing from that.
func describeGroup(ctx context.Context, admin *client.Admin, out output, name string) error {
	group, err := findGroup(ctx, admin.Franz(), name)
	if err != nil {
		return err
	}
	lags, err := admin.Lag(ctx, name)
	if err != nil && len(lags) == 0 {
		return err
	}
	d := groupDescription{Group: group, Partitions: []groups.Lag{}}
	for _, p := range lags {
		d.Lag += p.Lag
		d.Partitions = append(d.Partitions, groups.Lag{
			Topic: p.Topic, Partition: p.Partition,
			Committed: known(p.Committed), End: p.End, Lag: p.Lag, Member: p.Member,
		})
	}
	return errors.Join(err, out.show(d, d.print))
}

func (d groupDescription) print(w io.Writer) {
	facts := newTable(w, "")
	facts.row("Group:", d.Group.Group)
	facts.row("Protocol:", d.Protocol)
	facts.row("Assignor:", d.Assignor)
	facts.row("State:", d.State)
	facts.row("Coordinator:", d.Coordinator)
	facts.row("Lag:", d.Lag)
	facts.Flush()
	if len(d.Members) > 0 {
		members := newTable(w, "\nMEMBER\tCLIENT\tHOST\tPROTOCOL")
		for _, m := range d.Members {
			members.row(m.Member, m.ClientID, m.Host, m.Protocol)
		}
		members.Flush()
	}
	table := newTable(w, "\nTOPIC\tPARTITION\tCOMMITTED\tEND\tLAG\tMEMBER")
	for _, p := range d.Partitions {
		table.row(p.Topic, p.Partition, p.Committed, p.End, p.Lag, p.Member)
	}
	table.Flush()
}

var errUnknownGroup = errors.New("does not exist; 'klamm groups list' shows those that do")

// withCoordinator repeats a request while its group has no coordinator. A cluster's first group has none until
// the offsets topic exists, and the client does not wait for that.
func withCoordinator(ctx context.Context, ask func() error) error {
	for retry := time.Tick(100 * time.Millisecond); ; {
		err := ask()
		if !errors.Is(err, kerr.CoordinatorNotAvailable) {
			return err
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return err
		}
	}
}

func findGroup(ctx context.Context, admin *kadm.Client, name string) (group groups.Group, _ error) {
	err := withCoordinator(ctx, func() (err error) {
		group, err = groups.Describe(ctx, admin, name)
		return err
	})
	if errors.Is(err, kerr.GroupIDNotFound) {
		return group, fmt.Errorf("group %q %w", name, errUnknownGroup)
	} else if err != nil {
		return group, fmt.Errorf("look up group %q: %w", name, err)
	}
	return group, nil
}

func groupInUse(name string) error {
	return fmt.Errorf("group %q has members; stop them first ('klamm groups describe' lists them)", name)
}

func newGroupsDeleteCommand(target *target) *cobra.Command {
	var group string
	var ifExists bool
	cmd := &cobra.Command{
		Use:   "delete GROUP",
		Short: "Delete a group that has no members, with its offsets",
		RunE: target.run(func(ctx context.Context, admin *kadm.Client, out output) error {
			var deleted kadm.DeleteGroupResponse
			err := withCoordinator(ctx, func() (err error) {
				deleted, err = admin.DeleteGroup(ctx, group)
				return err
			})
			switch {
			case ifExists && errors.Is(err, kerr.GroupIDNotFound):
				return out.say(object{"group": group, "deleted": false}, "Group %s does not exist.", group)
			case errors.Is(err, kerr.GroupIDNotFound):
				return fmt.Errorf("group %q %w", group, errUnknownGroup)
			case errors.Is(err, kerr.NonEmptyGroup):
				return groupInUse(group)
			case err != nil:
				return fmt.Errorf("delete group %q: %w", group, withMessage(err, deleted.ErrMessage))
			}
			return out.say(object{"group": group, "deleted": true}, "Deleted group %s.", group)
		}),
	}
	acceptName(cmd, "group", &group)
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if the group does not exist")
	return cmd
}
