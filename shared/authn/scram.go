package authn

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"strings"

	"github.com/xdg-go/scram"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// ScramCredentials returns a user's credential, or nil. Any goroutine may call it.
type ScramCredentials func(user string, mechanism metadata.ScramMechanism) *metadata.ScramCredential

type scramKind struct {
	mechanism metadata.ScramMechanism
	hash      scram.HashGeneratorFcn
}

var scramKinds = map[string]scramKind{
	config.ScramSHA256: {metadata.ScramSHA256, scram.SHA256},
	config.ScramSHA512: {metadata.ScramSHA512, scram.SHA512},
}

var (
	// clientFirst captures the header, whom to act as, the rest, the user and the nonce.
	clientFirst = regexp.MustCompile(`^([ny],(?:a=([^,]+))?,)(n=([^,]+),r=([!-+\--~]+)(?:,[^,]+)*)$`)
	// clientFinal captures all but the proof, the header, the nonce and the proof.
	clientFinal = regexp.MustCompile(`^(c=([^,]+),r=([^,]+)(?:,[^,]+)*),p=([^,]+)$`)
	scramName   = strings.NewReplacer("=2C", ",", "=3D", "=")

	errMalformedScram = errors.New("the message is malformed")
)

// scramServer is the server's side of RFC 5802. The library's would refuse librdkafka before 2.6.1, which
// repeats its own nonce in front of the combined one.
type scramServer struct {
	scramKind
	credentials ScramCredentials

	// Set by the first message.
	header, actAs, user, nonce, transcript string
}

func (s *scramServer) exchange(token []byte, _ <-chan struct{}) (rpc.Step, error) {
	if s.nonce == "" {
		return s.first(string(token))
	}
	return s.final(string(token))
}

func (s *scramServer) first(message string) (rpc.Step, error) {
	match := clientFirst.FindStringSubmatch(message)
	if match == nil {
		return rpc.Step{}, errMalformedScram
	}
	if strings.Contains(match[3], ",tokenauth=true") {
		return rpc.Step{}, errors.New("delegation tokens are not supported")
	}
	s.header, s.actAs, s.user = match[1], scramName.Replace(match[2]), scramName.Replace(match[4])
	credential := s.credentials(s.user, s.mechanism)
	if credential == nil {
		return rpc.Step{}, errUnknownUser
	}
	s.nonce = match[5] + rand.Text()
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d",
		s.nonce, base64.StdEncoding.EncodeToString(credential.Salt), credential.Iterations)
	s.transcript = match[3] + "," + challenge + ","
	return rpc.Step{Challenge: []byte(challenge)}, nil
}

func (s *scramServer) final(message string) (rpc.Step, error) {
	match := clientFinal.FindStringSubmatch(message)
	if match == nil || match[2] != base64.StdEncoding.EncodeToString([]byte(s.header)) ||
		!strings.HasSuffix(match[3], s.nonce) {
		return rpc.Step{}, errMalformedScram
	}
	credential := s.credentials(s.user, s.mechanism) // it may have been revoked since the first message
	if credential == nil {
		return rpc.Step{}, errUnknownUser
	}
	transcript := s.transcript + match[1]
	signature := sign(s.hash, credential.StoredKey, transcript)
	clientKey, err := base64.StdEncoding.DecodeString(match[4])
	if err != nil || len(clientKey) != len(signature) {
		return rpc.Step{}, errMalformedScram
	}
	subtle.XORBytes(clientKey, clientKey, signature)
	storedKey := s.hash()
	storedKey.Write(clientKey)
	if !hmac.Equal(storedKey.Sum(nil), credential.StoredKey) {
		return rpc.Step{}, wrongPassword(s.user)
	}
	step, err := authenticated(s.user, s.actAs)
	step.Challenge = base64.StdEncoding.AppendEncode([]byte("v="), sign(s.hash, credential.ServerKey, transcript))
	return step, err
}

func sign(newHash func() hash.Hash, key []byte, message string) []byte {
	mac := hmac.New(newHash, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

// scramClient derives its keys once for each salt. Like Kafka it does not normalize the password.
func scramClient(login *config.Login) (func() rpc.Prover, error) {
	client, err := scramKinds[login.Mechanism].hash.NewClientUnprepped(login.User, string(login.Password), "")
	return func() rpc.Prover {
		conversation := client.NewConversation()
		return func(challenge []byte) ([]byte, error) {
			token, err := conversation.Step(string(challenge))
			if err != nil || conversation.Done() {
				return nil, err
			}
			return []byte(token), nil
		}
	}, err
}
