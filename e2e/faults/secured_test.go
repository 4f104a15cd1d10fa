package faults

import (
	"context"
	"flag"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
	"github.com/klamm-mq/klamm/shared/rpc"
)

var secured = flag.Bool("faults.secured", false, "use TLS, authentication and the authorizer on every listener")

// secure gives brokers SASL_SSL, with SCRAM among themselves and short sessions, and controllers certificates.
func (s *setup) secure() {
	s.Security = &cluster.Security{NodeMechanism: "SCRAM-SHA-512", ACLs: true}
	s.Settings["connections.max.reauth.ms"] = "20000"
}

// dialKey is the context's key of the way into the listener at an address.
type dialKey struct{ addr string }

// useSecurity lets the proxies, and whoever dials under the rig's context, into the listeners.
func (r *rig) useSecurity() {
	r.network.TLS = r.TLS(cluster.NodeUser)
	for _, n := range r.Nodes {
		for _, listener := range []string{clientListener, replicationListener, cluster.ControllerListener} {
			r.ctx = context.WithValue(r.ctx, dialKey{n.ListenerAddr(listener)}, r.DialSecurity(listener, cluster.Admin))
		}
	}
}

func securityOf(ctx context.Context, addr string) *rpc.ClientSecurity {
	security, _ := ctx.Value(dialKey{addr}).(*rpc.ClientSecurity)
	return security
}
