package settings

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// store is a key store or a trust store. Its content says which format it has, since Java too opens a PKCS#12
// file under its default type, JKS.
type store struct {
	name     string // for errors
	prefix   string
	data     []byte
	password string
}

// store returns nil if neither the location nor one of the inline keys is set.
func (v securityValues) store(prefix string, inlineKeys ...string) (*store, error) {
	kind := strings.ToUpper(v[prefix+".type"])
	if !slices.Contains([]string{"", "PEM", "PKCS12", "JKS", "JCEKS"}, kind) {
		return nil, fmt.Errorf("%s.type: expected PEM or PKCS12", prefix)
	}
	s := &store{name: strings.Join(inlineKeys, " and "), prefix: prefix, password: v[prefix+".password"]}
	for _, key := range inlineKeys {
		if v[key] != "" && !pemBlock.MatchString(v[key]) {
			return nil, fmt.Errorf(`%s: expected PEM from -----BEGIN to -----END, with \ after each line but the last`,
				key)
		}
		s.data = append(s.data, v[key]...)
	}
	switch path := v[prefix+".location"]; {
	case path != "" && len(s.data) > 0:
		return nil, fmt.Errorf("set either %s.location or %s", prefix, s.name)
	case strings.Contains(path, "-----"): // An error about the file would quote the key.
		return nil, fmt.Errorf("%s.location: expected a file's name; PEM itself goes in %s", prefix, s.name)
	case path != "":
		return s, s.read(path)
	case len(s.data) == 0:
		return nil, nil
	}
	return s, nil
}

func (s *store) read(path string) (err error) {
	s.name = s.prefix + ".location " + path
	if s.data, err = readSmallFile(path); err != nil {
		return fmt.Errorf("%s.location: %w", s.prefix, err)
	}
	if bytes.HasPrefix(s.data, []byte("\xfe\xed\xfe\xed")) || bytes.HasPrefix(s.data, []byte("\xce\xce\xce\xce")) {
		return fmt.Errorf("%s is in Java's own format, JKS; convert it with: keytool -importkeystore "+
			"-srckeystore %s -destkeystore %s -deststoretype PKCS12",
			s.name, quoteForShell(path), quoteForShell(strings.TrimSuffix(path, ".jks")+".p12"))
	}
	return nil
}

var shellWord = regexp.MustCompile(`^[\w./-]+$`)

func quoteForShell(word string) string {
	if shellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func (s *store) issuers() (*x509.CertPool, error) {
	var certificates []*x509.Certificate
	var err error
	if pemBlock.Match(s.data) {
		certificates, err = s.pemCertificates()
	} else if certificates, err = pkcs12.DecodeTrustStore(s.data, s.password); err != nil {
		// One file often serves as both stores.
		if _, certificates, err = s.decodePKCS12(); err == nil {
			certificates = withoutIssuers(certificates)
		}
	}
	if err == nil && len(certificates) == 0 {
		err = errors.New("it holds no certificate")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	return poolOf(certificates), nil
}

// withoutIssuers leaves out the authorities that a key store holds only as the chain of its first certificate. Java
// does not trust them either. One that was also imported as trusted is in the store twice.
func withoutIssuers(certificates []*x509.Certificate) []*x509.Certificate {
	for link := certificates[0]; !bytes.Equal(link.RawIssuer, link.RawSubject); {
		at := slices.IndexFunc(certificates, func(c *x509.Certificate) bool {
			return bytes.Equal(c.RawSubject, link.RawIssuer)
		})
		if at < 0 {
			break
		}
		link = certificates[at]
		certificates = slices.Delete(certificates, at, at+1)
	}
	return certificates
}

func (s *store) identity(keyPassword string) (identity tls.Certificate, err error) {
	var chain []*x509.Certificate
	if !pemBlock.Match(s.data) {
		identity.PrivateKey, chain, err = s.decodePKCS12()
	} else if identity.PrivateKey, err = s.pemKey(keyPassword); err == nil {
		chain, err = s.pemCertificates()
	}
	if err != nil {
		return identity, fmt.Errorf("%s: %w", s.name, err)
	}
	signer, ok := identity.PrivateKey.(crypto.Signer)
	own := slices.IndexFunc(chain, func(c *x509.Certificate) bool {
		public, comparable := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && comparable && public.Equal(signer.Public())
	})
	if own < 0 {
		return identity, fmt.Errorf("%s: no certificate belongs to the private key", s.name)
	}
	identity.Leaf = chain[own]
	for _, c := range slices.Concat(chain[own:own+1], chain[:own], chain[own+1:]) {
		identity.Certificate = append(identity.Certificate, c.Raw)
	}
	return identity, nil
}

func (s *store) decodePKCS12() (key any, _ []*x509.Certificate, _ error) {
	key, first, rest, err := pkcs12.DecodeChain(s.data, s.password)
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return nil, nil, fmt.Errorf("%s.password is wrong or missing", s.prefix)
	case err != nil:
		return nil, nil, fmt.Errorf("expected PEM, or PKCS#12 with a key or with certificates that keytool has "+
			"marked as trusted (%w)", err)
	}
	return key, append([]*x509.Certificate{first}, rest...), nil
}

// pemBlock is looser than encoding/pem, because a continued line in a properties file loses its line end.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

func decodeBase64(body []byte) ([]byte, error) {
	return base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(body), nil))
}

func (s *store) pemCertificates() (certificates []*x509.Certificate, _ error) {
	for _, block := range pemBlock.FindAllSubmatch(s.data, -1) {
		if string(block[1]) != "CERTIFICATE" {
			continue
		}
		var certificate *x509.Certificate
		der, err := decodeBase64(block[2])
		if err == nil {
			certificate, err = x509.ParseCertificate(der)
		}
		if err != nil {
			return nil, fmt.Errorf("certificate %d is damaged: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	return certificates, nil
}

func (s *store) pemKey(password string) (any, error) {
	for _, block := range pemBlock.FindAllSubmatch(s.data, -1) {
		der, _ := decodeBase64(block[2]) // What is left of a damaged key does not parse.
		switch kind := string(block[1]); {
		case kind == "ENCRYPTED PRIVATE KEY", bytes.Contains(block[2], []byte("DEK-Info")):
			return decryptKey(der, password)
		case kind == "PRIVATE KEY":
			return x509.ParsePKCS8PrivateKey(der)
		case kind == "RSA PRIVATE KEY":
			return x509.ParsePKCS1PrivateKey(der)
		case kind == "EC PRIVATE KEY":
			return x509.ParseECPrivateKey(der)
		}
	}
	return nil, errors.New("it holds no private key")
}

func decryptKey(der []byte, password string) (key any, err error) {
	defer func() {
		// The library panics at a cipher text of the wrong length.
		if recover() != nil || err != nil {
			key, err = nil, errors.New("ssl.key.password is wrong or missing, or the key is not encrypted as by: "+
				"openssl pkcs8 -topk8 -v2 aes-256-cbc -in OLD -out NEW")
		}
	}()
	return pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
}
