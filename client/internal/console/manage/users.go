package manage

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/klamm-mq/klamm/client/internal/access"
	"github.com/klamm-mq/klamm/client/internal/console/ask"
)

// scramIterations is the default of Kafka's tools, and the least that a broker takes.
const scramIterations = 4096

// Credentials returns every credential, by user.
func (m *Manager) Credentials(ctx context.Context) ([]access.Credential, error) {
	return access.Users(ctx, m.conn.Admin)
}

// SetPassword creates or replaces a credential. An empty password deletes it.
func (m *Manager) SetPassword(ctx context.Context, user string, mechanism kadm.ScramMechanism, password string) error {
	var deletions []kadm.DeleteSCRAM
	var upserts []kadm.UpsertSCRAM
	if password == "" {
		deletions = append(deletions, kadm.DeleteSCRAM{User: user, Mechanism: mechanism})
	} else {
		upserts = append(upserts,
			kadm.UpsertSCRAM{User: user, Mechanism: mechanism, Iterations: scramIterations, Password: password})
	}
	altered, err := m.conn.Admin.AlterUserSCRAMs(ctx, deletions, upserts)
	return settled(ctx, cmp.Or(err, ask.Worded(altered[user].Err, altered[user].ErrMessage)), func() bool {
		credentials, _ := m.Credentials(ctx)
		return (password != "") == slices.ContainsFunc(credentials, func(c access.Credential) bool {
			return c.User == user && c.Mechanism == mechanism.String()
		})
	})
}
