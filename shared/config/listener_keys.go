package config

import (
	"regexp"
	"strings"
)

// view reads settings as one listener sees them, or one SASL mechanism of it.
type view struct {
	*builder
	listener, mechanism string
}

// find returns the most specific spelling of a key that is set, or else the key itself.
func (v view) find(name string) string {
	prefix := listenerPrefix + strings.ToLower(v.listener) + "."
	if spelling := prefix + strings.ToLower(v.mechanism) + "." + name; v.mechanism != "" && v.isSet(spelling) {
		return spelling
	}
	if v.isSet(prefix + name) {
		return prefix + name
	}
	return name
}

func (v view) get(name string) value {
	spelling := v.find(name)
	if spelling == name {
		return v.builder.get(name)
	}
	v.heeded[spelling] = true
	return value(v.explicit[spelling])
}

// failOnce is for a key that several listeners may share.
func (b *builder) failOnce(name, format string, args ...any) {
	if b.sound(name) {
		b.fail(name, format, args...)
	}
}

// setForListener checks listener.name.LISTENER.KEY and listener.name.LISTENER.MECHANISM.KEY by KEY's rule.
func (b *builder) setForListener(name, text string) {
	_, afterListener, _ := strings.Cut(strings.TrimPrefix(name, listenerPrefix), ".")
	_, afterMechanism, _ := strings.Cut(afterListener, ".")
	for _, rest := range []string{afterListener, afterMechanism} {
		if k, known := brokerKeys[rest]; known {
			prefixed := *k
			prefixed.name = name
			b.setKnown(&prefixed, strings.TrimSpace(text))
			return
		}
	}
	for _, rest := range []string{afterListener, afterMechanism} {
		if meant := brokerKeys.nearest(rest); meant != "" {
			b.fail(name, "unknown key %+q; did you mean %q?", name, strings.TrimSuffix(name, rest)+meant)
			return
		}
	}
	b.explicit[name] = text
}

// pemLine finds a line of a key that the properties format took for a setting. No message may show it.
var pemLine = regexp.MustCompile(`^(-----.*|[A-Za-z0-9+/]{32,})$`)
