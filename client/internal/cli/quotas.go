package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/klamm-mq/klamm/client/internal/access"
)

const byteRateSuffix = "_byte_rate"

func newQuotasCommand(target *target) *cobra.Command {
	return newParentCommand("quotas", "List, set and remove the quotas of users and clients",
		newQuotasListCommand(target),
		newQuotasAlterCommand(target, false, &cobra.Command{
			Use:   "set KEY=VALUE...",
			Short: "Set quotas, such as producer_byte_rate and consumer_byte_rate, which hold on each broker",
			Example: "  klamm quotas set --user alice producer_byte_rate=10MiB consumer_byte_rate=20MiB\n" +
				"  klamm quotas set --default-user producer_byte_rate=1MiB",
		}),
		newQuotasAlterCommand(target, true, &cobra.Command{
			Use:     "unset KEY...",
			Short:   "Remove quotas",
			Example: "  klamm quotas unset --user alice producer_byte_rate",
		}),
	)
}

func newQuotasListCommand(target *target) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the quotas",
		Args:  cobra.NoArgs,
		RunE: target.run(func(ctx context.Context, admin *kadm.Client, out output) error {
			quotas, err := access.Quotas(ctx, admin)
			if err != nil {
				return fmt.Errorf("list quotas: %w", err)
			}
			return out.show(quotas, func(w io.Writer) {
				table := newTable(w, "USER\tCLIENT-ID\tIP\tKEY\tVALUE")
				for _, q := range quotas {
					value := strconv.FormatFloat(q.Value, 'f', -1, 64)
					if strings.HasSuffix(q.Key, byteRateSuffix) {
						value += " (" + sizeText(int64(q.Value)) + "/s)"
					}
					table.row(q.Entity.Part(access.User), q.Entity.Part(access.ClientID), q.Entity.Part(access.IP),
						q.Key, value)
				}
				table.Flush()
			})
		}),
	}
}

// acceptEntity adds the flags that say whom a quota applies to, and returns a function that reads them.
func acceptEntity(cmd *cobra.Command) func() (access.Entity, error) {
	kinds, flags := []string{access.User, access.ClientID, access.IP}, cmd.Flags()
	for _, kind := range kinds {
		flags.String(kind, "", "for this `"+kind+"`")
		flags.Bool("default-"+kind, false, "for each "+kind+" that has no quota of its own")
		cmd.MarkFlagsMutuallyExclusive(kind, "default-"+kind)
	}
	return func() (access.Entity, error) {
		entity := access.Entity{}
		for _, kind := range kinds {
			switch name := flags.Lookup(kind).Value.String(); {
			case name != "":
				entity[kind] = &name
			case flags.Changed(kind): // An empty variable in a script must not widen the quota.
				return nil, fmt.Errorf("--%s is empty", kind)
			case flags.Lookup("default-"+kind).Value.String() == "true":
				entity[kind] = nil
			}
		}
		if len(entity) == 0 {
			return nil, errors.New("say for whom, with --user, --client-id, --ip, or --default- before one of them")
		}
		return entity, nil
	}
}

func parseQuota(key, text string) (float64, error) {
	if strings.HasSuffix(key, byteRateSuffix) {
		var r rate
		if r.Set(text) != nil || r == 0 {
			return 0, fmt.Errorf("%s=%s: expected at least 1KiB a second, such as 500KB, 50MiB or 1000000", key, text)
		}
		return float64(r), nil
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !(value > 0) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("%s=%s: expected a number above 0", key, text)
	}
	return value, nil
}

func newQuotasAlterCommand(target *target, remove bool, cmd *cobra.Command) *cobra.Command {
	var entity access.Entity
	var change kadm.AlterClientQuotaEntry
	var keys []string
	readEntity := acceptEntity(cmd)
	cmd.Args = func(_ *cobra.Command, args []string) (err error) {
		if len(args) == 0 {
			return errors.New("name a quota, such as producer_byte_rate or consumer_byte_rate")
		}
		for _, arg := range args {
			key, text, hasValue := strings.Cut(arg, "=")
			if key == "" || hasValue == remove {
				return fmt.Errorf("%q does not fit '%s'", arg, cmd.Use)
			}
			op := kadm.AlterClientQuotaOp{Key: key, Remove: remove}
			if hasValue {
				if op.Value, err = parseQuota(key, text); err != nil {
					return err
				}
			}
			change.Ops, keys = append(change.Ops, op), append(keys, key)
		}
		entity, err = readEntity()
		return err
	}
	cmd.RunE = target.run(func(ctx context.Context, admin *kadm.Client, out output) error {
		for kind, name := range entity {
			change.Entity = append(change.Entity, kadm.ClientQuotaEntityComponent{Type: kind, Name: name})
		}
		altered, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{change})
		for _, a := range altered {
			err = cmp.Or(err, withMessage(a.Err, a.ErrMessage))
		}
		if err != nil {
			return fmt.Errorf("change the quotas of %s: %w", entity, err)
		}
		return out.say(object{"entity": entity, cmd.Name(): keys},
			"Changed %s of %s.", strings.Join(keys, ", "), entity)
	})
	return cmd
}
