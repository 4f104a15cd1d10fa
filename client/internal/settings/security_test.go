package settings

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/klamm-mq/klamm/client/internal/refusal"
)

const secret = "hunter2"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func selfSigned(name string) (*ecdsa.PrivateKey, *x509.Certificate) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return key, must(x509.ParseCertificate(der))
}

func armour(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func continued(text string) string {
	return strings.ReplaceAll(strings.TrimSpace(text), "\n", " \\\n  ")
}

// stores is one identity in every format, in files of the working directory.
type stores struct {
	certificate              *x509.Certificate
	chain, key, encryptedKey string
}

func writeStores(t *testing.T) stores {
	t.Chdir(t.TempDir())
	key, certificate := selfSigned("ada")
	_, other := selfSigned("other")
	s := stores{certificate, armour("CERTIFICATE", certificate.Raw),
		armour("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
		armour("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(key, []byte(secret), nil)))}
	for name, content := range map[string]string{
		"trust.pem": s.chain, "keys.pem": s.key + s.chain, "encrypted.pem": s.chain + s.encryptedKey,
		"sec1.pem": armour("CERTIFICATE", other.Raw) + s.chain +
			armour("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key))),
		"mismatch.pem": s.key + armour("CERTIFICATE", other.Raw),
		"keys.p12":     string(must(pkcs12.Modern.Encode(key, certificate, nil, secret))),
		"trust.p12":    string(must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{certificate}, secret))),
		"my keys.jks":  "\xfe\xed\xfe\xed\x00\x00\x00\x02", "token": secret + "\n",
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestEveryFormOfStoreGivesTheSameIdentityAndTrust(t *testing.T) {
	stores := writeStores(t)
	const pemTrust = "ssl.truststore.type=PEM\nssl.truststore.location=trust.pem\n"
	for _, text := range []string{
		pemTrust + "ssl.keystore.location=keys.pem",
		pemTrust + "ssl.keystore.location=sec1.pem",
		pemTrust + "ssl.keystore.location=encrypted.pem\nssl.key.password=" + secret,
		"ssl.truststore.location=trust.p12\nssl.truststore.password=hunter2\nssl.truststore.type=JKS\n" +
			"ssl.keystore.location=keys.p12\nssl.keystore.password=hunter2",
		"ssl.truststore.location=keys.p12\nssl.truststore.password=hunter2\nssl.keystore.location=keys.pem",
		"ssl.truststore.certificates=" + continued(stores.chain) + "\nssl.keystore.key=" + continued(stores.key) +
			"\nssl.keystore.certificate.chain=" + strings.ReplaceAll(stores.chain, "\n", `\n`),
	} {
		s, err := read(t, "security.protocol=ssl\nssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1\n"+text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if c := s.TLS; !c.RootCAs.Equal(poolOf([]*x509.Certificate{stores.certificate})) ||
			!bytes.Equal(c.Certificates[0].Certificate[0], stores.certificate.Raw) || c.InsecureSkipVerify ||
			c.MinVersion != tls.VersionTLS12 || c.MaxVersion != tls.VersionTLS12 || len(s.Ignored) > 0 {
			t.Errorf("%s: got %+v, ignoring %q", text, c, s.Ignored)
		}
	}
}

func TestWithoutTheHostNameTheIssuerIsStillChecked(t *testing.T) {
	stores := writeStores(t)
	s := must(read(t, "security.protocol=SSL\nssl.truststore.location=trust.pem\n"+hostnameKey+"="))
	_, stranger := selfSigned("ada")
	for certificate, want := range map[*x509.Certificate]bool{stores.certificate: true, stranger: false} {
		err := s.TLS.VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{certificate}})
		if (err == nil) != want {
			t.Errorf("got %v, want acceptance: %t", err, want)
		}
	}
}

func TestMistakesAboutSecurityAreNamedWithoutTheSecrets(t *testing.T) {
	stores := writeStores(t)
	const ssl, plain = "security.protocol=SSL\n", "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.jaas.config="
	const oauth = "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n"
	for text, want := range map[string]string{
		"security.protocol=TLS":                              "one of PLAINTEXT, SASL_PLAINTEXT",
		"security.protocl=SSL":                               "not known",
		"KAFKA_SECURITY_PROTOCOL=SSL":                        "not known",
		"producer.ssl.key.password=hunter2":                  "not known",
		"sasl.password=hunter2":                              "not known",
		"ssl.key.password=hunter2":                           "needs security.protocol",
		"sasl.mechanism=PLAIN":                               "needs security.protocol",
		"bootstrap.servers=SASL_SSL://a:1\n" + ssl:           "names TLS or SASL",
		"bootstrap.servers=a:1,\\\nssl.key.password=hunter2": "stray",
		"security.protocol=SASL_SSL":                         "Kerberos",
		"security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI":  "Kerberos",
		"security.protocol=SASL_SSL\nsasl.mechanism=hunter2": "expected PLAIN",
		plain: "a username and a password",
		plain + "M required\nusername=a\npassword=\"hunter2\";": "a username and a password",
		plain + `M required username="a" password="hunter2;`:    "after character 23",
		plain + `username="a" password="hunter2";`:              "expected MODULE",
		plain + "\nsasl.login.callback.handler.class=My":        "no Java class",
		oauth: "needs " + endpointKey,
		oauth + endpointKey + "=https://a:hunter2@127.0.0.1:0/": "needs sasl.oauthbearer.client",
		oauth + endpointKey + "=file:missing":                   "missing: no such file",
		ssl + "ssl.keystore.location=my keys.jks": "keytool -importkeystore -srckeystore 'my keys.jks' " +
			"-destkeystore 'my keys.p12' -deststoretype PKCS12",
		ssl + "ssl.keystore.location=keys.p12\nssl.keystore.password=hunter22": "ssl.keystore.password is wrong",
		ssl + "ssl.truststore.location=trust.p12":                              "ssl.truststore.password is wrong",
		ssl + "ssl.keystore.location=encrypted.pem\nssl.key.password=hunter22": "ssl.key.password is wrong",
		ssl + "ssl.keystore.location=trust.pem":                                "no private key",
		ssl + "ssl.keystore.location=mismatch.pem":                             "no certificate belongs",
		ssl + "ssl.truststore.location=token":                                  "expected PEM",
		ssl + "ssl.truststore.location=missing.pem":                            "missing.pem: no such file",
		ssl + "ssl.keystore.key=" + stores.key:                                 `with \ after each line`,
		ssl + "ssl.keystore.location=" + continued(stores.key):                 "expected a file's name",
		ssl + "ssl.keystore.type=PKCS11":                                       "expected PEM or PKCS12",
		ssl + "ssl.enabled.protocols=TLSv1":                                    "TLSv1.2, TLSv1.3",
		ssl + hostnameKey + "=none":                                            "expected https",
	} {
		s, err := read(t, text)
		shown := fmt.Sprint(err, s.Ignored)
		if !strings.Contains(shown, want) || strings.Contains(shown, secret) {
			t.Errorf("%q gave %s; want %q", text, shown, want)
		}
		for line := range strings.Lines(stores.key) {
			if line = strings.Trim(line, "=\n"); line[0] != '-' && strings.Contains(shown, line) {
				t.Errorf("%q shows the key: %s", want, shown)
			}
		}
	}
}

func TestKeysThatTheProtocolDoesNotUseAreReported(t *testing.T) {
	s := must(read(t, "security.protocol=PLAINTEXT\nssl.key.password=hunter2\nsasl.kerberos.service.name=kafka"))
	got := fmt.Sprint(s.Ignored, s.Others, s.Common)
	if got != "[sasl.kerberos.service.name ssl.key.password] map[] []" {
		t.Errorf("got %s", got)
	}
}

// firstMessage returns what a client with these properties says first.
func firstMessage(t *testing.T, s *Settings) (string, error) {
	_, message, err := s.SASL.Authenticate(t.Context(), "")
	return string(message), err
}

func TestALoginModuleIsReadAsOperatorsWriteIt(t *testing.T) {
	const module = "org.apache.kafka.common.security.plain.PlainLoginModule required "
	for options, want := range map[string]string{
		`username="ada" password="a b;c='d'";`:              "a b;c='d'",
		"\\\n    username='ada' \\\n    password = 'x' ;  ": "x",
		`username=ada password=x-1;`:                        "x-1",
		`username="ada" password="q\\"\\\\\\n"`:             "q\"\\\n",
	} {
		s := must(read(t, "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config="+module+options))
		if got := must(firstMessage(t, s)); got != "\x00ada\x00"+want {
			t.Errorf("%s: got %q", options, got)
		}
	}
}

func TestATokenComesFromAFileOrAnIssuer(t *testing.T) {
	writeStores(t)
	var issued atomic.Int32
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, password, _ := r.BasicAuth(); id != "app" || password != secret || r.FormValue("scope") != "kafka" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, r.FormValue("client_secret"))
			return
		}
		fmt.Fprintf(w, `{"access_token":"token-%d","expires_in":3600}`, issued.Add(1))
	}))
	defer issuer.Close()
	const head = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n" + endpointKey + "="
	login := head + issuer.URL + "\nsasl.jaas.config=M required clientId=app scope=kafka extension_pool=p clientSecret="
	for text, want := range map[string]string{
		head + "file:token": "auth=Bearer hunter2\x01\x01", login + "hunter2;": "auth=Bearer token-1\x01pool=p\x01\x01",
	} {
		s := must(read(t, text))
		for range 2 {
			if got := must(firstMessage(t, s)); !strings.HasSuffix(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
	_, err := firstMessage(t, must(read(t, login+"hunter22;")))
	if _, ok := errors.AsType[*refusal.Error](err); !ok || !strings.Contains(err.Error(), "401 invalid_client") ||
		strings.Contains(err.Error(), secret) {
		t.Errorf("a wrong secret gave %v", err)
	}
}
