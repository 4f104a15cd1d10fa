package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const securedFile = `listeners=OUT://a:1,CONTROLLER://a:3
listener.security.protocol.map=OUT:SASL_SSL,CONTROLLER:SSL
controller.quorum.voters=1@a:3
inter.broker.listener.name=OUT
sasl.mechanism.inter.broker.protocol=PLAIN
sasl.enabled.mechanisms=PLAIN
listener.name.out.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
  username="node" \
  password="hunter2" \
  user_node=\
    "hunter2" \
  user_alice="hunter2 too";
ssl.keystore.location=/keys/node.p12
ssl.keystore.password=hunter2
ssl.protocol=TLSv1.3
ssl.key.password : hunter2
super.users=User:node
sasl.scram.initial.users=SCRAM-SHA-256=[name=admin,password=hunter2]
`

func loadText(t *testing.T, text string) (*Config, error) {
	path := filepath.Join(t.TempDir(), "node.properties")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(Sources{File: path})
}

func TestASecuredFileIsReadHoweverItWasSaved(t *testing.T) {
	want, err := loadText(t, securedFile)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"Windows":        "\ufeff" + strings.ReplaceAll(securedFile, "\n", "\r\n"),
		"tabs":           strings.ReplaceAll(securedFile, "  ", "\t"),
		"no last break":  strings.TrimSpace(securedFile),
		"single quotes":  strings.ReplaceAll(securedFile, `"`, "'"),
		"escaped quotes": strings.ReplaceAll(securedFile, `"`, `\"`),
		"blanks":         strings.NewReplacer(`="`, ` = "`, ";\n", " ; \n").Replace(securedFile),
		"tight":          strings.ReplaceAll(securedFile, `" \`, `"\`),
	} {
		if got, err := loadText(t, text); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !reflect.DeepEqual(got.BrokerListeners, want.BrokerListeners) ||
			!reflect.DeepEqual(got.ToBrokers, want.ToBrokers) {
			t.Errorf("%s: the file is read differently", name)
		}
	}
}

func TestASlipInASecuredFileIsNamed(t *testing.T) {
	for _, tc := range [][3]string{
		{`"hunter2 too"`, "“hunter2”", "typographic quote"},
		{`too";`, `too"; # the users`, "a comment needs a line of its own"},
		{"/keys/node.p12", "-----BEGIN PRIVATE KEY----- hunter2 -----END PRIVATE KEY-----", "has PEM text"},
		{"/keys/node.p12", `/keys/node.p12\`, `stray \`},
	} {
		_, err := loadText(t, strings.Replace(securedFile, tc[0], tc[1], 1))
		wantError(t, err, tc[2])
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s showed a secret: %v", tc[1], err)
		}
	}
}

func TestNoSlipAtALinesEndShowsASecret(t *testing.T) {
	all := strings.Split(securedFile, "\n")
	for i, line := range all {
		for _, slip := range []string{line + `\`, line + " ", strings.TrimSuffix(line, `\`), line + "\n"} {
			if slip == line {
				continue
			}
			c, err := loadText(t, strings.Join(slices.Concat(all[:i], []string{slip}, all[i+1:]), "\n"))
			shown := fmt.Sprint(err)
			if err == nil {
				shown = notices(c)
				for _, entry := range c.DescribeBroker() {
					if entry.Value != nil {
						shown += *entry.Value
					}
				}
			}
			if strings.Contains(strings.ToLower(shown), "hunter2") {
				t.Errorf("%q shows a secret: %.300s", slip, shown)
			}
		}
	}
}
