package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/client/internal/access"
)

const (
	clusterResource = "kafka-cluster"
	wildcard        = "*"
)

// operationsOn lists, besides all, the operations that some request needs on each kind of resource. A rule with
// another would silently do nothing.
var operationsOn = map[kmsg.ACLResourceType][]string{
	kmsg.ACLResourceTypeTopic: {
		"read", "write", "create", "delete", "alter", "describe", "describe-configs", "alter-configs",
	},
	kmsg.ACLResourceTypeGroup:           {"read", "delete", "describe", "describe-configs", "alter-configs"},
	kmsg.ACLResourceTypeTransactionalId: {"write", "describe", "two-phase-commit"},
	kmsg.ACLResourceTypeCluster: {
		"create", "alter", "describe", "cluster-action", "describe-configs", "alter-configs", "idempotent-write",
	},
}

// The roles are those of kafka-acls.sh.
var (
	producerRole = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
		kmsg.ACLResourceTypeTopic: {
			kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDescribe,
		},
		kmsg.ACLResourceTypeTransactionalId: {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe},
	}
	consumerRole = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
		kmsg.ACLResourceTypeTopic: {kmsg.ACLOperationRead, kmsg.ACLOperationDescribe},
		kmsg.ACLResourceTypeGroup: {kmsg.ACLOperationRead},
	}
)

// aclFlags describe rules to add, or select among those that exist.
type aclFlags struct {
	principals, topics, groups, transactionalIDs []string
	operationNames                               []string
	host                                         string
	cluster, prefix, deny, producer, consumer    bool

	resources  []aclResource
	operations []kmsg.ACLOperation
}

type aclResource struct {
	kind kmsg.ACLResourceType
	name string
}

// addTo makes cmd read the flags, and then call check.
func (f *aclFlags) addTo(cmd *cobra.Command, check func() error) {
	flags := cmd.Flags()
	// Names are not split at commas, which a certificate's principal has.
	flags.StringArrayVar(&f.principals, "principal", nil, "who, as `User:NAME` or User:*; may be repeated")
	flags.StringArrayVar(&f.topics, "topic", nil, "on this `topic`, or * for all; may be repeated")
	flags.StringArrayVar(&f.groups, "group", nil, "on this `group`, or * for all; may be repeated")
	flags.StringArrayVar(&f.transactionalIDs, "transactional-id", nil, "on this `id`, or * for all; may be repeated")
	flags.BoolVar(&f.cluster, "cluster", false, "on the cluster")
	flags.BoolVar(&f.prefix, "prefix", false, "the names are prefixes")
	flags.StringSliceVar(&f.operationNames, "operation", nil, "a `list` such as read,describe; or all")
	flags.BoolVar(&f.producer, "producer", false, "the operations that a producer needs")
	flags.BoolVar(&f.consumer, "consumer", false, "the operations that a consumer needs")
	flags.BoolVar(&f.deny, "deny", false, "rules that deny; they beat those that allow")
	flags.StringVar(&f.host, "host", "", "only from this IP `address`, or a network such as 10.0.0.0/8")
	// It fails only for a flag that is missing.
	_ = cmd.RegisterFlagCompletionFunc("operation",
		cobra.FixedCompletions(allOperations(), cobra.ShellCompDirectiveNoFileComp))
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		for _, name := range []string{"host", "operation"} {
			if flag := flags.Lookup(name); flag.Changed && strings.Trim(flag.Value.String(), "[]") == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		if err := cmp.Or(cobra.NoArgs(cmd, args), f.parse(), f.parseResources()); err != nil {
			return err
		}
		return check()
	}
}

func allOperations() []string {
	names := []string{"all"}
	for _, some := range operationsOn {
		names = append(names, some...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// flagSpelling writes DESCRIBE_CONFIGS as describe-configs.
func flagSpelling(name fmt.Stringer) string {
	return strings.ReplaceAll(strings.ToLower(name.String()), "_", "-")
}

func (f *aclFlags) parse() error {
	for _, principal := range f.principals {
		kind, name, _ := strings.Cut(principal, ":")
		if kind == "" || name == "" || kind != "User" && strings.EqualFold(kind, "User") {
			return fmt.Errorf("--principal %q: expected User:NAME, or User:* for everyone", principal)
		}
	}
	for _, name := range f.operationNames {
		operation, err := kmsg.ParseACLOperation(name)
		if err != nil || operation == kmsg.ACLOperationAny {
			return fmt.Errorf("--operation %q: expected one of %s", name, strings.Join(allOperations(), ", "))
		}
		f.operations = append(f.operations, operation)
	}
	return nil
}

func (f *aclFlags) parseResources() error {
	for _, given := range []struct {
		kind  kmsg.ACLResourceType
		names []string
	}{
		{kmsg.ACLResourceTypeTopic, f.topics}, {kmsg.ACLResourceTypeGroup, f.groups},
		{kmsg.ACLResourceTypeTransactionalId, f.transactionalIDs},
	} {
		for _, name := range given.names {
			if name == "" {
				return fmt.Errorf("--%s is empty", flagSpelling(given.kind))
			}
			f.resources = append(f.resources, aclResource{given.kind, name})
		}
	}
	if f.cluster {
		f.resources = append(f.resources, aclResource{kmsg.ACLResourceTypeCluster, clusterResource})
	}
	return nil
}

func (f *aclFlags) namesOperations() bool { return len(f.operations) > 0 || f.producer || f.consumer }

func (f *aclFlags) operationsFor(kind kmsg.ACLResourceType) []kmsg.ACLOperation {
	operations := slices.Clone(f.operations)
	if f.producer {
		operations = append(operations, producerRole[kind]...)
	}
	if f.consumer {
		operations = append(operations, consumerRole[kind]...)
	}
	slices.Sort(operations)
	return slices.Compact(operations)
}

func (f *aclFlags) permission() kmsg.ACLPermissionType {
	if f.deny {
		return kmsg.ACLPermissionTypeDeny
	}
	return kmsg.ACLPermissionTypeAllow
}

func (f *aclFlags) pattern(kind kmsg.ACLResourceType) kmsg.ACLResourcePatternType {
	if f.prefix && kind != kmsg.ACLResourceTypeCluster {
		return kmsg.ACLResourcePatternTypePrefixed
	}
	return kmsg.ACLResourcePatternTypeLiteral
}

// rules returns the rules to add. It refuses those that could never apply, which the cluster would keep.
func (f *aclFlags) rules() (rules []access.ACL, _ error) {
	address, _, _ := strings.Cut(f.host, "/")
	switch _, err := netip.ParseAddr(address); {
	case len(f.principals) == 0:
		return nil, errors.New("say who, with --principal User:NAME")
	case len(f.resources) == 0:
		return nil, errors.New("say on what, with --topic, --group, --transactional-id or --cluster")
	case !f.namesOperations():
		return nil, errors.New("say what, with --operation, --producer or --consumer")
	case err != nil && f.host != "" && f.host != wildcard:
		return nil, fmt.Errorf("--host %q: expected an IP address or a network; rules are not matched by name", f.host)
	}
	for _, r := range f.resources {
		operations := f.operationsFor(r.kind)
		if len(operations) == 0 {
			return nil, fmt.Errorf("that role has no operation on --%s; add --operation or the other role",
				flagSpelling(r.kind))
		}
		if strings.HasSuffix(r.name, wildcard) && (r.name != wildcard || f.prefix) {
			return nil, fmt.Errorf("%q: * is a wildcard only alone; for a prefix give --prefix and leave the * out",
				r.name)
		}
		for _, operation := range operations {
			if name := flagSpelling(operation); name != "all" && !slices.Contains(operationsOn[r.kind], name) {
				return nil, fmt.Errorf("%s means nothing on --%s; these do: all, %s",
					name, flagSpelling(r.kind), strings.Join(operationsOn[r.kind], ", "))
			}
			for _, principal := range f.principals {
				rules = append(rules, access.ACL{Principal: principal, Permission: f.permission(), Operation: operation,
					Resource: r.kind, Pattern: f.pattern(r.kind), Name: r.name, Host: cmp.Or(f.host, wildcard)})
			}
		}
	}
	return rules, nil
}

// names reports whether the flags describe this very rule. What they leave out can be anything, except that a
// rule that denies is never removed unasked.
func (f *aclFlags) names(a access.ACL) bool {
	return a.Permission == f.permission() && (f.host == "" || f.host == a.Host) &&
		(len(f.principals) == 0 || slices.Contains(f.principals, a.Principal)) &&
		(!f.namesOperations() || slices.Contains(f.operationsFor(a.Resource), a.Operation)) &&
		(len(f.resources) == 0 && !f.prefix || a.Pattern == f.pattern(a.Resource)) &&
		(len(f.resources) == 0 || slices.Contains(f.resources, aclResource{a.Resource, a.Name}))
}

// concerns reports whether a rule bears on what the flags describe, be it through a wildcard or a prefix.
func (f *aclFlags) concerns(a access.ACL) bool {
	prefixed := a.Pattern == kmsg.ACLResourcePatternTypePrefixed
	covers := func(r aclResource) bool {
		return r.kind == a.Resource && (prefixed && strings.HasPrefix(r.name, a.Name) ||
			!prefixed && (a.Name == r.name || a.Name == wildcard))
	}
	return (!f.deny || a.Permission == kmsg.ACLPermissionTypeDeny) && (!f.prefix || prefixed) &&
		(f.host == "" || f.host == a.Host || a.Host == wildcard || inNetwork(f.host, a.Host)) &&
		(len(f.principals) == 0 || slices.Contains(f.principals, a.Principal) || a.Principal == "User:*") &&
		(!f.namesOperations() || slices.Contains(f.operationsFor(a.Resource), a.Operation) ||
			a.Operation == kmsg.ACLOperationAll) &&
		(len(f.resources) == 0 || slices.ContainsFunc(f.resources, covers))
}

func inNetwork(host, network string) bool {
	address, _ := netip.ParseAddr(host) // Nothing contains, or is in, what does not parse.
	prefix, _ := netip.ParsePrefix(network)
	return prefix.Contains(address)
}
