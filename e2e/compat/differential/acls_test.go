package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	aclCreation = kmsg.CreateACLsRequestCreation
	aclFilter   = kmsg.DeleteACLsRequestFilter
)

func readACL(topic string) aclCreation {
	return aclCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic,
		ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal:           "User:a", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func anyACL() aclFilter {
	return aclFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func addACLs(acls ...aclCreation) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Creations: acls}
}
func removeACLs(all ...aclFilter) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Filters: all}
}

func listACLs(f aclFilter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

func changed[T any](value T, change func(*T)) T { return *with(&value, change) }

var _ = define(kmsg.CreateACLs, "good and bad ACLs", func(s *session) {
	for label, change := range sorted(map[string]func(*aclCreation){
		"a repeat":                  func(c *aclCreation) { c.ResourceName = "good" },
		"no name":                   func(c *aclCreation) { c.ResourceName = "" },
		"a name that is no topic's": func(c *aclCreation) { c.ResourceName = "a b/ä" },
		"a long name":               func(c *aclCreation) { c.ResourceName = strings.Repeat("x", 2000) },
		"a prefix of *":             func(c *aclCreation) { c.ResourceName, c.ResourcePatternType = "*", 4 },
		"the cluster":               func(c *aclCreation) { c.ResourceType, c.ResourceName = 4, "kafka-cluster" },
		"a cluster of another name": func(c *aclCreation) { c.ResourceType = 4 },
		"a token":                   func(c *aclCreation) { c.ResourceType = 6 },
		"a user":                    func(c *aclCreation) { c.ResourceType, c.Operation = 7, 13 },
		"two-phase commit":          func(c *aclCreation) { c.ResourceType, c.Operation = 5, 15 },
		"a principal without type":  func(c *aclCreation) { c.Principal = "a" },
		"a principal of a group":    func(c *aclCreation) { c.Principal = "Group:a:b" },
		"a principal without name":  func(c *aclCreation) { c.Principal = "User:" },
		"no host":                   func(c *aclCreation) { c.Host = "" },
		"a host name":               func(c *aclCreation) { c.Host = "localhost" },
		"a network":                 func(c *aclCreation) { c.Host = "127.0.0.1/8" },
		"an IPv6 network":           func(c *aclCreation) { c.Host = "fd00::/8" },
		"a mapped network":          func(c *aclCreation) { c.Host = "::ffff:127.0.0.0/104" },
		"a bad network":             func(c *aclCreation) { c.Host = "127.0.0.0/33" },
		"any resource":              func(c *aclCreation) { c.ResourceType = 1 },
		"any pattern":               func(c *aclCreation) { c.ResourcePatternType = 2 },
		"any operation":             func(c *aclCreation) { c.Operation = 1 },
		"any permission":            func(c *aclCreation) { c.PermissionType = 1 },
		"the operation 99":          func(c *aclCreation) { c.Operation = 99 },
	}) {
		s.ask(label, addACLs(readACL("good"), changed(readACL("t"), change)))
		s.ask(label, listACLs(anyACL()))
		s.must(0, removeACLs(anyACL()))
	}
	s.ask("none", addACLs())
}).in(guarded)

func variousACLs() *kmsg.CreateACLsRequest {
	req := addACLs(readACL("orders"), readACL("*"), readACL("other"))
	for _, change := range []func(*aclCreation){
		func(c *aclCreation) { c.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed },
		func(c *aclCreation) {
			c.ResourcePatternType, c.ResourceName = kmsg.ACLResourcePatternTypePrefixed, "or"
		},
		func(c *aclCreation) { c.ResourceType = kmsg.ACLResourceTypeGroup },
		func(c *aclCreation) { c.Principal = "User:*" },
		func(c *aclCreation) { c.Host = "127.0.0.1" },
		func(c *aclCreation) { c.Operation = kmsg.ACLOperationAll },
		func(c *aclCreation) { c.PermissionType = kmsg.ACLPermissionTypeDeny },
	} {
		req.Creations = append(req.Creations, changed(readACL("orders"), change))
	}
	return req
}

func aclFilters() map[string]aclFilter {
	filters := map[string]aclFilter{}
	for label, change := range map[string]func(*aclFilter){
		"groups":           func(f *aclFilter) { f.ResourceType = kmsg.ACLResourceTypeGroup },
		"a principal":      func(f *aclFilter) { f.Principal = new("User:a") },
		"everyone":         func(f *aclFilter) { f.Principal = new("User:*") },
		"an odd principal": func(f *aclFilter) { f.Principal = new("") },
		"a host":           func(f *aclFilter) { f.Host = new("127.0.0.1") },
		"reading":          func(f *aclFilter) { f.Operation = kmsg.ACLOperationRead },
		"all operations":   func(f *aclFilter) { f.Operation = kmsg.ACLOperationAll },
		"denials":          func(f *aclFilter) { f.PermissionType = kmsg.ACLPermissionTypeDeny },
		"the operation 99": func(f *aclFilter) { f.Operation = 99 },
	} {
		filters[label] = changed(anyACL(), change)
	}
	for pattern := range kmsg.ACLResourcePatternType(4) {
		for label, name := range map[string]*string{
			"any name": nil, "orders": new("orders"), "*": new("*"), "no name": new(""),
		} {
			filters[fmt.Sprint(pattern+1, " ", label)] = changed(anyACL(), func(f *aclFilter) {
				f.ResourcePatternType, f.ResourceName = pattern+1, name
			})
		}
	}
	return filters
}

var _ = define(kmsg.DescribeACLs, "filters", func(s *session) {
	s.must(0, variousACLs())
	for label, filter := range sorted(aclFilters()) {
		s.ask(label, listACLs(filter))
	}
	s.must(0, removeACLs(anyACL()))
}).in(guarded)

var _ = define(kmsg.DeleteACLs, "filters", func(s *session) {
	for label, filter := range sorted(aclFilters()) {
		s.must(0, variousACLs())
		s.ask(label, removeACLs(filter))
	}
	s.ask("none", removeACLs())
	s.ask("two that overlap", removeACLs(anyACL(), aclFilters()["denials"]))
	s.ask("afterwards", listACLs(anyACL()))
}).in(guarded)

var _ = define(kmsg.CreateACLs, "their effect", func(s *session) {
	t := s.topic("t", single)
	conn := s.logIn("nobody")
	allowed := changed(readACL(t.name), func(c *aclCreation) { c.Principal = "User:nobody" })
	for label, change := range sorted(map[string]func(*aclCreation){
		"as it is":          func(*aclCreation) {},
		"for everyone":      func(c *aclCreation) { c.Principal = "User:*" },
		"for another type":  func(c *aclCreation) { c.Principal = "Group:nobody" },
		"for all names":     func(c *aclCreation) { c.ResourceName = "*" },
		"for a prefix":      func(c *aclCreation) { c.ResourceName, c.ResourcePatternType = s.prefix, 4 },
		"for a prefix of *": func(c *aclCreation) { c.ResourceName, c.ResourcePatternType = "*", 4 },
		"for all":           func(c *aclCreation) { c.Operation = kmsg.ACLOperationAll },
		"from here":         func(c *aclCreation) { c.Host = "127.0.0.1" },
		"from this network": func(c *aclCreation) { c.Host = "127.0.0.9/8" },
		"from elsewhere":    func(c *aclCreation) { c.Host = "127.0.1.0/24" },
		"from a host name":  func(c *aclCreation) { c.Host = "localhost" },
	}) {
		acl := changed(allowed, change)
		probe := with(metadata(t.name), func(r *kmsg.MetadataRequest) { r.IncludeTopicAuthorizedOperations = true })
		s.must(0, addACLs(acl))
		s.askOn(conn, "allowed "+label, probe)
		acl.PermissionType = kmsg.ACLPermissionTypeDeny
		s.must(0, addACLs(acl, changed(allowed, func(c *aclCreation) { c.Operation = kmsg.ACLOperationAll })))
		s.askOn(conn, "denied "+label, probe)
		s.must(0, removeACLs(anyACL()))
	}
}).once().in(guarded)

var (
	_ = defineRights(kmsg.CreateACLs, just(func(scene) kmsg.Request { return addACLs(readACL("t"), readACL("")) }))
	_ = defineRights(kmsg.DescribeACLs, just(func(scene) kmsg.Request { return listACLs(aclFilters()["denials"]) }))
	_ = defineRights(kmsg.DeleteACLs, just(func(scene) kmsg.Request { return removeACLs(aclFilters()["a host"]) }))
)
