// Package auth is the question that every request handler asks before it acts: may this principal
// do this to that resource? It is not for use outside Klamm.
package auth

import (
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
)

// Action is one thing that a caller wants to do, in the terms of Kafka's ACLs.
type Action struct {
	Principal string
	From      net.Addr
	Operation kmsg.ACLOperation
	Resource  kmsg.ACLResourceType
	Name      string
	// AnyName asks, in place of Name, whether there is any resource of the type on which the caller may do it.
	AnyName bool
	// Quiet keeps a denial out of the log and the count: the caller did not ask for this very thing.
	Quiet bool
}

// ClusterName is the name of the only resource of the cluster type.
const ClusterName = metadata.ClusterResource

// An Authorizer decides actions. It is called on event loops, so it must not block.
type Authorizer interface {
	Allows(Action) bool
}

// AllowAll is the authorizer of a cluster without ACLs.
type AllowAll struct{}

// Allows permits every action.
func (AllowAll) Allows(Action) bool { return true }
