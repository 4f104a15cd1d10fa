package decide

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

// Every node holds all ACLs, users and quotas in memory, and a request changes them in one log entry.
const (
	maxACLs             = 500_000
	maxSecurityChanges  = 10_000 // as in Kafka
	maxSecurityNameSize = 1024
	// maxScannedACLs bounds the time for which a request's filters hold up the quorum.
	maxScannedACLs = 5_000_000
)

var (
	errTooManyChanges = refuse(kerr.PolicyViolation,
		"one request may make at most %d changes; make the rest with further requests", maxSecurityChanges)
	errNameTooLong = refuse(kerr.InvalidRequest, "a name may have at most %d bytes", maxSecurityNameSize)
)

// atomically is a decision whose records commit together or not at all.
func atomically(records []metadata.Record) Decision {
	if len(records) == 0 {
		return Decision{}
	}
	return Decision{Batches: [][]metadata.Record{records}}
}

// CreateACLs adds each ACL that is valid. They take effect together, so an allowance is never without its exception.
func (c Cluster) CreateACLs(req *kmsg.CreateACLsRequest) (Decision, *kmsg.CreateACLsResponse) {
	var records []metadata.Record
	resp, added := kmsg.NewPtrCreateACLsResponse(), map[metadata.ACL]bool{}
	for _, wanted := range req.Creations {
		acl := metadata.ACL{
			Resource: wanted.ResourceType, Pattern: wanted.ResourcePatternType, Name: wanted.ResourceName,
			Principal: wanted.Principal, Host: wanted.Host,
			Operation: wanted.Operation, Permission: wanted.PermissionType,
		}
		err := checkACL(acl)
		switch {
		case len(req.Creations) > maxSecurityChanges:
			err = errTooManyChanges
		case err != nil, added[acl], c.Image.HasACL(acl):
		case c.Image.ACLCount()+len(req.Creations) > maxACLs:
			err = refuse(kerr.PolicyViolation, "a cluster may have at most %d ACLs; use prefixed patterns", maxACLs)
		default:
			added[acl], records = true, append(records, metadata.ACLRecord{ACL: acl})
		}
		resp.Results = append(resp.Results,
			kmsg.CreateACLsResponseResult{ErrorCode: wire.ErrorCode(err), ErrorMessage: errorMessage(err)})
	}
	return atomically(records), resp
}

func checkACL(acl metadata.ACL) error {
	numbers := metadata.ACLFilter{
		ResourceType: acl.Resource, ResourcePatternType: acl.Pattern,
		Operation: acl.Operation, PermissionType: acl.Permission,
	}
	if err := numbers.Check(); err != nil {
		return err
	}
	switch {
	case acl.Resource == kmsg.ACLResourceTypeAny || acl.Pattern < kmsg.ACLResourcePatternTypeLiteral ||
		acl.Operation == kmsg.ACLOperationAny || acl.Permission == kmsg.ACLPermissionTypeAny:
		return refuse(kerr.InvalidRequest, "ANY and MATCH are for filters, not for an ACL")
	case max(len(acl.Name), len(acl.Principal), len(acl.Host)) > maxSecurityNameSize:
		return errNameTooLong
	case acl.Name == "":
		return refuse(kerr.InvalidRequest, "the resource has no name; write * for all of them")
	case acl.Resource == kmsg.ACLResourceTypeCluster && acl.Name != metadata.ClusterResource:
		return refuse(kerr.InvalidRequest, "the name of the cluster resource is %s", metadata.ClusterResource)
	case !strings.Contains(acl.Principal, ":"):
		return refuse(kerr.InvalidRequest, "%q is not a principal; write User:name", acl.Principal)
	case acl.Host == "":
		return refuse(kerr.InvalidRequest, "the ACL has no host; write * for all of them")
	}
	if network, err := netip.ParsePrefix(acl.Host); strings.Contains(acl.Host, "/") &&
		(err != nil || network.Addr().Is4In6()) {
		return refuse(kerr.InvalidRequest, "%q is not a network; write it as 10.0.0.0/8 or fd00::/8", acl.Host)
	}
	return nil
}

// DeleteACLs deletes the ACLs that any of the filters selects. Each filter sees them as the request found them.
func (c Cluster) DeleteACLs(req *kmsg.DeleteACLsRequest) (Decision, *kmsg.DeleteACLsResponse) {
	var records []metadata.Record
	resp, deleted := kmsg.NewPtrDeleteACLsResponse(), map[metadata.ACL]bool{}
	search := aclSearch{image: c.Image}
	for _, filter := range req.Filters {
		acls, err := search.find((*metadata.ACLFilter)(&filter))
		result := kmsg.DeleteACLsResponseResult{ErrorCode: wire.ErrorCode(err), ErrorMessage: errorMessage(err)}
		for _, acl := range acls {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: acl.Resource, ResourcePatternType: acl.Pattern, ResourceName: acl.Name,
				Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
			})
			if !deleted[acl] {
				deleted[acl], records = true, append(records, metadata.RemoveACLRecord{ACL: acl})
			}
		}
		resp.Results = append(resp.Results, result)
	}
	return atomically(records), resp
}

// aclSearch keeps the filters of one request within the limits.
type aclSearch struct {
	image          *metadata.Image
	scanned, found int
}

func (s *aclSearch) find(filter *metadata.ACLFilter) ([]metadata.ACL, error) {
	if err := filter.Check(); err != nil {
		return nil, err
	}
	if filter.Scans() {
		s.scanned += s.image.ACLCount()
	}
	if s.scanned > maxScannedACLs {
		return nil, refuse(kerr.InvalidRequest, "the request has too many wide filters; send the rest in another")
	}
	acls := slices.Collect(s.image.FindACLs(filter))
	if s.found+len(acls) > maxSecurityChanges {
		s.scanned += len(acls)
		return nil, refuse(kerr.InvalidRequest, "one request may delete at most %d ACLs; narrow the filter",
			maxSecurityChanges)
	}
	s.found += len(acls)
	return acls, nil
}
