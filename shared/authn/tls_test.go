package authn

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/klamm-mq/klamm/shared/authn/authntest"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/rpc"
)

func TestClientCertificatesNameTheUser(t *testing.T) {
	stranger := authntest.NewAuthority().Issue("alice").TLS()
	for mode, want := range map[string][2]string{
		"none": {"User:ANONYMOUS", "User:ANONYMOUS"}, "requested": {"User:ANONYMOUS", "User:CN=alice"},
		"required": {"", "User:CN=alice"},
	} {
		s := serve(t, "SSL", settings{"ssl.client.auth": mode})
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			bare, known := s.authority.ClientTLS(), s.authority.ClientTLS(s.authority.Issue("alice"))
			foreign := s.authority.ClientTLS()
			foreign.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				return &stranger, nil
			}
			bare.MaxVersion, known.MaxVersion, foreign.MaxVersion = version, version, version
			wantEqual(t, mode+" without", s.dial(bare).principal(), want[0])
			wantEqual(t, mode+" with", s.dial(known).principal(), want[1])
			wantEqual(t, mode+" admits a foreign one", s.dial(foreign).principal() != "", mode == "none")
		}
	}
}

func TestASubjectThatNoRuleMatchesIsRefused(t *testing.T) {
	s := serve(t, "SSL", settings{"ssl.client.auth": "required",
		"ssl.principal.mapping.rules": "RULE:CN=app-(.*)/$1/U"})
	wantEqual(t, "app", s.dial(s.authority.ClientTLS(s.authority.Issue("app-a"))).principal(), "User:A")
	wantEqual(t, "other", s.dial(s.authority.ClientTLS(s.authority.Issue("no-app-a"))).principal(), "")
	s.wantLog(`no name for the subject \"CN=no-app-a\"`)
}

func TestMappingRules(t *testing.T) {
	const subject = "CN=Duke,OU=a/b,O=Sun,C=US"
	for text, want := range map[string]string{
		"DEFAULT": subject,
		`RULE:^CN=(.*?),OU=x$/$1/, RULE:^CN=(.*?),OU=(.*?),O=.*$/$1@$2/L, DEFAULT`: "duke@a/b",
		`RULE:CN=(\w+)/$1/`:                       "",
		`RULE:CN=x|CN=(\w+),.*/$1_$12$4\$1/`:      "Duke_Duke2$4$1",
		`RULE:.*OU=a\/(?<unit>\w),.*/${unit}\//U`: "B/",
	} {
		rules, err := parsePrincipalRules(text)
		must(t, err)
		wantEqual(t, text, rules.apply(subject), want)
	}
	for text, want := range map[string]string{
		"RULE:a/b": "cannot read", "DEFAULTS": "cannot read", "RULE:(?=a)//": "look-around",
		"RULE:a)|(b//": "unexpected )",
	} {
		_, err := parsePrincipalRules(text)
		wantError(t, err, want)
	}
}

func TestSubjectsAreSpelledAsJavaDoes(t *testing.T) {
	email := asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("a@b")}
	der, err := asn1.Marshal(pkix.RDNSequence{
		{{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: ` é,OU=x+"\ `}},
		{{Type: asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}, Value: "com"}},
		{{Type: asn1.ObjectIdentifier{2, 5, 4, 10}, Value: "a"},
			{Type: asn1.ObjectIdentifier{2, 5, 4, 11}, Value: "b"}},
		{{Type: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}, Value: email}},
	})
	must(t, err)
	subject, err := distinguishedName(der)
	must(t, err)
	wantEqual(t, "subject", subject, `1.2.840.113549.1.9.1=#1603614062,O=a+OU=b,DC=com,CN=\ é\,OU\=x\+\"\\\ `)
}

func TestANodeChecksItsPeersCertificate(t *testing.T) {
	s := serve(t, "SSL", settings{"ssl.client.auth": "required"})
	principal, err := s.whoIsNode(s.ToBrokers)
	must(t, err)
	wantEqual(t, "principal", principal, "User:CN=node")
	_, err = s.whoIsNode(nil)
	wantError(t, err, "ApiVersions")

	lax := settings{"ssl.endpoint.identification.algorithm": ""}
	for _, stranger := range []*server{serve(t, "SSL", nil), serve(t, "SSL", lax)} {
		_, err = s.whoIsNode(stranger.ToBrokers)
		wantError(t, err, "unknown authority")
	}
	misnamed := func(s *server) error {
		_, err := s.whoIsNode(&rpc.ClientSecurity{TLS: func(string) *tls.Config { return s.ToBrokers.TLS("other") }})
		return err
	}
	wantError(t, misnamed(s), "not other")
	must(t, misnamed(serve(t, "SSL", lax)))
}

func TestAChangedStoreCountsFromTheNextConnectionUnlessItIsBroken(t *testing.T) {
	first, second := authntest.NewAuthority(), authntest.NewAuthority()
	trustStore := writeFile(t, first.CertificatePEM())
	s := serve(t, "SSL", settings{"ssl.client.auth": "required", "ssl.truststore.location": trustStore})
	served := func() string {
		p := s.dial(s.authority.ClientTLS(first.Issue("alice")))
		wantEqual(t, "principal", p.principal(), "User:CN=alice")
		return p.Conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	old := s.dial(s.authority.ClientTLS(first.Issue("old")))
	wantEqual(t, "principal", old.principal(), "User:CN=old")
	next := s.authority.Issue("next")
	for _, broken := range [][]byte{
		nil, next.KeyPEM(), append(next.KeyPEM(), s.authority.Issue("other").CertificatePEM()...),
		append(next.KeyStorePEM(), s.authority.CertificatePEM()[:100]...),
	} {
		must(t, os.WriteFile(s.keyStore, broken, 0o600))
		wantEqual(t, "certificate", served(), "node")
	}
	must(t, os.Remove(s.keyStore))
	wantEqual(t, "certificate", served(), "node")
	wantEqual(t, "warnings", strings.Count(s.log.String(), "cannot be used"), 5)
	must(t, os.WriteFile(s.keyStore, next.KeyStorePEM(), 0o600))
	wantEqual(t, "certificate", served(), "next")

	must(t, os.WriteFile(trustStore, second.CertificatePEM(), 0o600))
	wantEqual(t, "old authority", s.dial(s.authority.ClientTLS(first.Issue("a"))).principal(), "")
	wantEqual(t, "new authority", s.dial(s.authority.ClientTLS(second.Issue("b"))).principal(), "User:CN=b")
	wantEqual(t, "old connection", old.principal(), "User:CN=old")
}

func TestStoresOfEveryFormat(t *testing.T) {
	a := authntest.NewAuthority()
	id, chain := a.Issue("node"), []*x509.Certificate{a.Certificate}
	file := func(data []byte, err error) string {
		must(t, err)
		return writeFile(t, data)
	}
	text := func(kind string) func([]byte, error) string {
		return func(der []byte, err error) string {
			must(t, err)
			return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
		}
	}
	const location, password, trust = "ssl.keystore.location", "ssl.keystore.password", "ssl.truststore.location"
	certificates := string(a.CertificatePEM()) + string(id.CertificatePEM())
	encrypted := text("ENCRYPTED PRIVATE KEY")(pkcs8.MarshalPrivateKey(id.Key, []byte(secret), nil))
	inline := func(key, password string) settings {
		joined := strings.NewReplacer("\n", " ").Replace
		return settings{
			"ssl.keystore.key": joined(key), "ssl.keystore.certificate.chain": joined(certificates),
			"ssl.key.password": password,
		}
	}
	p12, plain := file(pkcs12.Modern.Encode(id.Key, id.Certificate, chain, secret)), writeFile(t, id.KeyStorePEM())
	jks := writeFile(t, []byte("\xfe\xed\xfe\xed\x00\x00\x00\x02"))
	for _, tc := range []struct {
		settings
		mistake string
	}{
		{inline(string(id.KeyPEM()), ""), ""},
		{inline(text("EC PRIVATE KEY")(x509.MarshalECPrivateKey(id.Key)), ""), ""},
		{inline(encrypted, secret), ""},
		{settings{location: writeFile(t, []byte(encrypted+certificates)), "ssl.key.password": secret}, ""},
		{settings{location: p12, password: secret, trust: p12, "ssl.truststore.password": secret}, ""},
		{settings{location: file(pkcs12.LegacyDES.Encode(id.Key, id.Certificate, nil, secret)), password: secret}, ""},
		{settings{location: plain, trust: file(pkcs12.Passwordless.EncodeTrustStore(chain, ""))}, ""},
		{settings{location: plain, "ssl.truststore.certificates": certificates}, ""},

		{inline(encrypted, ""), "ssl.key.password is not set"},
		{inline(encrypted, secret+"x"), "check ssl.key.password"},
		{inline("", ""), "no private key"},
		{settings{"ssl.keystore.key": secret}, "not PEM text"},
		{settings{location: p12, password: secret + "x"}, "password is wrong"},
		{settings{location: jks}, `keytool -importkeystore -srckeystore "` + jks + `" -destkeystore "` + jks + `.p12"`},
		{settings{location: plain, trust: jks}, trust + ": cannot use " + jks + ": it is in Java's own JKS format"},
		{settings{location: plain, trust: writeFile(t, id.KeyPEM())}, "no certificate"},
		{settings{location: plain + "x"}, "no such file"},
		{settings{location: writeFile(t, []byte(secret))}, "neither PEM nor"},
		{settings{location: plain, "ssl.principal.mapping.rules": "RULE"}, "ssl.principal.mapping.rules: cannot read"},
	} {
		all := settings{"listeners": "SSL://127.0.0.1:0"}
		maps.Copy(all, tc.settings)
		cfg, err := config.FromMap(all)
		must(t, err)
		if err = Check(cfg, slog.New(slog.DiscardHandler)); tc.mistake != "" {
			wantError(t, err, tc.mistake)
		} else if err != nil {
			t.Error(err)
		}
	}
}

func TestAKeyStoreAsTrustStoreDoesNotTrustItsOwnChain(t *testing.T) {
	a := authntest.NewAuthority()
	id := a.Issue("node")
	for copies, want := range map[int]bool{1: false, 2: true} { // keytool -importcert adds the second
		data, err := pkcs12.Modern.Encode(id.Key, id.Certificate,
			slices.Repeat([]*x509.Certificate{a.Certificate}, copies), secret)
		must(t, err)
		pool, err := parseTrustStore(data, config.Store{Password: secret})
		must(t, err)
		_, err = a.Issue("stranger").Certificate.Verify(x509.VerifyOptions{Roots: pool})
		wantEqual(t, "another of the authority's certificates is trusted", err == nil, want)
		_, err = id.Certificate.Verify(x509.VerifyOptions{Roots: pool})
		must(t, err)
	}
}
