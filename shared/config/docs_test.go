package config

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var update = flag.Bool("update", false, "rewrite the tables of docs/configuration.md")

const (
	docsPath    = "../../docs/configuration.md"
	docsCommand = "go test ./shared/config -run TestDocumentation -update"
	docsMarker  = "<!-- The rest is written by: " + docsCommand + " -->\n"
)

func TestDocumentationMatchesTheTable(t *testing.T) {
	page, err := os.ReadFile(docsPath)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, found := strings.Cut(string(page), docsMarker)
	if !found {
		t.Fatalf("%s lacks the line %q", docsPath, docsMarker)
	}
	want := prose + docsMarker + renderBrokerKeys() + renderTopicKeys() + renderOtherKeys()
	if *update {
		if err := os.WriteFile(docsPath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Fatalf("%s is stale; run: %s", docsPath, docsCommand)
	}
}

var scopeMarks = map[scope]string{anyBroker: " *live*", clusterWide: " *live, cluster*"}

func renderBrokerKeys() string {
	out := "\n## Broker and controller keys\n"
	for _, s := range honouredBrokerKeys {
		out += "\n### " + s.title + "\n\n| Key | Default | Values | Meaning |\n|---|---|---|---|\n"
		for _, r := range s.rows {
			out += fmt.Sprintf("| `%s`%s | %s | %s | %s |\n", r.name, scopeMarks[brokerKeys[r.name].scope],
				renderDefault(r.fallback), renderRule(r.rule), renderHelp(r.help))
		}
	}
	return out
}

func renderTopicKeys() string {
	out := "\n## Topic keys\n\nA topic's own value beats the broker's.\n\n" +
		"| Key | Default from | Values | Meaning |\n|---|---|---|---|\n"
	for _, e := range new(Config).DescribeTopic(nil) {
		if k := topicKeys[e.Name]; k.support == honoured {
			from := "none"
			if inherited, ok := inheritedKeys[e.Name]; ok {
				from = "`" + inherited[0] + "`"
			}
			out += fmt.Sprintf("| `%s` | %s | %s | %s |\n", e.Name, from, renderRule(k.rule), renderHelp(e.Help))
		}
	}
	return out
}

func renderOtherKeys() string {
	out := "\n## Refused\n\n" +
		"Ignoring these would put data or security at risk, so only the default is accepted." +
		"\n\n| Key | Default | Why |\n|---|---|---|\n"
	for _, keys := range []table{brokerKeys, topicKeys} {
		for _, name := range keysWith(keys, refused) {
			k := keys[name]
			out += fmt.Sprintf("| `%s` | %s | %s |\n", name, renderDefault(k.fallback), renderHelp(k.help))
		}
	}

	return out + "\n## Without effect\n\n" +
		"The other keys of Apache Kafka 4.4 tune the JVM or features that Klamm " +
		"does not have. Their types are\n" +
		"checked, and one log line lists those that are set. A `*` stands for " +
		"all of Kafka's keys with that start.\n\n" +
		"Broker: " + renderNames(families(brokerKeys)) + "\n\n" +
		"Topic: " + renderNames(families(topicKeys)) + "\n"
}

func keysWith(keys table, s support) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(keys)), func(name string) bool {
		return keys[name].support != s
	})
}

// families lists the inert keys, with "prefix.*" for the shortest prefix that several share with no others.
func families(keys table) []string {
	inertCount, otherCount := map[string]int{}, map[string]int{}
	for name, k := range keys {
		for _, prefix := range prefixes(name) {
			if k.support == inert {
				inertCount[prefix]++
			} else {
				otherCount[prefix]++
			}
		}
	}
	names := keysWith(keys, inert)
	for i, name := range names {
		for _, prefix := range prefixes(name) {
			if inertCount[prefix] > 2 && otherCount[prefix] == 0 {
				names[i] = prefix + "*"
				break
			}
		}
	}
	return slices.Compact(names)
}

func prefixes(name string) []string {
	var found []string
	for i := range name {
		if name[i] == '.' {
			found = append(found, name[:i+1])
		}
	}
	return found
}

func renderNames(names []string) string {
	const width = 100
	var out, line string
	for _, name := range names {
		if line != "" && len(line)+len(name) > width {
			out, line = out+strings.TrimSpace(line)+"\n", ""
		}
		line += "`" + name + "`, "
	}
	return out + strings.TrimSuffix(line, ", ") + "."
}

func renderDefault(text string) string {
	switch text {
	case null, "":
		return "unset"
	case maxInt, maxLong, maxDouble:
		return "no limit"
	}
	return "`" + strings.ReplaceAll(text, ",", "`, `") + "`"
}

func renderRule(r rule) string {
	switch {
	case r.allows != "":
		return strings.NewReplacer("a whole number from ", "", " to "+maxInt, " up").Replace(r.allows)
	case r.kind == kmsg.ConfigTypeList:
		return "a list"
	}
	return "text"
}

var renderHelp = strings.NewReplacer("__", `\_\_`, "*", `\*`).Replace
