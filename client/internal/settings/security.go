package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// securityKey also matches behind a prefix, as in Kafka Connect's producer.ssl.truststore.location, and
// in the spelling of a variable. No such key is passed over as unknown, and no such value is shown.
var securityKey = regexp.MustCompile(`(^|[^a-z])(ssl|tls|sasl|security)([^a-z]|$)`)

const hostnameKey = "ssl.endpoint.identification.algorithm"

// securityKeys have an effect, which Secure works out once all of them are known.
var securityKeys = []string{
	"security.protocol", "ssl.enabled.protocols", hostnameKey,
	"ssl.truststore.location", "ssl.truststore.password", "ssl.truststore.type", "ssl.truststore.certificates",
	"ssl.keystore.location", "ssl.keystore.password", "ssl.keystore.type", "ssl.key.password",
	"ssl.keystore.key", "ssl.keystore.certificate.chain",
	"sasl.mechanism", "sasl.jaas.config", "sasl.login.callback.handler.class",
	"sasl.oauthbearer.token.endpoint.url", "sasl.oauthbearer.scope",
	"sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.credentials.client.secret",
}

// javaOnlyKey matches what tunes Java's implementation, and is common in files that are shared with it.
var javaOnlyKey = regexp.MustCompile(`^(security\.providers|` +
	`ssl\.(protocol|provider|cipher\.suites|(key|trust)manager\.algorithm|` +
	`secure\.random\.implementation|client\.auth)|` +
	`sasl\.(kerberos|login\.(refresh|retry|connect|read)|` +
	`oauthbearer\.(expected|jwks|clock|header|(scope|sub)\.claim))\..*)$`)

var errUnknownSecurityKey = errors.New("this key is not known, and the client will not connect without what it " +
	"may ask for; the keys are those of Kafka's Java client, such as security.protocol, ssl.truststore.location " +
	"and sasl.jaas.config")

// securityValues are the values of securityKeys.
type securityValues map[string]string

func (s *Settings) applySecurity(written, key, text string) error {
	switch {
	case text == "" && key != hostnameKey: // There, an empty value is how Java turns the check off.
	case slices.Contains(securityKeys, key):
		if s.security == nil {
			s.security = securityValues{}
		}
		s.security[key] = text
	case javaOnlyKey.MatchString(key):
		s.Ignored = append(s.Ignored, written)
	default:
		return fmt.Errorf("%s: %w", written, errUnknownSecurityKey)
	}
	return nil
}

// Secure reads the stores and adds TLS and SASL to Common. Call it once, after the last properties.
func (s *Settings) Secure() error {
	protocol, err := oneOf(protocols)(cmp.Or(s.security["security.protocol"], "PLAINTEXT"))
	if err != nil {
		return fmt.Errorf("security.protocol: %w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(s.security)) {
		forTLS, forSASL := strings.HasPrefix(key, "ssl."), strings.HasPrefix(key, "sasl.")
		switch {
		case s.security[key] == "":
		case s.security["security.protocol"] == "" && (forTLS && s.TLS == nil || forSASL && s.SASL == nil):
			// Java would ignore the key and connect in plaintext.
			return fmt.Errorf("%s needs security.protocol; set it to SSL, SASL_SSL or SASL_PLAINTEXT", key)
		case forTLS && (!protocol.tls || s.TLS != nil), forSASL && (!protocol.sasl || s.SASL != nil):
			s.Ignored = append(s.Ignored, key)
		}
	}
	if protocol.tls && s.TLS == nil {
		if s.TLS, err = s.security.tlsConfig(); err != nil {
			return err
		}
	}
	if protocol.sasl && s.SASL == nil {
		if s.SASL, err = s.security.mechanism(); err != nil {
			return err
		}
	}
	if s.scheme.tls && s.TLS == nil || s.scheme.sasl && s.SASL == nil {
		return errors.New("a broker's address names TLS or SASL before its ://, but security.protocol does not")
	}
	if s.TLS != nil {
		s.Common = append(s.Common, kgo.DialTLSConfig(s.TLS))
	}
	if s.SASL != nil {
		s.Common = append(s.Common, kgo.SASL(s.SASL))
	}
	return nil
}

type securityProtocol struct{ tls, sasl bool }

var protocols = map[string]securityProtocol{
	"PLAINTEXT": {}, "SSL": {tls: true}, "SASL_PLAINTEXT": {sasl: true}, "SASL_SSL": {tls: true, sasl: true},
}
