package metadata

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"hash"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/shared/wire"
)

// ScramMechanism is Kafka's number for a SCRAM mechanism.
type ScramMechanism int8

// The SCRAM mechanisms.
const (
	ScramSHA256 ScramMechanism = 1
	ScramSHA512 ScramMechanism = 2
)

// Kafka's bounds on the iterations of a credential.
const (
	MinScramIterations = 4096
	MaxScramIterations = 16384
)

const maxSaltBytes = 1024

// Check refuses a number that is no mechanism.
func (m ScramMechanism) Check() error {
	if m != ScramSHA256 && m != ScramSHA512 {
		return wire.Refusal(kerr.UnsupportedSaslMechanism, "%d is not a SCRAM mechanism", m)
	}
	return nil
}

// NewHash returns the mechanism's hash function.
func (m ScramMechanism) NewHash() hash.Hash {
	if m == ScramSHA512 {
		return sha512.New()
	}
	return sha256.New()
}

// ScramCredential is what a server needs to check a password (RFC 5802). It does not reveal the password.
type ScramCredential struct {
	Mechanism                  ScramMechanism
	Iterations                 int32
	Salt, StoredKey, ServerKey []byte
}

// NewScramCredential derives a credential from a salted password, which is not kept: it would be enough to log in.
func NewScramCredential(m ScramMechanism, iterations int32, salt, saltedPassword []byte) (ScramCredential, error) {
	var err error
	switch {
	case m.Check() != nil:
		err = m.Check()
	case iterations < MinScramIterations || iterations > MaxScramIterations:
		err = wire.Refusal(kerr.UnacceptableCredential, "the iterations must be from %d to %d",
			MinScramIterations, MaxScramIterations)
	case len(salt) == 0 || len(salt) > maxSaltBytes:
		err = wire.Refusal(kerr.UnacceptableCredential, "the salt must have from 1 to %d bytes", maxSaltBytes)
	case len(saltedPassword) != m.NewHash().Size():
		err = wire.Refusal(kerr.UnacceptableCredential, "the salted password must have %d bytes for this mechanism",
			m.NewHash().Size())
	}
	if err != nil {
		return ScramCredential{}, err
	}
	key := func(label string) []byte {
		mac := hmac.New(m.NewHash, saltedPassword)
		mac.Write([]byte(label))
		return mac.Sum(nil)
	}
	stored := m.NewHash()
	stored.Write(key("Client Key"))
	return ScramCredential{m, iterations, salt, stored.Sum(nil), key("Server Key")}, nil
}

// ScramUser is a user with at least one credential. As a record it replaces all of the user's credentials, and
// with none it deletes the user.
type ScramUser struct {
	Name        string
	Credentials []ScramCredential // in order of mechanism
}

// scramBegunRecord keeps ScramBegun in a snapshot.
type scramBegunRecord struct{}

// ScramUser returns a user, or nil.
func (im *Image) ScramUser(name string) *ScramUser { return im.scramUsers.get(name) }

// ScramUsers yields the users in order of name.
func (im *Image) ScramUsers() iter.Seq[*ScramUser] { return im.scramUsers.values() }

// ScramUserCount is the number of users.
func (im *Image) ScramUserCount() int { return im.scramUserCount }

// ScramBegun reports whether the cluster has ever had a user. From then on the initial users in a node's
// configuration no longer count, so that one who was deleted does not come back.
func (im *Image) ScramBegun() bool { return im.scramBegun }

// Credential returns the user's credential for a mechanism, or nil. A nil user has none.
func (u *ScramUser) Credential(mechanism ScramMechanism) *ScramCredential {
	if u == nil {
		return nil
	}
	for i := range u.Credentials {
		if u.Credentials[i].Mechanism == mechanism {
			return &u.Credentials[i]
		}
	}
	return nil
}

func (u ScramUser) applyTo(im *Image) error {
	if u.Name == "" {
		return errors.New("it changes a user without a name")
	}
	if im.ScramUser(u.Name) != nil {
		im.scramUserCount--
	}
	if len(u.Credentials) == 0 {
		im.scramUsers = im.scramUsers.remove(u.Name)
		return nil
	}
	u.Credentials = slices.Clone(u.Credentials)
	for i := range u.Credentials {
		c := &u.Credentials[i]
		c.Salt, c.StoredKey, c.ServerKey = bytes.Clone(c.Salt), bytes.Clone(c.StoredKey), bytes.Clone(c.ServerKey)
	}
	slices.SortStableFunc(u.Credentials,
		func(a, b ScramCredential) int { return cmp.Compare(a.Mechanism, b.Mechanism) })
	im.scramUsers, im.scramBegun = im.scramUsers.put(u.Name, &u), true
	im.scramUserCount++
	return nil
}

func (scramBegunRecord) applyTo(im *Image) error {
	im.scramBegun = true
	return nil
}

func (u *ScramUser) equal(o *ScramUser) bool {
	return slices.EqualFunc(u.Credentials, o.Credentials, func(a, b ScramCredential) bool {
		return a.Mechanism == b.Mechanism && a.Iterations == b.Iterations && bytes.Equal(a.Salt, b.Salt) &&
			bytes.Equal(a.StoredKey, b.StoredKey) && bytes.Equal(a.ServerKey, b.ServerKey)
	})
}
