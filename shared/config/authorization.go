package config

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/klamm-mq/klamm/shared/metadata"
)

const (
	standardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	initialUsersKey    = "sasl.scram.initial.users"
)

var authorizationKeys = []row{
	{"authorizer.class.name", oneOf(standardAuthorizer).orEmpty(), "",
		"Switches ACLs on. Set it on every broker and controller. Unset: every client may do everything."},
	{"super.users", anyString, null,
		"Principals that ACLs do not bind, as User:name;User:other. The nodes' own belong here."},
	{"allow.everyone.if.no.acl.found", boolean, "false", "Opens a resource that no ACL matches to every client."},
	{initialUsersKey, anyPassword, null,
		"On controllers: the first SCRAM users, as SCRAM-SHA-512=[name=admin,password=secret], with commas " +
			"between them. It has no effect once the cluster has had a user."},
}

// Authorization says who may do what.
type Authorization struct {
	Enabled         bool
	SuperUsers      []string
	AllowWithoutACL bool
}

func (b *builder) resolveAuthorization(c *Config) {
	c.Authorization.Enabled = b.get("authorizer.class.name") != ""
	c.Authorization.AllowWithoutACL = b.get("allow.everyone.if.no.acl.found").bool()
	for principal := range strings.SplitSeq(string(b.get("super.users")), ";") {
		principal = strings.TrimSpace(principal)
		switch kind, name, _ := strings.Cut(principal, ":"); {
		case principal == "":
		case kind == "" || name == "":
			b.fail("super.users", "super.users has %.80q, which is not a principal; write User:name", principal)
		case strings.Contains(strings.ReplaceAll(name, " ", ""), ",User:"):
			b.fail("super.users", "super.users has a comma between principals in %.80q; write a semicolon", principal)
		default:
			c.Authorization.SuperUsers = append(c.Authorization.SuperUsers, principal)
		}
	}
	users, err := parseScramUsers(string(b.get(initialUsersKey)))
	if err != nil {
		b.fail(initialUsersKey, "%s %v", initialUsersKey, err)
	}
	if c.IsController { // a broker serves nobody before it has the controllers' users
		c.InitialScramUsers = users
	}
}

// ScramCredential returns a user's credential, or nil. While the cluster has never had a user, or image is nil, it
// is one of the initial ones. That lets nodes authenticate to a quorum that has no log yet.
func (c *Config) ScramCredential(
	image *metadata.Image, user string, mechanism metadata.ScramMechanism,
) *metadata.ScramCredential {
	if image != nil && image.ScramBegun() {
		return image.ScramUser(user).Credential(mechanism)
	}
	for i := range c.InitialScramUsers {
		if c.InitialScramUsers[i].Name == user {
			return c.InitialScramUsers[i].Credential(mechanism)
		}
	}
	return nil
}

var (
	scramEntry = regexp.MustCompile(`^SCRAM-SHA-(256|512)\s*=\s*\[((?:"[^"]*"|[^"\]])*)\][\s,]*`)
	scramField = regexp.MustCompile(`^\s*(name|password|saltedpassword|salt|iterations)=(?:"([^"]*)"|([^",]*))(?:,|$)`)
)

// parseScramUsers reads the syntax of kafka-storage's --add-scram. Its errors quote nothing, for any part of a
// mistyped value may be a password.
func parseScramUsers(text string) (users []metadata.ScramUser, _ error) {
	for n := 1; text != ""; n++ {
		entry := scramEntry.FindStringSubmatch(text)
		if entry == nil {
			return nil, fmt.Errorf("has a mistake in entry %d; write SCRAM-SHA-512=[name=admin,password=secret]", n)
		}
		text = text[len(entry[0]):]
		mechanism := metadata.ScramSHA256
		if entry[1] == "512" {
			mechanism = metadata.ScramSHA512
		}
		name, credential, err := parseScramEntry(mechanism, entry[2])
		if err != nil {
			return nil, fmt.Errorf("has a mistake in entry %d: %w", n, err)
		}
		at := slices.IndexFunc(users, func(u metadata.ScramUser) bool { return u.Name == name })
		if at < 0 {
			at, users = len(users), append(users, metadata.ScramUser{Name: name})
		}
		if users[at].Credential(mechanism) != nil {
			return nil, fmt.Errorf("repeats a user and mechanism in entry %d", n)
		}
		users[at].Credentials = append(users[at].Credentials, credential)
	}
	return users, nil
}

func parseScramEntry(mechanism metadata.ScramMechanism, text string) (string, metadata.ScramCredential, error) {
	var none metadata.ScramCredential
	fields := map[string]string{"iterations": strconv.Itoa(metadata.MinScramIterations)}
	for text != "" {
		field := scramField.FindStringSubmatch(text)
		if field == nil {
			return "", none, errors.New("the fields are name, password, iterations, salt and saltedpassword; " +
				"put a value that has a comma or a bracket in double quotes")
		}
		fields[field[1]], text = field[2]+field[3], text[len(field[0]):]
	}
	iterations, _ := strconv.ParseInt(fields["iterations"], 10, 32)
	salt, saltErr := base64.StdEncoding.DecodeString(fields["salt"])
	salted, saltedErr := base64.StdEncoding.DecodeString(fields["saltedpassword"])
	switch {
	case fields["name"] == "":
		return "", none, errors.New("it has no name")
	case saltErr != nil || saltedErr != nil:
		return "", none, errors.New("salt and saltedpassword must be base64")
	case (fields["password"] == "") == (len(salted) == 0):
		return "", none, errors.New("it needs either a password, or a salt and a saltedpassword")
	}
	if fields["password"] != "" {
		if len(salt) == 0 {
			salt = []byte(rand.Text())
		}
		rounds := int(min(iterations, metadata.MaxScramIterations)) // any more are refused below
		var err error
		salted, err = pbkdf2.Key(mechanism.NewHash, fields["password"], salt, rounds, mechanism.NewHash().Size())
		if err != nil {
			return "", none, err
		}
	}
	credential, err := metadata.NewScramCredential(mechanism, int32(iterations), salt, salted)
	return fields["name"], credential, err
}
