package core

import (
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	"github.com/klamm-mq/klamm/shared/metadata"
)

// logSecurityChanges lists every change to ACLs, users and quotas, because an audit needs them all.
func logSecurityChanges(log *slog.Logger, records []metadata.Record) {
	for _, record := range records {
		switch r := record.(type) {
		case metadata.ACLRecord:
			log.Info("created an ACL", aclFields(r.ACL)...)
			host, _, _ := strings.Cut(r.ACL.Host, "/")
			if _, err := netip.ParseAddr(host); err != nil && host != metadata.Wildcard {
				log.Warn("an ACL matches nobody, because its host is not an IP address", "host", r.ACL.Host)
			}
		case metadata.RemoveACLRecord:
			log.Info("deleted an ACL", aclFields(r.ACL)...)
		case metadata.ScramUser:
			if len(r.Credentials) == 0 {
				log.Info("deleted a SCRAM user", "user", r.Name)
			} else {
				log.Info("changed a SCRAM user's credentials", "user", r.Name)
			}
		case metadata.ClientQuota:
			log.Info("changed a quota", slices.Concat(quotaFields("user", r.Entity.User),
				quotaFields("client_id", r.Entity.ClientID), []any{"limits", r.Values})...)
		}
	}
}

func aclFields(acl metadata.ACL) []any {
	return []any{
		"permission", acl.Permission.String(), "for", acl.Principal, "host", acl.Host,
		"operation", acl.Operation.String(), "resource", acl.Resource.String(),
		"pattern", acl.Pattern.String(), "name", acl.Name,
	}
}

func quotaFields(key string, name metadata.QuotaName) []any {
	switch name.Scope {
	case metadata.QuotaNamed:
		return []any{key, name.Name}
	case metadata.QuotaDefault:
		return []any{"default_" + key, true}
	default:
		return nil
	}
}
