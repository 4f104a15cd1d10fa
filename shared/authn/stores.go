package authn

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/klamm-mq/klamm/shared/config"
)

// pemBlock is more lenient than encoding/pem, because a properties file joins continued lines.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

// contents is what a store holds.
type contents struct {
	key          crypto.PrivateKey
	certificates []*x509.Certificate
}

// parseKeyStore returns a key with its chain.
func parseKeyStore(data []byte, store config.Store, keyPassword config.Secret) (*tls.Certificate, error) {
	var c contents
	var err error
	if pemBlock.Match(data) {
		c, err = parsePEM(data, cmp.Or(keyPassword, store.Password), true)
	} else if err = refuseJKS(data, store.Path); err == nil {
		c, err = parsePKCS12Key(data, cmp.Or(store.Password, keyPassword))
	}
	if err != nil {
		return nil, err
	}
	if c.key == nil {
		return nil, errors.New("it holds no private key; a PEM key store has the key and its certificates together")
	}
	at := c.leafIndex()
	if at < 0 {
		return nil, errors.New("it holds no certificate that belongs to its private key")
	}
	leaf := c.certificates[at]
	chain := &tls.Certificate{PrivateKey: c.key, Leaf: leaf, Certificate: [][]byte{leaf.Raw}}
	for _, cert := range slices.Delete(c.certificates, at, at+1) {
		chain.Certificate = append(chain.Certificate, cert.Raw)
	}
	return chain, nil
}

func parseTrustStore(data []byte, store config.Store) (*x509.CertPool, error) {
	var c contents
	var err error
	if pemBlock.Match(data) {
		c, err = parsePEM(data, "", false)
	} else if err = refuseJKS(data, store.Path); err == nil {
		c, err = parsePKCS12Trust(data, store.Password)
	}
	if err != nil {
		return nil, err
	}
	if len(c.certificates) == 0 {
		return nil, errors.New("it holds no certificate")
	}
	pool := x509.NewCertPool()
	for _, cert := range c.certificates {
		pool.AddCert(cert)
	}
	return pool, nil
}

func refuseJKS(data []byte, path string) error {
	if !bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")) && !bytes.HasPrefix(data, []byte("\xce\xce\xce\xce")) {
		return nil
	}
	return fmt.Errorf("it is in Java's own JKS format; convert it with: keytool -importkeystore -srckeystore %q "+
		"-destkeystore %q -deststoretype PKCS12", path, strings.TrimSuffix(path, filepath.Ext(path))+".p12")
}

func parsePKCS12Key(data []byte, password config.Secret) (contents, error) {
	key, first, rest, err := pkcs12.DecodeChain(data, string(password))
	return contents{key, append([]*x509.Certificate{first}, rest...)}, explainPKCS12(err)
}

// parsePKCS12Trust also reads a key store, which operators often use as both.
func parsePKCS12Trust(data []byte, password config.Secret) (contents, error) {
	certificates, err := pkcs12.DecodeTrustStore(data, string(password))
	if err != nil {
		if c, keyErr := parsePKCS12Key(data, password); keyErr == nil {
			return contents{certificates: c.withoutIssuers()}, nil
		}
	}
	return contents{certificates: certificates}, explainPKCS12(err)
}

// withoutIssuers leaves out the authorities that a key store holds only as its key's chain. Java does not trust
// them either, and a public one vouches for anybody. One that was also imported as trusted is in the store twice.
func (c contents) withoutIssuers() []*x509.Certificate {
	rest := slices.Clone(c.certificates)
	at := c.leafIndex()
	if at < 0 {
		return nil
	}
	for cert := rest[at]; !bytes.Equal(cert.RawIssuer, cert.RawSubject); rest = slices.Delete(rest, at, at+1) {
		at = slices.IndexFunc(rest, func(r *x509.Certificate) bool { return bytes.Equal(r.RawSubject, cert.RawIssuer) })
		if at < 0 {
			break
		}
		cert = rest[at]
	}
	return rest
}

// leafIndex finds the certificate that belongs to the key, or returns -1.
func (c contents) leafIndex() int {
	signer, ok := c.key.(crypto.Signer)
	if !ok {
		return -1
	}
	public, _ := signer.Public().(interface{ Equal(crypto.PublicKey) bool }) // as all of Go's are
	return slices.IndexFunc(c.certificates, func(cert *x509.Certificate) bool { return public.Equal(cert.PublicKey) })
}

func explainPKCS12(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pkcs12.ErrIncorrectPassword), errors.Is(err, pkcs12.ErrDecryption):
		return errors.New("its password is wrong or not set")
	}
	return fmt.Errorf("it is neither PEM nor usable PKCS#12 (%w); if it is the latter, convert it with: "+
		"openssl pkcs12 -noenc", err)
}

func parsePEM(data []byte, password config.Secret, withKey bool) (c contents, err error) {
	blocks := pemBlock.FindAllSubmatch(data, -1)
	if len(blocks) != bytes.Count(data, []byte("-----BEGIN ")) {
		return c, errors.New("one of its PEM blocks has no end")
	}
	for _, block := range blocks {
		kind, text := string(block[1]), string(block[2])
		isKey := withKey && strings.HasSuffix(kind, "PRIVATE KEY")
		if !isKey && kind != "CERTIFICATE" {
			continue
		}
		if strings.Contains(text, "Proc-Type:") {
			return c, errors.New("its key is encrypted in OpenSSL's old format; convert it with: openssl pkcs8 -topk8")
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
		switch {
		case err != nil:
		case isKey && c.key != nil:
			err = errors.New("there is more than one")
		case isKey:
			c.key, err = parseKey(kind, der, password)
		default:
			var cert *x509.Certificate
			cert, err = x509.ParseCertificate(der)
			c.certificates = append(c.certificates, cert)
		}
		if err != nil {
			return c, fmt.Errorf("its %s cannot be read: %w", strings.ToLower(kind), err)
		}
	}
	return c, nil
}

func parseKey(kind string, der []byte, password config.Secret) (crypto.PrivateKey, error) {
	switch kind {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(der)
	case "ENCRYPTED PRIVATE KEY":
		if password == "" {
			return nil, errors.New("ssl.key.password is not set")
		}
		return decryptKey(der, password)
	}
	return x509.ParsePKCS8PrivateKey(der)
}

func decryptKey(der []byte, password config.Secret) (key crypto.PrivateKey, err error) {
	defer func() {
		// The library hands lengths from the file to a cipher unchecked, and a reload must not end the node.
		if recover() != nil {
			err = errors.New("it is damaged")
		}
	}()
	if key, err = pkcs8.ParsePKCS8PrivateKey(der, []byte(string(password))); err != nil {
		return nil, fmt.Errorf("%w; check ssl.key.password, or encrypt it anew with: openssl pkcs8 -topk8 -v2 aes256",
			err)
	}
	return key, nil
}
