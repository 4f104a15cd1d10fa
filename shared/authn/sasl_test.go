package authn

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func mechanisms(user, password, actAs string) []sasl.Mechanism {
	s := scram.Auth{User: user, Pass: password, Zid: actAs}
	return []sasl.Mechanism{
		plain.Auth{User: user, Pass: password, Zid: actAs}.AsMechanism(), s.AsSha256Mechanism(), s.AsSha512Mechanism(),
	}
}

func TestEveryMechanismWorksWithBothHandshakesAndTransports(t *testing.T) {
	plainText, encrypted := serve(t, "SASL_PLAINTEXT", nil), serve(t, "SASL_SSL", nil)
	for _, m := range mechanisms("alice", secret, "") {
		for version := range int16(2) {
			for _, p := range []peer{plainText.dial(nil), encrypted.dial(encrypted.authority.ClientTLS())} {
				lifetime, err := p.login(version, m)
				must(t, err)
				wantEqual(t, m.Name()+" principal", p.principal(), "User:alice")
				wantEqual(t, m.Name()+" lifetime", lifetime, 0)
			}
		}
	}
	wantEqual(t, "successes", encrypted.Listeners["TEST"].Stats.Successes.Load(), 6)
}

func TestWrongCredentialsCloseTheConnection(t *testing.T) {
	s := serve(t, "SASL_PLAINTEXT", nil)
	var attempts int64
	for _, wrong := range [][3]string{{"alice", secret + "x"}, {secret, "alice"}, {"alice", secret, "bob"}} {
		for _, m := range mechanisms(wrong[0], wrong[1], wrong[2]) {
			for version := range int16(2) {
				attempts++
				p := s.dial(nil)
				_, err := p.login(version, m)
				wantError(t, err, []string{"EOF", "SASL_AUTHENTICATION_FAILED"}[version])
				wantEqual(t, fmt.Sprint("principal after ", m.Name(), wrong), p.principal(), "")
			}
		}
	}
	wantEqual(t, "failures", s.Listeners["TEST"].Stats.SASLFailures.Load(), attempts)
	s.wantLog(`SCRAM-SHA-512: the password for \"alice\" is wrong`)
}

func TestMalformedTokensAreRefused(t *testing.T) {
	s := serve(t, "SASL_PLAINTEXT", nil)
	for mechanism, tokens := range map[string][]string{
		"PLAIN": {"", "x", "\x00alice", "\x00alice\x00", "\x00\x00" + secret,
			"\x00alice\x00" + secret + "\x00"},
		"SCRAM-SHA-256": {"", "n,,", "n,,n=alice", "p=tls-unique,,n=alice,r=a", "n,,m=x,n=alice,r=a",
			"n,,n=alice,r=a,tokenauth=true"},
	} {
		for _, token := range tokens {
			for version := range int16(2) {
				p := s.dial(nil)
				_, err := p.do(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism})
				must(t, err)
				if _, _, err = p.sendToken(version, []byte(token)); err == nil || p.principal() != "" {
					t.Errorf("%s took %q", mechanism, token)
				}
			}
		}
	}
}

func TestScramChecksTheNonceButForgivesOldLibrdkafka(t *testing.T) {
	s := serve(t, "SASL_PLAINTEXT", nil)
	for name, tc := range map[string]struct{ nonce, principal string }{
		"repeated": {"mine%s", "User:alice"}, "changed": {"%sx", ""}, "replayed": {"mine%.0s", ""},
	} {
		p := s.dial(nil)
		_, err := p.do(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"})
		must(t, err)
		challenge, _, err := p.sendToken(1, []byte("n,,n=alice,r=mine"))
		must(t, err)
		fields := strings.Split(string(challenge), ",")
		salt, err := base64.StdEncoding.DecodeString(fields[1][2:])
		must(t, err)
		salted, err := pbkdf2.Key(sha256.New, secret, salt, 4096, sha256.Size)
		must(t, err)
		final, proof := "c=biws,r="+fmt.Sprintf(tc.nonce, fields[0][2:]), sign(sha256.New, salted, "Client Key")
		stored := sha256.Sum256(proof)
		subtle.XORBytes(proof, proof, sign(sha256.New, stored[:], "n=alice,r=mine,"+string(challenge)+","+final))
		_, _, _ = p.sendToken(1, base64.StdEncoding.AppendEncode([]byte(final+",p="), proof))
		wantEqual(t, name, p.principal(), tc.principal)
	}
}

func TestAnUnofferedMechanismGetsTheList(t *testing.T) {
	p := serve(t, "SASL_PLAINTEXT", nil).dial(nil)
	r, err := p.do(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"})
	must(t, err)
	resp := r.(*kmsg.SASLHandshakeResponse)
	wantEqual(t, "code", resp.ErrorCode, kerr.UnsupportedSaslMechanism.Code)
	wantEqual(t, "list", strings.Join(resp.SupportedMechanisms, " "), "PLAIN SCRAM-SHA-256 SCRAM-SHA-512")
	wantEqual(t, "principal", p.principal(), "")
}

func TestSASLOutOfTurnIsAnIllegalStateAndHarmless(t *testing.T) {
	alice := mechanisms("alice", secret, "")[0]
	anonymous, known := serve(t, "PLAINTEXT", nil).dial(nil), serve(t, "SASL_PLAINTEXT", nil).dial(nil)
	_, err := known.login(1, alice)
	must(t, err)
	for p, principal := range map[peer]string{anonymous: "User:ANONYMOUS", known: "User:alice"} {
		_, err = p.login(1, alice)
		wantError(t, err, "ILLEGAL_SASL_STATE")
		_, _, err = p.sendToken(1, []byte("\x00bob\x00"+secret))
		wantError(t, err, "ILLEGAL_SASL_STATE")
		wantEqual(t, "principal", p.principal(), principal)
	}
}

func TestReauthenticationKeepsTheUserAndTheMechanism(t *testing.T) {
	s := serve(t, "SASL_PLAINTEXT", settings{"connections.max.reauth.ms": "3600000"})
	alice, bob := mechanisms("alice", secret, ""), mechanisms("bob", secret, "")
	for _, tc := range []struct {
		again     sasl.Mechanism
		principal string
	}{{alice[0], "User:alice"}, {alice[1], ""}, {bob[0], ""}, {mechanisms("alice", "x", "")[0], ""}} {
		p := s.dial(nil)
		lifetime, err := p.login(1, alice[0])
		must(t, err)
		wantEqual(t, "lifetime", lifetime, time.Hour)
		_, err = p.login(1, tc.again)
		wantEqual(t, "accepted", err == nil, tc.principal != "")
		wantEqual(t, "principal", p.principal(), tc.principal)
	}
}

func TestANodeAuthenticatesWithEachMechanism(t *testing.T) {
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		own := settings{"sasl.mechanism.inter.broker.protocol": mechanism}
		s := serve(t, "SASL_SSL", own)
		principal, err := s.whoIsNode(s.ToBrokers)
		must(t, err)
		wantEqual(t, mechanism, principal, "User:alice")

		own["sasl.jaas.config"] = "PlainLoginModule required username=alice password=hunter22 user_alice=hunter2;" +
			"ScramLoginModule required username=alice password=hunter22;"
		s = serve(t, "SASL_SSL", own)
		_, err = s.whoIsNode(s.ToBrokers)
		wantError(t, err, "SASL_AUTHENTICATION_FAILED; check sasl.jaas.config")
	}
}
