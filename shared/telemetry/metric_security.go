package telemetry

import (
	"context"

	"github.com/klamm-mq/klamm/shared/authn"
)

var (
	authentications = Counter("klamm_authentications_total",
		"Connections that a listener with TLS or SASL has admitted.", "listener")
	authenticationFailures = Counter("klamm_authentication_failures_total",
		"Connections closed by a failed TLS handshake or SASL exchange, a time-out before either ended, or an "+
			"expired session.", "listener", "cause")
	certificateExpiry = Gauge("klamm_certificate_expiry_timestamp_seconds",
		"When the certificate that a listener serves expires.", "listener")
)

// MeasureSecurity reports on the secured listeners of a role.
func (a *Admin) MeasureSecurity(role string, node *authn.Node) {
	a.Collect(role+"_security", func(_ context.Context, s *Samples) {
		for name, listener := range node.Listeners {
			stats := &listener.Stats
			s.Add(authentications, stats.Successes.Load(), name)
			s.Add(authenticationFailures, stats.TLSFailures.Load(), name, "tls")
			s.Add(authenticationFailures, stats.SASLFailures.Load(), name, "sasl")
			s.Add(authenticationFailures, stats.Timeouts.Load(), name, "timeout")
			s.Add(authenticationFailures, stats.Expiries.Load(), name, "expired")
			if expiry, ok := node.CertificateExpiry(name); ok {
				s.Add(certificateExpiry, expiry.Unix(), name)
			}
		}
	})
}
