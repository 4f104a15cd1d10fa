package config

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/klamm-mq/klamm/shared/metadata"
)

func TestAuthorizationIsReadAsKafkaWritesIt(t *testing.T) {
	wantEqual(t, "the default", mustConfig(t, "").Authorization, Authorization{})
	c, err := FromMap(map[string]string{
		"authorizer.class.name": standardAuthorizer, "allow.everyone.if.no.acl.found": "TRUE",
		"super.users": "User:admin; User:CN=node,O=Acme Ltd;",
	})
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "the settings", c.Authorization,
		Authorization{true, []string{"User:admin", "User:CN=node,O=Acme Ltd"}, true})

	for text, cause := range map[string]string{"admin": "write User:name", "User:a, User:b": "write a semicolon"} {
		_, err := FromMap(map[string]string{"super.users": text})
		wantError(t, err, "super.users", cause)
	}
}

// The expected keys follow from the example of RFC 7677.
func TestInitialUsersCountUntilTheClusterHasHadOne(t *testing.T) {
	c, err := FromMap(map[string]string{initialUsersKey: `SCRAM-SHA-256=[name=user,password=pencil,` +
		`salt=W22ZaJ0SNY7soEsUEjb6gQ==], SCRAM-SHA-512=[name=user,iterations=8192,password="a,]b"]`})
	if err != nil {
		t.Fatal(err)
	}
	credential := c.ScramCredential(nil, "user", metadata.ScramSHA256)
	wantEqual(t, "the stored key", base64.StdEncoding.EncodeToString(credential.StoredKey),
		"WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=")
	wantEqual(t, "the server key", base64.StdEncoding.EncodeToString(credential.ServerKey),
		"wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=")
	wantEqual(t, "iterations", c.ScramCredential(metadata.Empty(), "user", metadata.ScramSHA512).Iterations,
		int32(8192))

	deleted, err := metadata.Empty().Apply(1,
		[]metadata.Record{c.InitialScramUsers[0], metadata.ScramUser{Name: "user"}})
	if err != nil {
		t.Fatal(err)
	}
	if c.ScramCredential(deleted, "user", metadata.ScramSHA256) != nil {
		t.Error("a deleted user came back")
	}
}

func TestAMistakeInTheInitialUsersShowsNoPassword(t *testing.T) {
	for text, cause := range map[string]string{
		"admin:hunter2":                                                 "write SCRAM-SHA-512=",
		"SCRAM-SHA-256=[password=hunter2]":                              "no name",
		"SCRAM-SHA-256=[name=hunter2]":                                  "needs either a password",
		"SCRAM-SHA-256=[name=a,password=x,hunter2]":                     "double quotes",
		"SCRAM-SHA-256=[name=a,password=hunter2,iterations=-1]":         "from 4096 to 16384",
		"SCRAM-SHA-256=[name=a,password=hunter2,iterations=2000000000]": "from 4096 to 16384",
		"SCRAM-SHA-256=[name=a,salt=AAAA,saltedpassword=hunter22]":      "32 bytes",
		strings.Repeat("SCRAM-SHA-256=[name=a,password=hunter2],", 2):   "repeats a user",
	} {
		_, err := FromMap(map[string]string{initialUsersKey: text})
		if wantError(t, err, initialUsersKey, cause); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
}
