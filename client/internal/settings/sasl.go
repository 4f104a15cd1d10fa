package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const supportedMechanisms = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"

// Password returns a mechanism that logs in with a password. Its error quotes none of the arguments, which
// may have been given in the wrong order.
func Password(mechanism, user, password string) (sasl.Mechanism, error) {
	if user == "" || password == "" {
		return nil, errors.New("expected a username and a password")
	}
	switch strings.ToUpper(mechanism) {
	case "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	}
	return nil, errors.New("expected the mechanism PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
}

func (v securityValues) mechanism() (sasl.Mechanism, error) {
	name := strings.ToUpper(v["sasl.mechanism"])
	switch handler := v["sasl.login.callback.handler.class"]; {
	case name == "GSSAPI", strings.Contains(v["sasl.jaas.config"], "Krb5LoginModule"):
		return nil, errors.New("the mechanism GSSAPI (Kerberos) is not supported; use " + supportedMechanisms)
	case name == "":
		return nil, errors.New("sasl.mechanism is missing, and Java's default, GSSAPI (Kerberos), is not supported; " +
			"set it to " + supportedMechanisms)
	case name != "PLAIN" && name != "SCRAM-SHA-256" && name != "SCRAM-SHA-512" && name != "OAUTHBEARER":
		return nil, errors.New("sasl.mechanism: expected " + supportedMechanisms)
	case handler != "" && !strings.HasSuffix(handler, ".OAuthBearerLoginCallbackHandler"):
		return nil, errors.New("sasl.login.callback.handler.class: no Java class can be loaded; " +
			"only Kafka's OAuthBearerLoginCallbackHandler is built in")
	}
	options, err := parseJAAS(v["sasl.jaas.config"])
	if err != nil {
		return nil, fmt.Errorf("sasl.jaas.config: %w", err)
	}
	if name == "OAUTHBEARER" {
		return v.bearer(options)
	}
	mechanism, err := Password(name, options["username"], options["password"])
	if err != nil {
		return nil, fmt.Errorf(`sasl.jaas.config: %w, as in: MODULE required username="..." password="...";`, err)
	}
	return mechanism, nil
}

var (
	jaasHead   = regexp.MustCompile(`^[\w.$]+\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`^\s*([\w.$-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"']+)`)
	jaasEscape = regexp.MustCompile(`\\.`)
)

// parseJAAS returns the options of one login module. Its errors give places, since any text may be a secret.
func parseJAAS(text string) (securityValues, error) {
	options := securityValues{}
	head := jaasHead.FindString(text)
	if head == "" && text != "" {
		return nil, errors.New(`expected MODULE required name="value" ...;`)
	}
	for rest := text[len(head):]; strings.Trim(rest, " \t\n;") != ""; {
		option := jaasOption.FindStringSubmatch(rest)
		if option == nil {
			return nil, fmt.Errorf(`expected name="value" or the final ; after character %d`, len(text)-len(rest))
		}
		value := option[2]
		if value[0] == '"' || value[0] == '\'' {
			value = jaasEscape.ReplaceAllStringFunc(value[1:len(value)-1], unescape)
		}
		options[option[1]], rest = value, rest[len(option[0]):]
	}
	return options, nil
}

// unescape follows Java's StreamTokenizer, in which any other character after a backslash stands for itself.
func unescape(escape string) string {
	if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape[1:]
}
