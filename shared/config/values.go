package config

// values answers what a broker key is worth. It holds only values that passed their key's rule.
type values struct {
	// broker and cluster hold what was set at run time, for this broker and for all. They beat the rest.
	broker, cluster map[string]string
	// explicit is what the operator set, unknown keys included.
	explicit map[string]string
	// derived holds the defaults that depend on other keys, such as that of listeners.
	derived map[string]string
	// heeded holds the keys with a listener's prefix that have an effect.
	heeded map[string]bool
}

func (v values) isSet(name string) bool {
	_, ok := v.explicit[name]
	return ok
}

// fallback returns what a key is worth when it is unset, and false if that is null.
func (v values) fallback(name string) (string, bool) {
	if text, ok := v.derived[name]; ok {
		return text, true
	}
	if text := runtimeKey(name).fallback; text != null {
		return text, true
	}
	return "", false
}

// lookup returns false for a key that is unset and has no default.
func (v values) lookup(name string) (value, bool) {
	for _, level := range [...]map[string]string{v.broker, v.cluster, v.explicit} {
		if text, ok := level[name]; ok {
			return value(text), true
		}
	}
	text, ok := v.fallback(name)
	return value(text), ok
}

func (v values) get(name string) value {
	text, _ := v.lookup(name)
	return text
}
