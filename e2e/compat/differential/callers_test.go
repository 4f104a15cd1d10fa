package differential

import (
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// grant allows an operation on the cluster, or on the session's resources of a type whose names start with "own".
type grant struct {
	resource kmsg.ACLResourceType
	op       kmsg.ACLOperation
	denies   bool
}

type caller struct {
	name   string
	grants []grant
	// always says that the caller asks in every version, and not only in the newest.
	always bool
}

// callers has one for each operation on each type of resource, with full rights on the other types but the cluster.
// They come roughly in order of power, so that a resource is still there for those who may not delete it.
var callers = func() []caller {
	const (
		topics, groups = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup
		ids, cluster   = kmsg.ACLResourceTypeTransactionalId, kmsg.ACLResourceTypeCluster
		all            = kmsg.ACLOperationAll

		read, write, describe          = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe
		create, alter, remove          = kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDelete
		describeConfigs, alterConfigs  = kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs
		idempotentWrite, clusterAction = kmsg.ACLOperationIdempotentWrite, kmsg.ACLOperationClusterAction
	)
	full := []grant{{resource: topics, op: all}, {resource: groups, op: all}, {resource: ids, op: all}}
	found := []caller{{name: "nobody", always: true}}
	for i, resource := range []kmsg.ACLResourceType{topics, groups, ids, cluster} {
		var others []grant
		if resource != cluster {
			others = slices.Delete(slices.Clone(full), i, i+1)
			found = append(found, caller{"no_" + strings.ToLower(resource.String()), others, true})
		}
		for _, op := range map[kmsg.ACLResourceType][]kmsg.ACLOperation{
			topics:  {describe, read, write, describeConfigs, alterConfigs, create, alter, remove},
			groups:  {describe, read, describeConfigs, alterConfigs, remove},
			ids:     {describe, write},
			cluster: {describe, describeConfigs, idempotentWrite, clusterAction, alterConfigs, create, alter, remove},
		}[resource] {
			found = append(found, caller{
				name:   strings.ToLower(resource.String() + "_" + op.String()),
				grants: append(slices.Clone(others), grant{resource: resource, op: op}),
				always: resource == topics && op == kmsg.ACLOperationDescribe,
			})
		}
	}
	return append(found,
		caller{name: "blind", grants: append(slices.Clone(full),
			grant{topics, kmsg.ACLOperationDescribe, true}, grant{groups, kmsg.ACLOperationDescribe, true})},
		caller{"owner", full, true},
		caller{"operator", append(slices.Clone(full), grant{resource: cluster, op: all}), true})
}()

// scene is what a script about rights works on. No caller has a right to the names that start with "hidden".
type scene struct {
	*session
	caller      string
	conn        net.Conn
	own, hidden topic
}

// try asks as the scene's caller.
func (c scene) try(label string, req kmsg.Request) any {
	return c.askOn(c.conn, label+", as "+c.caller, req)
}

// missing returns topics that do not exist: one that would be the callers' own, and one that would be hidden.
func (c scene) missing() (own, hidden topic) {
	return topic{c.name("own-missing"), unknownID}, topic{c.name("hidden-missing"), unknownID}
}

// topics lists every kind of topic, by label.
func (c scene) topics() map[string]topic {
	own, hidden := c.missing()
	return map[string]topic{"own": c.own, "hidden": c.hidden, "missing": own, "hidden and missing": hidden}
}

// pair returns the names of the callers' own group or transactional id, and of a hidden one.
func (c scene) pair() []string { return []string{c.name("own"), c.name("hidden")} }

// rights holds a script for each API.
var rights = map[kmsg.Key]func(scene){}

// defineRights adds a case that runs a script once for each caller.
func defineRights(api kmsg.Key, script func(scene), setUp ...func(scene)) *testCase {
	rights[api] = script
	return define(api, "rights", func(s *session) {
		c := scene{session: s, own: s.topic("own", single), hidden: s.topic("hidden", single)}
		for _, step := range setUp {
			step(c)
		}
		defer s.call(0, removeACLs(anyACL()))
		s.must(0, s.callersACLs())
		for _, who := range callers {
			if who.always || s.version == s.run.advertised[api].max {
				c.caller, c.conn = who.name, s.logIn(who.name)
				script(c)
			}
		}
	}).in(guarded)
}

func (s *session) callersACLs() *kmsg.CreateACLsRequest {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, who := range callers {
		for _, g := range who.grants {
			acl := readACL(s.name("own"))
			acl.Principal, acl.ResourceType, acl.Operation = "User:"+who.name, g.resource, g.op
			acl.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
			if g.resource == kmsg.ACLResourceTypeCluster {
				acl.ResourceName, acl.ResourcePatternType = "kafka-cluster", kmsg.ACLResourcePatternTypeLiteral
			}
			if g.denies {
				acl.PermissionType = kmsg.ACLPermissionTypeDeny
			}
			req.Creations = append(req.Creations, acl)
		}
	}
	return req
}

// eachTopic makes a script that asks about each kind of topic in turn.
func eachTopic[R kmsg.Request](request func(c scene, t topic) R) func(scene) {
	return func(c scene) {
		for label, t := range sorted(c.topics()) {
			c.try(label, request(c, t))
		}
	}
}

// eachName makes a script that asks about the callers' own group or transactional id, and about a hidden one.
func eachName[R kmsg.Request](request func(c scene, name string) R) func(scene) {
	return func(c scene) {
		for _, name := range c.pair() {
			c.try(strings.TrimPrefix(name, c.prefix), request(c, name))
		}
	}
}

// just makes a script of one request.
func just[R kmsg.Request](request func(c scene) R) func(scene) {
	return func(c scene) { c.try("the request", request(c)) }
}
