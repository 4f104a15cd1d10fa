package settings

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"

	"software.sslmate.com/src/go-pkcs12"
)

func TestAKeyStoreAsTrustStoreTrustsOnlyImportedAuthorities(t *testing.T) {
	key, authority := selfSigned("authority")
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "ada"}}
	own := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, authority, key.Public(), key))))
	for _, c := range []struct{ others, want []*x509.Certificate }{
		{[]*x509.Certificate{authority}, []*x509.Certificate{own}},
		{[]*x509.Certificate{authority, authority}, []*x509.Certificate{own, authority}},
	} {
		s := store{data: must(pkcs12.Modern.Encode(key, own, c.others, secret)), password: secret}
		if !must(s.issuers()).Equal(poolOf(c.want)) {
			t.Errorf("with the authority stored %d times, want %d trusted certificates", len(c.others), len(c.want))
		}
	}
}
