// Package access reads and changes who may do what in a cluster: ACLs, SCRAM users and quotas. Its functions
// may be called from any goroutine. Whoever shows a result must escape it.
package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNoAuthorizer says that the cluster keeps no ACLs.
var ErrNoAuthorizer = errors.New("the cluster has no authorizer, so everyone may do everything; " +
	"set authorizer.class.name on its nodes")

// ACL is one rule. In JSON its enumerations have Kafka's names, such as TOPIC, PREFIXED, READ and ALLOW.
type ACL struct {
	Principal  string                      `json:"principal"`
	Permission kmsg.ACLPermissionType      `json:"permission"`
	Operation  kmsg.ACLOperation           `json:"operation"`
	Resource   kmsg.ACLResourceType        `json:"resource"`
	Pattern    kmsg.ACLResourcePatternType `json:"pattern"`
	Name       string                      `json:"name"`
	Host       string                      `json:"host"`
}

// ACLs returns every rule, by principal and resource.
func ACLs(ctx context.Context, cluster kmsg.Requestor) ([]ACL, error) {
	request := kmsg.NewPtrDescribeACLsRequest()
	request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	request.Operation, request.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	response, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return nil, err
	}
	acls := []ACL{}
	for _, r := range response.Resources {
		for _, a := range r.ACLs {
			acls = append(acls,
				ACL{a.Principal, a.PermissionType, a.Operation,
					r.ResourceType, r.ResourcePatternType, r.ResourceName, a.Host})
		}
	}
	slices.SortFunc(acls, func(a, b ACL) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Resource, b.Resource),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Permission, b.Permission),
			cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Host, b.Host))
	})
	return acls, answerError(response.ErrorCode, response.ErrorMessage)
}

// AddACLs adds rules. One that exists already is no error.
func AddACLs(ctx context.Context, cluster kmsg.Requestor, acls []ACL) error {
	request := kmsg.NewPtrCreateACLsRequest()
	for _, a := range acls {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Resource, ResourceName: a.Name, ResourcePatternType: a.Pattern,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	response, err := request.RequestWith(ctx, cluster)
	if err != nil {
		return err
	}
	for _, result := range response.Results {
		err = cmp.Or(err, answerError(result.ErrorCode, result.ErrorMessage))
	}
	return err
}

// RemoveACLs removes exactly these rules. One that does not exist is no error.
func RemoveACLs(ctx context.Context, cluster kmsg.Requestor, acls []ACL) error {
	const filtersPerRequest = 500
	for some := range slices.Chunk(acls, filtersPerRequest) {
		request := kmsg.NewPtrDeleteACLsRequest()
		for _, a := range some {
			request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
				ResourceType: a.Resource, ResourceName: &a.Name, ResourcePatternType: a.Pattern,
				Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.Permission,
			})
		}
		response, err := request.RequestWith(ctx, cluster)
		if err != nil {
			return err
		}
		for _, result := range response.Results {
			err = cmp.Or(err, answerError(result.ErrorCode, result.ErrorMessage))
			for _, match := range result.MatchingACLs {
				err = cmp.Or(err, answerError(match.ErrorCode, match.ErrorMessage))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func answerError(code int16, message *string) error {
	switch err := kerr.ErrorForCode(code); {
	case errors.Is(err, kerr.SecurityDisabled):
		return ErrNoAuthorizer
	case err != nil && message != nil && *message != "" && !errors.Is(err, kerr.ClusterAuthorizationFailed):
		return fmt.Errorf("%s: %w", *message, err)
	default:
		return err
	}
}
