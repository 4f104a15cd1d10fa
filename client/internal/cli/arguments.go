package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// acceptTopic lets cmd take its topic as an argument or, like Kafka's tools, with --topic. The checks run
// once the topic is known and may reject the command line.
func acceptTopic(cmd *cobra.Command, topic *string, checks ...func() error) {
	acceptName(cmd, "topic", topic, checks...)
}

func acceptName(cmd *cobra.Command, kind string, name *string, checks ...func() error) {
	cmd.Flags().StringVar(name, kind, "", "the "+kind+", unless it is given as an argument")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed(kind) {
			args = append([]string{*name}, args...)
		}
		if len(args) > 1 {
			return fmt.Errorf("expected one %s, got %q", kind, args)
		}
		if len(args) == 0 || args[0] == "" {
			return fmt.Errorf("name a %s, as an argument or with --%[1]s", kind)
		}
		*name = args[0]
		for _, check := range checks {
			if err := check(); err != nil {
				return err
			}
		}
		return nil
	}
}

// narrowByTopic adds --topic and --partition to a command that otherwise covers every topic. The check
// that it returns keeps an empty variable in a script from widening the command to all of them.
func narrowByTopic(cmd *cobra.Command, s *selection) (check func() error) {
	cmd.Flags().StringVar(&s.topic, "topic", "", "only this `topic`")
	cmd.Flags().Var(&s.partition, "partition", "only this partition of the --topic")
	return func() error {
		if s.topic == "" && (s.partition.given || cmd.Flags().Changed("topic")) {
			return errors.New("name a topic with --topic")
		}
		return nil
	}
}

// pairs is a repeatable key=value flag. Unlike pflag's map flag it leaves commas and quotes alone.
type pairs []pair

type pair struct{ key, value string }

func (p *pairs) Set(text string) error {
	key, value, found := strings.Cut(text, "=")
	if !found || key == "" {
		return errors.New("expected key=value")
	}
	*p = append(*p, pair{key, value})
	return nil
}

func (p *pairs) String() string { return strings.Join(p.texts(), " ") }
func (*pairs) Type() string     { return "key=value" }

func (p *pairs) texts() []string {
	var texts []string
	for _, pair := range *p {
		texts = append(texts, pair.key+"="+pair.value)
	}
	return texts
}

// choice is a flag whose value is one of a few names.
type choice[T any] struct {
	name   string
	values map[string]T
}

// namesChoice is a choice of the names themselves. The first is the default.
func namesChoice(names ...string) choice[string] {
	c := choice[string]{names[0], map[string]string{}}
	for _, name := range names {
		c.values[name] = name
	}
	return c
}

func (c *choice[T]) Set(name string) error {
	if _, ok := c.values[name]; !ok {
		return fmt.Errorf("expected one of %s", strings.Join(slices.Sorted(maps.Keys(c.values)), ", "))
	}
	c.name = name
	return nil
}

// addTo makes c a flag of cmd, whose names a shell completes.
func (c *choice[T]) addTo(cmd *cobra.Command, name, shorthand, usage string) {
	cmd.PersistentFlags().VarP(c, name, shorthand, usage)
	names := slices.Sorted(maps.Keys(c.values))
	// It fails only for a flag that is missing.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
}

func (c *choice[T]) String() string { return c.name }
func (*choice[T]) Type() string     { return "string" }
func (c *choice[T]) value() T       { return c.values[c.name] }

// exactlyOne goes by the flags' values. Cobra's flag groups would take --all=false for --all.
func exactlyOne(names string, given ...bool) error {
	if len(slices.DeleteFunc(given, func(g bool) bool { return !g })) != 1 {
		return fmt.Errorf("give exactly one of %s", names)
	}
	return nil
}
