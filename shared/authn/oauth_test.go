package authn

import (
	"encoding/base64"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/klamm-mq/klamm/shared/authn/authntest"
)

// provider is an identity provider with a private certificate.
type provider struct {
	current atomic.Pointer[authntest.Authority] // nil while it is down
	fetches atomic.Int64
}

func serveBearers(t *testing.T, refreshMs string) (*server, *provider) {
	p := new(provider)
	p.current.Store(authntest.NewAuthority())
	web := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		p.fetches.Add(1)
		if a := p.current.Load(); a != nil {
			_, _ = w.Write([]byte(strings.Replace(string(a.KeySet()), "[", `[{"kty":"future"},`, 1)))
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(web.Close)
	trust := writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}))
	return serve(t, "SASL_PLAINTEXT", settings{
		"sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER", "sasl.oauthbearer.jwks.endpoint.url": web.URL,
		"sasl.oauthbearer.expected.issuer": "us", "sasl.oauthbearer.expected.audience": "kafka,klamm",
		"sasl.oauthbearer.jwks.endpoint.refresh.ms": refreshMs,
		"listener.name.test.oauthbearer.sasl.jaas.config": `OAuthBearerLoginModule required ssl.truststore.location="` +
			trust + `";`,
	}), p
}

func claims(changes map[string]any) map[string]any {
	all := map[string]any{"sub": "alice", "iss": "us", "aud": "klamm", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, changes)
	return all
}

func (s *server) bearerOf(token string) string {
	p := s.dial(nil)
	_, _ = p.login(1, oauth.Auth{Token: token, Extensions: map[string]string{"a": "b"}}.AsMechanism())
	return p.principal()
}

func TestABearersSessionEndsWithItsToken(t *testing.T) {
	s, provider := serveBearers(t, "3600000")
	large := claims(map[string]any{"groups": strings.Repeat("g", 20_000)})
	for version := range int16(2) {
		p := s.dial(nil)
		lifetime, err := p.login(version, oauth.Auth{Token: provider.current.Load().Token(large)}.AsMechanism())
		must(t, err)
		wantEqual(t, "principal", p.principal(), "User:alice")
		wantEqual(t, "lifetime", lifetime.Round(time.Hour), time.Duration(version)*time.Hour)
	}
}

func TestOnlyATokenOfTheProviderForThisClusterCounts(t *testing.T) {
	s, provider := serveBearers(t, "3600000")
	a := provider.current.Load()
	good, other := strings.Split(a.Token(claims(nil)), "."),
		strings.Split(a.Token(claims(map[string]any{"sub": "x"})), ".")
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: a.KeySet()}, nil)
	must(t, err)
	symmetric, err := jwt.Signed(signer).Claims(claims(nil)).Serialize()
	must(t, err)
	for name, token := range map[string]string{
		"expired":          a.Token(claims(map[string]any{"exp": time.Now().Add(-time.Minute).Unix()})),
		"early":            a.Token(claims(map[string]any{"nbf": time.Now().Add(time.Hour).Unix()})),
		"eternal":          a.Token(claims(map[string]any{"exp": nil})),
		"nobody's":         a.Token(claims(map[string]any{"sub": nil})),
		"another issuer":   a.Token(claims(map[string]any{"iss": "them"})),
		"another audience": a.Token(claims(map[string]any{"aud": []string{"web"}})),
		"another key":      authntest.NewAuthority().Token(claims(nil)),
		"changed":          good[0] + "." + other[1] + "." + good[2],
		"unsigned":         base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + good[1] + ".",
		"symmetric":        symmetric,
		"opaque":           secret,
	} {
		wantEqual(t, "principal of a token that is "+name, s.bearerOf(token), "")
	}
	wantEqual(t, "principal", s.bearerOf(strings.Join(good, ".")), "User:alice")
	if n := provider.fetches.Load(); n > 2 {
		t.Errorf("bad tokens caused %d fetches", n)
	}
}

func TestARefusedTokenIsExplainedAndThenFails(t *testing.T) {
	s, provider := serveBearers(t, "3600000")
	p := s.dial(nil)
	_, err := p.do(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "OAUTHBEARER"})
	must(t, err)
	challenge, _, err := p.sendToken(1, []byte("n,,\x01auth=Bearer x\x01\x01"))
	must(t, err)
	wantEqual(t, "challenge", string(challenge), `{"status":"invalid_token"}`)
	_, _, err = p.sendToken(1, []byte("n,,\x01auth=Bearer "+provider.current.Load().Token(claims(nil))+"\x01\x01"))
	wantError(t, err, "SASL_AUTHENTICATION_FAILED")

	// Some clients hang up instead of acknowledging.
	s.bearerOf(provider.current.Load().Token(claims(map[string]any{"iss": "them"})))
	s.wantLog("invalid issuer")
	wantEqual(t, "failures", s.Listeners["TEST"].Stats.SASLFailures.Load(), 2)
}

func TestKeysFollowTheProviderAndOutliveItsOutage(t *testing.T) {
	s, provider := serveBearers(t, "1")
	await := func(token, principal string) {
		t.Helper()
		for deadline := time.Now().Add(patience); s.bearerOf(token) != principal; {
			if time.Now().After(deadline) {
				t.Fatalf("the token never got the principal %q:\n%s", principal, &s.log)
			}
		}
	}
	first, second := provider.current.Swap(nil), authntest.NewAuthority()
	wantEqual(t, "principal before any fetch", s.bearerOf(first.Token(claims(nil))), "")
	s.wantLog("503")
	provider.current.Store(first)
	await(first.Token(claims(nil)), "User:alice")

	provider.current.Store(nil)
	for before := provider.fetches.Load(); provider.fetches.Load() < before+2; {
		wantEqual(t, "principal in an outage", s.bearerOf(first.Token(claims(nil))), "User:alice")
	}
	provider.current.Store(second)
	await(second.Token(claims(nil)), "User:alice")
	wantEqual(t, "principal by a withdrawn key", s.bearerOf(first.Token(claims(nil))), "")
}
