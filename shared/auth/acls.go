package auth

import (
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
)

// everyone is the principal in an ACL that stands for all of them.
const everyone = "User:*"

// ACLOptions configure an ACLs.
type ACLOptions struct {
	SuperUsers []string
	// AllowWithoutACL opens the resources that no ACL matches to everyone.
	AllowWithoutACL bool
	// Image returns the current metadata, or nil while it has not been loaded. It must not block.
	Image  func() *metadata.Image
	Logger *slog.Logger
}

// ACLs is the Authorizer that follows the cluster's ACLs by Kafka's rules. It remembers no decision, so a change
// applies to the very next one. Allowing an action takes no lock and allocates nothing.
type ACLs struct {
	o       ACLOptions
	denials denials
}

// NewACLs returns an authorizer that any goroutine may use.
func NewACLs(o ACLOptions) *ACLs { return &ACLs{o: o, denials: newDenials(o.Logger)} }

// Denials counts the actions denied so far, apart from the quiet ones. A nil authorizer has denied none.
func (l *ACLs) Denials() int64 {
	if l == nil {
		return 0
	}
	return l.denials.total.Load()
}

// Allows decides an action, and logs a denial unless the action is quiet.
func (l *ACLs) Allows(a Action) bool {
	if slices.Contains(l.o.SuperUsers, a.Principal) {
		return true
	}
	why := notLoaded
	if image := l.o.Image(); image != nil && a.AnyName {
		why = l.judgeAny(image, &a)
	} else if image != nil {
		why = l.judge(image, &a)
	}
	if why != granted && !a.Quiet {
		l.denials.record(&a, why)
	}
	return why == granted
}

// verdict is granted, or the reason for a denial.
type verdict string

const (
	granted    verdict = ""
	notLoaded  verdict = "only super.users are served until this node has loaded the metadata"
	forbidden  verdict = "an ACL denies it"
	notGranted verdict = "no ACL allows it"
)

// findings sum up the ACLs that match a resource.
type findings struct{ any, allow, deny bool }

func (l *ACLs) judge(image *metadata.Image, a *Action) verdict {
	found := beyondName(image, a, a.Name)
	found.add(image.LiteralACLs(a.Resource, a.Name), a)
	switch {
	case found.deny:
		return forbidden
	case found.allow, !found.any && l.o.AllowWithoutACL:
		return granted
	}
	return notGranted
}

// beyondName looks at the ACLs that match every name that starts with name: the wildcard and the prefixes.
func beyondName(image *metadata.Image, a *Action, name string) (found findings) {
	found.add(image.LiteralACLs(a.Resource, metadata.Wildcard), a)
	for {
		prefix, acls := image.LongestPrefixACLs(a.Resource, name)
		if acls.Empty() {
			return found
		}
		found.add(acls, a)
		name = prefix[:len(prefix)-1]
	}
}

// judgeAny grants an action if there is a name, in use or not, on which it would be granted.
func (l *ACLs) judgeAny(image *metadata.Image, a *Action) verdict {
	switch wildcard := beyondName(image, a, ""); {
	case wildcard.deny:
		return forbidden
	case wildcard.allow, !wildcard.any && l.o.AllowWithoutACL:
		return granted
	}
	for _, principal := range [...]string{a.Principal, everyone} {
		for acl := range image.ACLsOf(principal, a.Resource) {
			if acl.Permission != kmsg.ACLPermissionTypeAllow || !applies(&acl, a) {
				continue
			}
			found := beyondName(image, a, acl.Name)
			if acl.Pattern == kmsg.ACLResourcePatternTypeLiteral {
				found.add(image.LiteralACLs(a.Resource, acl.Name), a)
			}
			if !found.deny {
				return granted
			}
		}
	}
	return notGranted
}

func (f *findings) add(acls metadata.PatternACLs, a *Action) {
	if acls.Empty() {
		return
	}
	f.any = true
	for _, principal := range [...]string{a.Principal, everyone} {
		list := acls.Of(principal)
		for i := range list {
			if acl := &list[i]; applies(acl, a) {
				f.allow = f.allow || acl.Permission == kmsg.ACLPermissionTypeAllow
				f.deny = f.deny || acl.Permission != kmsg.ACLPermissionTypeAllow
			}
		}
	}
}

// applies reports whether an ACL with the right pattern and principal speaks of an action.
func applies(acl *metadata.ACL, a *Action) bool {
	covered := acl.Operation == a.Operation || acl.Operation == kmsg.ACLOperationAll ||
		acl.Permission == kmsg.ACLPermissionTypeAllow && implies(acl.Operation, a.Operation)
	return covered && (acl.Host == metadata.Wildcard || hostMatches(acl.Host, IP(a.From)))
}

// implies reports whether being allowed one operation brings another with it. A denial implies nothing.
func implies(allowed, wanted kmsg.ACLOperation) bool {
	switch allowed {
	case kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter:
		return wanted == kmsg.ACLOperationDescribe
	case kmsg.ACLOperationAlterConfigs:
		return wanted == kmsg.ACLOperationDescribeConfigs
	default:
		return false
	}
}

// hostMatches compares addresses and not their text, of which IPv6 allows many.
func hostMatches(host string, ip netip.Addr) bool {
	if strings.Contains(host, "/") {
		network, err := netip.ParsePrefix(host)
		return err == nil && network.Contains(ip)
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.Unmap().WithZone("") == ip
}

// IP returns the address of a TCP peer in the form that ACLs match. It is not valid for any other peer.
func IP(peer net.Addr) netip.Addr {
	tcp, _ := peer.(*net.TCPAddr)
	if tcp == nil {
		return netip.Addr{}
	}
	ip, _ := netip.AddrFromSlice(tcp.IP)
	return ip.Unmap()
}
