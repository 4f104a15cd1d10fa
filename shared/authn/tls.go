package authn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"

	"github.com/klamm-mq/klamm/shared/config"
)

// identity is a listener's certificate and the authorities that it trusts, for serving and for dialling.
type identity struct {
	settings    *config.TLS
	certificate *reloading[tls.Certificate]
	authorities *reloading[x509.CertPool]
}

func loadIdentity(t *config.TLS, logger *slog.Logger) (*identity, error) {
	certificate, keyErr := load(t.KeyStore, logger, func(data []byte) (*tls.Certificate, error) {
		return parseKeyStore(data, t.KeyStore, t.KeyPassword)
	})
	authorities, trustErr := loadAuthorities(t.TrustStore, logger)
	return &identity{t, certificate, authorities}, errors.Join(keyErr, trustErr)
}

func loadAuthorities(store config.Store, logger *slog.Logger) (*reloading[x509.CertPool], error) {
	return load(store, logger, func(data []byte) (*x509.CertPool, error) { return parseTrustStore(data, store) })
}

func (id *identity) common() *tls.Config {
	return &tls.Config{
		MinVersion: id.settings.MinVersion, MaxVersion: id.settings.MaxVersion, CipherSuites: id.settings.CipherSuites,
		// Connections are long-lived, and every new one is judged by the trust store as it is now.
		SessionTicketsDisabled: true,
		// Nobody can use part of a frame, so small first records would only cost time.
		DynamicRecordSizingDisabled: true,
	}
}

func (id *identity) server() *tls.Config {
	outer := id.common()
	outer.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		c := id.common()
		c.Certificates = []tls.Certificate{*id.certificate.get()}
		if c.ClientAuth = id.settings.ClientAuth; c.ClientAuth != tls.NoClientCert {
			c.ClientCAs = id.authorities.get()
		}
		return c, nil
	}
	return outer
}

func (id *identity) client(host string) *tls.Config {
	c := id.common()
	c.ServerName, c.RootCAs = host, id.authorities.get()
	if certificate := id.certificate.get(); certificate != nil {
		c.Certificates = []tls.Certificate{*certificate}
	}
	if !id.settings.VerifyHost {
		// crypto/tls checks the chain and the name together or not at all.
		c.InsecureSkipVerify = true
		c.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state, c.RootCAs) }
	}
	return c
}

func verifyChain(state tls.ConnectionState, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err := state.PeerCertificates[0].Verify(options)
	return err
}
