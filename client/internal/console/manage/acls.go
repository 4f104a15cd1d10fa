package manage

import (
	"context"
	"slices"

	"github.com/klamm-mq/klamm/client/internal/access"
)

// ACLs returns every rule, by principal and resource.
func (m *Manager) ACLs(ctx context.Context) ([]access.ACL, error) { return access.ACLs(ctx, m.conn) }

func (m *Manager) hasACL(ctx context.Context, acl access.ACL) bool {
	acls, _ := m.ACLs(ctx)
	return slices.Contains(acls, acl)
}

// CreateACL adds a rule.
func (m *Manager) CreateACL(ctx context.Context, acl access.ACL) error {
	return settled(ctx, access.AddACLs(ctx, m.conn, []access.ACL{acl}), func() bool { return m.hasACL(ctx, acl) })
}

// DeleteACL removes a rule that exists. To the cluster, a made-up one could be a filter that matches many.
func (m *Manager) DeleteACL(ctx context.Context, acl access.ACL) error {
	if acls, err := m.ACLs(ctx); err != nil {
		return err
	} else if !slices.Contains(acls, acl) {
		return Mistake("there is no such ACL")
	}
	return settled(ctx, access.RemoveACLs(ctx, m.conn, []access.ACL{acl}), func() bool { return !m.hasACL(ctx, acl) })
}
