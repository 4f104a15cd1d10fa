package settings

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
)

func (v securityValues) tlsConfig() (*tls.Config, error) {
	config := new(tls.Config)
	if err := v.limitVersions(config); err != nil {
		return nil, err
	}
	trust, err := v.store("ssl.truststore", "ssl.truststore.certificates")
	if err == nil && trust != nil {
		config.RootCAs, err = trust.issuers()
	}
	if err != nil {
		return nil, err
	}
	keys, err := v.store("ssl.keystore", "ssl.keystore.key", "ssl.keystore.certificate.chain")
	if err == nil && keys != nil {
		config.Certificates = make([]tls.Certificate, 1)
		config.Certificates[0], err = keys.identity(cmp.Or(v["ssl.key.password"], keys.password))
	}
	if err != nil {
		return nil, err
	}
	switch algorithm, given := v[hostnameKey]; {
	case !given, strings.EqualFold(algorithm, "https"):
	case algorithm == "":
		// crypto/tls can drop the check of the name only together with that of the chain, which is put back.
		config.InsecureSkipVerify, config.VerifyConnection = true, verifyChain(config.RootCAs)
	default:
		return nil, fmt.Errorf("%s: expected https, or nothing at all to accept any host name", hostnameKey)
	}
	return config, nil
}

func (v securityValues) limitVersions(config *tls.Config) error {
	list := strings.ToLower(cmp.Or(v["ssl.enabled.protocols"], "TLSv1.2,TLSv1.3"))
	config.MinVersion, config.MaxVersion = tls.VersionTLS13, tls.VersionTLS12
	if strings.Contains(list, "tlsv1.2") {
		config.MinVersion = tls.VersionTLS12
	}
	if strings.Contains(list, "tlsv1.3") {
		config.MaxVersion = tls.VersionTLS13
	}
	if config.MinVersion > config.MaxVersion {
		return errors.New("ssl.enabled.protocols: expected TLSv1.2, TLSv1.3 or both; older versions are not spoken")
	}
	return nil
}

func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		chain := state.PeerCertificates // A client's handshake fails earlier if there is none.
		options := x509.VerifyOptions{Roots: roots, Intermediates: poolOf(chain[1:])}
		if _, err := chain[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
		}
		return nil
	}
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
