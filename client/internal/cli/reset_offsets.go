package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

type offsetReset struct {
	group                string
	only                 selection
	toEarliest, toLatest bool
	toOffset             number
	toTime               moment
	shift                int64

	changes []offsetChange
}

func newResetOffsetsCommand(target *target) *cobra.Command {
	var r offsetReset
	var consent consent
	cmd := &cobra.Command{
		Use:   "reset-offsets GROUP",
		Short: "Move the offsets of a group that has no members",
		Long: "Move the offsets of a group that has no members, in every topic in which it has one.\n" +
			"With --topic the group need not exist yet.",
		Example: "  klamm groups reset-offsets billing --to-time 2h --dry-run\n" +
			"  klamm groups reset-offsets billing --topic orders --partition 3 --shift-by 1",
		RunE: target.runChange(&consent, &r),
	}
	acceptName(cmd, "group", &r.group, narrowByTopic(cmd, &r.only), func() error {
		return exactlyOne("--to-earliest, --to-latest, --to-offset, --to-time and --shift-by",
			r.toEarliest, r.toLatest, r.toOffset.given, r.toTime.given, r.shift != 0)
	}, func() error {
		if r.toOffset.given && r.only.topic == "" {
			return errors.New("an offset belongs to one partition; add --topic and --partition")
		}
		return nil
	})
	flags := cmd.Flags()
	flags.BoolVar(&r.toEarliest, "to-earliest", false, "to the oldest record")
	flags.BoolVar(&r.toLatest, "to-latest", false, "to the end, skipping all that is unread")
	flags.Var(&r.toOffset, "to-offset", "to this offset")
	flags.Var(&r.toTime, "to-time", "to the first record of this time or later")
	flags.Int64Var(&r.shift, "shift-by", 0, "forward by this `count` of offsets, or back if it is negative")
	consent.addFlags(cmd)
	return cmd
}

func (r *offsetReset) plan(ctx context.Context, admin *kadm.Client) (bool, error) {
	group, err := findGroup(ctx, admin, r.group)
	if err != nil && (r.only.topic == "" || !errors.Is(err, errUnknownGroup)) {
		return false, err
	}
	if len(group.Members) > 0 {
		return false, groupInUse(r.group)
	}
	committed, err := committedOffsets(ctx, admin, r.group)
	if err != nil {
		return false, fmt.Errorf("offsets of group %q: %w", r.group, err)
	}
	topics := []string{r.only.topic}
	if r.only.topic == "" {
		if topics = slices.Sorted(maps.Keys(committed)); len(topics) == 0 {
			return false, fmt.Errorf("group %q has no offsets; name a topic with --topic", r.group)
		}
	}
	for _, topic := range topics {
		if err := r.planTopic(ctx, admin, selection{topic, r.only.partition}, committed[topic]); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (r *offsetReset) planTopic(ctx context.Context, admin *kadm.Client, s selection, committed offsets) error {
	starts, ends, err := s.bounds(ctx, admin)
	if err != nil {
		return err
	}
	targets := offsets{}
	switch {
	case r.toEarliest:
		targets = starts
	case r.toLatest:
		targets = ends
	case r.toTime.given:
		targets, err = s.list(ctx, admin, r.toTime.lister(admin))
	case r.toOffset.given:
		targets, err = s.at(r.toOffset.value, starts, ends)
	default:
		for p, end := range ends {
			from, ok := committed[p]
			if !ok {
				return fmt.Errorf("group %q has no offset to shift in topic %q partition %d", r.group, s.topic, p)
			}
			targets[p] = from + min(max(r.shift, starts[p]-from), end-from)
		}
	}
	for _, p := range targets.partitions() {
		change := offsetChange{Topic: s.topic, Partition: p, To: targets[p], End: ends[p]}
		if from, ok := committed[p]; ok {
			change.From = &from
		}
		r.changes = append(r.changes, change)
	}
	return err
}

func (r *offsetReset) printPlan(w io.Writer) { printOffsetChanges(w, "COMMITTED", r.changes) }

func (r *offsetReset) apply(ctx context.Context, admin *kadm.Client) error {
	committed, err := admin.CommitOffsets(ctx, r.group, newOffsets(r.changes))
	if err == nil {
		err = committed.Error()
	}
	if hasMembers(err) {
		return groupInUse(r.group)
	} else if err != nil {
		return fmt.Errorf("commit for group %q: %w", r.group, err)
	}
	return nil
}

func (r *offsetReset) outcome() (object, string) {
	return object{"group": r.group, "partitions": r.changes},
		fmt.Sprintf("Reset %s of group %s.", counted(len(r.changes), "offset"), r.group)
}

// hasMembers reports whether a commit from outside a group was refused because the group is in use.
func hasMembers(err error) bool {
	return errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress) ||
		errors.Is(err, kerr.StaleMemberEpoch)
}

// committedOffsets returns a group's offsets by topic. A group that does not exist has none.
func committedOffsets(ctx context.Context, admin *kadm.Client, group string) (map[string]offsets, error) {
	var fetched kadm.OffsetResponses
	err := withCoordinator(ctx, func() (err error) {
		fetched, err = admin.FetchOffsets(ctx, group)
		return err
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	committed := map[string]offsets{}
	for _, offset := range fetched.Sorted() {
		if offset.Err != nil {
			return nil, offset.Err
		}
		if offset.At < 0 {
			continue
		}
		if committed[offset.Topic] == nil {
			committed[offset.Topic] = offsets{}
		}
		committed[offset.Topic][offset.Partition] = offset.At
	}
	return committed, nil
}
