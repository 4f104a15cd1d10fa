package authn

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// signatureAlgorithms has no HMAC: whoever can read the published keys could sign with one.
var signatureAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// bearerMessage is RFC 7628's first message. It captures whom to act as, and the token.
var bearerMessage = regexp.MustCompile(
	`^n,(?:a=([^,]+))?,\x01(?:[^\x01]+\x01)*?auth=(?i:bearer) +([\w.~+/=-]+)\x01(?:[^\x01]+\x01)*\x01$`)

// bearerServer checks signed JSON Web Tokens.
type bearerServer struct {
	settings *config.OAuth
	keys     *keySet
}

func (s bearerServer) exchange(message []byte, done <-chan struct{}) (rpc.Step, error) {
	match := bearerMessage.FindSubmatch(message)
	if match == nil {
		return rpc.Step{}, errors.New("the message is malformed")
	}
	user, expires, err := s.verify(string(match[2]), done)
	if err != nil {
		return rpc.Step{Challenge: []byte(`{"status":"invalid_token"}`), Refusal: err}, nil
	}
	step, err := authenticated(user, scramName.Replace(string(match[1])))
	step.Expires = expires
	return step, err
}

// verify keeps the token out of its errors, which the library's may quote.
func (s bearerServer) verify(text string, done <-chan struct{}) (user string, expires time.Time, err error) {
	token, err := jwt.ParseSigned(text, signatureAlgorithms)
	if err != nil {
		return "", expires, errors.New("the token is not a JWT signed with a public-key algorithm")
	}
	header := token.Headers[0]
	keys, err := s.keys.find(header.KeyID, done)
	if err != nil {
		return "", expires, err
	}
	for _, key := range keys {
		var claims jwt.Claims
		var all map[string]any
		if (key.Algorithm == "" || key.Algorithm == header.Algorithm) && token.Claims(key.Key, &claims, &all) == nil {
			user, _ = all[s.settings.UserClaim].(string)
			return user, claims.Expiry.Time().Add(s.settings.ClockSkew), s.checkClaims(user, claims)
		}
	}
	return "", expires, errors.New("the token's signature is wrong, or its claims are malformed")
}

func (s bearerServer) checkClaims(user string, claims jwt.Claims) error {
	switch {
	case user == "":
		return fmt.Errorf("the token lacks the claim %q", s.settings.UserClaim)
	case claims.Expiry == nil:
		return fmt.Errorf("the token of %q never expires", user)
	}
	expected := jwt.Expected{Issuer: s.settings.Issuer, AnyAudience: s.settings.Audiences, Time: time.Now()}
	if err := claims.ValidateWithLeeway(expected, s.settings.ClockSkew); err != nil {
		return fmt.Errorf("the token of %q: %w", user, err)
	}
	return nil
}
