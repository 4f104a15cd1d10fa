package access

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Credential says that a user has a password for one mechanism. The cluster never gives out more.
type Credential struct {
	User       string `json:"user"`
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

// Users returns the SCRAM credentials, by user and mechanism.
func Users(ctx context.Context, admin *kadm.Client) ([]Credential, error) {
	users, err := admin.DescribeUserSCRAMs(ctx)
	credentials := []Credential{}
	for _, u := range users {
		err = cmp.Or(err, u.Err)
		for _, c := range u.CredInfos {
			credentials = append(credentials, Credential{u.User, c.Mechanism.String(), c.Iterations})
		}
	}
	slices.SortFunc(credentials, func(a, b Credential) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Mechanism, b.Mechanism))
	})
	return credentials, err
}
