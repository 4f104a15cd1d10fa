package metadata

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACL allows or denies one principal, from one host, one operation on the resources that match a pattern.
type ACL struct {
	Resource   kmsg.ACLResourceType
	Pattern    kmsg.ACLResourcePatternType // literal or prefixed
	Name       string
	Principal  string
	Host       string
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

// ACLRecord adds an ACL.
type ACLRecord struct{ ACL ACL }

// RemoveACLRecord deletes an ACL.
type RemoveACLRecord struct{ ACL ACL }

// The ACLs are indexed so that a decision visits only those that name its resource and its principal.
type (
	aclsByKind      = tree[int16, *aclsByName] // keyed by aclKind
	aclsByName      = tree[string, *aclsByPrincipal]
	aclsByPrincipal = tree[string, *aclList]
	aclList         struct{ sorted []ACL }
)

func aclKind(resource kmsg.ACLResourceType, pattern kmsg.ACLResourcePatternType) int16 {
	return int16(resource)<<8 | int16(uint8(pattern))
}

func (l *aclList) all() []ACL {
	if l == nil {
		return nil
	}
	return l.sorted
}

// compareInList orders ACLs that have the same pattern and principal.
func compareInList(a, b ACL) int {
	return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation),
		cmp.Compare(a.Permission, b.Permission))
}

// PatternACLs are the ACLs of one resource pattern. The zero value has none.
type PatternACLs struct{ byPrincipal *aclsByPrincipal }

// Empty reports whether no ACL has the pattern.
func (p PatternACLs) Empty() bool { return p.byPrincipal == nil }

// Of returns the ACLs that spell their principal exactly so.
func (p PatternACLs) Of(principal string) []ACL { return p.byPrincipal.get(principal).all() }

// LiteralACLs returns the ACLs of a literal pattern. It does not allocate.
func (im *Image) LiteralACLs(resource kmsg.ACLResourceType, name string) PatternACLs {
	return PatternACLs{im.acls.get(aclKind(resource, kmsg.ACLResourcePatternTypeLiteral)).get(name)}
}

// LongestPrefixACLs returns the longest prefixed pattern that matches name, and its ACLs, which are empty if there
// is none. It does not allocate.
func (im *Image) LongestPrefixACLs(resource kmsg.ACLResourceType, name string) (prefix string, acls PatternACLs) {
	prefixes := im.acls.get(aclKind(resource, kmsg.ACLResourcePatternTypePrefixed))
	for name != "" {
		below := prefixes.floor(name)
		if below == nil {
			break
		}
		shared := 0
		for shared < min(len(name), len(below.key)) && name[shared] == below.key[shared] {
			shared++
		}
		if shared == len(below.key) {
			return below.key, PatternACLs{below.value}
		}
		// A longer prefix of name would sort between below and name.
		name = name[:shared]
	}
	return "", PatternACLs{}
}

// ACLCount is the number of ACLs.
func (im *Image) ACLCount() int { return im.aclCount }

// HasACL reports whether exactly this ACL exists.
func (im *Image) HasACL(acl ACL) bool {
	list := im.acls.get(aclKind(acl.Resource, acl.Pattern)).get(acl.Name).get(acl.Principal)
	_, found := slices.BinarySearchFunc(list.all(), acl, compareInList)
	return found
}

// ACLs yields every ACL. Those of one pattern come together.
func (im *Image) ACLs() iter.Seq[ACL] {
	return im.FindACLs(&ACLFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
}

// ACLsOf yields the ACLs on one type of resource that spell their principal exactly so.
func (im *Image) ACLsOf(principal string, resource kmsg.ACLResourceType) iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		for _, pattern := range [...]kmsg.ACLResourcePatternType{
			kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed,
		} {
			for principals := range im.acls.get(aclKind(resource, pattern)).values() {
				for _, acl := range principals.get(principal).all() {
					if !yield(acl) {
						return
					}
				}
			}
		}
	}
}

func (r ACLRecord) applyTo(im *Image) error {
	if r.ACL.Name == "" {
		return errors.New("it adds an ACL without a resource name")
	}
	if !im.setACL(r.ACL, true) {
		return errors.New("it adds an ACL that exists")
	}
	return nil
}

func (r RemoveACLRecord) applyTo(im *Image) error {
	if !im.setACL(r.ACL, false) {
		return errors.New("it deletes an ACL that does not exist")
	}
	return nil
}

// setACL reports whether it changed anything.
func (im *Image) setACL(acl ACL, exists bool) bool {
	kind := aclKind(acl.Resource, acl.Pattern)
	names := im.acls.get(kind)
	principals := names.get(acl.Name)
	old := principals.get(acl.Principal).all()
	at, found := slices.BinarySearchFunc(old, acl, compareInList)
	var list *aclList
	switch {
	case found == exists:
		return false
	case exists:
		list = &aclList{slices.Concat(old[:at], []ACL{acl}, old[at:])}
	case len(old) > 1:
		list = &aclList{slices.Concat(old[:at], old[at+1:])}
	}
	im.aclCount += len(list.all()) - len(old)
	im.acls = im.acls.set(kind, names.set(acl.Name, principals.set(acl.Principal, list)))
	return true
}
