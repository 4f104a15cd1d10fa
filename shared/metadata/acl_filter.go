package metadata

import (
	"iter"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

// Wildcard, as the literal name or the host of an ACL, matches every name or host.
const Wildcard = "*"

// ClusterResource is the name of the only resource of the cluster type.
const ClusterResource = "kafka-cluster"

// LastACLOperation is the highest operation of Kafka's protocol, TWO_PHASE_COMMIT.
const LastACLOperation kmsg.ACLOperation = 15

// ACLFilter selects ACLs. A nil text selects any.
type ACLFilter kmsg.DeleteACLsRequestFilter

// Check refuses a filter with a number that the protocol does not have.
func (f *ACLFilter) Check() error {
	switch {
	case f.ResourceType < kmsg.ACLResourceTypeAny || f.ResourceType > kmsg.ACLResourceTypeUser:
		return wire.Refusal(kerr.InvalidRequest, "%d is not a type of resource", f.ResourceType)
	case f.ResourcePatternType < kmsg.ACLResourcePatternTypeAny ||
		f.ResourcePatternType > kmsg.ACLResourcePatternTypePrefixed:
		return wire.Refusal(kerr.InvalidRequest, "%d is not a type of pattern", f.ResourcePatternType)
	case f.Operation < kmsg.ACLOperationAny || f.Operation > LastACLOperation:
		return wire.Refusal(kerr.InvalidRequest, "%d is not an operation", f.Operation)
	case f.PermissionType < kmsg.ACLPermissionTypeAny || f.PermissionType > kmsg.ACLPermissionTypeAllow:
		return wire.Refusal(kerr.InvalidRequest, "%d is not a type of permission", f.PermissionType)
	}
	return nil
}

// Scans reports whether finding the filter's ACLs takes a look at every pattern.
func (f *ACLFilter) Scans() bool {
	return f.ResourceName == nil || f.ResourcePatternType == kmsg.ACLResourcePatternTypeMatch
}

// FindACLs yields the ACLs that a filter selects. Those of one pattern come together.
func (im *Image) FindACLs(f *ACLFilter) iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		visit := func(principals *aclsByPrincipal) bool {
			return principals.each(func(_ string, list *aclList) bool {
				for _, acl := range list.sorted {
					if f.selects(acl) && !yield(acl) {
						return false
					}
				}
				return true
			})
		}
		im.acls.each(func(_ int16, names *aclsByName) bool {
			if !f.Scans() {
				return visit(names.get(*f.ResourceName))
			}
			return names.each(func(_ string, principals *aclsByPrincipal) bool { return visit(principals) })
		})
	}
}

func (f *ACLFilter) selects(acl ACL) bool {
	return (f.ResourceType == kmsg.ACLResourceTypeAny || f.ResourceType == acl.Resource) && f.selectsPattern(acl) &&
		(f.Principal == nil || *f.Principal == acl.Principal) && (f.Host == nil || *f.Host == acl.Host) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == acl.Operation) &&
		(f.PermissionType == kmsg.ACLPermissionTypeAny || f.PermissionType == acl.Permission)
}

func (f *ACLFilter) selectsPattern(acl ACL) bool {
	switch {
	case f.ResourcePatternType != kmsg.ACLResourcePatternTypeMatch:
		return (f.ResourcePatternType == kmsg.ACLResourcePatternTypeAny || f.ResourcePatternType == acl.Pattern) &&
			(f.ResourceName == nil || *f.ResourceName == acl.Name)
	case f.ResourceName == nil:
		return true
	case acl.Pattern == kmsg.ACLResourcePatternTypePrefixed:
		return strings.HasPrefix(*f.ResourceName, acl.Name)
	}
	return acl.Name == *f.ResourceName || acl.Name == Wildcard
}
