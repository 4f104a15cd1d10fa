// Package authntest issues certificates and tokens for tests. It is not for use outside Klamm.
// It panics where the standard library fails, which takes a broken source of randomness.
package authntest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Identity is a key and its certificate.
type Identity struct {
	Key         *ecdsa.PrivateKey
	Certificate *x509.Certificate
}

// Authority signs certificates and tokens.
type Authority struct{ Identity }

// NewAuthority returns an authority that nobody trusts yet.
func NewAuthority() *Authority {
	return &Authority{issue(nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})}
}

// Issue returns an identity for a client, or for a server on loopback.
func (a *Authority) Issue(commonName string) Identity {
	return issue(a, &x509.Certificate{
		Subject:  pkix.Name{CommonName: commonName},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

func issue(a *Authority, template *x509.Certificate) Identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 0, 30)
	signer := Identity{key, template}
	if a != nil {
		signer = a.Identity
	}
	der := must(x509.CreateCertificate(rand.Reader, template, signer.Certificate, key.Public(), signer.Key))
	return Identity{key, must(x509.ParseCertificate(der))}
}

// ClientTLS trusts the authority, and shows the identities, if any.
func (a *Authority) ClientTLS(identities ...Identity) *tls.Config {
	c := &tls.Config{RootCAs: x509.NewCertPool()}
	c.RootCAs.AddCert(a.Certificate)
	for _, id := range identities {
		c.Certificates = append(c.Certificates, id.TLS())
	}
	return c
}

// KeySet returns the JSON Web Key Set that verifies the authority's tokens.
func (a *Authority) KeySet() []byte {
	return must(json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: a.Key.Public(), KeyID: a.keyID()}}}))
}

// Token returns a signed JSON Web Token.
func (a *Authority) Token(claims map[string]any) string {
	key := jose.SigningKey{Algorithm: jose.ES256, Key: jose.JSONWebKey{Key: a.Key, KeyID: a.keyID()}}
	return must(jwt.Signed(must(jose.NewSigner(key, nil))).Claims(claims).Serialize())
}

func (a *Authority) keyID() string { return a.Certificate.SerialNumber.String() }

// TLS returns the identity in crypto/tls's form.
func (id Identity) TLS() tls.Certificate {
	return tls.Certificate{PrivateKey: id.Key, Certificate: [][]byte{id.Certificate.Raw}}
}

// CertificatePEM returns the certificate.
func (id Identity) CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Certificate.Raw})
}

// KeyPEM returns the key, in PKCS#8 and not encrypted.
func (id Identity) KeyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(id.Key))})
}

// KeyStorePEM returns the key and the certificate.
func (id Identity) KeyStorePEM() []byte { return append(id.KeyPEM(), id.CertificatePEM()...) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
