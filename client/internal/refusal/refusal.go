// Package refusal finds out why a broker will not talk to a client: TLS or SASL is missing, unexpected or
// rejected. Mostly a broker just closes the connection, so the package asks again in other ways. Those
// questions go to the same address and carry no credentials.
package refusal

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Kind names a refusal for programs.
type Kind string

// The kinds of refusal. docs/cli.md explains each.
const (
	TLSRequired          Kind = "tls-required"
	TLSUnexpected        Kind = "tls-unexpected"
	TLSFailed            Kind = "tls-failed"
	CertificateUntrusted Kind = "certificate-untrusted"
	CertificateWrongName Kind = "certificate-wrong-name"
	CertificateExpired   Kind = "certificate-expired"
	ClientCertificate    Kind = "client-certificate-refused"
	SASLRequired         Kind = "sasl-required"
	SASLUnexpected       Kind = "sasl-unexpected"
	SASLMechanism        Kind = "sasl-mechanism"
	AuthenticationFailed Kind = "authentication-failed"
)

// Error is a failure to connect that trying again will not cure.
type Error struct {
	Kind    Kind
	Address string
	Reason  string // a clause about "the broker"
	Advice  string // a clause that says what to do
	Cause   error
}

func (e *Error) Error() string { return e.Address + ": " + e.Reason + "; " + e.Advice }
func (e *Error) Unwrap() error { return e.Cause }

// way is how a client connects.
type way struct {
	dial      func(ctx context.Context, network, addr string) (net.Conn, error)
	tls       bool
	mechanism string // empty without SASL
}

// explain returns nil unless err, met at addr, is certainly a refusal.
func (w way) explain(ctx context.Context, addr string, err error, mayAsk bool) *Error {
	e := recognize(err)
	switch {
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		offered, _ := askMechanisms(ctx, w.dial, addr)
		e = &Error{Kind: SASLMechanism, Reason: "the broker does not offer " + w.mechanism,
			Advice: "set sasl.mechanism to one that it does"}
		if len(offered) > 0 {
			e.Advice += ": " + strings.Join(offered, ", ")
		}
	case e == nil && mayAsk && isHangUp(err):
		e = w.investigate(ctx, addr)
	}
	if e != nil {
		e.Address, e.Cause = addr, err
	}
	return e
}

// recognize explains the errors that speak for themselves.
func recognize(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return new(*known)
	}
	if bad, ok := errors.AsType[x509.HostnameError](err); ok {
		return &Error{Kind: CertificateWrongName,
			Reason: fmt.Sprintf("the broker's certificate names another host (%v)", bad),
			Advice: "connect to a name in it, or give the broker a certificate for this one"}
	}
	if bad, ok := errors.AsType[x509.CertificateInvalidError](err); ok && bad.Reason == x509.Expired {
		return &Error{Kind: CertificateExpired,
			Reason: fmt.Sprintf("the broker's certificate is out of date (%v)", bad),
			Advice: "renew it, or check this machine's clock"}
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Error{Kind: CertificateUntrusted,
			Reason: fmt.Sprintf("the broker's certificate is not trusted (%v)", bad.Err),
			Advice: fmt.Sprintf("put the certificate of its issuer, %q, in the trust store (ssl.truststore.location)",
				bad.UnverifiedCertificates[0].Issuer)}
	}
	switch alert := alertIn(err); {
	case strings.Contains(alert, "certificate"):
		return &Error{Kind: ClientCertificate,
			Reason: "the broker refuses the client's certificate, or got none (" + alert + ")",
			Advice: "set ssl.keystore.location to a current one from an issuer that the broker trusts"}
	case strings.Contains(alert, "handshake failure"), strings.Contains(alert, "protocol version"):
		return &Error{Kind: TLSFailed, Reason: "the broker ended the TLS handshake (" + alert + ")",
			Advice: "check ssl.enabled.protocols, and whether it wants a client certificate (ssl.keystore.location)"}
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return &Error{Kind: AuthenticationFailed, Reason: fmt.Sprintf("the broker refuses the credentials (%v)", err),
			Advice: "check the user and password, or the token, and that they are for this mechanism"}
	case errors.Is(err, kerr.IllegalSaslState):
		return &Error{Kind: SASLUnexpected, Reason: "the broker does not use SASL on this port",
			Advice: "take SASL_ out of security.protocol, or use another port"}
	}
	return nil
}

// alertIn returns the TLS alert that the other side sent, for which crypto/tls exports no type.
func alertIn(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return op.Err.Error()
	}
	return ""
}

// isHangUp reports whether something took the connection and then ended it or made no sense.
func isHangUp(err error) bool {
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return notTLS || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) ||
		strings.Contains(err.Error(), "tls alert record") // franz-go's words for an alert where a size should be
}
