package cli

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

// completionTimeout is how long a shell may stand still.
const completionTimeout = 2 * time.Second

var plainName = regexp.MustCompile(`^(User:)?[a-zA-Z0-9._@/+-]+$`)

type nameLister func(context.Context, *kadm.Client) ([]string, error)

func topicNames(ctx context.Context, admin *kadm.Client) ([]string, error) {
	topics, err := admin.ListTopics(ctx)
	return topics.Names(), err
}

func groupNames(ctx context.Context, admin *kadm.Client) ([]string, error) {
	groups, err := admin.ListGroups(ctx)
	return groups.Groups(), err
}

func transactionalIDs(ctx context.Context, admin *kadm.Client) ([]string, error) {
	listed, err := admin.ListTransactions(ctx, nil, nil)
	return listed.TransactionalIDs(), err
}

func userNames(ctx context.Context, admin *kadm.Client) ([]string, error) {
	users, err := admin.DescribeUserSCRAMs(ctx)
	return slices.Sorted(maps.Keys(users)), err
}

func principalNames(ctx context.Context, admin *kadm.Client) ([]string, error) {
	names, err := userNames(ctx, admin)
	for i, name := range names {
		names[i] = "User:" + name
	}
	return names, err
}

func brokerNames(ctx context.Context, admin *kadm.Client) (names []string, err error) {
	brokers, err := admin.ListBrokers(ctx)
	for _, id := range brokers.NodeIDs() {
		names = append(names, strconv.Itoa(int(id)))
	}
	return names, err
}

// complete offers names from the cluster. Some of cobra's scripts evaluate what is offered, so a name with
// anything that a shell could read as syntax is left out.
func (t *target) complete(list nameLister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		if t.configure(cmd) == nil {
			// A completion has nowhere to report a failure.
			_ = t.withAdmin(ctx, func(ctx context.Context, admin *kadm.Client) (err error) {
				names, err = list(ctx, admin)
				return err
			})
		}
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, typed) || !plainName.MatchString(name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// addCompletions goes by the names of flags and of the argument in each command's Use.
func (t *target) addCompletions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		t.addCompletions(sub)
	}
	if !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	if cmd.Name() == "create" {
		return // Its topic is a new one.
	}
	for name, list := range map[string]nameLister{
		"topic": topicNames, "group": groupNames, "broker": brokerNames,
		"transactional-id": transactionalIDs, "user": userNames, "principal": principalNames,
	} {
		complete := t.complete(list)
		if cmd.Flags().Lookup(name) != nil {
			_ = cmd.RegisterFlagCompletionFunc(name, complete) // It fails only for a flag that is missing.
		}
		if strings.Contains(strings.ReplaceAll(cmd.Use, "[", ""), " "+strings.ToUpper(name)) {
			cmd.ValidArgsFunction = func(
				cmd *cobra.Command, args []string, typed string,
			) ([]string, cobra.ShellCompDirective) {
				if len(args) > 0 && !strings.HasSuffix(cmd.Use, "...") {
					return nil, cobra.ShellCompDirectiveNoFileComp
				}
				return complete(cmd, args, typed)
			}
		}
	}
}
