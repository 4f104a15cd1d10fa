package authn

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"

	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/rpc"
)

// errUnknownUser has no name in it, because people type their password there by mistake.
var errUnknownUser = errors.New("there is no such user")

// plainServer checks RFC 4616's one message.
func plainServer(passwords map[string]config.Secret) rpc.Exchange {
	return func(token []byte, _ <-chan struct{}) (rpc.Step, error) {
		fields := strings.SplitN(string(token), "\x00", 4)
		if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
			return rpc.Step{}, errors.New("the message lacks a user or a password")
		}
		actAs, user := fields[0], fields[1]
		password, known := passwords[user]
		// Digests have one length, so the time taken tells nothing.
		want, got := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(fields[2]))
		matches := subtle.ConstantTimeCompare(want[:], got[:]) == 1
		switch {
		case !known:
			return rpc.Step{}, errUnknownUser
		case !matches:
			return rpc.Step{}, wrongPassword(user)
		}
		return authenticated(user, actAs)
	}
}

func wrongPassword(user string) error { return fmt.Errorf("the password for %q is wrong", user) }

// authenticated refuses a user who asks to act as another.
func authenticated(user, actAs string) (rpc.Step, error) {
	if actAs != "" && actAs != user {
		return rpc.Step{}, fmt.Errorf("%q asked to act as another user", user)
	}
	return rpc.Step{Principal: userPrefix + user}, nil
}

// PlainClient returns the Begin of an rpc.ClientSecurity for PLAIN.
func PlainClient(user string, password config.Secret) func() rpc.Prover {
	return func() rpc.Prover {
		token := []byte("\x00" + user + "\x00" + string(password))
		return func([]byte) (next []byte, _ error) {
			next, token = token, nil
			return next, nil
		}
	}
}
