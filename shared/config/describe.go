package config

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Entry is one key as DescribeConfigs reports it.
type Entry struct {
	Name  string
	Value *string // Nil if the key has no value or is sensitive.
	// Source is that of the first synonym.
	Source kmsg.ConfigSource
	// Synonyms are the values that could apply, the one that does first.
	Synonyms  []Synonym
	Type      kmsg.ConfigType
	Help      string
	Sensitive bool
	ReadOnly  bool // It cannot be set at run time.
}

// Synonym is a value that a key has at one level.
type Synonym struct {
	Name   string
	Value  *string
	Source kmsg.ConfigSource
}

// Sensitive reports whether the value of a broker's or a topic's key may be a secret, which no log may show.
func Sensitive(name string) bool {
	k := cmp.Or(topicKeys[name], runtimeKey(name))
	return k == nil || k.rule.kind == kmsg.ConfigTypePassword
}

// DescribeBroker returns every broker key, sorted by name.
func (c *Config) DescribeBroker() []Entry {
	var entries []Entry
	for _, name := range c.values.describedNames() {
		v, ok := c.values.lookup(name)
		entries = append(entries, newBrokerEntry(name, v, ok, c.synonyms(name)))
	}
	return entries
}

// DescribeCluster returns the keys that were set at run time for all brokers, sorted by name.
func (c *Config) DescribeCluster() []Entry {
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(c.values.cluster)) {
		text := c.values.cluster[name]
		synonyms := []Synonym{{name, &text, kmsg.ConfigSourceDynamicDefaultBrokerConfig}}
		entries = append(entries, newBrokerEntry(name, value(text), true, synonyms))
	}
	return entries
}

func newBrokerEntry(name string, v value, hasValue bool, synonyms []Synonym) Entry {
	e := newEntry(runtimeKey(name), v, hasValue, synonyms)
	e.ReadOnly = runtimeKey(name).scope == atStart
	return e
}

// DescribeTopic returns every topic key that has a value, sorted by name.
func (c *Config) DescribeTopic(overrides map[string]string) []Entry {
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(topicKeys)) {
		v, ok := c.topicValue(name, overrides)
		if !ok {
			continue
		}
		var synonyms []Synonym
		if own, ok := topicOverride(name, overrides); ok {
			synonyms = append(synonyms, Synonym{name, new(string(own)), kmsg.ConfigSourceDynamicTopicConfig})
		}
		synonyms = append(synonyms, c.synonyms(inheritedKeys[name]...)...)
		entry := newEntry(topicKeys[name], v, true, synonyms)
		if entry.Help == "" {
			entry.Help = brokerKeys[inheritedKeys[name][0]].help
		}
		entries = append(entries, entry)
	}
	return entries
}

func (c *Config) synonyms(brokerNames ...string) []Synonym {
	var synonyms []Synonym
	for _, name := range brokerNames {
		if text, ok := c.values.broker[name]; ok {
			synonyms = append(synonyms, Synonym{name, &text, kmsg.ConfigSourceDynamicBrokerConfig})
		}
		if text, ok := c.values.cluster[name]; ok {
			synonyms = append(synonyms, Synonym{name, &text, kmsg.ConfigSourceDynamicDefaultBrokerConfig})
		}
		if text, ok := c.values.explicit[name]; ok {
			synonyms = append(synonyms, Synonym{name, &text, kmsg.ConfigSourceStaticBrokerConfig})
		}
		if text, ok := c.values.fallback(name); ok {
			synonyms = append(synonyms, Synonym{name, &text, kmsg.ConfigSourceDefaultConfig})
		}
	}
	return synonyms
}

func newEntry(k *key, v value, hasValue bool, synonyms []Synonym) Entry {
	e := Entry{
		Name:      k.name,
		Source:    kmsg.ConfigSourceDefaultConfig,
		Synonyms:  synonyms,
		Type:      k.rule.kind,
		Help:      k.help,
		Sensitive: k.rule.kind == kmsg.ConfigTypePassword,
	}
	if len(synonyms) > 0 {
		e.Source = synonyms[0].Source
	}
	if e.Sensitive {
		for i := range synonyms {
			synonyms[i].Value = nil
		}
	} else if hasValue {
		e.Value = new(string(v))
	}
	switch k.support {
	case honoured:
	case inert:
		e.Help = "Has no effect in Klamm."
	case refused:
		e.Help = "Not supported: " + k.help + "."
	}
	return e
}
