package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/klamm-mq/klamm/client/internal/settings"
)

// WithTLS encrypts every connection. With nil, the system's trusted issuers vouch for the brokers; RootCAs
// names others, and Certificates holds a client certificate. It beats the ssl properties, wherever it
// stands in the list.
func WithTLS(tlsConfig *tls.Config) Option {
	return Option{func(c *config) error {
		if c.TLS = tlsConfig.Clone(); tlsConfig == nil {
			c.TLS = new(tls.Config)
		}
		return nil
	}}
}

// A Mechanism is a way for SASL to check a password.
type Mechanism string

const (
	// Plain sends the password as it is, so it needs [WithTLS] on any network that others can read.
	Plain Mechanism = "PLAIN"
	// ScramSHA256 proves the password without sending it.
	ScramSHA256 Mechanism = "SCRAM-SHA-256"
	// ScramSHA512 is [ScramSHA256] with a longer hash.
	ScramSHA512 Mechanism = "SCRAM-SHA-512"
)

// WithPassword logs in with SASL. It beats the sasl properties, wherever it stands in the list.
func WithPassword(mechanism Mechanism, user, password string) Option {
	return Option{func(c *config) (err error) {
		if c.SASL, err = settings.Password(string(mechanism), user, password); err != nil {
			return fmt.Errorf("WithPassword: %w", err)
		}
		return nil
	}}
}

// WithToken logs in with SASL's OAUTHBEARER. token is called, from any goroutine, for each connection and again
// before its session ends, so it should keep a token for as long as that is good. It beats the sasl properties,
// wherever it stands in the list.
func WithToken(token func(context.Context) (string, error)) Option {
	return Option{func(c *config) error {
		if token == nil {
			return errors.New("WithToken: expected a function, not nil")
		}
		c.SASL = settings.Bearer(token, nil)
		return nil
	}}
}
