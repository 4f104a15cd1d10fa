package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// builder checks settings and collects every mistake, so that one run shows the operator all of them.
type builder struct {
	values
	origins  map[string]string // The file or variable of each key, where known.
	faulty   map[string]bool   // Keys with a mistake. Checks that depend on one are skipped.
	mistakes []string

	checkRoles func(isBroker bool) error // See Sources.
}

var (
	keyPattern      = regexp.MustCompile(`^\w[\w.-]*$`)
	trailingComment = regexp.MustCompile(`\s#`)
	quoted          = regexp.MustCompile(`^["'“‘].*["'”’]$`)
	// unreadable finds control and invisible characters, and bytes that are not UTF-8.
	unreadable = regexp.MustCompile(`[^\PC\s]|\x{FFFD}`)
)

// newBuilder checks each key by itself.
func newBuilder(settings, origins map[string]string) *builder {
	b := &builder{
		values:  values{explicit: map[string]string{}, derived: map[string]string{}, heeded: map[string]bool{}},
		origins: origins,
		faulty:  map[string]bool{},
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if k, known := brokerKeys[name]; known {
			b.setKnown(k, strings.TrimSpace(settings[name]))
		} else if pemLine.MatchString(name) {
			b.failOnce("", `a line of a PEM block stands alone; every line of it but the last must end in \`)
		} else if strings.HasPrefix(name, listenerPrefix) && keyPattern.MatchString(name) {
			b.setForListener(name, settings[name])
		} else if meant := suggestBrokerKey(name); meant != "" {
			b.fail(name, "unknown key %+q; did you mean %q?", name, meant)
		} else if strings.IndexAny(name, `"'`) == 0 { // It may be a password that has come loose from sasl.jaas.config.
			b.fail(name, `a line starts with a quote, which is not a key; a line that goes on must end in \`)
		} else if !keyPattern.MatchString(name) {
			b.fail(name, "%+.80q is not a key; write key=value, and start a comment with #", name)
		} else {
			b.explicit[name] = settings[name]
		}
	}
	return b
}

// securitySetting finds a setting that must neither get lost in another's value nor be shown as part of it.
var securitySetting = sync.OnceValue(func() *regexp.Regexp {
	names := []string{`authorizer\.class\.name`, `ssl\.client\.auth`}
	for name, k := range brokerKeys {
		if k.rule.kind == kmsg.ConfigTypePassword {
			names = append(names, regexp.QuoteMeta(name))
		}
	}
	return regexp.MustCompile(`(` + strings.Join(names, "|") + `)[\s=:]`)
})

// holdsNoSecret checks a value that errors and DescribeConfigs may show.
func (b *builder) holdsNoSecret(name, text string) bool {
	if swallowed := securitySetting().FindStringSubmatch(text); swallowed != nil {
		b.fail(name, `the value of %s runs into %s; look for a stray \ at the end of a line`, name, swallowed[1])
	} else if strings.Contains(text, "-----BEGIN ") {
		b.fail(name, "%s has PEM text, which belongs in ssl.keystore.key, ssl.keystore.certificate.chain or "+
			"ssl.truststore.certificates", name)
	}
	return b.sound(name)
}

func (b *builder) setKnown(k *key, text string) {
	if k.rule.kind != kmsg.ConfigTypePassword && !b.holdsNoSecret(k.name, text) {
		return
	}
	canonical, err := k.check(text)
	// Free text that is not used may hold anything, and may be a password that no message should show.
	matters := k.support == honoured && k.rule.kind != kmsg.ConfigTypePassword || err != nil && k.support != refused
	switch {
	case matters && trailingComment.MatchString(text):
		b.fail(k.name, "%s has the value %q; a comment needs a line of its own", k.name, text)
	case matters && unreadable.MatchString(text):
		b.fail(k.name, "%s has an invisible character or one that is not UTF-8 in %+q", k.name, text)
	case matters && quoted.MatchString(text):
		b.fail(k.name, "%s has the value %s; quotes would be part of it, so remove them", k.name, text)
	case err != nil:
		b.fail(k.name, "%s %v", k.name, err)
	default:
		b.explicit[k.name] = canonical
	}
}

// fail records a mistake in the named key.
func (b *builder) fail(name, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if origin := b.origins[name]; origin != "" {
		message = origin + ": " + message
	}
	b.faulty[name] = true
	b.mistakes = append(b.mistakes, message)
}

// sound reports whether no mistake has been found in any of the keys.
func (b *builder) sound(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return b.faulty[name] })
}

func (b *builder) err() error {
	switch len(b.mistakes) {
	case 0:
		return nil
	case 1:
		return errors.New(b.mistakes[0])
	}
	return fmt.Errorf("the configuration has %d mistakes:\n  %s",
		len(b.mistakes), strings.Join(b.mistakes, "\n  "))
}

func (b *builder) resolveDirs(c *Config) {
	name := "log.dirs"
	if !b.isSet(name) {
		name = "log.dir"
	}
	paths := b.get(name).list()
	if len(paths) == 0 {
		b.fail(name, "%s is empty; name a directory for the data", name)
		return
	}
	for _, path := range paths {
		dir := b.absolute(name, path)
		if slices.Contains(c.LogDirs, dir) {
			b.fail(name, "%s names the directory %q twice", name, dir)
		}
		c.LogDirs = append(c.LogDirs, dir)
	}
	c.MetadataDir = c.LogDirs[0]
	if path := b.get("metadata.log.dir"); path != "" {
		c.MetadataDir = b.absolute("metadata.log.dir", string(path))
	}
}

// shellSyntax finds what a shell would have replaced. Taken literally it puts data in an unintended place.
var shellSyntax = regexp.MustCompile(`^["'~$]|\$\{`)

func (b *builder) absolute(name, path string) string {
	if shellSyntax.MatchString(path) {
		b.fail(name, "%s has the path %q, but quotes, ~ and $ are not expanded; write the path out", name, path)
	}
	dir, err := filepath.Abs(path)
	if err != nil {
		b.fail(name, "%s has the relative path %q, but the working directory is unknown: %v", name, path, err)
	}
	return dir
}

// resolveMemory lowers the cleaner's default under a small memory limit.
func (b *builder) resolveMemory(c *Config) {
	const name = "log.cleaner.dedupe.buffer.size"
	c.MemoryLimitBytes = debug.SetMemoryLimit(-1) // A negative argument only reads the limit.
	b.derived[name] = strconv.FormatInt(min(value(brokerKeys[name].fallback).int64(), c.MemoryLimitBytes/4), 10)
}

// checkRelations checks the keys that bound one another.
func (b *builder) checkRelations() {
	b.checkOrder("replica.fetch.wait.max.ms", "replica.lag.time.max.ms", "idle followers fall out of sync")
	b.checkOrder("broker.heartbeat.interval.ms", "broker.session.timeout.ms", "healthy brokers are fenced")
	b.checkOrder("group.min.session.timeout.ms", "group.max.session.timeout.ms", "no member can join a group")
	b.checkOrder("group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms", "members time out")
	b.checkOrder("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", "they contradict")
}

func (b *builder) checkOrder(lower, upper, consequence string) {
	low, high := b.get(lower).int64(), b.get(upper).int64()
	if low <= high || !b.sound(lower, upper) {
		return
	}
	blamed := lower
	if !b.isSet(lower) {
		blamed = upper
	}
	b.fail(blamed, "%s (%d) must not exceed %s (%d), or %s", lower, low, upper, high, consequence)
}
