package controller_test

import (
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/rpc"
	"github.com/klamm-mq/klamm/shared/wire"
)

// Its empty image has no ACL for the cluster, which must not be taken for an open cluster.
func TestAVoterWithoutAQuorumServesOnlySuperUsers(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0") // the other voter, which never answers
	check(t, err)
	defer silent.Close()
	for superUser, want := range map[string]bool{"User:ANONYMOUS": true, "User:other": false} {
		c, err := start(t, t.TempDir(), map[string]string{
			"process.roles": "controller", "listeners": "CONTROLLER://127.0.0.1:0",
			"controller.quorum.voters":       "0@127.0.0.1:1,1@" + silent.Addr().String(),
			"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"allow.everyone.if.no.acl.found": "true", "super.users": superUser,
		})
		check(t, err)
		for _, req := range []kmsg.Request{new(wire.PeerRequest), kmsg.NewPtrDescribeQuorumRequest()} {
			client, err := rpc.Dial(t.Context(), c.Addr(), rpc.ClientOptions{})
			check(t, err)
			if _, err := client.Do(t.Context(), req); (err == nil) != want {
				t.Errorf("%s with the super user %s: %v", wire.APIName(req.Key()), superUser, err)
			}
			client.Close()
		}
		check(t, c.Close())
	}
}
